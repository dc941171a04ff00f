"""Batches of a fixed number of sentences in one fixed shape, with almost no padding.

Sentences are dealt into batches of nearly equal size in tokens, and each batch into rows of nearly
equal length. One shape then fits every step, and the step is compiled once.
"""

import heapq
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.training.sentences import NO_LABEL, Sentences


class Rows(NamedTuple):
    """The encoder's input. Positions restart in each sentence, and segment 0 is padding."""

    ids: Int[Any, "*shards rows tokens"]
    positions: Int[Any, "*shards rows tokens"]
    segments: Int[Any, "*shards rows tokens"]


class Targets(NamedTuple):
    """The tokens that have a label, by their index in a shard's flattened rows. `NO_LABEL` pads."""

    places: Int[Any, "*shards targets"]
    labels: Int[Any, "*shards targets"]


def deal(
    lengths: Int[np.ndarray, " sentences"], batch_size: int, rng: np.random.Generator
) -> list[np.ndarray]:
    """Random batches that each draw one sentence from every band of lengths, and so match in tokens."""
    count = math.ceil(len(lengths) / batch_size)
    shuffled = rng.permutation(len(lengths))
    by_length = shuffled[np.argsort(-lengths[shuffled], kind="stable")]
    batches = np.full((count, batch_size), -1)
    tokens = np.zeros(count, int)
    for band, start in enumerate(range(0, len(lengths), count)):
        sentences = by_length[start : start + count]
        emptiest = np.argsort(tokens, kind="stable")[: len(sentences)]
        batches[emptiest, band] = sentences
        tokens[emptiest] += lengths[sentences]
    return [batch[batch >= 0] for batch in rng.permutation(batches)]


def fit(needed: int, planned: int) -> int:
    """The planned size, or the rare larger one in steps of a quarter, each of which compiles anew."""
    while planned < needed:
        planned = round_up(planned * 1.25)
    return planned


def round_up(size: float, multiple: int = 8) -> int:
    return max(1, math.ceil(size / multiple)) * multiple


class Shape(NamedTuple):
    shards: int  # devices times microbatches
    rows: int  # in each shard
    tokens: int  # in each row

    @classmethod
    def plan(cls, batches: Sequence[np.ndarray], shards: int, row_tokens: int, multiple: int = 4) -> "Shape":
        """The tightest shape, with rows of about `row_tokens`, for batches with these sentence lengths."""
        total = max(int(lengths.sum()) for lengths in batches)
        most = max(1, round(total / shards / row_tokens))
        shapes = []
        for rows in range(most, max(0, most - 3), -1):
            longest = max(_assign(lengths, shards * rows)[2] for lengths in batches)
            shapes.append(cls(shards, rows, round_up(longest, multiple)))
        return min(shapes, key=lambda shape: shape.rows * shape.tokens)


class Packed(NamedTuple):
    rows: Rows
    places: Int[np.ndarray, " tokens"]  # where each of the sentences' tokens went, in the flattened rows

    def targets(self, chosen: Bool[np.ndarray, " tokens"], labels: np.ndarray, planned: int) -> Targets:
        """Gather the chosen tokens of each shard, so that a classifier runs on those alone."""
        shards = len(self.rows.ids)
        order = np.argsort(self.places[chosen])
        shard, index = np.divmod(self.places[chosen][order], self.rows.ids[0].size)
        slot = np.arange(len(shard)) - np.searchsorted(shard, shard)
        size = (shards, fit(int(slot.max(initial=0)) + 1, planned))
        targets = Targets(np.zeros(size, np.int32), np.full(size, NO_LABEL, np.int32))
        targets.places[shard, slot] = index
        targets.labels[shard, slot] = labels[chosen][order]
        return targets


def pack(sentences: Sentences, shape: Shape) -> Packed:
    row, offset, longest = _assign(sentences.lengths, shape.shards * shape.rows)
    tokens = fit(longest, shape.tokens)
    row = row % shape.shards * shape.rows + row // shape.shards  # spread the long sentences over the shards
    return lay_out(sentences, row, offset, shape._replace(tokens=tokens))


def lay_out(sentences: Sentences, row: np.ndarray, offset: np.ndarray, shape: Shape) -> Packed:
    """Put each sentence at its offset in its row. Rows are numbered through all shards."""
    positions = sentences.positions()
    places = np.repeat(row * shape.tokens + offset, sentences.lengths) + positions
    segments = np.repeat(np.arange(1, len(sentences) + 1), sentences.lengths)
    arrays = np.zeros((3, math.prod(shape)), np.int32)
    arrays[:, places] = sentences.ids, positions, segments
    return Packed(Rows(*arrays.reshape(3, *shape)), places)


def _assign(lengths: np.ndarray, rows: int) -> tuple[np.ndarray, np.ndarray, int]:
    """Longest first, each to the emptiest row: (rows, offsets in them, the longest row's length)."""
    filled = [(0, row) for row in range(rows)]
    sizes = lengths.tolist()
    placed = [(0, 0)] * len(sizes)
    for sentence in np.argsort(-lengths, kind="stable").tolist():
        placed[sentence] = offset, row = filled[0]
        heapq.heapreplace(filled, (offset + sizes[sentence], row))
    offsets, chosen = np.array(placed, int).reshape(-1, 2).T
    return chosen, offsets, max(filled)[0]
