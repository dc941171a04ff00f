"""Blocked and splash attention against a plain softmax over each token's visible keys."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from zsp_jax.models.attention import Visibility, blocked_attention, splash_attention


def packed_rows(tokens):
    """Two rows that use the same segment numbers, so that a leak between rows would show."""
    rng = np.random.default_rng(tokens)
    segments = np.ones((2, tokens), np.int32)
    segments[1, tokens // 3 :], segments[1, tokens - 40 :], segments[1, tokens - 9 :] = 2, 3, 0
    return rng.normal(size=(3, 2, 2, tokens, 8)).astype(np.float32), segments


def plain_attention(query, key, value, segments, visibility):
    ahead = np.subtract.outer(*[np.arange(segments.shape[1])] * 2)
    allowed = (abs(ahead) <= (visibility.reach or np.inf)) & ((ahead >= 0) | (not visibility.causal))
    visible = (segments[:, None, :, None] == segments[:, None, None, :]) & allowed
    return jax.nn.softmax(query @ key.mT / np.sqrt(query.shape[-1]), where=visible) @ value


@pytest.mark.parametrize(
    ("kernel", "tokens", "visibility"),
    [
        (blocked_attention, 300, Visibility()),
        (blocked_attention, 96, Visibility(reach=16)),
        (blocked_attention, 101, Visibility(causal=True, reach=7)),
        (blocked_attention, 300, Visibility(causal=True, reach=270)),
        (splash_attention, 256, Visibility()),
        (splash_attention, 384, Visibility(reach=64)),
    ],
)
def test_values_and_gradients_are_those_of_dense_attention(kernel, tokens, visibility):
    arrays, segments = packed_rows(tokens)

    @partial(jax.jit, static_argnums=0)
    def results(attention, arrays):
        mixed, backward = jax.vjp(lambda arrays: attention(*arrays, segments, visibility), arrays)
        return mixed, backward(jnp.cos(arrays[0]))

    compare = partial(np.testing.assert_allclose, atol=2e-5)
    jax.tree.map(compare, results(kernel, arrays), results(plain_attention, arrays))


def test_a_local_layers_work_grows_with_the_row_not_with_its_square():
    def flops(tokens):
        arrays, segments = packed_rows(tokens)
        attention = jax.jit(partial(blocked_attention, visibility=Visibility(reach=16)))
        return attention.lower(*arrays, segments).cost_analysis()["flops"]

    assert flops(4096) < 4.1 * flops(1024)


@pytest.mark.parametrize("reach", [None, 32])
def test_blocked_dropout_keeps_the_mean_and_differs_between_blocks(reach):
    ones, segments = np.ones((1, 2, 512, 8), np.float32), np.ones((1, 512), np.int32)
    attention = jax.jit(partial(blocked_attention, visibility=Visibility(reach=reach), dropout=0.5))
    mixed = np.asarray(attention(ones, ones, ones, segments, random_key=jax.random.key(0)))[0, 0, :, 0]
    assert mixed.mean() == pytest.approx(1, abs=0.02) and mixed.std() > 0.02
    assert abs(np.corrcoef(mixed[:256], mixed[256:])[0, 1]) < 0.25
