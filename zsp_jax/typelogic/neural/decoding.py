"""Greedy decoding of frames with a key-value cache, free or constrained to well-formed types."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Int

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.typelogic.neural.frames import MWU_ID, PAD_ID, RESERVED, SEP_ID, SOS_ID, UNUSED_ID
from zsp_jax.typelogic.neural.network import KeysValues, Places, ProofNetwork, Source
from zsp_jax.typelogic.types import is_operator


class _Progress(NamedTuple):
    last: Int[Array, ""]  # the index of the last symbol written
    symbols: Int[Array, "batch symbols"]
    places: Places
    missing: Int[Array, " batch"]  # how many subtypes the current type still lacks
    cache: list[KeysValues]


def decode(
    network: ProofNetwork,
    params: Params,
    source: Source,
    names: Sequence[str],
    length: int,
    constrained: Bool[Array, ""],
) -> Int[Array, "batch symbols"]:
    """Write each row's frame, from SOS to the separator after its last word or to `length` symbols.

    A row holds one sentence. A constrained frame is always whole if `length` is at least 2 × words + 3.
    """
    variables = {"params": params}
    apply: Any = network.apply
    source = apply(variables, source, method="prepare")
    memories = apply(variables, source, method="remember")
    rows, words = source.words.shape[0], source.words.max(axis=1)
    operators = np.array([is_operator(name) for name in names])

    def unfinished(state: _Progress) -> Bool[Array, " batch"]:
        return state.places.words[:, state.last] <= words

    def write(state: _Progress) -> _Progress:
        index, places = state.last, state.places
        word, offset = places.words[:, index], places.offsets[:, index]
        latest = state.symbols[:, index, None]
        logits, cache = apply(variables, source, memories, state.cache, latest, places, index, method="step")
        # Room beyond the shortest ending: an atom for each missing subtype, then an atom a word.
        spare = length - (index + 1) - (state.missing + 1) - 2 * (words - word)
        allowed = _allowed(operators, word, offset, state.missing, spare) | ~constrained
        symbol = jnp.where(unfinished(state), jnp.where(allowed, logits, -jnp.inf).argmax(-1), PAD_ID)
        ends = symbol == SEP_ID
        places = places._replace(
            words=places.words.at[:, index + 1].set(word + ends),
            offsets=places.offsets.at[:, index + 1].set(jnp.where(ends, 0, offset + 1)),
        )
        missing = jnp.where(ends, 1, state.missing + jnp.where(jnp.asarray(operators)[symbol], 1, -1))
        return _Progress(index + 1, state.symbols.at[:, index + 1].set(symbol), places, missing, cache)

    config, zeros = network.config, jnp.zeros((rows, length), jnp.int32)
    empty = jnp.zeros((rows, config.heads, length, config.width // config.heads))
    start = _Progress(
        last=jnp.int32(0),
        symbols=zeros.at[:, 0].set(SOS_ID),
        places=Places(zeros + 1, zeros + jnp.arange(length), zeros, zeros),
        missing=jnp.ones(rows, jnp.int32),
        cache=[(empty, empty)] * config.decoder_layers,
    )
    end = jax.lax.while_loop(lambda state: (state.last < length - 1) & unfinished(state).any(), write, start)
    return end.symbols


def _allowed(
    operators: np.ndarray, word: Array, offset: Array, missing: Array, spare: Array
) -> Bool[Array, "batch classes"]:
    """The symbols after which the frame can still end well."""
    ids = np.arange(len(operators))
    word, offset, missing, spare = (column[:, None] for column in (word, offset, missing, spare))
    within_type = (
        ((ids >= len(RESERVED)) & ~operators)
        | (operators & (word > 0) & (spare >= 2))
        | ((ids == UNUSED_ID) & (offset == 0) & (word > 0))
        | ((ids == MWU_ID) & (offset == 0) & (word > 1))
    )
    return jnp.where(missing == 0, ids == SEP_ID, within_type)
