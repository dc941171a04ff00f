"""Decide where each sentence goes: into which batch, which row, and at which offset in it.

Inference and pretraining's template fill as few rows as they can (`fill_rows`). A fine-tuning step has a
fixed number of rows, so it balances them (`balance_rows`). `rows.lay_out` then makes the arrays.
"""

import heapq
import math
from bisect import bisect_left, insort
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from jaxtyping import Int


class Placement(NamedTuple):
    """Each sentence's row, and its first token's offset in that row."""

    row: Int[np.ndarray, " sentences"]
    offset: Int[np.ndarray, " sentences"]

    @classmethod
    def of(cls, rows: Sequence[Sequence[int]], lengths: Sequence[int]) -> "Placement":
        """Build a placement from the indices of the sentences in each row."""
        row_of, offset_of = [0] * len(lengths), [0] * len(lengths)
        for row, sentences in enumerate(rows):
            offset = 0
            for sentence in sentences:
                row_of[sentence], offset_of[sentence] = row, offset
                offset += lengths[sentence]
        return cls(np.array(row_of, int), np.array(offset_of, int))


def bucket(size: int, buckets: Sequence[int]) -> int:
    """Give the smallest of the ascending `buckets` that holds `size`; beyond them, a power of two."""
    index = bisect_left(buckets, size)
    return buckets[index] if index < len(buckets) else 1 << (size - 1).bit_length()


def round_up(size: float, multiple: int = 8) -> int:
    """Round a size up to a positive multiple."""
    return max(1, math.ceil(size / multiple)) * multiple


def grow_to_hold(needed: int, planned: int) -> int:
    """Give the planned size, or the rare larger one in steps of a quarter, each of which compiles anew."""
    while planned < needed:
        planned = round_up(planned * 1.25)
    return planned


def fill_rows(lengths: Sequence[int], row_sizes: Sequence[int]) -> dict[int, list[list[int]]]:
    """Best-fit-decreasing packing: for each row size in use, rows of indices into `lengths`.

    A new row is the smallest that holds its first sentence, so only long sentences pay for long rows.
    """
    rows: dict[int, list[list[int]]] = {}
    gaps: list[tuple[int, int, int]] = []  # (free tokens, row size, row number), ascending
    for index in sorted(range(len(lengths)), key=lengths.__getitem__, reverse=True):
        tightest = bisect_left(gaps, (lengths[index], 0, 0))
        if tightest < len(gaps):
            free, size, number = gaps.pop(tightest)
        else:
            free = size = bucket(lengths[index], row_sizes)
            number = len(rows.setdefault(size, []))
            rows[size].append([])
        rows[size][number].append(index)
        insort(gaps, (free - lengths[index], size, number))
    return rows


def balance_rows(lengths: Int[np.ndarray, " sentences"], rows: int) -> tuple[Placement, int]:
    """Longest first, each to the emptiest row. Also returns the longest row's length."""
    filled = [(0, row) for row in range(rows)]
    sizes = lengths.tolist()
    placed = [(0, 0)] * len(sizes)
    for sentence in np.argsort(-lengths, kind="stable").tolist():
        placed[sentence] = offset, row = filled[0]
        heapq.heapreplace(filled, (offset + sizes[sentence], row))
    offsets, chosen = np.array(placed, int).reshape(-1, 2).T
    return Placement(chosen, offsets), max(filled)[0]


def balanced_batches(
    lengths: Int[np.ndarray, " sentences"], batch_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Random batches that each draw one sentence from every band of lengths, and so match in tokens.

    Each batch lists its longest sentence first.
    """
    count = math.ceil(len(lengths) / batch_size)
    shuffled = rng.permutation(len(lengths))
    shortfall = lengths.max() - lengths[shuffled]
    narrow = shortfall.astype(np.min_scalar_type(shortfall.max()))  # NumPy sorts small types in linear time
    by_length = shuffled[np.argsort(narrow, kind="stable")]
    bands = np.pad(by_length, (0, -len(lengths) % count), constant_values=-1).reshape(-1, count)
    band_lengths = np.where(bands >= 0, lengths[bands], 0)

    # A band's longest sentence goes to the emptiest batch. A band of equal lengths leaves the batches'
    # order as it was, so it is dealt together with the next band that has different ones.
    uneven = np.flatnonzero(band_lengths[:, 0] != band_lengths[:, -1]).tolist()
    batches, tokens, first = np.empty((count, len(bands)), int), np.zeros(count, int), 0
    for last in [*uneven, len(bands) - 1]:
        emptiest = np.argsort(tokens, kind="stable")
        batches[emptiest, first : last + 1] = bands[first : last + 1].T
        tokens[emptiest] += band_lengths[last]
        first = last + 1
    return [batch[batch >= 0] for batch in rng.permutation(batches)]
