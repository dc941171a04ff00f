"""Labelled bracket scores by the rules of the EVALB program with COLLINS.prm (Sekine and Collins)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

from zsp_jax.trees.scoring import Counts, pooled
from zsp_jax.trees.tree import UNLABELLED, Tree, category

DESCRIPTION = "labelled brackets, as EVALB counts them with COLLINS.prm"
SHORT_SENTENCE = 40

_DELETED_TAGS = frozenset({"-NONE-", ",", ":", "``", "''", "."})
_DELETED_LABELS = frozenset({"TOP", "ROOT"})  # the reader calls a wrapper without a label ROOT
_EQUAL_LABELS = {"PRT": "ADVP"}

Bracket = tuple[str, int, int]


class SentenceScore(NamedTuple):
    """Brackets are multisets, so that a unary chain counts as often as it has nodes."""

    predicted: Counter[Bracket]
    gold: Counter[Bracket]
    crossing: int
    right_tags: int
    scored_words: int
    length: int  # with punctuation

    @property
    def counts(self) -> Counts:
        return Counts((self.predicted & self.gold).total(), self.predicted.total(), self.gold.total())


def score_sentence(predicted: Tree, gold: Tree, by_gold_tags: bool) -> SentenceScore | None:
    """None is EVALB's "error sentence": the two trees' tags delete different words."""
    keep = [category(tag) not in _DELETED_TAGS for tag in gold.tags or [UNLABELLED] * len(gold.words)]
    has_tags = set(predicted.tags) - {UNLABELLED}
    if (
        has_tags
        and not by_gold_tags
        and keep != [category(tag) not in _DELETED_TAGS for tag in predicted.tags]
    ):
        return None
    length = len(gold.words)
    predicted, gold = predicted.restricted_to(keep), gold.restricted_to(keep)
    found, wanted = _brackets(predicted), _brackets(gold)
    crossing = sum(count for bracket, count in found.items() if _crosses_any(bracket, wanted))
    right_tags = sum(category(a) == category(b) for a, b in zip(predicted.tags, gold.tags, strict=False))
    return SentenceScore(found, wanted, crossing, right_tags, len(gold.words), length)


def summary(scores: Sequence[SentenceScore]) -> dict[str, Any]:
    """EVALB's figures, in percent but for the last two."""
    counts = [score.counts for score in scores]
    total = pooled(counts) if counts else Counts(0, 0, 0)
    return {
        "labelled_precision": _percent(total.matched, total.predicted),
        "labelled_recall": _percent(total.matched, total.gold),
        "labelled_f1": _percent(2 * total.matched, total.predicted + total.gold),
        "complete_match": _percent(sum(score.predicted == score.gold for score in scores), len(scores)),
        "tag_accuracy": _percent(sum(s.right_tags for s in scores), sum(s.scored_words for s in scores)),
        "average_crossing": sum(score.crossing for score in scores) / max(len(scores), 1),
        "sentences": len(scores),
    }


def by_label(scores: Sequence[SentenceScore]) -> dict[str, dict[str, float]]:
    """Commonest label first."""
    matched: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    gold: Counter[str] = Counter()
    for score in scores:
        matched.update(label for label, _, _ in (score.predicted & score.gold).elements())
        predicted.update(label for label, _, _ in score.predicted.elements())
        gold.update(label for label, _, _ in score.gold.elements())
    return {
        label: {
            "precision": _percent(matched[label], predicted[label]),
            "recall": _percent(matched[label], gold[label]),
            "f1": _percent(2 * matched[label], predicted[label] + gold[label]),
            "gold": gold[label],
        }
        for label in sorted(gold | predicted, key=lambda label: (-gold[label], label))
    }


def _brackets(tree: Tree) -> Counter[Bracket]:
    brackets: Counter[Bracket] = Counter()
    for (start, end), label in zip(tree.spans, tree.labels or [UNLABELLED] * len(tree.spans), strict=True):
        label = category(label)
        if label not in _DELETED_LABELS:
            brackets[_EQUAL_LABELS.get(label, label), start, end] += 1
    return brackets


def _crosses_any(bracket: Bracket, others: Counter[Bracket]) -> bool:
    _, start, end = bracket
    return bracket not in others and any(start < a < end < b or a < start < b < end for _, a, b in others)


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
