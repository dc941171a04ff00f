"""CKY and the paper's algorithms, against enumeration and plain recursion."""

import jax
import numpy as np
import pytest
from tree_enumeration import every_tree, spans_of

from zsp_jax.parsing.charts.cky import cky, span_mask, top_down
from zsp_jax.parsing.charts.syntactic_distances import add_right_bias, chart_distances, coo_order

PADDED = 8
jitted_cky = jax.jit(cky)


def split_greedily(distances, start, end, coo=False):
    if end - start < 2:
        return set()
    split = start + 1 + int(np.argmax(distances[start : end - 1]))
    spans = {(start, end)} | split_greedily(distances, start, split, coo)
    if coo and end - split > 1:
        return spans | {(split, end)} | split_greedily(distances, split + 1, end, coo)
    return spans | split_greedily(distances, split, end, coo)


def random_charts(seed, size=PADDED):
    return np.random.default_rng(seed).normal(size=(size + 1, size + 1, 6)).astype(np.float32)


@pytest.mark.parametrize("length", range(2, PADDED + 1))
def test_cky_finds_the_best_of_all_trees(length):
    scores = random_charts(length)
    tree, totals = jitted_cky(scores, length)
    for chart in range(scores.shape[-1]):
        total = {spans: sum(scores[*span, chart] for span in spans) for spans in every_tree(0, length)}
        best = max(total, key=total.get)
        assert spans_of(tree, chart) == best
        assert set(map(tuple, np.argwhere(span_mask(tree)[..., chart]))) == best
        root = np.argmax(tree.end[:, chart] - tree.start[:, chart])
        assert totals[root, chart] == pytest.approx(total[best], abs=1e-5)


@pytest.mark.parametrize("size", [2, 3, 5, 13])
def test_padding_changes_no_tree(size):
    scores, length = random_charts(size, 13), min(size, PADDED)
    tight = jitted_cky(scores[: size + 1, : size + 1], length)[0]
    padded = jitted_cky(scores[: PADDED + 1, : PADDED + 1], length)[0]
    assert all(spans_of(tight, chart) == spans_of(padded, chart) for chart in range(6))


def test_a_chart_that_says_nothing_gives_a_balanced_tree():
    tree, _ = jitted_cky(np.zeros_like(random_charts(0)), 8)
    assert spans_of(tree, 0) == {(0, 8), (0, 4), (4, 8), (0, 2), (2, 4), (4, 6), (6, 8)}


@pytest.mark.parametrize("coo", [False, True])
def test_top_down_matches_recursion_ties_included(coo):
    parse = jax.jit(lambda d, length: top_down(coo_order(d, length) if coo else d, length))
    rng = np.random.default_rng(0)
    for _ in range(200):
        distances, length = rng.integers(0, 5, 11).astype(np.float32), rng.integers(2, 13)
        assert spans_of(parse(distances, length)) == split_greedily(distances, 0, length, coo)


def test_algorithm_1_puts_each_subtrees_cost_at_its_split():
    costs, length = np.abs(random_charts(2)), 7

    def chart_to_distances(start, end, chart):
        if end - start == 1:
            return 0, []
        (left, before), (right, after) = min(
            (
                (chart_to_distances(start, split, chart), chart_to_distances(split, end, chart))
                for split in range(start + 1, end)
            ),
            key=lambda children: children[0][0] + children[1][0],
        )
        cost = costs[start, end, chart] + left + right
        return cost, [*before, cost, *after]

    distances = jax.jit(chart_distances)(-costs, length)
    for chart in range(6):
        expected = chart_to_distances(0, length, chart)[1]
        np.testing.assert_allclose(distances[: length - 1, chart], expected, atol=1e-5)
    assert np.array_equal(top_down(distances, length), jitted_cky(-costs, length)[0])


def test_distances_keep_the_tree_when_scores_are_positive():
    scores = random_charts(3)
    distances = jax.jit(chart_distances)(scores, 8)
    assert np.array_equal(top_down(distances, 8), jitted_cky(scores, 8)[0])


def test_right_bias_falls_from_the_mean_distance_to_nothing():
    biased = add_right_bias(np.array([1.0, 2, 3, 99]), 4, 1.5)
    np.testing.assert_allclose(biased[:3], [1 + 3, 2 + 1.5, 3])


def test_a_batch_has_each_sentences_tree_and_the_gradient_of_its_total_is_that_tree():
    scores, lengths = np.random.default_rng(0).normal(size=(3, 7, 7)).astype(np.float32), np.array([6, 3, 5])

    def total(scores):
        tree, totals = jax.vmap(cky)(scores, lengths)
        return totals.sum(where=tree.end - tree.start == lengths[:, None]), tree

    gradient, _ = jax.jit(jax.grad(total, has_aux=True))(scores)
    _, trees = jax.jit(total)(scores)
    for row, length in enumerate(lengths):
        alone, _ = jax.jit(cky)(scores[row], length)
        assert np.array_equal(alone, np.array(trees)[:, row])
        assert np.array_equal(gradient[row], span_mask(alone))
