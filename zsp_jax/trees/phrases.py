"""The nodes of a tree as objects that can be walked: up to a parent, down to children, or to the head."""

from bisect import bisect_left, bisect_right
from typing import TYPE_CHECKING, Literal, NamedTuple

from zsp_jax.trees.labels import UNLABELLED, category, function_tags

if TYPE_CHECKING:
    from zsp_jax.trees.tree import Tree

Kind = Literal["phrase", "tag", "word"]


class _Fields(NamedTuple):
    label: str
    text: str
    start: int
    end: int
    offsets: tuple[int, int] | None
    confidence: float | None


class Phrase(_Fields):
    """A node of a tree, with its `label`, `text` and `confidence`, from which the tree can be walked.

    Its `kind` is "phrase", or "tag" for a word under its tag, or "word" for the bare word below that.
    Its `number` is its place in preorder among the nodes of all three kinds.

    `start` and `end` count words, and `offsets` are its characters in the input, if those are known.
    """

    kind: Kind
    number: int
    _tree: "Tree"

    @property
    def category(self) -> str:
        """The label without function tags."""
        return self.label if self.kind == "word" else category(self.label)

    @property
    def function_tags(self) -> tuple[str, ...]:
        """The function tags of the label, such as ("SBJ",) for NP-SBJ-1."""
        return () if self.kind == "word" else function_tags(self.label)

    @property
    def parent(self) -> "Phrase | None":
        """The node above, or None for the whole sentence."""
        return self._neighbour(self._tree.forest.parent[self._in_forest])

    @property
    def children(self) -> list["Phrase"]:
        """The phrases and tagged words directly below, from left to right."""
        if self.kind == "word":
            return []
        order, _, low, high = self._tree.forest.sisters
        first = self._in_forest + 1
        return [
            phrase_at(self._tree, node - self._wrappers) for node in order[low[first] : high[first]].tolist()
        ]

    @property
    def head_child(self) -> "Phrase | None":
        """The child that holds the head word by Collins' rules, or None for a word."""
        return self._neighbour(self._tree.forest.head_child[self._in_forest])

    @property
    def head_word(self) -> "Phrase":
        """The head word by Collins' rules: its `text` is the word, and its `label` the tag."""
        word = int(self._tree.forest.head_word[self._in_forest])
        return phrase_at(self._tree, word - 1 - self._wrappers)

    @property
    def subtree(self) -> range:
        """The numbers of this node and of all below it."""
        phrases = bisect_left(self._tree.spans, self.end, key=lambda span: span[0])
        return range(self.number, phrases + 2 * self.end)

    @property
    def brackets(self) -> str:
        """This node and all below it, as Penn-style brackets on one line."""
        if self.kind == "word":
            return self.label
        tree, words = self._tree, slice(self.start, self.end)
        phrases = slice(self.number - 2 * self.start, self.subtree.stop - 2 * self.end)
        spans = tuple((start - self.start, end - self.start) for start, end in tree.spans[phrases])
        return str(type(tree)(tree.words[words], spans, tree.labels[phrases], tree.tags[words]))

    @property
    def _wrappers(self) -> int:
        """The forest has the nodes around the sentence too."""
        return len(self._tree.forest) - len(self._tree.spans) - 2 * len(self._tree.words)

    @property
    def _in_forest(self) -> int:
        return self.number + self._wrappers

    def _neighbour(self, in_forest: int) -> "Phrase | None":
        return phrase_at(self._tree, int(in_forest) - self._wrappers) if in_forest >= self._wrappers else None


def nth_phrase(tree: "Tree", index: int) -> Phrase:
    """Build the phrase of `tree.spans[index]`."""
    label = tree.labels[index] if tree.labels else UNLABELLED
    confidence = tree.confidence[index] if tree.confidence else None
    return _build(tree, _preorder(tree, index), "phrase", label, tree.spans[index], confidence)


def phrase_at(tree: "Tree", node: int) -> Phrase:
    """Build the node at a place in preorder, where each word counts twice: as its tag, and as itself."""
    phrases = bisect_right(range(len(tree.spans)), node, key=lambda index: _preorder(tree, index))
    if phrases and _preorder(tree, phrases - 1) == node:
        return nth_phrase(tree, phrases - 1)
    place, is_word = divmod(node - phrases, 2)
    if is_word:
        return _build(tree, node, "word", tree.words[place], (place, place + 1))
    return _build(tree, node, "tag", tree.tags[place] if tree.tags else UNLABELLED, (place, place + 1))


def _preorder(tree: "Tree", index: int) -> int:
    return index + 2 * tree.spans[index][0]


def _build(
    tree: "Tree", node: int, kind: Kind, label: str, span: tuple[int, int], confidence: float | None = None
) -> Phrase:
    start, end = span
    offsets = (tree.offsets[start][0], tree.offsets[end - 1][1]) if tree.offsets else None
    phrase = Phrase(label, tree.text(start, end), start, end, offsets, confidence)
    phrase.kind, phrase._tree, phrase.number = kind, tree, node
    return phrase
