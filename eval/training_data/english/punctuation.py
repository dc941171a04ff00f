"""Hang punctuation where the older Penn Treebank does, and make a PRN of what stands in brackets."""

from ..nodes import Node, lowest_above, prune

SEPARATORS = (",", ":", ".")
QUOTES = ("``", "''")
PUNCTUATION = (*SEPARATORS, *QUOTES)


def content(node: Node) -> list[Node]:
    """List the children that are not punctuation."""
    return [child for child in node.children if child.label not in PUNCTUATION]


def raise_punctuation(tree: Node) -> None:
    """Move the marks at a phrase's edges up to its parent. A pair of quotation marks stays together."""
    for parent in tree.phrases():
        for child in [child for child in parent.children if child.children and child.label != "LST"]:
            is_quoted = child.labels().count("``") == child.labels().count("''")
            movable = SEPARATORS if is_quoted else PUNCTUATION
            before: list[Node] = []
            after: list[Node] = []
            while child.children and child.children[0].label in movable:
                before.append(child.children.pop(0))
            while child.children and child.children[-1].label in movable:
                after.insert(0, child.children.pop())
            parent.replace(child, *before, child, *after)
    prune(tree)


def lower_paired_marks(tree: Node) -> None:
    """Put the second of two quotation marks, or of the commas round an aside, in the phrase of the first."""
    for parent in reversed(tree.phrases()):
        for child in list(parent.children):
            if child not in parent.children or child is parent.children[-1]:
                continue
            place = parent.children.index(child)
            following = parent.children[place + 1]
            if following.label == "''" and child.labels().count("``") > child.labels().count("''"):
                child.children.append(parent.children.pop(place + 1))
            if following.label not in (",", ":"):
                continue
            is_aside = child.label == "PRN" and child.children[0].label != "-LRB-"
            if is_aside and place and parent.children[place - 1].word == following.word:
                child.children = [parent.children[place - 1], *child.children, following]
                parent.children[place - 1 : place + 2] = [child]
            elif following.label == "," and "SBJ" in child.functions and _has_apposition(child):
                child.children.append(parent.children.pop(place + 1))


def _has_apposition(node: Node) -> bool:
    return node.labels()[:2] == ["NP", ","] and "CC" not in node.labels()


def bracket_asides(tree: Node) -> bool:
    """Put each pair of brackets, and what it holds, under one PRN. Return whether all of them could be."""
    open_brackets = []
    for word in tree.leaves():
        if word.label == "-LRB-":
            open_brackets.append(word)
        elif word.label == "-RRB-" and open_brackets:
            if not _bracket_aside(tree, open_brackets.pop(), word):
                return False
        elif word.label == "-RRB-" and _parent(tree, word).label != "LST":
            return False
    return not open_brackets


def _bracket_aside(tree: Node, opening: Node, closing: Node) -> bool:
    words = tree.leaves()
    inside = words[words.index(opening) + 1 : words.index(closing)]
    outside = [word for word in words if word not in (opening, *inside, closing)]
    if not inside:
        return False
    for bracket in (opening, closing):
        _parent(tree, bracket).replace(bracket)
    prune(tree)
    if all(word.label in PUNCTUATION for word in outside):
        return _enclose(tree, inside, opening, closing) is not None

    parent = lowest_above(tree, inside)
    while parent is not tree and len(parent.leaves()) == len(inside):
        parent = _parent(tree, parent)
    aside = _enclose(parent, inside, opening, closing)
    if aside is None:
        return False
    start, end = aside
    held = parent.children[start + 1 : end - 1]
    if len(held) == 1 and held[0].label in ("PRN", "LST"):
        held[0].children = [opening, *held[0].children, closing]
        parent.children[start:end] = held
    else:
        node = parent.group(start, end, "PRN")
        if all(child.word for child in held) and held[-1].label.startswith(("NN", "CD")):
            node.group(1, len(held) + 1, "NP")
    return True


def _enclose(parent: Node, words: list[Node], opening: Node, closing: Node) -> tuple[int, int] | None:
    """Insert the brackets round the children that hold just these words, and return their span."""
    firsts = [child.leaves()[0] for child in parent.children]
    lasts = [child.leaves()[-1] for child in parent.children]
    if words[0] not in firsts or words[-1] not in lasts:
        return None
    start, end = firsts.index(words[0]), lasts.index(words[-1]) + 1
    parent.children[start:end] = [opening, *parent.children[start:end], closing]
    return start, end + 2


def _parent(tree: Node, child: Node) -> Node:
    return next(node for node in tree.walk() if child in node.children)
