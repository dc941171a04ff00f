"""Spines (after Carreras, Collins and Koo, 2008): the phrases that a word heads, and where they attach."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from zsp_jax.treebanks.supertags.dependency import side
from zsp_jax.trees.punctuation import is_punctuation
from zsp_jax.trees.tree import UNLABELLED, Tree, category

# These say nothing of syntax, so their daughters count as those of the phrase above.
_WRAPPERS = frozenset({"", UNLABELLED, "ROOT", "TOP", "VROOT", "PIECES"})

_NOUN = r"NN.*|N[CEX]?|NML|NP[PR]|NOUN|PROPN|PRON?|PRP|WP|EX|PPER"
_VERB = r"V(?!P$).*|MD|TO|AUX"
_CLAUSE = r"S|SQ|SINV|SBARQ|IP"
_FIRST, _LAST = 0, -1


class _Rule(NamedTuple):
    labels: str  # of the daughters that may be the head; a pattern
    choice: int = _FIRST  # among several


# For Penn's labels, Universal Dependencies' tags and their near kin. The first rule that matches decides.
_NOMINAL = (_Rule(_NOUN, _LAST), _Rule("NP|WHNP"), _Rule("CD|NUM|QP|JJ.*|ADJP?", _LAST))
_CLAUSAL = (_Rule("VP"), _Rule(_VERB), _Rule(_CLAUSE), _Rule("ADJP|NP", _LAST))
_HEAD_RULES = {
    **dict.fromkeys(("NP", "NML", "NX", "WHNP"), _NOMINAL),
    **dict.fromkeys(("S", "SQ", "SINV", "SBARQ", "IP", "SENT", "Sint", "Ssub", "Srel"), _CLAUSAL),
    **dict.fromkeys(("VP", "VN", "VPinf", "VPpart"), (_Rule(_VERB), _Rule("VP"))),
    **dict.fromkeys(("PP", "WHPP"), (_Rule(r"IN|TO|ADP|APP.*|P|P\+D"), _Rule("PP"))),
    **dict.fromkeys(("ADJP", "WHADJP", "AP"), (_Rule("JJ.*|ADJ.*|VBN", _LAST),)),
    **dict.fromkeys(("ADVP", "WHADVP", "AVP"), (_Rule("W?RB.*|ADV.*", _LAST),)),
    "SBAR": (_Rule("IN|SCONJ|WH.*"), _Rule(_CLAUSE)),
    "QP": (_Rule("CD|NUM", _LAST),),
}


class _Daughter(NamedTuple):
    label: str
    head: int  # the position of its head word


def spine_supertags(tree: Tree) -> list[str]:
    """Give each word a supertag of the phrases that it heads.

    `NN+NP/S/R` is a noun that heads an NP, which is part of an S whose head is to its right.
    """
    opening = defaultdict(list)
    closing: Counter[int] = Counter()
    for (start, end), label in zip(tree.spans, tree.labels, strict=True):
        if category(label) not in _WRAPPERS:
            opening[start].append(category(label))
            closing[end - 1] += 1

    supertags = [category(tag) for tag in tree.tags or [UNLABELLED] * len(tree.words)]
    open_phrases: list[tuple[str, list[_Daughter]]] = [("", [])]
    for word in range(len(tree.words)):
        open_phrases += [(label, []) for label in opening[word]]
        open_phrases[-1][1].append(_Daughter(supertags[word], word))
        for _ in range(closing[word]):
            label, daughters = open_phrases.pop()
            head = _head_word(label, daughters, tree.words)
            for _, other in daughters:
                supertags[other] += f"+{label}" if other == head else f"/{label}/{side(head, other)}"
            open_phrases[-1][1].append(_Daughter(label, head))
    return supertags


def _head_word(label: str, daughters: list[_Daughter], words: Sequence[str]) -> int:
    """Where no rule applies, the first daughter whose label begins like the phrase's, or else the first."""
    candidates = [daughter for daughter in daughters if not is_punctuation(words[daughter.head])] or daughters
    for rule in (*_HEAD_RULES.get(label, ()), _Rule(f"{re.escape(label[0])}.*")):
        if matching := [daughter for daughter in candidates if re.fullmatch(rule.labels, daughter.label)]:
            return matching[rule.choice].head
    return candidates[0].head
