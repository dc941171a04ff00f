"""Distances between words: of attention distributions, or of hidden states.

Each takes two sets of rows and gives the distance of every pair.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jaxtyping import Array, Float

Distance = Callable[[Array, Array], Array]


_EMPTY = 1e-30  # a row that sums to less is taken to be padding


@jax.custom_jvp
def safe_sqrt(x: Array) -> Array:
    """Take the square root, with a gradient of 0 at 0, since padding and self-distances are all 0."""
    return jnp.sqrt(x)


safe_sqrt.defjvps(lambda change, root, _: change * _reciprocal(2 * root))


@jax.custom_jvp
def normalise_rows(rows: Float[Array, "... keys"]) -> Float[Array, "... keys"]:
    """Scale each row to sum to 1. Rows of zeros, such as padding, stay zeros."""
    return rows / jnp.maximum(rows.sum(-1, keepdims=True), _EMPTY)


@normalise_rows.defjvp
def _normalise_rows_jvp(primals: tuple[Array], tangents: tuple[Array]) -> tuple[Array, Array]:
    """The usual rule for a quotient would square a tiny sum to 0, and divide by that."""
    (rows,), (change,) = primals, tangents
    shares = normalise_rows(rows)
    scale = _reciprocal(rows.sum(-1, keepdims=True))
    return shares, (change - shares * change.sum(-1, keepdims=True)) * scale


def _reciprocal(x: Array) -> Array:
    is_positive = x > _EMPTY
    return jnp.where(is_positive, 1 / jnp.where(is_positive, x, 1), 0)


def _norms(rows: Float[Array, "*rows width"]) -> Float[Array, "*rows"]:
    return safe_sqrt(jnp.square(rows).sum(-1))


def hellinger(p: Float[Array, "m keys"], q: Float[Array, "n keys"]) -> Float[Array, "m n"]:
    """Compute the Hellinger distance between each pair of rows, in one matrix product.

    Rows need not sum to 1, and do not once special tokens are dropped.

    Args:
        p: Attention distributions, [m, keys].
        q: Attention distributions, [n, keys].

    Returns:
        The distances, [m, n].
    """
    a, b = safe_sqrt(p), safe_sqrt(q)
    # Measured from the mean row, since otherwise near-equal rows would cancel and keep only three digits.
    centre = jax.lax.stop_gradient(b.sum(0) / jnp.maximum(b.any(-1).sum(), 1))
    a, b = a - centre, b - centre
    return safe_sqrt(jnp.maximum((jnp.square(a).sum(-1)[:, None] + jnp.square(b).sum(-1)) / 2 - a @ b.T, 0))


def jensen_shannon(p: Float[Array, "m keys"], q: Float[Array, "n keys"]) -> Float[Array, "m n"]:
    """Compute the Jensen-Shannon distance (the divergence's root, in nats) between each pair of rows.

    Args:
        p: Attention distributions, [m, keys]. Each row is first normalised to sum to 1.
        q: The same, [n, keys].

    Returns:
        The distances, [m, n].
    """
    p, q = normalise_rows(p), normalise_rows(q)

    def entropy(rows: Array) -> Array:
        terms = rows * jnp.log(jnp.where(rows > _EMPTY, rows, 1))
        # Summed by a product, since in a batch of sentences a CPU takes five times as long over `sum`.
        return -jnp.matmul(terms, jnp.ones(rows.shape[-1], rows.dtype), precision="highest")

    # Row by row, so that memory stays quadratic.
    mixed = jax.lax.map(lambda row: entropy((row + q) / 2), p)
    return safe_sqrt(jnp.maximum(mixed - (entropy(p)[:, None] + entropy(q)) / 2, 0))


def cosine(p: Float[Array, "m width"], q: Float[Array, "n width"]) -> Float[Array, "m n"]:
    """Compute the cosine distance between each row of `p` [m, width] and of `q` [n, width], as [m, n]."""
    norms = jnp.outer(_norms(p), _norms(q))
    return 1 - p @ q.T / jnp.where(norms > 0, norms, 1)


def l1(p: Float[Array, "m width"], q: Float[Array, "n width"]) -> Float[Array, "m n"]:
    """Compute the Manhattan distance between each row of `p` [m, width] and of `q` [n, width], as [m, n]."""
    return jnp.abs(p[:, None] - q).sum(-1)


def l2(p: Float[Array, "m width"], q: Float[Array, "n width"]) -> Float[Array, "m n"]:
    """Compute the Euclidean distance between each row of `p` [m, width] and of `q` [n, width], as [m, n]."""
    return _norms(p[:, None] - q)


def neighbour_distances(
    rows: Float[Array, "words keys"], distance: Distance
) -> Float[Array, " split_points"]:
    """Compute the distance between each word and the next: the paper's d_i = f(g(w_i), g(w_i+1)).

    Args:
        rows: Each word's attention distribution or hidden state, [words, keys].
        distance: A function such as `hellinger` or `l2`.

    Returns:
        The syntactic distances, [words - 1], for `top_down`.
    """
    return jax.vmap(distance)(rows[:-1, None], rows[1:, None])[:, 0, 0]


ATTENTION_DISTANCES: dict[str, Distance] = {"hellinger": hellinger, "jsd": jensen_shannon}
HIDDEN_DISTANCES: dict[str, Distance] = {"cos": cosine, "l1": l1, "l2": l2}
