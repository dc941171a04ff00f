"""Work out from a column file's first rows how its lines divide, and which cells hold words and tags."""

import csv
import re
import warnings
from collections import Counter
from dataclasses import dataclass, replace
from itertools import pairwise

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.tagged.layout import (
    ALL_TAG_NAMES,
    ANY_TAG_NAMES,
    TAG_NAMES_BY_TASK,
    WORD_NAMES,
    Layout,
)
from zsp_jax.treebanks.tagsets import PENN_TAGS, UNIVERSAL_TAGS

SEPARATORS = {"\t": "tabs", ",": "commas", ";": "semicolons", " ": "spaces"}

_SENTENCE_NAMES = ("sentence_id", "sent_id", "sentence_#", "sentence", "sent")
_TITLE_ROWS = 10  # that may stand above a header
_MOST = 0.75  # of the first cells are numbers, in a file whose rows are numbered
_ENTITY_LABEL = re.compile(r"O|[BIESLU]-(.+)")
_QUOTED = re.compile(r'"((?:[^"]|"")++)"')
_NEEDS_QUOTES = re.compile(r'[",;]')
_ROWS_FOR_A_PATTERN = 20


@dataclass(frozen=True)
class Shape:
    """Columns count from 0 here. `header_line` is 0 if there is none; all above it is a title."""

    separator: str
    width: int = 0
    word_column: int = 0
    tag_column: int = 0
    sentence_column: int | None = None
    header: tuple[str, ...] = ()
    header_line: int = 0
    first_row: int = 0  # the first line that is neither blank nor a comment
    is_numbered: bool = False
    numbers_restart: bool = False  # with each sentence, so that they show where one ends
    unquotes: bool = False
    unquotes_all: bool = False

    @property
    def blank_lines_divide(self) -> bool:
        """Whether blank lines, and nothing else, say where sentences end."""
        return self.sentence_column is None and not self.numbers_restart

    def cells(self, line: str) -> list[str]:
        if self.separator == " ":  # not str.split(), which would also split a word at a no-break space
            return [cell for cell in line.replace("\t", " ").split(" ") if cell]
        if self.separator != "\t":
            return _csv_cells(line, self.separator)
        cells = line.split("\t")
        return [self._unquote(cell) for cell in cells] if self.unquotes and '"' in line else cells

    def _unquote(self, cell: str) -> str:
        """Spreadsheets quote every cell, or those that hold certain marks. Any other "word" is as it is."""
        quoted = _QUOTED.fullmatch(cell)
        if quoted and (self.unquotes_all or _NEEDS_QUOTES.search(quoted[1])):
            return quoted[1].replace('""', '"')
        return cell


def find_shape(path: StrPath, opening: list[Line], layout: Layout, tags: bool, task: str | None) -> Shape:
    """`opening` are the first lines that are neither blank nor comments."""
    shape = _find_header(opening) or Shape(_separator(path, opening))
    lines = [line for line in opening if line[0] > shape.header_line]
    shape = _with_quoting(shape, [text for _, text in lines], layout)
    rows = [cells for _, text in lines if any(cells := shape.cells(text))]
    first_line = shape.header_line or opening[0][0]
    widths = Counter(map(len, rows))
    width = len(shape.header) or max(widths, key=widths.__getitem__, default=0)
    rows = [row for row in rows if len(row) == width]
    shape = replace(shape, width=width, first_row=opening[0][0])
    if not shape.header and width > 1:
        shape = _with_numbering(shape, [row_number(row[0]) for row in rows])

    word = layout.word_column or _named(shape.header, WORD_NAMES) or (2 if shape.is_numbered else 1)
    tag = (layout.tag_column or _default_tag_column(shape, rows, task)) if tags else word
    if max(word, tag) > width:
        raise InputError(
            path, first_line, f"column {max(word, tag)} was asked for, but there are only {width}"
        )
    if tags and word == tag:
        cause = f"column {word} would be both word and tag; separate columns by tabs or spaces"
        raise InputError(path, first_line, f"{cause}, or choose them with --word-column and --tag-column")
    if not shape.header and not layout.word_column:
        _check_words(
            path, first_line, word, [row[word - 1] for row in rows], [row[-1] for row in rows], width
        )
    if not shape.header and tags and len(rows) >= _ROWS_FOR_A_PATTERN:
        _warn_of_header(path, first_line, [row[tag - 1] for row in rows])
    sentence = _named(shape.header, _SENTENCE_NAMES)
    return replace(shape, word_column=word - 1, tag_column=tag - 1, sentence_column=sentence and sentence - 1)


def row_number(cell: str) -> int | None:
    """As editors and spreadsheets write one: 3, 3.0, or 7-3 for the third word of the seventh sentence."""
    try:
        number = float(cell.rpartition("-")[2])
    except ValueError:
        return None
    return int(number) if number.is_integer() else None


def column_names(cells: list[str]) -> tuple[str, ...]:
    return tuple(re.sub(r"[ -]", "_", cell.strip().strip('"').casefold()) for cell in cells)


def _find_header(opening: list[Line]) -> Shape | None:
    """A row that names both a column of words and one of tags."""
    for number, text in opening[:_TITLE_ROWS]:
        for separator in SEPARATORS:
            names = column_names(Shape(separator).cells(text))
            # "text POS" and "word LABEL" can be rows of a file, so only a first row may have that form.
            may_be_a_row = len(names) < 4 and number > opening[0][0] and text.split()[-1].isupper()
            if _named(names, WORD_NAMES) and ALL_TAG_NAMES.intersection(names) and not may_be_a_row:
                return Shape(separator, header=names, header_line=number)
    return None


def _separator(path: StrPath, opening: list[Line]) -> str:
    texts = [text for _, text in opening]
    if "\t" in texts[0] or sum("\t" in text for text in texts) > len(texts) / 2:
        return "\t"
    if plain_suffix(path) == ".csv":
        for separator in ",;":
            if all(separator in text for text in texts):
                return separator
    return " "


def _csv_cells(line: str, separator: str) -> list[str]:
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell past the library's limit; the line is then refused for its width
        return [line]
    while cells and not cells[-1].strip():
        cells.pop()
    return cells


def _with_quoting(shape: Shape, texts: list[str], layout: Layout) -> Shape:
    if shape.separator != "\t" or layout.quoting == "none" or not texts:
        return shape
    if layout.quoting == "spreadsheet":
        return replace(shape, unquotes=True, unquotes_all=True)
    cells = "\t".join(texts).split("\t")
    if any('"' in cell and not _QUOTED.fullmatch(cell) for cell in cells):
        return shape  # a spreadsheet would have quoted this one
    return replace(shape, unquotes=True, unquotes_all=all('"' in text for text in texts))


def _with_numbering(shape: Shape, numbers: list[int | None]) -> Shape:
    """Note whether the first column counts the rows, and whether it starts again with each sentence."""
    known = [number for number in numbers if number is not None]
    steps = sum(after == before + 1 for before, after in pairwise(known))
    if len(known) < _MOST * len(numbers) or not steps or steps < len(numbers) // 3:
        return shape
    return replace(shape, is_numbered=True, numbers_restart=known.count(1) > 1)


def _check_words(
    path: StrPath, line: int, column: int, words: list[str], last: list[str], width: int
) -> None:
    """Refuse a column that holds a document's name, or the tags, where the words were expected."""
    if width > 3 and len(words) >= _ROWS_FOR_A_PATTERN and len(set(words)) == 1:
        cause = f"column {column} is {words[0]!r} on every line; choose the words with --word-column"
        raise InputError(path, line, cause)
    are_tags = len(words) > 2 and all(map(_is_known_tag, words)) and any(map(str.isupper, words))
    if are_tags and sum(map(_is_known_tag, last)) < len(last) / 2:
        cause = f"column {column} holds tags, not words; choose the two with --word-column and --tag-column"
        raise InputError(path, line, cause)


def _is_known_tag(cell: str) -> bool:
    return cell in PENN_TAGS or cell in UNIVERSAL_TAGS or bool(_ENTITY_LABEL.fullmatch(cell))


def _default_tag_column(shape: Shape, rows: list[list[str]], task: str | None) -> int:
    if shape.header:
        wanted = (*TAG_NAMES_BY_TASK.get(task or "", ()), *ANY_TAG_NAMES)
        last_of_tags = max(at for at, name in enumerate(shape.header, 1) if name in ALL_TAG_NAMES)
        return _named(shape.header, wanted) or last_of_tags
    if shape.is_numbered and shape.width == 4:
        outer, inner = _entity_types(rows, 2), _entity_types(rows, 3)
        if outer and inner is not None and (not inner or inner & outer):
            return 3  # GermEval's last column has only the entities inside other entities
    return shape.width


def _entity_types(rows: list[list[str]], column: int) -> set[str] | None:
    types = set()
    for row in rows:
        if not (label := _ENTITY_LABEL.fullmatch(row[column])):
            return None
        types.add(label[1])
    return types - {None}


def _named(header: tuple[str, ...], names: tuple[str, ...]) -> int | None:
    return next((header.index(name) + 1 for name in names if name in header), None)


def _warn_of_header(path: StrPath, line: int, tags: list[str]) -> None:
    """A header in another language has names that we do not know."""
    if tags[0] != tags[0].upper() and all(tag == tag.upper() for tag in tags[1:]):
        message = f"{path}:{line}: {tags[0]!r} is read as a tag; if this line is a header, begin it with '# '"
        warnings.warn(message, ZspWarning, stacklevel=2)
