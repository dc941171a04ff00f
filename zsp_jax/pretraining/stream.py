"""The pretraining input: a host's share of each batch, masked and packed, as a function of the step."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from zsp_jax.pretraining.config import PretrainConfig
from zsp_jax.pretraining.corpus.mixture import Corpus, Mixture
from zsp_jax.pretraining.corpus.unpacked import unpack
from zsp_jax.pretraining.masking import Masker
from zsp_jax.pretraining.order import MASKING, MixedOrder, SentenceOrder
from zsp_jax.tokens.packing import grow_to_hold, round_up
from zsp_jax.tokens.rows import Rows, Targets, lay_out
from zsp_jax.tokens.template import Template
from zsp_jax.tokens.tokenized import NO_LABEL
from zsp_jax.training.devices import Shards

_SPECIAL_TOKENS = 2  # in a sentence
_CHANCE_OF_A_SECOND_SHAPE = 0.01  # at most, in a whole run


class TagBertBatch(NamedTuple):
    rows: Rows
    words: Targets  # the masked tokens, labelled with what they were
    tags: Targets


class Stream:
    """Sentences and masks depend on the seed and the step, and not on the number of hosts or devices.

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
        self._config, self._shards, self._multiple = config, shards, multiple
        self._classes, self._noises_unknown = len(corpus.info.tags), corpus.noises_unknown_tags
        self.split = unpack(corpus.checked_training_parts(), corpus.info, tokenizer)
        self.masker = Masker(self.split, tokenizer, config.mask_rate)
        self.order = _order(corpus, self.split.sentences.lengths, config)
        self.steps = config.steps or math.ceil(config.epochs * self.order.steps_per_epoch)

        self.template = self._plan(self.order.greatest_lengths(self.steps))
        tokens = self.template.fullest(self.template.room - _SPECIAL_TOKENS)
        chance = _CHANCE_OF_A_SECOND_SHAPE / (self.steps * shards.total)
        self._word_slots = round_up(self.masker.most_chosen(tokens, chance))
        self._tag_slots = round_up(tokens)

    def lengths_at(self, step: int) -> np.ndarray:
        """Of the whole batch's sentences."""
        return self.split.sentences.lengths[self.order.at(step)]

    def batch_at(self, step: int) -> TagBertBatch:
        """This host's arrays [local devices, microbatches, ...]."""
        batch, template = self.order.at(step), self._template_at(step)
        own, placement = template.share(self._shards.own, len(batch))
        share = self.masker.share(batch, own)
        rng = np.random.default_rng([self._config.seed, MASKING, step])
        masked = self.masker.mask(share, rng)
        tags = self.masker.tag_targets(
            share, self._classes, self._config.tag_noise, rng, self._noises_unknown
        )

        # Sizes come from the whole batch, since all hosts must compile the same shape.
        word_slots = grow_to_hold(template.fullest(masked.counts), self._word_slots)
        tag_slots = grow_to_hold(template.fullest(self.split.words[batch]), self._tag_slots)
        shape = template.shape._replace(shards=len(self._shards.own))
        packed = lay_out(replace(share.sentences, ids=masked.ids), placement, shape)
        word_targets = packed.targets(masked.chosen, share.sentences.ids, word_slots)
        tag_targets = packed.targets(tags != NO_LABEL, tags, tag_slots)
        by_device = (self._shards.local_devices, self._shards.microbatches)
        arrays = TagBertBatch(packed.rows, word_targets, tag_targets)
        return jax.tree.map(lambda array: array.reshape(*by_device, *array.shape[1:]), arrays)

    def _plan(self, room: np.ndarray) -> Template:
        if self._config.packing:
            return Template.packed(room, self._shards.total, self._config.row_tokens, self._multiple)
        return Template.unpacked(room, self._shards.total, self._multiple)

    def _template_at(self, step: int) -> Template:
        """The run's own, unless the step lies beyond what was foreseen and has longer sentences."""
        lengths = self.lengths_at(step)
        return self.template if self.template.holds(lengths) else self._plan(lengths)


def _order(corpus: Corpus, lengths: np.ndarray, config: PretrainConfig) -> SentenceOrder:
    if isinstance(corpus, Mixture):
        return MixedOrder(lengths, config.batch_size, config.seed, corpus.sizes, corpus.draws)
    return SentenceOrder(lengths, config.batch_size, config.seed)
