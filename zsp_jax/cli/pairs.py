"""`zsp pairs`: test a language model's grammar on minimal pairs."""

import argparse
from collections.abc import Iterable
from contextlib import ExitStack
from typing import TYPE_CHECKING

from zsp_jax.cli.options.outputs import add_overwrite_option, claim_outputs
from zsp_jax.cli.options.runtime import add_dtype_option, keep_freed_memory, use_compilation_cache
from zsp_jax.files.formats import format_for
from zsp_jax.files.json_records import json_line
from zsp_jax.files.outputs import check_not_read_later
from zsp_jax.files.spreadsheets import table_header, table_text
from zsp_jax.files.terminal import write_safely
from zsp_jax.pairs.inputs import METHODS
from zsp_jax.pairs.reading import has_pairs_name, pair_files, read_pairs

if TYPE_CHECKING:
    from zsp_jax.pairs.report import PairReport


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp pairs`."""
    parser.add_argument(
        "files",
        nargs="+",
        metavar="PAIRS",
        help="JSON, CSV or TSV files with the fields good and bad, BLiMP's own files, or folders of them",
    )
    parser.add_argument(
        "--model", required=True, metavar="NAME|DIR", help="a masked or causal language model"
    )
    parser.add_argument(
        "--method",
        choices=METHODS,
        help="how to score a sentence: masked hides one token at a time, and within-word also the rest of "
        "its word (default: masked or causal, as the model needs)",
    )
    add_dtype_option(parser)
    parser.add_argument(
        "--encoding", help="the files' encoding (default: UTF-8, or what a byte order mark says)"
    )
    parser.add_argument("--json", action="store_true", help="give one JSON object, with every group")
    parser.add_argument("-o", "--output", metavar="OUT", help="write to this file (default: standard output)")
    parser.add_argument(
        "--per-pair", metavar="FILE", help="also write each pair's scores, to a .jsonl, .csv or .tsv file"
    )
    add_overwrite_option(parser)


def run(args: argparse.Namespace) -> None:
    """Score the pairs, and write the report."""
    format = format_for(args.output, ("text", "json"), "json" if args.json else None)
    pair_format = format_for(args.per_pair, ("jsonl", "csv", "tsv"))
    inputs = [*args.files, *pair_files(args.files), args.model]
    output, per_pair = claim_outputs(args, [args.output or "-", args.per_pair], inputs, costly=True)
    check_not_read_later([args.output, args.per_pair], args.files, has_pairs_name)
    pairs = read_pairs(args.files, args.encoding)

    keep_freed_memory()
    use_compilation_cache()
    from zsp_jax.pairs.scoring import score_pairs

    report = score_pairs(pairs, args.model, method=args.method, dtype=args.dtype)
    summary = json_line(report.to_dict()) if format == "json" else f"{report}\n"
    with ExitStack() as stack:  # neither file is replaced unless both can be
        for destination, texts in ((output, [summary]), (per_pair, _pair_table(report, pair_format))):
            if destination is not None:
                stream = stack.enter_context(destination.open())
                for text in texts:
                    write_safely(stream, text)


def _pair_table(report: "PairReport", format: str) -> Iterable[str]:
    records = list(report.records())
    if format == "jsonl":
        return map(json_line, records)
    rows = (list(record.values()) for record in records)
    return [table_header(list(records[0]), format), table_text(rows, format)]
