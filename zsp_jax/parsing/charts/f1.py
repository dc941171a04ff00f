"""Span matching and F1 on the device, against masks of gold spans."""

from collections.abc import Collection, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.parsing.charts.cky import Splits
from zsp_jax.parsing.charts.span_sums import real_spans
from zsp_jax.trees.scoring import scored_spans
from zsp_jax.trees.tree import Span, Tree


def span_masks(
    spans: Sequence[Collection[Span]], words: int
) -> Bool[np.ndarray, "sentences fenceposts fenceposts"]:
    """Mark each sentence's spans in a chart for `words` words."""
    masks = np.zeros((len(spans), words + 1, words + 1), bool)
    for mask, own in zip(masks, spans, strict=True):
        for start, end in own:
            mask[start, end] = True
    return masks


def gold_masks(trees: Sequence[Tree]) -> list[Bool[np.ndarray, "1 _fenceposts _fenceposts"]]:
    """Mark each tree's scored spans in a chart of its own size."""
    return [span_masks([scored_spans(tree)], len(tree.words)) for tree in trees]


def f1_score(matched: Array, predicted: Array, gold: Array) -> Array:
    """Compute F1 in percent from counts of spans. With nothing to find and nothing found, it is 100."""
    total = predicted + gold
    return jnp.where(total > 0, 200 * matched / jnp.maximum(total, 1), 100)


def tree_f1(
    tree: Splits, gold: Bool[Array, "fenceposts fenceposts"], length: Int[Array, ""]
) -> Float[Array, "*charts"]:
    """Compute the sentence F1 of binary trees. Single words and the whole sentence are not scored.

    Args:
        tree: A binary tree, or several along further axes.
        gold: True at [start, end] for each gold span.
        length: The sentence's number of words.

    Returns:
        Each tree's F1, in percent.
    """
    gold = _scored(gold, length)
    return f1_score(gold[tree.start, tree.end].sum(0), length - 2, gold.sum())


def span_counts(
    start: Int[Array, " spans"],
    end: Int[Array, " spans"],
    gold: Bool[Array, "fenceposts fenceposts"],
    length: Int[Array, ""],
) -> Int[Array, " 3"]:
    """Count the matched, predicted and gold spans of a tree of any shape.

    As in the standard protocol, a span counts once however often it is given, and single words and the whole
    sentence are not scored.

    Args:
        start: Where each predicted span starts, [spans].
        end: Where each ends, [spans]. Places with an end of 0 are unused.
        gold: True at [start, end] for each gold span.
        length: The sentence's number of words.

    Returns:
        The three counts, in that order.
    """
    predicted = _scored(jnp.zeros_like(gold).at[start, end].set(True), length)
    gold = _scored(gold, length)
    return jnp.stack([(predicted & gold).sum(), predicted.sum(), gold.sum()])


def _scored(spans: Array, length: Array) -> Array:
    fencepost = jnp.arange(len(spans))
    is_root = (fencepost[:, None] == 0) & (fencepost == length)
    return spans & real_spans(len(spans) - 1, length) & ~is_root
