"""How phrase-like each span is, by one head's attention. Higher is better.

A span score is a pure function of one sentence: attention that is zero beyond `length` goes in, and a
chart indexed [start, end] comes out. Only cells with start + 2 <= end <= length are read.
"""

from collections.abc import Callable
from functools import partial

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.distances import Distance, hellinger, jensen_shannon
from zsp_jax.parsing.span_sums import inside_sums, span_widths

Attention = Float[Array, "words words"]
Length = Int[Array, ""]
Chart = Float[Array, "words+1 words+1"]
SpanScore = Callable[[Array, Array], Array]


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


SPAN_SCORES: dict[str, SpanScore] = {
    "pair-hellinger": pair,
    "pair-jsd": partial(pair, distance=jensen_shannon),
    "characteristic-hellinger": characteristic,
    "characteristic-jsd": partial(characteristic, distance=jensen_shannon),
}
