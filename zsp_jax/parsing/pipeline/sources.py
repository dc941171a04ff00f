"""Where word-level attention and states come from: our encoder, or an adapter of your own."""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass
from functools import cache
from itertools import chain, groupby
from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.models.config import DType
from zsp_jax.models.encoder import EncoderOutput
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.models.local_devices import on_each_device, replicate, shard
from zsp_jax.models.runner import EncoderRunner
from zsp_jax.parsing.charts.pooling import pooling_matrix, sum_over_keys
from zsp_jax.parsing.marked import HasChartWords, chart_lengths
from zsp_jax.parsing.members import MEAN_HEAD, Head
from zsp_jax.parsing.pipeline.batches import Batch
from zsp_jax.parsing.preset import Pooling
from zsp_jax.tokens.rows import Packed, Rows, lay_out
from zsp_jax.tokens.subwords import NO_WORD, WordSplitter
from zsp_jax.tokens.tokenized import TokenizedSentences, tokenize

Sentences = Sequence[Sequence[str]]


class AttentionSource(Protocol):
    """All that the parser asks of a model."""

    layers: int
    heads: int

    def fits(self, sentences: Sentences) -> list[bool]:
        """Whether the model can read each sentence whole."""

    def attention(self, sentences: Sentences, heads: Sequence[Head]) -> list[np.ndarray]:
        """For each sentence, [heads, words, words]: how much each word attends to each other."""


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
            found.append(
                np.stack([head_of(layers[layer - 1], head) for layer, head in heads], dtype=np.float32)
            )
        return found


def head_of(layer: np.ndarray, head: int) -> np.ndarray:
    return layer.mean(0) if head == MEAN_HEAD else layer[head - 1]


class WordRows(NamedTuple):
    """A batch's features, word slot by word slot. A word's keys count from its own sentence's start."""

    attention: Float[Any, "rows slots heads slots"]
    states: tuple[Float[Any, "rows slots _width"], ...]


@dataclass(frozen=True)
class WordReadout:
    """What a preset reads of the encoder: these heads and these layers' states, pooled to chart words."""

    heads: tuple[Head, ...]
    layers: tuple[int, ...]
    pooling: Pooling

    def __call__(
        self,
        _: Params,
        output: EncoderOutput,
        word_index: Int[Array, "rows tokens"],
        word_slot: Int[Array, "rows tokens"],
    ) -> WordRows:
        return jax.vmap(self._read_row)(output, word_index, word_slot)

    def _read_row(self, output: Any, word_index: Array, word_slot: Array) -> Any:
        slots = len(word_slot)
        pool = pooling_matrix(word_slot, slots, self.pooling)
        by_key_word = sum_over_keys(self._choose_heads(output.attention, slots), word_index, slots)
        attention = jnp.einsum("wt,htk->whk", pool, by_key_word)
        return WordRows(
            attention, tuple(pool @ output.hidden[layer].astype(jnp.float32) for layer in self.layers)
        )

    def _choose_heads(self, attention: Sequence[Array], tokens: int) -> Float[Array, "heads tokens tokens"]:
        chosen = [jnp.zeros((0, tokens, tokens))]
        for layer, heads in groupby(self.heads, key=lambda head: head.layer):
            weights = attention[layer - 1].astype(jnp.float32)
            numbers = [head.head for head in heads]
            if numbers[0] == MEAN_HEAD:
                chosen.append(weights.mean(0, keepdims=True))
                numbers = numbers[1:]
            chosen.append(weights if len(numbers) == len(weights) else weights[np.array(numbers, int) - 1])
        return jnp.concatenate(chosen)


class EncoderSource:
    """Our encoder. What it gives stays on the device."""

    def __init__(self, model: LoadedModel, dtype: DType = "float32") -> None:
        self.layers, self.heads, self.width = model.config.layers, model.config.heads, model.config.width
        self.dtype, self.causal = dtype, model.config.causal
        self.given: LoadedModel | None = None  # if it came from the user's memory, not from its name
        self._max_tokens, self._splitter = model.config.max_tokens, model.splitter
        self._runner = EncoderRunner(model.config, {"encoder": model.params}, dtype)

    def with_random_weights(self) -> "EncoderSource":
        twin = copy(self)
        twin._runner = self._runner.with_random_weights()
        return twin

    def prepare(self, sentences: Sequence[HasChartWords]) -> "TokenizedWindow":
        return TokenizedWindow(
            self._runner, tokenize_chart_words(self._splitter, sentences), self._max_tokens
        )


class TokenizedWindow:
    def __init__(self, runner: EncoderRunner, tokenized: TokenizedSentences, max_tokens: int) -> None:
        self._runner, self._tokenized = runner, tokenized
        self.token_counts = tokenized.lengths
        self.fits = tokenized.lengths <= max_tokens

    def read(self, batch: Batch, readout: WordReadout) -> WordRows:
        sentences = self._tokenized.take(batch.sentences)
        packed = lay_out(sentences, batch.placement, (batch.mesh.size, batch.rows, batch.tokens))
        arrays = [*packed.rows, *word_places(sentences, packed, batch.first_slot)]
        features = None
        for first, height in batch.steps:
            step = [array[:, first : first + height].reshape(-1, batch.tokens) for array in arrays]
            part = self._runner.run(readout, batch.mesh, Rows(*step[:3]), *step[3:])
            if height == batch.rows:
                return part
            if features is None:
                features = _empty_rows(batch.mesh, batch.rows)(None, part)
            features = _write_rows(batch.mesh)(replicate(np.int32(first), batch.mesh), features, part)
        assert features is not None
        return features


class AdapterSource:
    """An adapter. Its NumPy attention is copied to the device, and from there takes the same way."""

    width = 0

    def __init__(self, adapter: AttentionSource) -> None:
        self.adapter, self.layers, self.heads = adapter, adapter.layers, adapter.heads
        self.causal = getattr(adapter, "causal", False)

    def prepare(self, sentences: Sequence[HasChartWords]) -> "AdaptedWindow":
        return AdaptedWindow(self.adapter, sentences)


class AdaptedWindow:
    def __init__(self, adapter: AttentionSource, sentences: Sequence[HasChartWords]) -> None:
        self._adapter, self._sentences = adapter, sentences
        self.token_counts = np.array(chart_lengths(sentences))
        self.fits = np.array(adapter.fits([sentence.words for sentence in sentences]), bool)

    def read(self, batch: Batch, readout: WordReadout) -> WordRows:
        sentences = [self._sentences[index] for index in batch.sentences]
        found = self._adapter.attention([sentence.words for sentence in sentences], list(readout.heads))
        rows = np.zeros(
            (batch.mesh.size * batch.rows, batch.tokens, len(readout.heads), batch.tokens), np.float32
        )
        places = zip(sentences, found, batch.placement.row, batch.first_slot, strict=True)
        for sentence, attention, row, slot in places:
            expected = (len(readout.heads), len(sentence.words), len(sentence.words))
            if np.shape(attention) != expected:
                raise ZspError(f"the adapter gave attention of shape {np.shape(attention)}, not {expected}")
            if not all(sentence.in_chart):
                attention = np.compress(sentence.in_chart, np.compress(sentence.in_chart, attention, 1), 2)
            length = attention.shape[1]
            rows[row, slot : slot + length, :, :length] = attention.swapaxes(0, 1)
        return WordRows(shard(rows, batch.mesh), ())


Source = EncoderSource | AdapterSource


def as_source(model: AttentionSource | LoadedModel | Source, dtype: DType = "float32") -> Source:
    if isinstance(model, LoadedModel):
        source = EncoderSource(model, dtype)
        source.given = model
        return source
    return model if isinstance(model, EncoderSource | AdapterSource) else AdapterSource(model)


def all_heads(source: AttentionSource | Source, layers: int | None = None) -> list[Head]:
    heads = []
    for layer in range(1, min(layers or source.layers, source.layers) + 1):
        heads += [Head(layer, head) for head in range(source.heads + 1)]
    return heads


def tokenize_chart_words(splitter: WordSplitter, sentences: Sequence[HasChartWords]) -> TokenizedSentences:
    """Each token is labelled with its word's index among the chart words, or `NO_WORD`."""
    tokenized = tokenize(splitter, [sentence.words for sentence in sentences])
    if all(all(sentence.in_chart) for sentence in sentences):
        return tokenized
    in_chart = np.fromiter(chain.from_iterable(sentence.in_chart for sentence in sentences), bool)
    sizes = np.array([len(sentence.words) for sentence in sentences])
    first_word = np.repeat(np.cumsum(sizes) - sizes, tokenized.lengths)
    word = first_word + tokenized.labels
    chart_words_before = np.cumsum(in_chart) - in_chart
    is_kept = (tokenized.labels != NO_WORD) & in_chart[word]
    labels = np.where(is_kept, chart_words_before[word] - chart_words_before[first_word], NO_WORD)
    return TokenizedSentences(tokenized.ids, labels.astype(np.int32), tokenized.lengths)


def word_places(
    sentences: TokenizedSentences, packed: Packed, first_slot: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each token of the rows: its word's index in its sentence, and that word's slot in the row."""
    word_index = sentences.labels
    word_slot = np.where(
        word_index == NO_WORD, NO_WORD, word_index + np.repeat(first_slot, sentences.lengths)
    )
    return packed.spread(word_index, NO_WORD), packed.spread(word_slot.astype(np.int32), NO_WORD)


@cache
def _empty_rows(mesh: Mesh, rows: int) -> Callable[..., WordRows]:
    def empty_rows(_: None, part: WordRows) -> WordRows:
        return jax.tree.map(lambda array: jnp.zeros((rows, *array.shape[1:]), array.dtype), part)

    return on_each_device(empty_rows, mesh)


@cache
def _write_rows(mesh: Mesh) -> Callable[..., WordRows]:
    def write_rows(first: Array, features: WordRows, part: WordRows) -> WordRows:
        return jax.tree.map(
            lambda old, new: jax.lax.dynamic_update_slice_in_dim(old, new, first, 0), features, part
        )

    return on_each_device(write_rows, mesh, donate=1)
