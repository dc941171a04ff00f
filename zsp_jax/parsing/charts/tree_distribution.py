"""A chart as a distribution over binary trees: each is as likely as the exponential of its total score.

All of it runs on CKY's scan, with a sum, a draw or a list in place of the maximum. As for `cky`, only the
spans of two or more words within the sentence are read. A score of -inf forbids a span.
"""

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float, Int

from zsp_jax.parsing.charts.cky import (
    IMPOSSIBLE,
    Splits,
    along_first,
    fill_chart,
    follow_splits,
    within_sentence,
)
from zsp_jax.parsing.charts.span_sums import real_spans


def log_partition(
    chart: Float[Array, "edges edges *charts"], length: Int[Array, ""]
) -> Float[Array, "*charts"]:
    """The inside algorithm: the log of the sum, over all trees, of the exponential of their totals."""

    def sum_splits(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        total = jax.nn.logsumexp(left + right, 0)
        return total, jnp.zeros(total.shape, int)

    totals, _ = fill_chart(_readable(chart, length), sum_splits)
    return totals[jnp.maximum(length, 1), 0]


def marginals(
    chart: Float[Array, "edges edges *charts"], length: Int[Array, ""]
) -> Float[Array, "edges edges *charts"]:
    """The probability that the tree holds each span, which is the gradient of `log_partition`.

    As in `span_mask`, single words have 0.
    """
    return jax.grad(lambda chart: log_partition(chart, length).sum())(jnp.asarray(chart, float))


def sample_tree(chart: Float[Array, "edges edges *charts"], length: Int[Array, ""], key: Array) -> Splits:
    """One exact draw from each chart. Every span draws its own split, and the root's are followed."""

    def draw_split(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        totals = left + right
        drawn = jax.random.categorical(jax.random.fold_in(key, width), totals, axis=0)
        return jax.nn.logsumexp(totals, 0), drawn + 1

    _, left_widths = fill_chart(_readable(chart, length), draw_split)
    return follow_splits(left_widths, length)


def k_best(
    chart: Float[Array, "edges edges"], length: Int[Array, ""], k: int
) -> tuple[Splits, Float[Array, " k"]]:
    """The `k` trees with the highest totals as [gaps, k], best first, and those totals.

    If the sentence has fewer trees, the rest are empty and have a total of -inf.
    """
    rank = jnp.arange(k)

    def keep_best(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        splits, starts, _ = left.shape
        left_width = along_first(jnp.arange(1, splits + 1), left)
        # A single word has one tree, not k.
        left = jnp.where((left_width == 1) & (rank > 0), IMPOSSIBLE, left)
        right = jnp.where((left_width == width - 1) & (rank > 0), IMPOSSIBLE, right)
        pairs = left[..., :, None] + right[..., None, :]
        best, choice = jax.lax.top_k(pairs.swapaxes(0, 1).reshape(starts, -1), k)
        return best, choice

    by_rank = jnp.repeat(_readable(chart, length)[..., None], k, axis=-1)
    totals, choices = fill_chart(by_rank, keep_best)
    total = totals[length, 0]
    exists = (total > IMPOSSIBLE / 2) & ((length > 1) | (rank == 0))
    trees = _follow_ranks(choices, length)
    return Splits(*(jnp.where(exists, edge, 0) for edge in trees)), jnp.where(exists, total, -jnp.inf)


def _follow_ranks(choices: Int[Array, "edges words k"], length: Int[Array, ""]) -> Splits:
    """As `follow_splits`, but each choice also says which of each child's k trees it is made of."""
    _, words, k = choices.shape
    boundary = jnp.arange(1, words)[:, None]

    def descend(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, end, rank = state
        place, ranks = jnp.divmod(choices[end - start, start, rank], k * k)
        left_rank, right_rank = jnp.divmod(ranks, k)
        split = start + place + 1
        goes_left, goes_right = split > boundary, split < boundary
        rank = jnp.where(goes_left, left_rank, jnp.where(goes_right, right_rank, rank))
        return jnp.where(goes_right, split, start), jnp.where(goes_left, split, end), rank

    origin = jnp.zeros((words - 1, k), int)
    start, end, _ = jax.lax.fori_loop(
        0, words - 2, descend, (origin, origin + length, origin + jnp.arange(k))
    )
    return within_sentence(Splits(start, end), length)


def _readable(chart: Array, length: Array) -> Array:
    """Whatever the other cells hold, even NaN, reaches neither the result nor its gradient."""
    real = real_spans(len(chart) - 1, length)
    real = real.reshape(*real.shape, *(1,) * (chart.ndim - 2))
    return jnp.maximum(jnp.where(real, chart, 0.0), IMPOSSIBLE)
