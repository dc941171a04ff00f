"""The parsing paper's syntactic distances: from a chart, and to a tree with its two optional biases."""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.charts.cky import cky
from zsp_jax.parsing.charts.span_sums import real_spans


def chart_distances(
    scores: Float[Array, "fenceposts fenceposts members"], length: Int[Array, ""]
) -> Float[Array, "split_points members"]:
    """Turn charts into syntactic distances, by CKY and the paper's Algorithm 1.

    Args:
        scores: A chart for each member, [start, end, members]. Higher is better.
        length: The sentence's number of words.

    Returns:
        At each split point, the cost of the best tree's subtree that is split there, [split_points, members].
    """
    # A parent must cost no less than its child. The paper's scores are never positive, and stay as they are.
    real = real_spans(len(scores) - 1, length)[..., None]
    _, totals = cky(scores - scores.max((0, 1), where=real, initial=0), length)
    return -totals


def add_right_bias(
    distances: Float[Array, " split_points"], length: Int[Array, ""], weight: float
) -> Float[Array, " split_points"]:
    """Raise earlier split points' distances, by up to `weight` times the mean (Kim et al. 2020)."""
    point = jnp.arange(len(distances))
    earliness = 1 - point / jnp.maximum(length - 2, 1)
    return distances + weight * distances.mean(where=point < length - 1) * earliness


def coo_order(
    distances: Float[Array, " split_points"], length: Int[Array, ""]
) -> Float[Array, " split_points"]:
    """Reorder distances so that each split is followed by one after the next word (Dyer et al. 2019)."""
    point = jnp.arange(len(distances))

    def split(order: Array, step: tuple[Array, Array]) -> tuple[Array, None]:
        turn, chosen = step
        due = ((point == chosen) | (point == chosen + 1)) & jnp.isinf(order) & jnp.isinf(order[chosen])
        return jnp.where(due, 2 * turn + point - chosen, order), None

    turns = jnp.argsort(jnp.where(point < length - 1, -distances, jnp.inf))
    return -jax.lax.scan(split, jnp.full(len(point), jnp.inf), (point, turns))[0]
