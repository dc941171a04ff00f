"""The order of a run's sentences, and the plans that are made from it."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from zsp_jax.pretraining.order import ShuffledOrder, StreamedOrder
from zsp_jax.tokens.template import Template


def make_order(is_streamed, lengths, sizes, draws, batch_size, seed=0):
    if not is_streamed:
        return ShuffledOrder(lengths, sizes, draws, batch_size, seed)
    counts = [np.bincount(own) for own in np.split(lengths, np.cumsum(sizes)[:-1])]
    return StreamedOrder(counts, draws, batch_size, seed)


def batches_of(order, lengths, steps):
    """The numbers of each step's sentences."""
    found = []
    while len(found) < steps:
        window, batch = order.locate(len(found))
        numbers = order.sentences(window)
        assert batch == 0
        found += [numbers[places] for places in order.batches(window, lengths[numbers])]
    return found[:steps]


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.booleans(),
    st.lists(st.integers(1, 200), min_size=1, max_size=4),
    st.integers(1, 20),
    st.integers(1, 3),
)
def test_every_sentence_of_a_corpus_is_drawn_equally_often(is_streamed, sizes, batch_size, epochs):
    draws, lengths = sizes[::-1], np.random.default_rng(0).integers(3, 50, sum(sizes))
    order = make_order(is_streamed, lengths, sizes, draws, batch_size)
    batches = batches_of(order, lengths, epochs * order.steps_per_epoch)
    counts = np.bincount(np.concatenate(batches), minlength=len(lengths))
    for own, expected in zip(np.split(counts, np.cumsum(sizes)[:-1]), draws, strict=True):
        assert own.sum() == epochs * expected and own.max() - own.min() <= 1
    if not is_streamed or len(sizes) == 1:
        assert order.tokens_in(len(batches)) == counts @ lengths
    greatest = order.greatest_lengths(len(batches))
    assert all((lengths[batch] <= greatest[: len(batch)]).all() for batch in batches)


@pytest.mark.parametrize("is_streamed", [False, True])
def test_a_pods_whole_run_fits_one_template_with_under_5_percent_padding(is_streamed):
    lengths = np.random.default_rng(0).gamma(3, 6, 16 * 8192 * 9).astype(np.int32).clip(3, 100)
    order, steps = make_order(is_streamed, lengths, [len(lengths)], [len(lengths)], 8192), 200
    template = Template.packed(order.greatest_lengths(steps), 16, 128, multiple=128)
    batches = [lengths[batch] for batch in batches_of(order, lengths, steps)]
    tokens = sum(batch.sum() for batch in batches)
    assert all(map(template.holds, batches)) and template.shape.tokens == 128
    assert tokens > 0.95 * steps * np.prod(template.shape)
    assert order.tokens_in(steps) == pytest.approx(tokens, rel=0.002 * is_streamed)


def test_a_streamed_window_is_one_stretch_of_each_corpus_that_moves_with_the_seed_and_the_epoch():
    lengths, sizes, draws = np.full(100_000, 9), [90_000, 10_000], [50_000, 50_000]
    stretches = set()
    for seed, step in ((0, 0), (1, 0), (0, 6250)):
        order = make_order(True, lengths, sizes, draws, 16, seed)
        numbers = order.sentences(order.locate(step)[0])
        assert np.count_nonzero(np.diff(numbers) != 1) <= 3
        assert np.mean(numbers < 90_000) == pytest.approx(0.5, abs=0.01)
        stretches.add(numbers[0])
    assert len(stretches) == 3
