"""The first half of parsing: run the encoders over packed rows, and give each sentence its features.

A shard is a group of rows with the sentences that lie in them, so that no device needs another's rows.
A row has as many word slots as tokens, and its sentences' chart words fill them from the left.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.models.config import DType, EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.charts.distances import normalise_rows
from zsp_jax.parsing.charts.pooling import pooling_matrix, sum_over_keys
from zsp_jax.parsing.members import MEAN_HEAD, Head
from zsp_jax.parsing.preset import Pooling


class TokenRows(NamedTuple):
    """The encoder's input: packed rows of tokens. A token of no chart word has -1 for its word."""

    ids: Int[Any, "*shards rows tokens"]
    positions: Int[Any, "*shards rows tokens"]
    segments: Int[Any, "*shards rows tokens"]  # tells a row's sentences apart, and is 0 on padding
    word_index: Int[Any, "*shards rows tokens"]  # of the token's word, in its sentence
    word_slot: Int[Any, "*shards rows tokens"]  # of the token's word, in its row
    letter_case: Int[Any, "*shards rows tokens"] | None = None  # of the token's word, for an uncased model


class WordRows(NamedTuple):
    """A model's attention and states by word, in packed rows. Keys count from their sentence's start."""

    attention: Float[Any, "*shards rows slots heads slots"]
    states: tuple[Float[Any, "*shards rows slots _width"], ...]


class Features(NamedTuple):
    """One sentence's attention and hidden states, over its chart words and zero beyond them."""

    attention: Float[Array, "*sentences heads words words"]  # in the order of `Ensemble.heads`
    states: tuple[Float[Array, "*sentences words _width"], ...]  # in the order of `Ensemble.layers`


@dataclass(frozen=True)
class WordEncoder:
    """An encoder, of which only these heads' attention and these layers' states are computed."""

    config: EncoderConfig
    dtype: DType
    heads: tuple[Head, ...]
    layers: tuple[int, ...]
    pooling: Pooling

    def __call__(self, params: Params, rows: TokenRows, dropout_key: Array | None = None) -> WordRows:
        """Run the encoder on [rows, tokens], and pool what it gives from tokens to word slots."""
        offsets = None if rows.letter_case is None else jnp.asarray(params["letter_case"])[rows.letter_case]
        output: Any = Encoder(self.config, jnp.dtype(self.dtype)).apply(
            {"params": params},
            rows.ids,
            rows.positions,
            rows.segments,
            train=dropout_key is not None,
            added_embeddings=offsets,
            rngs=None if dropout_key is None else {"dropout": dropout_key},
        )
        states = tuple(output.hidden[layer] for layer in self.layers)
        attention = self._choose_heads(output.attention, rows.ids.shape)
        return jax.vmap(self._pool_row)(attention, states, rows.word_index, rows.word_slot)

    def _choose_heads(self, attention: Sequence[Array], shape: tuple[int, ...]) -> Array:
        rows, tokens = shape
        chosen = [jnp.zeros((rows, 0, tokens, tokens))]
        for layer, heads in groupby(self.heads, key=lambda head: head.layer):
            weights = attention[layer - 1].astype(jnp.float32)
            for _, head in heads:
                chosen.append(
                    weights.mean(1, keepdims=True) if head == MEAN_HEAD else weights[:, head - 1 : head]
                )
        return jnp.concatenate(chosen, axis=1)

    def _pool_row(
        self, attention: Array, states: Sequence[Array], word_index: Array, word_slot: Array
    ) -> Any:
        slots = len(word_slot)
        pool = pooling_matrix(word_slot, slots, self.pooling)
        by_word = jnp.einsum("wt,htk->whk", pool, sum_over_keys(attention, word_index, slots))
        return WordRows(by_word, tuple(pool @ layer.astype(jnp.float32) for layer in states))


def encoder_key(model: int) -> str:
    """Name the part of a parser's `params` that holds the weights of its first, second, ... model."""
    return f"encoder_{model + 1}" if model else "encoder"


def encode_rows(
    encoders: Sequence[WordEncoder | None], params: Params, rows: Sequence[TokenRows | WordRows | None]
) -> list[WordRows]:
    """Run each model on its rows. An adapter has no encoder here, since it has already run on the host."""
    found = []
    for model, (encoder, own) in enumerate(zip(encoders, rows, strict=True)):
        if isinstance(own, WordRows):
            found.append(own)
        elif encoder is not None and own is not None:
            shards = len(own.ids)
            merged = jax.tree.map(lambda array: array.reshape(-1, array.shape[-1]), own)
            word_rows = encoder(params[encoder_key(model)], merged)
            found.append(_in_shards(word_rows, shards))
    return found


def gather_sentences(
    word_rows: Sequence[WordRows],
    first_slot: Int[Array, " sentences"],
    lengths: Int[Array, " sentences"],
    words: int,
    renormalise: bool,
) -> tuple[Features, Bool[Array, " sentences"]]:
    """Cut each sentence out of its row, padded to `words`. Also says whether its features are finite.

    Sentences are divided evenly among the shards, and `first_slot` counts through a shard's rows.
    """

    def one_sentence(shard: Sequence[WordRows], first: Array, length: Array) -> tuple[Features, Array]:
        is_real = jnp.arange(words) < length

        def own_slots(array: Array) -> Array:
            found = jnp.take(jax.lax.collapse(array, 0, 2), first + jnp.arange(words), axis=0, mode="clip")
            return jnp.where(is_real.reshape(-1, *[1] * (found.ndim - 1)), found, 0)

        by_word = jnp.concatenate([own_slots(model.attention[..., :words]) for model in shard], axis=1)
        attention = jnp.pad(by_word.swapaxes(0, 1), ((0, 0), (0, 0), (0, words - by_word.shape[-1])))
        states = tuple(own_slots(layer) for model in shard for layer in model.states)
        is_finite = jnp.isfinite(sum(array.sum() for array in (attention, *states)))
        return Features(normalise_rows(attention) if renormalise else attention, states), is_finite

    places = _in_shards((first_slot, lengths), len(word_rows[0].attention))
    by_shard = jax.vmap(jax.vmap(one_sentence, (None, 0, 0)))(word_rows, *places)
    return jax.tree.map(lambda array: jax.lax.collapse(array, 0, 2), by_shard)


def _in_shards(arrays: Any, shards: int) -> Any:
    return jax.tree.map(lambda array: array.reshape(shards, len(array) // shards, *array.shape[1:]), arrays)
