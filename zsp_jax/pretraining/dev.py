"""Score tagBERT on the corpus's dev sentences."""

import math
from dataclasses import replace
from typing import Any

import jax
import numpy as np

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.pretraining.corpus.vocabulary import UNKNOWN_TAG
from zsp_jax.pretraining.masking import Masker
from zsp_jax.pretraining.stream import Stream, TagBertBatch
from zsp_jax.pretraining.tagbert import TagBert, is_block_weight
from zsp_jax.tokens.packing import Placement, balanced_batches, fill_rows, round_up
from zsp_jax.tokens.rows import RowShape, lay_out
from zsp_jax.tokens.tokenized import NO_LABEL, TokenizedSentences
from zsp_jax.training import devices
from zsp_jax.training.choices import StateSharding
from zsp_jax.training.slices import AXIS, Layout
from zsp_jax.training.step import LossSums
from zsp_jax.training.storage.logs import averages

_MASKED_TOGETHER = 128  # sentences. The masks depend on this, and not on the shape or the devices.


class DevScorer:
    """Words are predicted under one fixed mask. Tags are predicted from unmasked text, and UNK is wrong.

    Every device takes part, with at most the rows that it has in a microbatch of the training `stream`.
    """

    def __init__(
        self, model: TagBert, dev: TokenizedSentences, stream: Stream, sharding: StateSharding
    ) -> None:
        self._model = model.clone(usual_targets=None)  # its slots fit the dev sentences exactly
        self._dev, self._sharding = dev, sharding
        self._masked_ids, self._chosen = _fixed_mask(dev, stream.masker)
        training = stream.template.shape
        tokens = max(training.tokens, round_up(dev.lengths.max(), stream.multiple))
        self._rows = fill_rows(dev.lengths.tolist(), [tokens])[tokens]
        most = max(1, training.rows * training.tokens // tokens)
        self._calls = math.ceil(len(self._rows) / (jax.device_count() * most))
        rows = math.ceil(len(self._rows) / (jax.device_count() * self._calls))
        self._shape = RowShape(jax.device_count(), rows, tokens)
        self._word_slots = self._fullest(dev.count(self._chosen))
        self._tag_slots = self._fullest(dev.count(dev.labels > UNKNOWN_TAG))
        self._program: Any = None

    def __call__(self, params: Params) -> dict[str, float]:
        """Score `params`. Every host must call this."""
        model = self._model
        self._program = self._program or self._compile(params)
        placed = devices.scatter(params) if self._sharding == "full" else devices.replicate(params)
        results = [self._program(placed, *self._batches(call)) for call in range(self._calls)]
        total = jax.tree.map(lambda *sums: np.sum(sums, dtype=float), *map(devices.to_host, results))

        metrics = averages(total)
        if model.tags:
            words = np.count_nonzero(self._dev.labels != NO_LABEL)
            metrics["tag_accuracy"] = 100 * total["tag"].correct / words
        if model.tags and len(model.tag_blocks) > 1:
            shares = jax.nn.softmax(params["tag_classifier"]["block_weights"]).tolist()
            for block, share in zip(model.tag_blocks, shares, strict=True):
                metrics[f"block_{block}_share"] = share
            metrics["favoured_block"] = model.tag_blocks[np.argmax(shares)]
        return metrics

    def _compile(self, params: Params) -> Any:
        layout = Layout(self._sharding, jax.eval_shape(lambda: params), is_block_weight)

        def loss_sums(params: Params, masked: TagBertBatch, plain: TagBertBatch) -> dict[str, LossSums]:
            params = layout.whole_params(params)
            words = self._model.forward(params, masked).losses["word"]
            return jax.lax.psum(self._model.forward(params, plain).losses | {"word": words}, AXIS)

        return devices.parallel(loss_sums, donate=False)

    def _shard(self, number: int) -> list[list[int]]:
        """The rows of one device in one call, as indices of sentences. Shards take rows in turn."""
        return self._rows[number :: self._calls * self._shape.shards]

    def _fullest(self, counts: np.ndarray) -> int:
        shards = (self._shard(number) for number in range(self._calls * self._shape.shards))
        return round_up(max(sum(counts[row].sum() for row in shard) for shard in shards))

    def _batches(self, call: int) -> tuple[TagBertBatch, TagBertBatch]:
        """This host's sentences of one call, with their mask and without it."""
        shape = self._shape._replace(shards=jax.local_device_count())
        first = call * self._shape.shards + jax.process_index() * shape.shards
        own: list[int] = []
        rows: list[range] = []
        for number in range(first, first + shape.shards):
            shard = self._shard(number)
            for row in shard + [[]] * (shape.rows - len(shard)):
                rows.append(range(len(own), len(own) + len(row)))
                own += row
        sentences, tokens = self._dev.take(np.array(own, int)), self._dev.tokens_of(np.array(own, int))
        placement = Placement.of(rows, sentences.lengths.tolist())
        packed = lay_out(sentences, placement, shape)
        words = packed.targets(self._chosen[tokens], sentences.ids, self._word_slots)
        tags = packed.targets(sentences.labels > UNKNOWN_TAG, sentences.labels, self._tag_slots)
        masked = lay_out(replace(sentences, ids=self._masked_ids[tokens]), placement, shape)
        return TagBertBatch(masked.rows, words, tags), TagBertBatch(packed.rows, words, tags)


def _fixed_mask(dev: TokenizedSentences, masker: Masker) -> tuple[np.ndarray, np.ndarray]:
    """For each token, what the model sees and whether it must be predicted."""
    ids, chosen, rng = dev.ids.copy(), np.zeros(len(dev.ids), bool), np.random.default_rng(0)
    for batch in balanced_batches(dev.lengths, _MASKED_TOGETHER, rng):
        tokens = dev.tokens_of(batch)
        ids[tokens], chosen[tokens] = masker.mask(dev.take(batch), rng)
    return ids, chosen
