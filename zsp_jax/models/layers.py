"""The layers that models here are made of.

Each reads and returns activations in the model's `dtype`, and does what needs more digits in float32.
For the backward pass it keeps only arrays in `dtype`, as a fused kernel would.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float

from zsp_jax.models.matmul import matmul

BERT_INIT = nn.initializers.normal(0.02)
ACTIVATIONS: dict[str, Any] = {
    "gelu": lambda x: 0.5 * x * (1 + jax.lax.erf(x * 2**-0.5)),
    "gelu_new": partial(nn.gelu, approximate=True),
    "relu": nn.relu,
    "silu": nn.silu,
}


def in_float32(function: Callable[..., Array], x: Array, *others: Any) -> Array:
    """Compute a cheap `function(x, *others)` in float32, and round the result to the type of `x`.

    Its gradient starts again from the arguments, so no float32 intermediate has to be kept.
    """

    def widened(x: Array, *others: Any) -> Array:
        return function(x.astype(jnp.float32), *others).astype(x.dtype)

    return jax.checkpoint(widened, prevent_cse=False)(x, *others)


def softmax(logits: Array, dtype: DTypeLike = jnp.float32) -> Array:
    """Over the last axis, in float32, rounded to `dtype`. Its gradient needs only that result."""

    @jax.custom_jvp
    def rounded(logits: Array) -> Array:
        return nn.softmax(logits.astype(jnp.float32)).astype(dtype)

    def derivative(result: Array, change: Array) -> Array:
        return result * (change - (change * result).sum(axis=-1, keepdims=True))

    rounded.defjvps(lambda change, result, _: in_float32(derivative, result, change))
    return rounded(logits)


def attention_weights(
    logits: Float[Array, "batch heads queries keys"],
    visible: Bool[Array, "batch queries keys"],
    dtype: DTypeLike,
) -> Float[Array, "batch heads queries keys"]:
    """Take the softmax over the visible keys."""
    # Added, not selected: the gradient of a selection would keep the mask, once for every head.
    hidden_keys = jnp.where(visible[:, None], 0, -1e30)
    return softmax(logits + hidden_keys, dtype)


class Dense(nn.Module):
    """A linear layer with BERT's initialisation, whose product is computed in `dtype`."""

    width: int
    dtype: DTypeLike = jnp.float32
    use_bias: bool = True
    result: DTypeLike | None = None  # the output's type, if it is not `dtype`

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch width"]:
        kernel = self.param("kernel", BERT_INIT, (x.shape[-1], self.width))
        y = matmul(x.reshape(-1, x.shape[-1]), kernel, self.dtype, result=self.result)
        if self.use_bias:
            # Added in float32, because its gradient is a sum over every token of the batch.
            bias = self.param("bias", nn.initializers.zeros, (self.width,))
            y = (y.astype(jnp.float32) + bias).astype(y.dtype)
        return y.reshape(*x.shape[:-1], self.width)


class LayerNorm(nn.Module):
    """Layer normalisation, computed in float32."""

    epsilon: float
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        scale = self.param("scale", nn.initializers.ones, x.shape[-1:])
        bias = self.param("bias", nn.initializers.zeros, x.shape[-1:]) if self.use_bias else 0.0

        def normalise(x: Array, scale: Array, bias: Array) -> Array:
            # Two passes: the one-pass variance loses digits on the outlier features of RoBERTa and GPT-2.
            centred = x - x.mean(axis=-1, keepdims=True)
            variance = jnp.square(centred).mean(axis=-1, keepdims=True)
            return centred * (jax.lax.rsqrt(variance + self.epsilon) * scale) + bias

        return in_float32(normalise, x, scale, bias)


class RMSNorm(nn.Module):
    """Root mean square normalisation, computed in float32."""

    epsilon: float

    @nn.compact
    def __call__(self, x: Float[Array, "*batch width"]) -> Float[Array, "*batch width"]:
        def normalise(x: Array, scale: Array) -> Array:
            return x * jax.lax.rsqrt(jnp.square(x).mean(axis=-1, keepdims=True) + self.epsilon) * scale

        return in_float32(normalise, x, self.param("scale", nn.initializers.ones, x.shape[-1:]))


class Dropout(nn.Module):
    """Applies `drop` with a key from the "dropout" stream."""

    rate: float

    def __call__(self, x: Array) -> Array:
        return drop(x, self.rate, self.make_rng("dropout")) if self.rate else x


def drop(x: Array, rate: float, key: Array | None) -> Array:
    """Apply dropout by a keyed hash of each element's index, which fuses with the arithmetic around it.

    JAX's own random bits would cost a CPU more than the rest of a small model's step.
    """
    if key is None:
        return x
    first, second = jax.random.key_data(key)[:2]
    bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + first
    bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B) + second  # MurmurHash3's finaliser
    bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
    return jnp.where(bits >= jnp.uint32(int(rate * 2**32)), x * (1 / (1 - rate)), 0)
