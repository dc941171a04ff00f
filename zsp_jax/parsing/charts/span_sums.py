"""Sums over every span at once. Prefix sums are products with triangular matrices, fast on any device."""

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int


def span_widths(words: int) -> Int[Array, "fenceposts fenceposts"]:
    """Give the width of every span of a sentence of `words` words, as a chart [start, end]."""
    fenceposts = jnp.arange(words + 1)
    return fenceposts - fenceposts[:, None]


def real_spans(words: int, length: Int[Array, ""]) -> Bool[Array, "fenceposts fenceposts"]:
    """Mark the spans of two or more words that lie within the sentence, and not in its padding."""
    return (span_widths(words) > 1) & (jnp.arange(words + 1) <= length)


def spans_by_end(words: int) -> tuple[np.ndarray, np.ndarray]:
    """List all spans' starts and ends, ordered by end, so that a shorter sentence's spans come first."""
    ends, starts = np.tril_indices(words + 1, -2)
    return starts, ends


def words_before(words: int) -> Float[Array, "fenceposts words"]:
    """Make a [fenceposts, words] matrix, with ones at the words to the left of each fencepost."""
    return jnp.tri(words + 1, words, -1)


def span_sums(values: Float[Array, " words"]) -> Float[Array, "fenceposts fenceposts"]:
    """Sum `values` [words] over every span, as a chart [start, end]."""
    prefix = words_before(len(values)) @ values
    return prefix - prefix[:, None]


def inside_sums(values: Float[Array, "words words"]) -> Float[Array, "fenceposts fenceposts"]:
    """Sum `values` [words, words] over all pairs of each span's words, as a chart [start, end].

    Folded into the upper triangle, a pair is inside if its row is not before the start and its column
    is before the end. Nothing is subtracted, so short spans of long sentences keep their precision.
    """
    before = words_before(len(values))
    return (1 - before) @ (jnp.triu(values) + jnp.triu(values.T, 1)) @ before.T


def centre_by_width(
    chart: Float[Array, "fenceposts fenceposts"], length: Int[Array, ""]
) -> Float[Array, "fenceposts fenceposts"]:
    """Subtract the mean of the sentence's spans of the same width, so that no width is favoured."""
    size = len(chart)
    real = real_spans(size - 1, length)
    # Rows one cell longer turn diagonals into columns, and back.
    by_width = jnp.pad(jnp.where(real, chart, 0).ravel(), (0, size)).reshape(size, size + 1)
    means = by_width.sum(0) / jnp.maximum(length + 1 - jnp.arange(size + 1), 1)
    return jnp.where(real, chart - jnp.tile(means, size)[: size * size].reshape(size, size), 0)
