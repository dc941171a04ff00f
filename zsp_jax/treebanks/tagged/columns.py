"""Tables of tagged words: a word a line with a blank line after each sentence, or a sentence a row."""

import re
import unicodedata
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.limits import MAX_SENTENCE_ROWS
from zsp_jax.files.reading import Line, StrPath, block_lines
from zsp_jax.treebanks.delimited import listed_items, table_rows
from zsp_jax.treebanks.tagged.layout import Layout, TaggedSentence, checked_strings
from zsp_jax.treebanks.tagged.shape import SEPARATORS, Shape, column_names, find_shape, row_number

_OPENING_ROWS = 1_000
_METADATA = re.compile(r"#++\s*+[^\s=][^=]*+=(\s|$)")
# A sentence this long, or with this many full stops, is probably several.
_LONG_SENTENCE, _MANY_STOPS = 1_000, 20


def read_columns(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool, task: str | None
) -> Iterator[TaggedSentence]:
    """Stream a column file's sentences. With `tags` off, only the words need be there."""
    shape, lines = column_shape(path, lines, layout, tags, task)
    if shape:
        read = _listed_sentences if shape.holds_lists else _checked_sentences
        for sentence in read(path, lines, shape):
            yield sentence if tags else sentence._replace(tags=())


def column_shape(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool = True, task: str | None = None
) -> tuple[Shape | None, Iterator[Line]]:
    """None if the file has no rows. All the lines come back, trimmed."""
    trimmed = _trimmed(lines)
    seen, opening = _read_opening(trimmed)
    return find_shape(path, opening, layout, tags, task) if opening else None, chain(seen, trimmed)


def block_sentences(path: StrPath, block: Line, shape: Shape) -> Iterator[TaggedSentence]:
    """Give the sentences in a part of a file.

    Most need no care, and are split whole instead of line by line.
    """
    number, text = block
    plain = _plain_sentence(shape)
    if plain is None:
        yield from _by_line(path, block, shape)
        return
    for paragraph in text.split("\n\n"):
        match = plain.fullmatch(paragraph)
        cells = match[1].replace("\n", "\t").split("\t") if match else []
        words = cells[shape.word_column :: shape.width]
        if match and not _looks_joined(words) and unicodedata.is_normalized("NFC", paragraph):
            line = number + paragraph.count("\n", 0, match.start(1))
            yield TaggedSentence(tuple(words), tuple(cells[shape.tag_column :: shape.width]), line)
        else:
            yield from _by_line(path, (number, paragraph), shape)
        number += paragraph.count("\n") + 2


def _plain_sentence(shape: Shape) -> re.Pattern[str] | None:
    """Comments without a tab, then full rows with nothing to trim or unquote."""
    if shape.separator != "\t" or shape.header or shape.is_numbered:
        return None
    cell = r'(?:[^\s"][^\t\n]*+(?<!\s)|")'
    row = rf"(?!\# |-DOCSTART-){cell}" + rf"\t{cell}" * (shape.width - 1)
    return re.compile(rf"\n*+(?:\#[^\t\n]*+\n)*+({row}(?:\n{row})*+)\n?")


def _by_line(path: StrPath, block: Line, shape: Shape) -> Iterator[TaggedSentence]:
    return _checked_sentences(path, _trimmed(block_lines(block)), shape)


def _looks_joined(words: Sequence[str]) -> bool:
    return len(words) > _MANY_STOPS and (len(words) > _LONG_SENTENCE or words.count(".") > _MANY_STOPS)


def _checked_sentences(path: StrPath, lines: Iterator[Line], shape: Shape) -> Iterator[TaggedSentence]:
    has_warned = False
    for sentence in _sentences(path, _rows(path, lines, shape), shape):
        words = sentence.words
        if not has_warned and _looks_joined(words):
            has_warned = True
            cause = f"this sentence has {len(words):,} words; are the blank lines between sentences missing?"
            warnings.warn(f"{path}:{sentence.line}: {cause}", ZspWarning, stacklevel=2)
        yield sentence


def _listed_sentences(path: StrPath, lines: Iterator[Line], shape: Shape) -> Iterator[TaggedSentence]:
    body = (line for line in lines if line[0] > shape.header_line)
    for number, cells in table_rows(path, body, shape.separator, shape.width):
        if not any(map(str.strip, cells)) or _is_header_again(cells, shape):
            continue
        cells += [""] * (shape.width - len(cells))
        words, tags = (
            checked_strings(path, number, listed_items(cells[column]), repr(shape.header[column]))
            for column in (shape.word_column, shape.tag_column)
        )
        if len(words) != len(tags):
            raise InputError(path, number, f"{len(words)} words but {len(tags)} tags")
        yield TaggedSentence(words, tags, number)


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
    number, line = next(lines)
    is_inside, has_begun = False, number > shape.first_row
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
