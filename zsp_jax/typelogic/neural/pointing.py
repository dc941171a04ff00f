"""The word that a pointing decoder should look at before it writes each symbol of a frame."""

from collections.abc import Sequence

import numpy as np
from jaxtyping import Int

from zsp_jax.typelogic.nets import Link
from zsp_jax.typelogic.neural.frames import SEP, Frame
from zsp_jax.typelogic.types import Function, Type, is_operator

NOWHERE = -1


def pointer_targets(frame: Frame, links: Sequence[Link]) -> Int[np.ndarray, " symbols"]:
    """Give each symbol of a frame the word that decides it: from 1, or 0 for the goal, or NOWHERE.

    An atom is decided by the word at the other end of its link. A modifier only hands its argument on, so
    the link is followed through it. A label is decided by the same word as the first atom of its argument.
    """
    symbols, places = frame.symbols(), frame.atom_places()
    word_at = np.cumsum([symbol == SEP for symbol in symbols])
    partner = _both_ways([(places[positive], places[negative]) for positive, negative in links])
    copy = _both_ways(_copies_in_modifiers(frame))

    targets = np.full(len(symbols), NOWHERE)
    for place, other_end in partner.items():
        while other_end in copy and word_at[other_end] != word_at[place]:
            other_end = partner[copy[other_end]]
        targets[place] = word_at[other_end]
    for place in reversed(range(len(symbols))):
        if is_operator(symbols[place]):
            targets[place] = targets[place + 1]
    return targets


def _copies_in_modifiers(frame: Frame) -> list[tuple[int, int]]:
    """Pair each symbol in a modifier's argument with the same one in its result."""
    copies = []
    end = 3  # after SOS, the goal and its separator
    for type_ in frame.types:
        end += len(type_.symbols())
        size = _modified_size(type_)
        copies += [(place - size, place) for place in range(end - size, end)]
        end += 1
    return copies


def _modified_size(type_: Type) -> int:
    """Count the symbols of what a word modifies once it has its complements; 0 if it is no modifier."""
    while isinstance(type_, Function):
        if type_.is_boxed and type_.label != "det":
            return len(type_.result.symbols())
        type_ = type_.result
    return 0


def _both_ways(pairs: Sequence[tuple[int, int]]) -> dict[int, int]:
    return dict(pairs) | {second: first for first, second in pairs}
