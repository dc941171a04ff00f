"""English as people type it: contractions without an apostrophe, fused words, and clipped words."""

import re
from collections.abc import Sequence

from zsp_jax.trees.tree import Span

# Left out are those that are words as they stand: cant, wont, were, well, hell, shell, ill, id, wed, its.
_FUSED = """
    i|m i|ve you|re you|ve you|ll you|d he|s he|d she|s we|ve they|re they|ve they|ll they|d it|ll it|d
    that|s that|ll that|d there|s there|ll there|d here|s what|s what|re what|ll where|s when|s how|s
    who|s who|ll who|ve who|d would|ve could|ve should|ve must|ve might|ve
    do|nt does|nt did|nt is|nt are|nt was|nt were|nt has|nt have|nt had|nt ai|nt sha|nt
    would|nt could|nt should|nt must|nt need|nt might|nt
    can|not gon|na wan|na got|ta lem|me gim|me
"""
_GERMAN_OR_FRENCH = ("im", "dont", "lemme")
CLIPPED_AT_START = "cause coz cos cuz em til till tis twas bout round fore nuff kay sup n"
_ALSO_WHOLE_WORDS = ("cause", "cos", "till", "bout", "round", "fore", "sup", "n")
_CLIPPED_AT_START = re.compile(rf"(?:{'|'.join(CLIPPED_AT_START.split())}|\d\d)", re.IGNORECASE)
_CLIPPED_AT_END = re.compile(r"[a-z-]*(?:[b-df-hj-np-z]|[dg]o|be|see|[a-z]u)in|o|ol|an|n|th", re.IGNORECASE)
_ENDS_IN_IN = frozenset(
    "begin within cabin cousin skin thin twin win spin grin chin sin tin bin pin gin kin ruin "  # noqa: SIM905
    "origin margin basin dolphin penguin login admin plugin latin berlin".split()
)
APOSTROPHES = frozenset("'’‘´`")


def _spellings() -> dict[str, int]:
    cuts = {}
    for entry in _FUSED.split():
        word, cut = entry.replace("|", ""), entry.index("|")
        cuts[word] = cuts[word.capitalize()] = cut
        if len(word) > 3:  # IM and HES are acronyms
            cuts[word.upper()] = cut
    return cuts


FUSED_WORDS = _spellings()  # each with the length of its first part


def first_part_length(word: str, language: str | None) -> int | None:
    """Say where to cut a fused word such as "theres", or give None if it is whole in this language."""
    is_english = language == "en" or (language is None and word.lower() not in _GERMAN_OR_FRENCH)
    return FUSED_WORDS.get(word) if is_english else None


def with_clipped_words(words: Sequence[str], spans: Sequence[Span]) -> list[Span]:
    """Give the apostrophe of 'cause or talkin' to its word, unless it is one of a pair of quotation marks.

    In `words`, each apostrophe at a word's edge is a token of its own. The result is the new spans.
    """
    marks = [at for at, word in enumerate(words) if word in APOSTROPHES]

    def precedes_word(at: int) -> bool:
        is_free = at == 0 or spans[at - 1][1] < spans[at][0] or not words[at - 1][-1].isalnum()
        touches = at + 1 < len(spans) and spans[at + 1][0] == spans[at][1]
        return is_free and touches and words[at + 1][0].isalnum()

    def may_end_word(at: int) -> bool:
        word = words[at - 1]
        touches = at > 0 and spans[at - 1][1] == spans[at][0]
        return touches and bool(_CLIPPED_AT_END.fullmatch(word)) and word.lower() not in _ENDS_IN_IN

    closing = [at for at in marks if not precedes_word(at) and not may_end_word(at)]
    last_closing = closing[-1] if closing else -1
    joined_to_next: set[int] = set()
    in_quotation = False
    for at in marks:
        if precedes_word(at):
            word = words[at + 1].lower()
            is_ambiguous = (word in _ALSO_WHOLE_WORDS or word.isdigit()) and words[at] != "’"
            opens = is_ambiguous and not in_quotation and last_closing > at
            if _CLIPPED_AT_START.fullmatch(word) and not opens:
                joined_to_next.add(at)
            else:
                in_quotation = True
        elif may_end_word(at) and (not in_quotation or last_closing > at or at - 2 in joined_to_next):
            joined_to_next.add(at - 1)
        else:
            in_quotation = False
    joined: list[Span] = []
    for at, (start, end) in enumerate(spans):
        joined.append((joined.pop()[0] if at - 1 in joined_to_next else start, end))
    return joined
