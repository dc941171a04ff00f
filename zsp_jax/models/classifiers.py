"""Output layers on top of the encoder. They read only labelled tokens, and give float32 logits."""

from collections.abc import Sequence
from typing import Any, Literal

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.models.config import EncoderConfig, RotaryConfig
from zsp_jax.models.encoder import dense, layer_norm
from zsp_jax.models.layers import ACTIVATIONS, Dense, Dropout, in_float32
from zsp_jax.models.matmul import matmul
from zsp_jax.models.rotary import rotary_norm

# What a tag classifier reads. A pre-norm model's states grow without bound, so a supertag classifier
# normalises them. A fine-tuned ModernBERT has the masked-word layer's transformation first.
TagInput = Literal["raw", "normalised", "transformed"]


def supertag_input(config: EncoderConfig) -> TagInput:
    """Choose what a pretraining run's supertag classifier reads."""
    return "normalised" if isinstance(config, RotaryConfig) else "raw"


def token_classifier_input(config: EncoderConfig) -> TagInput:
    """Choose what a fine-tuned classifier reads, as transformers' class for the model's family does."""
    return "transformed" if isinstance(config, RotaryConfig) and not config.rms_norm else "raw"


def gather(
    hidden: Float[Array, "batch tokens width"], index: Int[Array, " targets"]
) -> Float[Array, "targets width"]:
    """Pick the states of the target tokens, by their indices in the flattened rows."""
    return hidden.reshape(-1, hidden.shape[-1])[index]


class WordClassifier(nn.Module):
    """BERT's or ModernBERT's masked-word layer, whose output weights are the token embeddings."""

    config: EncoderConfig
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "targets width"], embeddings: Float[Array, "vocabulary width"]
    ) -> Float[Array, "targets vocabulary"]:
        x = _transform(self.config, self.dtype, x)
        logits = matmul(x, embeddings, self.dtype, transposed=True, result=jnp.float32)
        return logits + self.param("bias", nn.initializers.zeros, (len(embeddings),))


class TagClassifier(nn.Module):
    """A linear layer on one block's output, or on a learned mix of several (the paper's footnote 1)."""

    classes: int
    blocks: tuple[int, ...]  # counted from 1
    dropout: float = 0.0
    dtype: Any = jnp.float32
    reads: TagInput = "raw"
    config: EncoderConfig | None = None  # the encoder's, if it reads "transformed"

    @nn.compact
    def __call__(
        self,
        hidden: Sequence[Float[Array, "batch tokens width"]],
        index: Int[Array, " targets"],
        train: bool = False,
    ) -> Float[Array, "targets classes"]:
        states = [gather(hidden[block], index) for block in self.blocks]
        if self.reads == "normalised":
            states = [in_float32(_standardise, state) for state in states]
        x = states[0]
        if len(states) > 1:
            shares = nn.softmax(self.param("block_weights", nn.initializers.uniform(1), (len(states),)))
            x = sum((shares[n] * state for n, state in enumerate(states)), jnp.zeros(()))
        if self.reads == "transformed":
            assert self.config
            x = _transform(self.config, self.dtype, x)
        x = Dropout(self.dropout if train else 0)(x)
        return Dense(self.classes, self.dtype, result=jnp.float32, name="output")(x)


def _standardise(x: Array) -> Array:
    return jax.nn.standardize(x, variance=x.var(axis=-1, keepdims=True))  # its own one-pass sum loses digits


def _transform(config: EncoderConfig, dtype: Any, x: Array) -> Array:
    """The dense layer, activation and norm that come before an output layer."""
    if isinstance(config, RotaryConfig):
        bias, norm = config.classifier_bias, rotary_norm(config, "norm")
    else:
        bias, norm = True, layer_norm(config, "norm")
    x = dense(config.width, dtype, "transform", bias)(x)
    return norm(in_float32(ACTIVATIONS[config.activation], x))
