"""Run a function of one sentence over many: bucketed by length, jitted, sharded over local devices."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, TypeVar

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from zsp_jax.tokens.packing import bucket

T = TypeVar("T")

WORD_BUCKETS = (8, 16, 24, 32, 48, 64, 96, 128, 256, 512)


def sharding(*axes: str) -> NamedSharding:
    """With "batch", the first axis is spread over this host's devices; with nothing, each has a copy."""
    return NamedSharding(Mesh(np.array(jax.local_devices()), ("batch",)), PartitionSpec(*axes))


def batch_scale() -> int:
    """A CPU is fastest on batches that fit its caches, and an accelerator on far larger ones."""
    return 1 if jax.default_backend() == "cpu" else 8


def jit_exact(function: Callable[..., T]) -> Callable[..., T]:
    """jit with full float32 products, unless JAX is told otherwise: near-ties flip trees."""

    def exact(*args: Any) -> T:
        with jax.default_matmul_precision(jax.default_matmul_precision.value or "float32"):
            return function(*args)

    return jax.jit(exact)


def one_ahead(results: Iterable[T]) -> Iterator[T]:
    """Hold each result back until the next is dispatched, so that host and device work overlap."""
    waiting: deque[T] = deque()
    for result in results:
        waiting.append(result)
        if len(waiting) > 1:
            yield waiting.popleft()
    yield from waiting


class SentenceProgram:
    """`function(*shared, length, *arrays)` of one padded sentence, compiled once for each length bucket.

    `charts` says how many charts a sentence needs, which sets the batch size. `then(length, result)` is
    a second step, compiled apart. That, and passing `shared` arrays as data, lets presets share programs.
    """

    def __init__(
        self,
        function: Callable[..., Any],
        charts: int,
        then: Callable[..., Any] | None = None,
        shared: Sequence[np.ndarray] = (),
    ) -> None:
        run = jit_exact(lambda shared, *batch: jax.vmap(partial(function, *shared))(*batch))
        self._run = partial(run, shared)
        self._then = jit_exact(jax.vmap(then)) if then else lambda _, result: result
        self._charts = charts

    def __call__(self, lengths: Sequence[int], *columns: Sequence[np.ndarray]) -> list[Any]:
        """Each sentence's result, still padded, in input order."""
        results: list[Any] = [None] * len(lengths)
        for indices, output in one_ahead(self._dispatch(lengths, columns)):
            leaves, structure = jax.tree.flatten(jax.device_get(output))
            for row, index in enumerate(indices):
                results[index] = jax.tree.unflatten(structure, [leaf[row] for leaf in leaves])
        return results

    def _dispatch(
        self, lengths: Sequence[int], columns: Sequence[Sequence[np.ndarray]]
    ) -> Iterator[tuple[list[int], Any]]:
        groups = defaultdict(list)
        for index, length in enumerate(lengths):
            groups[bucket(length, WORD_BUCKETS)].append(index)
        for words, group in groups.items():
            per_device = min(max(2**18 // (self._charts * words**2), 1), 32) * batch_scale()
            size = per_device * jax.local_device_count()
            for first in range(0, len(group), size):
                indices = group[first : first + size]
                batch = [np.array([lengths[index] for index in indices] + [0] * (size - len(indices)))]
                for column in columns:
                    # Every axis but the first is as long as the sentence, give or take a fixed amount.
                    arrays = [column[index] for index in indices]
                    growth = words - lengths[indices[0]]
                    channels, *rest = arrays[0].shape
                    batch.append(_stack(arrays, (size, channels, *(axis + growth for axis in rest))))
                placed = jax.device_put(batch, sharding("batch"))
                yield indices, self._then(placed[0], self._run(*placed))


def _stack(arrays: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    stacked = np.zeros(shape, arrays[0].dtype)
    for row, array in zip(stacked, arrays, strict=False):
        row[tuple(map(slice, array.shape))] = array
    return stacked
