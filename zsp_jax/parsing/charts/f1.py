"""Span matching and F1 on the device, against masks of gold spans."""

from collections.abc import Collection, Sequence

import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.parsing.charts.cky import Splits
from zsp_jax.trees.scoring import scored_spans
from zsp_jax.trees.tree import Span, Tree


def spans_to_mask(spans: Collection[Span], length: int) -> Bool[np.ndarray, "1 edges edges"]:
    mask = np.zeros((1, length + 1, length + 1), bool)
    for start, end in spans:
        mask[0, start, end] = True
    return mask


def gold_masks(trees: Sequence[Tree]) -> list[np.ndarray]:
    return [spans_to_mask(scored_spans(tree), len(tree.words)) for tree in trees]


def f1_score(matched: Array, predicted: Array, gold: Array) -> Array:
    """In percent. With nothing to find and nothing found, it is 100."""
    total = predicted + gold
    return jnp.where(total > 0, 200 * matched / jnp.maximum(total, 1), 100)


def tree_f1(
    tree: Splits, gold: Bool[Array, "edges edges"], length: Int[Array, ""]
) -> Float[Array, "*charts"]:
    """Sentence F1 of binary trees. `gold` leaves out the whole sentence, as `gold_masks` does."""
    return f1_score(gold[tree.start, tree.end].sum(0), length - 2, gold.sum())


def span_counts(
    start: Int[Array, " spans"],
    end: Int[Array, " spans"],
    gold: Bool[Array, "edges edges"],
    length: Int[Array, ""],
) -> Int[Array, " 3"]:
    """Matched, predicted and gold spans, for a tree of any shape. Places with an end of 0 are unused.

    As in the standard protocol, single words and the whole sentence are not predictions.
    """
    is_scored = (end - start > 1) & (end - start < length)
    return jnp.stack([(is_scored & gold[start, end]).sum(), is_scored.sum(), gold.sum()])
