"""The pretraining input: shuffled, masked and packed batches, each a function of its step's number."""

import math
from dataclasses import replace
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from jaxtyping import Bool, Int

from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.storage import RECORD_SENTENCES, PreparedCorpus
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.tokens.packing import balanced_batches, round_up
from zsp_jax.tokens.rows import Rows, RowShape, Targets, pack
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences

_RECORD_ORDER, _DEALING, _MASKING = range(3)  # keep the random streams apart


class Batch(NamedTuple):
    rows: Rows
    words: Targets  # the masked tokens, labelled with what they were
    tags: Targets


class Masker:
    """Dynamic whole-word masking. Of the chosen words' tokens 80% become MASK and 10% a random token."""

    def __init__(self, tokenizer: Any, rate: float) -> None:
        self._rate, self._mask_id = rate, tokenizer.mask_token_id
        self._ordinary = np.ones(len(tokenizer), bool)
        self._ordinary[tokenizer.all_special_ids] = False
        self._replacements = np.flatnonzero(self._ordinary)

    def __call__(
        self, sentences: TokenizedSentences, rng: np.random.Generator
    ) -> tuple[Int[np.ndarray, " tokens"], Bool[np.ndarray, " tokens"]]:
        """(the ids that the model sees, which tokens it must predict)."""
        word = np.cumsum(sentences.labels != NO_LABEL)
        chosen = (rng.random(word[-1] + 1) < self._rate)[word] & self._ordinary[sentences.ids]
        draw = rng.random(chosen.sum())
        random_ids = rng.choice(self._replacements, len(draw))
        ids = sentences.ids.copy()
        ids[chosen] = np.where(draw < 0.8, self._mask_id, np.where(draw < 0.9, random_ids, ids[chosen]))
        return ids, chosen


def tag_targets(labels: np.ndarray, classes: int, noise: float, rng: np.random.Generator) -> np.ndarray:
    """Labels with a share `noise` redrawn at random, and then without those that are UNK."""
    labels = labels.copy()
    redrawn = (labels != NO_LABEL) & (rng.random(len(labels)) < noise)
    labels[redrawn] = rng.integers(classes, size=redrawn.sum())
    return np.where(labels == UNKNOWN_TAG, NO_LABEL, labels)


class Stream:
    """An epoch shuffles the records, and deals each window of them into RECORD_SENTENCES batches.

    Every sentence comes once an epoch. TokenizedSentences and masks do not depend on the number of shards.
    """

    def __init__(self, corpus: PreparedCorpus, tokenizer: Any, config: PretrainConfig, shards: int) -> None:
        self._corpus, self._config, self._size = corpus, config, corpus.info.sentences["train"]
        self.masker = Masker(tokenizer, config.mask_rate)
        self.steps_per_epoch = math.ceil(self._size / config.batch_size)
        self._window = lru_cache(1)(self._read_window)
        self._record_order = lru_cache(1)(self._shuffle_records)

        sample, batches = self._window(0, 0)
        if config.packing:
            self.shape = RowShape.plan(
                [sample.lengths[batch] for batch in batches], shards, config.row_tokens
            )
        else:
            self.shape = RowShape(shards, math.ceil(config.batch_size / shards), int(sample.lengths.max()))
        # Room for all but about one batch in ten thousand; that one compiles a larger shape.
        tokens = max(sample.lengths[batch].sum() for batch in batches) / shards
        words = tokens * np.mean(sample.labels != NO_LABEL)
        spread = 4 if shards == 1 else 5
        masked = config.mask_rate * tokens * (1 - 2 * len(sample) / len(sample.ids))
        self._word_slots = round_up(masked + spread * math.sqrt(masked * tokens / words))
        self._tag_slots = round_up(min(tokens, words + spread * math.sqrt(tokens - words)))

    def sentences_at(self, step: int) -> TokenizedSentences:
        epoch, within = divmod(step, self.steps_per_epoch)
        window, batch = divmod(within, RECORD_SENTENCES)
        sentences, batches = self._window(epoch, window)
        return sentences.take(batches[batch])

    def batch_at(self, step: int) -> Batch:
        """Arrays [shards, ...]."""
        config, sentences = self._config, self.sentences_at(step)
        rng = np.random.default_rng([config.seed, _MASKING, step])
        ids, masked = self.masker(sentences, rng)
        tags = tag_targets(sentences.labels, len(self._corpus.info.tags), config.tag_noise, rng)
        packed = pack(replace(sentences, ids=ids), self.shape)
        words = packed.targets(masked, sentences.ids, self._word_slots)
        return Batch(packed.rows, words, packed.targets(tags != NO_LABEL, tags, self._tag_slots))

    def _shuffle_records(self, epoch: int) -> np.ndarray:
        whole, rest = divmod(self._size, RECORD_SENTENCES)
        order = np.random.default_rng([self._config.seed, _RECORD_ORDER, epoch]).permutation(whole)
        return np.append(order, whole) if rest else order  # a short record can only end the last window

    def _read_window(self, epoch: int, window: int) -> tuple[TokenizedSentences, list[np.ndarray]]:
        size = self._config.batch_size
        records = self._record_order(epoch)[window * size : (window + 1) * size]
        sentences = self._corpus.read("train", np.sort(records))
        rng = np.random.default_rng([self._config.seed, _DEALING, epoch, window])
        return sentences, balanced_batches(sentences.lengths, size, rng)
