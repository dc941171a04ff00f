"""Build the evaluation panel of docs/results.md from its public sources.

    python eval/build_panel.py --list          # the repositories to clone into SOURCES
    python eval/build_panel.py SOURCES -o PANEL

Each treebank is divided into dev and test, and each half is sampled evenly from its sentences of 2 to 50
words. A file is reported as "same" if its words and phrases are those behind the manual's figures.

The script has not been run on the repositories themselves, so their folder names are unchecked. It gives all
twenty files from our copies of the halves, and for all but English also from documents put together again out
of those halves. MASC's halves do not name their documents, so its division is inferred from their sizes.
Universal Dependencies changes with each release, and we did not record ours. Scores on a file that "differs"
are on another sample of the same treebank.
"""

import argparse
import re
import tempfile
from bisect import bisect_right
from collections.abc import Callable
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

import numpy as np

from zsp_jax import ZspError, read_gold
from zsp_jax.files.reading import read_lines
from zsp_jax.files.writing import write_whole

MAX_WORDS = 50
SEQUOIA_BLOCK = 50  # sentences, given to dev and test in turn

Document = list[str]  # its sentences, each as the file has it
Halves = tuple[Document, Document]


class Source(NamedTuple):
    repository: str
    pattern: str  # of its files
    suffix: str
    divide: Callable[[list[Document]], Halves]
    size: int = 300
    first: int | None = None  # only this many sentences of each half are sampled from


def by_size(documents: list[Document]) -> Halves:
    """Largest first, each document goes to the half that is smaller so far. They keep their order."""
    half_of = {}
    sizes = [0, 0]
    for number in sorted(range(len(documents)), key=lambda number: -len(documents[number])):
        half_of[number] = sizes.index(min(sizes))
        sizes[half_of[number]] += len(documents[number])
    halves: Halves = ([], [])
    for number, document in enumerate(documents):
        halves[half_of[number]].extend(document)
    return halves


def in_turn(documents: list[Document]) -> Halves:
    return sum(documents[::2], []), sum(documents[1::2], [])


def blocks_in_turn(documents: list[Document]) -> Halves:
    sentences = documents[0]
    return in_turn([sentences[at : at + SEQUOIA_BLOCK] for at in range(0, len(sentences), SEQUOIA_BLOCK)])


def universal(treebank: str, first: int | None = None) -> Source:
    """The official dev and test files."""
    return Source(
        f"UniversalDependencies/UD_{treebank}", "*-ud-[dt]e*.conllu", "conllu", in_turn, first=first
    )


SOURCES = {
    "en": Source("lyonssp/cunning-linguist", "**/Penn_Treebank-orig/**/*.mrg", "trees", by_size, size=600),
    "fr": Source("edupoux/MVA_2020_SL", "**/sequoia-corpus+fct.mrg_strict", "trees", blocks_in_turn),
    "de": Source("PeterBourgonje/pcc2.2", "**/syntax/maz-*.xml", "xml", in_turn),
    "ja": Source("ajb129/KeyakiTreebank", "**/wikipedia_*.psd", "trees", by_size),
    "eu": universal("Basque-BDT", first=1200),
    "he": universal("Hebrew-HTB"),
    "hu": universal("Hungarian-Szeged"),
    "ko": universal("Korean-Kaist", first=1000),
    "pl": universal("Polish-PDB", first=1000),
    "sv": universal("Swedish-Talbanken"),
}
# The start of `Gold.sha256` for the dev and test files that the manual's figures were measured on.
DIGESTS = {
    "en": ("419179852073", "0a0544de3f84"),
    "fr": ("a2b21b1139a1", "1198ac37eb5f"),
    "de": ("f93100612108", "6546ce3489dd"),
    "ja": ("57cf083e1d6e", "6adb2cdccc0a"),
    "eu": ("60ee43eb10f8", "3df370a70cca"),
    "he": ("669fdd61eff8", "bb1ba892f765"),
    "hu": ("764ed19465d1", "95991a2230e8"),
    "ko": ("74a07b424f40", "7d288836bf5a"),
    "pl": ("61a82f6dac34", "d34645f0d93d"),
    "sv": ("1af3d098b2ed", "c6976610c62c"),
}


def read_document(path: Path, suffix: str) -> Document:
    text = "\n".join(line for _, line in read_lines(path))
    if suffix == "conllu":
        return [block.strip("\n") + "\n" for block in text.split("\n\n") if block.strip()]
    if suffix == "xml":
        return re.findall(r"<s .*?</s>", text, re.DOTALL)
    trees = []
    depth = start = 0
    for bracket in re.finditer(r"[()]", text):
        if depth == 0:
            start = bracket.start()
        depth += 1 if bracket[0] == "(" else -1
        if depth == 0:
            trees.append(re.sub(r"[ \t\n]+", " ", text[start : bracket.end()]))
    return trees


def write_treebank(path: Path, sentences: Document) -> list[int]:
    """Return the line on which each sentence starts."""
    opening, closing = ("<corpus><body>\n", "</body></corpus>\n") if path.suffix == ".xml" else ("", "")
    with write_whole(path) as stream:
        stream.writelines([opening, *(sentence + "\n" for sentence in sentences), closing])
    heights = [sentence.count("\n") + 1 for sentence in sentences]
    return list(accumulate(heights, initial=1 + opening.count("\n")))


def sample(sentences: Document, suffix: str, size: int) -> Document:
    with tempfile.TemporaryDirectory() as scratch:
        pool = Path(scratch, f"pool.{suffix}")
        first_lines = write_treebank(pool, sentences)
        eligible = read_gold(pool, max_words=MAX_WORDS).sentences
    chosen = []
    for index in np.linspace(0, len(eligible) - 1, min(size, len(eligible))).astype(int):
        line = int(eligible[index].place.rpartition(":")[2])
        chosen.append(sentences[bisect_right(first_lines, line) - 1])
    return chosen


def build(language: str, sources: Path, output: Path) -> None:
    source = SOURCES[language]
    checkout = sources / source.repository.partition("/")[2]
    files = sorted(checkout.glob(source.pattern), key=lambda file: file.name)
    if not files:
        raise ZspError(
            f"{checkout} has no {source.pattern}; clone https://github.com/{source.repository} there"
        )
    halves = source.divide([read_document(file, source.suffix) for file in files])
    for split, half, digest in zip(("dev", "test"), halves, DIGESTS[language], strict=True):
        path = output / f"{language}.{split}.{source.suffix}"
        write_treebank(path, sample(half[: source.first], source.suffix, source.size))
        print(path, "same" if read_gold(path).sha256.startswith(digest) else "differs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("sources", nargs="?", type=Path, metavar="SOURCES", help="a folder of clones")
    parser.add_argument("-o", "--output", type=Path, default=Path("panel"), metavar="PANEL")
    parser.add_argument("--language", nargs="+", choices=SOURCES, default=list(SOURCES))
    parser.add_argument("--list", action="store_true", help="print the commands that fetch the sources")
    args = parser.parse_args()
    for language in args.language:
        if args.list or args.sources is None:
            print(f"git clone --depth 1 https://github.com/{SOURCES[language].repository}")
            continue
        try:
            build(language, args.sources, args.output)
        except ZspError as error:
            parser.exit(1, f"{error}\n")


if __name__ == "__main__":
    main()
