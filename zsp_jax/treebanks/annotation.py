"""A sentence as a treebank annotates it, before punctuation and discontinuous phrases are dealt with."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate

from zsp_jax.trees.tree import Tree

ROOT = "ROOT"


@dataclass(frozen=True)
class Annotation:
    """`continuous` holds every word and the phrases without a gap; `gapped` the others' labels and words.

    Gapped phrases are kept because a gap that holds only punctuation closes when that is removed.
    `dropped` names each empty element and markup node that the reader left out.
    """

    line: int
    continuous: Tree
    gapped: tuple[tuple[str, tuple[int, ...]], ...] = ()
    dropped: tuple[str, ...] = ()

    @classmethod
    def from_yields(
        cls,
        line: int,
        words: Sequence[str],
        tags: Sequence[str],
        phrases: Iterable[tuple[str, Collection[int]]],
    ) -> "Annotation":
        """From each phrase's label and word positions, parents before children."""
        everything = Tree(tuple(words), (), (), tuple(tags))
        tree, gapped = _add_continuous(everything, phrases)
        return cls(line, tree, gapped)

    def to_tree(self, keep: Sequence[bool] | None = None) -> tuple[Tree, int]:
        """The tree over the kept words, and how many phrases gave no span because they have a gap."""
        tree, gapped = self.continuous, self.gapped
        if keep is not None and not all(keep):
            before = [0, *accumulate(map(int, keep))]
            moved = [(label, [before[at] for at in positions if keep[at]]) for label, positions in gapped]
            tree, gapped = _add_continuous(tree.restricted_to(keep), moved)
        whole = (0, len(tree.words))
        if tree.words and tree.spans[:1] != (whole,):
            labels = (ROOT, *tree.labels) if len(tree.labels) == len(tree.spans) else ()
            tree = replace(tree, spans=(whole, *tree.spans), labels=labels)
        return tree, len(gapped)


def yields_below(tops: Iterable[int], children: Mapping[int, list[int]], words: int) -> dict[int, list[int]]:
    """The word positions under each node, parents first. Nodes below `words` are words themselves.

    Every node must have one parent at most; those on a cycle are then unreachable, and left out.
    """
    order = list(tops)
    for node in order:
        order.extend(children.get(node, ()))
    yields: dict[int, list[int]] = {node: [node] if node < words else [] for node in order}
    for node in reversed(order):
        for child in children.get(node, ()):
            yields[node] += yields[child]
    return yields


def _add_continuous(
    tree: Tree, phrases: Iterable[tuple[str, Collection[int]]]
) -> tuple[Tree, tuple[tuple[str, tuple[int, ...]], ...]]:
    added, gapped = [], []
    for label, positions in phrases:
        if not positions:
            continue
        start, end = min(positions), max(positions) + 1
        if end - start == len(positions):
            added.append(((start, end), label))
        else:
            gapped.append((label, tuple(positions)))
    if added:
        added += zip(tree.spans, tree.labels, strict=True)
        spans, labels = zip(*sorted(added, key=lambda phrase: (phrase[0][0], -phrase[0][1])), strict=True)
        tree = replace(tree, spans=spans, labels=labels)
    return tree, tuple(gapped)
