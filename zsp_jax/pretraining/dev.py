"""Score tagBERT on the corpus's dev sentences."""

from dataclasses import replace
from typing import Any

import jax
import numpy as np

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.corpus.mixture import Corpus
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.pretraining.masking import Masker
from zsp_jax.pretraining.stream import TagBertBatch
from zsp_jax.pretraining.tagbert import TagBert
from zsp_jax.tokens.packing import balanced_batches, round_up
from zsp_jax.tokens.rows import RowShape, pack
from zsp_jax.tokens.tokenized import NO_LABEL
from zsp_jax.training.devices import from_all_hosts
from zsp_jax.training.hardware import row_multiple
from zsp_jax.training.logs import averages
from zsp_jax.training.step import LossSums

_BATCH_SIZE = 128
_ROW_TOKENS = 128


class DevScorer:
    """Words are predicted under one fixed mask. Tags are predicted from unmasked text, and UNK is wrong.

    The hosts share the batches between them.
    """

    def __init__(self, model: TagBert, corpus: Corpus, tokenizer: Any, mask_rate: float) -> None:
        self._model, self._program = model, jax.jit(self._loss_sums)
        dev = corpus.read("dev")
        self._words = np.count_nonzero(dev.labels != NO_LABEL)
        masker, rng = Masker(tokenizer, mask_rate), np.random.default_rng(0)
        self._parts = [dev.take(batch) for batch in balanced_batches(dev.lengths, _BATCH_SIZE, rng)]
        self._masks = [masker.mask(part, rng) for part in self._parts]

        lengths = [part.lengths for part in self._parts]
        self._shape = RowShape.plan(lengths, 1, _ROW_TOKENS, row_multiple(jax.default_backend()))
        self._word_slots = round_up(max(mask.chosen.sum() for mask in self._masks))
        self._tag_slots = round_up(max((part.labels > UNKNOWN_TAG).sum() for part in self._parts))

    def __call__(self, params: Params) -> dict[str, float]:
        model = self._model
        total = {"word": LossSums(0.0, 0.0, 0.0)}
        if model.tags:
            total["tag"] = LossSums(0.0, 0.0, 0.0)
        for number in range(jax.process_index(), len(self._parts), jax.process_count()):
            sums = self._program(params, *self._batches(number))
            total = jax.tree.map(lambda before, more: before + float(more), total, sums)
        total = jax.tree.map(np.sum, from_all_hosts(total))

        metrics = averages(total)
        if model.tags:
            metrics["tag_accuracy"] = 100 * total["tag"].correct / self._words
        if model.tags and len(model.tag_blocks) > 1:
            shares = jax.nn.softmax(params["tag_classifier"]["block_weights"]).tolist()
            for block, share in zip(model.tag_blocks, shares, strict=True):
                metrics[f"block_{block}_share"] = share
        return metrics

    def _batches(self, number: int) -> tuple[TagBertBatch, TagBertBatch]:
        """The same sentences with their mask and without it."""
        part, mask = self._parts[number], self._masks[number]
        packed = pack(part, self._shape)
        words = packed.targets(mask.chosen, part.ids, self._word_slots)
        tags = packed.targets(part.labels > UNKNOWN_TAG, part.labels, self._tag_slots)
        plain = TagBertBatch(packed.rows, words, tags)
        masked = TagBertBatch(pack(replace(part, ids=mask.ids), self._shape).rows, words, tags)
        return jax.tree.map(lambda array: array[0], (masked, plain))

    def _loss_sums(self, params: Params, masked: TagBertBatch, plain: TagBertBatch) -> dict[str, LossSums]:
        words = self._model.forward(params, masked).losses["word"]
        return self._model.forward(params, plain).losses | {"word": words}
