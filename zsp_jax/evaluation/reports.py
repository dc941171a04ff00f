"""An evaluation as text for a terminal, and as a page."""

from typing import Any

from zsp_jax.evaluation.error_kinds import KINDS
from zsp_jax.evaluation.results import PROTOCOLS, Evaluation
from zsp_jax.files.reading import StrPath
from zsp_jax.parsing.output import write_report
from zsp_jax.treebanks.gold import Gold

_LABELS_SHOWN = 10
_DETAILS_SHOWN = 3


def as_text(report: dict[str, Any], gold: Gold) -> str:
    """Lay out what `Evaluation.to_dict` gives, perhaps with "against", "patterns" and "errors"."""
    is_labelled = report["protocol"] == "evalb"
    lines = [_system_name(report["system"])]
    lines += _labelled_scores(report) if is_labelled else _unlabelled_scores(report)
    lines += _unseen_scores(report["unseen"]) if report["unseen"] else []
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
    lines += _pattern_table(report["patterns"]) if "patterns" in report else []
    lines += _calibration_table(report["calibration"]) if report["calibration"] else []
    lines += _error_tables(report["errors"]) if "errors" in report else []
    lines += [f"\n{gold.describe()}", f"protocol: {report['protocol']} ({PROTOCOLS[report['protocol']]})"]
    hashes = {"data": gold.sha256, "preset": report["system"].get("sha256")}
    lines.append("sha256: " + ", ".join(f"{name} {digest[:12]}" for name, digest in hashes.items() if digest))
    lines.append(
        "versions: " + ", ".join(f"{name} {version}" for name, version in report["versions"].items())
    )
    return "\n".join(lines)


def write_page(path: StrPath, result: Evaluation, report: dict[str, Any]) -> None:
    """Write a page with the scores, and each predicted tree above its gold tree."""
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
    if result.unseen:
        summary["Unseen sentences"] = _unseen_f1(result.unseen)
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
    lines = []
    for title, table in (("label", report["by_label"]), ("function", report["by_function_tag"])):
        rows = [
            f"{label:<10}{row['precision']:11.2f}{row['recall']:8.2f}{row['f1']:8.2f}{row['gold']:9}"
            for label, row in table.items()
        ]
        lines += [f"\n{title:<10}  precision  recall      F1  phrases", *_commonest(rows)] if rows else []
    return lines


def _pattern_table(scores: dict[str, dict[str, Any]]) -> list[str]:
    lines = ["\n   gold  predicted  precision  recall     F1  F1 by head  pattern"]
    for pattern, row in scores.items():
        precision, recall, f1, head_f1 = (
            "-" if row[name] is None else f"{row[name]:.1f}"
            for name in ("precision", "recall", "f1", "head_f1")
        )
        lines.append(
            f"{row['gold']:7}{row['predicted']:11}{precision:>11}{recall:>8}{f1:>7}{head_f1:>12}  {pattern}"
        )
    return lines


def _unseen_scores(unseen: dict[str, float]) -> list[str]:
    return [f"on the {unseen['sentences']} sentences that it was not tuned on: {_unseen_f1(unseen)}"]


def _unseen_f1(unseen: dict[str, float]) -> str:
    if "labelled_f1" in unseen:
        return f"labelled F1 {unseen['labelled_f1']:.2f}"
    return f"sentence F1 {unseen['sentence_f1']:.1f}, corpus F1 {unseen['corpus_f1']:.1f}"


def _calibration_table(calibration: dict[str, Any]) -> list[str]:
    lines = ["\nconfidence    mean   right  brackets"]
    for row in calibration["bands"]:
        low, high = row["band"]
        lines.append(f"{low:.2f}-{high:.2f}{row['confidence']:8.1f}%{row['right']:7.1f}%{row['brackets']:10}")
    return [*lines, f"expected calibration error: {calibration['expected_error']:.1f} points"]


def _error_tables(errors: dict[str, Any]) -> list[str]:
    found = {kind: row for kind, row in errors.items() if row["errors"]}
    total = sum(row["brackets"] for row in found.values())
    if not found:
        return ["\nno errors"]
    lines = ["\nerror            errors  brackets   share"]
    for kind, row in found.items():
        lines.append(f"{kind:<15}{row['errors']:8}{row['brackets']:10}{row['brackets'] / total:8.1%}")
    for kind, row in found.items():
        lines.append(f"\n{kind}: {KINDS[kind]}")
        for detail, counts in list(row["details"].items())[:_DETAILS_SHOWN]:
            example = counts["examples"][0]
            lines += [
                f"  {detail}: {counts['errors']}, such as in {example['id']}",
                f"    gold       {example['gold']}",
                f"    predicted  {example['predicted']}",
            ]
    return lines


def _commonest(rows: list[str]) -> list[str]:
    rest = [f"({len(rows) - _LABELS_SHOWN} rarer labels are in --json)"] if len(rows) > _LABELS_SHOWN else []
    return rows[:_LABELS_SHOWN] + rest
