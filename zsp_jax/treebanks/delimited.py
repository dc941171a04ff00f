"""CSV, TSV and their kin, for text and for tagged words alike: the separator, the header and the rows."""

import ast
import csv
import json
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.limits import MAX_LINE_CHARACTERS
from zsp_jax.files.reading import Line, StrPath

TITLE_ROWS = 20  # that may stand above a header

# In "Stop," he said, text follows the closing quotation mark, which no spreadsheet would write.
_UNQUOTED_SPEECH = re.compile(r'(^|\t)"(?:[^"\t]|"")*+"(?! *(\t|$))')
_ITEM = r"""(?:'(?:[^'\\\n]|\\.)*+'|"(?:[^"\\\n]|\\.)*+"|-?\d++)"""
_LIST = re.compile(rf"\s*+\[\s*+(?:{_ITEM}(?:\s*+,\s*+|\s++|(?=\])))*+\]\s*+")
_LIST_ITEM = re.compile(_ITEM)


class Header(NamedTuple):
    """A table's row of names. All above it is a title."""

    line: int
    separator: str
    names: list[str]


def find_header(
    opening: Sequence[Line], separators: str, is_header: Callable[[Header], bool]
) -> Header | None:
    """Find the first of a table's opening rows that `is_header` accepts, under any of the separators."""
    for number, text in opening[:TITLE_ROWS]:
        readings = [Header(number, separator, split_cells(text, separator)) for separator in separators]
        for header in [reading for reading in readings if len(reading.names) > 1] or readings[:1]:
            if is_header(header):
                return header
    return None


def find_separator(opening: Sequence[Line], separators: str) -> str | None:
    """Find the separator that divides most rows alike, for a table whose header does not show it."""
    texts = [text for _, text in opening]
    if "\t" in texts[0] or sum("\t" in text for text in texts) > len(texts) / 2:
        return "\t"
    best, most = None, (0.5, 0)
    for separator in separators:
        widths = row_widths(texts, separator)
        width = max(set(widths), key=lambda width: (widths.count(width), width), default=0)
        if width > 1 and (agreement := (widths.count(width) / len(widths), width)) > most:
            best, most = separator, agreement
    return best


def row_widths(texts: Iterable[str], separator: str) -> list[int]:
    """Count the cells of each row. A quoted cell may span lines."""
    try:
        return [len(cells) for cells in csv.reader(texts, delimiter=separator, skipinitialspace=True)]
    except csv.Error:
        return []


def split_cells(line: str, separator: str) -> list[str]:
    """Divide one line into its cells, without their quotation marks."""
    if separator == " ":  # not str.split(), which would also split a word at a no-break space
        return [cell for cell in line.replace("\t", " ").split(" ") if cell]
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:  # a cell past the library's limit; the line is then refused for its width
        return [line]


def table_rows(
    path: StrPath, lines: Iterable[Line], separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Stream each row's first line and cells. A quoted cell may span lines."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    is_tsv = separator == "\t"
    lines = iter(lines)
    for number, line in lines:
        if '"' not in line or (is_tsv and _UNQUOTED_SPEECH.search(line)):
            yield number, line.split(separator)
            continue
        texts = chain([line + "\n"], (text + "\n" for _, text in lines))
        try:
            cells = next(csv.reader(texts, delimiter=separator, skipinitialspace=True, strict=True))
        except csv.Error as error:
            raise InputError(
                path, number, f"a quotation mark in this row is not closed, or not doubled ({error})"
            ) from None
        if is_tsv and any("\n" in cell and cell.count("\t") >= width - 1 > 0 for cell in cells):
            raise InputError(path, number, "a quotation mark in this row is not closed before the next row")
        yield number, cells


def listed_items(cell: str) -> list[Any] | None:
    """Read a list as pandas, NumPy or JSON write one into a cell. None if the cell holds no such list."""
    if not _LIST.fullmatch(cell):
        return None
    try:
        items = [_item(text) for text in _LIST_ITEM.findall(cell)]
        "".join(map(str, items)).encode()  # an escape can spell half a surrogate pair
    except (ValueError, SyntaxError):
        return None
    return items


def _item(text: str) -> Any:
    if text[0] not in "'\"":
        return int(text)
    if "\\" not in text:
        return text[1:-1]
    return json.loads(text) if text[0] == '"' and "\\x" not in text else ast.literal_eval(text)
