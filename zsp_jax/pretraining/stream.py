"""The pretraining input: a host's share of each batch, masked and packed, as a function of the step."""

import math
from concurrent.futures import Future, ThreadPoolExecutor
from functools import lru_cache
from typing import Any, NamedTuple

import jax
import numpy as np

from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.leaks import LeakFilter
from zsp_jax.pretraining.corpus.mixture import Corpus, Mixture
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.pretraining.masking import Masker, tag_targets
from zsp_jax.pretraining.order import (
    CHANCE_OF_A_SECOND_SHAPE,
    MASKING,
    Order,
    ShuffledOrder,
    StreamedOrder,
    Window,
)
from zsp_jax.tokens.packing import grow_to_hold, round_up
from zsp_jax.tokens.rows import Rows, Targets, lay_out
from zsp_jax.tokens.template import Template
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences
from zsp_jax.training.devices import Shards

_SPECIAL_TOKENS = 2  # in a sentence
_PINNED_ROW_TOKENS = 512  # attention takes rows this long in blocks, so their length is not ours to tune


class TagBertBatch(NamedTuple):
    """Packed rows, and what to predict in them."""

    rows: Rows
    words: Targets  # the masked tokens, labelled with what they were
    tags: Targets


class TargetCounts(NamedTuple):
    """Numbers of targets in one device's microbatch."""

    words: int
    tags: int


class _Dealt(NamedTuple):
    """The records that a window needs, and its batches as indices into them."""

    stored: TokenizedSentences
    batches: list[np.ndarray]


class Stream:
    """Sentences and masks depend on the seed and the step, and not on the number of hosts or devices.

    Only the records of the present window of steps, and of the next, are in memory.
    Rows are a whole `multiple` of tokens long.
    """

    def __init__(
        self,
        corpus: Corpus,
        tokenizer: Any,
        config: PretrainConfig,
        shards: Shards,
        multiple: int = 4,
    ) -> None:
        self._corpus, self._config, self._shards, self.multiple = corpus, config, shards, multiple
        self.masker = Masker(tokenizer, config.mask_rate, config.mask_whole_words)
        self.order = _order(corpus, config)
        self.steps = config.steps or math.ceil(config.epochs * self.order.steps_per_epoch)
        self.leaks = LeakFilter(corpus.members, tokenizer) if isinstance(corpus, Mixture) else None

        self._reader = ThreadPoolExecutor(1)
        self._dealt = lru_cache(2)(self._start_dealing)
        self._sentences = lru_cache(1)(self._read_sentences)

        self.template = self._plan(self.order.greatest_lengths(self.steps))
        tokens = self.template.fullest(self.template.room - _SPECIAL_TOKENS)
        chance = CHANCE_OF_A_SECOND_SHAPE / (self.steps * shards.total)
        sample = corpus.sample()
        self._word_slots = round_up(self.masker.most_chosen(sample, tokens, chance))
        self._tag_slots = round_up(tokens)
        tagged_share = (
            np.count_nonzero(sample.labels > UNKNOWN_TAG) / (sample.lengths - _SPECIAL_TOKENS).sum()
        )
        self.usual_targets = TargetCounts(  # which most steps do not exceed
            round_up(self.masker.most_chosen(sample, tokens, chance=0.5)), round_up(tagged_share * tokens)
        )

    def sentences_at(self, step: int) -> TokenizedSentences:
        """Return the whole batch of a step, unmasked. Steps count from 0."""
        return self._sentences(step)

    def lengths_at(self, step: int) -> np.ndarray:
        """Return the lengths of the whole batch's sentences."""
        return self.sentences_at(step).lengths

    def words_at(self, step: int) -> int:
        """Count the words of the whole batch."""
        return int(np.count_nonzero(self.sentences_at(step).labels != NO_LABEL))

    def batch_at(self, step: int) -> TagBertBatch:
        """Return this host's arrays [local devices, microbatches, ...]."""
        sentences = self.sentences_at(step)
        rng = np.random.default_rng([self._config.seed, MASKING, step])
        masked = self.masker.mask(sentences, rng)
        tags = tag_targets(sentences.labels, len(self._corpus.info.tags), self._config.tag_noise, rng)

        # Sizes come from the whole batch, since all hosts must compile the same shape.
        template = self._template_for(sentences.lengths)
        word_slots = grow_to_hold(template.fullest(sentences.count(masked.chosen)), self._word_slots)
        tag_slots = grow_to_hold(template.fullest(sentences.count(tags != NO_LABEL)), self._tag_slots)

        own, placement = template.share(self._shards.own, len(sentences))
        tokens = sentences.tokens_of(own)
        share = TokenizedSentences(masked.ids[tokens], tags[tokens], sentences.lengths[own])
        packed = lay_out(share, placement, template.shape._replace(shards=len(self._shards.own)))
        arrays = TagBertBatch(
            packed.rows,
            packed.targets(masked.chosen[tokens], sentences.ids[tokens], word_slots),
            packed.targets(share.labels != NO_LABEL, share.labels, tag_slots),
        )
        by_device = (self._shards.local_devices, self._shards.microbatches)
        return jax.tree.map(lambda array: array.reshape(*by_device, *array.shape[1:]), arrays)

    def _read_sentences(self, step: int) -> TokenizedSentences:
        window, batch = self.order.locate(step)
        stored, batches = self._dealt(window).result()
        next_step = step - batch + len(batches)
        if batch and next_step < self.steps:  # read ahead, but let a window's first step go first
            self._dealt(self.order.locate(next_step)[0])
        sentences = stored.take(batches[batch])
        return self.leaks.remove(sentences) if self.leaks else sentences

    def _start_dealing(self, window: Window) -> Future[_Dealt]:
        return self._reader.submit(self._deal, window, self.order.sentences(window))

    def _deal(self, window: Window, numbers: np.ndarray) -> _Dealt:
        stored, places = self._corpus.read_around(numbers)
        return _Dealt(stored, [places[batch] for batch in self.order.batches(window, stored.lengths[places])])

    def _plan(self, room: np.ndarray) -> Template:
        shards, row_tokens = self._shards.total, self._config.row_tokens
        if not self._config.packing:
            return Template.unpacked(room, shards, self.multiple)
        if self._corpus.info.documents or row_tokens >= _PINNED_ROW_TOKENS:
            return Template.pinned(room, shards, round_up(max(row_tokens, room[0]), self.multiple))
        return Template.packed(room, shards, row_tokens, self.multiple)

    def _template_for(self, lengths: np.ndarray) -> Template:
        """The run's own, unless the batch has longer sentences than were foreseen."""
        if self.template.holds(lengths):
            return self.template
        if not self._config.packing:
            return self._plan(np.full(self._config.batch_size, lengths.max()))
        # It is packed afresh, and gets another shape only if it must.
        planned = self.template.shape
        tokens = max(planned.tokens, round_up(lengths.max(), self.multiple))
        return Template.pinned(lengths, planned.shards, tokens, planned.rows)


def _order(corpus: Corpus, config: PretrainConfig) -> Order:
    members = corpus.members if isinstance(corpus, Mixture) else [corpus]
    sizes = [member.info.sentences["train"] for member in members]
    draws = corpus.draws if isinstance(corpus, Mixture) else sizes
    if any(member.is_streamed for member in members):
        return StreamedOrder(
            [member.length_counts for member in members], draws, config.batch_size, config.seed
        )
    lengths = np.concatenate([member.lengths for member in members])
    return ShuffledOrder(lengths, sizes, draws, config.batch_size, config.seed)
