"""Labelled bracket scores by the rules of the EVALB program with COLLINS.prm (Sekine and Collins)."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from zsp_jax.evaluation.calibration import Judged
from zsp_jax.trees.scoring import Counts, pooled
from zsp_jax.trees.tree import UNLABELLED, Span, Tree, category

DESCRIPTION = "labelled brackets, as EVALB counts them with COLLINS.prm"
SHORT_SENTENCE = 40
MAX_WORDS = 20_000

_DELETED_TAGS = frozenset({"-NONE-", ",", ":", "``", "''", "."})
_DELETED_LABELS = frozenset({"TOP", "ROOT"})  # the reader calls a wrapper without a label ROOT
_EQUAL_LABELS = {"PRT": "ADVP"}

Bracket = tuple[str, int, int]


class SentenceScore(NamedTuple):
    """Brackets are multisets, so that a unary chain counts as often as it has nodes.

    The two trees are over the words that are scored. `length` counts punctuation too.
    """

    predicted: Counter[Bracket]
    gold: Counter[Bracket]
    predicted_tree: Tree
    gold_tree: Tree
    length: int

    @property
    def counts(self) -> Counts:
        """Count the matched, predicted and gold brackets."""
        return Counts((self.predicted & self.gold).total(), self.predicted.total(), self.gold.total())

    @property
    def right_tags(self) -> int:
        """Count the scored words whose tag is gold's. Tags are never cut: PRO-N is not PRO-A."""
        pairs = zip(self.predicted_tree.tags, self.gold_tree.tags, strict=False)
        return sum(ours == theirs for ours, theirs in pairs)

    @property
    def crossing(self) -> int:
        """Count the predicted brackets that cross a gold one."""
        around = _innermost_spans(self.gold_tree)
        spans = [(start, end) for _, start, end in self.predicted.elements()]
        return sum(around[start][1] < end or around[end][0] > start for start, end in spans)


def has_comparable_tags(predicted: Sequence[Tree], gold: Sequence[Tree]) -> bool:
    """Say whether the predictions are tagged as gold is, and not with one dummy such as XX or another set."""
    tags = Counter(tag for tree in predicted for tag in tree.tags)
    gold_tags = {tag for tree in gold for tag in tree.tags}
    return len(tags) > 1 and 2 * sum(tags[tag] for tag in gold_tags) > tags.total()


def score_sentence(predicted: Tree, gold: Tree, by_gold_tags: bool) -> SentenceScore | None:
    """Compare two trees of the same words. None is an "error sentence": their tags delete different ones."""
    keep = [tag not in _DELETED_TAGS for tag in gold.tags or [UNLABELLED] * len(gold.words)]
    has_tags = set(predicted.tags) - {UNLABELLED}
    if has_tags and not by_gold_tags and keep != [tag not in _DELETED_TAGS for tag in predicted.tags]:
        return None
    length = len(gold.words)
    predicted, gold = predicted.restricted_to(keep), gold.restricted_to(keep)
    return SentenceScore(_brackets(predicted), _brackets(gold), predicted, gold, length)


def summary(scores: Sequence[SentenceScore]) -> dict[str, Any]:
    """Compute EVALB's figures, in percent but for the last two."""
    counts = [score.counts for score in scores]
    words = sum(len(score.gold_tree.words) for score in scores)
    total = pooled(counts) if counts else Counts(0, 0, 0)
    return {
        "labelled_precision": _percent(total.matched, total.predicted),
        "labelled_recall": _percent(total.matched, total.gold),
        "labelled_f1": _percent(2 * total.matched, total.predicted + total.gold),
        "complete_match": _percent(sum(score.predicted == score.gold for score in scores), len(scores)),
        "tag_accuracy": _percent(sum(score.right_tags for score in scores), words),
        "average_crossing": sum(score.crossing for score in scores) / max(len(scores), 1),
        "sentences": len(scores),
    }


def by_label(scores: Sequence[SentenceScore]) -> dict[str, dict[str, float]]:
    """Score each label by itself, the commonest first."""
    return _table((score.predicted, score.gold) for score in scores)


def by_function_tag(scores: Sequence[SentenceScore]) -> dict[str, dict[str, float]]:
    """Score each function tag, after a row "all", on the brackets that match (Blaheta and Charniak 2000).

    The table is empty unless both sides have function tags.
    """
    pairs = []
    for score in scores:
        matched = score.predicted & score.gold
        pairs.append(
            (_function_tags(score.predicted_tree, matched), _function_tags(score.gold_tree, matched))
        )
    total = pooled([Counts((ours & theirs).total(), ours.total(), theirs.total()) for ours, theirs in pairs])
    return {"all": _row(total)} | _table(pairs) if total.predicted and total.gold else {}


def judged_brackets(score: SentenceScore) -> list[Judged]:
    """Pair each predicted bracket's confidence with whether gold has it. The root is no prediction."""
    tree = score.predicted_tree
    unmatched = score.gold.copy()
    judged = []
    for bracket, confidence in zip(_all_brackets(tree), tree.confidence, strict=False):
        if bracket[1:] != (0, len(tree.words)):
            judged.append(Judged(confidence, unmatched[bracket] > 0))
            unmatched[bracket] -= 1
    return judged


def _table(pairs: Iterable[tuple[Counter[Bracket], Counter[Bracket]]]) -> dict[str, dict[str, float]]:
    matched: Counter[str] = Counter()
    predicted: Counter[str] = Counter()
    gold: Counter[str] = Counter()
    for ours, theirs in pairs:
        matched.update(label for label, _, _ in (ours & theirs).elements())
        predicted.update(label for label, _, _ in ours.elements())
        gold.update(label for label, _, _ in theirs.elements())
    labels = sorted(gold | predicted, key=lambda label: (-gold[label], label))
    return {label: _row(Counts(matched[label], predicted[label], gold[label])) for label in labels}


def _row(counts: Counts) -> dict[str, float]:
    return {
        "precision": _percent(counts.matched, counts.predicted),
        "recall": _percent(counts.matched, counts.gold),
        "f1": counts.f1,
        "gold": counts.gold,
    }


def _all_brackets(tree: Tree) -> list[Bracket]:
    labels = map(category, tree.labels or [UNLABELLED] * len(tree.spans))
    return [(_EQUAL_LABELS.get(label, label), *span) for label, span in zip(labels, tree.spans, strict=True)]


def _brackets(tree: Tree) -> Counter[Bracket]:
    return Counter(bracket for bracket in _all_brackets(tree) if bracket[0] not in _DELETED_LABELS)


def _function_tags(tree: Tree, matched: Counter[Bracket]) -> Counter[Bracket]:
    """Each function tag of a matched bracket stands in the place of its label."""
    found: Counter[Bracket] = Counter()
    for bracket, label in zip(_all_brackets(tree), tree.labels, strict=False):
        if bracket in matched:
            suffixes = re.split("[-=]", label.removeprefix(category(label)))
            found.update((suffix, *bracket[1:]) for suffix in suffixes if suffix[:1].isalpha())
    return found


def _innermost_spans(tree: Tree) -> list[Span]:
    """For each fencepost, find the smallest phrase with words on both sides of it, or else the sentence."""
    waiting = list(reversed(tree.spans))
    enclosing = [(0, len(tree.words))]
    around = []
    for fencepost in range(len(tree.words) + 1):
        while len(enclosing) > 1 and enclosing[-1][1] <= fencepost:
            enclosing.pop()
        around.append(enclosing[-1])
        while waiting and waiting[-1][0] == fencepost:
            enclosing.append(waiting.pop())
    return around


def _percent(part: int, whole: int) -> float:
    return 100 * part / whole if whole else 0.0
