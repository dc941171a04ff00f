"""How phrase-like each span is, by one head's attention. Higher is better.

A span score is a pure function of one sentence: attention that is zero beyond `length` goes in, and a
chart indexed [start, end] comes out. Only cells with start + 2 <= end <= length are read.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Literal

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.charts.distances import Distance, hellinger, jensen_shannon, normalise_rows, safe_sqrt
from zsp_jax.parsing.charts.span_sums import (
    centre_by_width,
    inside_sums,
    span_sums,
    span_widths,
    words_before,
)

Attention = Float[Array, "words words"]
Length = Int[Array, ""]
Chart = Float[Array, "fenceposts fenceposts"]
SpanScore = Callable[[Array, Array], Array]

# The padding that turns an axis of words into an axis of fenceposts, holding the word named.
_WORD_AT_FENCEPOST = {"first": (0, 1), "after": (0, 1), "before": (1, 0), "last": (1, 0)}
# Added under a square root, whose slope at zero would magnify rounding errors.
_LEAK = 1e-3


def pair(attention: Attention, length: Length, distance: Distance = hellinger) -> Chart:
    """Score each span by the mean distance between two of its words, negated (the paper's s_p).

    Args:
        attention: One head's attention, [words, words].
        length: The sentence's number of words. Every span score takes it, though this one does not read it.
        distance: The distance between two words' attention distributions.

    Returns:
        A chart, [start, end], in which higher is more like a phrase.
    """
    width = span_widths(len(attention))
    distances = jnp.triu(distance(attention, attention), 1)
    return -inside_sums(distances) / jnp.maximum(width * (width - 1) / 2, 1)


def characteristic(attention: Attention, length: Length, distance: Distance = hellinger) -> Chart:
    """Score each span by its words' mean distance from their average, negated (the paper's s_c).

    Args:
        attention: One head's attention, [words, words].
        length: The sentence's number of words. Every span score takes it, though this one does not read it.
        distance: The distance between two attention distributions.

    Returns:
        A chart, [start, end], in which higher is more like a phrase.
    """
    size = len(attention)

    def ending_at(rows: Array, end: Array) -> Array:
        words = jnp.arange(len(rows))
        starts = words[:, None]
        holds = (starts <= words) & (words < end)
        share = holds / jnp.maximum(end - starts, 1)
        by_start = -(share * distance(share @ rows, rows)).sum(-1)
        return jnp.pad(by_start, (0, size + 1 - len(rows)))

    # End by end, so that memory stays quadratic. A group of ends reads no later word, which halves the work.
    by_end = [jnp.zeros((1, size + 1), attention.dtype)]
    for ends in np.array_split(np.arange(1, size + 1), min(size, 4)):
        by_end.append(jax.lax.map(partial(ending_at, attention[: ends[-1]]), ends))
    return jnp.concatenate(by_end).T


# The scores below go beyond the paper. SPAN_SCORES centres each by span width.


def inflow(attention: Attention, length: Length) -> Chart:
    """Score a span by how little attention it receives from the words outside it."""
    inside, _, received = _flows(attention)
    return inside - received


def outflow(attention: Attention, length: Length) -> Chart:
    """Score a span by how little attention its words give to the words outside it."""
    inside, given, _ = _flows(attention)
    return inside - given


def root_inflow(attention: Attention, length: Length) -> Chart:
    """Score as `inflow` does, under a square root, which stresses differences near zero."""
    return -jnp.sqrt(_LEAK + jnp.maximum(-inflow(attention, length), 0))


def root_outflow(attention: Attention, length: Length) -> Chart:
    """Score as `outflow` does, under a square root, which stresses differences near zero."""
    return -jnp.sqrt(_LEAK + jnp.maximum(-outflow(attention, length), 0))


def modularity(attention: Attention, length: Length) -> Chart:
    """Score a span by the attention within it, beyond what chance would put there."""
    inside, given, received = _flows(attention)
    by_chance = given * received / jnp.maximum(length, 1)
    return (inside - by_chance) / jnp.sqrt(jnp.maximum(span_widths(len(attention)), 1))


def cohesion(attention: Attention, length: Length) -> Chart:
    """Score a span by the share of the attention that it gives or receives which stays within it."""
    inside, given, received = _flows(attention)
    return 2 * inside / jnp.maximum(given + received, 1e-6)


def contrast(distances: Attention, length: Length) -> Chart:
    """Score a span by its words' mean distance to the other words, less their mean distance within it."""
    width = span_widths(len(distances))
    within = inside_sums(distances)
    across = span_sums(distances.sum(1)) - within
    return across / jnp.maximum(width * (length - width), 1) - within / jnp.maximum(width * (width - 1), 1)


def left_edge(attention: Attention, length: Length) -> Chart:
    """Score a span by the distance across its left edge. A sentence's edge gets the largest distance."""
    between = jnp.diagonal(_distances(attention, length), 1)
    fencepost = jnp.arange(len(attention) + 1)
    values = jnp.where((fencepost > 0) & (fencepost < length), jnp.pad(between, 1), between.max())
    return jnp.broadcast_to(values[:, None], (len(values), len(values)))


def right_edge(attention: Attention, length: Length) -> Chart:
    """Score a span by the distance across its right edge."""
    return left_edge(attention, length).T


def link(
    roots: Attention, length: Length, left: Literal["first", "before"], right: Literal["last", "after"]
) -> Chart:
    """Score a span by the attention between a word at its left edge and a word at its right edge.

    `roots` is the square root of the attention. `left` and `right` choose the word inside or outside.
    """
    return jnp.pad(roots + roots.T, (_WORD_AT_FENCEPOST[left], _WORD_AT_FENCEPOST[right]))


def mass(attention: Attention, length: Length, word: Literal["first", "last"]) -> Chart:
    """Score a span by how much its first or last word attends to words, and not to special tokens."""
    values = jnp.pad(attention.sum(1), _WORD_AT_FENCEPOST[word])
    return jnp.broadcast_to(values[:, None] if word == "first" else values, (len(values), len(values)))


def lookahead(roots: Attention, length: Length) -> Chart:
    """Score a span by how little the word before it attends to its first word."""
    values = -jnp.pad(jnp.diagonal(roots, 1), 1)
    return jnp.broadcast_to(values[:, None], (len(values), len(values)))


def lookback(normalised: Attention, length: Length) -> Chart:
    """Score a span by how little the word after it attends to its words."""
    before = words_before(len(normalised))
    following = jnp.pad(normalised, (_WORD_AT_FENCEPOST["after"], (0, 0)))
    return -(1 - before) @ (following * before).T


def unmasked(attention: Attention, length: Length) -> Attention:
    """Remove the causal mask's shape from a head's attention. That shape alone makes right-branching trees.

    Each weight is divided by what an even spread over the visible words would give, and mirrored across the
    diagonal. The first word, where such heads rest, counts as even. So an even head says nothing.
    """
    word = jnp.arange(len(attention))
    lift = normalise_rows(jnp.tril(attention) * (word > 0)) * word[:, None]
    lift = jnp.where(word == 0, 1, lift)
    is_real = word < length
    return normalise_rows((lift + jnp.tril(lift, -1).T) * (is_real & is_real[:, None]))


def causal(attention: Attention, length: Length, score: SpanScore) -> Chart:
    """Apply `score` to a causal head, with the shape of its mask taken out."""
    return score(unmasked(attention, length), length)


@dataclass(frozen=True)
class LinearScore:
    """A score whose `chart` is linear in what `per_head` gives, so that many heads can be summed first."""

    per_head: Callable[[Array, Array], Array]
    chart: Callable[[Array, Array], Array]

    def __call__(self, attention: Attention, length: Length) -> Chart:
        return self.chart(self.per_head(attention, length), length)


@dataclass(frozen=True)
class Centred:
    """A span score centred by width. It keeps the `raw` one, so that a sum of many is centred only once."""

    raw: SpanScore

    def __call__(self, attention: Attention, length: Length) -> Chart:
        return centre_by_width(self.raw(attention, length), length)


def centred(score: SpanScore) -> SpanScore:
    """Wrap a span score so that it favours no span width.

    Args:
        score: A function from (attention, length) to a chart.

    Returns:
        A span score that subtracts the mean score of the sentence's spans of the same width.
    """
    return Centred(score)


def _flows(attention: Attention) -> tuple[Chart, Chart, Chart]:
    """Attention within each span, from it to any word, and from any word to it. Rows sum to 1 first."""
    attention = normalise_rows(attention)
    return inside_sums(attention), span_sums(attention.sum(1)), span_sums(attention.sum(0))


def _unchanged(attention: Attention, length: Length) -> Attention:
    return attention


def _normalised(attention: Attention, length: Length) -> Attention:
    return normalise_rows(attention)


def _roots(attention: Attention, length: Length) -> Attention:
    return safe_sqrt(normalise_rows(attention))


def _distances(attention: Attention, length: Length) -> Attention:
    """Hellinger distances of the normalised rows, zero on the diagonal and on padding."""
    rows, real = normalise_rows(attention), jnp.arange(len(attention)) < length
    return hellinger(rows, rows) * (real & real[:, None] & ~jnp.eye(len(rows), dtype=bool))


# For causal models: these do not reward the mask itself.
CAUSAL_SCORES: dict[str, SpanScore] = {
    "causal-pair": centred(partial(causal, score=pair)),
    "causal-root-inflow": centred(partial(causal, score=root_inflow)),
    "causal-cohesion": centred(partial(causal, score=cohesion)),
    "causal-contrast": centred(partial(causal, score=LinearScore(_distances, contrast))),
    "causal-first-last": centred(
        partial(causal, score=LinearScore(_roots, partial(link, left="first", right="last")))
    ),
}

SPAN_SCORES: dict[str, SpanScore] = {
    "pair-hellinger": pair,
    "pair-jsd": partial(pair, distance=jensen_shannon),
    "characteristic-hellinger": characteristic,
    "characteristic-jsd": partial(characteristic, distance=jensen_shannon),
    "inflow": centred(inflow),
    "outflow": centred(outflow),
    "root-inflow": centred(root_inflow),
    "root-outflow": centred(root_outflow),
    "modularity": centred(modularity),
    "cohesion": centred(cohesion),
    "contrast": centred(LinearScore(_distances, contrast)),
    "left-edge": centred(left_edge),
    "right-edge": centred(right_edge),
    "first-last": centred(LinearScore(_roots, partial(link, left="first", right="last"))),
    "first-after": centred(LinearScore(_roots, partial(link, left="first", right="after"))),
    "before-last": centred(LinearScore(_roots, partial(link, left="before", right="last"))),
    "before-after": centred(LinearScore(_roots, partial(link, left="before", right="after"))),
    "first-mass": centred(LinearScore(_unchanged, partial(mass, word="first"))),
    "last-mass": centred(LinearScore(_unchanged, partial(mass, word="last"))),
    "lookahead": centred(LinearScore(_roots, lookahead)),
    "lookback": centred(LinearScore(_normalised, lookback)),
    **CAUSAL_SCORES,
}
"""Every span score, by name: a function from (attention [words, words], length) to a chart [start, end]."""
