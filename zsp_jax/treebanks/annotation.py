"""A sentence as a treebank annotates it, before punctuation and discontinuous phrases are dealt with."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, chain

from zsp_jax.errors import InputError
from zsp_jax.files.limits import MAX_GAPPED_WORDS
from zsp_jax.files.reading import StrPath
from zsp_jax.trees.labels import ROOT
from zsp_jax.trees.tree import Tree

Phrase = tuple[str, Sequence[int]]  # a label, and the positions of its words in rising order


@dataclass(frozen=True)
class Annotation:
    """A sentence as its treebank annotates it, in which phrases may have gaps.

    `continuous` holds every word and the phrases without a gap; `gapped` the others' labels and words.

    Gapped phrases are kept because a gap that holds only punctuation closes when that is removed.
    `dropped` names each empty element and markup node that the reader left out.
    """

    line: int
    continuous: Tree
    gapped: tuple[Phrase, ...] = ()
    dropped: tuple[str, ...] = ()

    @classmethod
    def from_yields(
        cls,
        line: int,
        words: Sequence[str],
        tags: Sequence[str],
        phrases: Iterable[Phrase],
    ) -> "Annotation":
        """Build an annotation from phrases with their word positions, parents first."""
        everything = Tree(tuple(words), (), (), tuple(tags))
        tree, gapped = _add_continuous(everything, phrases)
        return cls(line, tree, gapped)

    def to_tree(self, keep: Sequence[bool] | None = None) -> tuple[Tree, int]:
        """Give the tree over the kept words, and how many phrases gave no span because they have a gap."""
        tree, gapped = self.continuous, self.gapped
        if keep is not None and not all(keep):
            before = [0, *accumulate(map(int, keep))]
            moved = []
            for label, positions in gapped:
                moved.append((label, [before[at] for at in positions if keep[at]]))
            tree, gapped = _add_continuous(tree.restricted_to(keep), moved)
        whole = (0, len(tree.words))
        if tree.words and tree.spans[:1] != (whole,):
            labels = (ROOT, *tree.labels) if len(tree.labels) == len(tree.spans) else ()
            confidence = (1.0, *tree.confidence) if tree.confidence else ()
            tree = replace(tree, spans=(whole, *tree.spans), labels=labels, confidence=confidence)
        return tree, len(gapped)


def yields_below(
    path: StrPath, line: int, tops: Iterable[int], children: Mapping[int, list[int]], words: int
) -> dict[int, Sequence[int]]:
    """The word positions under each node, in order, parents first. Nodes below `words` are words themselves.

    Every node must have one parent at most; those on a cycle are then unreachable, and left out.
    """
    order = list(tops)
    for node in order:
        order.extend(children.get(node, ()))
    yields: dict[int, Sequence[int]] = dict.fromkeys(order, ())
    listed = 0
    for node in reversed(order):
        parts = [yields[child] for child in children.get(node, ()) if yields[child]]
        if node < words:
            parts.append(range(node, node + 1))
        if not parts:
            continue
        start, end = min(part[0] for part in parts), max(part[-1] for part in parts) + 1
        size = sum(map(len, parts))
        if size == end - start:  # a range keeps a deep tree from taking quadratic memory
            yields[node] = range(start, end)
        else:
            listed += size
            check_tangle(path, line, listed)
            yields[node] = sorted(chain.from_iterable(parts))
    return yields


def check_tangle(path: StrPath, line: int, positions: int) -> None:
    """Refuse a sentence whose phrases with gaps are too large in sum, since each lists its words."""
    if positions > MAX_GAPPED_WORDS:
        cause = f"the discontinuous phrases of this tree hold over {MAX_GAPPED_WORDS:,} words between them"
        raise InputError(path, line, cause)


def _add_continuous(tree: Tree, phrases: Iterable[Phrase]) -> tuple[Tree, tuple[Phrase, ...]]:
    """The tree with the phrases that have no gap, and the others."""
    added, gapped = [], []
    for label, positions in phrases:
        if not positions:
            continue
        start, end = positions[0], positions[-1] + 1
        if end - start == len(positions):
            added.append(((start, end), label))
        else:
            gapped.append((label, tuple(positions)))
    if added:
        added += zip(tree.spans, tree.labels, strict=True)
        added.sort(key=lambda phrase: (phrase[0][0], -phrase[0][1]))
        spans, labels = zip(*added, strict=True)
        tree = replace(tree, spans=spans, labels=labels)
    return tree, tuple(gapped)
