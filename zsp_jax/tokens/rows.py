"""Packed rows: the one layout in which the encoder reads sentences, in training and in inference."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.tokens.packing import Placement, balance_rows, grow_to_hold, round_up
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences


class Rows(NamedTuple):
    """The encoder's input. Positions restart in each sentence, and segment 0 is padding."""

    ids: Int[Any, "*shards rows tokens"]
    positions: Int[Any, "*shards rows tokens"]
    segments: Int[Any, "*shards rows tokens"]


class Targets(NamedTuple):
    """The tokens that have a label, by their index in a shard's flattened rows. `NO_LABEL` pads."""

    places: Int[Any, "*shards targets"]
    labels: Int[Any, "*shards targets"]


class RowShape(NamedTuple):
    """The shape of a batch of packed rows."""

    shards: int  # devices times microbatches
    rows: int  # in each shard
    tokens: int  # in each row

    @classmethod
    def plan(
        cls, batches: Sequence[np.ndarray], shards: int, row_tokens: int, multiple: int = 4
    ) -> "RowShape":
        """The tightest shape, with rows of about `row_tokens`, for batches with these sentence lengths."""
        total = max(int(lengths.sum()) for lengths in batches)
        most = max(1, round(total / shards / row_tokens))
        shapes = []
        # A row or two more may be what brings the rows within a large multiple.
        extra = 2 if multiple >= row_tokens else 0
        for rows in range(most + extra, max(0, most - 3), -1):
            longest = max(balance_rows(lengths, shards * rows)[1] for lengths in batches)
            shapes.append(cls(shards, rows, round_up(longest, multiple)))
        return min(shapes, key=lambda shape: shape.rows * shape.tokens)


class Packed(NamedTuple):
    """Sentences packed into rows, with the place of each of their tokens."""

    rows: Rows
    places: Int[np.ndarray, " tokens"]  # where each of the sentences' tokens went, in the flattened rows

    def spread(self, values: np.ndarray, padding: int = 0) -> np.ndarray:
        """Lay out a value for each of the sentences' tokens as the rows are laid out."""
        laid_out = np.full((self.rows.ids.size, *values.shape[1:]), padding, values.dtype)
        laid_out[self.places] = values
        return laid_out.reshape(*self.rows.ids.shape, *values.shape[1:])

    def targets(self, chosen: Bool[np.ndarray, " tokens"], labels: np.ndarray, planned: int) -> Targets:
        """Gather the chosen tokens of each shard, so that a classifier runs on those alone."""
        shards = len(self.rows.ids)
        order = np.argsort(self.places[chosen])
        shard, index = np.divmod(self.places[chosen][order], self.rows.ids[0].size)
        slot = np.arange(len(shard)) - np.searchsorted(shard, shard)
        size = (shards, grow_to_hold(int(slot.max(initial=0)) + 1, planned))
        targets = Targets(np.zeros(size, np.int32), np.full(size, NO_LABEL, np.int32))
        targets.places[shard, slot] = index
        targets.labels[shard, slot] = labels[chosen][order]
        return targets


def lay_out(sentences: TokenizedSentences, placement: Placement, shape: tuple[int, ...]) -> Packed:
    """Rows of `shape`, which ends in their length. `placement` numbers the rows through all shards."""
    positions = sentences.positions()
    places = np.repeat(placement.row * shape[-1] + placement.offset, sentences.lengths) + positions
    segments = np.repeat(np.arange(1, len(sentences) + 1), sentences.lengths)
    arrays = np.zeros((3, math.prod(shape)), np.int32)
    arrays[:, places] = sentences.ids, positions, segments
    return Packed(Rows(*arrays.reshape(3, *shape)), places)


def pack(sentences: TokenizedSentences, shape: RowShape) -> Packed:
    """Pack a training batch in the planned shape, or in longer rows if it does not fit."""
    (row, offset), longest = balance_rows(sentences.lengths, shape.shards * shape.rows)
    row = row % shape.shards * shape.rows + row // shape.shards  # spread the long sentences over the shards
    return lay_out(
        sentences, Placement(row, offset), shape._replace(tokens=grow_to_hold(longest, shape.tokens))
    )
