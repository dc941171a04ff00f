"""The partition function, marginals, samples and k-best lists, against enumeration."""

from collections import Counter

import jax
import numpy as np
import pytest
from scipy.special import logsumexp, softmax
from tree_enumeration import every_flat_tree, every_tree, spans_of

from zsp_jax.arrays import Splits, k_best, log_partition, marginals, sample_tree
from zsp_jax.parsing.charts.tree_distribution import flat_log_partition

PADDED = 7
both = jax.jit(lambda chart, length: (log_partition(chart, length), marginals(chart, length)))
flat_sum_and_gradient = jax.jit(jax.value_and_grad(flat_log_partition))
six_best = jax.jit(lambda chart, length: k_best(chart, length, 6))


def random_chart(length):
    """NaN wherever it must not be read."""
    chart = np.full((PADDED + 1, PADDED + 1), np.nan, np.float32)
    spans = np.triu_indices(length + 1, 2)
    chart[spans] = np.random.default_rng(length).normal(size=len(spans[0]))
    return chart


def totals_of(chart, length):
    return {tree: sum(chart[span] for span in tree) for tree in every_tree(0, length)}


def enumerated_marginals(chart, length):
    totals, expected = totals_of(chart, length), np.zeros(chart.shape)
    for tree, probability in zip(totals, softmax(list(totals.values())), strict=True):
        for span in tree:
            expected[span] += probability
    return expected


@pytest.mark.parametrize("length", range(1, PADDED + 1))
@pytest.mark.parametrize("scale", [1, 50])
def test_partition_and_marginals(length, scale):
    chart = scale * random_chart(length)
    log_sum, probabilities = both(chart, length)
    assert log_sum == pytest.approx(logsumexp(list(totals_of(chart, length).values())), abs=1e-4)
    np.testing.assert_allclose(probabilities, enumerated_marginals(chart, length), atol=1e-4)


def test_a_forbidden_span_is_in_no_tree():
    chart = random_chart(5)
    chart[1, 3] = chart[0, 4] = -np.inf
    np.testing.assert_allclose(both(chart, 5)[1], enumerated_marginals(chart, 5), atol=1e-5)


def test_marginals_have_gradients_in_a_batch():
    lengths = np.array([5, 3])
    charts = np.stack([random_chart(length) for length in lengths])
    found = jax.jit(jax.vmap(jax.grad(lambda chart, length: marginals(chart, length)[0, 2])))(charts, lengths)
    assert np.isfinite(found).all()
    step = np.zeros(charts.shape[1:])
    step[1, 3] = 1e-5
    for chart, length, gradient in zip(charts, lengths, found, strict=True):
        change = enumerated_marginals(chart + step, length) - enumerated_marginals(chart - step, length)
        assert gradient[1, 3] == pytest.approx(change[0, 2] / 2e-5, abs=1e-5)


def test_trees_are_drawn_as_often_as_they_are_likely():
    chart, draws = random_chart(5), 4000
    keys = jax.random.split(jax.random.key(0), draws)
    trees = Splits(*map(np.asarray, jax.jit(jax.vmap(sample_tree, (None, None, 0), -1))(chart, 5, keys)))
    drawn = Counter(frozenset(spans_of(trees, draw)) for draw in range(draws))
    totals = totals_of(chart, 5)
    assert drawn.keys() <= totals.keys()
    np.testing.assert_allclose(
        [drawn[tree] / draws for tree in totals], softmax(list(totals.values())), atol=0.02
    )


@pytest.mark.parametrize("length", range(1, PADDED + 1))
def test_the_k_best_are_the_first_of_all_trees(length):
    chart = random_chart(length)
    totals = totals_of(chart, length)
    ranked = sorted(totals, key=totals.get, reverse=True)[:6]
    missing = 6 - len(ranked)
    trees, found = six_best(chart, length)
    assert [spans_of(trees, rank) for rank in range(6)] == ranked + [set()] * missing
    np.testing.assert_allclose(found, [totals[tree] for tree in ranked] + [-np.inf] * missing, atol=1e-5)


@pytest.mark.parametrize("length", [1, 2, 3, 5])
def test_the_sum_over_flat_trees_matches_enumeration(length):
    chart = random_chart(length)
    chart[np.arange(length), np.arange(1, length + 1)] = np.linspace(-1, 2, length)
    trees = list(every_flat_tree(length))
    totals = [sum(chart[span] for span in tree) for tree in trees]
    found, probabilities = flat_sum_and_gradient(chart, length)
    assert found == pytest.approx(logsumexp(totals), abs=1e-4)
    for span in set().union(*trees):
        expected = softmax(totals) @ [span in tree for tree in trees]
        assert probabilities[span] == pytest.approx(expected, abs=1e-4)
