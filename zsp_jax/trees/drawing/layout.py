"""What every picture of a tree needs: who is whose child, how high, which way round, and printable words."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import count

from wcwidth import wcswidth

from zsp_jax.trees.tree import Span, Tree

_SHOWN_WHEN_REFUSED = 12
_LONGEST_SHOWN = 200  # characters of one word


@dataclass(eq=False)
class Node:
    """A phrase, or a word if it has no children. Words have height 0. `number` counts in preorder."""

    span: Span
    text: str = ""
    confidence: float | None = None
    height: int = 0
    children: list["Node"] = field(default_factory=list, repr=False)
    number: int = 0


def build_nodes(tree: Tree) -> list[Node]:
    """List a tree's nodes, children before parents. A tag is a phrase over its word."""
    nodes: list[Node] = []
    unfinished: list[Node] = []
    phrase, numbers = 0, count()
    for place, word in enumerate(tree.words):
        while phrase < len(tree.spans) and tree.spans[phrase][0] == place:
            label = tree.labels[phrase] if tree.labels else ""
            confidence = tree.confidence[phrase] if tree.confidence else None
            unfinished.append(Node(tree.spans[phrase], label, confidence, number=next(numbers)))
            phrase += 1
        if tree.tags:
            unfinished.append(Node((place, place + 1), tree.tags[place], number=next(numbers)))
        node = Node((place, place + 1), word, number=next(numbers))
        nodes.append(node)
        while unfinished:
            parent = unfinished[-1]
            parent.children.append(node)
            parent.height = max(parent.height, node.height + 1)
            if parent.span[1] > place + 1:
                break
            node = unfinished.pop()
            nodes.append(node)
    return nodes


def abridge(tree: Tree) -> Tree:
    """Cut a refused sentence, which may have millions of words, to its start for a picture."""
    if tree.status != "refused":
        return tree
    words = [
        word if len(word) <= _LONGEST_SHOWN else f"{word[:20]}… ({len(word):,} characters)"
        for word in tree.words[:_SHOWN_WHEN_REFUSED]
    ]
    if len(words) < len(tree.words):
        words.append(f"… ({len(tree.words):,} words)")
    return Tree(tuple(words), ((0, len(words)),), status=tree.status)


def is_right_to_left(words: Sequence[str]) -> bool:
    """Say whether most words run right to left. A Hebrew sentence may well begin with a Latin name."""
    directions = [set(map(unicodedata.bidirectional, word)) for word in words]
    return sum(bool(found & {"R", "AL"}) for found in directions) > sum("L" in found for found in directions)


def printable(word: str) -> str:
    """Give the word, with code points spelt out where they would be invisible or would steer the display."""
    if word.isascii() and word.isprintable():
        return word
    invisible = all(unicodedata.category(char) in ("Cf", "Mn", "Me") for char in word)
    return "".join(f"U+{ord(char):04X}" if invisible or _is_control(char) else char for char in word)


def columns(text: str) -> int:
    """Give the width on a terminal, where Japanese characters take two columns and accents none."""
    return max(wcswidth(text), 0)


def _is_control(char: str) -> bool:
    return (
        unicodedata.category(char) in ("Cc", "Cs", "Zl", "Zp")
        or unicodedata.bidirectional(char) in ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")
        or char in "\ufffe\uffff"
    )
