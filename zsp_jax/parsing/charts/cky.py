"""CKY as a scan over span widths, and the paper's two algorithms between trees and distances.

A chart is indexed [start, end] by fenceposts. A sentence of n words has n + 1 of them, and the n - 1 inner
ones are its split points. A chart may be padded beyond the sentence. Any further axes hold independent
charts of that sentence; they stay last, where the hardware vectorises them.
"""

from collections.abc import Callable
from functools import partial
from itertools import pairwise
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

IMPOSSIBLE = -1e30

# A scan has one shape, but narrow spans have few splits and wide ones few starts.
# Scanning the widths in stages, each with its own shape, saves about two thirds of the work.
_STAGES = 3

# From the totals of left and right children, each [splits, starts, *charts], and their parents' width:
# the children's combined total, and a whole number that says how it came about.
Combine = Callable[[Array, Array, Array], tuple[Array, Array]]


class Splits(NamedTuple):
    """A binary tree: for each split point between two words, the span that is split there.

    Split point g follows word g. Those past the sentence's end have the empty span (0, 0).
    """

    start: Int[Array, "split_points *charts"]
    end: Int[Array, "split_points *charts"]


def cky(
    scores: Float[Array, "fenceposts fenceposts *charts"], length: Int[Array, ""]
) -> tuple[Splits, Float[Array, "split_points *charts"]]:
    """Find the binary tree whose spans have the highest total score, by the CKY algorithm.

    With negated costs as scores, the negated totals are the syntactic distances of the paper's Algorithm 1.
    Ties go to the most even split, so a chart that says nothing favours no branching direction.

    Args:
        scores: Each span's score, [start, end], for a padded sentence. Further axes hold separate charts.
        length: The sentence's number of words.

    Returns:
        The tree, and at each split point the total of the subtree that is split there, [split_points].
    """
    totals, left_widths = _fill_charts_side_by_side(jnp.asarray(scores))
    tree = follow_splits(left_widths, length)
    return tree, _look_up(totals, tree)


def follow_splits(left_widths: Int[Array, "fenceposts words *charts"], length: Int[Array, ""]) -> Splits:
    """Read the tree out of a filled chart. Each split point walks down from the root to its own span."""
    words = left_widths.shape[1]
    origin = jnp.zeros_like(left_widths[0, 1:]) + jnp.zeros_like(length)  # sharded as both inputs are
    boundary = along_first(jnp.arange(1, words), origin)

    def descend(_: int, span: Splits) -> Splits:
        split = span.start + _look_up(left_widths, span)
        return Splits(
            jnp.where(split < boundary, split, span.start), jnp.where(split > boundary, split, span.end)
        )

    return within_sentence(jax.lax.fori_loop(0, words - 2, descend, Splits(origin, origin + length)), length)


def within_sentence(tree: Splits, length: Int[Array, ""]) -> Splits:
    """Empty the spans at the split points that lie beyond the sentence."""
    boundary = along_first(jnp.arange(1, len(tree.start) + 1), tree.start)
    return Splits(*(jnp.where(boundary < length, side, 0) for side in tree))


def top_down(distances: Float[Array, "split_points *charts"], length: Int[Array, ""]) -> Splits:
    """Build a tree by splitting at the largest distance, and recursing (the paper's Algorithm 2).

    Of equal distances the leftmost is split first. No recursion is needed: a point's span reaches to the
    nearest point on each side that is split earlier.

    Args:
        distances: The distance between each two adjacent words, [split_points]. Further axes hold separate
            trees.
        length: The sentence's number of words.

    Returns:
        The binary tree.
    """
    boundary = along_first(jnp.arange(1, len(distances) + 1), distances)
    other, others = boundary[:, None], distances[:, None]
    start = jnp.where((other < boundary) & (others >= distances), other, 0).max(0)
    end = jnp.where((other > boundary) & (others > distances), other, length).min(
        0, initial=len(distances) + 1
    )
    inside = boundary < length
    return Splits(jnp.where(inside, start, 0), jnp.where(inside, jnp.minimum(end, length), 0))


def span_mask(tree: Splits) -> Bool[Array, "fenceposts fenceposts *charts"]:
    """Mark a tree's spans of two or more words in a chart.

    Args:
        tree: A binary tree, such as `cky` gives.

    Returns:
        True at [start, end] for each of its spans.
    """
    size = len(tree.start) + 2
    charts = jnp.indices(tree.start.shape, sparse=True)[1:]
    mask = jnp.zeros((size, size, *tree.start.shape[1:]), bool)
    return mask.at[(tree.start, tree.end, *charts)].set(tree.end > 0)


def average_trees(
    trees: Splits, length: Int[Array, ""]
) -> tuple[Splits, Float[Array, "fenceposts fenceposts"]]:
    """Find the binary tree whose spans get the most votes from several trees of one sentence.

    Args:
        trees: The voters, with arrays of [split_points, members].
        length: The sentence's number of words.

    Returns:
        The winning tree, and each span's share of the votes, [start, end].
    """
    votes = span_mask(trees).sum(-1, dtype=jnp.float32)  # whole numbers, so that ties are exact
    return cky(votes, length)[0], votes / trees.start.shape[-1]


def fill_chart(scores: Array, combine: Combine) -> tuple[Array, Array]:
    """Run CKY's recursion. Returns, by [width, start], each span's total and the choice made there."""
    words, charts = scores.shape[0] - 1, scores.shape[2:]
    corner = (0,) * len(charts)
    by_width = by_width_and_start(scores)
    stages = list(pairwise(sorted({2 + (words - 1) * stage // _STAGES for stage in range(_STAGES + 1)})))

    def step(shape: tuple[int, ...], tables: tuple[Array, Array], width: Array) -> Any:
        by_start, by_end = tables
        splits, starts = shape[:2]
        right = jax.lax.dynamic_slice(by_end, (words - width + 1, width, *corner), shape)
        children, choice = combine(by_start[1 : splits + 1, :starts], right, width)
        row = (children + by_width[width, :starts])[None]
        by_start = jax.lax.dynamic_update_slice(by_start, row, (width, 0, *corner))
        by_end = jax.lax.dynamic_update_slice(by_end, row, (words - width, width, *corner))
        return (by_start, by_end), choice

    # Totals are stored twice, so that all left children are one slice and all right children another.
    size = words + max(stop - first for first, stop in stages)
    zero = jnp.zeros_like(scores[0, 0])  # sharded as the scores are, which a scan asks of its carry
    by_start = _with_single_words(by_width.shape, row=1) + zero
    by_end = _with_single_words((size, size, *charts), row=words - 1) + zero
    choices = [jnp.zeros_like(by_start[:2], int)]  # spans of under two words have no split
    for first, stop in stages:
        stage = partial(step, (stop - 2, words - first + 1, *charts))
        (by_start, by_end), found = jax.lax.scan(stage, (by_start, by_end), jnp.arange(first, stop))
        choices.append(jnp.pad(found, [(0, 0), (0, first - 1), *[(0, 0)] * len(charts)]))
    return by_start, jnp.concatenate(choices)


def by_width_and_start(chart: Float[Array, "fenceposts fenceposts *charts"]) -> Array:
    """Index a chart by [width, start], as CKY's tables are."""
    words = len(chart) - 1
    widths, starts = jnp.indices((words + 1, words))
    return chart[starts, jnp.minimum(starts + widths, words)]


def _fill_with_best(scores: Array) -> tuple[Array, Array]:
    """Each span's best total, and the width of its left child."""
    words = len(scores) - 1

    def best_split(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        totals = left + right
        best = totals.max(0)
        # A second reduction is faster than argmax, and can prefer the most even of equal splits.
        left_width = along_first(jnp.arange(1, len(totals) + 1), totals)
        preference = jnp.where(totals == best, jnp.abs(2 * left_width - width), words) * words + left_width
        return best, preference.min(0) % words

    return fill_chart(scores, best_split)


def _look_up(table: Array, span: Splits) -> Array:
    flat = table.reshape(-1, *table.shape[2:])
    return jnp.take_along_axis(flat, (span.end - span.start) * table.shape[1] + span.start, 0, mode="clip")


def _with_single_words(shape: tuple[int, ...], row: int) -> Array:
    """An empty table, but for the row of one-word spans. XLA would fold a scatter into a large constant."""
    return jnp.where(jax.lax.broadcasted_iota(int, shape, 0) == row, 0.0, IMPOSSIBLE).astype(float)


@jax.custom_batching.custom_vmap
def _fill_with_batch_last(scores: Array) -> tuple[Array, Array]:
    return _fill_with_best(scores)


@_fill_with_batch_last.def_vmap
def _fill_batch(
    sentences: int, is_batched: Any, scores: Array
) -> tuple[tuple[Array, ...], tuple[bool, bool]]:
    """`vmap` would put the sentences first. As further charts on the last axis they fill twice as fast."""
    _, size, _, *charts = scores.shape
    tables = _fill_with_batch_last(jnp.moveaxis(scores, 0, 2).reshape(size, size, -1))
    tables = [table.reshape(*table.shape[:2], sentences, *charts) for table in tables]
    return tuple(jnp.moveaxis(table, 2, 0) for table in tables), (True, True)


# A custom `vmap` has no reverse mode, so derivatives come from the plain function.
_fill_charts_side_by_side = jax.custom_jvp(_fill_with_batch_last)
_fill_charts_side_by_side.defjvp(lambda scores, changes: jax.jvp(_fill_with_best, scores, changes))


def along_first(values: Array, like: Array) -> Array:
    """Reshape a vector so that it broadcasts along the first axis of `like`."""
    return values.reshape(-1, *(1,) * (like.ndim - 1))
