"""Collins' head rules for the Penn Treebank's labels, from Appendix A of his thesis (1999)."""

from functools import lru_cache
from typing import NamedTuple

from zsp_jax.trees.labels import category

UNLISTED = 99  # the rank of a child that its phrase's rule does not name
_LEFT, _RIGHT = False, True


class _Step(NamedTuple):
    """Look for a child with one of these labels, from one side."""

    labels: list[str]
    from_right: bool


class _Rule(NamedTuple):
    """The first step that finds a child decides. If none does, one side's outermost child is the head."""

    steps: list[_Step]
    from_right: bool


def _in_turn(from_right: bool, labels: str = "") -> _Rule:
    return _Rule([_Step([label], from_right) for label in labels.split()], from_right)


_NOUN_PHRASE = _Rule(
    [
        _Step(["NN", "NNP", "NNPS", "NNS", "NX", "POS", "JJR"], _RIGHT),
        _Step(["NP"], _LEFT),
        _Step(["$", "ADJP", "PRN"], _RIGHT),
        _Step(["CD"], _RIGHT),
        _Step(["JJ", "JJS", "RB", "QP"], _RIGHT),
    ],
    _RIGHT,
)
_RULES = {
    "ADJP": _in_turn(_LEFT, "NNS QP NN $ ADVP JJ VBN VBG ADJP JJR NP JJS DT FW RBR RBS SBAR RB"),
    "ADVP": _in_turn(_RIGHT, "RB RBR RBS FW ADVP TO CD JJR JJ IN NP JJS NN"),
    "CONJP": _in_turn(_RIGHT, "CC RB IN"),
    "FRAG": _in_turn(_RIGHT),
    "LST": _in_turn(_RIGHT, "LS :"),
    "NAC": _in_turn(_LEFT, "NN NNS NNP NNPS NP NAC EX $ CD QP PRP VBG JJ JJS JJR ADJP FW"),
    "NP": _NOUN_PHRASE,
    "PP": _in_turn(_RIGHT, "IN TO VBG VBN RP FW"),
    "PRT": _in_turn(_RIGHT, "RP"),
    "QP": _in_turn(_LEFT, "$ IN NNS NN JJ RB DT CD NCD QP JJR JJS"),
    "RRC": _in_turn(_RIGHT, "VP NP ADVP ADJP PP"),
    "S": _in_turn(_LEFT, "TO IN VP S SBAR ADJP UCP NP"),
    "SBAR": _in_turn(_LEFT, "WHNP WHPP WHADVP WHADJP IN DT S SQ SINV SBAR FRAG"),
    "SBARQ": _in_turn(_LEFT, "SQ S SINV SBARQ FRAG"),
    "SINV": _in_turn(_LEFT, "VBZ VBD VBP VB MD VP S SINV ADJP NP"),
    "SQ": _in_turn(_LEFT, "VBZ VBD VBP VB MD VP SQ"),
    "UCP": _in_turn(_RIGHT),
    "VP": _in_turn(_LEFT, "TO VBD VBN MD VBZ VB VBG VBP AUX AUXG VP ADJP NN NNS NP"),
    "WHADJP": _in_turn(_LEFT, "CC WRB JJ ADJP"),
    "WHADVP": _in_turn(_RIGHT, "CC WRB"),
    "WHNP": _in_turn(_LEFT, "WDT WP WP$ WHADJP WHPP WHNP"),
    "WHPP": _in_turn(_RIGHT, "IN TO FW"),
    # Collins has no rule for these. X and XS are as in Tregex; NML is newer than both.
    "NML": _NOUN_PHRASE,
    "X": _in_turn(_RIGHT),
    "XS": _in_turn(_RIGHT, "IN"),
}
_FIRST_CHILD = _in_turn(_LEFT)  # for INTJ, PRN, NX and any other label


@lru_cache(maxsize=2**14)
def head_preference(phrase: str, child: str) -> tuple[int, bool]:
    """Rank a child as the head of a phrase, by their labels.

    Returns:
        The rank, of which the lowest wins, and whether the rightmost wins among children of that rank.
    """
    rule = _RULES.get(category(phrase), _FIRST_CHILD)
    for rank, step in enumerate(rule.steps):
        if category(child) in step.labels:
            return rank, step.from_right
    return UNLISTED, rule.from_right
