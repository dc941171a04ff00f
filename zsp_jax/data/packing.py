"""Fit sentences of many lengths into a few fixed shapes."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence


def bucket(size: int, buckets: Sequence[int]) -> int:
    """The smallest of the ascending `buckets` that holds `size`; beyond them, a power of two."""
    index = bisect_left(buckets, size)
    return buckets[index] if index < len(buckets) else 1 << (size - 1).bit_length()


def pack(lengths: Sequence[int], row_sizes: Sequence[int]) -> dict[int, list[list[int]]]:
    """Best-fit-decreasing packing: for each row size in use, rows of indices into `lengths`.

    A new row is the smallest that holds its first sentence, so only long sentences pay for long rows.
    """
    rows: dict[int, list[list[int]]] = defaultdict(list)
    gaps: list[tuple[int, int, int]] = []  # (free tokens, row size, row number), ascending
    for index in sorted(range(len(lengths)), key=lambda index: -lengths[index]):
        tightest = bisect_left(gaps, (lengths[index], 0, 0))
        if tightest < len(gaps):
            free, size, number = gaps.pop(tightest)
        else:
            free = size = bucket(lengths[index], row_sizes)
            number = len(rows[size])
            rows[size].append([])
        rows[size][number].append(index)
        insort(gaps, (free - lengths[index], size, number))
    return dict(rows)
