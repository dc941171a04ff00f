"""Which sentences each step of pretraining takes. In a corpus of documents, read "document" for "sentence".

An epoch is divided into windows of up to 64 steps. A window's sentences are read together and dealt into
batches that match in tokens. All of this depends on nothing but the seed, the batch size and the corpora.
"""

import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from jaxtyping import Int

from zsp_jax.pretraining.corpus.records import RECORD_SENTENCES
from zsp_jax.tokens.packing import balanced_batches

RECORD_ORDER, BATCHING, MASKING = range(3)  # keep the random streams apart
CHANCE_OF_A_SECOND_SHAPE = 0.01  # at most, in a whole run

_EPOCHS_FORESEEN = 1000
_WINDOW_STEPS, _FEWEST_WINDOW_STEPS = RECORD_SENTENCES, 8
_WINDOW_TOKENS = 1 << 25  # large batches get windows of fewer steps, which take less memory


class Window(NamedTuple):
    """A stretch of one epoch's sentences, which are sorted into batches together."""

    epoch: int
    number: int  # within the epoch


class Order(ABC):
    """The order in which a run reads its sentences.

    For corpora of `sizes` that lie end to end, from each of which an epoch takes `draws` sentences.

    A corpus is read round and round: an epoch goes on where the last one stopped.
    """

    _first_steps: Sequence[int]  # of an epoch's windows

    def __init__(self, sizes: Sequence[int], draws: Sequence[int], batch_size: int, seed: int) -> None:
        self._sizes, self._draws = np.array(sizes), np.array(draws)
        self._batch_size, self._seed = batch_size, seed
        self._total = sum(draws)
        self.steps_per_epoch = math.ceil(self._total / batch_size)

    def locate(self, step: int) -> tuple[Window, int]:
        """Return a step's window, and its batch's place in that. Steps count from 0."""
        epoch, within = divmod(step, self.steps_per_epoch)
        number = bisect_right(self._first_steps, within) - 1
        return Window(epoch, number), within - self._first_steps[number]

    def sentences(self, window: Window) -> Int[np.ndarray, " sentences"]:
        """Return the numbers of a window's sentences, counted through all the corpora."""
        corpus, draw = self._drawn(window)
        firsts = np.cumsum(self._sizes) - self._sizes
        return firsts[corpus] + (window.epoch * self._draws[corpus] + draw) % self._sizes[corpus]

    def batches(self, window: Window, lengths: Int[np.ndarray, " sentences"]) -> list[np.ndarray]:
        """Deal a window's sentences, given by their lengths, into batches of indices, each longest first."""
        rng = np.random.default_rng([self._seed, BATCHING, *window])
        return balanced_batches(lengths, self._batch_size, rng)

    @abstractmethod
    def greatest_lengths(self, steps: int) -> Int[np.ndarray, " batch"]:
        """Return the greatest length that each rank in a batch has in a run of `steps`."""

    @abstractmethod
    def tokens_in(self, steps: int) -> int:
        """Count the real tokens of a run of `steps`."""

    @abstractmethod
    def _drawn(self, window: Window) -> tuple[Int[np.ndarray, " sentences"], Int[np.ndarray, " sentences"]]:
        """Return each sentence's corpus, and its place among the epoch's draws from that corpus."""


class ShuffledOrder(Order):
    """The order for corpora whose every length is known.

    Each epoch shuffles the records. It knows every sentence's length, so its plans are exact.
    """

    def __init__(
        self,
        lengths: Int[np.ndarray, " sentences"],
        sizes: Sequence[int],
        draws: Sequence[int],
        batch_size: int,
        seed: int,
    ) -> None:
        super().__init__(sizes, draws, batch_size, seed)
        self._lengths = lengths
        self._first_steps = range(0, self.steps_per_epoch, _WINDOW_STEPS)
        self._records = lru_cache(1)(self._shuffle_records)

    def greatest_lengths(self, steps: int) -> Int[np.ndarray, " batch"]:
        """Bound the length of a batch's longest sentence, its second, and so on, in the first epochs."""
        epochs = min(math.ceil(steps / self.steps_per_epoch), _EPOCHS_FORESEEN)
        if len(self._first_steps) == 1 and len(self._sizes) == 1:  # all epochs have the same window
            epochs = 1
        greatest = np.zeros(self._batch_size, int)
        for epoch in range(epochs):
            for number in range(len(self._first_steps)):
                descending = np.sort(self._lengths_in(Window(epoch, number)))[::-1]
                # A batch has one sentence from each band of lengths, so at most that band's first.
                firsts = descending[:: math.ceil(len(descending) / self._batch_size)]
                greatest[: len(firsts)] = np.maximum(greatest[: len(firsts)], firsts)
        return greatest[greatest > 0]

    def tokens_in(self, steps: int) -> int:
        """Count the tokens that the first `steps` steps read."""
        last, batches = self.locate(steps)
        tokens = 0
        for lengths, draws in zip(
            np.split(self._lengths, np.cumsum(self._sizes)[:-1]), self._draws, strict=True
        ):
            rounds, rest = divmod(last.epoch * int(draws), len(lengths))
            tokens += rounds * int(lengths.sum()) + int(lengths[:rest].sum())
        for number in range(last.number):
            tokens += int(self._lengths_in(Window(last.epoch, number)).sum())
        lengths = self._lengths_in(last)
        return tokens + sum(int(lengths[batch].sum()) for batch in self.batches(last, lengths)[:batches])

    def _lengths_in(self, window: Window) -> Int[np.ndarray, " sentences"]:
        return self._lengths[self.sentences(window)]

    def _shuffle_records(self, epoch: int) -> np.ndarray:
        whole, rest = divmod(self._total, RECORD_SENTENCES)
        order = np.random.default_rng([self._seed, RECORD_ORDER, epoch]).permutation(whole)
        return np.append(order, whole) if rest else order  # a short record can only end the last window

    def _drawn(self, window: Window) -> tuple[Int[np.ndarray, " sentences"], Int[np.ndarray, " sentences"]]:
        first = window.number * self._batch_size
        records = np.sort(self._records(window.epoch)[first : first + self._batch_size])
        places = (records[:, None] * RECORD_SENTENCES + np.arange(RECORD_SENTENCES)).ravel()
        places = places[places < self._total]
        ends = np.cumsum(self._draws)
        corpus = np.searchsorted(ends, places, side="right")
        return corpus, places - (ends - self._draws)[corpus]


class StreamedOrder(Order):
    """The order for corpora that are streamed.

    Each epoch reads the corpora, which are stored shuffled, in step and from a random place in each.

    So a window is one stretch of each corpus. Plans are made from `length_counts`, which says for each corpus
    how many sentences have each length, and nothing is read to make them.
    """

    def __init__(
        self, length_counts: Sequence[np.ndarray], draws: Sequence[int], batch_size: int, seed: int
    ) -> None:
        super().__init__([int(counts.sum()) for counts in length_counts], draws, batch_size, seed)
        self._length_shares = np.zeros(max(map(len, length_counts)))
        self._epoch_tokens = 0
        for counts, own_draws in zip(length_counts, draws, strict=True):
            self._length_shares[: len(counts)] += counts / counts.sum() * own_draws / self._total
            self._epoch_tokens += int(counts @ np.arange(len(counts))) * own_draws // int(counts.sum())

        window_steps = _WINDOW_TOKENS * self.steps_per_epoch // self._epoch_tokens
        windows = math.ceil(
            self.steps_per_epoch / min(max(window_steps, _FEWEST_WINDOW_STEPS), _WINDOW_STEPS)
        )
        self._first_steps = (np.arange(windows) * self.steps_per_epoch // windows).tolist()

    def greatest_lengths(self, steps: int) -> Int[np.ndarray, " batch"]:
        """Bound the length of a batch's longest sentence, its second, and so on.

        A window is a random sample, so Bernstein's inequality bounds how many of it exceed each length.
        """
        window_steps = self.steps_per_epoch // len(self._first_steps)
        ranks = min(self._batch_size, self._total)
        surprise = math.log(math.ceil(steps / window_steps) * ranks / CHANCE_OF_A_SECOND_SHAPE)
        share_longer = np.append(np.cumsum(self._length_shares[:0:-1])[::-1], 0).clip(max=1)
        expected = window_steps * ranks * share_longer
        variance = expected * (1 - share_longer)
        margin = surprise / 3 + np.sqrt(surprise**2 / 9 + 2 * surprise * variance)
        most_longer = np.minimum.accumulate(np.where(share_longer > 0, expected + margin, 0))
        # A batch's sentence of rank r is no longer than its window's of rank r * window_steps.
        return np.searchsorted(-most_longer, -np.arange(ranks) * window_steps)

    def tokens_in(self, steps: int) -> int:
        """Estimate the tokens of the first `steps` steps. It is exact for whole epochs of one corpus."""
        return self._epoch_tokens * steps // self.steps_per_epoch

    def _drawn(self, window: Window) -> tuple[Int[np.ndarray, " sentences"], Int[np.ndarray, " sentences"]]:
        starts, stops = self._drawn_before(window.number), self._drawn_before(window.number + 1)
        corpus = np.repeat(np.arange(len(starts)), np.subtract(stops, starts))
        draw = np.concatenate([np.arange(start, stop) for start, stop in zip(starts, stops, strict=True)])
        shifts = np.random.default_rng([self._seed, RECORD_ORDER, window.epoch]).integers(self._draws)
        return corpus, (draw + shifts[corpus]) % self._draws[corpus]

    def _drawn_before(self, window: int) -> list[int]:
        """Share out the sentences of an epoch's earlier windows among the corpora, in proportion."""
        first_step = window * self.steps_per_epoch // len(self._first_steps)
        sentences, total = min(first_step * self._batch_size, self._total), self._total
        drawn = []
        for draws in self._draws.tolist():
            drawn.append(sentences * draws // total)
            sentences, total = sentences - drawn[-1], total - draws
        return drawn
