"""Divide a window of sentences into batches of packed rows that fit the devices' memory."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import jax
import numpy as np
from jax.sharding import Mesh
from jaxtyping import Int

from zsp_jax.models.local_devices import batch_tokens, local_mesh, on_accelerator
from zsp_jax.tokens.packing import Placement, fill_rows

WORD_BUCKETS = (8, 16, 24, 32, 48, 64, 96, 128, 256, 512)

_STEPS_IN_A_BATCH = 16
_SMALL_STEP = 8  # a batch's last few rows go in steps this many times smaller
_ROWS_WORTH_A_DEVICE = 2


@dataclass(frozen=True)
class Budget:
    """How much one device takes on at once."""

    row_sizes: tuple[int, ...]
    step_tokens: int  # in a call of the encoder
    feature_bytes: int  # of the attention and states that wait for their charts
    chart_cells: int  # in a call of a chart program
    chart_sentences: int
    window_sentences: int  # are read and packed together

    @classmethod
    def here(cls) -> "Budget":
        if not on_accelerator():
            return cls((64, 128, 256, 512), batch_tokens(), 2**27, 2**18, 32, 1024)
        memory = (jax.local_devices()[0].memory_stats() or {}).get("bytes_limit", 2**34)
        # A power of two, so that a device's programs are found again in the compilation cache.
        feature_bytes = 2 ** int(math.log2(memory / 8))
        return cls((128, 256, 512), batch_tokens(), feature_bytes, feature_bytes // 128, 512, 4096)

    def halved(self) -> "Budget":
        sizes = (self.step_tokens, self.feature_bytes, self.chart_cells, self.chart_sentences)
        step_tokens, feature_bytes, chart_cells, chart_sentences = (max(size // 2, 1) for size in sizes)
        return Budget(
            self.row_sizes, step_tokens, feature_bytes, chart_cells, chart_sentences, self.window_sentences
        )

    def sentences_at_once(self, charts: int, words: int) -> int:
        """For a program that holds `charts` charts of each sentence."""
        return min(max(self.chart_cells // (max(charts, 1) * words**2), 1), self.chart_sentences)


class Batch(NamedTuple):
    """Rows of one length. Each device has room for `rows` of them, and fills its first few."""

    mesh: Mesh
    rows: int
    tokens: int  # in a row. A row has as many word slots, which its sentences' chart words fill from the left
    steps: list[tuple[int, int]]  # each call of the encoder: its first row on each device, and how many
    sentences: Int[np.ndarray, " sentences"]  # indices into the window
    placement: Placement  # with rows numbered through all devices
    first_slot: Int[np.ndarray, " sentences"]  # of each sentence's words, in its row


def plan_batches(
    token_counts: Sequence[int], chart_lengths: Sequence[int], heads: int, state_width: int, budget: Budget
) -> Iterator[Batch]:
    """Each word keeps its attention in `heads` heads, and `state_width` numbers of hidden states."""
    for tokens, rows in fill_rows(token_counts, budget.row_sizes).items():
        by_token, by_word = Placement.of(rows, token_counts), Placement.of(rows, chart_lengths)
        affordable = max(budget.feature_bytes // (4 * tokens * (heads * tokens + state_width)), 1)
        large = min(max(budget.step_tokens // tokens, 1), affordable)
        small = large // _SMALL_STEP if large % _SMALL_STEP == 0 else 1
        most = large * min(affordable // large, _STEPS_IN_A_BATCH)

        done = 0
        while done < len(rows):
            mesh = local_mesh(spread=len(rows) - done >= _ROWS_WORTH_A_DEVICE * jax.local_device_count())
            taken = rows[done : done + most * mesh.size]
            steps = _plan_steps(-(-len(taken) // mesh.size), large, small)
            capacity = steps[0][1] if len(steps) == 1 else most
            sentences = np.concatenate(taken)
            # Rows are dealt in turn, so that every device gets its share of each length of sentence.
            local_row, device = np.divmod(by_token.row[sentences] - done, mesh.size)
            placement = Placement(device * capacity + local_row, by_token.offset[sentences])
            yield Batch(mesh, capacity, tokens, steps, sentences, placement, by_word.offset[sentences])
            done += len(taken)


def _plan_steps(rows: int, large: int, small: int) -> list[tuple[int, int]]:
    """Two heights, so two compiled programs, and no step of mostly padding."""
    steps, first = [], 0
    while first < rows:
        starts_a_block = first % large == 0
        height = large if starts_a_block and rows - first > 3 * large // 4 else small
        steps.append((first, height))
        first += height
    return steps
