"""One Transformer for every model family. It reads packed rows and returns all its intermediates.

Under jit, whatever the caller does not use is never computed: asking for one layer's attention
costs the blocks below it and that layer's queries and keys. The blocks of BERT and its
contemporaries are here, and those of models with rotary positions in `rotary.py`.
"""

from typing import Any, NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.models.attention import Visibility, attend
from zsp_jax.models.config import AttentionKernel, EncoderConfig, RotaryConfig
from zsp_jax.models.layers import (
    ACTIVATIONS,
    BERT_INIT,
    Dense,
    Dropout,
    LayerNorm,
    attention_weights,
    in_float32,
)
from zsp_jax.models.matmul import matmul
from zsp_jax.models.rotary import RotaryBlock, RotaryEmbeddings, rotary_norm


class EncoderOutput(NamedTuple):
    """The hidden states and the attention weights of every block.

    `hidden[0]` is the embeddings and `hidden[n]` block n's output; `attention[0]` is block 1's.
    """

    hidden: tuple[Float[Array, "batch tokens width"], ...]
    attention: tuple[Float[Array, "batch heads tokens tokens"], ...]


class Encoder(nn.Module):
    """The transformer of every supported model, as a Flax module that returns states and attention.

    Run it as `Encoder(model.config).apply({"params": model.params}, ids, positions, segments)`, where `model`
    is from `load_model`. `dtype` is that of the activations and outputs. Norms and the softmax are computed
    in float32. Weight matrices may be float32 or already in `dtype`.
    """

    config: EncoderConfig
    dtype: Any = jnp.float32
    scan: bool = False  # compile one block and loop over it; every block then runs, used or not
    remat: bool = False  # keep only each block's input for the backward pass, and compute the rest again
    attention: AttentionKernel = "auto"  # dense for short rows, and blocked for long ones

    @nn.compact
    def __call__(
        self,
        ids: Int[Array, "batch tokens"],
        positions: Int[Array, "batch tokens"],
        segments: Int[Array, "batch tokens"],
        train: bool = False,
        added_embeddings: Float[Array, "batch tokens width"] | None = None,
    ) -> EncoderOutput:
        """Encode rows of tokens. A row may hold any number of sentences, which do not see each other.

        Args:
            ids: Token ids, [batch, tokens].
            positions: Each token's position in its own sentence, [batch, tokens].
            segments: The number of each token's sentence in its row, from 1, and 0 on padding, [batch,
                tokens].
            train: Apply dropout, which needs a "dropout" key.
            added_embeddings: Added to the first block's input, [batch, tokens, width].

        Returns:
            `hidden`, the embeddings and then each block's output, each [batch, tokens, width]; and
            `attention`, each block's weights, [batch, heads, tokens, tokens].
        """
        config = self.config
        if isinstance(config, RotaryConfig):
            embedded = RotaryEmbeddings(config, self.dtype, name="embeddings")(ids, train)
        else:
            embedded = Embeddings(config, self.dtype, name="embeddings")(ids, positions, train)
        if added_embeddings is not None:
            embedded += added_embeddings.astype(embedded.dtype)
        if isinstance(config, RotaryConfig):
            return self._rotary_stack(config, embedded, positions, segments, train)
        blocks = self._scan_blocks if self.scan and not self.is_initializing() else self._unroll_blocks
        outputs, attention = blocks(embedded, segments, train)
        hidden = [embedded, *outputs]
        if config.final_norm:
            hidden[-1] = layer_norm(config, "final_norm")(hidden[-1])
        return EncoderOutput(tuple(hidden), tuple(attention))

    @nn.nowrap
    def _rotary_stack(
        self, config: RotaryConfig, x: Array, positions: Array, segments: Array, train: bool
    ) -> EncoderOutput:
        """These blocks differ from layer to layer, so they are never scanned."""
        block = nn.remat(RotaryBlock, static_argnums=(4,)) if self.remat else RotaryBlock
        hidden, attention = [x], []
        for layer in range(config.layers):
            apply_block = block(config, self.dtype, layer, self.attention, name=f"block_{layer}")
            x, weights = apply_block(x, positions, segments, train)
            hidden.append(x)
            attention.append(weights)
        if config.final_norm:
            hidden[-1] = rotary_norm(config, "final_norm")(x)
        return EncoderOutput(tuple(hidden), tuple(attention))

    @nn.nowrap
    def _unroll_blocks(self, x: Array, segments: Array, train: bool) -> tuple[list[Array], list[Array]]:
        block = nn.remat(Block, static_argnums=(3,)) if self.remat else Block
        outputs, attention = [], []
        for layer in range(self.config.layers):
            x, weights = block(self.config, self.dtype, self.attention, name=f"block_{layer}")(
                x, segments, train
            )
            outputs.append(x)
            attention.append(weights)
        return outputs, attention

    @nn.nowrap
    def _scan_blocks(self, x: Array, segments: Array, train: bool) -> tuple[list[Array], list[Array]]:
        """The weights are stacked here, so that checkpoints and optimisers see the same tree either way."""
        layers, block = self.config.layers, Block(self.config, self.dtype, self.attention, parent=None)

        def stack(path: Any, *weights: Array) -> Array:
            is_kernel = jax.tree_util.DictKey("kernel") in path
            return jnp.stack(weights, dtype=self.dtype if is_kernel else None)

        def apply_block(x: Array, inputs: Any) -> tuple[Array, tuple[Array, Array]]:
            params, rngs = inputs
            result: Any = block.apply({"params": params}, x, segments, train, rngs=rngs)
            return result[0], result

        own = [self.variables["params"][f"block_{layer}"] for layer in range(layers)]
        rngs = (
            {"dropout": jax.random.split(self.make_rng("dropout"), layers)} if self.has_rng("dropout") else {}
        )
        body: Any = jax.checkpoint(apply_block, prevent_cse=False) if self.remat else apply_block
        scanned: Any = jax.lax.scan(body, x, (jax.tree.map_with_path(stack, *own), rngs))
        outputs, attention = scanned[1]
        return [outputs[layer] for layer in range(layers)], [attention[layer] for layer in range(layers)]


class Embeddings(nn.Module):
    """The embedding layer of BERT and its relatives: token ids to the first block's input."""

    config: EncoderConfig
    dtype: Any

    @nn.compact
    def __call__(
        self, ids: Int[Array, "batch tokens"], positions: Int[Array, "batch tokens"], train: bool
    ) -> Float[Array, "batch tokens width"]:
        config = self.config
        width = config.embedding_width or config.width
        x = jnp.asarray(self.param("tokens", BERT_INIT, (config.vocab_size, width)))[ids]
        x = x.astype(jnp.float32)
        if config.token_types:
            x += self.param("types", BERT_INIT, (config.token_types, width))[0]
        if not config.relative_positions:
            table = self.param("positions", BERT_INIT, (config.max_tokens + config.position_offset, width))
            x += jnp.asarray(table)[positions + config.position_offset]
        x = x.astype(self.dtype)
        if config.embedding_norm:
            x = layer_norm(config, "norm")(x)
        x = Dropout(config.dropout if train else 0)(x)
        if width != config.width:
            x = dense(config.width, self.dtype, "projection")(x)
        return x


class Block(nn.Module):
    """One transformer block. It returns its output and its attention weights."""

    config: EncoderConfig
    dtype: Any
    kernel: AttentionKernel = "auto"

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch tokens width"], segments: Int[Array, "batch tokens"], train: bool
    ) -> tuple[Float[Array, "batch tokens width"], Float[Array, "batch heads tokens tokens"]]:
        config = self.config
        dropout = Dropout(config.dropout if train else 0)

        norm = layer_norm(config, "attention_norm")
        attention = SelfAttention(config, self.dtype, self.kernel, name="attention")
        update, weights = attention(norm(x) if config.pre_norm else x, segments, train)
        x = x + dropout(update) if config.pre_norm else norm(x + dropout(update))

        norm = layer_norm(config, "feed_forward_norm")
        update = dense(config.feed_forward, self.dtype, "expand")(norm(x) if config.pre_norm else x)
        update = in_float32(ACTIVATIONS[config.activation], update)
        update = dense(config.width, self.dtype, "contract")(update)
        x = x + dropout(update) if config.pre_norm else norm(x + dropout(update))
        return x, weights


class SelfAttention(nn.Module):
    """Multi-head attention within each sentence of a packed row. It also returns the weights."""

    config: EncoderConfig
    dtype: Any
    kernel: AttentionKernel = "auto"

    @nn.compact
    def __call__(
        self, x: Float[Array, "batch tokens width"], segments: Int[Array, "batch tokens"], train: bool
    ) -> tuple[Float[Array, "batch tokens width"], Float[Array, "batch heads tokens tokens"]]:
        config = self.config
        bias = not config.relative_positions
        by_head = (*x.shape[:2], config.heads, -1)
        query = dense(config.width, self.dtype, "query", bias)(x).reshape(by_head)
        key = dense(config.width, self.dtype, "key", bias)(x).reshape(by_head)
        value = dense(config.width, self.dtype, "value", bias)(x).reshape(by_head)
        visibility, dropout = Visibility(config.causal), Dropout(config.attention_dropout if train else 0)
        if config.relative_positions:
            logits = self._relative_logits(query, key) * query.shape[-1] ** -0.5
            weights = attention_weights(logits, visibility.mask(segments, segments), self.dtype)
            mixed = matmul(dropout(weights), value.swapaxes(1, 2), self.dtype)
        else:
            query, key, value = (x.swapaxes(1, 2) for x in (query, key, value))
            mixed, weights = attend(query, key, value, segments, visibility, dropout, self.kernel)
        return dense(config.width, self.dtype, "output", bias)(mixed.swapaxes(1, 2).reshape(x.shape)), weights

    def _relative_logits(self, query: Array, key: Array) -> Float[Array, "batch heads tokens tokens"]:
        """XLNet's content and distance terms. Sentences are contiguous, so packing keeps distances."""
        _, tokens, heads, size = query.shape
        width = self.config.width
        angles = jnp.outer(jnp.arange(1 - tokens, tokens), 10_000 ** (-jnp.arange(0, width, 2) / width))
        sinusoids = jnp.concatenate([jnp.sin(angles), jnp.cos(angles)], axis=-1)
        distance_keys = dense(width, self.dtype, "distance", bias=False)(sinusoids).reshape(-1, heads, size)
        query = query.astype(jnp.float32)
        content_query = query + self.param("content_bias", BERT_INIT, (heads, size))
        distance_query = query + self.param("distance_bias", BERT_INIT, (heads, size))
        by_distance = jnp.einsum("bqhd,rhd->bhqr", distance_query, distance_keys)
        q, k = jnp.indices((tokens, tokens))
        return jnp.einsum("bqhd,bkhd->bhqk", content_query, key) + by_distance[:, :, q, q - k + tokens - 1]


def dense(width: int, dtype: Any, name: str, bias: bool = True) -> Dense:
    """Make a named dense layer."""
    return Dense(width, dtype, bias, name=name)


def layer_norm(config: EncoderConfig, name: str) -> LayerNorm:
    """Make a named layer norm with the model's epsilon."""
    return LayerNorm(config.norm_epsilon, name=name)
