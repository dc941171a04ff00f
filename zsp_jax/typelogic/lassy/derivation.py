"""Derive a proof net from a normalized graph: build its λ-term from the root down, then link it."""

import itertools
from dataclasses import dataclass
from typing import NamedTuple

from zsp_jax.typelogic.lassy.alpino import Node
from zsp_jax.typelogic.lassy.transforms import NOUN, Untypable, descendants, words_under
from zsp_jax.typelogic.nets import ProofNet, links_of
from zsp_jax.typelogic.terms import Abstraction, Application, Term, Variable, Word
from zsp_jax.typelogic.types import ARROW, MODIFIER_LABELS, UNUSED, Atom, Function, Type

_HEAD_ROLES = frozenset({"hd", "rhd", "whd", "cmp", "crd", "det"})
# From the argument consumed first to the one consumed last. None stands for every unlisted label.
_OBLIQUENESS = (
    *("cnj", None, "det", "svp", "obcomp", "vc", "me", "ld", "hdf", "pc", "se", "obj2", "predc", "obj1"),
    *("su", "sup", "whd_body", "rhd_body"),
)
_RANK = {label: rank for rank, label in enumerate(_OBLIQUENESS)}
_MAX_SYMBOLS = 10_000  # each nested modifier doubles a type


@dataclass(slots=True)
class _Hypothesis:
    """Stands in for a node that is typed elsewhere. Its first use settles its role and type."""

    role: str = ""
    variable: Variable | None = None


class _Slot(NamedTuple):
    """Material that all conjuncts share, and what it is to each of them."""

    node: Node
    role: str
    type: Type


class _Argument(NamedTuple):
    role: str
    type: Type
    term: Term


_Scope = dict[Node, _Hypothesis]


def derive(root: Node) -> tuple[ProofNet, tuple[int, ...]]:
    """Give the net of one part, and each word's position in the sentence. Raises Untypable."""
    derivation, goal = _Derivation(), _atom(root)
    term = derivation.term(root, "top", goal, {})
    nodes = words_under(root)
    if len({node.begin for node in nodes}) < len(nodes):
        raise Untypable("two words have the same position")
    words = [derivation.words.get(node) or Word(node.begin, UNUSED) for node in nodes]
    net = ProofNet(
        tuple(node.word or "" for node in nodes),
        tuple(word.type for word in words),
        goal,
        links_of(term, words),
    )
    return net, tuple(node.begin for node in nodes)


class _Derivation:
    def __init__(self) -> None:
        self.words: dict[Node, Word] = {}
        self.numbers = itertools.count()

    def term(self, node: Node, role: str, type_: Type, scope: _Scope) -> Term:
        """The term of `node`, which its parent needs to be of `type_`."""
        if hypothesis := scope.get(node):
            if hypothesis.variable:
                raise Untypable("a gap or shared phrase is used twice")
            hypothesis.role, hypothesis.variable = role, Variable(next(self.numbers), type_)
            return hypothesis.variable
        if node.word:
            if node in self.words:
                raise Untypable("material is shared outside a conjunction")
            self.words[node] = Word(node.begin, type_)
            return self.words[node]
        if len(type_.symbols()) > _MAX_SYMBOLS:
            raise Untypable("a type is too large")

        edges = sorted(node.edges, key=lambda edge: (edge[1].begin, edge[1].end))
        heads = [edge for edge in edges if edge[0] in _HEAD_ROLES]
        modifiers = [edge for edge in edges if edge[0] in MODIFIER_LABELS]
        complements = [edge for edge in edges if edge not in heads and edge not in modifiers]
        coordinated = any(role == "cnj" for role, _ in complements)
        if not heads:
            raise Untypable("a conjunction has no coordinator" if coordinated else "a phrase has no head")
        if coordinated:
            term = self._coordinate(heads[0], complements, type_, scope)
        else:
            term = self._saturate(heads[0], complements, type_, scope)
        for role, modifier in modifiers:
            term = Application(self.term(modifier, role, Function(role, type_, type_), scope), term)
        return term

    def _saturate(
        self, head: tuple[str, Node], complements: list[tuple[str, Node]], type_: Type, scope: _Scope
    ) -> Term:
        arguments: list[_Argument] = []
        for role, child in complements:
            argument: Type = _atom(child)
            gap = _Hypothesis()
            inner = scope | {head[1]: gap} if role in ("rhd_body", "whd_body") else scope
            term = self.term(child, role, argument, inner)
            if gap.variable:
                label = _label_of_hypothesis(gap.role)
                term = Abstraction(label, gap.variable, term)
                argument = Function(label, gap.variable.type, argument)
            arguments.append(_Argument(role, argument, term))
        arguments.sort(key=lambda argument: _obliqueness(argument.role, argument.type))
        return self._apply(head, arguments, type_, scope)

    def _coordinate(
        self, head: tuple[str, Node], conjuncts: list[tuple[str, Node]], type_: Type, scope: _Scope
    ) -> Term:
        """Abstract what the conjuncts share out of each, coordinate them, and supply it once."""
        if any(role != "cnj" for role, _ in conjuncts):
            raise Untypable("a conjunction has a complement of its own")
        shared = _shared_nodes([conjunct for _, conjunct in conjuncts])
        terms: list[Term] = []
        slots: list[_Slot] = []
        for _, conjunct in conjuncts:
            hypotheses = {node: _Hypothesis() for node in shared}
            term = self.term(conjunct, "cnj", type_, scope | hypotheses)
            variables = {node: used.variable for node, used in hypotheses.items() if used.variable}
            types = {node: variable.type for node, variable in variables.items()}
            if not terms:  # the first conjunct settles the slots
                slots = [_Slot(node, hypotheses[node].role, types[node]) for node in variables]
                slots.sort(key=lambda slot: _obliqueness(_label_of_hypothesis(slot.role), slot.type))
            if types != {slot.node: slot.type for slot in slots}:
                raise Untypable("shared material has different types in different conjuncts")
            for slot in reversed(slots):
                term = Abstraction(_label_of_hypothesis(slot.role), variables[slot.node], term)
            terms.append(term)
        for slot in reversed(slots):
            type_ = Function(_label_of_hypothesis(slot.role), slot.type, type_)
        term = self._apply(head, [_Argument("cnj", type_, term) for term in terms], type_, scope)
        for slot in slots:
            term = Application(term, self.term(slot.node, slot.role, slot.type, scope))
        return term

    def _apply(self, head: tuple[str, Node], arguments: list[_Argument], type_: Type, scope: _Scope) -> Term:
        for role, argument, _ in reversed(arguments):
            type_ = Function("det" if role == NOUN else role, argument, type_)
        term = self.term(head[1], head[0], type_, scope)
        for applied in arguments:
            term = Application(term, applied.term)
        return term


def _atom(node: Node) -> Atom:
    return Atom("ADV" if node.category == "advp" else node.category.upper())


def _label_of_hypothesis(role: str) -> str:
    return ARROW if role in _HEAD_ROLES or role == NOUN else role


def _obliqueness(role: str, argument: Type) -> tuple[int, str]:
    return _RANK.get(role, _RANK[None]), argument.infix()


def _shared_nodes(conjuncts: list[Node]) -> list[Node]:
    """The topmost nodes that lie under every conjunct, in word order."""
    below = [descendants(conjunct) for conjunct in conjuncts]
    common = set(below[0]).intersection(*below[1:])
    topmost = set(common)
    for node in common:
        topmost.difference_update(child for _, child in node.edges)
    return sorted((node for node in below[0] if node in topmost), key=lambda node: node.begin)
