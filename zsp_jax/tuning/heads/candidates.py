"""The members that tuning chooses among, the sentences that they can read, and the tree that each makes."""

import os
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, UInt8

from zsp_jax.errors import ZspError, ZspWarning
from zsp_jax.files.finding import readable_name
from zsp_jax.parsing.batching.batcher import Batcher, SentenceFunction
from zsp_jax.parsing.charts.cky import cky
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES
from zsp_jax.parsing.features import Features
from zsp_jax.parsing.inputs.loading import Model, size_of
from zsp_jax.parsing.inputs.sentences import HasChartWords, chart_lengths
from zsp_jax.parsing.members import MEAN_HEAD, STATE_SCORES
from zsp_jax.parsing.preset import Member
from zsp_jax.progress import track
from zsp_jax.treebanks.gold import Gold, GoldSentence

ALL_CAUSAL = "causal"  # stands for all the causal scores
MAX_WORDS = 128  # thousands of charts of a sentence are held at once


def candidates(models: Sequence[Model], scores: Sequence[str], layers: int | None = None) -> list[Member]:
    """List every head of every model with every score, ordered by score, model, layer and head."""
    members = []
    for score, (index, model) in product(scores, enumerate(models)):
        depth, heads = size_of(model)
        # A layer has only one set of states.
        own = [MEAN_HEAD] if score in STATE_SCORES else range(heads + 1)
        for layer, head in product(range(1, min(layers or depth, depth) + 1), own):
            members.append(Member(index, layer, head, score))
    return members


def distinct_scores(scores: Iterable[str]) -> list[str]:
    """List the scores once each, with "causal" spelt out as all the causal ones."""
    names: list[str] = []
    for name in [scores] if isinstance(scores, str) else scores:
        names += CAUSAL_SCORES if name == ALL_CAUSAL else [name]
    return list(dict.fromkeys(names))


def usable_sentences(
    gold: Gold, batcher: Batcher, max_words: int, use: str = "tuning on"
) -> list[GoldSentence]:
    """Keep the sentences that every model reads whole. A warning counts the others."""
    tokenized = batcher.builder.tokenize(gold.sentences)
    max_words = min(max_words, batcher.builder.max_words)
    is_usable = tokenized.fits & (tokenized.lengths <= max_words)
    limit = f"over {max_words} words or beyond a model's window"
    if not is_usable.any():
        raise ZspError(f"{corpus_name(gold)}: every sentence is {limit}")
    if left_out := np.count_nonzero(~is_usable):
        warnings.warn(
            f"{corpus_name(gold)}: not {use} {left_out} sentences {limit}", ZspWarning, stacklevel=3
        )
    return [gold.sentences[index] for index in np.flatnonzero(is_usable)]


def corpus_name(gold: Gold) -> str:
    """Name a treebank by its file or folder, without the path to it."""
    return readable_name(Path(os.path.commonpath([os.path.abspath(file) for file in gold.files])).name)


def member_trees(
    batcher: Batcher, sentences: Sequence[HasChartWords]
) -> Iterator[UInt8[np.ndarray, "members split_points 2"]]:
    """Parse each sentence with every member alone, and give the starts and ends of those trees' spans."""
    ensemble = batcher.ensemble

    def trees(_: None, length: Array, features: Features) -> Array:
        charts = jnp.stack(
            [ensemble.charts(score, heads, length) for score, heads in ensemble.by_score(features.attention)]
        )
        # A score at a time: its charts then fit the CPU's cache.
        spans = jnp.stack(jax.lax.map(lambda chart: cky(chart, length)[0], charts), -1)
        return spans.swapaxes(1, 2).reshape(-1, spans.shape[1], 2).astype(jnp.uint8)

    padded = batcher.map(SentenceFunction(trees, len(ensemble.members)), sentences)
    for spans, length in zip(
        track(padded, "reading sentences", len(sentences)), chart_lengths(sentences), strict=True
    ):
        yield spans[:, : length - 1].copy()
