"""What `zsp prepare` costs, at sizes that extend to the tagBERT paper's 45 million sentences.

    python eval/benchmark_prepare.py aethel/train.tsv.gz aethel/dev.tsv.gz --sentences 450000 4500000

The corpus repeats the training file. Each sentence gets a random number as its last word, which makes the
sentences distinct and the vocabulary large. With --untagged it is running text, in paragraphs.
"""

import argparse
import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from itertools import cycle, islice
from pathlib import Path

from zsp_jax.treebanks.tagged import read_tagged

PAPERS_SENTENCES = 45_000_000
NUMBERS = 400_000
PARAGRAPH_SENTENCES = 5


def write_corpus(source: Path, sentences: int, untagged: bool, path: Path) -> None:
    beginnings = []
    for words, tags, _ in read_tagged(source):
        text = " ".join(words)
        beginnings.append(
            text[0].upper() + text[1:] if untagged else "".join(map("{}\t{}\n".format, words, tags))
        )
    rng = random.Random(0)
    with open(path, "w", encoding="utf-8") as stream:
        for count, beginning in enumerate(islice(cycle(beginnings), sentences), 1):
            number = rng.randrange(NUMBERS)
            if untagged:
                stream.write(f"{beginning} {number}." + (" " if count % PARAGRAPH_SENTENCES else "\n\n"))
            else:
                stream.write(f"{beginning}{number}\tTW\n\n")


def children_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


def children_peak_bytes() -> int:
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024)


def measure(args: argparse.Namespace, corpus: Path, output: Path) -> float:
    """Processor seconds over all processes, with start-up and the training of a tokenizer."""
    files = ["--untagged" if args.untagged else "--train", corpus, "--dev", args.dev.resolve(), "-o", output]
    options = ["--vocab-size", 30_000, "--workers", args.workers]
    command = [sys.executable, "-m", "zsp_jax", "prepare", *files, *options]
    start, used_before = time.perf_counter(), children_seconds()
    subprocess.run(list(map(str, command)), stdout=subprocess.DEVNULL, check=True)
    elapsed, used = time.perf_counter() - start, children_seconds() - used_before
    counts = json.loads((output / "report.json").read_bytes())["counts"]
    print(
        f"{counts['read']:,} sentences read, {counts['kept']:,} kept: "
        f"{elapsed:.0f} s, {used:.0f} processor seconds"
    )
    return used


def extend(sizes: list[int], seconds: list[float]) -> str:
    each = (seconds[1] - seconds[0]) / (sizes[1] - sizes[0])
    minutes = (seconds[1] + each * (PAPERS_SENTENCES - sizes[1])) / 60
    return f"{1e6 * each:.0f} µs for each further sentence, so {minutes:.0f} processor minutes for 45 million"


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("train", type=Path)
    parser.add_argument("dev", type=Path)
    parser.add_argument("--sentences", type=int, nargs=2, default=[450_000, 4_500_000], metavar="N")
    parser.add_argument("--untagged", action="store_true")
    parser.add_argument("--workers", type=int, default=2)
    args = parser.parse_args()
    sizes, seconds = sorted(args.sentences), []
    for sentences in sizes:
        with tempfile.TemporaryDirectory() as scratch:
            corpus = Path(scratch) / "corpus.txt"
            write_corpus(args.train, sentences, args.untagged, corpus)
            seconds.append(measure(args, corpus, Path(scratch) / "corpus"))
    print(extend(sizes, seconds))
    print(f"{children_peak_bytes() / 1e9:.1f} GB in the largest process")


if __name__ == "__main__":
    main()
