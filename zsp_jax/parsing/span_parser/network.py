"""The span parser's network: from an encoder's word states to phrases, their labels, and tags.

It reads rows of words. In training a row holds several sentences, told apart by `segments`.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.models.layers import BERT_INIT, Dense, Dropout
from zsp_jax.models.recurrent import BiLSTM, same_as_previous

# Span widths up to each of these share an embedding.
_WIDTH_BANDS = np.array([1, 2, 3, 4, 5, 6, 8, 11, 15, 22, 32])


@dataclass(frozen=True)
class SpanConfig:
    """The network's shape. With no labels, it learns unlabelled binary trees."""

    inputs: tuple[tuple[int, int], ...]  # for each model, how many layers are read and their width
    labels: int
    tags: int
    schemes: int = 1
    width: int = 192
    span_width: int = 128
    dropout: float = 0.2
    functions: int = 0  # classes of function tags
    recurrent: bool = True  # two BiLSTMs make up for an encoder that is frozen
    whole_trees: bool = False  # scores are those of a CRF over trees, not each span's own log-odds
    label_confidence: bool = False  # a bracket's confidence is that its label is right too


class WordInputs(NamedTuple):
    """The network's input: word states, their sentences, the kind of tree, and any prior log-odds."""

    states: Float[Any, "*shards rows words features"]  # the layers side by side
    segments: Int[Any, "*shards rows words"]  # 0 is padding
    scheme: Int[Any, "*shards rows words"]
    prior: Float[Any, "*shards rows words words"] | None  # a head ensemble's log-odds, by first and last word


class SpanLogits(NamedTuple):
    """The network's output: logits of phrases and tags, and word `vectors` from which to score labels."""

    phrases: Float[Array, "rows words words"]  # by first and last word
    tags: Float[Array, "rows words tags"] | None
    vectors: Float[Array, "rows words width"]


class SpanNetwork(nn.Module):
    """Scores spans and tags. `labels` and `functions` classify given spans."""

    config: SpanConfig

    def setup(self) -> None:
        """Make the layers."""
        config = self.config
        self.mix = LayerMix(config.inputs)
        self.project = Dense(config.width)
        self.scheme = nn.Embed(config.schemes, config.width, embedding_init=nn.initializers.zeros)
        self.lower, self.upper = BiLSTM(config.width // 2), BiLSTM(config.width // 2)
        self.lower_norm, self.upper_norm = nn.LayerNorm(), nn.LayerNorm()
        self.tag_norm, self.final_norm = nn.LayerNorm(), nn.LayerNorm()
        self.phrases = PhraseScorer(config.span_width)
        self.labels = SpanClassifier(config.span_width, config.labels)
        self.functions = SpanClassifier(config.span_width, config.functions)
        self.tags = Dense(config.tags)
        self.dropout = Dropout(config.dropout)

    def __call__(self, inputs: WordInputs, train: bool = False) -> SpanLogits:
        config, dropout = self.config, self.dropout if train else lambda x: x
        x = self.project(dropout(self.mix(inputs.states)))
        if config.recurrent:
            x += self.lower(dropout(self.lower_norm(x)), inputs.segments)
        # Tags are read before the scheme is known, so that every treebank's tags serve in each scheme.
        tags = self.tags(dropout(self.tag_norm(x))) if config.tags else None
        x += self.scheme(inputs.scheme)
        if config.recurrent:
            x += self.upper(dropout(self.upper_norm(x)), inputs.segments)
        x = dropout(self.final_norm(x))
        return SpanLogits(self.phrases(x, inputs.segments, inputs.prior), tags, x)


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


class PhraseScorer(nn.Module):
    """Scores every span as a phrase, by first and last word. A prior, if there is one, is added."""

    width: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows words width"],
        segments: Int[Array, "rows words"],
        prior: Float[Array, "rows words words"] | None,
    ) -> Float[Array, "rows words words"]:
        before = jnp.where(same_as_previous(segments)[..., None], jnp.roll(x, 1, axis=1), 0)
        after = jnp.where(same_as_previous(segments[:, ::-1])[:, ::-1, None], jnp.roll(x, -1, axis=1), 0)
        left = Dense(self.width, name="left")(jnp.concatenate([before, x], axis=-1))
        right = Dense(self.width, name="right")(jnp.concatenate([x, after], axis=-1))

        # A product of the two ends' hidden layers, with a term for each end alone. It costs one matrix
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
        logits = together + by_first + by_last
        return (
            logits
            if prior is None
            else logits + self.param("attention_weight", nn.initializers.ones, ()) * prior
        )


class SpanClassifier(nn.Module):
    """Classifies spans, given by their first and last words."""

    width: int
    classes: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows words features"],
        first: Int[Array, "rows spans"],
        last: Int[Array, "rows spans"],
    ) -> Float[Array, "rows spans classes"]:
        hidden = SpanDense(self.width, name="hidden")(x, first, last)
        return Dense(self.classes, name="output")(nn.gelu(hidden))


class SpanDense(nn.Module):
    """A dense layer over a span's first word, its last, their mean and its width.

    Words are projected before they are pooled, since there are fewer of them than spans.
    """

    width: int

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "rows words features"],
        first: Int[Array, "rows spans"],
        last: Int[Array, "rows spans"],
    ) -> Float[Array, "rows spans width"]:
        features, bands = x.shape[-1], len(_WIDTH_BANDS) + 1
        kernel = self.param("kernel", BERT_INIT, (3 * features + bands, self.width))
        of_first, of_last, of_mean, of_band = jnp.split(kernel, features * np.arange(1, 4))

        words, first, last = jnp.arange(x.shape[1]), first[..., None], last[..., None]
        inside = ((first <= words) & (words <= last)) / jnp.maximum(last - first + 1, 1)
        band = jax.nn.one_hot((last - first + 1 > _WIDTH_BANDS).sum(-1), bands)
        total = 4 * band @ of_band + self.param("bias", nn.initializers.zeros, (self.width,))
        for pool, part in ((words == first, of_first), (words == last, of_last), (inside, of_mean)):
            total += pool.astype(x.dtype) @ (x @ part)
        return total
