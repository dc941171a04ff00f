"""Output layers on top of the encoder. They read only labelled tokens, and give float32 logits."""

from collections.abc import Sequence
from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import dense, layer_norm
from zsp_jax.models.layers import ACTIVATIONS, Dense, Dropout, in_float32
from zsp_jax.models.matmul import matmul


def gather(
    hidden: Float[Array, "batch tokens width"], index: Int[Array, " targets"]
) -> Float[Array, "targets width"]:
    return hidden.reshape(-1, hidden.shape[-1])[index]


class WordClassifier(nn.Module):
    """BERT's masked-word layer, whose output weights are the token embeddings."""

    config: EncoderConfig
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self, x: Float[Array, "targets width"], embeddings: Float[Array, "vocabulary width"]
    ) -> Float[Array, "targets vocabulary"]:
        x = dense(self.config.width, self.dtype, "transform")(x)
        x = in_float32(ACTIVATIONS[self.config.activation], x)
        x = layer_norm(self.config, "norm")(x)
        logits = matmul(x, embeddings, self.dtype, transposed=True, result=jnp.float32)
        return logits + self.param("bias", nn.initializers.zeros, (len(embeddings),))


class TagClassifier(nn.Module):
    """A linear layer on one block's output, or on a learned mix of several (the paper's footnote 1)."""

    classes: int
    blocks: tuple[int, ...]  # counted from 1
    dropout: float = 0.0
    dtype: Any = jnp.float32

    @nn.compact
    def __call__(
        self,
        hidden: Sequence[Float[Array, "batch tokens width"]],
        index: Int[Array, " targets"],
        train: bool = False,
    ) -> Float[Array, "targets classes"]:
        x = hidden[self.blocks[0]]
        if len(self.blocks) > 1:
            shares = nn.softmax(self.param("block_weights", nn.initializers.uniform(1), (len(self.blocks),)))
            x = sum((shares[n] * hidden[block] for n, block in enumerate(self.blocks)), jnp.zeros(()))
        x = Dropout(self.dropout if train else 0)(gather(x, index))
        return Dense(self.classes, self.dtype, result=jnp.float32, name="output")(x)
