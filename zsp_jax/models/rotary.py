"""The blocks of ModernBERT (Warner et al. 2024) and of the Llama family, which `Encoder` stacks."""

from typing import Any

import flax.linen as nn
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.models.attention import Visibility, attend
from zsp_jax.models.config import AttentionKernel, RotaryConfig
from zsp_jax.models.layers import (
    ACTIVATIONS,
    BERT_INIT,
    Dense,
    Dropout,
    LayerNorm,
    RMSNorm,
    in_float32,
)


class RotaryEmbeddings(nn.Module):
    """The embedding layer of a rotary model, which adds no positions."""

    config: RotaryConfig
    dtype: Any

    @nn.compact
    def __call__(self, ids: Int[Array, "batch tokens"], train: bool) -> Float[Array, "batch tokens width"]:
        config = self.config
        table = self.param("tokens", BERT_INIT, (config.vocab_size, config.width))
        x = jnp.asarray(table)[ids].astype(self.dtype)
        if config.embedding_norm:
            x = rotary_norm(config, "norm")(x)
        return Dropout(config.dropout if train else 0)(x)


class RotaryBlock(nn.Module):
    """One transformer block of a rotary model, such as ModernBERT or Qwen."""

    config: RotaryConfig
    dtype: Any
    layer: int  # from 0
    kernel: AttentionKernel = "auto"

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        positions: Int[Array, "batch tokens"],
        segments: Int[Array, "batch tokens"],
        train: bool,
    ) -> tuple[Float[Array, "batch tokens width"], Float[Array, "batch heads tokens tokens"]]:
        config = self.config
        dropout = Dropout(config.dropout if train else 0)

        is_normalised = self.layer == 0 and config.embedding_norm
        normalised = x if is_normalised else rotary_norm(config, "attention_norm")(x)
        attention = RotaryAttention(config, self.dtype, self.layer, self.kernel, name="attention")
        update, weights = attention(normalised, positions, segments, train)
        x = x + Dropout(max(config.dropout, config.attention_output_dropout) if train else 0)(update)

        normalised = rotary_norm(config, "feed_forward_norm")(x)
        bias, activation = config.feed_forward_bias, ACTIVATIONS[config.activation]
        gate = Dense(config.feed_forward, self.dtype, bias, name="gate")(normalised)
        update = Dense(config.feed_forward, self.dtype, bias, name="expand")(normalised)
        update = in_float32(lambda gate, update: activation(gate) * update, gate, update)
        update = Dense(config.width, self.dtype, bias, name="contract")(update)
        return x + dropout(update), weights


class RotaryAttention(nn.Module):
    """Multi-head attention with rotary position embeddings."""

    config: RotaryConfig
    dtype: Any
    layer: int
    kernel: AttentionKernel = "auto"

    @nn.compact
    def __call__(
        self,
        x: Float[Array, "batch tokens width"],
        positions: Int[Array, "batch tokens"],
        segments: Int[Array, "batch tokens"],
        train: bool,
    ) -> tuple[Float[Array, "batch tokens width"], Float[Array, "batch heads tokens tokens"]]:
        config = self.config

        def project(name: str, heads: int) -> Array:
            layer = Dense(heads * config.head_size, self.dtype, config.query_key_value_bias, name=name)
            return layer(x).reshape(*x.shape[:2], heads, config.head_size)

        query = project("query", config.heads)
        key = project("key", config.key_value_heads)
        value = project("value", config.key_value_heads)
        if config.query_key_norm:
            query = rotary_norm(config, "query_norm")(query)
            key = rotary_norm(config, "key_norm")(key)
        angles = positions[:, :, None, None] * jnp.array(config.frequencies[self.layer], jnp.float32)
        query = in_float32(rotate, query, angles)
        key = in_float32(rotate, key, angles)

        group = config.heads // config.key_value_heads
        key, value = jnp.repeat(key, group, axis=2), jnp.repeat(value, group, axis=2)
        query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
        visibility = Visibility(config.causal, config.reaches[self.layer])
        dropout = Dropout(config.attention_dropout if train else 0)
        mixed, weights = attend(query, key, value, segments, visibility, dropout, self.kernel)
        mixed = mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1)
        return Dense(config.width, self.dtype, config.output_bias, name="output")(mixed), weights


def rotate(
    x: Float[Array, "batch tokens heads size"], angles: Float[Array, "batch tokens 1 pairs"]
) -> Float[Array, "batch tokens heads size"]:
    """Rotary positions (Su et al. 2021). As in transformers, a feature's partner is half a head away."""
    first, second = jnp.split(x, 2, axis=-1)
    cos, sin = jnp.cos(angles), jnp.sin(angles)
    return jnp.concatenate([first * cos - second * sin, second * cos + first * sin], axis=-1)


def rotary_norm(config: RotaryConfig, name: str) -> nn.Module:
    """Make the kind of norm that a rotary model's config asks for."""
    if config.rms_norm:
        return RMSNorm(config.norm_epsilon, name=name)
    return LayerNorm(config.norm_epsilon, config.norm_bias, name=name)
