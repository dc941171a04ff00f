"""Unlabelled bracket scoring in plain Python. It is the reference for the scorer on the device."""

from collections.abc import Sequence
from typing import NamedTuple

from zsp_jax.errors import ZspError
from zsp_jax.trees.tree import Span, Tree

PROTOCOLS = {
    "standard": "sets of spans of two or more words, less the whole sentence",
    "authors": "as standard, but a unary chain at the root leaves the whole sentence in gold",
}


class Counts(NamedTuple):
    """Span counts of one sentence, or their sums over many."""

    matched: int
    predicted: int
    gold: int

    @property
    def f1(self) -> float:
        """The F1 in percent. With nothing to find and nothing found, it is 100."""
        total = self.predicted + self.gold
        return 200 * self.matched / total if total else 100.0


def scored_spans(tree: Tree) -> set[Span]:
    """Give the spans that a parser can get wrong: two or more words, less the whole sentence."""
    return {(start, end) for start, end in tree.spans if 1 < end - start < len(tree.words)}


def gold_spans(tree: Tree, protocol: str = "standard") -> set[Span]:
    """Give the spans of a gold tree that `protocol` scores."""
    if protocol not in PROTOCOLS:
        raise ZspError(f"the protocol must be one of {', '.join(PROTOCOLS)}, not {protocol!r}")
    whole = (0, len(tree.words))
    # The paper's scorer drops one sentence span, however many there are.
    if protocol == "authors" and tree.spans.count(whole) > 1:
        return scored_spans(tree) | {whole}
    return scored_spans(tree)


def count_matches(predicted: set[Span], gold: set[Span]) -> Counts:
    """Count the matched, predicted and gold spans."""
    return Counts(len(predicted & gold), len(predicted), len(gold))


def sentence_f1(counts: Sequence[Counts]) -> float:
    """Average the sentences' F1, in percent."""
    return sum(sentence.f1 for sentence in counts) / len(counts)


def pooled(counts: Sequence[Counts]) -> Counts:
    """Summed counts, whose F1 is the corpus F1."""
    return Counts(*map(sum, zip(*counts, strict=True)))
