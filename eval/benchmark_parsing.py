"""Parsing against PyTorch, an earlier release and the matrix-product floor, side by side in one run.

    python eval/benchmark_parsing.py DEV.trees TEST.trees [--parts speed host ...] [--release FOLDER]

Needs the dev extra, and an otherwise idle machine. Jobs take turns, and every time is the best of
`--repeats` warm runs. FOLDER holds the `zsp_jax` of a release to compare with.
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
from itertools import cycle, islice
from pathlib import Path
from typing import Any, TypeVar

import jax
import numpy as np
from zsp_jax.parsing.pipeline.sources import EncoderSource

import zsp_jax
from zsp_jax import Parser, Preset, load_model, read_gold, read_trees, select
from zsp_jax.cli.options.runtime import use_compilation_cache

MBERT = "google-bert/bert-base-multilingual-cased"
SENTENCE = "The old ferry leaves before dawn."
ZSP_PARSE = [sys.executable, "-P", "-m", "zsp_jax", "parse"]
PYTORCH_SCRIPT = f"""
import torch
from transformers import AutoModel, AutoTokenizer
tokenizer = AutoTokenizer.from_pretrained({MBERT!r}, local_files_only=True)
model = AutoModel.from_pretrained({MBERT!r}, local_files_only=True)
with torch.inference_mode():
    model(**tokenizer({SENTENCE!r}, return_tensors="pt"))
"""

Sentences = Sequence[Sequence[str]]
Key = TypeVar("Key", bound=Hashable)


class Version:
    """One version of the package, run in processes of its own."""

    def __init__(self, folder: Path) -> None:
        paths = [str(folder), *filter(None, [os.environ.get("PYTHONPATH")])]
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}
        self._workers: dict[bool, subprocess.Popen[str]] = {}

    def ask(self, sentences: Sentences, replay: bool = False, **load: str) -> dict[str, float]:
        if replay not in self._workers:
            command = [
                sys.executable,
                str(Path(__file__).with_name("parsing_worker.py")),
                *["--replay"] * replay,
            ]
            self._workers[replay] = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, env=self.environment
            )
        worker = self._workers[replay]
        assert worker.stdin and worker.stdout
        print(json.dumps({"load": load, "sentences": sentences}), file=worker.stdin, flush=True)
        return json.loads(worker.stdout.readline())

    def parse_seconds(self, sentences: Sentences, replay: bool = False, **load: str) -> float:
        return self.ask(sentences, replay, **load)["seconds"]

    def command(self, arguments: Sequence[object], **variables: str) -> tuple[float, float]:
        """The seconds and peak gigabytes of `zsp parse`."""
        start, command = time.perf_counter(), [*ZSP_PARSE, *map(str, arguments)]
        quiet: Any = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        _, status, usage = os.wait4(
            subprocess.Popen(command, env=self.environment | variables, **quiet).pid, 0
        )
        if status:
            raise SystemExit(f"{' '.join(command)} failed")
        return time.perf_counter() - start, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9

    def command_seconds(self, *arguments: object) -> float:
        return self.command(arguments)[0]

    def close(self) -> None:
        while self._workers:
            self._workers.popitem()[1].communicate()


def best_times(jobs: Mapping[Key, Callable[[], float]], repeats: int, warm: bool = False) -> dict[Key, float]:
    """The jobs take turns, so that a slow spell of the machine falls on all alike. Round one warms up."""
    times: dict[Key, list[float]] = {name: [] for name in jobs}
    for _ in range(repeats if warm else repeats + 1):
        for name, job in jobs.items():
            times[name].append(job())
    return {name: min(found[-repeats:]) for name, found in times.items()}


def seconds(job: Callable[..., Any], *arguments: Any, **options: Any) -> float:
    start = time.perf_counter()
    jax.block_until_ready(job(*arguments, **options))
    return time.perf_counter() - start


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


def best_product_rate() -> float:
    """The most float32 FLOPs a second that JAX or PyTorch reaches on any of several products."""
    import pytorch_baseline

    rates = [pytorch_baseline.best_product_rate()]
    for rows, inner, columns in [(1024, 768, 768), (1024, 768, 3072), (1024, 3072, 768), (4096, 768, 3072)]:
        a, b = jax.numpy.ones((rows, inner)), jax.numpy.ones((inner, columns))
        best = min(seconds(jax.numpy.dot, a, b, precision="highest") for _ in range(4))
        rates.append(2 * rows * inner * columns / best)
    return max(rates)


def slim_preset(name: str, folder: Path, heads_wide: int) -> str:
    """The preset over a random model with the same tokenizer, layers and heads, but almost no width."""
    from transformers import AutoConfig, AutoModel

    preset = Preset.load(name)
    source = load_model(preset.models[0], 1)
    config = AutoConfig.from_pretrained(source.folder)
    config.hidden_size = config.intermediate_size = heads_wide * config.num_attention_heads
    config.initializer_range = 0.2
    AutoModel.from_config(config).save_pretrained(folder / name)
    source.tokenizer.save_pretrained(folder / name)
    replace(preset, models=(str(folder / name),)).save(folder / f"{name}.json")
    return str(folder / f"{name}.json")


def tiny_preset(dev: str, folder: Path, method: str) -> Path:
    """Tuned over a random model of two layers and four heads, with mBERT's tokenizer."""
    from transformers import AutoConfig, AutoModel

    source = load_model(MBERT, 1)
    sizes = {"hidden_size": 32, "intermediate_size": 64, "num_hidden_layers": 2, "num_attention_heads": 4}
    AutoModel.from_config(AutoConfig.from_pretrained(source.folder, **sizes)).save_pretrained(folder / "tiny")
    source.tokenizer.save_pretrained(folder / "tiny")
    select(read_gold(dev, max_words=8), folder / "tiny", method).save(folder / "tiny.json")
    return folder / "tiny.json"


def write_lines(path: Path, sentences: Sentences) -> Path:
    path.write_text("".join(" ".join(words) + "\n" for words in sentences), encoding="utf-8")
    return path


def speed(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    """Warm parsing, against PyTorch's forward pass alone and against the floor."""
    import pytorch_baseline

    sentences = [sentence.words for sentence in read_gold(args.test).sentences]
    sentences = list(islice(cycle(sentences), args.sentences or len(sentences)))
    jobs: dict[Any, Callable[[], float]] = {}
    for (dtype, size), forward in pytorch_baseline.forward_passes(sentences, args.dtypes).items():
        jobs["PyTorch", dtype, size] = forward
    for preset in args.presets:
        for dtype in set(args.dtypes) - {"int8"}:
            jobs[preset, dtype, "ours"] = partial(
                versions["ours"].parse_seconds, sentences, preset=preset, dtype=dtype
            )
        if "release" in versions and not Preset.load(preset).tensors:
            jobs[preset, "float32", "release"] = partial(
                versions["release"].parse_seconds, sentences, preset=preset
            )
    # The floor takes its turns too, in both libraries, so that it sees the machine at its best.
    jobs["floor"] = lambda: 1 / best_product_rate()
    times = best_times(jobs, args.repeats)

    words = np.mean([len(words) for words in sentences])
    print(
        f"{len(sentences)} sentences of {words:.1f} words; best product {1e-9 / times['floor']:.0f} GFLOP/s"
    )
    pytorch = {}
    for dtype in args.dtypes:
        pytorch[dtype] = min(time for key, time in times.items() if key[:2] == ("PyTorch", dtype))
        print(f"PyTorch {dtype}: {pytorch[dtype]:.2f} s, {len(sentences) / pytorch[dtype]:.0f} sentences/s")
    for key, taken in times.items():
        if key[-1] != "ours":
            continue
        preset, dtype, _ = key
        ratios = [f"{pytorch[other] / taken:.2f} x PyTorch {other}" for other in pytorch]
        if (preset, "float32", "release") in times:
            ratios.append(f"{times[preset, 'float32', 'release'] / taken:.2f} x the release")
        if dtype == "float32":
            ratios.append(
                f"{needed_flops(Preset.load(preset), sentences) * times['floor'] / taken:.0%} of the floor"
            )
        print(
            f"{preset} {dtype}: {taken:.2f} s, {len(sentences) / taken:.0f} sentences/s, {', '.join(ratios)}"
        )


def host(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    """The most that the host can feed an accelerator, and what it fetches: every program returns at once."""
    sentences = [tree.words for tree in read_trees(args.test) if len(tree.words) <= 50]
    sentences = list(islice(cycle(sentences), args.sentences or 4096))
    for name in ("multi-vote", "multi-fit"):
        preset = slim_preset(name, folder, heads_wide=1)
        jobs = {
            key: partial(version.parse_seconds, sentences, True, preset=preset)
            for key, version in versions.items()
        }
        for key, taken in best_times(jobs, args.repeats).items():
            fetched = versions[key].ask(sentences, True, preset=preset)["bytes"] / len(sentences)
            rate = len(sentences) / taken
            print(f"host's ceiling, {name}, {key}: {rate:.0f} sentences/s; {fetched:.0f} bytes fetched each")


def tiny(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    """The whole command on many sentences, with a model and preset so small that all else shows."""
    sentences = [tree.words for tree in read_trees(args.test) if len(tree.words) <= 50]
    text = write_lines(folder / "text", list(islice(cycle(sentences), args.sentences or 60_000)))
    for method in args.methods:
        preset = tiny_preset(args.dev, folder, method)
        arguments = [text, "--input", "tokens", "--preset", preset, "-o", folder / "trees.jsonl"]
        for version in versions.values():  # a short run compiles
            version.command([write_lines(folder / "few", sentences[:2048]), *arguments[1:]])
        jobs = {key: partial(version.command_seconds, *arguments) for key, version in versions.items()}
        for key, taken in best_times(jobs, args.repeats, warm=True).items():
            print(f"{args.sentences or 60_000} sentences with a tiny model, {method}, {key}: {taken:.1f} s")


def compiling(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    """What the first run on a file takes beyond the second, and how many programs it leaves in the cache."""
    for preset in args.presets:
        cache = folder / f"cache-{preset}"
        run = partial(
            versions["ours"].command, [args.test, "--preset", preset], JAX_COMPILATION_CACHE_DIR=str(cache)
        )
        first, second = run()[0], run()[0]
        print(f"compiling {preset}: {first - second:.1f} s for {len(list(cache.glob('*-cache')))} programs")


def cold(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    jobs: dict[str, Callable[[], float]] = {
        name: partial(versions["ours"].command_seconds, "--preset", name, "--text", SENTENCE)
        for name in args.presets
    }
    script = [sys.executable, "-c", PYTORCH_SCRIPT]
    jobs["PyTorch load and encode"] = partial(
        seconds, subprocess.run, script, check=True, capture_output=True
    )
    for name, taken in best_times(jobs, args.repeats).items():
        print(f"one sentence from a cold process, {name}: {taken:.2f} s")


def tuning(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    gold, parser = read_gold(args.dev), Parser.load("en-paper")
    models = {MBERT: EncoderSource(load_model(MBERT))}
    jobs = {method: partial(seconds, select, gold, models, method) for method in args.methods}
    times = best_times({"parse": partial(seconds, parser.parse_gold, gold.sentences), **jobs}, args.repeats)
    print(f"parsing the {len(gold.sentences)} tuning sentences with en-paper: {times['parse']:.2f} s")
    for method in jobs:
        print(f"select --method {method}: {times[method]:.2f} s, {times[method] / times['parse']:.2f} parses")


def memory(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    """One long sentence among short ones, on one device and on eight."""
    sentences = [sentence.words for sentence in read_gold(args.test).sentences]
    longest: list[str] = []
    for words in sentences:
        longest += words
    text = write_lines(folder / "text", [*sentences[:63], longest[:300]])
    for preset in args.presets:
        for devices in ("1", "8"):
            arguments = [text, "--input", "tokens", "--preset", preset]
            _, peak = versions["ours"].command(arguments, JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES=devices)
            print(f"peak memory, {preset}, 63 short and one long, {devices} CPU devices: {peak:.2f} GB")


def growth(args: argparse.Namespace, versions: dict[str, Version], folder: Path) -> None:
    """Peak memory on ten times the sentences, with a tiny model, so that any growth shows."""
    sentences = [sentence.words for sentence in read_gold(args.test).sentences]
    preset = tiny_preset(args.dev, folder, args.methods[0])
    for count in (10_000, 10_000, 100_000):  # the first run compiles
        text = write_lines(folder / "text", list(islice(cycle(sentences), count)))
        _, peak = versions["ours"].command([text, "--input", "tokens", "--preset", preset])
        print(f"peak memory, a tiny model, {count} sentences: {peak:.2f} GB")


def main() -> None:
    parts = {part.__name__: part for part in (memory, growth, cold, compiling, speed, host, tiny, tuning)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("dev")
    parser.add_argument("test")
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--presets", nargs="+", default=["multi-vote", "multi-fit", "en-paper", "multi-fast"])
    parser.add_argument("--methods", nargs="+", default=["paper", "vote", "fit"], help="for tiny and tuning")
    parser.add_argument(
        "--dtypes", nargs="+", default=["float32", "bfloat16", "int8"], help="int8 is PyTorch's, on a CPU"
    )
    parser.add_argument(
        "--sentences", type=int, help="for speed, host and tiny: TEST is cut or repeated to so many"
    )
    parser.add_argument("--release", type=Path, metavar="FOLDER")
    parser.add_argument("--repeats", type=int, default=2)
    args = parser.parse_args()

    os.environ |= {"TRANSFORMERS_VERBOSITY": "error", "HF_HUB_DISABLE_PROGRESS_BARS": "1"}
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # the contestants share one GPU
    use_compilation_cache()
    os.environ["JAX_COMPILATION_CACHE_DIR"] = jax.config.values["jax_compilation_cache_dir"]
    os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    versions = {"ours": Version(Path(zsp_jax.__file__).parents[1])}
    if args.release:
        versions["release"] = Version(args.release)
    for name in sorted(
        args.parts, key=list(parts).index
    ):  # a child's peak memory starts from its parent's size
        with tempfile.TemporaryDirectory() as folder:
            parts[name](args, versions, Path(folder))
        sys.stdout.flush()
        for version in versions.values():
            version.close()


if __name__ == "__main__":
    main()
