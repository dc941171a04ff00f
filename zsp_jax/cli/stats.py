"""`zsp stats`: measure the syntactic complexity of documents and of groups of them."""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack

from zsp_jax.cli.options.corpus import add_corpus_options
from zsp_jax.cli.options.outputs import add_overwrite_option, claim_outputs
from zsp_jax.cli.options.treebanks import reading_options
from zsp_jax.files.formats import format_for
from zsp_jax.files.json_records import json_line
from zsp_jax.files.terminal import write_safely
from zsp_jax.search.complexity import Statistics, measure_trees
from zsp_jax.search.corpus import corpus_files
from zsp_jax.search.tables import document_table, group_table, statistics_text

_TABLES = ("csv", "tsv")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp stats`."""
    add_corpus_options(parser, "give means for each value, with intervals")
    parser.add_argument("--json", action="store_true", help="give one JSON object, with groups and documents")
    parser.add_argument(
        "-o",
        "--output",
        metavar="OUT",
        help="write to this file; a .csv or .tsv gets a row for each document, or with --by for each group",
    )
    parser.add_argument(
        "--per-document", metavar="FILE", help="also write a table with a row for each document"
    )
    parser.add_argument(
        "--seed", type=int, default=0, help="the random seed of the confidence intervals (default: 0)"
    )
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    """Measure the trees, and write the tables."""
    format = format_for(args.output, ("text", *_TABLES, "json"), "json" if args.json else None)
    document_format = format_for(args.per_document, _TABLES)
    files = corpus_files(args.trees, args.split)
    output, per_document = claim_outputs(args, [args.output or "-", args.per_document], [*args.trees, *files])
    statistics = measure_trees(files, args.by, seed=args.seed, **reading_options(args))
    with ExitStack() as stack:  # neither file is replaced unless both can be
        tables = [
            (output, _main_table(statistics, format)),
            (per_document, document_table(statistics, document_format)),
        ]
        for destination, texts in tables:
            if destination is not None:
                stream = stack.enter_context(destination.open())
                for text in texts:
                    write_safely(stream, text)


def _main_table(statistics: Statistics, format: str) -> Iterable[str]:
    if format == "text":
        return statistics_text(statistics)
    if format == "json":
        return [json_line(statistics.to_dict())]
    return group_table(statistics, format) if statistics.by else document_table(statistics, format)
