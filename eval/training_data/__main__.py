"""Build the training treebanks.

    python -m eval.training_data CORPORA -o OUT [--parts english multilingual]

CORPORA holds `treebanks/`. Each part writes its trees, and a table of their sources, to OUT.
"""

import argparse
from collections.abc import Iterator
from pathlib import Path

from .english.build import english_treebanks
from .treebank_files import TABLE_HEADER, Treebank, keys_in


def english(treebanks: Path) -> Iterator[Treebank]:
    """Yield the English files, without any sentence of an English dev or test file."""
    patterns = ("en_*/dev.trees", "en_*/test.trees", "en_mctb/*.trees", "ud/en*.dev.*", "ud/en*.test.*")
    held_out = keys_in(path for pattern in patterns for path in treebanks.glob(pattern))
    return english_treebanks(treebanks, held_out)


PARTS = {"english": english}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path)
    parser.add_argument("-o", "--output", type=Path, required=True)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    args = parser.parse_args()
    for part in args.parts:
        rows = [TABLE_HEADER]
        for treebank in PARTS[part](args.corpora / "treebanks"):
            treebank.write(args.output)
            rows.append(treebank.table_row())
            print(f"{treebank.name}: {len(treebank.trees):,} trees", flush=True)
        (args.output / f"{part}.tsv").write_text("\n".join(rows) + "\n", encoding="utf-8")


if __name__ == "__main__":
    main()
