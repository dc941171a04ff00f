"""Sentences as the parser sees them: which words the chart covers, and how a long one is cut up."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import accumulate, compress
from typing import Any, NamedTuple, Protocol

from zsp_jax.errors import ZspError
from zsp_jax.text.sentences import Sentence, as_sentence
from zsp_jax.treebanks.gold import GoldSentence, PunctuationMode
from zsp_jax.trees.punctuation import chart_span, is_punctuation
from zsp_jax.trees.tree import Span, Tree

# Far above any real sentence. A longer one is refused before a model sees it.
MAX_WORDS = 5_000
MAX_CHARACTERS = 100_000

AnySentence = str | Sequence[str] | Mapping[str, Any] | Sentence | Tree | GoldSentence


class HasChartWords(Protocol):
    """A sentence whose `words` the model reads, and whose tree is built over those marked `in_chart`."""

    @property
    def words(self) -> tuple[str, ...]:
        """All the words that the model reads."""

    @property
    def in_chart(self) -> tuple[bool, ...]:
        """For each word, whether the tree is built over it."""


class ChartSentence(NamedTuple):
    """A sentence that is ready to parse. `required` spans and character `offsets` are over all its words."""

    words: tuple[str, ...]
    in_chart: tuple[bool, ...]
    required: Sequence[Span] = ()
    offsets: tuple[Span, ...] = ()

    @classmethod
    def whole(cls, words: Sequence[str]) -> "ChartSentence":
        """Make a sentence in which every word is in the chart."""
        return cls(tuple(words), (True,) * len(words))

    @property
    def chart_words(self) -> tuple[str, ...]:
        """The words that the chart covers."""
        return tuple(compress(self.words, self.in_chart))

    def required_in_chart(self) -> list[Span]:
        """Renumber the required spans so that they count only chart words."""
        return [chart_span(span, self.in_chart) for span in self.required]

    def chart_only(self) -> "ChartSentence":
        """Drop the words outside the chart, so that the model does not read them either."""
        words = self.chart_words
        return ChartSentence(words, (True,) * len(words), self.required_in_chart())


class GoldSpans(NamedTuple):
    """A gold tree's phrases, counted in chart words, and which of those words the tree has."""

    spans: Sequence[Span]
    is_scored: Sequence[bool]


def to_chart_sentence(
    given: AnySentence, number: int, punctuation: PunctuationMode, language: str | None = None
) -> ChartSentence:
    """Split a sentence into words if it is a string, and leave its punctuation out of the chart if asked.

    `number` names the sentence in errors.
    """
    if isinstance(given, Tree | GoldSentence):
        given = given.words
    if isinstance(given, list | tuple) and set(map(type, given)) == {str} and all(given):
        sentence = Sentence(number, tuple(given))  # the usual case in bulk, which needs no reading
    else:
        sentence = as_sentence(given, number, language)
    words, required, offsets = sentence.words, sentence.required_spans, sentence.offsets
    if not words or not all(words):
        raise ZspError(f"sentence {number}: it needs at least one word, and no word may be empty")
    if required:
        Tree.from_spans(words, required)  # refuses spans that cross or lie outside
    if punctuation == "keep" or is_too_long(words):
        in_chart = (True,) * len(words)
    else:
        in_chart = tuple([not is_punctuation(word) for word in words])
    return ChartSentence(words, in_chart, required, offsets)


def with_punctuation(gold: GoldSentence) -> GoldSentence:
    """Put back any punctuation that `read_gold` removed, as words that are read but not scored."""
    return replace(gold, words=gold.tokens, in_chart=gold.token_in_chart) if gold.tokens else gold


def gold_spans_of(gold: Tree | GoldSentence, sentence: ChartSentence) -> GoldSpans:
    """Renumber a gold tree's phrases in the chart words of the sentence that was made from it."""
    if isinstance(gold, Tree):
        return GoldSpans(gold.restricted_to(sentence.in_chart).spans, [True] * len(sentence.chart_words))
    is_scored = list(compress(gold.in_chart, sentence.in_chart))
    places = list(compress(range(len(is_scored)), is_scored))
    return GoldSpans([(places[start], places[end - 1] + 1) for start, end in gold.tree.spans], is_scored)


def chart_lengths(sentences: Iterable[HasChartWords]) -> list[int]:
    """Count each sentence's chart words."""
    return [sentence.in_chart.count(True) for sentence in sentences]


def is_too_long(words: Sequence[str]) -> bool:
    """Say whether a sentence is beyond the limits, so that it is not parsed even in pieces."""
    return len(words) > MAX_WORDS or sum(map(len, words)) > MAX_CHARACTERS


def cut_into_pieces(
    sentence: ChartSentence, fits: Callable[[Sequence[str]], bool]
) -> tuple[list[tuple[int, ChartSentence]], list[Span]]:
    """Halve a sentence, after punctuation near the middle if there is some, until the model reads each piece.

    Returns the pieces, each with the index of its first chart word, and the spans that join them.
    """
    words, in_chart = sentence.words, sentence.in_chart
    before = [0, *accumulate(map(int, in_chart))]
    pieces, joins = [], []
    waiting = [(0, len(words))]
    while waiting:
        start, end = waiting.pop()
        if before[end] - before[start] < 2:
            continue
        joins.append((before[start], before[end]))
        if fits(words[start:end]):
            pieces.append((before[start], ChartSentence(words[start:end], in_chart[start:end])))
            continue
        middle, leeway = (start + end) // 2, (end - start) // 4
        cut = min(
            range(middle - leeway, middle + leeway + 1),
            key=lambda cut: (not is_punctuation(words[cut - 1]), abs(cut - middle)),
        )
        waiting += [(start, cut), (cut, end)]
    return pieces, joins
