"""Find a pattern in all the trees of a forest at once.

Whether a node fits a condition is a mask over the forest, made in time linear in its size. Only the parts
of a pattern that name nodes or compare them need more: a table with a row for each way of fitting so far.
"""

import re
from collections.abc import Iterator
from functools import cached_property, lru_cache

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.files.limits import MAX_PARTIAL_MATCHES, MAX_REGEX_SECONDS
from zsp_jax.trees.forest import Forest, Indices, Mask, count_up
from zsp_jax.trees.patterns.relations import MIRRORS, related_runs
from zsp_jax.trees.patterns.syntax import (
    All,
    Condition,
    Either,
    Labelled,
    Name,
    Not,
    Optional,
    Reference,
    Regex,
    Related,
    Top,
    walk,
)
from zsp_jax.trees.spelling import unescape

# Columns of equal length: a node for each name, and a text's number for each %variable. -1 is none yet.
Table = dict[str, Indices]
# Each way of fitting: which of the nodes that were tried it starts from, and the table's row.
Fits = tuple[Indices, Table]

_BEFORE_ANNOTATION = re.compile(r"-[A-Z]+-|.[^-=|#^~_\[]*|", re.DOTALL)
_TREEBANK_SPELLING = {"(": "-LRB-", ")": "-RRB-"}


class TooCostly(ZspError):
    """A pattern passed the limit of partial matches in the forest's tree of index `tree`."""

    def __init__(self, tree: int) -> None:
        super().__init__(tree)
        self.tree = tree

    def __str__(self) -> str:
        return (
            f"the pattern has over {MAX_PARTIAL_MATCHES:,} partial matches in this tree, which is the limit; "
            "name fewer nodes, or describe them more narrowly"
        )


class _OverBudget(Exception):
    """The trees in hand have too many partial matches between them."""


class Matcher:
    """Matches patterns in one forest, and remembers the parts that they share."""

    def __init__(self, forest: Forest) -> None:
        self.forest = forest
        self._masks: dict[Condition, Mask] = {}
        self._captured: dict[str | None, int] = {}
        self._tracked: frozenset[str] = frozenset()
        self._budget = 0

    def fits(self, pattern: Condition, names: frozenset[str] = frozenset()) -> Iterator[Fits]:
        """Yield the distinct matches in preorder, some trees at a time: first nodes, and named ones."""
        compared = {part.name for part in walk(pattern) if isinstance(part, Reference)}
        tracked = names | compared | {key for key in _keys(pattern) if key.startswith("%")}
        candidates = np.flatnonzero(self._may_fit(pattern))
        if not tracked:
            yield candidates, {}
            return
        waiting = [candidates]
        while waiting:
            nodes = waiting.pop()
            self._tracked, self._budget = tracked, MAX_PARTIAL_MATCHES
            try:
                rows, table = self._solve(pattern, nodes, {key: np.full(len(nodes), -1) for key in tracked})
            except _OverBudget:
                waiting += reversed(self._halves(nodes))
            else:
                rows, table = _distinct(rows, {name: table[name] for name in sorted(names)})
                yield nodes[rows], table

    def _halves(self, nodes: Indices) -> list[Indices]:
        """The limit is on one tree, so that a result never depends on the trees beside it."""
        trees = self.forest.tree_of[nodes]
        if trees[0] == trees[-1]:
            raise TooCostly(int(trees[0])) from None
        in_first = trees <= (trees[0] + trees[-1]) // 2
        return [nodes[in_first], nodes[~in_first]]

    # Masks.

    def _may_fit(self, condition: Condition) -> Mask:
        """Mark the nodes that fit, taking every comparison with a name or variable to succeed."""
        if condition not in self._masks:
            self._masks[condition] = self._make_mask(condition)
        return self._masks[condition]

    def _make_mask(self, condition: Condition) -> Mask:
        match condition:
            case Labelled():
                return self._labelled(condition)
            case Top():
                return self.forest.depth == 0
            case Related(symbol, target, None):
                return self._has_related(symbol, self._may_fit(target))
            case Related(symbol, target, via) if via is not None:
                return self._has_path(symbol, self._may_fit(via), self._may_fit(target))
            case All(parts) if parts:
                return np.logical_and.reduce([self._may_fit(part) for part in parts])
            case Either(parts):
                return np.logical_or.reduce([self._may_fit(part) for part in parts])
            case Not(part) if not _compares(part):
                return ~self._may_fit(part)
        return np.ones(len(self.forest), bool)

    def _labelled(self, condition: Labelled) -> Mask:
        texts = self._cut_vocabulary if condition.cut else self.forest.vocabulary
        literals = condition.literals.union(map(unescape, condition.literals))
        fits = np.fromiter(map(literals.__contains__, texts), bool, len(texts))
        for regex in condition.regexes:
            fits |= [_search(regex, text) is not None for text in texts]
        return fits[self.forest.label]

    @cached_property
    def _cut_vocabulary(self) -> list[str]:
        return [text if text.isalpha() else _cut(text) for text in self.forest.vocabulary]

    def _has_related(self, symbol: str, targets: Mask) -> Mask:
        found = np.zeros(len(self.forest), bool)
        for order, low, high in related_runs(symbol, self.forest, self.forest.nodes):
            targets_before = np.append(0, targets[order].cumsum())
            found |= targets_before[high] > targets_before[low]
        return found

    def _has_path(self, symbol: str, via: Mask, targets: Mask) -> Mask:
        """Spread backwards from the targets, and on from each new node that fits `via`."""
        found = self._has_related(symbol, targets)
        frontier = np.flatnonzero(found & via)
        while len(frontier):
            reached = np.concatenate(
                [order[count_up(low, high - low)] for order, low, high in self._step_back(symbol, frontier)]
            )
            reached = np.unique(reached[~found[reached]])
            found[reached] = True
            frontier = reached[via[reached]]
        return found

    def _step_back(self, symbol: str, nodes: Indices) -> Iterator[tuple[Indices, Indices, Indices]]:
        """Nodes of one chain have the same neighbours, which are listed only once."""
        for order, low, high in related_runs(MIRRORS[symbol], self.forest, nodes):
            is_filled = low < high
            low, first = np.unique(low[is_filled], return_index=True)
            yield order, low, high[is_filled][first]

    # Tables.

    def _solve(self, condition: Condition, nodes: Indices, table: Table) -> Fits:
        """Find every way in which each of `nodes` fits, given its row of the table."""
        rows = np.flatnonzero(self._may_fit(condition)[nodes])
        if self._tracked.isdisjoint(_keys(condition)):
            return rows, _take(table, rows)
        kept, table = self._solve_tracked(condition, nodes[rows], _take(table, rows))
        return rows[kept], table

    def _solve_tracked(self, condition: Condition, nodes: Indices, table: Table) -> Fits:
        rows = np.arange(len(nodes))
        match condition:
            case Name(name):
                return rows, table | {name: nodes}
            case Reference(name, by_label):
                identity = self.forest.label if by_label else self.forest.nodes
                rows = rows[(table[name] >= 0) & (identity[table[name]] == identity[nodes])]
            case Labelled():
                return self._capture(condition, nodes, table)
            case Related():
                rows, targets = self._pairs(condition, nodes)
                kept, table = self._solve(condition.target, targets, _take(table, rows))
                return _distinct(rows[kept], table)
            case All(parts):
                for part in parts:
                    kept, table = self._solve(part, nodes[rows], table)
                    rows = rows[kept]
                return rows, table
            case Either(parts):
                return _distinct(*_joined([self._solve(part, nodes, table) for part in parts]))
            case Not(part):
                rows = np.setdiff1d(rows, self._solve(part, nodes, table)[0])
            case Optional(part):
                fitted, filled = self._solve(part, nodes, table)
                fitted, first = np.unique(fitted, return_index=True)  # Tregex gives one match at most
                others = np.setdiff1d(rows, fitted)
                return _joined([(fitted, _take(filled, first)), (others, _take(table, others))])
        return rows, _take(table, rows)

    def _capture(self, condition: Labelled, nodes: Indices, table: Table) -> Fits:
        """Give each variable its group's text, and keep the rows in which it had no other."""
        (regex,) = condition.regexes
        texts = self._cut_vocabulary if condition.cut else self.forest.vocabulary
        labels, which = np.unique(self.forest.label[nodes], return_inverse=True)
        matches = [_search(regex, texts[label]) for label in labels.tolist()]
        agrees = np.ones(len(nodes), bool)
        for group, variable in regex.variables:
            numbers = [self._captured.setdefault(match[group], len(self._captured)) for match in matches]
            captured, earlier = np.array(numbers, np.intp)[which], table[f"%{variable}"]
            agrees &= (earlier < 0) | (earlier == captured)
            table = table | {f"%{variable}": captured}
        rows = np.flatnonzero(agrees)
        return rows, _take(table, rows)

    def _pairs(self, condition: Related, nodes: Indices) -> tuple[Indices, Indices]:
        """List each index in `nodes` with each related node that may fit the target."""
        targets = self._may_fit(condition.target)
        if condition.via is None:
            return self._step(condition.symbol, nodes, targets)
        leads_on = self._may_fit(condition.via) & self._may_fit(condition)
        useful = targets | leads_on
        rows = np.arange(len(nodes))
        found_rows, found_nodes = [rows[:0]], [nodes[:0]]
        while len(nodes):
            stepped, nodes = self._step(condition.symbol, nodes, useful)
            rows, nodes = np.divmod(np.unique(rows[stepped] * len(useful) + nodes), len(useful))
            found_rows.append(rows[targets[nodes]])
            found_nodes.append(nodes[targets[nodes]])
            rows, nodes = rows[leads_on[nodes]], nodes[leads_on[nodes]]
        return np.concatenate(found_rows), np.concatenate(found_nodes)

    def _step(self, symbol: str, nodes: Indices, targets: Mask) -> tuple[Indices, Indices]:
        rows, reached = [], []
        for order, low, high in related_runs(symbol, self.forest, nodes):
            places = np.flatnonzero(targets[order])
            first = np.searchsorted(places, low)
            sizes = np.searchsorted(places, high) - first
            self._budget -= int(sizes.sum())
            if self._budget < 0:
                raise _OverBudget
            rows.append(np.repeat(np.arange(len(nodes)), sizes))
            reached.append(order[places[count_up(first, sizes)]])
        return np.concatenate(rows), np.concatenate(reached)


@lru_cache(maxsize=1024)
def _keys(condition: Condition) -> frozenset[str]:
    """The columns of the table that a condition reads or fills."""
    keys = set()
    for part in walk(condition):
        if isinstance(part, Name | Reference):
            keys.add(part.name)
        elif isinstance(part, Labelled):
            keys |= {f"%{variable}" for regex in part.regexes for _, variable in regex.variables}
    return frozenset(keys)


def _compares(negated: Condition) -> bool:
    """Nothing is named under a negation, so any key there is a comparison."""
    return bool(_keys(negated))


def _cut(label: str) -> str:
    return _BEFORE_ANNOTATION.match(label)[0]  # type: ignore[index]


def _search(regex: Regex, text: str) -> re.Match[str]:
    """A round bracket is also found under the name that files of brackets give it."""
    try:
        found = regex.compiled.search(text, timeout=MAX_REGEX_SECONDS)
    except TimeoutError:
        limit = f"over {MAX_REGEX_SECONDS} seconds on the word {text[:40]!r}, which is the limit"
        raise ZspError(f"the regular expression /{regex.source}/ took {limit}; simplify it") from None
    return _search(regex, _TREEBANK_SPELLING[text]) if not found and text in _TREEBANK_SPELLING else found


def _take(table: Table, rows: Indices) -> Table:
    return {key: column[rows] for key, column in table.items()}


def _joined(parts: list[Fits]) -> Fits:
    table = {key: np.concatenate([table[key] for _, table in parts]) for key in parts[0][1]}
    return np.concatenate([rows for rows, _ in parts]), table


def _distinct(rows: Indices, table: Table) -> Fits:
    """Sort the fits, and drop those that repeat."""
    columns = np.stack([rows, *table.values()])
    order = np.lexsort(columns[::-1])
    order = order[np.diff(columns[:, order], prepend=-2).any(axis=0)]
    return rows[order], _take(table, order)
