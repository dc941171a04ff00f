"""Many trees as flat arrays, so that a question is put to all their nodes at once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain, count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from zsp_jax.trees.heads import UNLISTED, head_preference
from zsp_jax.trees.labels import ROOT, UNLABELLED, WRAPPERS, category
from zsp_jax.trees.tree import Tree

Indices = NDArray[np.intp]
Mask = NDArray[np.bool_]


class Groups(NamedTuple):
    """Nodes sorted into groups. A node is `order[rank]`, and its group is `order[low:high]`."""

    order: Indices
    rank: Indices
    low: Indices
    high: Indices


@dataclass(frozen=True, eq=False)
class Forest:
    """The nodes of some trees in preorder. Phrases, tags and words are all nodes, and every word has a tag.

    Attributes:
        vocabulary: The labels, tags and words.
        label: Each node's index in the vocabulary.
        start, end: Each node's half-open span. Words are numbered through the whole forest.
    """

    vocabulary: Sequence[str]
    label: Indices
    start: Indices
    end: Indices

    @classmethod
    def from_trees(cls, trees: Sequence[Tree]) -> "Forest":
        """Lay out trees that have words, each under its wrappers. A missing label or tag is X."""
        lengths = [len(tree.words) for tree in trees]
        phrases = [_all_phrases(tree) for tree in trees]
        bounds = chain.from_iterable(chain.from_iterable(spans for spans, _ in phrases))
        spans = np.fromiter(bounds, np.intp).reshape(-1, 2)
        spans += np.repeat(_starts_of(np.array(lengths)), [len(spans) for spans, _ in phrases])[:, None]
        texts = chain(
            chain.from_iterable(labels for _, labels in phrases),
            chain.from_iterable(tree.tags or (UNLABELLED,) * len(tree.words) for tree in trees),
            chain.from_iterable(tree.words for tree in trees),
        )
        numbers: defaultdict[str, int] = defaultdict(count().__next__)
        label = np.fromiter(map(numbers.__getitem__, texts), np.intp)
        words = np.arange(sum(lengths))
        start = np.concatenate([spans[:, 0], words, words])
        end = np.concatenate([spans[:, 1], words + 1, words + 1])
        preorder = np.argsort(start, kind="stable")
        return cls(list(numbers), label[preorder], start[preorder], end[preorder])

    @classmethod
    def interleaved(cls, first: "Forest", second: "Forest", is_first: Mask) -> "Forest":
        """Merge two forests. `is_first` says for each tree of the result which of them it comes from."""
        numbers = {text: number for number, text in enumerate(first.vocabulary)}
        renumbered = np.array([numbers.setdefault(text, len(numbers)) for text in second.vocabulary])
        places = np.append(np.flatnonzero(is_first)[first.tree_of], np.flatnonzero(~is_first)[second.tree_of])
        order = np.argsort(places, kind="stable")
        is_word = np.append(first.is_word, second.is_word)[order]
        start = is_word.cumsum() - is_word
        widths = np.append(first.end - first.start, second.end - second.start)[order]
        return cls(
            list(numbers), np.append(first.label, renumbered[second.label])[order], start, start + widths
        )

    def __len__(self) -> int:
        return len(self.label)

    def tree(self, index: int) -> Tree:
        """Build one of the trees, with its wrappers as phrases."""
        nodes = slice(*self.tree_bounds[index : index + 2])
        texts = self._texts[self.label[nodes]]
        is_phrase = self.is_phrase[nodes]
        starts, ends = (bound[nodes][is_phrase] - self.start[nodes.start] for bound in (self.start, self.end))
        return Tree(
            tuple(texts[self.is_word[nodes]].tolist()),
            tuple(zip(starts.tolist(), ends.tolist(), strict=True)),
            tuple(texts[is_phrase].tolist()),
            tuple(texts[self.is_tag[nodes]].tolist()),
        )

    def has_label(self, fits: Callable[[str], object], among: Mask) -> Mask:
        """Mark those of some nodes whose label or word fits."""
        found = np.zeros(len(self), bool)
        found[among] = fitting(self.vocabulary, self.label[among], fits)
        return found

    def label_counts(self, among: Mask) -> Counter[str]:
        """Count the labels or words of some nodes."""
        counts = np.bincount(self.label[among])
        present = np.flatnonzero(counts).tolist()
        return Counter({self.vocabulary[label]: int(counts[label]) for label in present})

    def per_tree(self, nodes: Indices | Mask) -> Indices:
        """Count how many of some nodes each tree has."""
        return np.bincount(self.tree_of[nodes], minlength=len(self.tree_bounds) - 1)

    @cached_property
    def rooted(self) -> "Forest":
        """The same trees, each under ROOT: a wrapper such as TOP is renamed, and otherwise one is added."""
        vocabulary = list(self.vocabulary) if ROOT in self.vocabulary else [*self.vocabulary, ROOT]
        root = vocabulary.index(ROOT)
        tops = self.tree_bounds[:-1]
        is_wrapper = self.has_label(WRAPPERS.__contains__, self.depth == 0)[tops]
        label = self.label.copy()
        label[tops[is_wrapper]] = root
        bare = tops[~is_wrapper]
        return replace(
            self,
            vocabulary=vocabulary,
            label=np.insert(label, bare, root),
            start=np.insert(self.start, bare, self.start[bare]),
            end=np.insert(self.end, bare, self.end[bare]),
        )

    @cached_property
    def _texts(self) -> NDArray[np.object_]:
        return np.array(self.vocabulary, object)

    # What kind of node each is.

    @cached_property
    def nodes(self) -> Indices:
        """Every node's index."""
        return np.arange(len(self))

    @cached_property
    def is_word(self) -> Mask:
        """Whether each node is a word. Of the nodes that start at a word, the word itself comes last."""
        return np.append(self.start[1:] != self.start[:-1], True)

    @cached_property
    def is_tag(self) -> Mask:
        """Marks the node directly above each word."""
        return np.append(self.is_word[1:], False)

    @cached_property
    def is_phrase(self) -> Mask:
        """Marks the nodes above the tags."""
        return ~(self.is_word | self.is_tag)

    @cached_property
    def word_nodes(self) -> Indices:
        """Each word's node, from left to right."""
        return np.flatnonzero(self.is_word)

    # Where each node stands.

    @cached_property
    def starting_before(self) -> Indices:
        """For each position between words, the number of nodes that start before it."""
        return np.append(0, self.word_nodes + 1)

    @cached_property
    def ending_by(self) -> Indices:
        """For each position between words, the number of nodes that end there or before."""
        return np.bincount(self.end).cumsum()

    @cached_property
    def depth(self) -> Indices:
        """A node's ancestors are the nodes before it that have not ended."""
        return self.nodes - self.ending_by[self.start]

    @cached_property
    def tree_bounds(self) -> Indices:
        """Each tree's first node, and then the number of nodes."""
        return np.append(np.flatnonzero(self.depth == 0), len(self))

    @cached_property
    def tree_of(self) -> Indices:
        """The index of each node's tree."""
        return (self.depth == 0).cumsum() - 1

    @cached_property
    def sisters(self) -> Groups:
        """Nodes with one parent, which are neighbours in breadth-first order. A root is alone."""
        order = stable_order(self.depth)
        is_first_child = ~self.is_word[order - 1]
        return _groups(order, is_first_child | (self.depth[order] == 0))

    @cached_property
    def parent(self) -> Indices:
        """-1 for a root. A parent comes just before its first child."""
        return np.where(self.depth == 0, -1, self.sisters.order[self.sisters.low] - 1)

    # Chains: groups of nodes that lie one below the other, top first.

    @cached_property
    def left_chains(self) -> Groups:
        """Nodes that start at one word."""
        return _grouped_by(self.start)

    @cached_property
    def right_chains(self) -> Groups:
        """Nodes that end at one word."""
        return _grouped_by(self.end)

    @cached_property
    def unary_chains(self) -> Groups:
        """Nodes over the same words."""
        is_new_span = (np.diff(self.start, prepend=-1) != 0) | (np.diff(self.end, prepend=-1) != 0)
        return _groups(self.nodes, is_new_span)

    @cached_property
    def head_chains(self) -> Groups:
        """Nodes with one head word."""
        return _grouped_by(self.head_word)

    # Heads.

    @cached_property
    def head_child(self) -> Indices:
        """Each node's head child by Collins' rules, and -1 for a word."""
        head = np.where(self.is_word, -1, self.nodes + 1)
        order, rank, low, high = self.sisters
        children = order[(high - low > 1)[order]]  # a sole child is the head
        if not len(children):
            return head
        parents, place = self.parent[children], (rank - low)[children]
        preference, from_right = self._head_preferences(parents, children)
        worth = preference * 2 * len(self) + np.where(from_right, -place, place)
        families = np.flatnonzero(place == 0)
        best = np.repeat(np.minimum.reduceat(worth, families), (high - low)[children[families]])
        chosen = np.flatnonzero(worth == best)
        # A head that its rule names gives way to the conjunct before it, unless that is punctuation.
        is_conjunction = self.has_label(lambda label: category(label) in ("CC", "CONJP"), ~self.is_word)
        is_mark = self.has_label(_PUNCTUATION_TAGS.__contains__, self.is_tag)
        is_later_conjunct = (place[chosen] >= 2) & is_conjunction[children[chosen - 1]]
        is_later_conjunct &= (preference[chosen] != UNLISTED) & ~is_mark[children[chosen - 2]]
        head[parents[chosen]] = children[chosen - 2 * is_later_conjunct]
        return head

    @cached_property
    def head_word(self) -> Indices:
        """The word's node at the end of each node's chain of heads. Each round doubles the stride."""
        below = np.where(self.is_word, self.nodes, self.head_child)
        while not self.is_word[below].all():
            below = below[below]
        return below

    def _head_preferences(self, parents: Indices, children: Indices) -> tuple[Indices, Mask]:
        """Look each distinct pair of labels up once."""
        size = len(self.vocabulary)
        pairs, which = np.unique(self.label[parents] * size + self.label[children], return_inverse=True)
        phrases, candidates = (self._texts[labels].tolist() for labels in divmod(pairs, size))
        table = np.array(list(map(head_preference, phrases, candidates)))
        return table[which, 0], table[which, 1].astype(bool)


_PUNCTUATION_TAGS = frozenset({",", ".", ":", "``", "''", "-LRB-", "-RRB-"})


def fitting(vocabulary: Sequence[str], labels: Indices, fits: Callable[[str], object]) -> Mask:
    """Mark the labels, given as indices in a vocabulary, whose text fits. Each text is tried once."""
    distinct = np.flatnonzero(np.bincount(labels))
    verdicts = np.zeros(len(vocabulary), bool)
    verdicts[distinct] = [bool(fits(vocabulary[label])) for label in distinct.tolist()]
    return verdicts[labels]


def stable_order(keys: Indices) -> Indices:
    """Sort by keys of 0 or more, keeping ties in order. NumPy sorts small integers in linear time."""
    return np.argsort(keys.astype(np.min_scalar_type(keys.max(initial=0))), kind="stable")


def count_up(lows: Indices, sizes: Indices) -> Indices:
    """Join the ranges that start at `lows` and have these sizes."""
    return np.arange(sizes.sum()) + np.repeat(lows - _starts_of(sizes), sizes)


def _starts_of(sizes: Indices) -> Indices:
    return sizes.cumsum() - sizes


def _all_phrases(tree: Tree) -> tuple[Sequence[tuple[int, int]], Sequence[str]]:
    whole = (0, len(tree.words))
    wrappers = tree.wrappers or (() if tree.spans[:1] == (whole,) else (ROOT,))
    labels = tree.labels or (UNLABELLED,) * len(tree.spans)
    return (*[whole] * len(wrappers), *tree.spans), (*wrappers, *labels)


def _grouped_by(keys: Indices) -> Groups:
    order = np.argsort(keys, kind="stable")
    return _groups(order, np.diff(keys[order], prepend=-1) != 0)


def _groups(order: Indices, opens_group: Mask) -> Groups:
    rank = np.empty_like(order)
    rank[order] = np.arange(len(order))
    bounds = np.append(np.flatnonzero(opens_group), len(order))
    group = opens_group.cumsum()[rank]
    return Groups(order, rank, bounds[group - 1], bounds[group])
