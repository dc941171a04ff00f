"""Beam search for frames with a key-value cache, free or constrained to well-formed types."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jaxtyping import Array, Bool, Float, Int

from zsp_jax.models.huggingface.weights import Params
from zsp_jax.typelogic.neural.config import NetworkConfig
from zsp_jax.typelogic.neural.frames import MWU_ID, PAD_ID, RESERVED, SEP_ID, SOS_ID, UNUSED_ID
from zsp_jax.typelogic.neural.network import KeysValues, Places, ProofNetwork, Source
from zsp_jax.typelogic.types import is_operator


class _Beams(NamedTuple):
    """Frames in the writing. A sentence's beams are consecutive rows, the likeliest first."""

    symbols: Int[Array, "rows symbols"]
    places: Places
    missing: Int[Array, " rows"]  # how many subtypes the current type still lacks
    scores: Float[Array, " rows"]  # log-probabilities; -inf in a beam that is not in use
    cache: list[KeysValues]


def decode(
    network: ProofNetwork,
    params: Params,
    source: Source,
    names: Sequence[str],
    length: int,
    constrained: Bool[Array, ""],
    beams: int = 1,
) -> Int[Array, "rows symbols"]:
    """Write `beams` frames for each sentence, from SOS to the separator after its last word.

    A row of `source` holds one sentence. One beam is greedy decoding. A frame stops at `length` symbols,
    but a constrained one is always whole if that is at least 2 × words + 3.
    """
    variables = {"params": params}
    apply: Any = network.apply
    source = apply(variables, source, method="prepare")
    memories = apply(variables, source, method="remember")
    source, memories = jax.tree.map(lambda array: jnp.repeat(array, beams, axis=0), (source, memories))
    words = source.words.max(axis=1)
    operators = np.array([is_operator(name) for name in names])
    only_padding = np.where(np.arange(len(names)) == PAD_ID, 0.0, -np.inf)

    def unfinished(index: Array, state: _Beams) -> Bool[Array, " rows"]:
        return (state.places.words[:, index] <= words) & (state.scores > -jnp.inf)

    def goes_on(carry: tuple[Array, _Beams]) -> Bool[Array, ""]:
        return (carry[0] < length - 1) & unfinished(*carry).any()

    def write(carry: tuple[Array, _Beams]) -> tuple[Array, _Beams]:
        index, state = carry  # of the last symbol written
        places, latest = state.places, state.symbols[:, index, None]
        logits, cache = apply(variables, source, memories, state.cache, latest, places, index, method="step")

        # Room beyond the shortest ending: an atom for each missing subtype, then an atom a word.
        word, offset = places.words[:, index], places.offsets[:, index]
        spare = length - (index + 1) - (state.missing + 1) - 2 * (words - word)
        allowed = _allowed(operators, word, offset, state.missing, spare) | jnp.logical_not(constrained)
        gains = jnp.where(allowed, jax.nn.log_softmax(logits), -jnp.inf)
        gains = jnp.where(unfinished(index, state)[:, None], gains, only_padding)

        state, symbol = _best_continuations(state._replace(cache=cache), gains, beams)
        return index + 1, _append(state, index, symbol, operators)

    start = _empty_beams(network.config, len(words), length, beams)
    _, end = jax.lax.while_loop(goes_on, write, (jnp.int32(0), start))
    return end.symbols


def _empty_beams(config: NetworkConfig, rows: int, length: int, beams: int) -> _Beams:
    """Only a sentence's first beam is in use, or all would write the same frame."""
    zeros = jnp.zeros((rows, length), jnp.int32)
    empty = jnp.zeros((rows, config.heads, length, config.width // config.heads))
    return _Beams(
        symbols=zeros.at[:, 0].set(SOS_ID),
        places=Places(zeros + 1, zeros + jnp.arange(length), zeros, zeros),
        missing=jnp.ones(rows, jnp.int32),
        scores=jnp.where(jnp.arange(rows) % beams == 0, 0, -jnp.inf).astype(jnp.float32),
        cache=[(empty, empty)] * config.decoder_layers,
    )


def _best_continuations(
    state: _Beams, gains: Float[Array, "rows classes"], beams: int
) -> tuple[_Beams, Int[Array, " rows"]]:
    """The beams that go on, some of them more than once, and the symbol that each writes."""
    if beams == 1:  # nothing changes places, so the cache need not be copied
        return state._replace(scores=state.scores + gains.max(axis=-1)), gains.argmax(axis=-1)
    rows, classes = gains.shape
    by_sentence = (state.scores[:, None] + gains).reshape(-1, beams * classes)
    scores, choices = jax.lax.top_k(by_sentence, beams)
    beam, symbol = jnp.divmod(choices.ravel(), classes)
    parents = jnp.arange(rows) // beams * beams + beam
    state = jax.tree.map(lambda array: array[parents], state)
    return state._replace(scores=scores.ravel()), symbol


def _append(state: _Beams, index: Array, symbol: Int[Array, " rows"], operators: np.ndarray) -> _Beams:
    places, ends = state.places, symbol == SEP_ID
    places = places._replace(
        words=places.words.at[:, index + 1].set(places.words[:, index] + ends),
        offsets=places.offsets.at[:, index + 1].set(jnp.where(ends, 0, places.offsets[:, index] + 1)),
    )
    missing = jnp.where(ends, 1, state.missing + jnp.where(jnp.asarray(operators)[symbol], 1, -1))
    return state._replace(symbols=state.symbols.at[:, index + 1].set(symbol), places=places, missing=missing)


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
