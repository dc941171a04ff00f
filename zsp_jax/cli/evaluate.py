"""zsp evaluate: score a preset, predictions or a baseline against gold trees."""

import argparse
import json
import re
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

from zsp_jax.cli.options.outputs import add_overwrite_option, claim_outputs
from zsp_jax.cli.options.parsing import add_parser_options, load_parser, run_on_hosts
from zsp_jax.cli.options.treebanks import add_treebank_options, read_gold_from
from zsp_jax.errors import InputError, ZspError
from zsp_jax.evaluation.provenance import shared_name
from zsp_jax.evaluation.reports import as_text, write_page
from zsp_jax.evaluation.results import PROTOCOLS, Evaluation, as_evalb_reads, evaluate, held_out_split
from zsp_jax.files.formats import format_for
from zsp_jax.files.outputs import Output
from zsp_jax.files.terminal import write_safely
from zsp_jax.parsing.preset import Preset, shipped_presets
from zsp_jax.parsing.schemes import scheme_of
from zsp_jax.search.accuracy import ALL_NAMED, check_gold, score_patterns
from zsp_jax.treebanks.brackets import LEAF_FORMS
from zsp_jax.treebanks.gold import Gold
from zsp_jax.treebanks.layouts import treebank_files
from zsp_jax.treebanks.predictions import read_predictions
from zsp_jax.trees.baselines import BASELINES, Baseline


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the arguments of `zsp evaluate`."""
    parser.add_argument("gold", nargs="+", metavar="GOLD", help="treebank files or folders")
    system = parser.add_argument_group("what to score").add_mutually_exclusive_group(required=True)
    system.add_argument("--preset", metavar="NAME|FILE", help="parse the gold sentences with this preset")
    system.add_argument(
        "--predicted", metavar="FILE", help="score these trees: a treebank file, or zsp's JSON lines"
    )
    system.add_argument("--baseline", choices=BASELINES, help="score trees of this fixed or random shape")

    scoring = parser.add_argument_group("scoring")
    protocols = "; ".join(f"{name}: {meaning}" for name, meaning in PROTOCOLS.items())
    scoring.add_argument("--protocol", choices=PROTOCOLS, help=f"{protocols} (default: standard)")
    scoring.add_argument(
        "--pattern",
        action="append",
        default=[],
        help=f"also give the precision and recall of this `zsp search` pattern, or with {ALL_NAMED!r} of "
        "every named one. It may be repeated, and implies --protocol evalb",
    )
    scoring.add_argument(
        "--against",
        metavar="SYSTEM",
        help="compare with this baseline, preset or file of predictions, in a paired significance test",
    )
    scoring.add_argument("--min-words", type=int, metavar="N", help="leave out shorter sentences")
    scoring.add_argument(
        "--seed", type=int, default=0, help="the random seed of the bootstrap and the random baseline"
    )
    scoring.add_argument(
        "--coo",
        action="store_true",
        help="with a paper preset: after each split, split off the next word too (COO)",
    )
    scoring.add_argument(
        "--right-bias",
        type=float,
        metavar="WEIGHT",
        help="with a paper preset: favour right-branching trees by this much",
    )
    scoring.add_argument(
        "--min-confidence",
        type=float,
        default=0.0,
        metavar="C",
        help="with a preset: flatten phrases whose confidence is below C",
    )
    scoring.add_argument("--predicted-leaves", choices=LEAF_FORMS, help="as --leaves, for predictions")
    scoring.add_argument("--predicted-encoding", metavar="NAME", help="as --encoding, for predictions")

    output = parser.add_argument_group("output")
    output.add_argument("--errors", action="store_true", help="count the errors by kind, with examples")
    output.add_argument("--json", action="store_true", help="print one JSON object")
    output.add_argument(
        "-o", "--output", metavar="FILE", help="write to this file (default: standard output)"
    )
    output.add_argument("--per-sentence", metavar="FILE", help="write a JSON line for each sentence")
    output.add_argument("--html", metavar="FILE", help="write a page of predicted trees beside gold")
    add_overwrite_option(output)
    add_parser_options(parser)
    add_treebank_options(parser, for_scoring=True)


def run(args: argparse.Namespace) -> None:
    """Run `zsp evaluate` with the parsed arguments."""
    run_on_hosts(args, _evaluate)


def _evaluate(args: argparse.Namespace) -> None:
    args.json = format_for(args.output, ("text", "json"), "json" if args.json else None) == "json"
    format_for(args.per_sentence, ("jsonl",))
    format_for(args.html, ("html",))
    args.protocol = _protocol(args)
    preset = _adjusted_preset(args)
    gold = _read_gold(args)
    if args.pattern:
        _check_patterns(args, gold, preset)
    rival = _identify(args.against) if args.against else None
    inputs: list[Any] = [*args.gold, *gold.files, args.predicted, args.against]
    for path in args.gold:
        inputs += treebank_files(path)  # the other splits too
    for used in (preset, rival and rival[0]):
        inputs += used.files if used else []
    runs_a_model = bool(preset or (rival and rival[0]))
    outputs = claim_outputs(args, [args.output or "-", args.per_sentence, args.html], inputs, runs_a_model)
    against = _score(args, gold, *rival) if rival else None
    result = _score(args, gold, preset, args.predicted, args.baseline, args.min_confidence)
    if args.min_confidence:
        result.flags.append(f"brackets under a confidence of {args.min_confidence:g} are flattened")
    _write(args, outputs, result, against)


def _protocol(args: argparse.Namespace) -> str:
    if args.pattern and args.protocol not in (None, "evalb"):
        raise ZspError(
            "--pattern needs trees with their labels and punctuation, so the protocol must be evalb"
        )
    return args.protocol or ("evalb" if args.pattern else "standard")


def _check_patterns(args: argparse.Namespace, gold: Gold, preset: Preset | None) -> None:
    """Find a mistake now, and not after all the sentences have been parsed."""
    if args.baseline or (preset and not preset.labels):
        raise ZspError("--pattern needs labelled trees, such as those of the preset en-parser")
    check_gold(args.pattern, (sentence.tree for sentence in gold.sentences))


def _read_gold(args: argparse.Namespace) -> Gold:
    punctuation = "keep" if args.protocol == "evalb" else args.punctuation or "remove"
    chosen = {"punctuation": punctuation, "split": args.split or held_out_split(args.gold)}
    gold = read_gold_from(argparse.Namespace(**vars(args) | chosen), args.gold)
    if args.protocol == "evalb":
        gold = as_evalb_reads(gold)
    if args.min_words is None:
        return gold
    long_enough = [sentence for sentence in gold.sentences if len(sentence.tree.words) >= args.min_words]
    if not long_enough:
        raise ZspError(f"--min-words {args.min_words} leaves no sentence to score")
    gold.left_out[f"sentences under {args.min_words} words"] += len(gold.sentences) - len(long_enough)
    return replace(gold, sentences=long_enough)


def _write(
    args: argparse.Namespace, outputs: list[Output | None], result: Evaluation, rival: Evaluation | None
) -> None:
    report = result.to_dict()
    if args.errors:
        report["errors"] = result.errors()
    if args.pattern:
        scores = score_patterns(args.pattern, (one.tree for one in result.gold.sentences), result.trees)
        report["patterns"] = {pattern: score._asdict() for pattern, score in scores.items()}
    if rival:
        against = {"system": rival.system, "sentence_f1": rival.sentence_f1, "flags": rival.flags}
        against |= {"labelled_f1": rival.corpus_f1} if args.protocol == "evalb" else {}
        against |= {"unseen": rival.unseen}
        report["against"] = against | result.compare(rival)._asdict()
    summary, per_sentence, page = outputs
    assert summary is not None
    with ExitStack() as files:  # no file is replaced until all are written
        if per_sentence:
            rows = (f"{json.dumps(row, ensure_ascii=False)}\n" for row in result.per_sentence())
            files.enter_context(per_sentence.open()).writelines(rows)
        stream = files.enter_context(summary.open())
        write_safely(
            stream, (json.dumps(report) if args.json else as_text(report, result.shared_gold)) + "\n"
        )
        if page:
            write_page(page, result, report)


def _adjusted_preset(args: argparse.Namespace) -> Preset | None:
    preset = None if args.preset is None else Preset.load(args.preset).in_scheme(args.scheme)
    if preset is None and args.min_confidence:
        raise ZspError("--min-confidence needs --preset")
    if not args.coo and args.right_bias is None:
        return preset
    if preset is None or preset.method != "paper":
        raise ZspError("--coo and --right-bias need a --preset of the paper's method, such as en-paper")
    bias = preset.options.right_bias if args.right_bias is None else args.right_bias
    return replace(
        preset, options=replace(preset.options, coo=args.coo or preset.options.coo, right_bias=bias)
    )


def _identify(name: str) -> tuple[Preset | None, str | None, Baseline | None]:
    """What --against names: a preset, a file of predictions, or a baseline."""
    if name in BASELINES:
        return None, None, cast(Baseline, name)
    if name in shipped_presets() or name.endswith(".json"):
        return Preset.load(name), None, None
    if not Path(name).exists():
        raise ZspError(f"--against {name}: this is no baseline ({', '.join(BASELINES)}), preset or file")
    return None, name, None


def _score(
    args: argparse.Namespace,
    gold: Gold,
    preset: Preset | None,
    predicted: str | None,
    baseline: Baseline | None,
    min_confidence: float = 0.0,
) -> Evaluation:
    settings = {"protocol": args.protocol, "seed": args.seed}
    if preset is not None:
        scheme = args.scheme or scheme_of(sentence.tree for sentence in gold.sentences)
        if scheme in preset.settings.get("schemes", ()):
            preset = preset.in_scheme(scheme)
        parser = load_parser(args, preset, min_confidence=min_confidence)
        result = evaluate(gold, parser=parser, hide_punctuation=args.punctuation == "remove", **settings)
        if preset.settings.get("scheme") == "dependency":
            result.flags.append("the preset parsed in its scheme for the yields of dependency subtrees")
        if args.binary and preset.labels:
            result.flags.append("the full binary trees were scored")
        if args.dtype != "float32":
            result.flags.append(f"the model ran in {args.dtype}")
        return result
    if predicted is not None:
        options = {
            "encoding": args.predicted_encoding,
            "leaves": args.predicted_leaves,
            "drop_labels": tuple(args.drop_label),
            "keep_labels": tuple(args.keep_label),
        }
        try:
            trees = read_predictions(predicted, gold, allow_other_words=args.protocol == "evalb", **options)
        except InputError as error:
            cause = re.sub(r"--(leaves|encoding)\b", r"--predicted-\1", error.cause)
            raise InputError(error.path, error.line, cause) from None
        result = evaluate(gold, predicted=trees, **settings)
        return replace(result, system=result.system | {"name": shared_name(predicted)})
    return evaluate(gold, baseline=baseline, **settings)
