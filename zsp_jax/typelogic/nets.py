"""Proof nets: types and axiom links. Reading off a net's term is also the test of its validity."""

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from zsp_jax.errors import ZspError
from zsp_jax.typelogic.terms import Abstraction, Application, Term, Variable, Word, format_term
from zsp_jax.typelogic.types import UNUSED, Atom, Function, Type, frame_atoms

Link = tuple[int, int]  # (positive atom, negative atom)

# A type's skeleton: an atom's number, or an (argument, result) pair.
_Numbered = int | tuple["_Numbered", "_Numbered"]


class InvalidNet(ZspError):
    """The error for links that do not prove the goal from the words."""


@dataclass(frozen=True, slots=True)
class ProofNet:
    """A derivation: words with their types, the goal, and axiom links between the types' atoms.

    A link is (positive atom, negative atom). Atoms are numbered from 0, word by word and in prefix order,
    with the goal last.
    """

    words: tuple[str, ...]
    types: tuple[Type, ...]
    goal: Atom
    links: tuple[Link, ...]

    def term(self) -> Term:
        """Read off the λ-term, η-long, with variables numbered from the left. Raises `InvalidNet`."""
        _check_pairing(self)
        return _read_term(self)

    def is_valid(self) -> bool:
        """Say whether the links prove the goal from the words."""
        try:
            self.term()
        except InvalidNet:
            return False
        return True

    def format(self, *, labels: bool = True, types: bool = False) -> str:
        """Write the net's λ-term as text.

        Args:
            labels: Show dependency roles, as in `◇su(a)` and `□mod(f)`.
            types: Follow each word and bound variable with its type in braces.

        Returns:
            The term, with application to the left.
        """
        return format_term(self.term(), self.words, labels=labels, types=types)


def links_of(term: Term, words: Sequence[Word]) -> tuple[Link, ...]:
    """Give the axiom links of a closed, linear, well-typed term over `words`, which are in sentence order."""
    numbers = itertools.count()
    numbered = {word.position: _number(word.type, numbers) for word in words}
    goal = next(numbers)
    variables: dict[int, _Numbered] = {}
    source: dict[int, int] = {}

    def connect(given: _Numbered, wanted: _Numbered) -> None:
        if isinstance(given, tuple) and isinstance(wanted, tuple):
            connect(wanted[0], given[0])
            connect(given[1], wanted[1])
        else:
            assert isinstance(given, int) and isinstance(wanted, int)
            source[wanted] = given

    def value(term: Term) -> _Numbered:
        if isinstance(term, Word):
            return numbered[term.position]
        if isinstance(term, Variable):
            return variables[term.number]
        if isinstance(term, Abstraction):
            variables[term.variable.number] = bound = _number(term.variable.type, numbers)
            return bound, value(term.body)
        function = value(term.function)
        assert isinstance(function, tuple)
        connect(value(term.argument), function[0])
        return function[1]

    def origin(atom: int) -> int:
        # A variable's atoms are numbered past the goal, and only pass a link on.
        while atom > goal:
            atom = source[atom]
        return atom

    connect(value(term), goal)
    return tuple(sorted((origin(given), wanted) for wanted, given in source.items() if wanted <= goal))


def _number(type_: Type, numbers: Iterator[int]) -> _Numbered:
    if isinstance(type_, Atom):
        return next(numbers)
    return _number(type_.argument, numbers), _number(type_.result, numbers)


def _check_pairing(net: ProofNet) -> None:
    if len(net.words) != len(net.types):
        raise InvalidNet(f"there are {len(net.words)} words but {len(net.types)} types")
    atoms = frame_atoms(net.types, net.goal)
    unlinked = {number for number, (atom, _) in enumerate(atoms) if atom.name != UNUSED.name}
    for link in net.links:
        if not unlinked.issuperset(link):
            raise InvalidNet(f"link {list(link)} names an atom that is taken or does not exist")
        (first, first_positive), (second, second_positive) = atoms[link[0]], atoms[link[1]]
        if not first_positive or second_positive:
            raise InvalidNet(f"link {list(link)} does not run from a positive to a negative atom")
        if first.name != second.name:
            raise InvalidNet(f"link {list(link)} joins {first} to {second}")
        unlinked.difference_update(link)
    if unlinked:
        raise InvalidNet(f"atom {min(unlinked)} ({atoms[min(unlinked)][0]}) has no link")


def _read_term(net: ProofNet) -> Term:
    """Follow links from the goal. A net is valid if this uses each word and variable once, in scope."""
    source = {negative: positive for positive, negative in net.links}
    numbers, variables = itertools.count(), itertools.count()
    unused: dict[int, tuple[Word | Variable, _Numbered]] = {}  # by the number of the final result

    def offer(head: Word | Variable, numbered: _Numbered) -> int:
        result = numbered
        while isinstance(result, tuple):
            result = result[1]
        unused[result] = head, numbered
        return result

    def build(wanted: Type, numbered: _Numbered) -> Term:
        if isinstance(wanted, Function) and isinstance(numbered, tuple):
            variable = Variable(next(variables), wanted.argument)
            result = offer(variable, numbered[0])
            body = build(wanted.result, numbered[1])
            if result in unused:
                raise InvalidNet(f"hypothesis {result} is not used under its λ")
            return Abstraction(wanted.label, variable, body)
        if numbered not in source:
            raise InvalidNet(f"the placeholder {UNUSED} is needed as an argument or as the goal")
        assert isinstance(numbered, int)
        if source[numbered] not in unused:
            raise InvalidNet(f"hypothesis {source[numbered]} is used outside its λ")
        head, slots = unused.pop(source[numbered])
        term: Term = head
        type_ = head.type
        while isinstance(type_, Function) and isinstance(slots, tuple):
            term = Application(term, build(type_.argument, slots[0]))
            type_, slots = type_.result, slots[1]
        return term

    for position, type_ in enumerate(net.types):
        numbered = _number(type_, numbers)
        if type_ != UNUSED:
            offer(Word(position, type_), numbered)
    term = build(net.goal, next(numbers))
    if stranded := [net.words[head.position] for head, _ in unused.values() if isinstance(head, Word)]:
        raise InvalidNet(f"the links form a cycle, which cuts {stranded[0]!r} off from the goal")
    return term
