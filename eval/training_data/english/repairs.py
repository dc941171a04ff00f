"""Mend what is peculiar to each corpus: markup, respelled characters and systematic slips."""

import html
import re

from ..nodes import Node, prune

_MASC_BRACKETS = {"(": "-LRB-", ")": "-RRB-"}
# MASC has a question mark wherever a character was lost. The tag still says which it was.
_MASC_LOST_CHARACTERS = {",": "--", ":": "--", "HYPH": "-", "POS": "'", '"': '"', "''": "'"}
_MASC_TAGS = {"PRO$": "PRP$", "BES": "VBZ", "HVS": "VBZ", "'": '"', "-LSB-": "-LRB-", "-RSB-": "-RRB-"}
_SQUARE_BRACKETS = {"-LSB-": "[", "-RSB-": "]"}
_LOST_APOSTROPHE = re.compile(r"(?<=^n)\?(?=t$)|^[?,](?=(s|d|m|ll|re|ve)$)")
_YEAR_OR_NUMBER = re.compile(r"\d[\d,.:/]*")
_WH_PHRASES = {"NP": "WHNP", "PP": "WHPP", "ADVP": "WHADVP", "ADJP": "WHADJP"}
_WH_TAGS = ("WDT", "WP", "WP$", "WRB")


def repair_masc(tree: Node) -> None:
    """Restore MASC's characters and brackets, and remove its markup, speakers' names and false starts."""
    for word in tree.leaves():
        _respell(word)
    for node in tree.phrases():
        node.children = [child for child in node.children if child.label not in ("CODE", "SU")]
        _remove_false_starts(node)
    _remove_speaker(tree)
    prune(tree)


def _respell(word: Node) -> None:
    word.label = _MASC_TAGS.get(word.label, word.label)
    if word.label == "CODE":
        word.label = _MASC_BRACKETS.get(word.word, "CODE")
    if set(word.word) == {"?"}:
        word.word = _MASC_LOST_CHARACTERS.get(word.label, word.word)
    word.word = _SQUARE_BRACKETS.get(word.word, word.word)
    word.word = html.unescape(word.word).replace("RSQUO", "'").replace("$$", "/")
    word.word = _LOST_APOSTROPHE.sub("'", word.word)
    if word.label in ("NN", "NNP") and _YEAR_OR_NUMBER.fullmatch(word.word):
        word.label = "CD"


def _remove_false_starts(node: Node) -> None:
    """A false start goes together with the comma or dash at which the speaker broke off."""
    kept = []
    in_false_start = False
    for child in node.children:
        in_false_start = child.label == "EDITED" or (in_false_start and child.label in (",", ":"))
        if not in_false_start:
            kept.append(child)
    node.children = kept


def _remove_speaker(tree: Node) -> None:
    """A film script's line starts with its speaker, and often a stage direction."""
    if tree.labels()[:1] == ["REF"] and len(tree.children) > 2:
        del tree.children[0]
        while tree.children and tree.children[0].label in (":", "-RRB-"):
            del tree.children[0]


def repair_genia(tree: Node) -> None:
    """Flatten the terms that GENIA brackets inside noun phrases, and mend its adverbs and bare objects."""
    for node in tree.phrases():
        if node.label == "NP":
            _flatten_terms(node)
        elif node.label == "ADJP" and all(child.label == "RB" for child in node.children):
            node.label = "ADVP"
        elif node.label == "PP" and all(child.word for child in node.children):
            has_object = node.children[0].label in ("IN", "TO") and node.children[-1].label.startswith("NN")
            if has_object:
                node.group(1, len(node.children), "NP")


def _flatten_terms(noun_phrase: Node) -> None:
    """(NP the (NP (NP POU domain) PRN)) becomes (NP the POU domain PRN), to be regrouped like any other."""
    for place, child in reversed(list(enumerate(noun_phrase.children))):
        neighbours = noun_phrase.labels()[max(place - 1, 0) : place + 2]
        is_in_a_compound = any(label.startswith(("DT", "JJ", "NN", "PRP$", "VB")) for label in neighbours)
        if child.label == "NP" and is_in_a_compound and child.leaves()[-1].label != "POS":
            for node in child.phrases():
                if node.label == "NP" and (node is child or node in child.children):
                    node.label = "NML"


def repair_gum(tree: Node) -> None:
    """Give wh-phrases their own labels, which the parser behind GUM's trees mostly failed to do."""
    for node in tree.phrases():
        if node.label in ("SBAR", "SBARQ") and len(node.children) > 1:
            for child in node.children[:-1]:
                _mark_wh_phrase(child)
    for node in tree.phrases():
        if node.label == "NX":
            node.label = "NML"
    _remove_footnote_marks(tree)


def _remove_footnote_marks(tree: Node) -> None:
    """Wikipedia's "[ 21 ]" follows the full stop, and the parser hung it anywhere."""
    words = tree.leaves()
    marks = []
    for at in range(len(words) - 2):
        if words[at].word == "[" and words[at + 1].word.isdigit() and words[at + 2].word == "]":
            marks += words[at : at + 3]
    for node in tree.phrases():
        node.children = [child for child in node.children if child not in marks]
    prune(tree)


def _mark_wh_phrase(node: Node) -> bool:
    """Relabel the phrases on the way down to a wh-word, and say whether there is one."""
    if node.word:
        return node.label in _WH_TAGS
    if node.label not in (*_WH_PHRASES, *_WH_PHRASES.values()):
        return False
    if not any([_mark_wh_phrase(child) for child in node.children]):  # noqa: C419 (each child is visited)
        return False
    node.label = _WH_PHRASES.get(node.label, node.label)
    node.functions = ()
    return True
