"""From subword tokens to words."""

from typing import Literal

import jax.numpy as jnp
from jaxtyping import Array, Float, Int


def pooling_matrix(
    word_index: Int[Array, " tokens"], words: int, pooling: Literal["mean", "first", "last"]
) -> Float[Array, "words tokens"]:
    """Weights that turn token rows into word rows: the mean of a word's pieces, its first or its last."""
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
    """Sum over each word's key pieces and pool its query pieces. Tokens of no word (-1) drop out."""
    return pooling_matrix(word_index, words, pooling) @ sum_over_keys(attention, word_index, words)
