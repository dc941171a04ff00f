"""An evaluation as text for a terminal, and as a page."""

from typing import Any

from zsp_jax.evaluation.results import PROTOCOLS, Evaluation
from zsp_jax.files.reading import StrPath
from zsp_jax.parsing.output import write_report
from zsp_jax.treebanks.gold import Gold

_LABELS_SHOWN = 10


def as_text(report: dict[str, Any], gold: Gold) -> str:
    """`report` is what `Evaluation.to_dict` gives, perhaps with a paired test as "against"."""
    is_labelled = report["protocol"] == "evalb"
    lines = [_system_name(report["system"])]
    lines += _labelled_scores(report) if is_labelled else _unlabelled_scores(report)
    lines += [f"note: {flag}" for flag in report["flags"]]
    if against := report.get("against"):
        low, high = against["interval"]
        score = against["labelled_f1" if is_labelled else "sentence_f1"]
        lines += [
            f"\nagainst {_system_name(against['system'])}, which scores {score:.1f}",
            f"difference   {against['difference']:+5.1f}   95% interval {low:+.1f} to {high:+.1f}, "
            f"p = {against['p_value']:.4f}",
            *(f"note: {flag}" for flag in against["flags"]),
        ]
    lines += _labelled_tables(report) if is_labelled else _unlabelled_tables(report)
    lines += [f"\n{gold.describe()}", f"protocol: {report['protocol']} ({PROTOCOLS[report['protocol']]})"]
    hashes = {"data": gold.sha256, "preset": report["system"].get("sha256")}
    lines.append("sha256: " + ", ".join(f"{name} {digest[:12]}" for name, digest in hashes.items() if digest))
    lines.append(
        "versions: " + ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    )
    return "\n".join(lines)


def write_page(path: StrPath, result: Evaluation, report: dict[str, Any]) -> None:
    if result.protocol == "evalb":
        summary = {"Labelled F1": f"{result.corpus_f1:.2f}", "Tag accuracy": f"{report['tag_accuracy']:.2f}"}
    else:
        summary = {
            "Sentence F1": f"{result.sentence_f1:.1f}",
            "Corpus F1": f"{result.corpus_f1:.1f}",
            "Right-branching": f"{report['baselines']['right']:.1f}",
        }
    summary |= {
        "Sentences": str(report["sentences"]),
        "Punctuation": report["punctuation"],
        "Protocol": result.protocol,
    }
    if result.flags:
        summary["Note"] = "; ".join(result.flags)
    gold = [sentence.tree for sentence in result.gold.sentences]
    write_report(path, result.trees, gold=gold, title=_system_name(result.system), summary=summary)


def _system_name(system: dict[str, Any]) -> str:
    name = f"{system['kind']} {system['name']}"
    if system["kind"] != "preset":
        return name
    trees = system.get("trees", f"{system['gold_trees']} gold trees")
    return f"{name} ({system['supervision']}, tuned on {trees})"


def _unlabelled_scores(report: dict[str, Any]) -> list[str]:
    low, high = report["sentence_f1_interval"]
    lines = [
        f"sentence F1  {report['sentence_f1']:5.1f}   95% interval {low:.1f} to {high:.1f}",
        f"corpus F1    {report['corpus_f1']:5.1f}   "
        f"precision {report['precision']:.1f}, recall {report['recall']:.1f}",
    ]
    if count := report["two_word_sentences"]:
        lines.append(
            f"note: {count} sentences have two words, and always score 100; --min-words 3 leaves them out"
        )
    return lines


def _unlabelled_tables(report: dict[str, Any]) -> list[str]:
    lines = ["\nbaseline        F1"]
    lines += [f"{name:<12} {f1:5.1f}" for name, f1 in report["baselines"].items()]
    lines.append("\nlabel       recall  phrases")
    lines += _commonest(
        [f"{label:<12} {row['recall']:5.1f} {row['gold']:8}" for label, row in report["label_recall"].items()]
    )
    lines.append("\nwords           F1 sentences")
    lines += [
        f"{band:<12} {row['sentence_f1']:5.1f} {row['sentences']:9}"
        for band, row in report["by_length"].items()
    ]
    return lines


def _labelled_scores(report: dict[str, Any]) -> list[str]:
    names = {
        "labelled_recall": "labelled recall",
        "labelled_precision": "labelled precision",
        "labelled_f1": "labelled F1",
        "complete_match": "complete match",
        "average_crossing": "average crossing",
        "tag_accuracy": "tag accuracy",
    }
    short = report["up_to_40_words"]
    lines = [
        f"{'':<18}{'all':>8}  up to 40 words",
        f"{'sentences':<18}{report['sentences']:8}{short['sentences']:16}",
    ]
    lines += [f"{name:<18}{report[key]:8.2f}{short[key]:16.2f}" for key, name in names.items()]
    low, high = report["labelled_f1_interval"]
    return [*lines, f"95% interval of labelled F1: {low:.1f} to {high:.1f}"]


def _labelled_tables(report: dict[str, Any]) -> list[str]:
    rows = [
        f"{label:<10}{row['precision']:11.2f}{row['recall']:8.2f}{row['f1']:8.2f}{row['gold']:9}"
        for label, row in report["by_label"].items()
    ]
    return ["\nlabel       precision  recall      F1  phrases", *_commonest(rows)]


def _commonest(rows: list[str]) -> list[str]:
    rest = [f"({len(rows) - _LABELS_SHOWN} rarer labels are in --json)"] if len(rows) > _LABELS_SHOWN else []
    return rows[:_LABELS_SHOWN] + rest
