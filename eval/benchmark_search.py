"""Time `zsp search --count` beside NLTK's tgrep, reading and start-up included, and give peak memory.

    python eval/benchmark_search.py dialogue.trees forum.trees law.trees --trees 100000

The files, of one tree a line, are repeated up to the number of trees. Each search is a process of its own,
timed by the processor time that it used. Ours also runs on a tenth of the trees, to show that memory is flat.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

# They mean the same in TGrep2's language and in Tregex's.
PATTERNS = ("NP < PP", "VP << (PP < (IN < of))", "S < (NP $. (VP < VBD)) !>> SBAR")

# A line at a time, so that its memory is flat too. tgrep needs parents, and gives each node once.
_TGREP = """
import sys
from nltk import ParentedTree, tgrep
with open(sys.argv[2], encoding="utf-8") as lines:
    print(sum(map(len, tgrep.tgrep_nodes(sys.argv[1], map(ParentedTree.fromstring, lines)))))
"""


class Run(NamedTuple):
    """What one search found and cost."""

    matches: int
    seconds: float
    megabytes: float


def main() -> None:
    """Print a row for each pattern."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="+", type=Path, help="trees without empty elements, one a line")
    parser.add_argument("--trees", type=int, default=100_000)
    parser.add_argument("--patterns", nargs="+", default=PATTERNS)
    args = parser.parse_args()
    lines = [f"{line}\n" for file in args.files for line in file.read_text("utf-8").splitlines()]
    lines = [line.replace("\\)", "\\ )") for line in lines]  # NLTK would take it for an escaped bracket
    print("matches\ttgrep s\tours s\tratio\tours MB\ton a tenth MB\tpattern")
    with tempfile.TemporaryDirectory() as folder:
        whole, tenth = f"{folder}/whole.trees", f"{folder}/tenth.trees"
        for path, count in ((whole, args.trees), (tenth, args.trees // 10)):
            with open(path, "w", encoding="utf-8") as stream:
                stream.writelines(islice(cycle(lines), count))
        for pattern in args.patterns:
            ours = _run("-m", "zsp_jax", "search", pattern, whole, "--count")
            smaller = _run("-m", "zsp_jax", "search", pattern, tenth, "--count")
            theirs = _run("-c", _TGREP, pattern, whole)
            if ours.matches != theirs.matches:
                sys.exit(f"{pattern}: we found {ours.matches} nodes, and tgrep {theirs.matches}")
            times = f"{theirs.seconds:.1f}\t{ours.seconds:.2f}\t{theirs.seconds / ours.seconds:.1f}"
            print(
                f"{ours.matches}\t{times}\t{ours.megabytes:.0f}\t{smaller.megabytes:.0f}\t{pattern}",
                flush=True,
            )


def _run(*arguments: str) -> Run:
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE, text=True) as process:
        printed = process.stdout.read()  # type: ignore[union-attr]
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"a search failed: {arguments[-3:]}")
    return Run(int(printed), usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)  # Linux gives kilobytes


if __name__ == "__main__":
    main()
