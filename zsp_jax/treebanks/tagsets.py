"""What treebanks' tags and labels mean: which mark punctuation, and which mark no word at all."""

import re
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from zsp_jax.trees.labels import category
from zsp_jax.trees.punctuation import is_punctuation

PENN_WORD_TAGS = frozenset(
    "CC CD DT EX FW IN JJ JJR JJS LS MD NN NNS NNP NNPS PDT POS PRP PRP$ RB RBR RBS RP SYM TO UH "  # noqa: SIM905
    "VB VBD VBG VBN VBP VBZ WDT WP WP$ WRB".split()
)
# Currency signs go with punctuation, as in the paper.
_PENN_PUNCTUATION_TAGS = frozenset(
    ". , : `` '' $ # -LRB- -RRB- -LSB- -RSB- -LCB- -RCB- HYPH NFP SU".split()  # noqa: SIM905
)
_PENN_WEB_TAGS = frozenset({"AFX", "XX", "ADD", "GW"})
PENN_TAGS = PENN_WORD_TAGS | _PENN_PUNCTUATION_TAGS | _PENN_WEB_TAGS
UNIVERSAL_TAGS = frozenset(
    "ADJ ADP ADV AUX CCONJ DET INTJ NOUN NUM PART PRON PROPN PUNCT SCONJ SYM VERB X".split()  # noqa: SIM905
)
ENTITY_LABEL = re.compile(r"O|[BIESLU]-(.+)")
# Real corpora have a few stray tags, and tag sets that merely borrow from Penn's stay far below this.
_PENN_SHARE = 0.9

_PHRASE_LABEL = re.compile(r"[A-Z]{1,5}P|S|SBAR|SBARQ|SENT|SINV|SQ|FRAG|INTJ|PRN|X")
_TRACE = re.compile(r"\*(0|\?|T|U|PRO|ICH|EXP|RNR|PPA|OP|pro)\*(-\d+)?|\*-\d+")
_TRACE_TAG = re.compile(r"\*T\d*\*")  # NEGRA and TIGER in brackets write (*T1* -)
_STARRED = re.compile(r"\*+[^*]+\*+(-\d+)?")
# Under these tags an asterisk is text: a footnote mark, or *emphasis*.
_LITERAL_TAGS = PENN_TAGS | {"X", "XY", "PONCT", "PU", "PUNC", "PUNCT"}
# Keyaki writes an unspoken copula or conjunction as a bare asterisk.
_SILENT_STAR_TAGS = frozenset({"AX", "CND", "CONJ", "SCON"})
# The Penn historical corpora write a silent complementiser or wh-phrase as 0.
_SILENT_ZERO_TAG = re.compile(r"C|W[A-Z]+P")


class PunctuationRule(NamedTuple):
    """A way to recognise one tagset's punctuation."""

    description: str
    matches: Callable[[str, str], bool]  # given a word and its tag


def punctuation_rule(tags: Counter[str]) -> PunctuationRule:
    """Give the rule for a file with these tags. A tag set that we do not know goes by characters."""
    penn = sum(count for tag, count in tags.items() if category(tag) in PENN_TAGS)
    if penn >= _PENN_SHARE * tags.total():
        return PunctuationRule("Penn's punctuation tags", _is_penn_punctuation)
    if any(tag.startswith("$") and len(tag) > 1 for tag in tags):
        return PunctuationRule("tags that start with $", lambda _, tag: tag.startswith("$"))
    known = {category(tag) for tag in tags}
    for marks in (("PONCT",), ("PUNCT",), ("PU", "-LRB-", "-RRB-")):
        if marks[0] in known:
            return PunctuationRule(f"tag {', '.join(marks)}", lambda _, tag: category(tag) in marks)  # noqa: B023
    return PunctuationRule("characters", lambda word, _: is_punctuation(word))


def _is_penn_punctuation(word: str, tag: str) -> bool:
    """Under a tag that the original Penn Treebank lacks, such as AFX or AUX, the characters decide."""
    kind = category(tag)
    if kind in PENN_WORD_TAGS:
        return False
    return kind in _PENN_PUNCTUATION_TAGS or is_punctuation(word)


def is_any_punctuation(word: str, tag: str) -> bool:
    """Say whether a word looks like punctuation, before the file's tag set is known."""
    return is_punctuation(word) or tag.startswith("$") or tag in ("PONCT", "PU", "PUNC", "PUNCT")


def is_syntactic(label: str) -> bool:
    """Say whether a label is a Penn tag, or looks like a phrase's."""
    return category(label) in PENN_TAGS or bool(_PHRASE_LABEL.fullmatch(category(label)))


def is_known_tag(tag: str) -> bool:
    """Tell whether a tag is one of Penn's, a universal one, or an entity's label."""
    return tag in PENN_TAGS or tag in UNIVERSAL_TAGS or bool(ENTITY_LABEL.fullmatch(tag))


def looks_like_phrase(label: str) -> bool:
    """Tell whether a label has the form of a phrase's, like NP or S-MAIN, and is no tag, like NNP."""
    kind = category(label)
    return kind not in PENN_TAGS and kind not in UNIVERSAL_TAGS and bool(_PHRASE_LABEL.fullmatch(kind))


def is_empty_element(word: str, tag: str, stars_mark_empty: bool = False) -> bool:
    """Say whether a leaf is a trace or a dropped word, which many treebanks mark by its form alone.

    With `stars_mark_empty`, the treebank is known to be one of those, and *word* is empty under any tag.
    """
    kind = category(tag)
    if kind == "-NONE-" or _TRACE_TAG.fullmatch(kind) or _TRACE.fullmatch(word):
        return True
    literal = kind in _LITERAL_TAGS or tag.startswith("$")
    if word == "*":
        return not literal and (stars_mark_empty or kind in _SILENT_STAR_TAGS or is_syntactic(tag))
    if _STARRED.fullmatch(word) and word not in ("*LRB*", "*RRB*"):
        return stars_mark_empty or not literal
    return word == "0" and bool(_SILENT_ZERO_TAG.fullmatch(kind))
