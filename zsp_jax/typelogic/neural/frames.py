"""Frames: a sentence's goal and types as one sequence of symbols, which is what the decoder writes."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from zsp_jax.typelogic.nets import Link, ProofNet
from zsp_jax.typelogic.types import (
    UNUSED,
    Atom,
    Function,
    NotationError,
    Type,
    frame_atoms,
    is_operator,
    parse_prefix,
)

PAD, SOS, SEP = "[PAD]", "[SOS]", "[SEP]"
MWU = Atom("MWU")  # stands for the type of every word but the first in a multi-word unit
PAD_ID, SOS_ID, SEP_ID, MWU_ID, UNUSED_ID = range(5)
RESERVED = (PAD, SOS, SEP, MWU.name, UNUSED.name)


@dataclass(frozen=True, slots=True)
class Frame:
    """A goal, and a type for each word. Multi-word units are spelled out."""

    words: tuple[str, ...]
    types: tuple[Type, ...]
    goal: Atom

    @classmethod
    def of(cls, net: ProofNet) -> "Frame":
        """Give a net's frame, with SPEC merged into NP as in the paper."""
        words: list[str] = []
        types: list[Type] = []
        for unit, type_ in zip(net.words, net.types, strict=True):
            words += unit.split()
            types += [_merge_spec(type_)] + [MWU] * (len(words) - len(types) - 1)
        return cls(tuple(words), tuple(types), Atom(str(_merge_spec(net.goal))))

    @classmethod
    def read(cls, words: Sequence[str], symbols: Sequence[str]) -> "Frame | None":
        """Cut what follows SOS at its separators. None if there are too few, or a type is malformed."""
        *segments, _ = " ".join(symbols).split(SEP, len(words) + 1)
        if len(segments) <= len(words):
            return None
        try:
            goal, *types = map(parse_prefix, segments)
        except NotationError:
            return None
        return cls(tuple(words), tuple(types), goal) if isinstance(goal, Atom) else None

    def symbols(self) -> list[str]:
        """List the symbols that the decoder writes: the goal, and then each word's type."""
        symbols = [SOS]
        for type_ in (self.goal, *self.types):
            symbols += [*type_.symbols(), SEP]
        return symbols

    def net(self, links: Sequence[Link] = ()) -> ProofNet:
        """Give the net with these links, its multi-word units joined again."""
        words: list[str] = []
        types: list[Type] = []
        for word, type_ in zip(self.words, self.types, strict=True):
            if type_ == MWU and words:
                words[-1] += f" {word}"
            else:
                words.append(word)
                types.append(type_)
        return ProofNet(tuple(words), tuple(types), self.goal, tuple(sorted(links)))

    def atom_places(self) -> list[int]:
        """Give each atom of the net its index in `symbols()`."""
        places = []
        start = 3  # after SOS, the goal and its separator
        for position, type_ in enumerate(self.types):
            symbols = type_.symbols()
            if type_ != MWU or position == 0:
                places += [start + offset for offset, symbol in enumerate(symbols) if not is_operator(symbol)]
            start += len(symbols) + 1
        return [*places, 1]

    def link_groups(self) -> list[tuple[list[int], list[int]]]:
        """Give, for each atom name, the numbers of its positive and of its negative occurrences."""
        net = self.net()
        groups: dict[Atom, tuple[list[int], list[int]]] = defaultdict(lambda: ([], []))
        for number, (atom, positive) in enumerate(frame_atoms(net.types, net.goal)):
            if atom != UNUSED:
                groups[atom][0 if positive else 1].append(number)
        return list(groups.values())


def collect_symbols(frames: Sequence[Frame]) -> tuple[str, ...]:
    """Make the decoder's vocabulary: the reserved symbols, and then those of the frames."""
    found: set[str] = set()
    for frame in frames:
        found.update(frame.symbols())
    return (*RESERVED, *sorted(found.difference(RESERVED)))


def _merge_spec(type_: Type) -> Type:
    if isinstance(type_, Function):
        return Function(type_.label, _merge_spec(type_.argument), _merge_spec(type_.result))
    return Atom("NP") if type_.name == "SPEC" else type_
