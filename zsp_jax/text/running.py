"""Find the sentences of running text, which comes a line at a time and may be endless.

A single line break is only a space, unless the layout shows otherwise: at a heading, an item of a list,
or a line that was not wrapped.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

from zsp_jax.errors import InputError
from zsp_jax.files.limits import MAX_SENTENCE_CHARACTERS, MAX_SENTENCE_WORDS
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.text.languages import Language
from zsp_jax.text.rules.boundaries import find_sentences
from zsp_jax.text.rules.line_breaks import LineBreaks

_BUFFER = 50_000  # characters of a passage that are read before its first sentences are given out
_WRAPPED_LINE = 50  # characters, at the least
_HEADING = re.compile(r" {0,3}#{1,6} ")
_UNDERLINE = re.compile(r"\s*+(={3,}+|-{3,}+|\*{3,}+|_{3,}+)\s*+$")
_ITEM = re.compile(r"\s*+(?:[-*+–—•◦▪‣·●○■]|\(?(?P<number>[0-9]{1,3}|[A-Za-z]|[ivx]{2,4})[.)])[ \t]+\S")


def running_sentences(
    source: StrPath, lines: Iterable[Line], language: Language, lines_end_sentences: bool = False
) -> Iterator[tuple[int, str, str | None]]:
    """Yield each sentence's offset in the whole text, its text with any line breaks, and its language."""
    line_breaks = LineBreaks()
    held: list[str] = []
    shift, size, limit, column = 0, 0, _BUFFER, 0
    for (number, line), ends_passage in _with_passage_ends(lines):
        held.append(line + "\n")
        size += len(line) + 1
        has_ended = ends_passage or lines_end_sentences
        if not has_ended and size <= limit:
            continue
        text = "".join(held)
        spans, code = [], None
        if not text.isspace():
            flat = text.replace("\n", " ")
            code = language.of(flat)
            spans = find_sentences(flat, code, line_breaks.sentence_ends(text, code, column))
        for start, end in spans:
            if end - start > MAX_SENTENCE_WORDS:
                check_length(source, number + 1 - text.count("\n", start), text[start:end])
        done = size if has_ended or not spans else spans.pop()[0]  # the last one may go on in the next line
        for start, end in spans:
            yield shift + start, text[start:end], code
        done += text.startswith("\n", done) and done < size
        column = done - text.rfind("\n", 0, done) - 1
        held, shift, size = [text[done:]], shift + done, size - done
        limit = min(max(_BUFFER, 2 * size), MAX_SENTENCE_CHARACTERS)


def text_sentences(
    source: StrPath, line: int, text: str, language: Language
) -> Iterable[tuple[int, str, str | None]]:
    """Do the same for a text that is held whole, and starts on `line`."""
    if "\n" in text or len(text) > MAX_SENTENCE_WORDS:
        return running_sentences(source, enumerate(text.split("\n"), line), language)
    code = language.of(text)
    return [(start, text[start:end], code) for start, end in find_sentences(text + " ", code)]


def check_length(source: StrPath, line: int, sentence: str) -> None:
    """Refuse a sentence that is past the limits."""
    if len(sentence) > MAX_SENTENCE_CHARACTERS:
        size = f"{MAX_SENTENCE_CHARACTERS:,} characters"
    elif len(sentence) > MAX_SENTENCE_WORDS and len(sentence.split()) > MAX_SENTENCE_WORDS:
        size = f"{MAX_SENTENCE_WORDS:,} words"
    else:
        return
    advice = "put each on a line of its own, and use --input lines"
    raise InputError(source, line, f"no sentence ends within {size}; {advice}")


def _with_passage_ends(lines: Iterable[Line]) -> Iterator[tuple[Line, bool]]:
    """Each line, and whether no sentence can go on past it."""
    previous: Line | None = None
    in_list = False
    for line in chain(lines, [(0, "")]):
        text = line[1]
        above = previous[1] if previous else ""
        marker = _ITEM.match(text)
        if not (marker or in_list) and text[:1].isalpha() and above[:1].isalpha():
            starts_passage = False
        elif marker and (in_list or _begins_list(marker, above)):
            in_list, starts_passage = True, True
        elif _stands_apart(text) or _stands_apart(above) or _UNDERLINE.match(above):
            in_list, starts_passage = False, True
        else:
            # An item's later lines are indented, go on in lower case, or follow a full line.
            starts_passage = in_list and text[0].isupper() and _is_short(above)
            in_list = in_list and not starts_passage
        if previous:
            yield previous, starts_passage
        previous = line


def _stands_apart(line: str) -> bool:
    return not line.strip() or bool(_HEADING.match(line))


def _begins_list(marker: re.Match[str], above: str) -> bool:
    """A wrapped line may begin with a dash or a number by chance, so the line above has a say."""
    if marker["number"] and marker["number"].isalpha() and marker["number"] not in ("a", "A", "i"):
        return False  # more likely an initial
    if _stands_apart(above) or above.rstrip()[-1] in ".:!?":
        return True
    if marker["number"]:
        return marker["number"] in ("1", "a", "A", "i") and _is_short(above)
    return marker[0].lstrip()[0] not in "-–—" or _is_short(above)


def _is_short(line: str) -> bool:
    """Too short to have been wrapped."""
    return len(line) < _WRAPPED_LINE
