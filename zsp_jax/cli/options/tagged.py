"""The options that say where a tagged file keeps its words and tags."""

import argparse

from zsp_jax.treebanks.tagged import FORMATS, QUOTINGS, Layout


def add_tagged_options(parser: argparse.ArgumentParser, default_tag: str) -> None:
    """Add the options for tagged files. `default_tag` says in the help which column is the default."""
    group = parser.add_argument_group("reading tagged files")
    group.add_argument(
        "--word-column",
        type=int,
        metavar="N",
        help="the column of words, counted from 1 (default: the first that is not a row number)",
    )
    group.add_argument(
        "--tag-column", type=int, metavar="N", help=f"the column of tags (default: {default_tag})"
    )
    group.add_argument(
        "--format",
        choices=FORMATS,
        help="the files' format; ccgbank means CCGbank's AUTO files (default: detected)",
    )
    group.add_argument(
        "--quoting", choices=QUOTINGS, help='whether a cell such as "1,000" is quoted (default: detected)'
    )
    group.add_argument("--encoding", help="the files' encoding (default: UTF-8)")


def layout_from(args: argparse.Namespace) -> Layout:
    """Give the `Layout` that the options describe."""
    return Layout(args.word_column, args.tag_column, args.format, args.encoding, args.quoting)
