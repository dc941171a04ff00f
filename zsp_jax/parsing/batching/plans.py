"""Decide which sentences share each call of the device, within its memory and in few shapes."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Int

from zsp_jax.models.local_devices import batch_tokens, on_accelerator
from zsp_jax.parsing.inputs.batch import WORD_BUCKETS
from zsp_jax.tokens.packing import Placement, bucket, fill_rows

NO_SENTENCE = -1

Heights = Callable[[int], tuple[int, int]]  # from a row's size, as `Budget.heights`

_SHORT_ROWS = (16, 32)  # only for a request that fits in one


@dataclass(frozen=True)
class Budget:
    """The limits on the size of one device's calls: rows, tokens, bytes of features and chart cells."""

    row_sizes: tuple[int, ...]
    word_buckets: tuple[int, ...]
    batch_tokens: int  # in a call of the encoder
    feature_bytes: int  # of the attention and states that it gives
    chart_cells: int  # in a call of a function of sentences
    chart_sentences: int
    chunk_sentences: int  # are read and packed together

    @classmethod
    def here(cls) -> "Budget":
        """Choose this host's limits. A CPU gains from little padding, and an accelerator from large calls."""
        if not on_accelerator():
            return cls((64, 128, 256, 512), WORD_BUCKETS, batch_tokens(), 2**27, 2**18, 8, 1024)
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**34)
        feature_bytes = _power_of_two(memory / 8)  # so that programs are found in the compilation cache
        words = (16, 32, 64, 128, 256, 512)
        return cls((128, 256, 512), words, batch_tokens(), feature_bytes, feature_bytes // 128, 256, 4096)

    def halved(self) -> "Budget":
        """Halve every limit that bounds device memory, to retry after running out of it."""
        names = ("batch_tokens", "feature_bytes", "chart_cells", "chart_sentences")
        halves: dict[str, Any] = {name: max(getattr(self, name) // 2, 1) for name in names}
        return replace(self, **halves)

    def heights(self, tokens: int, heads: int, state_width: int) -> tuple[int, int]:
        """Give the rows in a full batch, and in the smaller batches that take the last few rows."""
        affordable = self.feature_bytes / (4 * tokens * (heads * tokens + state_width))
        full = _power_of_two(min(self.batch_tokens / tokens, affordable))
        return full, max(full // 8, 1)

    def sentences_at_once(self, charts: int, words: int) -> int:
        """Give the sentences in a call of a function that holds `charts` charts of each."""
        return _power_of_two(min(self.chart_cells / (max(charts, 1) * words**2), self.chart_sentences))


class BatchPlan(NamedTuple):
    """One call of the encoder. A small one has one row on one device, and its sentences follow singly."""

    shape: tuple[int, int, int]  # devices, rows on each, tokens
    sentences: Int[np.ndarray, " sentences"]  # indices into the chunk
    placement: Placement  # with rows numbered through all devices
    is_small: bool


def plan_batches(token_counts: Sequence[int], budget: Budget, heights: Heights) -> Iterator[BatchPlan]:
    """Pack sentences into rows, and divide the rows into batches of two heights for each row size."""
    sizes, devices = budget.row_sizes, jax.local_device_count()
    is_one_row = len(token_counts) == 1 or sum(token_counts) <= sizes[0]
    if is_one_row:
        sizes = (bucket(sum(token_counts), _SHORT_ROWS + sizes),)
    for tokens, rows in fill_rows(token_counts, sizes).items():
        is_small = is_one_row or len(rows) < devices
        shards = 1 if is_small else devices
        full, short = (1, 1) if is_small else heights(tokens)
        placement, done = Placement.of(rows, token_counts), 0
        while done < len(rows):
            height = full if len(rows) - done > 3 * full * shards // 4 else short
            sentences = np.concatenate(rows[done : done + height * shards])
            # Rows are dealt in turn, so that every device gets its share of each length of sentence.
            local_row, device = np.divmod(placement.row[sentences] - done, shards)
            places = Placement(device * height + local_row, placement.offset[sentences])
            yield BatchPlan((shards, height, tokens), sentences, places, is_small)
            done += height * shards


def every_shape(max_tokens: int, budget: Budget, heights: Heights) -> Iterator[BatchPlan]:
    """Yield an empty batch in each shape that `plan_batches` can choose for a model with this window."""
    none = np.zeros(0, int)
    for tokens in sorted(
        {
            bucket(size, _SHORT_ROWS + budget.row_sizes)
            for size in range(1, max(max_tokens, budget.row_sizes[0]) + 1)
        }
    ):
        yield BatchPlan((1, 1, tokens), none, Placement(none, none), is_small=True)
        for height in set(heights(tokens)) if tokens not in _SHORT_ROWS else ():
            yield BatchPlan((jax.local_device_count(), height, tokens), none, Placement(none, none), False)


def plan_calls(
    lengths: np.ndarray, device: np.ndarray, devices: int, budget: Budget, at_once: Callable[[int], int]
) -> Iterator[tuple[int, np.ndarray]]:
    """Yield each call's padded length and sentences: the longest that wait on each device, in turn."""
    longest_first = np.argsort(-lengths, kind="stable")
    queues = [longest_first[device[longest_first] == number] for number in range(devices)]
    while heads := [lengths[queue[0]] for queue in queues if len(queue)]:
        words = bucket(int(max(heads)), budget.word_buckets)
        chosen = np.full((devices, at_once(words)), NO_SENTENCE)
        for number, row in enumerate(chosen):
            taken, queues[number] = queues[number][: len(row)], queues[number][len(row) :]
            row[: len(taken)] = taken
        yield words, chosen.ravel()


def _power_of_two(most: float) -> int:
    return 2 ** max(int(math.log2(most)), 0)
