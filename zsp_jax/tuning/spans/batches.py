"""Training batches for a span parser: packed rows, with each sentence's targets in its word slots.

A batch depends on the seed and the step alone, so a run resumes exactly.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np
from jaxtyping import Float, Int

from zsp_jax.parsing.span_parser.storing import Vocabulary
from zsp_jax.tokens.packing import Placement, fill_rows, round_up
from zsp_jax.training.devices import Shards
from zsp_jax.tuning.spans.config import TrainConfig
from zsp_jax.tuning.spans.encoders import LayOut, TrainingEncoder
from zsp_jax.tuning.spans.examples import Example, chains, tags_of
from zsp_jax.tuning.spans.variation import varied

NO_TARGET = -1
LONG_ROW = 128  # rows are `row_tokens` long, or this if a sentence needs it, or else a power of two


class TrainingBatch(NamedTuple):
    """One step's packed inputs and targets. Spans are given by their first and last word slots."""

    inputs: Any  # for the encoder
    segments: Int[Any, "*shards rows slots"]  # 0 where a slot has no word
    scheme: Int[Any, "*shards rows slots"]
    is_phrase: Float[Any, "*shards rows slots slots"]  # a probability, or `NO_TARGET` if it is no span
    first: Int[Any, "*shards rows phrases"]
    last: Int[Any, "*shards rows phrases"]
    labels: Int[Any, "*shards rows phrases"]
    functions: Int[Any, "*shards rows phrases"]
    tags: Int[Any, "*shards rows slots"]


class _Epoch(NamedTuple):
    examples: Sequence[Example]
    sizes: list[int]
    lay_out: LayOut
    batches: list[tuple[int, list[list[int]]]]  # each one's row size, and the examples in each of its rows


class TrainingBatches:
    """The batches of a run. Every epoch samples, varies and packs the examples anew.

    `repeats` says how often each example comes in an epoch; a fraction is a chance.
    """

    def __init__(
        self,
        examples: Sequence[Example],
        repeats: Sequence[float],
        encoder: TrainingEncoder,
        vocabulary: Vocabulary,
        config: TrainConfig,
    ) -> None:
        self._examples, self._repeats, self._encoder, self._config = (
            examples,
            np.array(repeats),
            encoder,
            config,
        )
        self._shards, self._schemes = Shards.here(config.microbatches), vocabulary.schemes
        self._labels = {chain: number for number, chain in enumerate(vocabulary.labels)}
        self._functions = {chain: number for number, chain in enumerate(vocabulary.functions)}
        self._tags = {tag: number for number, tag in enumerate(vocabulary.tags)}
        self._epoch = lru_cache(2)(self._make_epoch)
        self.per_epoch = len(self._epoch(0).batches)

    def at(self, step: int) -> TrainingBatch:
        """Make this host's part of a step's batch, as [devices, microbatches, ...]."""
        number, place = divmod(step, self.per_epoch)
        epoch = self._epoch(number)
        slots, rows = epoch.batches[place % len(epoch.batches)]  # epochs differ by a few batches
        shape = (self._shards.total, self._height(slots) // self._shards.total, slots)
        chosen = np.concatenate(rows)
        offsets = [np.cumsum([0, *(epoch.sizes[index] for index in row[:-1])]) for row in rows]
        placement = Placement(np.repeat(np.arange(len(rows)), list(map(len, rows))), np.concatenate(offsets))
        targets = self._targets(
            [epoch.examples[index] for index in chosen], placement, self._height(slots), slots
        )
        in_shards = jax.tree.map(lambda array: array.reshape(*shape[:2], *array.shape[1:]), targets)
        return self._shards.local(in_shards._replace(inputs=epoch.lay_out(chosen, placement, shape)))

    def _height(self, slots: int) -> int:
        return round_up(self._config.batch_tokens / slots, self._shards.total)

    def _make_epoch(self, number: int) -> _Epoch:
        config, rng = self._config, np.random.default_rng([self._config.seed, number])
        counts = (self._repeats + rng.random(len(self._repeats))).astype(int)
        counts[counts.argmax()] = max(counts.max(), 1)
        order = rng.permutation(np.repeat(np.arange(len(counts)), counts))
        originals = [self._examples[index] for index in order.tolist()]
        examples = (
            [varied(example, rng, config.variation) for example in originals]
            if config.variation
            else originals
        )
        sizes, lay_out = self._encoder.prepare(examples)
        row_sizes = sorted({config.row_tokens, max(config.row_tokens, LONG_ROW)})
        if config.variation:  # it must not make a sentence too long for its row, or for the model
            plain_sizes, _ = self._encoder.prepare(originals)
            if (grown := np.flatnonzero(sizes > plain_sizes.max())).size:
                for index in grown:
                    examples[index] = originals[index]
                sizes, lay_out = self._encoder.prepare(examples)
        batches = []
        for slots, rows in fill_rows(sizes.tolist(), row_sizes).items():
            for part in np.array_split(
                rng.permutation(len(rows)), math.ceil(len(rows) / self._height(slots))
            ):
                batches.append((slots, [rows[row] for row in part]))
        return _Epoch(
            examples, sizes.tolist(), lay_out, [batches[index] for index in rng.permutation(len(batches))]
        )

    def _targets(
        self, examples: Sequence[Example], placement: Placement, height: int, slots: int
    ) -> TrainingBatch:
        segments, scheme = np.zeros((2, height, slots), np.int32)
        is_phrase = np.full((height, slots, slots), NO_TARGET, np.float32)
        first, last = np.zeros((2, height, 2 * slots), np.int32)  # a tree has under two phrases a word
        labels, functions = np.full((2, height, 2 * slots), NO_TARGET, np.int32)
        tags = np.full((height, slots), NO_TARGET, np.int32)
        for segment, (example, row, offset) in enumerate(zip(examples, *placement, strict=True), 1):
            own = slice(offset, offset + len(example.tree.words))
            segments[row, own], scheme[row, own] = segment, self._schemes.index(example.scheme)
            is_phrase[row, own, own] = _phrase_targets(example, narrowest=1 if self._labels else 2)
            if not self._labels:
                continue
            tags[row, own] = [self._tags.get(tag, NO_TARGET) for tag in tags_of(example.tree)]
            for place, ((start, end), (chain, suffixes)) in enumerate(
                chains(example.tree).items(), 2 * offset
            ):
                first[row, place], last[row, place] = offset + start, offset + end - 1
                labels[row, place] = self._labels.get(chain, NO_TARGET)
                if example.has_functions:
                    functions[row, place] = self._functions.get(suffixes, NO_TARGET)
        return TrainingBatch(None, segments, scheme, is_phrase, first, last, labels, functions, tags)


def _phrase_targets(example: Example, narrowest: int) -> Float[np.ndarray, "words words"]:
    length = len(example.tree.words)
    targets = np.zeros((length, length), np.float32)
    if example.probabilities is None:
        starts, ends = np.array(example.tree.spans).T
        targets[starts, ends - 1] = 1
    else:
        starts, ends = example.probabilities[:, :2].astype(int).T
        targets[starts, ends - 1] = example.probabilities[:, 2]
    return np.where(np.tri(length, k=narrowest - 2), NO_TARGET, targets)
