"""Time parsing against PyTorch at equal work, side by side in one run.

    python eval/benchmark_parsing.py TEST.trees [--parts speed latency host ...] [--presets NAME ...]

It needs the dev extra, and an otherwise idle machine. The jobs take turns, and every time is the best of
`--repeats` warm runs. docs/results.md has the results.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain, cycle, islice
from pathlib import Path
from statistics import fmean
from typing import Any, TypeVar

import jax

from zsp_jax import Parser, Preset, load_model, read_trees
from zsp_jax.cli.options.runtime import keep_freed_memory, use_compilation_cache
from zsp_jax.parsing.members import STATE_SCORES

Sentences = Sequence[Sequence[str]]
Key = TypeVar("Key", bound=Hashable)

BERT_BASE = "google-bert/bert-base-cased"


def speed(args: argparse.Namespace, folder: Path) -> None:
    """All of parsing, against PyTorch's forward pass of the same blocks of the same models."""
    import pytorch_baseline

    sentences = read_sentences(args.test, args.sentences or 200)
    print(f"{len(sentences)} sentences of {sum(map(len, sentences)) / len(sentences):.1f} words")
    for name in args.presets:
        for dtype in args.dtypes:
            parser = Parser.load(name, dtype=dtype)
            preset = parser.preset
            # PyTorch is given the words that our model reads, which may lack the punctuation.
            read = [tree.words for tree in parser.parse_all(sentences)]
            if preset.options.punctuation == "remove":
                places = parser.encode(sentences).chart_words
                read = [
                    tuple(words[i] for i in row if i >= 0) for words, row in zip(read, places, strict=False)
                ]
            blocks = {
                preset.pinned(index): whole_blocks(preset, index) for index in range(len(preset.models))
            }
            jobs: dict[Any, Callable[[], float]] = {"ours": partial(parse_seconds, parser, sentences)}
            jobs |= pytorch_baseline.forward_passes(blocks, read, dtype).items()
            times = best_times(jobs, args.repeats)
            ours, theirs = len(sentences) / times.pop("ours"), len(sentences) / min(times.values())
            layers = "+".join(map(str, blocks.values()))
            print(
                f"{name}, {dtype}: {ours:.1f} sentences/s; PyTorch's {layers} layers {theirs:.1f}; "
                f"ratio {ours / theirs:.2f}",
                flush=True,
            )


def students(args: argparse.Namespace, folder: Path) -> None:
    """What a small, taught encoder saves: each preset against the first, and against PyTorch's BERT-base."""
    import pytorch_baseline

    sentences = read_sentences(args.test, args.sentences or 200)
    for dtype in args.dtypes:
        parsers = {name: Parser.load(name, dtype=dtype) for name in args.presets}
        jobs: dict[Any, Callable[[], float]] = {
            name: partial(parse_seconds, parser, sentences) for name, parser in parsers.items()
        }
        jobs |= pytorch_baseline.forward_passes({BERT_BASE: 12}, sentences, dtype).items()
        times = best_times(jobs, args.repeats)
        bert = min(times[size] for size in pytorch_baseline.BATCH_SIZES)
        print(f"PyTorch's BERT-base, {dtype}: {len(sentences) / bert:.1f} sentences/s")
        for name in args.presets:
            print(
                f"{name}, {dtype}: {len(sentences) / times[name]:.1f} sentences/s; "
                f"{times[args.presets[0]] / times[name]:.2f} times {args.presets[0]}, "
                f"{bert / times[name]:.2f} times BERT-base",
                flush=True,
            )


def latency(args: argparse.Namespace, folder: Path) -> None:
    """One warm sentence of ten words, against sixteen of them in one call."""
    sixteen = [words[:10] for words in read_sentences(args.test) if len(words) >= 10][:16]
    for name in args.presets:
        parser = Parser.load(name)
        jobs = {
            "sixteen": partial(parse_seconds, parser, sixteen),
            "one": partial(mean_seconds_alone, parser, sixteen),
        }
        times = best_times(jobs, args.repeats)
        one, many = 1000 * times["one"], 1000 * times["sixteen"]
        print(f"{name}: one sentence {one:.0f} ms; {len(sixteen)} take {many:.0f} ms; ratio {one / many:.2f}")


def mean_seconds_alone(parser: Parser, sentences: Sequence[Sequence[str]]) -> float:
    return fmean(parse_seconds(parser, [words]) for words in sentences)


def host(args: argparse.Namespace, folder: Path) -> None:
    """The most that the host can feed an accelerator, and what it fetches: every program returns at once."""
    sentences = [words for words in read_sentences(args.test) if len(words) <= 50]
    text = folder / "sentences.json"
    text.write_text(json.dumps(list(islice(cycle(sentences), args.sentences or 1024))))
    for name in args.presets:
        worker = Path(__file__).with_name("host_ceiling.py")
        print(f"{name}: ", end="", flush=True)
        subprocess.run([sys.executable, worker, slim_preset(name, folder), text], check=True)


def memory(args: argparse.Namespace, folder: Path) -> None:
    """The command's peak memory on one long sentence among short ones, on one device and on eight."""
    sentences = read_sentences(args.test)
    text = write_lines(folder / "text", [*sentences[:63], list(islice(chain(*sentences), 300))])
    for name in args.presets:
        for devices in ("1", "8"):
            _, peak = run_parse(text, name, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=devices)
            print(
                f"{name}, 63 short sentences and a long one, {devices} CPU devices: {peak:.2f} GB", flush=True
            )


def growth(args: argparse.Namespace, folder: Path) -> None:
    """Peak memory on ten times the sentences, with a tiny model, so that any growth shows."""
    preset = slim_preset(args.presets[0], folder)
    for count in (10_000, 10_000, 100_000):  # the first run compiles
        _, peak = run_parse(write_lines(folder / "text", read_sentences(args.test, count)), preset)
        print(f"a tiny model, {count} sentences: {peak:.2f} GB")


def start(args: argparse.Namespace, folder: Path) -> None:
    """The whole command on one sentence: the first time, and once its programs are in the cache."""
    text = write_lines(folder / "text", read_sentences(args.test, 1))
    for name in args.presets:
        first, second = (
            run_parse(text, name, JAX_COMPILATION_CACHE_DIR=str(folder / name))[0] for _ in range(2)
        )
        print(f"{name}: {first:.1f} s the first time, and then {second:.1f} s")


def whole_blocks(preset: Preset, model: int) -> int:
    """Count the blocks that run in full. Of one whose attention alone is read, we also compute a sixth."""
    members = [member for member in preset.members if member.model == model]
    return max(member.layer - (member.score not in STATE_SCORES) for member in members)


def best_times(jobs: Mapping[Key, Callable[[], float]], repeats: int) -> dict[Key, float]:
    """Let the jobs take turns, so that a slow spell of the machine falls on all alike. Round one warms up."""
    times: dict[Key, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats + 1):
        for name, job in jobs.items():
            times[name].append(job())
    return {name: min(found[1:]) for name, found in times.items()}


def parse_seconds(parser: Parser, sentences: Sentences) -> float:
    started = time.perf_counter()
    list(parser.parse_all(sentences))
    return time.perf_counter() - started


def run_parse(text: Path, preset: str, **variables: str) -> tuple[float, float]:
    """Run `zsp parse`, and give its seconds and peak gigabytes."""
    command = [sys.executable, "-m", "zsp_jax", "parse", str(text), "--input", "tokens", "--preset", preset]
    quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    started = time.perf_counter()
    _, status, usage = os.wait4(subprocess.Popen(command, env=os.environ | variables, **quiet).pid, 0)
    if status:
        raise SystemExit(f"{' '.join(command)} failed")
    return time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9


def slim_preset(name: str, folder: Path) -> str:
    """Put the preset over a random model with the same tokenizer, layers and heads, but almost no width."""
    from transformers import AutoConfig, AutoModel

    preset = Preset.load(name)
    source = load_model(preset.pinned(0), 1)
    config = AutoConfig.from_pretrained(source.folder)
    config.hidden_size = config.intermediate_size = config.num_attention_heads
    config.initializer_range = 0.2
    AutoModel.from_config(config).save_pretrained(folder / name)
    source.tokenizer.save_pretrained(folder / name)
    replace(preset, models=(str(folder / name),)).save(folder / f"{name}.json")
    return str(folder / f"{name}.json")


def read_sentences(path: str, count: int | None = None) -> Sentences:
    """Read a treebank's words, cut or repeated to `count` sentences."""
    sentences = [tree.words for tree in read_trees(path)]
    return list(islice(cycle(sentences), count or len(sentences)))


def write_lines(path: Path, sentences: Sentences) -> Path:
    path.write_text("".join(" ".join(words) + "\n" for words in sentences), encoding="utf-8")
    return path


def main() -> None:
    # A child's peak memory starts from its parent's size, so the parts that measure it come first.
    parts = {part.__name__: part for part in (memory, growth, start, host, speed, students, latency)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("test", help="a treebank, whose words are parsed")
    parser.add_argument("--parts", nargs="+", choices=parts, default=["speed", "latency"])
    parser.add_argument("--presets", nargs="+", default=["multi-vote", "multi-probe-fast", "en-probe"])
    parser.add_argument("--dtypes", nargs="+", choices=("float32", "bfloat16"), default=["float32"])
    parser.add_argument(
        "--sentences", type=int, help="for speed and host: TEST is cut or repeated to so many"
    )
    parser.add_argument("--repeats", type=int, default=3)
    args = parser.parse_args()

    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the contestants share one GPU
    keep_freed_memory()  # for both sides
    use_compilation_cache()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = jax.config.values["jax_compilation_cache_dir"]
    for name in sorted(args.parts, key=list(parts).index):
        with tempfile.TemporaryDirectory() as folder:
            parts[name](args, Path(folder))
        sys.stdout.flush()


if __name__ == "__main__":
    main()
