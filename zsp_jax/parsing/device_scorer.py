"""Score an encoder's weights against gold trees inside your own `jit`."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.huggingface.loading import LoadedModel, load_model
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.charts.f1 import f1_score
from zsp_jax.parsing.charts.span_scores import SpanScore
from zsp_jax.parsing.marked import chart_lengths
from zsp_jax.parsing.members import Ensemble
from zsp_jax.parsing.methods import load_method, method_info
from zsp_jax.parsing.pipeline.programs import NO_SENTENCE, pick
from zsp_jax.parsing.pipeline.reader import sentence_features
from zsp_jax.parsing.pipeline.sources import WordReadout, tokenize_chart_words, word_places
from zsp_jax.parsing.pipeline.spans import chosen_spans, phrase_thresholds, span_masks
from zsp_jax.parsing.preset import Preset
from zsp_jax.tokens.packing import balance_rows, balanced_batches, round_up
from zsp_jax.tokens.rows import Rows, lay_out
from zsp_jax.treebanks.gold import Gold, read_gold
from zsp_jax.trees.scoring import scored_spans

_ROW_TOKENS = 128
_MAX_WORDS = 128


class _GoldBatch(NamedTuple):
    rows: Rows
    word_index: Int[Any, "*batches rows tokens"]
    word_slot: Int[Any, "*batches rows tokens"]
    first_slot: Int[Any, "*batches sentences"]
    length: Int[Any, "*batches sentences"]
    gold: Bool[Any, "*batches sentences edges edges"]


class DeviceScorer:
    """Gold trees, tokenised and packed once. Its methods are pure functions of the encoder's weights.

    `model` gives the encoder's shape and tokenizer, and is by default the one that the preset names.
    The scores are those of `evaluate` with the standard protocol.
    """

    def __init__(
        self,
        gold: Gold | StrPath,
        preset: Preset | StrPath,
        model: LoadedModel | StrPath | None = None,
        *,
        dtype: DType = "float32",
        batch_size: int = 32,
        scores: Mapping[str, SpanScore] | None = None,
    ) -> None:
        preset = preset if isinstance(preset, Preset) else Preset.load(preset)
        if not isinstance(gold, Gold):
            gold = read_gold(gold, split="dev")
        if not isinstance(model, LoadedModel):
            model = load_model(str(model or preset.pinned(0)), preset.depth(0))
        _check_suits(preset, model, gold)
        ensemble = Ensemble(preset.members, scores)
        self._encoder = Encoder(model.config, jnp.dtype(dtype))
        self._readout = WordReadout(ensemble.heads_of(0), ensemble.layers_of(0), preset.options.pooling)
        self._decoder = load_method(preset.method).decoder(preset, ensemble)
        self._renormalise = preset.options.renormalise
        self._batches, self._order = _pack_gold(gold, model, batch_size)

    def counts(self, params: Params) -> Int[Array, "sentences 3"]:
        """Each gold sentence's matched, predicted and gold spans. `params` are the encoder's.

        A sentence for which the encoder gives values that are not finite has -1 for all three.
        """
        with jax.default_matmul_precision(jax.default_matmul_precision.value or "float32"):
            by_batch = jax.lax.map(lambda batch: self._count_batch(params, batch), self._batches)
        return by_batch.reshape(-1, 3)[self._order]

    def sentence_f1(self, params: Params) -> Float[Array, ""]:
        """NaN if the encoder gives values that are not finite."""
        counts = self.counts(params)
        return jnp.where(counts.min() < 0, jnp.nan, f1_score(*counts.T).mean())

    def _count_batch(self, params: Params, batch: _GoldBatch) -> Int[Array, "sentences 3"]:
        output: Any = self._encoder.apply({"params": params}, *batch.rows)
        rows = [self._readout(params, output, batch.word_index, batch.word_slot)]
        decoder, words = self._decoder, batch.gold.shape[-1] - 1

        def count(first_slot: Array, length: Array, gold: Array) -> Any:
            features = sentence_features(rows, first_slot, length, words, self._renormalise)
            parse = decoder.decode(decoder.weights, length, features)
            counts: Any = chosen_spans(parse, length, phrase_thresholds(decoder), gold=gold).counts
            is_finite = jnp.isfinite(sum(array.sum() for array in jax.tree.leaves(features)))
            return jnp.where(is_finite, counts, -1)

        return jax.vmap(count)(batch.first_slot, batch.length, batch.gold)


def _check_suits(preset: Preset, model: LoadedModel, gold: Gold) -> None:
    if len(preset.models) > 1:
        raise ZspError(f"one encoder is scored at a time, but this preset reads {len(preset.models)} models")
    if (
        preset.depth(0) > model.config.layers
        or max(member.head for member in preset.members) > model.config.heads
    ):
        raise ZspError("the preset uses a layer or a head that this model does not have")
    if method_info(preset.method).labelled and gold.punctuation == "context":
        raise ZspError(
            "a labelled preset parses all that it reads: keep or remove the gold trees' punctuation"
        )


def _pack_gold(gold: Gold, model: LoadedModel, batch_size: int) -> tuple[_GoldBatch, np.ndarray]:
    """Batches of one shape, stacked, and where each sentence lies among their rows."""
    tokenized = tokenize_chart_words(model.splitter, gold.sentences)
    lengths = np.array(chart_lengths(gold.sentences))
    too_long = np.flatnonzero((tokenized.lengths > model.config.max_tokens) | (lengths > _MAX_WORDS))
    if len(too_long):
        raise ZspError(
            f"{gold.sentences[too_long[0]].place}: this sentence is over {_MAX_WORDS} words or beyond the "
            "model's window; read the gold trees with a lower max_words"
        )
    groups = balanced_batches(tokenized.lengths, min(batch_size, len(lengths)), np.random.default_rng(0))
    size, words = max(map(len, groups)), round_up(lengths.max())
    rows = -(-max(tokenized.lengths[group].sum() for group in groups) // _ROW_TOKENS)
    tokens = round_up(max(words, *(balance_rows(tokenized.lengths[group], rows)[1] for group in groups)))

    spans = [scored_spans(sentence.tree) for sentence in gold.sentences]
    batches, order = [], np.zeros(len(lengths), int)
    for number, group in enumerate(groups):
        sentences = tokenized.take(group)
        placement = balance_rows(sentences.lengths, rows)[0]
        packed = lay_out(sentences, placement, (rows, tokens))
        places = np.where(np.arange(size) < len(group), np.arange(size), NO_SENTENCE)
        chosen = pick(group, places, NO_SENTENCE)
        # A sentence has no more words than tokens, so its first token's place will do for its first word.
        first_slot = pick(placement.row * tokens + placement.offset, places, 0)
        word_index, word_slot = word_places(sentences, packed, placement.offset)
        masks = span_masks(spans, chosen, words)
        batches.append(
            _GoldBatch(packed.rows, word_index, word_slot, first_slot, pick(lengths, chosen, 0), masks)
        )
        order[group] = number * size + np.arange(len(group))
    return jax.tree.map(lambda *arrays: np.stack(arrays), *batches), order
