"""The encoder's precision and derivatives, and the layers under it."""

from functools import partial

import jax
import jax.numpy as jnp
import numpy as np
import pytest

from zsp_jax.models.config import EncoderConfig
from zsp_jax.models.encoder import Encoder
from zsp_jax.models.layers import Dropout
from zsp_jax.models.matmul import matmul

CONFIG = EncoderConfig(vocab_size=20, width=16, layers=1, heads=2, feed_forward=32, max_tokens=8)
ROWS = np.array([[[3, 7, 9, 4, 5, 0]], [[0, 1, 2, 0, 1, 0]], [[1, 1, 1, 2, 2, 0]]])


def random_params(seed):
    rng = np.random.default_rng(seed)
    shapes = jax.eval_shape(Encoder(CONFIG).init, jax.random.key(0), *ROWS)
    return jax.tree.map(lambda shape: rng.normal(0, 0.3, shape.shape).astype(np.float32), shapes)


def test_bfloat16_activations_stay_near_float32_whichever_type_the_matrices_have():
    params = random_params(0)
    narrow = jax.tree.map(lambda x: x.astype(jnp.bfloat16) if x.ndim > 1 else x, params)
    exact = jax.jit(Encoder(CONFIG).apply)(params, *ROWS)
    for weights in (params, narrow):
        rounded = jax.jit(Encoder(CONFIG, jnp.bfloat16).apply)(weights, *ROWS)
        for ours, wanted in zip(jax.tree.leaves(rounded), jax.tree.leaves(exact), strict=True):
            assert ours.dtype == jnp.bfloat16
            np.testing.assert_allclose(np.asarray(ours, np.float32), wanted, atol=0.03)


def test_bfloat16_gradients_are_float32_and_near_the_exact_ones():
    def gradient(dtype):
        def score(params):
            output = Encoder(CONFIG, dtype).apply(
                params, *ROWS, train=True, rngs={"dropout": jax.random.key(0)}
            )
            return jnp.sin(output.hidden[-1].astype(jnp.float32)).sum()

        return jax.tree.leaves_with_path(jax.jit(jax.grad(score))(random_params(0)))

    for (path, rounded), (_, exact) in zip(gradient(jnp.bfloat16), gradient(jnp.float32), strict=True):
        assert rounded.dtype == jnp.float32
        assert np.linalg.norm(rounded - exact) < 0.05 * np.linalg.norm(exact) + 1e-3, path


def test_forward_mode_agrees_with_finite_differences_and_with_reverse_mode():
    params, direction = random_params(0), random_params(1)

    def score(params):
        output = Encoder(CONFIG).apply(params, *ROWS, train=True, rngs={"dropout": jax.random.key(0)})
        return jnp.sin(output.hidden[-1]).sum() + (output.attention[0] ** 2).sum()

    def moved(by):
        return jax.tree.map(lambda x, change: x + by * change, params, direction)

    forward = float(jax.jit(partial(jax.jvp, score))((params,), (direction,))[1])
    products = jax.tree.map(np.vdot, jax.jit(jax.grad(score))(params), direction)
    difference = jax.jit(score)(moved(1e-3)) - jax.jit(score)(moved(-1e-3))
    assert forward == pytest.approx(float(sum(jax.tree.leaves(products))), rel=1e-4)
    assert forward == pytest.approx(float(difference) / 2e-3, rel=0.01)


def test_a_block_of_base_keeps_under_45_kb_a_token_for_the_backward_pass():
    rows = np.ones((3, 64, 128), np.int32)

    def kept_bytes(layers):
        encoder = Encoder(EncoderConfig(layers=layers), jnp.bfloat16)

        def encode(params):
            return encoder.apply(params, *rows, train=True, rngs={"dropout": jax.random.key(0)}).hidden[-1]

        params = jax.eval_shape(encoder.init, jax.random.key(0), *rows)
        kept = jax.eval_shape(lambda params: jax.vjp(encode, params)[1], params)
        return sum(leaf.size * leaf.dtype.itemsize for leaf in jax.tree.leaves(kept))

    assert (kept_bytes(2) - kept_bytes(1)) / rows[0].size < 45_000


def test_the_products_second_derivatives_equal_the_plain_ones():
    """They reach the forms with a transposed left factor, and `vmap`."""
    rng = np.random.default_rng(0)
    a, b = rng.normal(size=(2, 3)).astype(np.float32), rng.normal(size=(4, 3)).astype(np.float32)

    def curvature(multiply):
        slope = jax.grad(lambda a, b: jnp.sin(multiply(a, b)).sum(), (0, 1))
        return jax.jit(jax.jacrev(slope, (0, 1)))(a, b)

    ours, plain = curvature(partial(matmul, transposed=True)), curvature(lambda a, b: a @ b.T)
    jax.tree.map(partial(np.testing.assert_allclose, atol=1e-5), ours, plain)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(("dtype", "tolerance"), [(jnp.float32, 1e-5), (jnp.bfloat16, 0.03)])
def test_product_and_its_gradients_equal_the_plain_ones(transposed, dtype, tolerance):
    a, b = np.random.default_rng(0).normal(size=(2, 64, 64)).astype(np.float32) / 4

    def results(multiply):
        return jax.jit(jax.value_and_grad(lambda a, b: (multiply(a, b) ** 2).mean() * 64, (0, 1)))(a, b)

    ours = results(partial(matmul, dtype=dtype, transposed=transposed, result=jnp.float32))
    plain = results(lambda a, b: a @ (b.T if transposed else b))
    jax.tree.map(partial(np.testing.assert_allclose, atol=tolerance / 10, rtol=tolerance), ours, plain)


def test_dropout_keeps_the_mean_and_drops_independently():
    keys = [{"dropout": jax.random.key(seed)} for seed in (0, 1)]
    first, second = (np.asarray(Dropout(0.1).apply({}, np.ones((1000, 192)), rngs=key)) for key in keys)
    assert first.mean() == pytest.approx(1, abs=0.003) and np.mean(first == 0) == pytest.approx(
        0.1, abs=0.003
    )
    assert abs((first == 0).mean(axis=0) - 0.1).max() < 0.045
    for other in (second, np.roll(first, 1, axis=0), np.roll(first, 1, axis=1)):
        assert abs(np.corrcoef(first.ravel(), other.ravel())[0, 1]) < 0.01
