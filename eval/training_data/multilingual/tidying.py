"""Make the trees of all sources alike in their punctuation, their asides and their roots."""

from ..nodes import Node

_OPENING_BRACKETS = ("(", "[", "（")
_CLOSING_BRACKETS = (")", "]", "）")
_OPENER_OF = {
    ")": "(",
    "]": "[",
    "）": "（",
    "»": "«",
    "”": "“",
    "」": "「",
    "》": "《",
    '"': '"',
    "''": "``",
}


def tidy(tree: Node) -> Node:
    """Hang punctuation high, make a PRN of what stands in brackets, and remove brackets that say nothing."""
    for node in tree.phrases():
        for child in [child for child in node.children if child.children]:
            _raise_punctuation(node, child)
    for rule in (_lower_closing_marks, _bracket_asides, _remove_idle_brackets):
        for node in tree.phrases():
            rule(node)
    return _with_one_root(tree)


def _raise_punctuation(parent: Node, child: Node) -> None:
    before: list[Node] = []
    after: list[Node] = []
    while child.children and child.children[0].label == "PUNCT" and not _opens_an_inner_pair(child):
        before.append(child.children.pop(0))
    while child.children and child.children[-1].label == "PUNCT":
        after.insert(0, child.children.pop())
    parent.replace(child, *before, *([child] if child.children else []), *after)


def _opens_an_inner_pair(node: Node) -> bool:
    """Say whether a phrase starts with a mark that is closed before its last word, as "( a ) b" does."""
    last_word = max((at for at, child in enumerate(node.children) if child.label != "PUNCT"), default=0)
    return any(_OPENER_OF.get(child.word) == node.children[0].word for child in node.children[1:last_word])


def _lower_closing_marks(node: Node) -> None:
    """A closing mark joins its partner, if that is in a phrase that ends just before it."""
    for mark in [child for child in node.children[1:] if child.word in _OPENER_OF]:
        inner = node.children[node.children.index(mark) - 1]
        while inner.children and not _awaits(inner, mark.word):
            inner = inner.children[-1]
        if inner.children:
            node.replace(mark)
            inner.children.append(mark)


def _awaits(node: Node, closer: str) -> bool:
    words = [child.word for child in node.children]
    opener = _OPENER_OF[closer]
    return words.count(opener) % 2 == 1 if opener == closer else words.count(opener) > words.count(closer)


def _remove_idle_brackets(node: Node) -> None:
    """These are a phrase that only repeats its parent, and an ADJP of one word beside its noun."""
    while node.labels() == [node.label] and node.children[0].children:
        node.children = node.children[0].children
    if node.label == "NP" and any(child.word for child in node.children):
        for child in [child for child in node.children if child.label == "ADJP"]:
            if len(child.children) == 1:
                node.dissolve(child)


def _bracket_asides(node: Node) -> None:
    opening = None
    for child in list(node.children):
        if child.word in _OPENING_BRACKETS:
            opening = child
        elif child.word in _CLOSING_BRACKETS and opening:
            start, end = node.children.index(opening), node.children.index(child) + 1
            if end - start < len(node.children):
                aside = node.group(start, end, "PRN")
                for inner in [inner for inner in aside.children if inner.label == "PRN"]:
                    aside.dissolve(inner)
            opening = None


def _with_one_root(tree: Node) -> Node:
    """A root that holds only one phrase and punctuation is that phrase."""
    children = [child for child in tree.children if child.label != "PUNCT"]
    if len(children) == 1 and children[0].children and tree.label in ("FRAG", children[0].label):
        tree.label = children[0].label
        tree.dissolve(children[0])
    return tree
