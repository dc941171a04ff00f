"""A pattern that is ready to use, and the matches that it finds."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import groupby

import numpy as np

from zsp_jax.errors import ZspError
from zsp_jax.trees.forest import Forest, Indices
from zsp_jax.trees.labels import ROOT, UNLABELLED
from zsp_jax.trees.patterns.grammar import parse_pattern
from zsp_jax.trees.patterns.matching import Matcher
from zsp_jax.trees.patterns.named import pattern_name
from zsp_jax.trees.patterns.syntax import All, Labelled, Name, walk
from zsp_jax.trees.phrases import Phrase, phrase_at
from zsp_jax.trees.tree import Tree


@dataclass(frozen=True)
class Match:
    """One match of a pattern in a tree.

    Attributes:
        node: The node that fits the pattern's first node.
        named: The nodes that the pattern names, by name.
        tree: The tree as the pattern saw it, with any wrapper such as ROOT as its first phrase.
    """

    node: Phrase
    named: Mapping[str, Phrase]
    tree: Tree

    @property
    def text(self) -> str:
        """The words of the first node."""
        return self.node.text

    def __getitem__(self, name: str) -> Phrase:
        return self.named[name]

    def __repr__(self) -> str:
        named = "".join(f", {name}={node.text!r}" for name, node in self.named.items())
        return f"Match({self.node.label} {self.text!r}{named})"


class Pattern:
    """A pattern in Tregex's language, or the name of one such as "passive".

    Attributes:
        text: The pattern as it was given.
        name: The name, if it is a named pattern.
        names: The names that it gives to nodes, in order.
        literals: The labels and words that it spells out. `exact_literals` are those without @.
    """

    def __init__(self, text: str) -> None:
        if not isinstance(text, str):
            raise ZspError(f"a pattern must be a string, not {text!r:.60}")
        self.text, self.name = text, pattern_name(text)
        self._condition = parse_pattern(f"%{self.name}" if self.name else text)
        parts = walk(self._condition)
        self.names = tuple(dict.fromkeys(part.name for part in parts if isinstance(part, Name)))
        labels = [part for part in parts if isinstance(part, Labelled)]
        self.literals = {literal for part in labels for literal in part.literals}
        self.exact_literals = {literal for part in labels if not part.cut for literal in part.literals}
        self.uses_named_patterns = any(isinstance(part, All) and part.pattern_name for part in parts)

    def search(self, tree: Tree) -> list[Match]:
        """List the matches in one tree."""
        if self.uses_named_patterns and set(tree.labels) <= {UNLABELLED} and set(tree.tags) <= {UNLABELLED}:
            raise ZspError("named patterns need labels; parse with a labelled preset, such as en-parser")
        return [match for _, match in self.matches(tree.forest, lambda _: tree)] if tree.words else []

    def view(self, forest: Forest) -> Forest:
        """Give the trees as this pattern sees them: under ROOT, if it speaks of that label."""
        return forest.rooted if ROOT in self.literals else forest

    def first_nodes(self, matcher: Matcher) -> Indices:
        """List the distinct nodes that fit the pattern's first node, in a matcher of this pattern's view."""
        return np.concatenate([nodes for nodes, _ in matcher.fits(self._condition)])

    def matches(self, forest: Forest, origin_of: Callable[[int], Tree]) -> Iterator[tuple[int, Match]]:
        """Yield each distinct match with its tree's index. `origin_of` gives its id, offsets and fields."""
        forest = self.view(forest)
        for nodes, table in Matcher(forest).fits(self._condition, frozenset(self.names)):
            trees = forest.tree_of[nodes]
            columns = np.stack([nodes, *(table[name] for name in self.names)]) - forest.tree_bounds[trees]
            for index, rows in groupby(
                zip(trees.tolist(), columns.T.tolist(), strict=True), lambda row: row[0]
            ):
                tree = _with_origin(forest.tree(index), origin_of(index))
                for _, (first, *others) in rows:
                    pairs = zip(self.names, others, strict=True)
                    named = {name: phrase_at(tree, node) for name, node in pairs if node >= 0}
                    yield index, Match(phrase_at(tree, first), named, tree)


def _with_origin(tree: Tree, origin: Tree) -> Tree:
    wrappers = (1.0,) * (len(tree.spans) - len(origin.confidence)) if origin.confidence else ()
    return replace(
        origin,
        words=tree.words,
        spans=tree.spans,
        labels=tree.labels,
        tags=tree.tags,
        confidence=wrappers + origin.confidence,
        wrappers=(),
    )
