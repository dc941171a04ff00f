"""The options that say which trees to question, shared by `search` and `stats`."""

import argparse

from zsp_jax.cli.options.treebanks import add_dialect_options
from zsp_jax.treebanks.layouts import SPLITS


def add_corpus_options(parser: argparse.ArgumentParser, grouping: str) -> None:
    """Add the trees, how to read them, and `--by`, whose help ends in `grouping`."""
    parser.add_argument(
        "trees", nargs="+", metavar="TREES", help="`zsp parse` output or treebanks: files, folders, or -"
    )
    parser.add_argument(
        "--by",
        action="extend",
        type=lambda text: [field.strip() for field in text.split(",") if field.strip()],
        default=[],
        metavar="FIELD,...",
        help=f"a column that `zsp parse --keep` named, or file, source, folder or document: {grouping}",
    )
    group = parser.add_argument_group("reading trees")
    group.add_argument(
        "--split", choices=SPLITS, default="all", help="which files of a folder to read (default: all)"
    )
    group.add_argument("--encoding", help="the files' encoding (default: UTF-8, or what a file declares)")
    group.add_argument(
        "--skip-malformed", action="store_true", help="warn of broken trees instead of stopping"
    )
    add_dialect_options(group)
