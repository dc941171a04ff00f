"""Adjectives, adverbs and fixed expressions as the older Penn Treebank brackets them."""

from ..nodes import Node, leaf

_DEGREE_WORDS = ("as", "so", "more", "less", "enough")


def attach_complement_to_head(node: Node) -> None:
    """(ADJP (ADJP glad) S) is flat. Only a comparison or a result clause is adjoined."""
    if node.label not in ("ADJP", "ADVP") or len(node.children) < 2 or node.children[0].label != node.label:
        return
    head, *rest = node.children
    if not all(child.label in ("PP", "S", "SBAR", "NP") for child in rest):
        return
    has_degree = any(word.word.lower() in _DEGREE_WORDS for word in head.leaves())
    is_comparison = rest[0].leaves()[0].word.lower() == "than" or (has_degree and rest[0].label != "S")
    if not is_comparison and all(child.word or child.label == "ADVP" for child in head.children):
        node.dissolve(head)


def adjoin_comparison(node: Node) -> None:
    """(ADJP bigger (PP than ...)) has an inner ADJP."""
    if node.label in ("ADJP", "ADVP") and len(node.children) > 1 and node.children[-2].word:
        last = node.children[-1]
        if last.label in ("PP", "SBAR") and last.leaves()[0].word == "than" and node.text()[:5] != "other":
            node.group(0, len(node.children) - 1, node.label)


def unbracket_degree_word(node: Node) -> None:
    """A single adverb has no bracket inside an adjective, adverb or number phrase."""
    if node.label in ("ADJP", "ADVP", "QP"):
        for child, following in zip(list(node.children), node.children[1:], strict=False):
            is_single = child.label == "ADVP" and len(child.children) == 1
            if is_single and following.label.startswith(("JJ", "RB", "VB", "CD")):
                node.dissolve(child)


def flatten_compound_adjective(node: Node) -> None:
    """Leave the noun in "sugar free" without a bracket. A measure, as in "ten years old", keeps its own."""
    if node.label == "ADJP" and len(node.children) > 1 and node.children[0].label == "NP":
        noun, following = node.children[:2]
        is_compound = following.label in ("JJ", "VBN", "VBG", ":")
        if is_compound and all(label in ("NN", "NNP") for label in noun.labels()):
            node.dissolve(noun)


def rebracket_idioms(node: Node) -> None:
    """Give "of course", "in order to", "no matter" and "until then" their older brackets."""
    if node.label not in ("ADVP", "INTJ", "NP", "PP"):
        return
    words = [word.word.lower() for word in node.leaves()[:3]]
    if node.label in ("ADVP", "INTJ") and words == ["of", "course"]:
        of, course = node.leaves()
        node.label, node.children = "PP", [leaf("IN", of.word), Node("NP", [leaf("NN", course.word)])]
    elif node.label == "INTJ" and words == ["now"]:
        node.label, node.children = "ADVP", [leaf("RB", node.leaves()[0].word)]
    elif node.label == "NP" and words[:2] == ["no", "matter"] and node.labels()[0] == "NP":
        node.label, node.functions = "ADVP", ()
        node.dissolve(node.children[0])
    elif node.label == "PP" and words[:2] == ["in", "order"] and node.labels() == ["IN", "NP"]:
        if node.children[1].labels() == ["NN", "S"]:
            node.label = "SBAR"
            node.dissolve(node.children[1])
    elif node.label == "PP" and node.labels() == ["IN", "ADVP"] and words[1:] in (["then"], ["now"]):
        node.children[1] = Node("NP", node.children[1].children)
