"""Tregex's relations. Nearly all of them lead from a node to a run of nodes in some order of the forest."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from zsp_jax.trees.forest import Forest, Groups, Indices


class Runs(NamedTuple):
    """For each of some nodes, the related nodes are `order[low:high]`. The run may be empty."""

    order: Indices
    low: Indices
    high: Indices


# Given a forest and the nodes A, it finds the nodes B.
Relation = Callable[[Forest, Indices], Runs]


def _one(forest: Forest, related: Indices) -> Runs:
    """At most one node each, where -1 is none."""
    return Runs(forest.nodes, np.maximum(related, 0), related + 1)


def _itself(forest: Forest, nodes: Indices) -> Runs:
    return _one(forest, nodes)


def _same_tree(forest: Forest, nodes: Indices) -> Runs:
    trees = forest.tree_of[nodes]
    return Runs(forest.nodes, forest.tree_bounds[trees], forest.tree_bounds[trees + 1])


def _parent(forest: Forest, nodes: Indices) -> Runs:
    return _one(forest, forest.parent[nodes])


def _children(forest: Forest, nodes: Indices) -> Runs:
    order, _, low, high = forest.sisters
    is_word = forest.is_word[nodes]
    first_child = nodes + ~is_word
    return Runs(order, low[first_child], np.where(is_word, low[first_child], high[first_child]))


def _descendants(forest: Forest, nodes: Indices) -> Runs:
    return Runs(forest.nodes, nodes + 1, forest.starting_before[forest.end[nodes]])


def _words(forest: Forest, nodes: Indices) -> Runs:
    start, end = forest.start[nodes], forest.end[nodes]
    return Runs(forest.word_nodes, start, np.where(forest.is_word[nodes], start, end))


def _following(forest: Forest, nodes: Indices) -> Runs:
    return _same_tree(forest, nodes)._replace(low=forest.starting_before[forest.end[nodes]])


def _starting_next(forest: Forest, nodes: Indices) -> Runs:
    order, low, high = _following(forest, nodes)
    next_end = np.minimum(forest.end[nodes] + 1, len(forest.word_nodes))
    return Runs(order, low, np.minimum(high, forest.starting_before[next_end]))


def _preceding(forest: Forest, nodes: Indices) -> Runs:
    """Sorted by their ends, a tree's nodes fill the same places as in preorder."""
    return Runs(
        forest.right_chains.order, _same_tree(forest, nodes).low, forest.ending_by[forest.start[nodes]]
    )


def _ending_before(forest: Forest, nodes: Indices) -> Runs:
    order, low, high = _preceding(forest, nodes)
    last_start = np.maximum(forest.start[nodes] - 1, 0)
    return Runs(order, np.maximum(low, forest.ending_by[last_start]), high)


def _later_in(groups: Callable[[Forest], Groups]) -> Relation:
    def later(forest: Forest, nodes: Indices) -> Runs:
        order, rank, _, high = groups(forest)
        return Runs(order, rank[nodes] + 1, high[nodes])

    return later


def _earlier_in(groups: Callable[[Forest], Groups]) -> Relation:
    def earlier(forest: Forest, nodes: Indices) -> Runs:
        order, rank, low, _ = groups(forest)
        return Runs(order, low[nodes], rank[nodes])

    return earlier


def _nth(relation: Relation, number: int, forest: Forest, nodes: Indices) -> Runs:
    """Only one node of each run, counted from 1 at its start or from -1 at its end."""
    order, low, high = relation(forest, nodes)
    place = low + number - 1 if number > 0 else high + number
    exists = (low <= place) & (place < high)
    return Runs(order, np.where(exists, place, 0), np.where(exists, place + 1, 0))


def _parent_of_nth(number: int, forest: Forest, nodes: Indices) -> Runs:
    _, rank, low, high = forest.sisters
    is_nth = rank[nodes] == (low[nodes] + number - 1 if number > 0 else high[nodes] + number)
    return _one(forest, np.where(is_nth, forest.parent[nodes], -1))


_later_sisters = _later_in(lambda forest: forest.sisters)
_earlier_sisters = _earlier_in(lambda forest: forest.sisters)
_unary_below = _later_in(lambda forest: forest.unary_chains)
_unary_above = _earlier_in(lambda forest: forest.unary_chains)
_heads_below = _later_in(lambda forest: forest.head_chains)
_heads_above = _earlier_in(lambda forest: forest.head_chains)

_RELATIONS: dict[str, Relation] = {
    "==": _itself,
    ":": _same_tree,
    "<": _children,
    ">": _parent,
    "<<": _descendants,
    "<<<": _words,
    "..": _following,
    ",,": _preceding,
    ".": _starting_next,
    ",": _ending_before,
    "$++": _later_sisters,
    "$--": _earlier_sisters,
    "$+": partial(_nth, _later_sisters, 1),
    "$-": partial(_nth, _earlier_sisters, -1),
    "<<,": _later_in(lambda forest: forest.left_chains),
    ">>,": _earlier_in(lambda forest: forest.left_chains),
    "<<-": _later_in(lambda forest: forest.right_chains),
    ">>-": _earlier_in(lambda forest: forest.right_chains),
    "<<:": _unary_below,
    ">>:": _unary_above,
    "<:": partial(_nth, _unary_below, 1),
    ">:": partial(_nth, _unary_above, -1),
    "<<#": _heads_below,
    ">>#": _heads_above,
    "<#": partial(_nth, _heads_below, 1),
    ">#": partial(_nth, _heads_above, -1),
}
_SYNONYMS = {
    **{"<,": "<1", "<-": "<-1", "<`": "<-1", "<<`": "<<-", "$..": "$++", "$.": "$+"},
    **{">,": ">1", ">-": ">-1", ">`": ">-1", ">>`": ">>-", "$,,": "$--", "$,": "$-", "<<<-": "<<<-1"},
}
_UNIONS = {"$": ("$--", "$++"), "<=": ("==", "<")}
# The steps that can be repeated, as in <+(VP), each with the step that leads back. >> is >+(__).
MIRRORS = {"<": ">", ">": "<", ".": ",", ",": "."}
SYMBOLS = (*_RELATIONS, *_SYNONYMS, *_UNIONS, ">>")


def related_runs(symbol: str, forest: Forest, nodes: Indices) -> list[Runs]:
    """Find the nodes B for which `A symbol B` holds, for each A in `nodes`. Some symbols give two runs."""
    return [_relation(part)(forest, nodes) for part in _UNIONS.get(symbol, (symbol,))]


def _relation(symbol: str) -> Relation:
    symbol = _SYNONYMS.get(symbol, symbol)
    if symbol in _RELATIONS:
        return _RELATIONS[symbol]
    stem = symbol.rstrip("-0123456789")
    number = int(symbol.removeprefix(stem))
    if stem == ">":
        return partial(_parent_of_nth, number)
    return partial(_nth, _RELATIONS[stem], number)
