"""Every distance and span score against a plain loop over one unpadded sentence."""

import itertools

import jax
import numpy as np
import pytest
from scipy.spatial import distance as scipy_distance

from zsp_jax.parsing.charts.distances import ATTENTION_DISTANCES, HIDDEN_DISTANCES, neighbour_distances
from zsp_jax.parsing.charts.pooling import word_attention
from zsp_jax.parsing.charts.span_scores import CAUSAL_SCORES, SPAN_SCORES

PADDED = 8


def hellinger(p, q):
    return np.linalg.norm(np.sqrt(p) - np.sqrt(q)) / np.sqrt(2)


PLAIN_DISTANCES = {
    "hellinger": hellinger,
    "jsd": scipy_distance.jensenshannon,
    "cos": scipy_distance.cosine,
    "l1": scipy_distance.cityblock,
    "l2": scipy_distance.euclidean,
}


def paper_score(name, rows, start, end):
    kind, distance = name.split("-")
    distance, rows = PLAIN_DISTANCES[distance], rows[start:end]
    if kind == "pair":
        return -np.mean([distance(p, q) for p, q in itertools.combinations(rows, 2)])
    return -np.mean([distance(row, rows.mean(0)) for row in rows])


def without_the_mask(raw):
    lift = np.ones_like(raw)
    for query in range(1, len(raw)):
        for key in range(1, query + 1):
            lift[query, key] = lift[key, query] = raw[query, key] / raw[query, 1 : query + 1].mean()
    return lift / lift.sum(1, keepdims=True)


def new_score(name, raw, start, end):
    if name == "causal-pair":
        return paper_score("pair-hellinger", without_the_mask(raw), start, end)
    if name in CAUSAL_SCORES:
        return new_score(name.removeprefix("causal-"), without_the_mask(raw), start, end)
    rows, length = raw / raw.sum(1, keepdims=True), len(raw)
    span = range(start, end)
    others = [word for word in range(length) if word not in span]
    inside = sum(rows[x, y] for x in span for y in span)
    incoming = sum(rows[x, y] for x in others for y in span)
    outgoing = sum(rows[x, y] for x in span for y in others)
    gaps = [hellinger(p, q) for p, q in itertools.pairwise(rows)]
    edges = [max(gaps), *gaps, max(gaps)]
    place = {"before": start - 1, "first": start, "last": end - 1, "after": end}

    def root(x, y):
        return np.sqrt(rows[x, y]) if min(x, y) >= 0 and max(x, y) < length else 0

    if set(name.split("-")) <= set(place):
        x, y = (place[word] for word in name.split("-"))
        return root(x, y) + root(y, x)
    return {
        "inflow": -incoming,
        "outflow": -outgoing,
        "root-inflow": -np.sqrt(incoming + 1e-3),
        "root-outflow": -np.sqrt(outgoing + 1e-3),
        "modularity": (inside - (inside + outgoing) * (inside + incoming) / rows.sum()) / np.sqrt(len(span)),
        "cohesion": 1 - (incoming + outgoing) / (incoming + outgoing + 2 * inside),
        "contrast": np.mean([hellinger(rows[x], rows[y]) for x in span for y in others] or 0)
        + paper_score("pair-hellinger", rows, start, end),
        "left-edge": edges[start],
        "right-edge": edges[end],
        "first-mass": raw[start].sum(),
        "last-mass": raw[end - 1].sum(),
        "lookahead": -root(start - 1, start),
        "lookback": -rows[end, start:end].sum() if end < length else 0,
    }[name]


def random_attention(length):
    """Rows sum to less than 1, as they do once special tokens are dropped."""
    return np.random.default_rng(length).dirichlet(np.full(length + 2, 0.5), length)[:, :length]


@pytest.mark.parametrize("name", SPAN_SCORES)
def test_score_matches_a_plain_loop(name):
    score = jax.jit(SPAN_SCORES[name])
    from_paper = name.startswith(("pair", "characteristic"))
    for length in (2, 5, PADDED):
        attention = random_attention(length)
        chart = np.asarray(score(np.pad(attention, (0, PADDED - length)), length))
        assert np.isfinite(chart).all()
        for width in range(2, length + 1):
            plain = paper_score if from_paper else new_score
            expected = np.array([plain(name, attention, s, s + width) for s in range(length - width + 1)])
            expected = expected - (0 if from_paper else expected.mean())
            np.testing.assert_allclose(chart.diagonal(width)[: len(expected)], expected, atol=2e-5)


@pytest.mark.parametrize("name", SPAN_SCORES)
def test_gradients_match_differences_of_the_plain_loop(name):
    """With padding, whose zeros lie under square roots and logarithms."""
    length, rng = 5, np.random.default_rng(0)
    attention = random_attention(length) + 0.01
    direction = rng.normal(size=attention.shape)
    weights = np.zeros((PADDED + 1, PADDED + 1))
    spans = [(start, end) for start in range(length) for end in range(start + 2, length + 1)]
    for span in spans:
        weights[span] = rng.normal()
    from_paper = name.startswith(("pair", "characteristic"))

    def plain_total(attention):
        plain = paper_score if from_paper else new_score
        values = {span: plain(name, attention, *span) for span in spans}
        total = 0
        for (start, end), value in values.items():
            same_width = [other for (first, last), other in values.items() if last - first == end - start]
            total += weights[start, end] * (value - (0 if from_paper else np.mean(same_width)))
        return total

    gradient = jax.jit(
        jax.grad(lambda attention, length: (weights * SPAN_SCORES[name](attention, length)).sum())
    )
    padded = np.pad(attention, (0, PADDED - length))
    expected = (plain_total(attention + 1e-6 * direction) - plain_total(attention - 1e-6 * direction)) / 2e-6
    found = (gradient(padded, length)[:length, :length] * direction).sum()
    assert found == pytest.approx(expected, rel=2e-3, abs=2e-3)
    for awkward, words in (
        (padded, length),
        (np.tril(padded), length),
        (1e-24 * padded, length),
        (0 * padded, 0),
    ):
        assert np.isfinite(gradient(awkward, words)).all()


@pytest.mark.parametrize("name", CAUSAL_SCORES)
def test_the_causal_mask_alone_earns_nothing(name):
    even = np.tri(6) / np.arange(1, 7)[:, None]
    attention = np.pad(even, (0, PADDED - 6))
    assert abs(jax.jit(SPAN_SCORES["cohesion"])(attention, 6)).max() > 0.1
    assert abs(jax.jit(SPAN_SCORES[name])(attention, 6)).max() < 1e-3


@pytest.mark.parametrize("name", PLAIN_DISTANCES)
def test_distances_have_finite_gradients_on_padding(name):
    distance = (ATTENTION_DISTANCES | HIDDEN_DISTANCES)[name]
    rows = np.pad(random_attention(5), (0, 3))
    assert np.isfinite(jax.jit(jax.grad(lambda rows: distance(rows, rows).sum()))(rows)).all()


@pytest.mark.parametrize("name", PLAIN_DISTANCES)
def test_neighbour_distances_match_scipy(name):
    rows = random_attention(6)
    found = jax.jit(neighbour_distances, static_argnums=1)(
        rows, (ATTENTION_DISTANCES | HIDDEN_DISTANCES)[name]
    )
    np.testing.assert_allclose(
        found, [PLAIN_DISTANCES[name](*pair) for pair in itertools.pairwise(rows)], atol=1e-5
    )


@pytest.mark.parametrize(
    ("pooling", "part"), [("mean", slice(None)), ("first", slice(1)), ("last", slice(-1, None))]
)
def test_word_attention_sums_keys_and_pools_queries(pooling, part):
    word_index, pieces = np.array([-1, 0, 1, 1, 1, 2, 2, -1]), [[1], [2, 3, 4], [5, 6]]
    attention = random_attention(8)
    expected = [[attention[query[part]][:, key].sum(1).mean() for key in pieces] for query in pieces]
    found = jax.jit(word_attention, static_argnums=(2, 3))(attention[None], word_index, 3, pooling)
    np.testing.assert_allclose(found[0], expected, atol=1e-6)
