"""Tell the line breaks that end a sentence from those that only wrap it.

A break before a lower-case word shows the width at which a paragraph is wrapped. A line that stops well
short of that width, before a capital, was ended on purpose: it is a title, or a sentence of its own.
"""

from itertools import accumulate
from statistics import median_high
from typing import Literal, NamedTuple

import regex

from zsp_jax.text.rules.abbreviations import is_abbreviation, is_leading, is_trailing

_NARROWEST, _WIDEST = 50, 130  # the widths that text is taken to be wrapped at, where it shows none
_FULL = 0.85  # of the width; the lines of a proportional font differ in their number of characters
_LIST = 3  # breaks before capitals, with hardly any other, show a sentence a line
_FIRST_WORD = regex.compile(r"[^\p{L}\p{N}]{0,8}+(\S{0,40})")
_STOP_AT_END = regex.compile(r"[\p{Sentence_Terminal}…][\p{Pe}\p{Pi}\p{Pf}\"'*_ ]{0,6}$", regex.REVERSE)
_STOP_INSIDE = regex.compile(r"\p{Ll}{3}[.!?] ")


def _by_language(**words: str) -> dict[str, frozenset[str]]:
    return {language: frozenset(text.split()) for language, text in words.items()}


# No sentence ends in one of these.
_BINDING = _by_language(
    en="the a an and or but nor of my your his its our their than whose between",
    de="der die das dem den des eine einem einen einer eines und oder von vom im am zum zur beim für",
    nl="de een en of van",
    fr="le la les un une des du de et ou au aux à dans par",
    es="el la los las un una y o de del al en con por para",
    it="il lo la i gli le un una e o di del della in con per",
    pt="o a os as um uma e ou de do da em no na com por para",
    sv="och eller ett",
    pl="i w z na do od oraz",
)
# A headline may end in one of these, but a wrapped line does so far more often.
_MOSTLY_BINDING = _by_language(
    en="to in on at by for with from into as that is was are were",
    de="ein in an auf aus bei mit nach zu über",
    nl="het in op met voor naar",
    fr="en sur pour avec",
    sv="i på av till med för en",
)
# These have a capital only at the start of a sentence, or of a title.
_OPENING = _by_language(
    en="The A An This These Those It We He She They There In On At When If After For Our My",
    de="Der Die Das Ein Eine Es Er Wir Ich Im Am In Nach Als",
    nl="Het Een Er Hij Wij We Ik In Op",
    fr="Un Une Il Elle Nous Je Dans En Ce Cette Les",
    es="Un Una En Este Esta Se",
)


class _Break(NamedTuple):
    line: int  # the one above, counted from 0
    above: str
    length: int  # of the line above
    next_word: str
    case: Literal["lower", "upper", "none"]  # of the next word
    follows_stop: bool


class LineBreaks:
    """Judges the paragraphs of one text in turn, and remembers the width that they were wrapped at."""

    def __init__(self) -> None:
        self._width: int | None = None

    def sentence_ends(self, paragraph: str, language: str | None, column: int = 0) -> list[int]:
        """Find the line breaks that end a sentence. The paragraph starts `column` characters into a line."""
        lines = paragraph.rstrip().split("\n")
        if len(lines) < 2:
            return []
        language = language or "en"
        lengths = list(map(len, lines))
        lengths[0] += column
        doubtful = [at for at in range(len(lines) - 1) if not lines[at + 1][:2].islower()]
        if 2 * len(doubtful) < len(lines) and not lines[0][:1].islower():  # the usual, wrapped paragraph
            self._width = median_high(lengths[:-1])
            shortest = _FULL * self._width
            breaks = [
                _break_after(at, lines, lengths)
                for at in doubtful
                # A full line ends a sentence only as a title: first, or below a line that ends one.
                if at == 0
                or not (shortest <= lengths[at] <= _WIDEST and shortest <= lengths[at - 1] <= _WIDEST)
            ]
            ends = self._short_lines(breaks, self._width, language)
        else:
            breaks = [_break_after(at, lines, lengths) for at in range(len(lines) - 1)]
            ends = self._ends_by_layout(lines, breaks, language)
        if not ends:
            return []
        positions = list(accumulate(map(len, lines)))  # of the breaks, less the breaks before them
        return [positions[found.line] + found.line for found in ends]

    def _ends_by_layout(self, lines: list[str], breaks: list[_Break], language: str) -> list[_Break]:
        unstopped = [found for found in breaks if not found.follows_stop]
        lengths = sorted(map(len, lines))
        wrapped = [found.length for found in unstopped if _is_wrap(found, longest=lengths[-1])]
        has_no_stop = len(unstopped) == len(breaks) and not _STOP_AT_END.search(lines[-1][-8:])
        if has_no_stop and _is_lower_case_list(lines, breaks):
            return breaks
        if len(wrapped) >= max(len(unstopped) / 4, len(breaks) / 10):
            self._width = median_high(wrapped)
        elif sum(found.case == "upper" for found in breaks) >= max(_LIST, len(breaks) / 2):
            return [
                found
                for found in breaks
                if found.case != "lower" and not _binds(found.above, language, in_list=True)
            ]
        elif has_no_stop and not any(map(_STOP_INSIDE.search, lines)):
            return [found for found in breaks if found.case != "lower" and not _binds(found.above, language)]
        return self._short_lines(breaks, self._width or lengths[len(lengths) * 3 // 4], language)

    def _short_lines(self, breaks: list[_Break], width: int, language: str) -> list[_Break]:
        """The breaks after lines that are too short to have been wrapped, or too long, or titles."""
        ends: list[_Break] = []
        for found in breaks:
            is_short = found.length + 1 + len(found.next_word) < _FULL * width
            if found.case == "upper" and self._width is None:
                is_short = is_short or found.length < _NARROWEST
            is_too_long = found.length > max(_WIDEST, (self._width or 0) / _FULL)
            starts_sentence = found.line == (ends[-1].line + 1 if ends else 0)
            stands_out = is_short or is_too_long or (starts_sentence and _is_title(found, language))
            if stands_out and found.case != "lower" and not _binds(found.above, language):
                ends.append(found)
        return ends


def is_unfinished(line: str, language: str | None) -> bool:
    """Tell whether a line ends in a word that needs another after it, such as "the" or "Dr."."""
    return _binds(line.rstrip(), language or "en")


def _break_after(line: int, lines: list[str], lengths: list[int]) -> _Break:
    above = lines[line].rstrip()
    word = _FIRST_WORD.match(lines[line + 1])[1]
    follows_stop = not above[-1:].isalnum() and bool(_STOP_AT_END.search(above[-8:]))
    if word[:1].islower() and not word[1:2].isupper():  # iPhone counts as a capital
        return _Break(line, above, lengths[line], word, "lower", follows_stop)
    if word[:1].isupper() or word[:1].islower():
        return _Break(line, above, lengths[line], word, "upper", follows_stop)
    return _Break(line, above, lengths[line], word[:4], "none", follows_stop)  # its script may have no spaces


def _is_wrap(found: _Break, longest: int) -> bool:
    """Whether a break that follows no stop surely wraps: before a small letter, or in full running text."""
    if found.case == "lower":
        return True
    return _FULL * longest < found.length <= _WIDEST and bool(_STOP_INSIDE.search(found.above))


def _binds(line: str, language: str, in_list: bool = False) -> bool:
    last_word = line[line.rfind(" ") + 1 :]
    if last_word.endswith("."):
        word = last_word[:-1]
        is_title = 1 < len(word) < 5 and word.isalpha() and word.istitle() and not is_trailing(word, language)
        return is_leading(word, language) or (is_title and is_abbreviation(word, language))
    if last_word.endswith(("-", "‐", "\xad")):
        return last_word[-2:-1].isalnum()
    if last_word in _BINDING.get(language, ()):
        return True
    return not in_list and last_word in _MOSTLY_BINDING.get(language, ())


def _is_title(found: _Break, language: str) -> bool:
    """A title may be as long as a wrapped line. Its capitals show it, or those of the word after it."""
    if found.case != "upper" or not found.above[-1:].isalnum() or _STOP_INSIDE.search(found.above):
        return False
    if found.next_word in _OPENING.get(language, ()):
        return True
    if "," in found.above or found.next_word.isupper():
        return False
    long_words = [word for word in found.above.split() if len(word) > 4 and word[0].isalpha()]
    return len(long_words) >= 3 and all(word[0].isupper() for word in long_words)


def _is_lower_case_list(lines: list[str], breaks: list[_Break]) -> bool:
    """Transcripts and queries have neither capitals nor stops, but their lines are too ragged for a wrap."""
    if len(lines) < _LIST or not lines[0][:1].islower() or any(map(_STOP_INSIDE.search, lines)):
        return False
    longest = max(map(len, lines))
    short = sum(found.length + 1 + len(found.next_word) <= longest for found in breaks)
    return short >= len(breaks) / 3 and min(found.length for found in breaks) < 0.7 * longest
