"""A bidirectional LSTM over packed rows."""

import flax.linen as nn
import jax
import jax.numpy as jnp
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.models.layers import Dense


class BiLSTM(nn.Module):
    """Both directions in one scan. The state starts afresh in each sentence of a row."""

    units: int

    @nn.compact
    def __call__(
        self, x: Float[Array, "rows words width"], segments: Int[Array, "rows words"]
    ) -> Float[Array, "rows words outputs"]:
        recurrent = self.param(
            "recurrent", nn.initializers.normal(self.units**-0.5 / 2), (2, self.units, 4 * self.units)
        )
        forwards, backwards = jnp.split(Dense(8 * self.units, name="gates")(x.swapaxes(0, 1)), 2, axis=-1)
        goes_on = jnp.stack([same_as_previous(segments).T, same_as_previous(segments[:, ::-1]).T], axis=1)

        def step(state: tuple[Array, Array], word: tuple[Array, Array]) -> tuple[tuple[Array, Array], Array]:
            gates, is_inside = word
            hidden, cell = (jnp.where(is_inside[..., None], part, 0) for part in state)
            write, forget, show, candidate = jnp.split(gates + hidden @ recurrent, 4, axis=-1)
            cell = nn.sigmoid(forget + 1) * cell + nn.sigmoid(write) * jnp.tanh(candidate)
            hidden = nn.sigmoid(show) * jnp.tanh(cell)
            return (hidden, cell), hidden

        zeros = jnp.zeros_like(forwards, shape=(2, len(x), self.units))
        _, hidden = jax.lax.scan(
            step, (zeros, zeros), (jnp.stack([forwards, backwards[::-1]], axis=1), goes_on)
        )
        return jnp.concatenate([hidden[:, 0], hidden[::-1, 1]], axis=-1).swapaxes(0, 1)


def same_as_previous(segments: Int[Array, "rows words"]) -> Bool[Array, "rows words"]:
    """Mark the places of a row whose left neighbour is in the same sentence."""
    return jnp.pad(segments[:, 1:] == segments[:, :-1], ((0, 0), (1, 0)))
