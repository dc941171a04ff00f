"""Score an encoder's weights against gold trees inside your own `jit`."""

from collections.abc import Mapping
from dataclasses import replace
from os import PathLike

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.errors import ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.models.config import DType
from zsp_jax.models.huggingface.loading import LoadedModel
from zsp_jax.models.huggingface.weights import Params
from zsp_jax.parsing.batching.batcher import SCORER
from zsp_jax.parsing.charts.f1 import f1_score
from zsp_jax.parsing.charts.span_scores import SpanScore
from zsp_jax.parsing.inputs.batch import Batch
from zsp_jax.parsing.inputs.sentences import chart_lengths
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.preset import Preset
from zsp_jax.treebanks.gold import Gold, read_gold

_MAX_WORDS = 128


class DeviceScorer:
    """Scores an encoder's weights against gold trees, in pure functions for your own `jit`.

    The trees are tokenised and packed once. The scores are those of `evaluate` with the standard protocol.

    Args:
        gold: What `read_gold` returns, or a treebank file, or a folder whose dev split is read.
        preset: The parser whose heads and method are used. It must read only one model.
        model: Gives the encoder's shape and tokenizer. By default it is the one that the preset names.
        dtype: The precision of the encoder.
        batch_size: About how many sentences are encoded at once.
        scores: Span scores of your own that the preset names.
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
        if len(preset.models) > 1:
            raise ZspError(
                f"one encoder is scored at a time, but this preset reads {len(preset.models)} models"
            )
        if not isinstance(model, LoadedModel | str | PathLike | None):
            raise ZspError(
                "`model` must be a name, a folder or what load_model returns: an adapter has no weights"
            )
        if not isinstance(gold, Gold):
            gold = read_gold(gold, "context" if preset.labels else "remove", split="dev")
        if not preset.labels:
            preset = replace(preset, options=replace(preset.options, punctuation=gold.punctuation))
        models = {preset.models[0]: model} if model else None
        self._parser = Parser.load(preset, models=models, scores=scores, dtype=dtype)
        self._sentences = len(gold.sentences)
        fits = self._parser.fits(gold.sentences)
        for sentence, length, is_whole in zip(
            gold.sentences, chart_lengths(gold.sentences), fits, strict=True
        ):
            if length > _MAX_WORDS or not is_whole:
                limit = f"over {_MAX_WORDS} words or beyond the model's window"
                raise ZspError(f"{sentence.place}: {limit}; read the trees with a lower max_words")
        self._batch = self._parser.encode(gold, shards=-(-self._sentences // batch_size))

    def counts(self, params: Params) -> Int[Array, "sentences 3"]:
        """Count each gold sentence's matched, predicted and gold spans.

        Args:
            params: The encoder's weights.

        Returns:
            The counts, [sentences, 3]. They are -1 where the encoder gives values that are not finite.
        """

        def count(shard: Batch) -> Array:
            outputs = self._parser.apply({"encoder": params, SCORER: self._parser.params[SCORER]}, shard)
            assert outputs.counts is not None and outputs.is_finite is not None
            return jnp.where(outputs.is_finite[:, None], outputs.counts, -1)

        shards = len(jax.tree.leaves(self._batch.rows)[0])
        by_shard = jax.tree.map(lambda array: array.reshape(shards, -1, *array.shape[1:]), self._batch)
        return jax.lax.map(count, by_shard).reshape(-1, 3)[: self._sentences]

    def sentence_f1(self, params: Params) -> Float[Array, ""]:
        """Compute the mean sentence F1.

        Args:
            params: The encoder's weights.

        Returns:
            The F1 in percent, or NaN if the encoder gives values that are not finite.
        """
        counts = self.counts(params)
        return jnp.where(counts.min() < 0, jnp.nan, f1_score(*counts.T).mean())
