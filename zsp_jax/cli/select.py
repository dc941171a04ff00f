"""zsp select: tune a preset on gold trees."""

import argparse
import sys

from zsp_jax.cli.options.runtime import add_dtype_option, use_compilation_cache
from zsp_jax.cli.options.treebanks import add_treebank_options, read_gold_from
from zsp_jax.errors import ZspError
from zsp_jax.files.outputs import check_outputs
from zsp_jax.parsing.methods import DEFAULT_METHOD, DISTANCE_METHOD, METHODS
from zsp_jax.parsing.preset import POOLINGS, Options

PAPER_SCORES = ("topdown", "pair", "characteristic")
HIDDEN_DISTANCES = ("cos", "l1", "l2")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("dev", nargs="+", metavar="DEV", help="treebank files or folders to tune on")
    add("--model", action="append", required=True, metavar="NAME|DIR", help="may be repeated")
    add("-o", "--output", required=True, metavar="PRESET.json")
    add(
        "--method",
        choices=METHODS,
        help="; ".join(f"{name}: {info.supervision}" for name, info in METHODS.items())
        + f" (default: {DEFAULT_METHOD}, or {DISTANCE_METHOD} if --score names one of the paper's)",
    )
    add(
        "--score",
        action="append",
        help=f"{', '.join(PAPER_SCORES)} or a span score; may be repeated (default with distances: pair)",
    )
    add(
        "--distance",
        choices=("hellinger", "jsd", *HIDDEN_DISTANCES),
        help="for the paper's scores (default: hellinger)",
    )
    sizes = ", ".join(f"{info.top_k} for {name}" for name, info in METHODS.items() if info.top_k)
    add("--top-k", type=int, metavar="K", help=f"members to keep (default: {sizes})")
    add("--layers", type=int, metavar="N", help="use only the lowest N layers, for a faster preset")
    add("--thorough", action="store_true", help="try every span score: slower")
    add("--pooling", choices=POOLINGS, default="mean", help="over a word's query pieces (default: mean)")
    add("--renormalise", action="store_true", help="make rows sum to 1 once special tokens are dropped")
    add("--coo", action="store_true", help="with distances: after a split, split off the next word too")
    add(
        "--right-bias",
        type=float,
        default=0.0,
        metavar="LAMBDA",
        help="with distances: favour right-branching trees",
    )
    add("--licence", action="append", default=[], help="of each DEV in turn, recorded in the preset")
    add_dtype_option(parser)
    add_treebank_options(parser)


def run(args: argparse.Namespace) -> None:
    method, scores = _method_and_scores(args)
    options = Options(args.punctuation, args.pooling, args.renormalise, args.coo, args.right_bias)
    check_outputs([args.output], args.dev)
    treebanks = [read_gold_from(args, [path]) for path in args.dev]
    for treebank in treebanks:
        print(treebank.describe(), file=sys.stderr)

    use_compilation_cache()
    from zsp_jax.parsing.selection import select

    preset = select(
        treebanks,
        args.model,
        method,
        scores=scores,
        top_k=args.top_k,
        layers=args.layers,
        thorough=args.thorough,
        options=options,
        licences=args.licence,
        dtype=args.dtype,
    )
    preset.save(args.output)
    report = sys.stderr if args.output == "-" else sys.stdout
    size = f"{len(preset.members)} members, {preset.gold_trees} gold trees"
    print(f"{args.output}: {method} ({preset.supervision}), {size}", file=report)
    if options.coo or options.right_bias:
        print("COO or the right bias is on: this favours right-branching trees", file=report)
    estimate = "none from a single tree" if preset.held_out_f1 is None else f"{preset.held_out_f1:.1f}"
    print(f"held-out sentence F1, by cross-validation: {estimate}", file=report)


def _method_and_scores(args: argparse.Namespace) -> tuple[str, list[str]]:
    scores = args.score or []
    from_paper = set(scores) & set(PAPER_SCORES)
    needs_distances = from_paper or args.distance or args.coo or args.right_bias
    method = args.method or (DISTANCE_METHOD if needs_distances else DEFAULT_METHOD)
    if METHODS[method].uses_distances and not scores:
        scores = ["topdown" if args.distance in HIDDEN_DISTANCES else "pair"]
    elif args.distance and not from_paper:
        raise ZspError(
            f"--distance applies only with --score {', '.join(PAPER_SCORES)} or --method {DISTANCE_METHOD}"
        )
    if args.distance in HIDDEN_DISTANCES and scores != ["topdown"]:
        raise ZspError(f"--distance {args.distance} compares hidden states, which only --score topdown reads")
    return method, [f"{s}-{args.distance or 'hellinger'}" if s in PAPER_SCORES else s for s in scores]
