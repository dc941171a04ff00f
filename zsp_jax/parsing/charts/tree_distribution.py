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
    by_width_and_start,
    fill_chart,
    follow_splits,
    within_sentence,
)
from zsp_jax.parsing.charts.span_sums import real_spans


def log_partition(
    chart: Float[Array, "fenceposts fenceposts *charts"], length: Int[Array, ""]
) -> Float[Array, "*charts"]:
    """Compute the log of the sum of exp(total score) over all binary trees, by the inside algorithm.

    Args:
        chart: Each span's score, [start, end]. Further axes hold separate charts.
        length: The sentence's number of words.

    Returns:
        A number for each chart. It is differentiable.
    """

    def sum_splits(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        total = jax.nn.logsumexp(left + right, 0)
        return total, jnp.zeros(total.shape, int)

    totals, _ = fill_chart(_readable(chart, length), sum_splits)
    return totals[jnp.maximum(length, 1), 0]


def marginals(
    chart: Float[Array, "fenceposts fenceposts *charts"], length: Int[Array, ""]
) -> Float[Array, "fenceposts fenceposts *charts"]:
    """Compute the probability that the tree holds each span, as the gradient of `log_partition`.

    Args:
        chart: Each span's score, [start, end]. Further axes hold separate charts.
        length: The sentence's number of words.

    Returns:
        The probabilities, in the chart's shape. As in `span_mask`, single words have 0.
    """
    return jax.grad(lambda chart: log_partition(chart, length).sum())(jnp.asarray(chart, float))


def sample_tree(
    chart: Float[Array, "fenceposts fenceposts *charts"], length: Int[Array, ""], key: Array
) -> Splits:
    """Draw a binary tree exactly, with a probability in proportion to exp(total score).

    Args:
        chart: Each span's score, [start, end]. Further axes hold separate charts.
        length: The sentence's number of words.
        key: A JAX random key.

    Returns:
        One tree for each chart.
    """

    def draw_split(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        totals = left + right
        drawn = jax.random.categorical(jax.random.fold_in(key, width), totals, axis=0)
        return jax.nn.logsumexp(totals, 0), drawn + 1

    _, left_widths = fill_chart(_readable(chart, length), draw_split)
    return follow_splits(left_widths, length)


def flat_log_partition(
    log_odds: Float[Array, "fenceposts fenceposts"], length: Int[Array, ""]
) -> Float[Array, ""]:
    """Compute the log normaliser over trees whose phrases may have any number of children.

    Single words and the whole sentence are spans like any other. Each set is counted once, by reading
    a phrase as its first child, which is a word or a phrase, and then the rest, which need not be either.

    Args:
        log_odds: Each span's log-odds of being a phrase, [start, end].
        length: The sentence's number of words.

    Returns:
        The log of the sum, over all sets of spans that do not cross, of the product of their odds.
    """
    chart = _readable(log_odds, length)
    is_wide = jnp.arange(len(chart))[:, None] > 1
    share_as_phrase = jnp.where(is_wide, by_width_and_start(jax.nn.log_sigmoid(chart)), 0)

    def sum_splits(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        splits, starts = left.shape
        total = jax.nn.logsumexp(left + share_as_phrase[1 : splits + 1, :starts] + right, 0)
        return total, jnp.zeros(total.shape, int)

    totals, _ = fill_chart(jax.nn.softplus(chart), sum_splits)
    is_word = jnp.arange(len(chart) - 1) < length
    single_words = jax.nn.softplus(jnp.where(is_word, jnp.diagonal(log_odds, 1), IMPOSSIBLE))
    return totals[jnp.maximum(length, 1), 0] + single_words.sum()


def k_best(
    chart: Float[Array, "fenceposts fenceposts"], length: Int[Array, ""], k: int, flat: bool = False
) -> tuple[Splits, Float[Array, " k"]]:
    """Find the `k` trees with the highest total scores, best first.

    Args:
        chart: Each span's score, [start, end].
        length: The sentence's number of words.
        k: How many trees. Under `jit` it must be static, as must `flat`.
        flat: Let a phrase have any number of children. A split point that starts no phrase of its own then
            has an empty span.

    Returns:
        The trees, [split_points, k], and their totals, [k]. If the sentence has fewer trees, the rest are
        empty and have a total of -inf.
    """
    chart = _readable(chart, length)
    rank = jnp.arange(k)

    def keep_best(left: Array, right: Array, width: Array) -> tuple[Array, Array]:
        splits, starts, _ = left.shape
        left_width = along_first(jnp.arange(1, splits + 1), left)
        start = jnp.arange(starts)[:, None]
        is_word = left_width == width - 1
        # A single word has one tree, not k.
        left = jnp.where((left_width == 1) & (rank > 0), IMPOSSIBLE, left)
        right = jnp.where(is_word & (rank > 0), IMPOSSIBLE, right)
        rights = [right + chart[start + left_width, start + width]]
        if flat:  # ranks from k on stand for further children of the same phrase
            rights.append(jnp.where(is_word, IMPOSSIBLE, right))
        left += chart[start, start + left_width]
        pairs = left[..., :, None] + jnp.concatenate(rights, -1)[..., None, :]
        best, choice = jax.lax.top_k(pairs.swapaxes(0, 1).reshape(starts, -1), k)
        return best, choice

    # The tables hold the totals of a span's children. Its own score is added by its parent.
    totals, choices = fill_chart(jnp.repeat(jnp.zeros_like(chart)[..., None], k, axis=-1), keep_best)
    total = totals[length, 0] + chart[0, length]
    exists = (total > IMPOSSIBLE / 2) & ((length > 1) | (rank == 0))
    trees = _follow_ranks(choices, length, 2 * k if flat else k)
    return Splits(*(jnp.where(exists, side, 0) for side in trees)), jnp.where(exists, total, -jnp.inf)


def _follow_ranks(
    choices: Int[Array, "fenceposts words k"], length: Int[Array, ""], right_ranks: int
) -> Splits:
    """As `follow_splits`, but each choice also says which of each child's k trees it is made of."""
    _, words, k = choices.shape
    boundary = jnp.arange(1, words)[:, None]

    def descend(_: int, state: tuple[Array, Array, Array]) -> tuple[Array, Array, Array]:
        start, end, rank = state
        place, ranks = jnp.divmod(choices[end - start, start, rank % k], k * right_ranks)
        left_rank, right_rank = jnp.divmod(ranks, right_ranks)
        split = start + place + 1
        goes_left, goes_right = split > boundary, split < boundary
        rank = jnp.where(goes_left, left_rank, jnp.where(goes_right, right_rank, rank))
        return jnp.where(goes_right, split, start), jnp.where(goes_left, split, end), rank

    origin = jnp.zeros_like(choices[0, 1:]) + jnp.zeros_like(length)
    root = (origin, origin + length, origin + jnp.arange(k))
    start, end, rank = jax.lax.fori_loop(0, words - 2, descend, root)
    return within_sentence(Splits(jnp.where(rank < k, start, 0), jnp.where(rank < k, end, 0)), length)


def _readable(chart: Array, length: Array) -> Array:
    """Whatever the other cells hold, even NaN, reaches neither the result nor its gradient."""
    real = real_spans(len(chart) - 1, length)
    real = real.reshape(*real.shape, *(1,) * (chart.ndim - 2))
    return jnp.maximum(jnp.where(real, chart, 0.0), IMPOSSIBLE)
