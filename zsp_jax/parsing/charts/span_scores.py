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
    """The paper's s_p, negated: the mean distance between two of the span's words."""
    width = span_widths(len(attention))
    distances = jnp.triu(distance(attention, attention), 1)
    return -inside_sums(distances) / jnp.maximum(width * (width - 1) / 2, 1)


def characteristic(attention: Attention, length: Length, distance: Distance = hellinger) -> Chart:
    """The paper's s_c, negated: the mean distance from the span's words to their mean distribution."""
    words = jnp.arange(len(attention))
    starts = jnp.arange(len(attention) + 1)[:, None]

    def ending_at(end: Array) -> Array:
        holds = (starts <= words) & (words < end)
        share = holds / jnp.maximum(end - starts, 1)
        return -(share * distance(share @ attention, attention)).sum(-1)

    # End by end, so that memory stays quadratic.
    return jax.lax.map(ending_at, starts[:, 0]).T


# The scores below go beyond the paper. SPAN_SCORES centres each by span width.


def inflow(attention: Attention, length: Length) -> Chart:
    """Outsiders look little into a phrase."""
    inside, _, received = _flows(attention)
    return inside - received


def outflow(attention: Attention, length: Length) -> Chart:
    """A phrase looks little outside itself."""
    inside, given, _ = _flows(attention)
    return inside - given


def root_inflow(attention: Attention, length: Length) -> Chart:
    """Inflow's square root, which tells none from a little more sharply than much from more."""
    return -jnp.sqrt(_LEAK + jnp.maximum(-inflow(attention, length), 0))


def root_outflow(attention: Attention, length: Length) -> Chart:
    """Outflow's square root."""
    return -jnp.sqrt(_LEAK + jnp.maximum(-outflow(attention, length), 0))


def modularity(attention: Attention, length: Length) -> Chart:
    """Attention within the span, beyond what chance would put there."""
    inside, given, received = _flows(attention)
    by_chance = given * received / jnp.maximum(length, 1)
    return (inside - by_chance) / jnp.sqrt(jnp.maximum(span_widths(len(attention)), 1))


def cohesion(attention: Attention, length: Length) -> Chart:
    """The share of the attention that touches the span which stays within it."""
    inside, given, received = _flows(attention)
    return 2 * inside / jnp.maximum(given + received, 1e-6)


def contrast(distances: Attention, length: Length) -> Chart:
    """The mean distance from the span's words to the others, less the mean distance within it."""
    width = span_widths(len(distances))
    within = inside_sums(distances)
    across = span_sums(distances.sum(1)) - within
    return across / jnp.maximum(width * (length - width), 1) - within / jnp.maximum(width * (width - 1), 1)


def left_edge(attention: Attention, length: Length) -> Chart:
    """The distance across the span's left edge. A sentence's edge takes the largest there is."""
    between = jnp.diagonal(_distances(attention, length), 1)
    fencepost = jnp.arange(len(attention) + 1)
    values = jnp.where((fencepost > 0) & (fencepost < length), jnp.pad(between, 1), between.max())
    return jnp.broadcast_to(values[:, None], (len(values), len(values)))


def right_edge(attention: Attention, length: Length) -> Chart:
    """The distance across the span's right edge."""
    return left_edge(attention, length).T


def link(
    roots: Attention, length: Length, left: Literal["first", "before"], right: Literal["last", "after"]
) -> Chart:
    """How strongly two words attend to each other: one at the span's left edge and one at its right."""
    return jnp.pad(roots + roots.T, (_WORD_AT_FENCEPOST[left], _WORD_AT_FENCEPOST[right]))


def mass(attention: Attention, length: Length, word: Literal["first", "last"]) -> Chart:
    """How much of its attention the span's first or last word gives to words, not special tokens."""
    values = jnp.pad(attention.sum(1), _WORD_AT_FENCEPOST[word])
    return jnp.broadcast_to(values[:, None] if word == "first" else values, (len(values), len(values)))


def lookahead(roots: Attention, length: Length) -> Chart:
    """The word before a phrase looks little at its first word."""
    values = -jnp.pad(jnp.diagonal(roots, 1), 1)
    return jnp.broadcast_to(values[:, None], (len(values), len(values)))


def lookback(normalised: Attention, length: Length) -> Chart:
    """The word after a phrase looks little into it."""
    before = words_before(len(normalised))
    following = jnp.pad(normalised, (_WORD_AT_FENCEPOST["after"], (0, 0)))
    return -(1 - before) @ (following * before).T


def unmasked(attention: Attention, length: Length) -> Attention:
    """A causal head's attention without the shape of its mask, which alone makes right-branching trees.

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
    """Keeps the raw score in reach, since a weighted sum of many needs centring only once."""

    raw: SpanScore

    def __call__(self, attention: Attention, length: Length) -> Chart:
        return centre_by_width(self.raw(attention, length), length)


def centred(score: SpanScore) -> SpanScore:
    """The score less its mean over the sentence's spans of the same width."""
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
