"""zsp heads: score every attention head against gold trees, beside its controls."""

import argparse
import json
import sys

from zsp_jax.cli.options.hosts import quiet_libraries
from zsp_jax.cli.options.outputs import add_overwrite_option, claim_outputs
from zsp_jax.cli.options.own_code import models_from, scores_from
from zsp_jax.cli.options.runtime import add_dtype_option, keep_freed_memory, use_compilation_cache
from zsp_jax.cli.options.treebanks import add_treebank_options, read_gold_from
from zsp_jax.errors import ZspError
from zsp_jax.files.formats import format_for
from zsp_jax.files.terminal import write_safely
from zsp_jax.files.writing import is_standard_output
from zsp_jax.parsing.preset import POOLINGS, Options
from zsp_jax.treebanks.layouts import treebank_files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp heads`."""
    add = parser.add_argument
    add("gold", nargs="+", metavar="GOLD", help="treebank files or folders")
    add(
        "--model",
        action="append",
        required=True,
        metavar="NAME|DIR",
        help="the language model, by its Hugging Face name, NAME@REVISION or folder; or MODULE:NAME of "
        "your own adapter. Repeat it to compare models",
    )
    add(
        "--score",
        action="append",
        default=[],
        help="how a head scores spans: a span score's name, causal for those that suit causal models, or "
        "MODULE:NAME of your own. May be repeated (default: pair-hellinger, the ten of the method "
        "vote, and the causal ones for a causal model)",
    )
    add("--layers", type=int, metavar="N", help="score only the lowest N layers")
    add(
        "--pooling",
        choices=POOLINGS,
        default="mean",
        help="how to merge the attention of a word's subwords (default: mean)",
    )
    add(
        "--renormalise",
        action="store_true",
        help="make attention sum to 1 again after dropping special tokens",
    )
    add("--json", action="store_true", help="print one JSON object instead of tables")
    add("-o", "--output", metavar="REPORT.html", help="also write a page with heat maps, attention and trees")
    add("--examples", type=int, default=3, metavar="N", help="how many sentences the page shows (default: 3)")
    add_dtype_option(parser)
    add_overwrite_option(parser)
    add_treebank_options(parser)


def run(args: argparse.Namespace) -> None:
    """Run `zsp heads` with the parsed arguments."""
    format_for(args.output, ("html",))
    prints_page = args.output is not None and is_standard_output(args.output)
    if prints_page and args.json:
        raise ZspError("the page and the JSON cannot both go to standard output")
    gold = read_gold_from(args, args.gold)
    inputs = [*args.gold, *args.model]
    for path in args.gold:
        inputs += treebank_files(path)  # the other splits too
    page, _ = claim_outputs(args, [args.output, None if prints_page else "-"], inputs, costly=True)
    keep_freed_memory()
    quiet_libraries()
    use_compilation_cache()
    from zsp_jax.evaluation.heads import score_heads

    report = score_heads(
        gold,
        models_from(args.model),
        scores=scores_from(args.score),
        layers=args.layers,
        options=Options(args.punctuation, args.pooling, args.renormalise),
        dtype=args.dtype,
        examples=args.examples if args.output else 0,
    )
    if page:
        report.write_page(page)
    if not prints_page:
        write_safely(sys.stdout, f"{json.dumps(report.to_dict()) if args.json else report}\n")
