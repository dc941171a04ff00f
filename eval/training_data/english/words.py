"""Words and tags as the older Penn Treebank has them."""

import re

from zsp_jax.trees.tree import category

from ..nodes import Node, lowest_above, prune

_OLDER_TAGS = {"AFX": "JJ", "ADD": "NN", "NFP": ":", "HYPH": ":"}
_PUNCTUATION_TAGS = (
    (re.compile(r","), ","),
    (re.compile(r"[;:]|\.{2,}|…|[-–—]+"), ":"),
    (re.compile(r"[.?!]+"), "."),
)
_OPENING_QUOTES = ("``", "`", "“", "‘")


def retag(tree: Node) -> None:
    """Give each word its older tag: TO for every "to", and punctuation tagged by its form."""
    for word in tree.leaves():
        word.label = _OLDER_TAGS.get(category(word.label), category(word.label))
        if word.word.lower() == "to" and word.label == "IN":
            word.label = "TO"
        elif word.label in (",", ".", ":"):
            by_form = (tag for form, tag in _PUNCTUATION_TAGS if form.fullmatch(word.word))
            word.label = next(by_form, "SYM")
    _tag_quotation_marks(tree.leaves())


def _tag_quotation_marks(words: list[Node]) -> None:
    """MASC tags opening and closing marks alike. A sentence may hold only one of a pair."""
    for mark in ('"', "'"):
        places = [at for at, word in enumerate(words) if word.label in ('"', "''") and word.word == mark]
        if all(words[at].label == "''" for at in places) and mark == '"':
            continue
        is_open = bool(places) and len(places) % 2 == 1 and _looks_closing(words, places[0])
        for at in places:
            words[at].label = "''" if is_open or at == len(words) - 1 else "``"
            is_open = not is_open
    for word in words:
        if word.label == '"':
            word.label = "``" if word.word in _OPENING_QUOTES else "''"


def _looks_closing(words: list[Node], at: int) -> bool:
    if at == 0:
        return False
    reports_speech = at > 1 and words[at - 2].label == "VBD" and words[at - 1].label == ","
    return words[at - 1].label in (",", ".") and not reports_speech


def flatten_compounds(tree: Node, *, join: bool) -> None:
    """Remove the brackets inside each compound that is split at hyphens. With `join`, make it one word."""
    words = tree.leaves()
    for start, end in reversed(_compounds(words)):
        parts = words[start:end]
        before_noun = end < len(words) and words[end].label.startswith(("NN", "JJ"))
        home = _gather(tree, parts)
        if home is None or not join:
            continue
        parts[0].label = _compound_tag(parts, home, before_noun)
        parts[0].word = "".join(part.word for part in parts)
        home.children = [child for child in home.children if child not in parts[1:]]
        if home.children == parts[:1] and home is not tree:
            _unbracket_modifier(tree, home)
    prune(tree)


def _compounds(words: list[Node]) -> list[tuple[int, int]]:
    spans: list[tuple[int, int]] = []
    for at in range(1, len(words) - 1):
        if words[at].label == "HYPH" and words[at - 1].word[-1].isalnum() and words[at + 1].word[0].isalnum():
            continues = bool(spans) and spans[-1][1] == at
            spans.append((spans.pop()[0] if continues else at - 1, at + 2))
    return spans


def _gather(tree: Node, parts: list[Node]) -> Node | None:
    """Make the parts sisters and return their parent, unless a phrase that ends among them is needed."""
    home = lowest_above(tree, parts)
    while inner := [c for c in home.children if c.children and any(part in c.leaves() for part in parts)]:
        reaches_outside = any(word not in parts for word in inner[0].leaves())
        if reaches_outside and inner[0].label not in ("NML", "ADJP", "QP"):
            return None
        home.dissolve(inner[0])
    return home


def _compound_tag(parts: list[Node], home: Node, before_noun: bool) -> str:
    last = parts[-1].label
    if home.label == "VP":
        return next((part.label for part in reversed(parts) if part.label.startswith("VB")), "VB")
    if home.label == "ADVP":
        return "RB"
    if last.startswith("NNP") or all(part.label in ("CD", "HYPH") for part in parts):
        return last
    if before_noun or home.label == "ADJP":
        return "JJ"
    return last if last.startswith(("NN", "JJ")) else "NN"


def _unbracket_modifier(tree: Node, home: Node) -> None:
    """A single word before its noun has no bracket of its own."""
    parent = next(node for node in tree.phrases() if home in node.children)
    if parent.label in ("NP", "NML") and home is not parent.children[-1] and home.label != "NP":
        parent.dissolve(home)
