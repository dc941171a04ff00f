"""Run a function of one sentence over many: padded to a bucket, jitted, and sharded over local devices."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Int

from zsp_jax.models.local_devices import local_mesh, on_each_device, one_ahead, replicate, shard
from zsp_jax.parsing.pipeline.batches import WORD_BUCKETS, Budget
from zsp_jax.tokens.packing import bucket

NO_SENTENCE = -1


class Chunk(NamedTuple):
    """One call's output, with the index of the sentence in each of its rows, or `NO_SENTENCE`."""

    sentences: Int[np.ndarray, " rows"]
    output: Any


class SentenceProgram:
    """`function(*shared, length, *inputs)` of one padded sentence, compiled once for each length bucket.

    `charts` says how many charts a sentence needs, which sets the batch size. `shared` arrays are passed
    as data, so that presets which differ only in their weights share compiled programs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        charts: int,
        shared: Sequence[Any] = (),
        buckets: Sequence[int] = WORD_BUCKETS,
    ) -> None:
        self.charts = charts
        self._function, self._shared = function, tuple(shared)
        self._buckets = buckets
        self._compiled: dict[Mesh, Callable[..., Any]] = {}
        self._placed: dict[Mesh, Any] = {}

    def with_shared(self, shared: Sequence[Any]) -> "SentenceProgram":
        """The same compiled programs, with other shared arrays."""
        other = copy(self)
        other._shared, other._placed = tuple(shared), {}
        return other

    def start(self, mesh: Mesh, lengths: Any, *inputs: Any) -> Any:
        """Start one batch, whose arrays are already divided among the devices. The result stays there."""
        if mesh not in self._compiled:
            self._compiled[mesh] = on_each_device(self._on_batch, mesh)
        if mesh not in self._placed:
            self._placed[mesh] = replicate(self._shared, mesh)
        return self._compiled[mesh](self._placed[mesh], lengths, *inputs)

    def __call__(self, lengths: Sequence[int], *columns: Sequence[np.ndarray]) -> list[Any]:
        """For inputs that are on the host: each sentence's result, still padded, in input order."""
        chunks = one_ahead(self._start_all(np.array(lengths), columns))
        return by_sentence(map(jax.device_get, chunks), len(lengths))

    def _on_batch(self, shared: Sequence[Any], *batch: Any) -> Any:
        return jax.vmap(lambda *sentence: self._function(*shared, *sentence))(*batch)

    def _start_all(self, lengths: np.ndarray, columns: Sequence[Sequence[np.ndarray]]) -> Iterator[Chunk]:
        mesh, budget = local_mesh(), Budget.here()
        for words, group in by_bucket(lengths, self._buckets):
            height = budget.sentences_at_once(self.charts, words)
            for places in deal_out(np.arange(len(group)) % mesh.size, mesh.size, height):
                chosen = pick(group, places, NO_SENTENCE)
                inputs = [stack_padded(column, chosen, words - lengths[chosen[0]]) for column in columns]
                batch = shard([pick(lengths, chosen, 0), *inputs], mesh)
                yield Chunk(chosen, self.start(mesh, *batch))


def by_bucket(
    lengths: Int[np.ndarray, " sentences"], buckets: Sequence[int] = WORD_BUCKETS
) -> Iterator[tuple[int, np.ndarray]]:
    """Each padded length in use, with the indices of its sentences."""
    distinct, inverse = np.unique(lengths, return_inverse=True)
    padded = np.array([bucket(length, buckets) for length in distinct.tolist()])[inverse]
    for words in np.unique(padded).tolist():
        yield words, np.flatnonzero(padded == words)


def deal_out(
    device: Int[np.ndarray, " sentences"], devices: int, height: int
) -> Int[np.ndarray, "calls rows"]:
    """For each call, the indices of `height` sentences of each device in turn, padded with `NO_SENTENCE`."""
    calls = -(-np.bincount(device).max() // height)
    places = np.full((devices, calls * height), NO_SENTENCE)
    for number in range(devices):
        own = np.flatnonzero(device == number)
        places[number, : len(own)] = own
    return places.reshape(devices, calls, height).swapaxes(0, 1).reshape(calls, -1)


def pick(values: np.ndarray, places: np.ndarray, padding: int) -> np.ndarray:
    return np.where(places == NO_SENTENCE, padding, values[places]).astype(np.int32)


def stack_padded(column: Sequence[np.ndarray], chosen: np.ndarray, growth: int) -> np.ndarray:
    """Every axis but the first grows with the sentence: the first chosen one's by `growth`."""
    first = column[chosen[0]]
    stacked = np.zeros((len(chosen), len(first), *(axis + growth for axis in first.shape[1:])), first.dtype)
    for row, index in enumerate(chosen.tolist()):
        if index != NO_SENTENCE:
            stacked[row][tuple(map(slice, column[index].shape))] = column[index]
    return stacked


def by_sentence(chunks: Iterable[Chunk], count: int) -> list[Any]:
    """From chunks on the host, each sentence's part of the output, in order."""
    results: list[Any] = [None] * count
    for sentences, output in chunks:
        leaves, structure = jax.tree.flatten(output)
        for row, index in enumerate(sentences.tolist()):
            if index != NO_SENTENCE:
                results[index] = jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
    return results
