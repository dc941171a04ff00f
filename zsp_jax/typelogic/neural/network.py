"""The symbol decoder and the linker of Neural Proof Nets (Kogkalidis, Moortgat and Moot, 2020).

Both read an encoder's output. Rows may hold several sentences, which `Places.segments` keeps apart.
"""

from functools import partial
from typing import NamedTuple

import flax.linen as nn
import jax
import jax.numpy as jnp
from jax.typing import DTypeLike
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.models.encoder import ACTIVATIONS
from zsp_jax.models.layers import Dense, Dropout, softmax
from zsp_jax.models.matmul import matmul
from zsp_jax.models.recurrent import BiLSTM
from zsp_jax.typelogic.neural.config import NetworkConfig

_MASKED = -1e9
_MAX_DISTANCE = 12  # in words; the anchored linker and the pointer treat all longer links alike
_gelu = ACTIVATIONS["gelu"]

KeysValues = tuple[Float[Array, "batch heads keys size"], Float[Array, "batch heads keys size"]]


class Places(NamedTuple):
    """Where each symbol stands."""

    segments: Int[Array, "batch symbols"]  # its sentence within the row; 0 is padding
    positions: Int[Array, "batch symbols"]  # within the frame, from 0
    words: Int[Array, "batch symbols"]  # separators so far, itself included: 0 for the goal, then from 1
    offsets: Int[Array, "batch symbols"]  # symbols since the last separator


class Source(NamedTuple):
    """The encoded sentences."""

    states: Float[Array, "batch tokens width"]
    segments: Int[Array, "batch tokens"]
    words: Int[Array, "batch tokens"]  # from 1; special tokens have 0


class Predictions(NamedTuple):
    """What the network makes of gold frames."""

    symbols: Float[Array, "batch symbols classes"]  # the logits of each next symbol
    links: Float[Array, "batch links links"]
    pointed: Float[Array, "batch symbols tokens"] | None  # the pointer's log-probabilities


class Attention(nn.Module):
    """Multi-head attention whose keys and values can be computed once, and kept for decoding."""

    width: int
    heads: int
    inner_width: int
    dtype: DTypeLike

    def setup(self) -> None:
        """Make the projections."""
        dense = partial(Dense, dtype=self.dtype, result=jnp.float32)
        self.query, self.key, self.value = (dense(self.inner_width) for _ in range(3))
        self.output = dense(self.width)

    def remember(self, x: Float[Array, "batch keys width"]) -> KeysValues:
        """Compute the keys and values of `x`."""
        return self._split(self.key(x)), self._split(self.value(x))

    def __call__(self, x: Array, memory: KeysValues, bias: Array) -> Float[Array, "batch symbols width"]:
        query = self._split(self.query(x))
        query *= query.shape[-1] ** -0.5
        logits = matmul(query, memory[0], self.dtype, transposed=True, result=jnp.float32)
        mixed = matmul(softmax(logits + bias, self.dtype), memory[1], self.dtype)
        return self.output(mixed.swapaxes(1, 2).reshape(*x.shape[:2], -1))

    def _split(self, x: Array) -> Array:
        return x.reshape(*x.shape[:2], self.heads, -1).swapaxes(1, 2)


class Layer(nn.Module):
    """A post-norm Transformer decoder layer. The caller supplies keys and values, so it can cache them."""

    config: NetworkConfig
    dtype: DTypeLike

    def setup(self) -> None:
        """Make the sublayers."""
        config = self.config
        self.own = Attention(config.width, config.heads, config.width, self.dtype)
        self.cross = Attention(config.width, config.heads, config.cross_width, self.dtype)
        self.expand = Dense(config.feed_forward, self.dtype, result=jnp.float32)
        self.contract = Dense(config.width, self.dtype, result=jnp.float32)
        self.own_norm, self.cross_norm, self.feed_forward_norm = (nn.LayerNorm() for _ in range(3))
        self.dropout = Dropout(config.dropout)

    def __call__(
        self, x: Array, own: KeysValues, cross: KeysValues, biases: tuple[Array, Array], train: bool
    ) -> Float[Array, "batch symbols width"]:
        drop = self.dropout if train else lambda update: update
        x = self.own_norm(x + drop(self.own(x, own, biases[0])))
        x = self.cross_norm(x + drop(self.cross(x, cross, biases[1])))
        return self.feed_forward_norm(x + drop(self.contract(_gelu(self.expand(x)))))


class Pointer(nn.Module):
    """Chooses the word that decides the next symbol, and adds that word's vector to the decoder's state."""

    width: int

    @nn.compact
    def __call__(
        self, x: Array, source: Source, places: Places
    ) -> tuple[Float[Array, "batch symbols width"], Float[Array, "batch symbols tokens"]]:
        """Return the new state, and the log-probability of each token."""
        query = Dense(self.width, name="query")(x) * self.width**-0.5
        logits = matmul(query, source.states, transposed=True)
        logits += _by_distance(Dense(2 * _MAX_DISTANCE + 1, name="distances")(x), places.words, source.words)
        pointed = nn.log_softmax(jnp.where(_same(places.segments, source.segments), logits, _MASKED))
        read = Dense(self.width, name="output")(matmul(jnp.exp(pointed), source.states))
        return nn.LayerNorm(name="norm")(x + read), pointed


class Context(nn.Module):
    """Residual BiLSTMs over each sentence's tokens."""

    config: NetworkConfig

    @nn.compact
    def __call__(self, source: Source, train: bool) -> Float[Array, "batch tokens context_width"]:
        width = self.config.context_width
        drop = Dropout(self.config.dropout if train else 0)
        x = Dense(width)(drop(source.states.astype(jnp.float32)))
        for _ in range(self.config.context_layers):
            x += BiLSTM(width // 2)(drop(nn.LayerNorm()(x)), source.segments)
        return drop(nn.LayerNorm()(x))


class SymbolEmbedding(nn.Module):
    """Embeds type symbols together with their positions.

    At position p, a symbol is a·cos(fp) joined with a·sin(fp), with its own a and f.
    """

    symbols: int
    width: int

    def setup(self) -> None:
        """Make each symbol's amplitudes and frequencies."""
        shape = (self.symbols, self.width // 2)
        self.amplitudes = self.param("amplitudes", nn.initializers.normal(1.0), shape)
        # Frequencies are learnt as logarithms, so that a step cannot turn a slow wave into a fast one.
        self.log_frequencies = self.param(
            "log_frequencies", lambda _: jnp.broadcast_to(jnp.log(_frequencies(self.width)), shape)
        )

    def __call__(self, symbols: Int[Array, "*shape"], positions: Int[Array, "*shape"]) -> Array:
        phases = jnp.exp(jnp.asarray(self.log_frequencies))[symbols] * (positions[..., None] + 1)
        amplitudes = jnp.asarray(self.amplitudes)[symbols]
        return jnp.concatenate([amplitudes * jnp.cos(phases), amplitudes * jnp.sin(phases)], axis=-1)


class ProofNetwork(nn.Module):
    """The proof-net parser's decoder and linker.

    With `config.anchored`, every symbol is also told which word it types; see NetworkConfig.
    """

    config: NetworkConfig
    symbols: int
    dtype: DTypeLike = jnp.float32  # of the products in the decoder's and the linker's layers

    def setup(self) -> None:
        """Make the decoder and the linker."""
        config = self.config
        self.embed = SymbolEmbedding(self.symbols, config.width)
        self.decoder = [Layer(config, self.dtype) for _ in range(config.decoder_layers)]
        self.linker = [Layer(config, self.dtype) for _ in range(config.linker_layers)]
        self.positive, self.negative = (
            nn.Sequential([Dense(config.width), _gelu, Dense(config.link_width), nn.LayerNorm()])
            for _ in range(2)
        )
        if config.context_layers:
            self.context = Context(config)
        if config.pointer:
            self.pointer = Pointer(config.width)
        if config.anchored:
            self.narrow = nn.Sequential([Dense(config.width), nn.LayerNorm()])
            self.classifier = Dense(self.symbols)
            self.distances = Dense(2 * _MAX_DISTANCE + 1)

    def __call__(
        self, source: Source, symbols: Array, places: Places, positives: Array, negatives: Array, train: bool
    ) -> Predictions:
        """Predict each next symbol from the gold ones before it, and score the links."""
        source = self.prepare(source, train)
        x = self._inputs(source, symbols, places)
        biases = self._biases(source, places, places, causal=True)
        pointed = None
        for layer in self.decoder:
            if self._points_before(layer):
                x, pointed = self.pointer(x, source, places)
            x = layer(x, layer.own.remember(x), layer.cross.remember(source.states), biases, train)
        links = self.link(source, symbols, places, positives, negatives, train)
        return Predictions(self._logits(x, places), links, pointed)

    def prepare(self, source: Source, train: bool = False) -> Source:
        """Make the encoder's states into the source that `link`, `remember` and `step` take."""
        if self.config.context_layers:
            source = source._replace(states=self.context(source, train))
        if not self.config.anchored:
            return source
        angles = source.words[..., None] * _frequencies(self.config.width)
        waves = jnp.concatenate([jnp.cos(angles), jnp.sin(angles)], axis=-1)
        return source._replace(states=self.narrow(source.states) + waves)

    def link(
        self,
        source: Source,
        symbols: Int[Array, "batch symbols"],
        places: Places,
        positives: Int[Array, "batch links"],
        negatives: Int[Array, "batch links"],
        train: bool = False,
    ) -> Float[Array, "batch links links"]:
        """Scores for the atoms at the indices `positives` (rows) against those at `negatives`."""
        x = self._inputs(source, symbols, places)
        biases = self._biases(source, places, places, causal=False)
        for layer in self.linker:
            x = layer(x, layer.own.remember(x), layer.cross.remember(source.states), biases, train)
        rows, columns = (jnp.take_along_axis(x, atoms[..., None], 1) for atoms in (positives, negatives))
        scores = jnp.einsum("bpd,bnd->bpn", self.positive(rows), self.negative(columns))
        if not self.config.anchored:
            return scores
        start, end = (jnp.take_along_axis(places.words, atoms, 1) for atoms in (positives, negatives))
        return scores * self.config.link_width**-0.5 + _by_distance(self.distances(rows), start, end)

    def remember(self, source: Source) -> list[KeysValues]:
        """Compute each decoder layer's keys and values of the encoder's states."""
        return [layer.cross.remember(source.states) for layer in self.decoder]

    def step(
        self,
        source: Source,
        memories: list[KeysValues],
        cache: list[KeysValues],
        symbol: Int[Array, "batch 1"],
        places: Places,
        index: Int[Array, ""],
    ) -> tuple[Float[Array, "batch classes"], list[KeysValues]]:
        """The logits that follow `symbol`, which stands at `index` of `places`, and the cache with it."""
        here = jax.tree.map(lambda field: jax.lax.dynamic_slice_in_dim(field, index, 1, axis=1), places)
        x = self._inputs(source, symbol, here)
        biases = self._biases(source, here, places, causal=True)
        updated = []
        for layer, memory, own in zip(self.decoder, memories, cache, strict=True):
            if self._points_before(layer):
                x, _ = self.pointer(x, source, here)
            own = jax.tree.map(
                lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, index, axis=2),
                own,
                layer.own.remember(x),
            )
            x = layer(x, own, memory, biases, False)
            updated.append(own)
        return self._logits(x, here)[:, 0], updated

    def _points_before(self, layer: Layer) -> bool:
        return self.config.pointer and layer is self.decoder[-1]

    def _inputs(self, source: Source, symbols: Array, places: Places) -> Float[Array, "batch symbols width"]:
        if not self.config.anchored:
            return self.embed(symbols, places.positions)
        own_tokens = _same(places.segments, source.segments) & _same(places.words, source.words)
        mean = own_tokens / jnp.maximum(own_tokens.sum(-1, keepdims=True), 1)
        return self.embed(symbols, places.offsets) + mean @ source.states

    def _logits(self, x: Array, places: Places) -> Float[Array, "batch symbols classes"]:
        if self.config.anchored:
            return self.classifier(x)
        following = self.embed(jnp.arange(self.symbols), places.positions[..., None] + 1)
        return jnp.einsum("bsd,bscd->bsc", x, following) * self.config.width**-0.5

    def _biases(self, source: Source, queries: Places, keys: Places, causal: bool) -> tuple[Array, Array]:
        """What is added to the attention logits over symbols, and over tokens."""
        visible = _same(queries.segments, keys.segments)
        if causal:
            visible &= queries.positions[:, :, None] >= keys.positions[:, None, :]

        def bias(visible: Array, words: Array) -> Array:
            mask = jnp.where(visible, 0.0, _MASKED)[:, None]
            if not self.config.anchored:
                return mask
            # Heads range from seeing one word to seeing all (Press et al.'s linear biases, over words).
            slopes = jnp.geomspace(2.0, 0.03, self.config.heads)[:, None, None]
            return mask - slopes * jnp.abs(queries.words[:, None, :, None] - words[:, None, None, :])

        return bias(visible, keys.words), bias(_same(queries.segments, source.segments), source.words)


def sinkhorn(
    scores: Float[Array, "*batch links links"], allowed: Bool[Array, "*batch links links"], rounds: int
) -> Float[Array, "*batch links links"]:
    """Normalise columns and then rows, in log space. `allowed` marks square blocks, each on its own."""

    def one_round(x: Array, _: None) -> tuple[Array, None]:
        for axis in (-2, -1):
            x = jnp.where(allowed, nn.log_softmax(x, axis), _MASKED)
        return x, None

    return jax.lax.scan(one_round, jnp.where(allowed, scores, _MASKED), length=rounds)[0]


def _by_distance(
    preferences: Float[Array, "batch m distances"], start: Int[Array, "batch m"], end: Int[Array, "batch n"]
) -> Float[Array, "batch m n"]:
    """Look up each row's preference for the signed distance from its word to each column's."""
    distance = jnp.clip(end[:, None, :] - start[:, :, None], -_MAX_DISTANCE, _MAX_DISTANCE)
    return jnp.take_along_axis(preferences, distance + _MAX_DISTANCE, 2)


def _same(rows: Int[Array, "batch m"], columns: Int[Array, "batch n"]) -> Bool[Array, "batch m n"]:
    return rows[:, :, None] == columns[:, None, :]


def _frequencies(width: int) -> Float[Array, " half_width"]:
    return jnp.geomspace(1.0, 1e-3, width // 2)
