"""zsp select: tune a preset on gold trees, or on a teacher's trees of raw text."""

import argparse
import sys

from zsp_jax.cli.options.hosts import quiet_libraries
from zsp_jax.cli.options.outputs import add_overwrite_option, claim_output
from zsp_jax.cli.options.own_code import models_from, scores_from
from zsp_jax.cli.options.runtime import add_dtype_option, keep_freed_memory, use_compilation_cache
from zsp_jax.cli.options.treebanks import add_treebank_options, read_gold_from
from zsp_jax.errors import ZspError
from zsp_jax.files.formats import format_for
from zsp_jax.files.terminal import spell_out_controls
from zsp_jax.parsing.preset import DEFAULT_METHOD, METHODS, POOLINGS, Options, Preset, tensor_file
from zsp_jax.parsing.provenance import CONSENSUS
from zsp_jax.text.sentences import KINDS
from zsp_jax.treebanks.gold import Gold
from zsp_jax.treebanks.layouts import folder_splits
from zsp_jax.tuning.raw_text import read_raw_text

PAPER_SCORES = ("topdown", "pair", "characteristic")
HIDDEN_DISTANCES = ("cos", "l1", "l2")
_METHODS = [name for name in METHODS if name != "span"]  # which `zsp train` makes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp select`."""
    add = parser.add_argument
    add(
        "treebanks",
        nargs="+",
        metavar="TREES",
        help="treebank files or folders to tune on; raw text with --teacher",
    )
    add(
        "--model",
        action="append",
        default=None,
        metavar="NAME|DIR",
        help="the language model, by its Hugging Face name, NAME@REVISION or folder; or MODULE:NAME of "
        "your own adapter. May be repeated",
    )
    add(
        "-o",
        "--output",
        required=True,
        metavar="PRESET.json",
        help="the preset to write, for `zsp parse --preset`",
    )
    add(
        "--method",
        choices=_METHODS,
        help="; ".join(f"{name}: {METHODS[name]}" for name in _METHODS)
        + f" (default: {DEFAULT_METHOD}, or paper if --score names one of the paper's)",
    )
    add(
        "--score",
        action="append",
        help=f"how a head scores spans: {', '.join(PAPER_SCORES)}, another span score's name, causal for "
        "those that suit causal models, or MODULE:NAME of your own. May be repeated "
        "(default with paper: pair)",
    )
    add(
        "--distance",
        choices=("hellinger", "jsd", *HIDDEN_DISTANCES, "auto"),
        help="the distance between two words in the paper's scores; auto takes the one that does best on "
        "TREES (default: hellinger)",
    )
    add(
        "--top-k",
        type=_count_or_auto,
        metavar="K",
        help="how many members (a head with a span score) to keep (default: 20 for paper, 40 for vote, 480"
        " for probe); with paper, auto takes the best of 5, 10, 20 and 30",
    )
    add("--no-special-tokens", action="store_true", help="run the model without [CLS], [SEP] and the like")
    add("--layers", type=int, metavar="N", help="use only the lowest N layers, for a faster preset")
    add("--thorough", action="store_true", help="try every span score: slower")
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
    add(
        "--coo",
        action="store_true",
        help="with the method paper: after each split, split off the next word too (the COO heuristic)",
    )
    add(
        "--right-bias",
        type=float,
        default=0.0,
        metavar="LAMBDA",
        help="with the method paper: favour right-branching trees by this much (default: 0)",
    )
    add(
        "--licence",
        action="append",
        default=[],
        help="the licence to record in the preset; repeat it for each of TREES",
    )
    add(
        "--dev",
        nargs="+",
        action="extend",
        metavar="TREES",
        help="with a supervised method: stop training when these trees stop improving",
    )
    add("--start-from", metavar="PRESET", help="adapt this labelled preset to the trees and their labels")
    add("--partial", action="store_true", help="the trees mark only some phrases, such as noun phrases")
    add("--graded", action="store_true", help="in a vote, members grade every span instead of making a tree")
    add("--objectors", action="store_true", help="in a vote, also choose members whose votes count against")
    add("--no-controls", action="store_true", help="do not compare with baselines and random weights")
    add_dtype_option(parser)
    add_overwrite_option(parser)
    add_treebank_options(parser, split="dev, or train for a probe")
    add = parser.add_argument_group("tuning without gold trees").add_argument
    add(
        "--teacher",
        metavar="PRESET",
        help=f"tune on this preset's trees of raw text; {CONSENSUS} takes those that the models agree on",
    )
    add("--input", choices=KINDS, metavar="KIND", help="the kind of text, as in `zsp parse`")
    add("--language", metavar="CODE", help="the text's language, for splitting sentences and words")
    add("--column", metavar="NAME", help="the column of a table, or field of JSON, that holds the text")


def run(args: argparse.Namespace) -> None:
    """Run `zsp select` with the parsed arguments."""
    start = Preset.load(args.start_from) if args.start_from else None
    if not args.model and not start:
        raise ZspError("name a model with --model, or a preset to adapt with --start-from")
    method, scores = _method_and_scores(args, start)
    if method == "probe":
        args.punctuation = "keep"  # it parses punctuation as words
        if not (args.dev or args.teacher or args.partial):
            args.dev = [path for path in args.treebanks if {"train", "dev"} <= folder_splits(path).keys()]
    options = Options(
        args.punctuation,
        args.pooling,
        args.renormalise,
        args.coo,
        args.right_bias,
        not args.no_special_tokens,
    )
    teacher = args.teacher if args.teacher in (None, CONSENSUS) else Preset.load(args.teacher)
    treebanks = [_read(args, path, method) for path in args.treebanks]
    dev_args = argparse.Namespace(**vars(args) | {"split": "dev"})
    dev = [read_gold_from(dev_args, [path]) for path in args.dev or ()]

    inputs = [*args.treebanks, *(args.dev or ()), *(args.model or ()), *(start.files if start else ())]
    inputs += teacher.files if isinstance(teacher, Preset) else []
    for treebank in treebanks + dev:
        inputs += treebank.files
    format_for(args.output, ("json",))
    if method == "probe":
        tensor_file(args.output)  # refuses a name beside which no weights can lie
    claim_output(args, inputs, costly=True)
    for treebank in treebanks:
        print(_describe_text(treebank) if teacher else treebank.describe(), file=sys.stderr)
    for treebank in dev:
        print(treebank.describe(), file=sys.stderr)
    keep_freed_memory()
    quiet_libraries()
    use_compilation_cache()
    from zsp_jax.tuning.selection import select

    preset = select(
        treebanks,
        models_from(args.model or ()),
        method,
        scores=scores_from(scores),
        top_k=args.top_k,
        layers=args.layers,
        thorough=args.thorough,
        options=options,
        licences=args.licence,
        dtype=args.dtype,
        dev=dev,
        start_from=start,
        partial=args.partial,
        teacher=teacher,
        graded=args.graded,
        objectors=args.objectors,
        controls=not args.no_controls,
    )
    preset.save(args.output, overwrite=args.overwrite)
    _report(args, preset)


def _count_or_auto(text: str) -> int | str:
    try:
        return text if text == "auto" else int(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected a whole number or auto, not {text!r}") from None


def _read(args: argparse.Namespace, path: str, method: str) -> Gold:
    reading = {"kind": args.input, "language": args.language, "column": args.column}
    if args.teacher is not None:
        return read_raw_text(path, args.punctuation, args.max_words, encoding=args.encoding, **reading)
    if any(reading.values()):
        raise ZspError("--input, --language and --column are for raw text, which needs a --teacher")
    usual = "train" if method == "probe" and "train" in folder_splits(path) else "dev"
    return read_gold_from(argparse.Namespace(**vars(args) | {"split": args.split or usual}), [path])


def _describe_text(text: Gold) -> str:
    left_out = "".join(f"; left out: {count} {what}" for what, count in text.left_out.items())
    source = text.files[0] if len(text.files) == 1 else f"{len(text.files)} files"
    return spell_out_controls(f"text: {len(text.sentences)} sentences in {source}{left_out}")


def _report(args: argparse.Namespace, preset: Preset) -> None:
    stream = sys.stderr if args.output == "-" else sys.stdout
    size = f"{len(preset.members)} members, {preset.describe_trees()}"
    print(f"{args.output}: {preset.method} ({preset.supervision}), {size}", file=stream)
    if "auto" in (args.top_k, args.distance):
        scores = ", ".join(dict.fromkeys(member.score for member in preset.members))
        print(f"chosen on these trees: the top {len(preset.members)}, with {scores}", file=stream)
    if preset.options.coo or preset.options.right_bias:
        print("COO or the right bias is on: this favours right-branching trees", file=stream)
    how = "by cross-validation"
    if preset.labels:
        how = "unlabelled, on the dev trees" if args.dev else "unlabelled, on trees set aside"
    if args.teacher and not args.dev:
        how += ", against the teacher's trees"
    missing = "none from partial trees" if args.partial else "none from a single tree"
    estimate = missing if preset.held_out_f1 is None else f"{preset.held_out_f1:.1f}"
    print(f"held-out sentence F1, {how}: {estimate}", file=stream)
    if controls := preset.card.get("controls"):
        print("controls:", ", ".join(f"{name} {f1:.1f}" for name, f1 in controls.items()), file=stream)


def _method_and_scores(args: argparse.Namespace, start: Preset | None) -> tuple[str, list[str]]:
    scores = args.score or []
    from_paper = set(scores) & set(PAPER_SCORES)
    needs_distances = from_paper or args.distance or args.coo or args.right_bias
    method = args.method or (start and "probe") or ("paper" if needs_distances else DEFAULT_METHOD)
    if method == "paper" and not scores:
        scores = ["topdown" if args.distance in HIDDEN_DISTANCES else "pair"]
    elif args.distance and not from_paper:
        raise ZspError(f"--distance applies only with --score {', '.join(PAPER_SCORES)} or --method paper")
    if args.distance in HIDDEN_DISTANCES and scores != ["topdown"]:
        raise ZspError(f"--distance {args.distance} compares hidden states, which only --score topdown reads")
    names = []
    for score in scores:
        distances = [args.distance or "hellinger"]
        if args.distance == "auto":
            distances = ["hellinger", "jsd", *(HIDDEN_DISTANCES if score == "topdown" else ())]
        names += [f"{score}-{distance}" for distance in distances] if score in PAPER_SCORES else [score]
    return method, names
