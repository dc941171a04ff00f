"""The end of the device's work: from a method's parse to the few numbers that make a tree or a score."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.parsing.charts.cky import cky, span_mask
from zsp_jax.parsing.charts.f1 import span_counts
from zsp_jax.parsing.members import Features
from zsp_jax.parsing.methods.protocol import Decoder, Parse
from zsp_jax.parsing.pipeline.programs import NO_SENTENCE, SentenceProgram
from zsp_jax.trees.tree import Span


class Spans(NamedTuple):
    """A sentence's phrases in any order. Unused places have an end of 0."""

    start: Int[Any, "*sentences spans"]
    end: Int[Any, "*sentences spans"]
    confidence: Float[Any, "*sentences spans"]
    label: Int[Any, "*sentences spans"] | None
    tags: Int[Any, "*sentences words"] | None
    counts: Int[Any, "*sentences 3"] | None  # matched, predicted and gold


def spans_program(decoder: Decoder, min_confidence: float, binary: bool) -> SentenceProgram:
    """Its inputs are a mask of required spans and one of gold spans, either of which may be None."""

    def decode(
        weights: Any, thresholds: Array, length: Array, features: Features, required: Any, gold: Any
    ) -> Spans:
        return chosen_spans(decoder.decode(weights, length, features), length, thresholds, required, gold)

    return SentenceProgram(
        decode, decoder.charts, [decoder.weights, phrase_thresholds(decoder, min_confidence, binary)]
    )


def phrase_thresholds(decoder: Decoder, min_confidence: float = 0.0, binary: bool = False) -> np.ndarray:
    """The confidence that a span of the binary tree needs to stay, and that any span needs to get a label."""
    own = max(min_confidence, decoder.threshold)
    return np.array([min_confidence if binary else own, own], np.float32)


def chosen_spans(
    parse: Parse,
    length: Int[Array, ""],
    thresholds: Float[Any, " 2"],
    required: Bool[Array, "edges edges"] | None = None,
    gold: Bool[Array, "edges edges"] | None = None,
) -> Spans:
    words = len(parse.confidence) - 1
    tree = parse.tree
    if required is not None:
        # Required spans outweigh all others. Then come the method's own, and then its next best.
        preferred = 4.0 * words * required + 2.0 * span_mask(tree) + parse.confidence
        constrained = cky(preferred, length)[0]
        tree = jax.tree.map(lambda new, old: jnp.where(required.any(), new, old), constrained, tree)
    start, end = tree
    if parse.label is not None:  # with labels, one word can be a phrase
        single = jnp.arange(words)
        start = jnp.concatenate([start, single])
        end = jnp.concatenate([end, jnp.where(single < length, single + 1, 0)])

    to_stay, to_be_labelled = thresholds
    is_root = (start == 0) & (end == length)
    confidence = jnp.where(is_root, 1, jnp.minimum(parse.confidence[start, end], 1))
    is_phrase = is_root | (confidence >= jnp.where(end - start > 1, to_stay, to_be_labelled))
    is_given = is_root if required is None else is_root | required[start, end]
    label = None
    if parse.label is not None:
        # In a binary tree, the spans that the method would have flattened get no label.
        has_label = is_given | (confidence >= to_be_labelled)
        label = jnp.where(has_label, parse.label(start, end), -1).astype(jnp.int16)
    end = jnp.where(is_phrase | is_given, end, 0)
    counts = None if gold is None else span_counts(start, end, gold, length)
    tags = None if parse.tags is None else parse.tags.astype(jnp.int16)
    return Spans(start.astype(jnp.int16), end.astype(jnp.int16), confidence, label, tags, counts)


def span_masks(
    spans: Sequence[Collection[Span]], chosen: Int[np.ndarray, " sentences"], words: int
) -> Bool[np.ndarray, "sentences edges edges"]:
    """The spans of the chosen sentences, as charts."""
    masks = np.zeros((len(chosen), words + 1, words + 1), bool)
    for row, index in enumerate(chosen.tolist()):
        if index != NO_SENTENCE and spans[index]:
            starts, ends = zip(*spans[index], strict=True)
            masks[row, starts, ends] = True
    return masks
