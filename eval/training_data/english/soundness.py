"""Tell the trees that are fit to learn from."""

import re
from collections import Counter
from collections.abc import Iterable

from ..nodes import Node
from .punctuation import content

MAX_WORDS = 80
LABELS = (
    *("S", "SBAR", "SBARQ", "SINV", "SQ", "ADJP", "ADVP", "CONJP", "FRAG", "INTJ", "LST", "NAC", "NP"),
    *("NX", "PP", "PRN", "PRT", "QP", "RRC", "UCP", "VP", "X", "WHADJP", "WHADVP", "WHNP", "WHPP"),
)
TAGS = (
    *("CC", "CD", "DT", "EX", "FW", "IN", "JJ", "JJR", "JJS", "LS", "MD", "NN", "NNS", "NNP", "NNPS"),
    *("PDT", "POS", "PRP", "PRP$", "RB", "RBR", "RBS", "RP", "SYM", "TO", "UH", "VB", "VBD", "VBG"),
    *("VBN", "VBP", "VBZ", "WDT", "WP", "WP$", "WRB", "#", "$", ".", ",", ":", "``", "''"),
    *("-LRB-", "-RRB-"),
)
FINITE_TAGS = ("VBD", "VBP", "VBZ", "MD")
_GARBLED = re.compile(r"\w\?\w|^\?\w|//$|[<{].*[>}]|XTILDE|.{40}")

Pattern = tuple[str, str, str]  # a phrase's label, and those of two neighbouring children


def fault(tree: Node) -> str | None:
    """Name the first thing that is wrong with a converted tree, if anything is."""
    words = tree.leaves()
    if not any(word.word[0].isalpha() for word in words):
        return "no word"
    if len(words) > MAX_WORDS:
        return "too long"
    if any(_GARBLED.search(word.word) or (word.word == "?" and word.label != ".") for word in words):
        return "garbled characters"
    return next(filter(None, map(_phrase_fault, tree.phrases())), None)


def _phrase_fault(node: Node) -> str | None:
    labels = node.labels()
    if node.label not in LABELS:
        return "stray label"
    if "UNF" in node.functions:
        return "unfinished"
    if node.label not in ("VP", "SQ", "SINV") and any(label in FINITE_TAGS for label in labels):
        return "finite verb outside a verb phrase"
    if node.label == "PP" and content(node) and content(node)[-1].label.startswith("NN"):
        return "bare object of a preposition"
    if node.label == "NP" and labels[:2] == ["DT", "NP"] and labels[-1] == "NP" and "CC" not in labels:
        return "article outside its noun phrase"
    if node.label == "SBAR" and not {"S", "SBAR", "SINV", "SQ", "FRAG"} & set(labels) and len(labels) > 1:
        return "no clause under SBAR"
    if node.label == "SBAR" and labels[0] == "NP" and node.leaves()[0].label in ("WDT", "WP"):
        return "relative pronoun under NP"
    return None


def patterns(tree: Node) -> list[Pattern]:
    """List each pair of neighbouring children, with the edges of their phrase, and without punctuation."""
    found = []
    for node in tree.phrases():
        labels = ["<", *(child.label[:2] if child.word else child.label for child in content(node)), ">"]
        found += [(node.label, left, right) for left, right in zip(labels, labels[1:], strict=False)]
    return found


def usual_patterns(trees: Iterable[Node], at_least: int = 4) -> set[Pattern]:
    """Collect the patterns that recur in trusted trees. A rarer one in a silver tree is mostly a slip."""
    counts = Counter(pattern for tree in trees for pattern in patterns(tree))
    return {pattern for pattern, count in counts.items() if count >= at_least}


def is_usual(usual: set[Pattern], tree: Node) -> bool:
    """Say whether a tree has only these patterns."""
    return usual.issuperset(patterns(tree))
