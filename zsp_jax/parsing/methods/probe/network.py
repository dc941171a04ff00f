"""The probe: a small network from a frozen encoder's word states to phrases, their labels, and tags.

It reads rows of words. In training a row holds several sentences, told apart by `segments`.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.models.layers import Dense, Dropout

# Span widths up to each of these share an embedding.
_WIDTH_BANDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 15, 22, 32])


@dataclass(frozen=True)
class ProbeConfig:
    inputs: tuple[tuple[int, int], ...]  # for each model, how many layers are read and their width
    labels: int
    tags: int
    schemes: int = 1
    width: int = 192
    span_width: int = 128
    dropout: float = 0.2


class WordInputs(NamedTuple):
    states: Float[Any, "*shards rows words features"]  # the layers side by side
    segments: Int[Any, "*shards rows words"]  # 0 is padding
    scheme: Int[Any, "*shards rows words"]
    attention_logits: Float[Any, "*shards rows words words"]  # of being a phrase, by first and last word


class ProbeOutput(NamedTuple):
    phrase_logits: Float[Array, "rows words words"]  # by first and last word
    label_logits: Callable[[Array, Array], Array]  # of the spans with these first and last words
    tag_logits: Float[Array, "rows words tags"]


class Probe(nn.Module):
    config: ProbeConfig

    def setup(self) -> None:
        config = self.config
        self.mix = LayerMix(config.inputs)
        self.project = Dense(config.width)
        self.scheme = nn.Embed(config.schemes, config.width, embedding_init=nn.initializers.zeros)
        self.lower, self.upper = BiLSTM(config.width // 2), BiLSTM(config.width // 2)
        self.lower_norm, self.upper_norm = nn.LayerNorm(), nn.LayerNorm()
        self.tag_norm, self.final_norm = nn.LayerNorm(), nn.LayerNorm()
        self.phrases = PhraseScorer(config.span_width)
        self.labels = LabelClassifier(config.span_width, config.labels)
        self.tags = Dense(config.tags)
        self.dropout = Dropout(config.dropout)

    def __call__(self, inputs: WordInputs, train: bool = False) -> ProbeOutput:
        dropout = self.dropout if train else lambda x: x
        x = self.project(dropout(self.mix(inputs.states)))
        x += self.lower(dropout(self.lower_norm(x)), inputs.segments)
        # Tags are read before the scheme is known, so that every treebank's tags serve in each scheme.
        tag_logits = self.tags(dropout(self.tag_norm(x)))
        x += self.scheme(inputs.scheme)
        x += self.upper(dropout(self.upper_norm(x)), inputs.segments)
        x = dropout(self.final_norm(x))
        phrase_logits = self.phrases(x, inputs.segments, inputs.attention_logits)
        return ProbeOutput(phrase_logits, lambda first, last: self.labels(x, first, last), tag_logits)


class LayerMix(nn.Module):
    """Standardises every feature, and gives it its own weighted sum of a model's layers."""

    inputs: tuple[tuple[int, int], ...]

    @nn.compact
    def __call__(self, states: Float[Array, "rows words features"]) -> Float[Array, "rows words mixed"]:
        mean = self.param("mean", nn.initializers.zeros, states.shape[-1:])
        scale = self.param("scale", nn.initializers.ones, states.shape[-1:])
        weights = self.param("weights", nn.initializers.ones, states.shape[-1:])
        mixed, first = [], 0
        for layers, width in self.inputs:
            total = jnp.zeros(())
            for _ in range(layers):
                own = slice(first, first + width)
                total += (states[..., own].astype(jnp.float32) - mean[own]) * (scale[own] * weights[own])
                first += width
            mixed.append(total / layers)
        return jnp.concatenate(mixed, axis=-1)


class BiLSTM(nn.Module):
    """Both directions in one scan. The state starts afresh in each sentence of a row."""

    units: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows words width"], segments: Int[Array, "rows words"]
    ) -> Float[Array, "rows words outputs"]:
        recurrent = self.param(
            "recurrent", nn.initializers.normal(self.units**-0.5 / 2), (2, self.units, 4 * self.units)
        )
        forwards, backwards = jnp.split(Dense(8 * self.units, name="gates")(x.swapaxes(0, 1)), 2, axis=-1)
        goes_on = jnp.stack([_same_as_previous(segments).T, _same_as_previous(segments[:, ::-1]).T], axis=1)

        def step(state: tuple[Array, Array], word: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            gates, is_inside = word
            hidden, cell = (jnp.where(is_inside[..., None], part, 0) for part in state)
            write, forget, show, candidate = jnp.split(gates + hidden @ recurrent, 4, axis=-1)
            cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
            hidden = nn.sigmoid(show) * jnp.tanh(cell)
            return (hidden, cell), hidden

        zeros = jnp.zeros((2, len(x), self.units))
        _, hidden = jax.lax.scan(
            step, (zeros, zeros), (jnp.stack([forwards, backwards[::-1]], axis=1), goes_on)
        )
        return jnp.concatenate([hidden[:, 0], hidden[::-1, 1]], axis=-1).swapaxes(0, 1)


class PhraseScorer(nn.Module):
    """Every span's log-odds of being a phrase. Untrained, they are the attention's alone."""

    width: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows words width"],
        segments: Int[Array, "rows words"],
        attention_logits: Float[Array, "rows words words"],
    ) -> Float[Array, "rows words words"]:
        before = jnp.where(_same_as_previous(segments)[..., None], jnp.roll(x, 1, axis=1), 0)
        after = jnp.where(_same_as_previous(segments[:, ::-1])[:, ::-1, None], jnp.roll(x, -1, axis=1), 0)
        left = Dense(self.width, name="left")(jnp.concatenate([before, x], axis=-1))
        right = Dense(self.width, name="right")(jnp.concatenate([x, after], axis=-1))

        # A product of the two edges' hidden layers, with a term for each edge alone. It costs one matrix
        # product a sentence, where a hidden layer for every span would cost far more.
        left, right = nn.gelu(left), nn.gelu(right)
        paired = Dense(self.width, name="pair")(left)
        together = jnp.einsum("rfw,rlw->rfl", paired, right) * self.param(
            "gain", nn.initializers.constant(0.3), ()
        )

        words = np.arange(x.shape[1])
        bands = np.searchsorted(_WIDTH_BANDS, words - words[:, None] + 1)
        in_band = np.eye(len(_WIDTH_BANDS) + 1, dtype=np.float32)[bands]
        by_first = jnp.einsum("rfb,flb->rfl", Dense(in_band.shape[-1], name="left_width")(left), in_band)
        by_last = jnp.einsum("rlb,flb->rfl", Dense(in_band.shape[-1], name="right_width")(right), in_band)
        trust = self.param("attention_weight", nn.initializers.ones, ())
        return together + by_first + by_last + trust * attention_logits


class LabelClassifier(nn.Module):
    """A span's unary chain, from its first word, its last, their mean and its width."""

    width: int
    classes: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows words features"],
        first: Int[Array, "rows spans"],
        last: Int[Array, "rows spans"],
    ) -> Float[Array, "rows spans classes"]:
        words, first, last = jnp.arange(x.shape[1]), first[..., None], last[..., None]
        inside = ((first <= words) & (words <= last)) / jnp.maximum(last - first + 1, 1)
        pooled = [weights.astype(x.dtype) @ x for weights in (words == first, words == last, inside)]
        band = jax.nn.one_hot((last - first + 1 > _WIDTH_BANDS).sum(-1), len(_WIDTH_BANDS) + 1)
        hidden = Dense(self.width, name="hidden")(jnp.concatenate([*pooled, 4 * band], axis=-1))
        return Dense(self.classes, name="output")(nn.gelu(hidden))


def _same_as_previous(segments: Int[Array, "rows words"]) -> Bool[Array, "rows words"]:
    return jnp.pad(segments[:, 1:] == segments[:, :-1], ((0, 0), (1, 0)))
