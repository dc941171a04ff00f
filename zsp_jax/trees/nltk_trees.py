"""Convert to and from `nltk.Tree`, without recursion."""

from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.trees.drawing.layout import Node, build_nodes
from zsp_jax.trees.tree import UNLABELLED, Span, Tree


def to_nltk(tree: Tree) -> Any:
    """Convert a tree to an `nltk.Tree`."""
    try:
        import nltk
    except ImportError:
        raise ZspError("this needs NLTK: pip install nltk") from None
    built: dict[Node, Any] = {}
    nodes = build_nodes(tree)
    for node in nodes:
        if node.children:
            built[node] = nltk.Tree(node.text or UNLABELLED, [built.pop(child) for child in node.children])
        else:
            built[node] = node.text if tree.tags else nltk.Tree(UNLABELLED, [node.text])
    return built[nodes[-1]] if nodes else nltk.Tree(UNLABELLED, [])


def from_nltk(root: Any) -> Tree:
    """Convert an `nltk.Tree`, whose preterminals become tags."""
    words: list[str] = []
    tags: list[str] = []
    spans: list[Span] = []
    labels: list[str] = []
    waiting = [root]  # a number closes the phrase at that index
    while waiting:
        node = waiting.pop()
        if isinstance(node, int):
            spans[node] = (spans[node][0], len(words))
        elif isinstance(node, str | tuple):  # NLTK's chunkers make (word, tag) leaves
            word, tag = (node, UNLABELLED) if isinstance(node, str) else node
            words.append(word)
            tags.append(tag)
        elif len(node) == 0:
            raise ZspError(f"the phrase {node.label()!r} has no words")
        elif node is not root and len(node) == 1 and isinstance(node[0], str):
            waiting.append((node[0], str(node.label())))
        else:
            waiting += [len(spans), *reversed(node)]
            spans.append((len(words), len(words)))
            labels.append(str(node.label()))
    return Tree(tuple(words), tuple(spans), _unless_unlabelled(labels), _unless_unlabelled(tags))


def _unless_unlabelled(names: list[str]) -> tuple[str, ...]:
    return () if set(names) == {UNLABELLED} else tuple(names)
