"""Which sentences each step of pretraining takes. Only their lengths are needed to tell."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from jaxtyping import Int

from zsp_jax.pretraining.corpus.storage import RECORD_SENTENCES
from zsp_jax.tokens.packing import balanced_batches

RECORD_ORDER, BATCHING, MASKING = range(3)  # keep the random streams apart
_EPOCHS_FORESEEN = 1000
_WINDOW_STEPS = RECORD_SENTENCES


class SentenceOrder:
    """An epoch shuffles the records, and divides each window of `batch_size` of them into balanced batches.

    Every sentence comes once an epoch, and the order depends on nothing but the seed and the batch size.
    """

    def __init__(self, lengths: Int[np.ndarray, " sentences"], batch_size: int, seed: int) -> None:
        self._lengths, self._batch_size, self._seed = lengths, batch_size, seed
        self.steps_per_epoch = math.ceil(len(lengths) / batch_size)
        self._windows = math.ceil(self.steps_per_epoch / _WINDOW_STEPS)
        self._records = lru_cache(1)(self._shuffle_records)
        self._batches = lru_cache(1)(self._divide_window)

    def at(self, step: int) -> Int[np.ndarray, " batch"]:
        """The numbers of the step's sentences in the corpus, longest first. Steps count from 0."""
        epoch, within = divmod(step, self.steps_per_epoch)
        window, batch = divmod(within, _WINDOW_STEPS)
        return self._batches(epoch, window)[batch]

    def greatest_lengths(self, steps: int) -> Int[np.ndarray, " batch"]:
        """For each rank in a batch, a length that no sentence of that rank exceeds in a run of `steps`."""
        epochs = min(math.ceil(steps / self.steps_per_epoch), _EPOCHS_FORESEEN)
        if not self._epochs_differ():
            epochs = 1
        greatest = np.zeros(self._batch_size, int)
        for epoch in range(epochs):
            for window in range(self._windows):
                descending = np.sort(self._lengths[self._window(epoch, window)])[::-1]
                # A batch has one sentence from each band of lengths, so at most that band's first.
                firsts = descending[:: math.ceil(len(descending) / self._batch_size)]
                greatest[: len(firsts)] = np.maximum(greatest[: len(firsts)], firsts)
        return greatest[greatest > 0]

    def tokens_in(self, steps: int) -> int:
        """The real tokens of a whole run."""
        epochs, rest = divmod(steps, self.steps_per_epoch)
        windows, batches = divmod(rest, _WINDOW_STEPS)
        tokens = self._epoch_tokens(epochs)
        for window in range(windows):
            tokens += int(self._lengths[self._window(epochs, window)].sum())
        for step in range(steps - batches, steps):
            tokens += int(self._lengths[self.at(step)].sum())
        return tokens

    def _epoch_tokens(self, epochs: int) -> int:
        return epochs * int(self._lengths.sum())

    def _epochs_differ(self) -> bool:
        """In the lengths that their windows hold."""
        return self._windows > 1

    def _shuffle_records(self, epoch: int) -> np.ndarray:
        whole, rest = divmod(len(self._lengths), RECORD_SENTENCES)
        order = np.random.default_rng([self._seed, RECORD_ORDER, epoch]).permutation(whole)
        return np.append(order, whole) if rest else order  # a short record can only end the last window

    def _window(self, epoch: int, window: int) -> Int[np.ndarray, " sentences"]:
        records = np.sort(self._records(epoch)[window * self._batch_size : (window + 1) * self._batch_size])
        sentences = (records[:, None] * RECORD_SENTENCES + np.arange(RECORD_SENTENCES)).ravel()
        return sentences[sentences < len(self._lengths)]

    def _divide_window(self, epoch: int, window: int) -> list[np.ndarray]:
        sentences = self._window(epoch, window)
        rng = np.random.default_rng([self._seed, BATCHING, epoch, window])
        return [
            sentences[batch] for batch in balanced_batches(self._lengths[sentences], self._batch_size, rng)
        ]


class MixedOrder(SentenceOrder):
    """For corpora of `sizes` that lie end to end, from each of which an epoch takes `draws` sentences.

    A corpus is stored shuffled, and is read round and round: an epoch goes on where the last one stopped.
    """

    def __init__(
        self,
        lengths: Int[np.ndarray, " sentences"],
        batch_size: int,
        seed: int,
        sizes: Sequence[int],
        draws: Sequence[int],
    ) -> None:
        super().__init__(lengths, batch_size, seed)
        self._sizes, self._draws = np.array(sizes), np.array(draws)
        self._firsts, self._draw_ends = np.cumsum(sizes) - self._sizes, np.cumsum(draws)

    def _window(self, epoch: int, window: int) -> Int[np.ndarray, " sentences"]:
        places = super()._window(epoch, window)  # among the epoch's draws
        corpus = np.searchsorted(self._draw_ends, places, side="right")
        drawn_before = (epoch + 1) * self._draws[corpus] - (self._draw_ends[corpus] - places)
        return self._firsts[corpus] + drawn_before % self._sizes[corpus]

    def _epoch_tokens(self, epochs: int) -> int:
        tokens = 0
        for lengths, draws in zip(np.split(self._lengths, self._firsts[1:]), self._draws, strict=True):
            rounds, rest = divmod(epochs * int(draws), len(lengths))
            tokens += rounds * int(lengths.sum()) + int(lengths[:rest].sum())
        return tokens

    def _epochs_differ(self) -> bool:
        return True
