"""Files with a word a line and a blank line after each sentence."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator
from itertools import chain

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.limits import MAX_SENTENCE_ROWS
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.tagged.layout import Layout, TaggedSentence
from zsp_jax.treebanks.tagged.shape import SEPARATORS, Shape, column_names, find_shape, row_number

_OPENING_ROWS = 1_000
_METADATA = re.compile(r"#++\s*+[^\s=][^=]*+=(\s|$)")
# A sentence this long, or with this many full stops, is probably several.
_LONG_SENTENCE, _MANY_STOPS = 1_000, 20


def read_columns(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool, task: str | None
) -> Iterator[TaggedSentence]:
    trimmed = _trimmed(lines)
    seen, opening = _read_opening(trimmed)
    if not opening:
        return
    shape = find_shape(path, opening, layout, tags, task)
    rows = _rows(path, chain(seen, trimmed), shape)
    has_warned = False
    for sentence in _sentences(path, rows, shape):
        words = sentence.words
        if not has_warned and (len(words) > _LONG_SENTENCE or words.count(".") > _MANY_STOPS):
            has_warned = True
            cause = f"this sentence has {len(words):,} words; are the blank lines between sentences missing?"
            warnings.warn(f"{path}:{sentence.line}: {cause}", ZspWarning, stacklevel=2)
        yield sentence if tags else sentence._replace(tags=())


def _trimmed(lines: Iterable[Line]) -> Iterator[Line]:
    """CoNLL's document markers become blank lines."""
    for number, line in lines:
        is_blank = line.isspace() or line.startswith("-DOCSTART-")
        yield number, "" if is_blank else line.strip(" ").rstrip("\t ")


def _read_opening(lines: Iterator[Line]) -> tuple[list[Line], list[Line]]:
    """The first lines, and those of them that are surely rows."""
    seen, rows = [], []
    for number, line in lines:
        seen.append((number, line))
        if line and line[0] != "#":
            rows.append((number, line))
        if len(rows) == _OPENING_ROWS:
            break
    return seen, rows or [(number, line) for number, line in seen if re.match(r"#\S*\t", line)]


def _rows(path: StrPath, lines: Iterator[Line], shape: Shape) -> Iterator[tuple[int, list[str]]]:
    """Each word's cells, and no cells where a sentence ends."""
    is_inside = has_begun = False
    number, line = next(lines)
    for following in chain(lines, [(0, "")]):
        cells = shape.cells(line) if line else []
        if number <= shape.header_line or not any(cells) or _is_header_again(cells, shape):
            is_inside = False
            yield number, []
        elif line[0] != "#" or not _is_comment(line, following[1], shape, is_inside, has_begun):
            if len(cells) != shape.width:
                expected = f"expected {shape.width} columns separated by {SEPARATORS[shape.separator]}"
                raise InputError(path, number, f"{expected}, found {len(cells)}: {line[:80]!r}")
            is_inside = has_begun = True
            yield number, cells
        number, line = following


def _is_header_again(cells: list[str], shape: Shape) -> bool:
    """Files that were joined have one header each."""
    return (
        bool(shape.header) and cells[0].casefold() == shape.header[0] and column_names(cells) == shape.header
    )


def _is_comment(line: str, following: str, shape: Shape, is_inside: bool, has_begun: bool) -> bool:
    """Tell a comment from the line of a word such as `#` or `#tbt`, which has the file's columns."""
    if shape.is_numbered and line[1:2] in ("", " ", "\t"):
        return True
    if len(shape.cells(line)) != shape.width:
        return not is_inside or not re.match(r"#\S*\t", line)
    if is_inside:
        return False
    if "\t" in line:  # a comment that names the columns comes first, or has comments after it
        return line.startswith("# ") and (following.startswith("# ") or not has_begun)
    return bool(_METADATA.match(line))


def _sentences(
    path: StrPath, rows: Iterator[tuple[int, list[str]]], shape: Shape
) -> Iterator[TaggedSentence]:
    words: list[str] = []
    tags: list[str] = []
    first_line = 0
    for number, cells, is_first in _with_sentence_starts(rows, shape):
        if is_first and words:
            yield TaggedSentence(tuple(words), tuple(tags), first_line)
            words, tags = [], []
        word, tag = cells[shape.word_column].strip(), cells[shape.tag_column].strip()
        if not word or not tag:
            raise InputError(path, number, f"the {'tag' if word else 'word'} column is empty")
        if not words:
            first_line = number
        elif len(words) == MAX_SENTENCE_ROWS:
            cause = f"no blank line in {MAX_SENTENCE_ROWS:,} lines; one must follow each sentence"
            raise InputError(path, first_line, cause)
        words.append(word)
        tags.append(tag if tag.isascii() else unicodedata.normalize("NFC", tag))
    if words:
        yield TaggedSentence(tuple(words), tuple(tags), first_line)


def _with_sentence_starts(
    rows: Iterator[tuple[int, list[str]]], shape: Shape
) -> Iterator[tuple[int, list[str], bool]]:
    """Each word's row, and whether it begins a sentence: by a blank line, unless its cells say better."""
    follows_blank = True
    sentence_name = ""
    previous = None
    for number, cells in rows:
        if not cells:
            follows_blank = True
            continue
        is_first = follows_blank
        if shape.sentence_column is not None and (name := cells[shape.sentence_column]):
            is_first, sentence_name = is_first or name != sentence_name, name
        elif shape.numbers_restart:
            position = row_number(cells[0])
            if position is not None and previous is not None:
                is_first = position != previous + 1 and (follows_blank or position <= 1)
            previous = position
        yield number, cells, is_first
        follows_blank = False
