"""The layers that models here are made of, written so that XLA runs them fast on a CPU too."""

from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

BERT_INIT = nn.initializers.normal(0.02)


def matmul(
    a: Float[Array, "*batch m k"], b: Array, dtype: Any = jnp.float32, transposed: bool = False
) -> Float[Array, "*batch m n"]:
    """`a @ b`, or `a @ b.T` if `transposed`. It reads `dtype` and sums in float32, as do its gradients."""

    def multiply(a: Array, b: Array, transposed: bool = False) -> Array:
        axes = "...mk,...nk->...mn" if transposed else "...mk,...kn->...mn"
        return jnp.einsum(axes, a, b, preferred_element_type=jnp.float32)

    def forward(a: Array, b: Array) -> tuple[Array, tuple[Array, Array]]:
        factors = a.astype(dtype), b.astype(dtype)
        return multiply(*factors, transposed), factors

    def backward(factors: tuple[Array, Array], gradient: Array) -> tuple[Array, Array]:
        a, b, gradient = *factors, gradient.astype(dtype)
        left, right = (gradient, a) if transposed else (a, gradient)
        # The spare axis keeps this transpose out of the product, where a CPU would use a slow kernel.
        return multiply(gradient, b, not transposed), multiply(left[None].mT[0], right)

    differentiable = jax.custom_vjp(lambda a, b: forward(a, b)[0])
    differentiable.defvjp(forward, backward)
    return differentiable(a.astype(jnp.float32), b.astype(jnp.float32))


@jax.custom_jvp
def softmax(logits: Array) -> Array:
    """Its derivative is written in terms of the result, so training keeps one array rather than three."""
    return nn.softmax(logits)


softmax.defjvps(lambda change, result, _: result * (change - (change * result).sum(axis=-1, keepdims=True)))


class Dense(nn.Module):
    width: int
    dtype: Any = jnp.float32
    use_bias: bool = True

    @nn.compact
    def __call__(self, x: Float[Array, "*batch inputs"]) -> Float[Array, "*batch width"]:
        kernel = self.param("kernel", BERT_INIT, (x.shape[-1], self.width))
        y = matmul(x.reshape(-1, x.shape[-1]), kernel, self.dtype)
        if self.use_bias:
            y += self.param("bias", nn.initializers.zeros, (self.width,))
        return y.reshape(*x.shape[:-1], self.width)


class Dropout(nn.Module):
    """Dropout by a keyed hash of each element's index, which fuses with the arithmetic around it.

    JAX's own random bits would cost a CPU more than the rest of a small model's step.
    """

    rate: float

    def __call__(self, x: Array) -> Array:
        if not self.rate:
            return x
        first, second = jax.random.key_data(self.make_rng("dropout"))[:2]
        bits = jnp.arange(x.size, dtype=jnp.uint32).reshape(x.shape) + first
        bits = (bits ^ bits >> 16) * jnp.uint32(0x85EBCA6B) + second  # MurmurHash3's finaliser
        bits = (bits ^ bits >> 13) * jnp.uint32(0xC2B2AE35)
        return jnp.where(bits >= jnp.uint32(int(self.rate * 2**32)), x * (1 / (1 - self.rate)), 0)
