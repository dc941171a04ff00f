"""Types of implicational linear logic, decorated with dependency labels (Kogkalidis et al., 2020)."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache

from zsp_jax.errors import ZspError
from zsp_jax.files.limits import MAX_TYPE_DEPTH

ARROW = "→"
MODIFIER_LABELS = frozenset({"mod", "app", "predm"})
_INFIX_TOKEN = re.compile(r"\w+|\S")


class NotationError(ZspError):
    """Text that does not spell a type."""


@dataclass(frozen=True, slots=True)
class Atom:
    """An atomic type, such as NP."""

    name: str

    def symbols(self) -> list[str]:
        """List the type's one symbol, its name."""
        return [self.name]

    def prefix(self) -> str:
        """Write the type in prefix notation, which is its name."""
        return self.name

    def infix(self) -> str:
        """Write the type in infix notation, which is its name."""
        return self.name

    __str__ = prefix


@dataclass(frozen=True, slots=True)
class Function:
    """A function type. Its label is a dependency relation, or ARROW for none."""

    label: str
    argument: "Type"
    result: "Type"

    @property
    def is_boxed(self) -> bool:
        """Whether the label marks the function itself (a box) rather than its argument (a diamond)."""
        return self.label == "det" or (self.label in MODIFIER_LABELS and self.argument == self.result)

    def symbols(self) -> list[str]:
        """List the type's labels and atoms in prefix order."""
        return [self.label, *self.argument.symbols(), *self.result.symbols()]

    def prefix(self) -> str:
        """Write the type with each label as a binary operator, as in `obj1 NP su NP SMAIN`."""
        return " ".join(self.symbols())

    def infix(self) -> str:
        """Write the type with arrows, as in `<NP> obj1 → <NP> su → SMAIN` and `[NP → NP] mod`."""
        argument, result = self.argument.infix(), self.result.infix()
        if self.label != ARROW and not self.is_boxed:
            return f"<{argument}> {self.label} {ARROW} {result}"
        if isinstance(self.argument, Function) and not self.argument.is_boxed:
            argument = f"({argument})"
        arrow = f"{argument} {ARROW} {result}"
        return f"[{arrow}] {self.label}" if self.is_boxed else arrow

    __str__ = prefix


Type = Atom | Function
"""A type of the grammar: an `Atom` or a `Function`."""

UNUSED = Atom("_")  # the type of a word that plays no part in the derivation


def is_operator(symbol: str) -> bool:
    """Labels start in lower case and atoms do not, so any treebank's labels can be read."""
    return symbol == ARROW or symbol[:1].islower()


@lru_cache(maxsize=2**14)  # a corpus has a few thousand types
def parse_prefix(text: str) -> Type:
    """Read `text` as a type in prefix notation, such as `obj1 NP su NP SMAIN`."""
    stack: list[Type] = []
    depths: list[int] = []
    for symbol in reversed(text.split()):
        if symbol != ARROW and not re.fullmatch(r"\w+", symbol):
            raise NotationError(f"{text!r} is not a prefix type: {symbol!r} is neither a label nor an atom")
        if not is_operator(symbol):
            stack.append(Atom(symbol))
            depths.append(0)
        elif len(stack) < 2:
            raise NotationError(f"{text!r} is not a prefix type: {symbol!r} needs an argument and a result")
        else:
            stack.append(Function(symbol, stack.pop(), stack.pop()))
            depths.append(_check_depth(text, 1 + max(depths.pop(), depths.pop())))
    if len(stack) != 1:
        raise NotationError(f"{text!r} is not a prefix type: it holds {len(stack)} types")
    return stack[0]


def parse_infix(text: str) -> Type:
    """Read `text` as a type in infix notation, such as `<NP> obj1 → <NP> su → SMAIN`."""
    tokens = ["", *reversed(_INFIX_TOKEN.findall(text))]

    def take(pattern: str, description: str) -> str:
        if not re.fullmatch(pattern, tokens[-1]):
            found = repr(tokens[-1]) if tokens[-1] else "the end"
            raise NotationError(f"{text!r} is not an infix type: expected {description}, found {found}")
        return tokens.pop()

    def enclosed(closer: str, depth: int) -> Type:
        inside = chain(depth + 1)
        take(re.escape(closer), repr(closer))
        return inside

    def chain(depth: int) -> Type:
        _check_depth(text, depth)
        first = take(r"[<\[(]|(?![a-z])\w+", "an atom or a bracket")
        if first == "<":
            argument, label = enclosed(">", depth), take(r"[a-z]\w*", "a label")
            take(ARROW, repr(ARROW))
            return Function(label, argument, chain(depth + 1))
        left = enclosed({"[": "]", "(": ")"}[first], depth) if first in "[(" else Atom(first)
        if first == "[":
            if not isinstance(left, Function) or left.label != ARROW:
                raise NotationError(f"{text!r} is not an infix type: a box must hold a plain arrow")
            left = Function(take(r"[a-z]\w*", "a label"), left.argument, left.result)
        return Function(tokens.pop(), left, chain(depth + 1)) if tokens[-1] == ARROW else left

    whole = chain(0)
    take("", "the end")
    return whole


def _check_depth(text: str, depth: int) -> int:
    """Types are compared and written by recursion."""
    if depth > MAX_TYPE_DEPTH:
        raise NotationError(f"the type that begins {text[:40]!r} is nested over {MAX_TYPE_DEPTH} deep")
    return depth


def polarized_atoms(type_: Type, positive: bool = True) -> Iterator[tuple[Atom, bool]]:
    """Yield each atom of `type_` in prefix order, and whether it is positive.

    `positive` is the polarity of the whole type. An argument has the opposite polarity to its function.
    """
    while isinstance(type_, Function):
        yield from polarized_atoms(type_.argument, not positive)
        type_ = type_.result
    yield type_, positive


def frame_atoms(types: Iterable[Type], goal: Atom) -> list[tuple[Atom, bool]]:
    """Give the atoms of a sentence as links number them: word by word, with the negative goal last."""
    atoms: list[tuple[Atom, bool]] = []
    for type_ in types:
        atoms += polarized_atoms(type_)
    return [*atoms, (goal, False)]


def passes_count_check(types: Iterable[Type], goal: Atom) -> bool:
    """Say whether each atom of `types` and `goal` is as often positive as negative, as proofs need."""
    balance: Counter[str] = Counter()
    for atom, positive in frame_atoms(types, goal):
        balance[atom.name] += 1 if positive else -1
    del balance[UNUSED.name]
    return not any(balance.values())
