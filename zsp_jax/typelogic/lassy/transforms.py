"""Reshape an Alpino graph into parts in which every phrase has a head to type."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from zsp_jax.errors import ZspError
from zsp_jax.typelogic.lassy.alpino import Node
from zsp_jax.typelogic.types import MODIFIER_LABELS

NOUN = "noun"  # the role of a phrase's former head, once its determiner has taken over
_CONTAINERS = frozenset({"top", "du"})
_DISCOURSE_ROLES = frozenset({"--", "dp", "sat", "nucl", "tag"})
_UNDERSTOOD_ROLES = frozenset({"su", "obj1", "obj2", "sup"})
_CLAUSES = frozenset({"smain", "sv1", "ssub", "inf"})

Parents = dict[Node, list[tuple[str, Node]]]


class Untypable(ZspError):
    """A graph that the grammar does not cover. The message is one of a few reasons, fit for counting."""


def split_parts(top: Node) -> list[Node]:
    """Give the roots of the sentence's separate derivations, in word order and without punctuation."""
    nodes = descendants(top)
    loose = {node for node in nodes if node.word}  # on a `--` edge these are punctuation and the like
    for node in nodes:  # daughters first, so that a vote sees the outcome of those below it
        if node.category == "mwu" and node.edges:
            node.word = " ".join(word.word or "" for word in words_under(node))
            node.category, node.edges = _vote(node), []
    roots = [top]
    for node in nodes:
        kept = []
        for role, child in node.edges:
            if role in _DISCOURSE_ROLES or node.category in _CONTAINERS or child.category in _CONTAINERS:
                if role != "--" or child not in loose:
                    roots.append(child)
            else:
                kept.append((role, child))
        node.edges = kept
    roots = [root for root in dict.fromkeys(roots) if root.edges or (root.word and root.category != "vg")]
    below: set[Node] = set()
    for root in roots:
        below.update(descendants(root)[:-1])
    parts = [root for root in roots if root not in below]
    return sorted(parts, key=lambda root: [word.begin for word in words_under(root)])


def has_stray_coordinator(root: Node) -> bool:
    """Say whether splitting has left a coordinator with fewer than two words to join."""
    for node in descendants(root):
        coordinators = sum(role == "crd" for role, _ in node.edges)
        if coordinators and len(words_under(node)) - coordinators < 2:
            return True
    return False


def normalize(root: Node) -> Node:
    """Give a copy of one part with understood arguments gone, heads settled and shared modifiers raised."""
    copies: dict[Node, Node] = {}  # parts can share nodes
    for node in descendants(root):
        edges = [(role, copies[child]) for role, child in node.edges]
        copies[node] = Node(node.category, node.begin, node.end, node.word, edges)
    nodes = list(copies.values())
    _drop_understood_arguments(nodes)
    _splice_unary(nodes)
    for node in nodes:
        if node.edges:
            _name_body(node)
            _promote_determiner(node)
    _raise_shared_modifiers(nodes)
    _splice_unary(nodes)
    for node in nodes:
        if node.category == "conj" and node.edges:
            node.category = _vote(node)
    return copies[root]


def descendants(root: Node) -> list[Node]:
    """Give every node from `root` down, once, each after its daughters."""
    done: dict[Node, None] = {}
    entered = {root}
    stack = [(root, iter(root.edges))]
    while stack:
        node, edges = stack[-1]
        for _, child in edges:
            if child in done:
                continue
            if child in entered:
                raise Untypable("a phrase contains itself")
            if child.edges:
                entered.add(child)
                stack.append((child, iter(child.edges)))
                break
            done[child] = None
        else:
            done[node] = None
            stack.pop()
    return list(done)


def words_under(root: Node) -> list[Node]:
    """List the words below a node, in the order of the sentence."""
    return sorted((node for node in descendants(root) if node.word), key=lambda node: node.begin)


def _parents(nodes: Iterable[Node]) -> Parents:
    parents = defaultdict(list)
    for node in nodes:
        for role, child in node.edges:
            parents[child].append((role, node))
    return parents


def _vote(node: Node) -> str:
    counts = Counter(child.category for _, child in node.edges)
    for category, winner in (("smain", "smain"), ("np", "np"), ("n", "np"), ("ap", "ap")):
        if category in counts:
            return winner
    return min(counts, key=lambda category: (-counts[category], category))


def _drop_understood_arguments(nodes: list[Node]) -> None:
    """Cut the edges by which a participle or infinitive repeats an argument of a clause above it."""
    parents = _parents(nodes)

    def is_clause(node: Node) -> bool:
        if node.category == "conj":
            return any(parent.category in _CLAUSES for _, parent in parents[node])
        return node.category in _CLAUSES

    for node in nodes:
        if node.category not in ("inf", "ppart"):
            continue
        for role, child in list(node.edges):
            if role in _UNDERSTOOD_ROLES and any(
                parent is not node and is_clause(parent) for _, parent in parents[child]
            ):
                node.edges.remove((role, child))
                parents[child].remove((role, node))


def _splice_unary(nodes: list[Node]) -> None:
    parents = _parents(nodes)
    for node in nodes:
        for edge, (role, child) in enumerate(node.edges):
            if len(child.edges) == 1 and len(parents[child]) == 1:
                node.edges[edge] = role, child.edges.pop()[1]


def _name_body(node: Node) -> None:
    for head, _ in node.edges:
        if head in ("cmp", "rhd", "whd"):
            node.edges = [(f"{head}_body" if role == "body" else role, child) for role, child in node.edges]
            return


def _promote_determiner(node: Node) -> None:
    determiners = [child for role, child in node.edges if role == "det"]
    if not determiners:
        return
    demoted = []
    if len(determiners) > 1:  # a phrase among them is a modifier, or else a numeral is
        phrases = [child for child in determiners if not child.word]
        demoted = phrases or [
            child for child in determiners if child.category == "tw" or child.word == "beide"
        ]
    for edge, (role, child) in enumerate(node.edges):
        if child in demoted:
            node.edges[edge] = "mod", child
        elif role == "hd":
            node.edges[edge] = NOUN, child


def _raise_shared_modifiers(nodes: list[Node]) -> None:
    for modifier, edges in _parents(nodes).items():
        modified = [(role, parent) for role, parent in edges if role in MODIFIER_LABELS]
        if len(modified) < 2:
            continue
        phrases = {parent for _, parent in modified}
        ancestor = next(node for node in nodes if phrases.issubset(descendants(node)))
        for role, parent in modified:
            parent.edges.remove((role, modifier))
        ancestor.edges.append((modified[0][0], modifier))
