"""Join the halves of a word that a line break divides, and keep its hyphen only if it is the word's own."""

import re
from collections import deque
from collections.abc import Container, Iterable, Iterator
from functools import cache
from itertools import islice

import regex

from zsp_jax.files.reading import Line
from zsp_jax.text.edits import Edit

_PART = r"[\p{L}\p{M}\p{N}]"
_LINE_BREAK = r"[ \t\r]*+\n[ \t]*+"
_DIVISION = regex.compile(
    rf"""
      (?<=\p{{L}}\p{{M}}*) \xad++ (?:{_LINE_BREAK})? (?=\p{{L}})
    | (?P<hyphen>[-‐]) {_LINE_BREAK}
      (?<= (?P<hyphenated>{_PART}[-‐])? (?P<left>{_PART}{{1,60}}+) [-‐]\s++ )
      (?= (?P<right>{_PART}{{1,60}}+) (?P<goes_on>[-‐]{_PART})? )
    """,
    regex.VERBOSE,
)
_AT_LINE_END = re.compile(f"[-‐]{_LINE_BREAK}")
# What may follow a word before the next space.
_ENDINGS = ("", *".,;:!?)”’'\"s", "'s", "’s", "s.", "s,", '."', ".”", ',"', ",”")
_NEARBY_LINES = 2_000  # on each side, in which a divided word is looked for
_MOST_WORDS = 500_000  # that are remembered

# A hyphen before one of these stands for a missing half, as in "pre- and post-war".
_CONJUNCTIONS = {
    "en": "and or to",
    "de": "und oder bis bzw sowie als",
    "nl": "en of tot",
    "sv": "och eller",
    "da": "og eller",
    "no": "og eller",
    "is": "og eða",
    "fi": "ja tai sekä",
    "et": "ja või",
    "hu": "és vagy",
    "pl": "i lub oraz",
    "ru": "и или",
}
# These languages have a word list, and write their compounds with a hyphen rather than as one word.
_LISTED = ("en", "fr", "pt", "ru")
_ENGLISH_AFFIXES = frozenset(
    "be con de dis en ex in mis out over pre pro re sub un under up "  # noqa: SIM905
    "able age al ally ate ed er ers es ful ing ion ions ism ist ive less ly ness ship".split()
)


class NearbyWords:
    """The lines of a document, and the words in them. Nothing is indexed until a word is asked for."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = iter(lines)
        self._behind: deque[str] = deque(maxlen=_NEARBY_LINES)  # given out, but not yet looked at
        self._ahead: deque[Line] = deque()  # looked at, but not yet given out
        self._without_hyphens: deque[str] = deque(maxlen=2 * _NEARBY_LINES)
        self._words: set[str] = set()

    def __iter__(self) -> Iterator[Line]:
        for line in self._lines:
            self._behind.append(line[1])
            yield line
            while self._ahead:
                yield self._ahead.popleft()
        while self._ahead:
            yield self._ahead.popleft()

    def __contains__(self, word: object) -> bool:
        if len(self._ahead) < _NEARBY_LINES // 2:
            self._look_around()
        if "-" not in str(word):
            self._index(self._without_hyphens)
            self._without_hyphens.clear()
        return any(f"{word}{ending}" in self._words for ending in _ENDINGS)

    def _look_around(self) -> None:
        """Most questions are about words with a hyphen, so the other lines wait until they are needed."""
        following = list(islice(self._lines, _NEARBY_LINES))
        self._ahead += following
        if len(self._words) > _MOST_WORDS:
            self._words.clear()
        lines = [*self._behind, *(text for _, text in following)]
        self._behind.clear()
        self._index([line for line in lines if "-" in line])
        self._without_hyphens += [line for line in lines if "-" not in line]

    def _index(self, lines: Iterable[str]) -> None:
        self._words.update("\n".join(lines).lower().split())


def may_be_divided(text: str) -> bool:
    """Tell quickly whether `joining_edits` could find anything."""
    return "\xad" in text or (
        "\n" in text and ("-" in text or "‐" in text) and bool(_AT_LINE_END.search(text))
    )


def joining_edits(text: str, language: str | None, document: Container[str]) -> list[Edit]:
    """List the edits that make divided words whole. `document` has the words around, in lower case."""
    edits = []
    for division in _DIVISION.finditer(text):
        if not division["hyphen"]:
            edits.append(Edit(*division.span()))
        elif not _is_suspended(division, language or "en", document):
            kept = 1 if _is_own_hyphen(division, language or "en", document) else 0
            edits.append(Edit(division.start() + kept, division.end()))
    return edits


def _is_suspended(division: regex.Match[str], language: str, document: Container[str]) -> bool:
    left, right = division["left"].lower(), division["right"]
    if division["goes_on"] or right not in _CONJUNCTIONS.get(language, "").split():
        return False
    if left + right in document:
        return False
    if language in _LISTED:
        return left + right not in _word_list(language)  # as col-or and pota-to are
    return True


def _is_own_hyphen(division: regex.Match[str], language: str, document: Container[str]) -> bool:
    left, right = division["left"], division["right"]
    if left[-1].isdigit() or right[0].isdigit() or len(left) == 1:
        return True  # 20-year, COVID-19, e-mail
    is_all_capitals = left.isupper() and right.isupper()
    if not is_all_capitals and (right[0].isupper() or left.isupper()):
        return True  # Anglo-Saxon, EU-wide
    left, right = left.lower(), right.lower()
    is_in_compound = bool(division["hyphenated"] or division["goes_on"])
    has_hyphen = _is_compound(left, right, language, is_in_compound) or f"{left}-{right}" in document
    return has_hyphen and left + right not in document


def _is_compound(left: str, right: str, language: str, is_in_compound: bool) -> bool:
    """What the word list says, for a word that the document has nowhere else."""
    if language not in _LISTED:
        return is_in_compound
    words = _word_list(language)
    if left + right in words:
        return False
    if language == "en" and not is_in_compound and (left in _ENGLISH_AFFIXES or right in _ENGLISH_AFFIXES):
        return False
    return is_in_compound or (left in words and right in words)


@cache
def _word_list(language: str) -> Container[str]:
    from spellchecker import SpellChecker

    return SpellChecker(language).word_frequency.dictionary
