"""Sentences whose words are marked as inside or outside the chart."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple, Protocol

from zsp_jax.trees.punctuation import chart_span
from zsp_jax.trees.tree import Span


class HasChartWords(Protocol):
    """The model reads `words`; the tree is built over those marked `in_chart`."""

    @property
    def words(self) -> tuple[str, ...]: ...

    @property
    def in_chart(self) -> tuple[bool, ...]: ...


class Marked(NamedTuple):
    """`required` spans are over `words`; the `gold` spans to score against are over the chart words."""

    words: tuple[str, ...]
    in_chart: tuple[bool, ...]
    required: Sequence[Span] = ()
    gold: Sequence[Span] | None = None
    offsets: tuple[Span, ...] = ()  # of the words' characters

    @property
    def chart_words(self) -> tuple[str, ...]:
        return tuple(compress(self.words, self.in_chart))

    def required_in_chart(self) -> list[Span]:
        return [chart_span(span, self.in_chart) for span in self.required]

    def without_others(self) -> "Marked":
        """With only the chart words left for the model to read."""
        words = self.chart_words
        return Marked(words, (True,) * len(words), self.required_in_chart(), self.gold)


def chart_lengths(sentences: Iterable[HasChartWords]) -> list[int]:
    return [sentence.in_chart.count(True) for sentence in sentences]
