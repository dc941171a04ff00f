"""Parsing against PyTorch and against the matrix-product floor, side by side in one run.

    python eval/benchmark_parsing.py DEV.trees TEST.trees [--parts speed tuning cold memory]

Needs the dev extra, and an otherwise idle machine. Every time is the best of `--repeats` warm runs.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import Any

import jax.numpy as jnp

from zsp_jax import Parser, Preset, read_gold, select
from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.models.huggingface.loading import load_model
from zsp_jax.parsing.pipeline.sources import EncoderSource

MBERT = "google-bert/bert-base-multilingual-cased"
SENTENCE = "The old ferry leaves before dawn."
ZSP_PARSE = [sys.executable, "-m", "zsp_jax", "parse"]
PYTORCH_SCRIPT = f"""
import torch
from transformers import AutoModel, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained({MBERT!r}, local_files_only=True)
model = AutoModel.from_pretrained({MBERT!r}, local_files_only=True)
with torch.inference_mode():
    model(**tokenizer({SENTENCE!r}, return_tensors="pt"))
"""

Sentences = Sequence[Sequence[str]]


def best_times(jobs: dict[str, Callable[[], Any]], repeats: int) -> dict[str, float]:
    """The jobs take turns, so that a slow spell of the machine falls on all alike. Round one warms up."""
    times: dict[str, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            start = time.perf_counter()
            job()
            times[name].append(time.perf_counter() - start)
    return {name: min(found[1:]) for name, found in times.items()}


def best_product_rate() -> float:
    """The most float32 FLOPs a second that JAX or PyTorch reaches on any of a few large products."""
    import torch

    rates = []
    for rows, inner, columns in [(1024, 768, 3072), (2048, 768, 768), (4096, 768, 3072), (2048, 2048, 2048)]:
        a, b = jnp.ones((rows, inner)), jnp.ones((inner, columns))
        product = partial(jnp.dot, a, b, precision="highest")
        jobs = {
            "jax": lambda product=product: product().block_until_ready(),
            "torch": partial(torch.mm, torch.ones(rows, inner), torch.ones(inner, columns)),
        }
        rates.append(2 * rows * inner * columns / min(best_times(jobs, 5).values()))  # type: ignore[arg-type]
    return max(rates)


def needed_flops(preset: Preset, sentences: Sentences) -> float:
    """Products on real tokens only: the blocks below the deepest member, then its queries and keys."""
    total = 0.0
    for index, name in enumerate(preset.models):
        model = load_model(name, 1)
        width, inner = model.config.width, model.config.feed_forward
        below = max(member.layer for member in preset.members if member.model == index) - 1
        for ids, _ in model.splitter.split(sentences):
            block = 8 * width**2 + 4 * width * inner + 4 * len(ids) * width
            total += len(ids) * (below * block + 4 * width**2 + 2 * len(ids) * width)
    return total


def pytorch_passes(sentences: Sentences) -> dict[str, Callable[[], None]]:
    """mBERT's forward pass alone, on length-sorted batches that are tokenised beforehand."""
    import torch
    from transformers import AutoModel, AutoTokenizer, logging

    logging.set_verbosity_error()
    logging.disable_progress_bar()
    tokenizer = AutoTokenizer.from_pretrained(MBERT)
    model = AutoModel.from_pretrained(MBERT, add_pooling_layer=False)
    ids = sorted(tokenizer(list(map(list, sentences)), is_split_into_words=True)["input_ids"], key=len)

    def forward(batches: list[Any]) -> None:
        with torch.inference_mode():
            for batch in batches:
                model(**batch)

    passes: dict[str, Callable[[], None]] = {}
    for size in (16, 32):
        chunks = [ids[first : first + size] for first in range(0, len(ids), size)]
        batches = [tokenizer.pad({"input_ids": chunk}, return_tensors="pt") for chunk in chunks]
        passes[f"PyTorch forward, batches of {size}"] = partial(forward, batches)
    return passes


def parse_everything(parser: Parser, sentences: Sentences) -> None:
    list(parser.parse_all(sentences))


def speed(args: argparse.Namespace) -> None:
    sentences = [sentence.words for sentence in read_gold(args.test).sentences]
    parsers = {name: Parser.load(name) for name in args.presets}
    baselines = pytorch_passes(sentences)
    jobs = {name: partial(parse_everything, parser, sentences) for name, parser in parsers.items()}
    times, rate = best_times({**baselines, **jobs}, args.repeats), best_product_rate()
    print(f"{len(sentences)} sentences; best matrix product {rate / 1e9:.0f} GFLOP/s")
    for name in baselines:
        print(f"{name}: {times[name]:.2f} s")
    fastest = min(times[name] for name in baselines)
    for name, parser in parsers.items():
        share = needed_flops(parser.preset, sentences) / rate / times[name]
        print(
            f"{name}: {times[name]:.2f} s, {len(sentences) / times[name]:.0f} sentences/s, "
            f"{fastest / times[name]:.2f} times PyTorch, {share:.0%} of the floor"
        )


def tuning(args: argparse.Namespace) -> None:
    gold = read_gold(args.dev)
    models = {MBERT: EncoderSource(load_model(MBERT))}
    parse = partial(parse_everything, Parser.load("en-paper"), [s.words for s in gold.sentences])
    jobs = {method: partial(select, gold, models, method) for method in ("paper", "vote", "fit")}
    times = best_times({"parse": parse, **jobs}, args.repeats)
    print(f"parsing the {len(gold.sentences)} tuning sentences with en-paper: {times['parse']:.2f} s")
    for method in jobs:
        print(f"select --method {method}: {times[method]:.2f} s, {times[method] / times['parse']:.2f} parses")


def cold(args: argparse.Namespace) -> None:
    commands = {name: [*ZSP_PARSE, "--preset", name, "--text", SENTENCE] for name in args.presets}
    commands["PyTorch load and encode"] = [sys.executable, "-c", PYTORCH_SCRIPT]
    run = partial(subprocess.run, check=True, capture_output=True)
    times = best_times({name: partial(run, command) for name, command in commands.items()}, args.repeats)
    for name, seconds in times.items():
        print(f"one sentence from a cold process, {name}: {seconds:.2f} s")


def memory(args: argparse.Namespace) -> None:
    sentences = [sentence.words for sentence in read_gold(args.test).sentences]
    longest = tuple(word for words in sentences for word in words)[:300]
    runs = [(args.presets[0], list(islice(cycle(sentences), count))) for count in (1_000, 10_000)]
    runs += [(preset, sentences[:63] + [longest]) for preset in args.presets]
    with tempfile.TemporaryDirectory() as folder:
        text = Path(folder) / "text"
        for preset, lines in runs:
            text.write_text("".join(" ".join(words) + "\n" for words in lines), encoding="utf-8")
            command = [*ZSP_PARSE, str(text), "--input", "tokens", "--preset", preset]
            _, status, usage = os.wait4(subprocess.Popen(command, stdout=subprocess.DEVNULL).pid, 0)
            if status:
                raise SystemExit(f"{' '.join(command)} failed")
            peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
            size = f"{len(lines)} sentences of up to {max(map(len, lines))} words"
            print(f"peak memory, {preset}, {size}: {peak:.2f} GB", flush=True)


def main() -> None:
    # Memory goes first: a child's peak starts from the size of the process that forked it.
    parts = {part.__name__: part for part in (memory, cold, speed, tuning)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dev")
    parser.add_argument("test")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--presets", nargs="+", default=["en-paper", "multi-vote", "multi-fit", "multi-fast"])
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()
    use_compilation_cache()
    for name, part in parts.items():
        if name in args.parts:
            part(args)


if __name__ == "__main__":
    main()
