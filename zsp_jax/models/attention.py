"""Attention within the segments of packed rows, computed in one of three ways that give the same result.

Dense attention holds a weight for every pair of tokens, which suits short rows. Blocked attention is plain
JAX for long rows on any platform, and splash attention is Pallas's fused kernel for them on a TPU.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.models.config import AttentionKernel
from zsp_jax.models.layers import Dropout, attention_weights, drop
from zsp_jax.models.matmul import matmul

LONGEST_DENSE_ROW = 512  # in tokens, where the kernel is "auto"
SPLASH_MULTIPLE = 128  # splash attention needs rows of a multiple of this

_QUERY_BLOCK = 256
_SPLASH_BLOCKS = (512, 256, SPLASH_MULTIPLE)
_NO_SEGMENT = -1  # of the tokens that are added to fill a block

Heads = Float[Array, "batch heads tokens size"]


class Visibility(NamedTuple):
    """Which tokens of its own segment a token may attend to."""

    causal: bool = False
    reach: int | None = None  # the furthest distance; None is any

    def mask(
        self, query_segments: Array, key_segments: Array, offset: Any = 0
    ) -> Bool[Array, "batch queries keys"]:
        """Build the mask of queries that begin `offset` tokens after the keys do."""
        visible = query_segments[:, :, None] == key_segments[:, None, :]
        distance = offset + jnp.arange(visible.shape[1])[:, None] - jnp.arange(visible.shape[2])
        if self.causal:
            visible &= distance >= 0
        if self.reach is not None:
            visible &= jnp.abs(distance) <= self.reach
        return visible


def attend(
    query: Heads,
    key: Heads,
    value: Heads,
    segments: Int[Array, "batch tokens"],
    visibility: Visibility,
    dropout: Dropout,
    kernel: AttentionKernel = "auto",
) -> tuple[Heads, Float[Array, "batch heads tokens tokens"]]:
    """Mix the values by scaled dot-product attention. Returns the mixture and the weights before dropout.

    The weights are always dense. Under jit they cost nothing unless the caller or the kernel uses them.
    """
    weights = _weights(query, key, visibility.mask(segments, segments))
    if kernel == "dense" or (kernel == "auto" and segments.shape[1] <= LONGEST_DENSE_ROW):
        return matmul(dropout(weights), value, value.dtype), weights
    if kernel == "splash":
        if dropout.rate:
            raise ValueError("splash attention has no dropout")
        return splash_attention(query, key, value, segments, visibility), weights
    random_key = dropout.make_rng("dropout") if dropout.rate else None
    return blocked_attention(query, key, value, segments, visibility, dropout.rate, random_key), weights


def blocked_attention(
    query: Heads,
    key: Heads,
    value: Heads,
    segments: Int[Array, "batch tokens"],
    visibility: Visibility,
    dropout: float = 0.0,
    random_key: Array | None = None,
) -> Heads:
    """Attend from one block of queries at a time. The weights are computed again in the backward pass."""
    reach, tokens = visibility.reach, segments.shape[1]
    is_local = reach is not None and 0 < reach <= _QUERY_BLOCK and 3 * reach < tokens
    block = reach if reach and is_local else min(tokens, _QUERY_BLOCK)
    spare = -tokens % block
    query, key, value = (jnp.pad(x, ((0, 0), (0, 0), (0, spare), (0, 0))) for x in (query, key, value))
    segments = jnp.pad(segments, ((0, 0), (0, spare)), constant_values=_NO_SEGMENT)
    over_blocks = _over_neighbours if is_local else _over_whole_row
    return over_blocks(query, key, value, segments, visibility, block, dropout, random_key)[:, :, :tokens]


def _over_neighbours(
    query: Array,
    key: Array,
    value: Array,
    segments: Array,
    visibility: Visibility,
    block: int,
    dropout: float,
    random_key: Array | None,
) -> Array:
    """A block as long as the reach sees only itself and its two neighbours, so all run as one batch.

    The heads take turns, which keeps only one head's weights in memory.
    """

    def with_neighbours(blocks: Array, axis: int, padding: int = 0) -> Array:
        """The blocks of all rows follow each other, so a neighbour may be of another row."""
        padded = jnp.pad(blocks, [(1, 1)] + [(0, 0)] * (blocks.ndim - 1), constant_values=padding)
        return jnp.concatenate([padded[:-2], padded[1:-1], padded[2:]], axis)

    batch, heads, tokens, size = query.shape
    own_segments = segments.reshape(-1, block)
    rows = jnp.repeat(jnp.arange(batch), tokens).reshape(-1, block)
    visible = visibility.mask(own_segments, with_neighbours(own_segments, 1, _NO_SEGMENT), offset=block)
    visible &= rows[:, :, None] == with_neighbours(rows, 1, _NO_SEGMENT)[:, None, :]

    @partial(jax.checkpoint, prevent_cse=False)
    def attend_with(inputs: tuple[Array, ...]) -> Array:
        head, queries, keys, values = inputs
        weights = _weights(queries, with_neighbours(keys, 2), visible)
        own_key = None if random_key is None else jax.random.fold_in(random_key, head)
        return matmul(drop(weights, dropout, own_key), with_neighbours(values, 2), value.dtype)

    by_head = (x.swapaxes(0, 1).reshape(heads, -1, 1, block, size) for x in (query, key, value))
    mixed = jax.lax.map(attend_with, (jnp.arange(heads), *by_head))
    return mixed.reshape(heads, batch, tokens, size).swapaxes(0, 1)


def _over_whole_row(
    query: Array,
    key: Array,
    value: Array,
    segments: Array,
    visibility: Visibility,
    block: int,
    dropout: float,
    random_key: Array | None,
) -> Array:
    @partial(jax.checkpoint, prevent_cse=False)
    def attend_from(inputs: tuple[Array, Array]) -> Array:
        start, queries = inputs
        own_segments = jax.lax.dynamic_slice_in_dim(segments, start, block, axis=1)
        weights = _weights(queries, key, visibility.mask(own_segments, segments, start))
        own_key = None if random_key is None else jax.random.fold_in(random_key, start)
        return matmul(drop(weights, dropout, own_key), value, value.dtype)

    batch, heads, tokens, size = query.shape
    blocks = jnp.moveaxis(query.reshape(batch, heads, -1, block, size), 2, 0)
    mixed = jax.lax.map(attend_from, (jnp.arange(0, tokens, block), blocks))
    return jnp.moveaxis(mixed, 0, 2).reshape(query.shape)


@partial(jax.jit, static_argnames="visibility")  # so that the layers share one trace of the kernel
def splash_attention(
    query: Heads, key: Heads, value: Heads, segments: Int[Array, "batch tokens"], visibility: Visibility
) -> Heads:
    """Attend with Pallas's splash kernel. Off a TPU it is interpreted, which is slow but can be checked."""
    from jax.experimental.pallas.ops.tpu import splash_attention as splash

    _, heads, tokens, size = query.shape
    if tokens % SPLASH_MULTIPLE:
        raise ValueError(f"splash attention needs rows of a multiple of {SPLASH_MULTIPLE}, not {tokens}")
    reach = visibility.reach
    # The kernel skips the blocks that are wholly out of reach, so a local layer takes small ones.
    fitting = [block for block in _SPLASH_BLOCKS if tokens % block == 0 and block <= 2 * (reach or tokens)]
    block = max(fitting, default=SPLASH_MULTIPLE)
    mask: Any = splash.FullMask((tokens, tokens))
    if visibility != Visibility():
        mask = splash.LocalMask((tokens, tokens), (reach, 0 if visibility.causal else reach), offset=0)
    forward = dict.fromkeys(["block_q", "block_kv", "block_kv_compute"], block)
    backward = dict.fromkeys(["block_q_dkv", "block_kv_dkv", "block_q_dq", "block_kv_dq"], block)

    def run(query: Array, key: Array, value: Array, interpret: bool) -> Array:
        kernel = splash.make_splash_mha_single_device(
            splash.MultiHeadMask([mask] * heads),
            block_sizes=splash.BlockSizes(**forward, **backward),  # type: ignore[arg-type]
            interpret=interpret,
        )
        mixed: Any = jax.vmap(kernel)(query, key, value, splash.SegmentIds(segments, segments))
        return mixed

    scaled = query * size**-0.5  # the kernel does not scale
    return jax.lax.platform_dependent(
        scaled, key, value, tpu=partial(run, interpret=False), default=partial(run, interpret=True)
    )


def _weights(query: Array, key: Array, visible: Array) -> Array:
    logits = matmul(query, key.mT, query.dtype, result=jnp.float32)
    return attention_weights(logits * query.shape[-1] ** -0.5, visible, query.dtype)
