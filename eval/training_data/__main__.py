"""Build the training data of the parsers. docs/training-parsers.md describes it.

    python -m eval.training_data CORPORA -o OUT [--parts english multilingual text]

CORPORA holds `treebanks/`, `panel/` and `text/`. Each part writes its files, and a table of them, to OUT.
"""

import argparse
from collections.abc import Callable, Iterable
from pathlib import Path

from zsp_jax.held_out import sentence_key

from .english.build import english_treebanks
from .multilingual.build import multilingual_treebanks
from .raw_text import RawText, biomedical_text, english_text
from .treebank_files import TABLE_HEADER, Treebank, sentences_in

ENGLISH_HELD_OUT = ("en_*/dev.trees", "en_*/test.trees", "en_mctb/*.trees", "ud/en*.dev.*", "ud/en*.test.*")


def english(corpora: Path) -> Iterable[Treebank]:
    """Make the English trees, without any sentence of an English dev or test file."""
    return english_treebanks(corpora / "treebanks", _keys(corpora, *ENGLISH_HELD_OUT))


def multilingual(corpora: Path) -> Iterable[Treebank]:
    """Make the trees of all languages, without any sentence of a test file, of MCTB or of the panel."""
    held_out = _keys(corpora, "../panel/*", "en_mctb/*.trees", *_files_of("test"))
    return multilingual_treebanks(corpora / "treebanks", held_out, _keys(corpora, *_files_of("dev")))


def text(corpora: Path) -> Iterable[RawText]:
    """Make the raw English text, without any sentence of an English dev or test file."""
    held_out = _sentences(corpora, *ENGLISH_HELD_OUT)
    craft = _sentences(corpora, "en_craft/train*")
    return [english_text(corpora / "text", held_out), biomedical_text(craft, held_out)]


def _files_of(split: str) -> list[str]:
    return [f"*/*{split}.conllu", *(f"{code}_*/{split}.trees" for code in ("en", "es", "fr", "id", "ja"))]


def _sentences(corpora: Path, *patterns: str) -> list[tuple[str, ...]]:
    return sentences_in(path for pattern in patterns for path in (corpora / "treebanks").glob(pattern))


def _keys(corpora: Path, *patterns: str) -> set[str]:
    return set(map(sentence_key, _sentences(corpora, *patterns)))


PARTS: dict[str, Callable[[Path], Iterable[Treebank | RawText]]] = {
    "english": english,
    "multilingual": multilingual,
    "text": text,
}


def main() -> None:
    """Write the parts that the command line names, and print each file's row of the table."""
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    for folder in ("treebanks", "panel", "text"):
        if not (args.corpora / folder).is_dir():
            parser.error(f"{args.corpora} has no folder {folder}/")
    for part in args.parts:
        rows = [TABLE_HEADER]
        for file in PARTS[part](args.corpora):
            file.write(args.output)
            rows.append(file.table_row())
            print(rows[-1], flush=True)
        (args.output / f"{part}.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
