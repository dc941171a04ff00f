"""The members of an ensemble, and how their attention and span scores are gathered."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple, Protocol, TypeVar

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.parsing.attention import AttentionSource, Head, all_heads
from zsp_jax.parsing.batching import WORD_BUCKETS
from zsp_jax.parsing.charts.span_scores import SPAN_SCORES, SpanScore
from zsp_jax.parsing.preset import Member

# A window is read at once. These limits bound memory, and leave enough sentences to pack rows tightly.
WINDOW_SENTENCES = 1024
WINDOW_CELLS = 2**26


class Sentence(Protocol):
    """The model reads `words`; the tree is built over those marked `in_chart`."""

    @property
    def words(self) -> tuple[str, ...]: ...

    @property
    def in_chart(self) -> tuple[bool, ...]: ...


class Marked(NamedTuple):
    words: tuple[str, ...]
    in_chart: tuple[bool, ...]


S = TypeVar("S", bound=Sentence)


def chart_lengths(sentences: Iterable[Sentence]) -> list[int]:
    return [sum(sentence.in_chart) for sentence in sentences]


def check_finite(values: np.ndarray) -> np.ndarray:
    """NaN would pass through CKY as a confident tree."""
    if not np.isfinite(values.sum()):
        raise ZspError("the model gave NaN or infinite values; are its weights damaged?")
    return values


def candidates(
    sources: Sequence[AttentionSource], scores: Sequence[str], layers: int | None = None
) -> list[Member]:
    """Every head of every model with every score, ordered by score, model, layer and head."""
    heads = [(model, head) for model, source in enumerate(sources) for head in all_heads(source, layers)]
    return [Member(model, *head, score) for score in scores for model, head in heads]


class MemberReader:
    """Reads just the heads that some member uses, each once."""

    def __init__(
        self,
        sources: Sequence[AttentionSource],
        members: Sequence[Member],
        scores: Mapping[str, SpanScore] | None = None,
        renormalise: bool = False,
    ) -> None:
        self.sources, self.members = sources, members
        self._scores = {**SPAN_SCORES, **(scores or {})}
        self._renormalise = renormalise
        # This score's time grows with the fourth power of the length: 512 words would take many minutes.
        quartic = any(member.score == "characteristic-jsd" for member in members)
        self.max_words = 128 if quartic else WORD_BUCKETS[-1]
        self._heads = sorted({member[:3] for member in members})
        for model, layer, head in self._heads:
            if layer > sources[model].layers or head > sources[model].heads:
                raise ZspError(f"the preset uses head {head} of layer {layer}, which its model does not have")

    def score_function(self, name: str) -> SpanScore:
        if name not in self._scores:
            known = ", ".join(self._scores)
            raise ZspError(f"unknown span score {name!r}: pass it in `scores`, or use one of {known}")
        return self._scores[name]

    def windows(self, sentences: Iterable[S]) -> Iterator[list[S]]:
        window: list[S] = []
        cells = 0
        for sentence in sentences:
            window.append(sentence)
            cells += len(self._heads) * len(sentence.words) ** 2 + 64 * sum(map(len, sentence.words))
            if len(window) == WINDOW_SENTENCES or cells >= WINDOW_CELLS:
                yield window
                window, cells = [], 0
        if window:
            yield window

    def attention(self, sentences: Sequence[Sentence]) -> list[np.ndarray]:
        """For each sentence, [heads, chart words, chart words], from one pass of each model."""
        words = [sentence.words for sentence in sentences]
        by_model = [
            self.sources[model].attention(words, [Head(*head[1:]) for head in heads])
            for model, heads in groupby(self._heads, key=lambda head: head[0])
        ]
        gathered = []
        for sentence in reversed(sentences):  # popping frees each part once it is copied
            parts = [found.pop() for found in by_model]
            attention = parts[0] if len(parts) == 1 else np.concatenate(parts)
            if not all(sentence.in_chart):
                attention = attention.compress(sentence.in_chart, 1).compress(sentence.in_chart, 2)
            if self._renormalise:
                attention = attention / np.maximum(attention.sum(-1, keepdims=True), 1e-30)
            gathered.append(check_finite(attention))
        return gathered[::-1]

    def by_score(self, attention: Array) -> Iterator[tuple[str, Float[Array, "members words words"]]]:
        """Each run of members that share a score, with their heads' attention."""
        place = {head: index for index, head in enumerate(self._heads)}
        for score, members in groupby(self.members, key=lambda member: member.score):
            rows = [place[member[:3]] for member in members]
            yield score, attention if rows == list(range(len(attention))) else attention[np.array(rows)]

    def charts(
        self, score: str, heads: Array, length: Int[Array, ""]
    ) -> Float[Array, "words+1 words+1 members"]:
        return jax.vmap(self.score_function(score), (0, None), -1)(heads, length)

    def all_charts(self, length: Int[Array, ""], attention: Array) -> Float[Array, "words+1 words+1 members"]:
        return jnp.concatenate([self.charts(*run, length) for run in self.by_score(attention)], -1)
