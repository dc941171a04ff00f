"""From subword tokens to words."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def pooling_matrix(
    word_index: Int[Array, " tokens"], words: int, pooling: Literal["mean", "first", "last"]
) -> Float[Array, "words tokens"]:
    """Make the matrix that turns token rows into word rows: a word's mean, first or last token."""
    owns = word_index == jnp.arange(words)[:, None]
    if pooling != "mean":
        padded = jnp.pad(owns, ((0, 0), (1, 1)))
        owns_neighbour = padded[:, :-2] if pooling == "first" else padded[:, 2:]
        owns &= ~owns_neighbour
    return owns / jnp.maximum(owns.sum(-1, keepdims=True), 1)


def sum_over_keys(
    attention: Float[Array, "heads queries tokens"], word_index: Int[Array, " tokens"], words: int
) -> Float[Array, "heads queries words"]:
    """Add up the attention that each word's tokens receive."""
    return attention @ (word_index[:, None] == jnp.arange(words)).astype(attention.dtype)


def word_attention(
    attention: Float[Array, "heads tokens tokens"],
    word_index: Int[Array, " tokens"],
    words: int,
    pooling: Literal["mean", "first", "last"] = "mean",
) -> Float[Array, "heads words words"]:
    """Turn attention between subword tokens into attention between words.

    A word receives the sum of what its tokens receive, and gives what `pooling` makes of its tokens' rows.

    Args:
        attention: One sentence's attention, [heads, tokens, tokens].
        word_index: Each token's word, from 0, [tokens]. Special tokens and padding have -1, and drop out.
        words: The padded number of words. Under `jit` it must be static.
        pooling: Use the "mean" of a word's rows, its "first" or its "last".

    Returns:
        The attention, [heads, words, words].
    """
    return pooling_matrix(word_index, words, pooling) @ sum_over_keys(attention, word_index, words)
