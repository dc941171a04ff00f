"""A nested tree that can be edited in place, which is what rewriting rules need."""

import gzip
import re
from dataclasses import dataclass, field
from pathlib import Path

from zsp_jax import Tree
from zsp_jax.trees.tree import category, escape

_TOKEN = re.compile(r"[()]|[^\s()]+")
_WRAPPERS = ("", "ROOT", "TOP")


@dataclass(eq=False)
class Node:
    """A phrase with children, or a word under its tag. `label` holds no function tags; `functions` does."""

    label: str
    children: list["Node"] = field(default_factory=list)
    word: str = ""
    functions: tuple[str, ...] = ()

    def walk(self) -> list["Node"]:
        """List this node and all below it, parents first."""
        found, waiting = [], [self]
        while waiting:
            found.append(waiting.pop())
            waiting += found[-1].children[::-1]
        return found

    def phrases(self) -> list["Node"]:
        """List the phrases here and below, children first, so that a rule may edit each as it comes."""
        return [node for node in self.walk() if node.children][::-1]

    def leaves(self) -> list["Node"]:
        """List the words' nodes in order."""
        return [node for node in self.walk() if node.word]

    def text(self) -> str:
        """Join the words with spaces, in lower case."""
        return " ".join(leaf.word for leaf in self.leaves()).lower()

    def labels(self) -> list[str]:
        """List the children's labels."""
        return [child.label for child in self.children]

    def child(self, *labels: str) -> "Node | None":
        """Find the first child with one of these labels."""
        return next((child for child in self.children if child.label in labels), None)

    def replace(self, child: "Node", *new: "Node") -> None:
        """Put `new` nodes, or none, in the place of a child."""
        place = self.children.index(child)
        self.children[place : place + 1] = new

    def dissolve(self, child: "Node") -> None:
        """Remove a child's bracket, and keep what it held."""
        self.replace(child, *child.children)

    def group(self, start: int, end: int, label: str) -> "Node":
        """Put a new bracket round the children from `start` to before `end`, and return it."""
        phrase = Node(label, self.children[start:end])
        self.children[start:end] = [phrase]
        return phrase

    def copy(self) -> "Node":
        """Copy the whole tree."""
        return Node(self.label, [child.copy() for child in self.children], self.word, self.functions)

    def __str__(self) -> str:
        if self.word:
            return f"({self.label} {escape(self.word)})"
        label = "-".join((self.label, *self.functions))
        return f"({label} {' '.join(map(str, self.children))})"


def leaf(tag: str, word: str) -> Node:
    """Make a word under its tag."""
    return Node(tag, word=word)


def phrase(label: str, *children: Node) -> Node:
    """Make a phrase. The label may carry function tags, as NP-SBJ does; indices are dropped."""
    suffixes = re.split("[-=]", label.removeprefix(category(label)))
    functions = tuple(suffix for suffix in suffixes if suffix.isalpha())
    return Node(category(label), list(children), functions=functions)


def parse(line: str) -> Node:
    """Read one bracketed tree as it stands, with its empty elements and markup, but without a wrapper."""
    open_nodes: list[list[str | Node]] = [[]]
    for token in _TOKEN.findall(line):
        if token == "(":
            open_nodes.append([])
        elif token == ")":
            parts = open_nodes.pop()
            open_nodes[-1].append(_node_of(parts))
        else:
            open_nodes[-1].append(token)
    (tree,) = open_nodes[0]
    assert isinstance(tree, Node)
    while tree.label in _WRAPPERS and len(tree.children) == 1:
        tree = tree.children[0]
    return tree


def _node_of(parts: list[str | Node]) -> Node:
    label, *words = [part for part in parts if isinstance(part, str)] or [""]
    children = [part for part in parts if isinstance(part, Node)]
    if words and not children:
        return leaf(label, " ".join(words).replace("-LRB-", "(").replace("-RRB-", ")"))
    return phrase(label, *children)


def read_lines(path: Path) -> list[str]:
    """Read the lines of a treebank with one tree a line, which may be compressed."""
    data = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
    return [line for line in data.decode("utf-8").split("\n") if line.strip()]


def from_tree(tree: Tree) -> Node:
    """Nest a flat `Tree`. Its labels and tags stay whole."""
    top = Node("ROOT")
    enclosing = [(top, len(tree.words) + 1)]
    phrases = list(zip(tree.spans, tree.labels, strict=True))[::-1]
    for place, (word, tag) in enumerate(zip(tree.words, tree.tags, strict=True)):
        while enclosing[-1][1] <= place:
            enclosing.pop()
        while phrases and phrases[-1][0][0] == place:
            (_, end), label = phrases.pop()
            node = Node(label)
            enclosing[-1][0].children.append(node)
            enclosing.append((node, end))
        enclosing[-1][0].children.append(leaf(tag, word))
    return top.children[0]


def prune(tree: Node) -> None:
    """Remove the phrases that hold no word."""
    for node in tree.phrases():
        node.children = [child for child in node.children if child.word or child.children]


def lowest_above(tree: Node, words: list[Node]) -> Node:
    """Find the lowest phrase that holds all of these neighbouring words."""
    for child in tree.children:
        below = child.leaves()
        if child.children and words[0] in below and words[-1] in below:
            return lowest_above(child, words)
    return tree


def table(text: str) -> dict[str, str]:
    """Read "NEW: old old; NEW: old" as a mapping from each old label to its new one."""
    mapping: dict[str, str] = {}
    for entry in text.split(";"):
        new, old = entry.split(":", 1)
        mapping |= dict.fromkeys(old.split(), new.strip())
    return mapping
