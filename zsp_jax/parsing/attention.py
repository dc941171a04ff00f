"""Where word-level attention comes from: our encoder, or an adapter of your own."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.parsing.batching import batch_scale, jit_exact, one_ahead, sharding
from zsp_jax.parsing.charts.distances import Distance, neighbour_distances
from zsp_jax.tokens.packing import fill_rows
from zsp_jax.tokens.subwords import NO_WORD, Subwords

MEAN_HEAD = 0
ROW_SIZES = (64, 128, 256, 512)
BATCH_TOKENS = 1024

Sentences = Sequence[Sequence[str]]


class Head(NamedTuple):
    """Both count from 1. Head 0 is the mean of the layer's heads."""

    layer: int
    head: int


class AttentionSource(Protocol):
    """All that the parser asks of a model."""

    layers: int
    heads: int

    def fits(self, sentences: Sentences) -> list[bool]:
        """Whether the model can read each sentence whole."""

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        """For each sentence, [heads, words, words]: how much each word attends to each other."""


def all_heads(source: AttentionSource, layers: int | None = None) -> list[Head]:
    depth = min(layers or source.layers, source.layers)
    return [Head(layer, head) for layer in range(1, depth + 1) for head in range(source.heads + 1)]


def choose_heads(layers: Sequence[Any], heads: Sequence[Head]) -> list[Any]:
    """From each layer's [heads, ...] array, the chosen heads, mean heads included."""
    return [
        layers[layer - 1].mean(0) if head == MEAN_HEAD else layers[layer - 1][head - 1]
        for layer, head in heads
    ]


def pooling_matrix(
    word_index: Int[Array, " tokens"], words: int, pooling: str
) -> Float[Array, "words tokens"]:
    """Weights that turn token rows into word rows: the "mean" of a word's pieces, its "first" or "last"."""
    owns = word_index == jnp.arange(words)[:, None]
    if pooling != "mean":
        neighbour = jnp.pad(owns, ((0, 0), (1, 1)))
        owns &= ~(neighbour[:, :-2] if pooling == "first" else neighbour[:, 2:])
    return owns / jnp.maximum(owns.sum(-1, keepdims=True), 1)


def word_attention(
    attention: Float[Array, "heads tokens tokens"],
    word_index: Int[Array, " tokens"],
    words: int,
    pooling: str = "mean",
) -> Float[Array, "heads words words"]:
    """Sum over each word's key pieces and pool its query pieces. Tokens of no word (-1) drop out."""
    keys = (word_index[:, None] == jnp.arange(words)).astype(attention.dtype)
    return pooling_matrix(word_index, words, pooling) @ (attention @ keys)


class EncoderAttention:
    """Attention from our encoder, run on packed rows."""

    def __init__(self, model: LoadedModel, pooling: str = "mean") -> None:
        self.layers, self.heads = model.config.layers, model.config.heads
        self._encoder = Encoder(model.config)
        self._params = jax.device_put(model.params, sharding())
        self._splitter = model.splitter
        self._pooling = pooling
        self._programs: dict[Any, Callable[..., Array]] = {}

    def fits(self, sentences: Sentences) -> list[bool]:
        return [len(ids) <= self._encoder.config.max_tokens for ids, _ in self._splitter.split(sentences)]

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        program = self._program(self._row_attention, tuple(heads))
        blocks = {index: row[:, words, words].copy() for index, row, words in self._run(program, sentences)}
        return [blocks[index] for index in range(len(sentences))]

    def hidden_distances(
        self,
        sentences: Sentences,
        in_chart: Sequence[Sequence[bool]],
        layers: Sequence[int],
        distance: Distance,
    ) -> list[np.ndarray]:
        """For each sentence, [layers, gaps]: distances between the states of neighbouring chart words."""
        program = self._program(self._row_distances, tuple(layers), distance)
        found = {
            index: row[:, words][:, :-1].copy()
            for index, row, words in self._run(program, sentences, in_chart)
        }
        return [found[index] for index in range(len(sentences))]

    def _row_attention(self, heads: Sequence[Head], output: Any, word_index: Array) -> Array:
        chosen = jnp.stack(choose_heads(output.attention, heads))
        return word_attention(chosen, word_index, len(word_index), self._pooling)

    def _row_distances(
        self, layers: Sequence[int], distance: Distance, output: Any, word_index: Array
    ) -> Array:
        pool = pooling_matrix(word_index, len(word_index) + 1, self._pooling)
        return jnp.stack([neighbour_distances(pool @ output.hidden[layer], distance) for layer in layers])

    def _program(self, read_row: Callable[..., Array], *choice: Any) -> Callable[..., Array]:
        def run(params: Any, ids: Array, positions: Array, segments: Array, word_index: Array) -> Array:
            output = self._encoder.apply({"params": params}, ids, positions, segments)
            return jax.vmap(partial(read_row, *choice))(output, word_index)

        return self._programs.setdefault(choice, jit_exact(run))

    def _run(
        self,
        program: Callable[..., Array],
        sentences: Sentences,
        keep: Sequence[Sequence[bool]] | None = None,
    ) -> Iterator[tuple[int, np.ndarray, slice]]:
        """Each sentence's index, its row's output, and where its words lie in that row."""
        split = self._splitter.split(sentences)
        if keep is not None:
            split = [_renumber(subwords, kept) for subwords, kept in zip(split, keep, strict=True)]
        longest = max((len(ids) for ids, _ in split), default=0)
        if longest > self._encoder.config.max_tokens:
            raise ZspError(
                f"a sentence has {longest} tokens; the model reads {self._encoder.config.max_tokens}"
            )
        launched = (
            (places, program(self._params, *jax.device_put(tuple(arrays), sharding("batch"))))
            for places, arrays in _packed_batches(split)
        )
        for places, output in one_ahead(launched):
            rows = np.asarray(output)
            for index, row, words in places:
                yield index, rows[row], words


class PrecomputedAttention:
    """Attention that you already hold: for each tuple of words, [layers, heads, words, words]."""

    def __init__(self, attention: Mapping[tuple[str, ...], np.ndarray]) -> None:
        if not attention:
            raise ZspError("no precomputed attention was given")
        self._attention = attention
        self.layers, self.heads = next(iter(attention.values())).shape[:2]

    def fits(self, sentences: Sentences) -> list[bool]:
        return [True] * len(sentences)

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        found = []
        for words in sentences:
            layers = self._attention.get(tuple(words))
            shape = (self.layers, self.heads, len(words), len(words))
            if layers is None or layers.shape != shape:
                raise ZspError(f"no precomputed attention of shape {shape} for: {' '.join(words)}")
            found.append(np.stack(choose_heads(list(layers), heads), dtype=np.float32))
        return found


def _renumber(subwords: Subwords, keep: Sequence[bool]) -> Subwords:
    rank = np.cumsum(keep) - 1
    index = [rank[word] if word != NO_WORD and keep[word] else NO_WORD for word in subwords.word_index]
    return Subwords(subwords.ids, index)


def _packed_batches(split: Sequence[Subwords]) -> Iterator[tuple[list[tuple[int, int, slice]], np.ndarray]]:
    """(sentence, row, word slots) of each sentence, and stacked ids, positions, segments and word slots."""
    devices = jax.local_device_count()
    for tokens, rows in fill_rows([len(ids) for ids, _ in split], ROW_SIZES).items():
        full = max(BATCH_TOKENS * batch_scale() // tokens, 1) * devices
        while rows:
            # Leftovers go a row a device: one more compiled shape, and no batch of mostly padding.
            size = full if len(rows) > full // 2 else devices
            batch, rows = rows[:size], rows[size:]
            arrays = np.zeros((4, size, tokens), np.int32)
            arrays[3] = NO_WORD
            places = []
            for row, indices in enumerate(batch):
                token = word = 0
                for segment, index in enumerate(indices, 1):
                    ids, word_index = map(np.array, split[index])
                    slots = np.where(word_index == NO_WORD, NO_WORD, word_index + word)
                    filled = (ids, np.arange(len(ids)), np.full(len(ids), segment), slots)
                    arrays[:, row, token : token + len(ids)] = filled
                    words = int(word_index.max()) + 1
                    places.append((index, row, slice(word, word + words)))
                    token, word = token + len(ids), word + words
            yield places, arrays
