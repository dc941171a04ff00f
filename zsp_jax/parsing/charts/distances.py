"""Distances between words: of attention distributions, or of hidden states.

Each takes two sets of rows and gives the distance of every pair.
"""

from collections.abc import Callable

import jax
import jax.numpy as jnp
from jax.scipy.special import xlogy
from jaxtyping import Array, Float

Distance = Callable[[Array, Array], Array]


def normalise_rows(rows: Float[Array, "... keys"]) -> Float[Array, "... keys"]:
    """Rows that sum to 1. Rows of zeros, such as padding, stay zeros."""
    return rows / jnp.maximum(rows.sum(-1, keepdims=True), 1e-30)


def hellinger(p: Float[Array, "m keys"], q: Float[Array, "n keys"]) -> Float[Array, "m n"]:
    """One matrix product. Rows need not sum to 1, and do not once special tokens are dropped."""
    overlap = jnp.sqrt(p) @ jnp.sqrt(q).T
    return jnp.sqrt(jnp.maximum((p.sum(-1)[:, None] + q.sum(-1)) / 2 - overlap, 0))


def jensen_shannon(p: Float[Array, "m keys"], q: Float[Array, "n keys"]) -> Float[Array, "m n"]:
    """The square root of the Jensen-Shannon divergence, in nats, of the normalised rows."""
    p, q = normalise_rows(p), normalise_rows(q)

    def entropy(rows: Array) -> Array:
        return -xlogy(rows, rows).sum(-1)

    # Row by row, so that memory stays quadratic.
    mixed = jax.lax.map(lambda row: entropy((row + q) / 2), p)
    return jnp.sqrt(jnp.maximum(mixed - (entropy(p)[:, None] + entropy(q)) / 2, 0))


def cosine(p: Float[Array, "m width"], q: Float[Array, "n width"]) -> Float[Array, "m n"]:
    norms = jnp.outer(jnp.linalg.norm(p, axis=-1), jnp.linalg.norm(q, axis=-1))
    return 1 - p @ q.T / jnp.maximum(norms, 1e-30)


def l1(p: Float[Array, "m width"], q: Float[Array, "n width"]) -> Float[Array, "m n"]:
    return jnp.abs(p[:, None] - q).sum(-1)


def l2(p: Float[Array, "m width"], q: Float[Array, "n width"]) -> Float[Array, "m n"]:
    return jnp.linalg.norm(p[:, None] - q, axis=-1)


def neighbour_distances(rows: Float[Array, "words keys"], distance: Distance) -> Float[Array, " gaps"]:
    """The paper's syntactic distances, d_i = f(g(w_i), g(w_i+1))."""
    return jax.vmap(distance)(rows[:-1, None], rows[1:, None])[:, 0, 0]


ATTENTION_DISTANCES: dict[str, Distance] = {"hellinger": hellinger, "jsd": jensen_shannon}
HIDDEN_DISTANCES: dict[str, Distance] = {"cos": cosine, "l1": l1, "l2": l2}
