"""A fixed place for every sentence of a training batch, so that one shape serves a whole run.

The places are packed once, for the greatest length that each rank has in any batch. A batch's longest
sentence then always goes to place 0, the next to place 1, and so on. No step has any packing to do, and
a host knows which sentences are its own without looking at the others.
"""

import math
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from zsp_jax.tokens.packing import Placement, fill_rows, round_up
from zsp_jax.tokens.rows import RowShape


class Template(NamedTuple):
    """A fixed packing of rows, with a place for a batch's longest sentence, its second, and so on."""

    room: Int[np.ndarray, " places"]  # the tokens that each place holds, descending
    placement: Placement  # rows are numbered through all shards
    shape: RowShape

    @classmethod
    def packed(
        cls, room: Int[np.ndarray, " places"], shards: int, row_tokens: int, multiple: int
    ) -> "Template":
        """Make the smallest template with rows of about `row_tokens`, in whole `multiple`s of tokens."""
        shortest = round_up(max(room[0], min(0.75 * row_tokens, room.sum() / shards)), multiple)
        longest = max(shortest, int(1.25 * row_tokens))
        candidates = [cls.pinned(room, shards, tokens) for tokens in range(shortest, longest + 1, multiple)]
        return min(candidates, key=lambda template: template.shape.rows * template.shape.tokens)

    @classmethod
    def pinned(cls, room: Int[np.ndarray, " places"], shards: int, tokens: int, rows: int = 0) -> "Template":
        """Pack into rows of exactly `tokens`: as few as will do, but at least `rows` in each shard."""
        filled = fill_rows(room.tolist(), [tokens])[tokens]
        return cls._of(room, filled + [[]] * (rows * shards - len(filled)), shards, tokens)

    @classmethod
    def unpacked(cls, room: Int[np.ndarray, " places"], shards: int, multiple: int) -> "Template":
        """Make a template with a row for each sentence."""
        return cls._of(room, [[place] for place in range(len(room))], shards, round_up(room[0], multiple))

    @classmethod
    def _of(cls, room: np.ndarray, rows: list[list[int]], shards: int, tokens: int) -> "Template":
        shape = RowShape(shards, math.ceil(len(rows) / shards), tokens)
        row, offset = Placement.of(rows, room.tolist())
        dealt = row % shards * shape.rows + row // shards  # so that each shard gets long and short sentences
        return cls(room, Placement(dealt, offset), shape)

    @property
    def shard(self) -> Int[np.ndarray, " places"]:
        """The shard that each place is in."""
        return self.placement.row // self.shape.rows

    def holds(self, lengths: Int[np.ndarray, " sentences"]) -> bool:
        """Say whether sentences of these lengths, longest first, fit their places."""
        return bool((lengths <= self.room[: len(lengths)]).all())

    def share(self, shards: range, sentences: int) -> tuple[Int[np.ndarray, " own"], Placement]:
        """Find which of a batch's sentences fall to `shards`, and where they go in those shards' rows."""
        shard = self.shard[:sentences]
        own = np.flatnonzero((shards.start <= shard) & (shard < shards.stop))
        row = self.placement.row[own] - shards.start * self.shape.rows
        return own, Placement(row, self.placement.offset[own])

    def fullest(self, amounts: Int[np.ndarray, " sentences"]) -> int:
        """Sum the sentences' `amounts` in each shard, and give the largest sum."""
        return int(np.bincount(self.shard[: len(amounts)], amounts).max(initial=0))
