"""zsp evaluate: score a preset, predictions or a baseline against gold trees."""

import argparse
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from zsp_jax.cli.options.runtime import use_compilation_cache
from zsp_jax.cli.options.treebanks import add_treebank_options, read_gold_from
from zsp_jax.errors import InputError, ZspError
from zsp_jax.evaluation.results import Evaluation, evaluate
from zsp_jax.files.outputs import check_outputs
from zsp_jax.files.writing import write_whole
from zsp_jax.parsing.methods import method_info
from zsp_jax.parsing.preset import Preset, shipped_presets
from zsp_jax.treebanks.brackets import LEAF_FORMS
from zsp_jax.treebanks.gold import Gold
from zsp_jax.treebanks.layouts import treebank_files
from zsp_jax.treebanks.predictions import read_predictions
from zsp_jax.trees.baselines import BASELINES
from zsp_jax.trees.scoring import PROTOCOLS

_LABELS_SHOWN = 10


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("gold", nargs="+", metavar="GOLD", help="treebank files or folders")
    system = parser.add_argument_group("what to score").add_mutually_exclusive_group(required=True)
    system.add_argument("--preset", metavar="NAME|FILE", help="parse the gold sentences with this preset")
    system.add_argument("--predicted", metavar="FILE", help="trees in a treebank format, or zsp's JSON lines")
    system.add_argument("--baseline", choices=BASELINES)

    scoring = parser.add_argument_group("scoring")
    protocols = "; ".join(f"{name}: {meaning}" for name, meaning in PROTOCOLS.items())
    scoring.add_argument("--protocol", choices=PROTOCOLS, default="standard", help=protocols)
    scoring.add_argument(
        "--against", metavar="SYSTEM", help="a baseline, preset or file of predictions for a paired bootstrap"
    )
    scoring.add_argument("--seed", type=int, default=0, help="for the bootstrap and the random baseline")
    scoring.add_argument("--coo", action="store_true", help="with a paper preset: the COO heuristic")
    scoring.add_argument(
        "--right-bias", type=float, metavar="WEIGHT", help="with a paper preset: the right bias"
    )
    scoring.add_argument(
        "--min-confidence",
        type=float,
        default=0.0,
        metavar="C",
        help="with a preset: flatten brackets below C",
    )
    scoring.add_argument("--predicted-leaves", choices=LEAF_FORMS, help="as --leaves, for predictions")
    scoring.add_argument("--predicted-encoding", metavar="NAME", help="as --encoding, for predictions")

    output = parser.add_argument_group("output")
    output.add_argument("--json", action="store_true", help="print one JSON object")
    output.add_argument("-o", "--output", metavar="FILE", help="default: standard output")
    output.add_argument("--per-sentence", metavar="FILE", help="write a JSON line for each sentence")
    output.add_argument("--html", metavar="FILE", help="write a page of predicted trees beside gold")
    add_treebank_options(parser, split="test")


def run(args: argparse.Namespace) -> None:
    preset = _adjusted_preset(args)
    gold = read_gold_from(args, args.gold)
    _refuse_overwriting(args, gold)
    rival = _score(args, gold, *_identify(args.against)) if args.against else None
    result = _score(args, gold, preset, args.predicted, args.baseline, args.min_confidence)
    if args.min_confidence:
        result.flags.append(f"brackets under a confidence of {args.min_confidence:g} are flattened")

    report = result.to_dict()
    if rival:
        against = {"system": rival.system, "sentence_f1": rival.sentence_f1, "flags": rival.flags}
        report["against"] = against | result.compare(rival)._asdict()
    if args.per_sentence:
        with write_whole(args.per_sentence) as stream:
            stream.writelines(f"{json.dumps(row, ensure_ascii=False)}\n" for row in result.per_sentence())
    if args.html:
        _write_page(args.html, result, report)
    with write_whole(args.output) as stream:
        print(json.dumps(report) if args.json else _as_text(report, gold), file=stream)


def _refuse_overwriting(args: argparse.Namespace, gold: Gold) -> None:
    treebanks = [*gold.files, *(str(file) for path in args.gold for file in treebank_files(path))]
    outputs = [args.output, args.per_sentence, args.html]
    check_outputs(outputs, [*treebanks, args.predicted, args.preset, args.against])


def _adjusted_preset(args: argparse.Namespace) -> Preset | None:
    preset = None if args.preset is None else Preset.load(args.preset)
    if preset is None and args.min_confidence:
        raise ZspError("--min-confidence needs --preset")
    if not args.coo and args.right_bias is None:
        return preset
    if preset is None or not method_info(preset.method).uses_distances:
        raise ZspError("--coo and --right-bias need a --preset of the paper's method, such as en-paper")
    bias = preset.options.right_bias if args.right_bias is None else args.right_bias
    return replace(
        preset, options=replace(preset.options, coo=args.coo or preset.options.coo, right_bias=bias)
    )


def _identify(name: str) -> tuple[Preset | None, str | None, str | None]:
    """What --against names: a preset, a file of predictions, or a baseline."""
    if name in BASELINES:
        return None, None, name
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
    baseline: str | None,
    min_confidence: float = 0.0,
) -> Evaluation:
    settings = {"protocol": args.protocol, "seed": args.seed}
    if preset is not None:
        use_compilation_cache()
        from zsp_jax.parsing.parser import Parser

        return evaluate(gold, parser=Parser.load(preset, min_confidence=min_confidence), **settings)
    if predicted is not None:
        labels = {"drop_labels": tuple(args.drop_label), "keep_labels": tuple(args.keep_label)}
        try:
            trees = read_predictions(
                predicted, gold, encoding=args.predicted_encoding, leaves=args.predicted_leaves, **labels
            )
        except InputError as error:
            cause = re.sub(r"--(leaves|encoding)\b", r"--predicted-\1", error.cause)
            raise InputError(error.path, error.line, cause) from None
        result = evaluate(gold, predicted=trees, **settings)
        return replace(result, system=result.system | {"name": predicted})
    return evaluate(gold, baseline=baseline, **settings)


def _name(system: dict[str, Any]) -> str:
    name = f"{system['kind']} {system['name']}"
    if system["kind"] != "preset":
        return name
    return f"{name} ({system['supervision']}, tuned on {system['gold_trees']} gold trees)"


def _as_text(report: dict[str, Any], gold: Gold) -> str:
    low, high = report["sentence_f1_interval"]
    lines = [
        _name(report["system"]),
        f"sentence F1  {report['sentence_f1']:5.1f}   95% interval {low:.1f} to {high:.1f}",
        f"corpus F1    {report['corpus_f1']:5.1f}   "
        f"precision {report['precision']:.1f}, recall {report['recall']:.1f}",
        *(f"note: {flag}" for flag in report["flags"]),
    ]
    if against := report.get("against"):
        low, high = against["interval"]
        lines += [
            f"\nagainst {_name(against['system'])}, which scores {against['sentence_f1']:.1f}",
            f"difference   {against['difference']:+5.1f}   95% interval {low:+.1f} to {high:+.1f}, "
            f"p = {against['p_value']:.4f}",
            *(f"note: {flag}" for flag in against["flags"]),
        ]
    lines += ["\nbaseline        F1", *(f"{name:<12} {f1:5.1f}" for name, f1 in report["baselines"].items())]
    lines.append("\nlabel       recall  phrases")
    labels = list(report["label_recall"].items())
    lines += [f"{label:<12} {row['recall']:5.1f} {row['gold']:8}" for label, row in labels[:_LABELS_SHOWN]]
    if len(labels) > _LABELS_SHOWN:
        lines.append(f"({len(labels) - _LABELS_SHOWN} rarer labels are in --json)")
    lines.append("\nwords           F1 sentences")
    lines += [
        f"{band:<12} {row['sentence_f1']:5.1f} {row['sentences']:9}"
        for band, row in report["by_length"].items()
    ]
    lines += [f"\n{gold.describe()}", f"protocol: {report['protocol']} ({PROTOCOLS[report['protocol']]})"]
    hashes = {"data": gold.sha256, "preset": report["system"].get("sha256")}
    lines.append("sha256: " + ", ".join(f"{name} {digest[:12]}" for name, digest in hashes.items() if digest))
    lines.append(
        "versions: " + ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    )
    return "\n".join(lines)


def _write_page(path: str, result: Evaluation, report: dict[str, Any]) -> None:
    from zsp_jax.parsing.output import write_report

    summary = {
        "Sentence F1": f"{result.sentence_f1:.1f}",
        "Corpus F1": f"{result.corpus_f1:.1f}",
        "Right-branching": f"{report['baselines']['right']:.1f}",
        "Sentences": str(report["sentences"]),
        "Punctuation": report["punctuation"],
        "Protocol": result.protocol,
    }
    if result.flags:
        summary["Note"] = "; ".join(result.flags)
    gold = [sentence.tree for sentence in result.gold.sentences]
    write_report(path, result.trees, gold=gold, title=_name(result.system), summary=summary)
