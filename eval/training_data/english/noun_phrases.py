"""Noun phrases as the older Penn Treebank has them: flat before the head, with NX and NAC for NML."""

from ..nodes import Node
from .punctuation import content

_NOUN_PHRASES = ("NP", "WHNP")
_POSTMODIFIERS = ("PP", "PRN", "VP", "RRC")


def is_flat(node: Node) -> bool:
    """Say whether a phrase has words of its own and nothing after its head, as "Mara 's old boat" has."""
    return bool(node.children) and bool(content(node)) and bool(content(node)[-1].word)


def attach_complement_clause(node: Node) -> None:
    """Make a noun the sister of its clause in "the right to vote" and "the fact that it rains".

    Empty elements must still be there, since they tell a relative clause from a complement.
    """
    if node.label != "NP" or len(node.children) != 2:
        return
    head, clause = node.children
    if head.label != "NP" or not is_flat(head) or not head.children[-1].label.startswith("NN"):
        return
    is_infinitive = clause.label == "S" and "TO" in [word.label for word in clause.leaves()[:2]]
    opener = clause.children[0] if clause.label == "SBAR" else clause
    is_statement = opener.label == "IN" and opener.word in ("that", "whether") or opener.word in ("0", "*0*")
    if (is_infinitive or is_statement) and not clause.functions:
        node.dissolve(head)


def replace_nominals(node: Node) -> None:
    """Dissolve a phrase's NML children, or give them the label that the older guidelines have for them."""
    for child in [child for child in node.children if child.label == "NML"]:
        is_head = all(later.label in ("POS", "PRN") for later in _after(node, child))
        if _is_amount(child) and not is_head and node.label in ("NP", "NML"):
            child.label = "ADJP"
        elif node.label == "NML" and _is_coordination(node):
            continue  # the phrase above decides for all the conjuncts
        elif node.label in ("NP", "NML", "WHNP", "ADJP", "QP", "UCP"):
            _replace_nominal(node, child, is_head and node.label == "NP")
        else:
            child.label = "NP"
            for conjunct in child.children:
                conjunct.label = "NP" if conjunct.label == "NML" else conjunct.label


def _after(node: Node, child: Node) -> list[Node]:
    children = content(node)
    return children[children.index(child) + 1 :]


def _is_coordination(node: Node) -> bool:
    return "CC" in node.labels() and all(part.label in ("NML", "CC") for part in content(node))


def _is_amount(nominal: Node) -> bool:
    """As in "a $ 5 million loan" and "a 10 % rise"."""
    words = nominal.leaves()
    is_money = words[0].label == "$" and words[-1].label == "CD"
    return is_money or (words[-1].word == "%" and len(words) > 1) or nominal.labels() == ["QP"]


def _replace_nominal(node: Node, nominal: Node, is_head: bool) -> None:
    conjuncts = [child for child in nominal.children if child.label == "NML"]
    if conjuncts and is_head and nominal is not node.children[0]:
        for part in (nominal, *conjuncts):
            part.label = "NX"
    elif conjuncts and len(node.children) == 1:
        for part in conjuncts:
            part.label = "NP"
        node.dissolve(nominal)
    elif "PP" in nominal.labels() and not is_head and node.label == "NP" and nominal.children[0].word:
        nominal.label = "NAC"
    else:
        for part in conjuncts:
            nominal.dissolve(part)
        node.dissolve(nominal)


def flatten_titles(node: Node) -> None:
    """Make one flat phrase of "Senator John Kerry", where a title has no article and no comma follows."""
    if node.label != "NP" or node.labels() != ["NP", "NP"] or any(c.functions for c in node.children):
        return
    title, name = node.children
    is_title = all(label.startswith(("NN", "JJ")) for label in title.labels())
    if is_title and all(label in ("NNP", "NNPS", "CD") for label in name.labels()):
        node.children = [*title.children, *name.children]


def flatten_single_conjuncts(node: Node) -> None:
    """Leave conjuncts without brackets if each is a single noun, adjective or adverb."""
    if node.label not in ("NP", "ADJP", "ADVP") or "CC" not in node.labels():
        return
    conjuncts = [child for child in content(node) if child.label != "CC"]
    are_single = all(c.label == node.label and len(c.children) == 1 and c.children[0].word for c in conjuncts)
    if are_single and not any(conjunct.labels() == ["PRP"] for conjunct in conjuncts):
        for conjunct in conjuncts:
            node.dissolve(conjunct)


def bracket_head(node: Node) -> None:
    """Give the words before a postmodifier an NP of their own: (NP (NP the barn) (PRN ...))."""
    if node.label not in _NOUN_PHRASES:
        return
    children = content(node)
    last_word = max((at for at, child in enumerate(children) if child.word), default=len(children))
    if last_word >= len(children) - 1 or not children[last_word].label.startswith(("NN", "CD", "PRP")):
        return
    modifier = children[last_word + 1]
    is_relative = modifier.label == "SBAR" and modifier.children[0].label.startswith("WH")
    if modifier.label in _POSTMODIFIERS or is_relative:
        node.group(0, node.children.index(children[last_word]) + 1, node.label)


def unbracket_premodifiers(node: Node) -> None:
    """Leave a single adjective or number before its noun without a bracket, and "all three" too."""
    if node.label == "NP" and is_flat(node):
        for child in node.children[:-1]:
            is_single = child.label in ("ADJP", "QP") and len(child.children) == 1 and child.children[0].word
            if is_single or (child.label == "QP" and child.labels() in (["DT", "CD"], ["CD", "JJR"])):
                node.dissolve(child)


def unbracket_plain_amounts(node: Node) -> None:
    """Keep QP for numbers of several words: "$ 5", "5 %" and "a few" have none."""
    for child in [child for child in node.children if child.label == "QP" and node.label in ("NP", "ADJP")]:
        is_premodifier = node.label == "NP" and node.labels()[-1].startswith("NN")
        is_percentage = child.children[-1].word == "%"
        if child.labels() == ["$", "CD"] or (is_percentage and len(child.children) == 2):
            if is_premodifier:
                child.label = "ADJP"
            else:
                node.dissolve(child)
        elif is_percentage and len(child.children) > 2:
            node.replace(child, child, child.children.pop())
        elif child.text() in ("a few", "a couple") or len(child.children) == 1:
            node.dissolve(child)


def split_partitive(node: Node) -> None:
    """Make "most" the head of "most of the boats", which MASC reads as a number before its noun."""
    if node.label != "NP" or node.labels()[:1] != ["QP"] or len(node.children) < 2:
        return
    *amount, last = node.children[0].children
    if amount and last.word.lower() == "of":
        counted = Node("NP", node.children[1:])
        node.children = [Node("NP", amount), Node("PP", [last, counted])]


def dissolve_reduced_relative(node: Node) -> None:
    """RRC is kept for the rare modifier that has several parts and no verb."""
    for child in node.children:
        if child.label == "RRC" and len(child.children) == 1 and child.children[0].children:
            child.children[0].functions = tuple(f for f in child.children[0].functions if f != "PRD")
            node.dissolve(child)


def flatten_postmodifiers(node: Node) -> None:
    """Hang all of a noun's modifiers at one level: (NP NP PP SBAR), not (NP (NP NP PP) SBAR)."""
    children = content(node)
    if node.label != "NP" or len(children) < 2 or children[0].label != "NP" or children[0].functions:
        return
    inner = content(children[0])
    if len(inner) < 2 or inner[0].label != "NP" or any(c.label not in ("PP", "PRN") for c in inner[1:]):
        return
    if all(child.label in ("PP", "SBAR", "VP", "ADJP") for child in children[1:]):
        node.dissolve(children[0])
