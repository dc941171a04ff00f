"""The rows of CSV, TSV, Parquet and JSON files: each one's text or words, and its id."""

import csv
import re
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.json_records import read_json_records
from zsp_jax.files.limits import MAX_LINE_CHARACTERS
from zsp_jax.files.reading import Line, StrPath, open_bytes, peek_lines

_TEXT_NAMES = ("text", "sentence")
_WORD_NAMES = ("words", "tokens")  # of lists, which CSV cannot hold: there, such a column is a count
_SEPARATORS = "\t,;|"
_TITLE_ROWS = 20  # that may stand above a header
_PARQUET_BATCH = 1_024
# In "Stop," he said, text follows the closing quotation mark, which no spreadsheet would write.
_UNQUOTED_SPEECH = re.compile(r'(^|\t)"(?:[^"\t]|"")*+"(?! *(\t|$))')


class Row(NamedTuple):
    """`line` is a Parquet row's number. `id` is None if the file gives none."""

    line: int
    id: Any
    content: Any
    required_spans: Any = None
    column: str = "text"

    @property
    def is_named_as_words(self) -> bool:
        return _named([self.column], _WORD_NAMES) is not None


class Columns(NamedTuple):
    """The names that the user chose, if any. In CSV and TSV without a header they are numbers from 1."""

    text: str | None = None
    id: str | None = None


def read_delimited(path: StrPath, lines: Iterable[Line], columns: Columns) -> Iterator[Row]:
    """CSV and TSV alike: the header shows the separator, and whatever stands above it is a title."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    opening, lines = peek_lines(lines, _TITLE_ROWS)
    filled = [line for line in opening if line[1].strip()]
    if not filled:
        return
    header_line, separator, names = _find_header(path, filled, columns)
    text_at = names.index(_text_name(path, header_line, names, _wanted(columns)))
    id_name = _id_name(path, header_line, names, columns)
    id_at = None if id_name is None else names.index(id_name)
    body = (line for line in lines if line[0] > header_line)
    for number, cells in _records(path, body, separator, len(names)):
        if not any(map(str.strip, cells)) or (header_line and cells == names):
            continue
        if any(map(str.strip, cells[len(names) :])) or len(cells) <= max(text_at, id_at or 0):
            cause = f"this row has {len(cells)} cells, but the table has {len(names)} columns"
            raise InputError(path, number, f"{cause}; a cell with {separator!r} or a line break needs quotes")
        yield Row(number, None if id_at is None else cells[id_at].strip() or None, cells[text_at])


def read_json(path: StrPath, lines: Iterable[Line], columns: Columns) -> Iterator[Row]:
    wanted = _wanted(columns, has_lists=True)
    for number, record in read_json_records(path, lines):
        if isinstance(record, str):
            yield Row(number, None, record)
            continue
        if not isinstance(record, dict):
            raise InputError(path, number, 'expected an object with "words", "tokens" or "text"')
        # Tools that save a table write null for a field that only other rows have.
        names = list(record)
        filled = [name for name in names if isinstance(record[name], str | list)]
        text_name = _named(filled, wanted) or _text_name(path, number, names, wanted)
        id_name = _id_name(path, number, names, columns)
        if columns.text is None and text_name in ("words", "tokens") and isinstance(record[text_name], str):
            raise InputError(
                path, number, f'"{text_name}" must be a list of strings; a string goes in "text"'
            )
        spans = record.get("required_spans")
        yield Row(number, id_name and record[id_name], record[text_name], spans, text_name)


def read_parquet(path: StrPath, columns: Columns) -> Iterator[Row]:
    import pyarrow
    import pyarrow.parquet

    with open_bytes(path) as stream:
        if not stream.seekable():
            raise InputError(path, None, "Parquet is read from its end, so it must be a file and not a pipe")
        try:
            table = pyarrow.parquet.ParquetFile(stream)
            names = table.schema_arrow.names
            has_lists = any(
                "list" in str(field.type) for field in table.schema_arrow if field.name in _WORD_NAMES
            )
            text_name = _text_name(path, None, names, _wanted(columns, has_lists))
            id_name = _id_name(path, None, names, columns)
            wanted = [name for name in names if name in (text_name, id_name, "required_spans")]
            batches = table.iter_batches(_PARQUET_BATCH, columns=wanted)
            for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                spans = record.get("required_spans")
                yield Row(number, record.get(id_name), record[text_name], spans, text_name)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise InputError(path, None, f"this is not Parquet, or it is damaged ({error})") from None


def _find_header(path: StrPath, opening: list[Line], columns: Columns) -> tuple[int, str, list[str]]:
    """The header's line, the separator and the names. Without a header, 0 and the columns' numbers."""
    candidates = []
    for number, text in opening:
        separator = max(_SEPARATORS, key=lambda separator: len(_split(text, separator)))
        candidates.append((number, separator, _split(text, separator)))
    if columns.text and columns.text.isdecimal():
        separator = "\t" if "\t" in opening[0][1] else candidates[0][1]
        return 0, separator, [str(at + 1) for at in range(len(_split(opening[0][1], separator)))]
    for number, separator, cells in candidates:
        if _named(cells, _wanted(columns)):
            _warn_of_rows_above(path, [text for line, text in opening if line < number], separator, cells)
            return number, separator, cells
    # No row has the name, so the likeliest header is returned for the message to list.
    return next((found for found in candidates if len(set(found[2]) - {""}) > 1), candidates[0])


def _warn_of_rows_above(path: StrPath, above: list[str], separator: str, header: list[str]) -> None:
    """A title fills fewer cells than the header. In a file without one, a row may say "text" by chance."""
    for text in above:
        if sum(map(bool, _split(text, separator))) >= sum(map(bool, header)):
            cause = f"{text[:40]!r} stands above the header and is not read"
            warnings.warn(
                f"{path}: {cause}; without a header, give --column a number", ZspWarning, stacklevel=1
            )
            return


def _split(text: str, separator: str) -> list[str]:
    try:
        return next(csv.reader([text], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        return [text]


def _records(
    path: StrPath, lines: Iterator[Line], separator: str, width: int
) -> Iterator[tuple[int, list[str]]]:
    """Each row's first line and cells. A quoted cell may span lines."""
    for number, line in lines:
        is_tsv = separator == "\t"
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


def _wanted(columns: Columns, has_lists: bool = False) -> Sequence[str]:
    if columns.text is not None:
        return [columns.text]
    return _WORD_NAMES + _TEXT_NAMES if has_lists else _TEXT_NAMES


def _text_name(path: StrPath, line: int | None, names: Sequence[str], wanted_names: Sequence[str]) -> str:
    name = _named(names, wanted_names)
    if name is None:
        wanted = " or ".join(f'"{name}"' for name in wanted_names)
        advice = "name the text's with --column, or see --input for other kinds of file"
        raise InputError(
            path, line, f"no column or field is called {wanted} among {_listed(names)}; {advice}"
        )
    if names.count(name) > 1:
        raise InputError(path, line, f"two columns are called {name!r}; rename one")
    return name


def _id_name(path: StrPath, line: int | None, names: Sequence[str], columns: Columns) -> str | None:
    name = _named(names, [columns.id or "id"])
    if name is None and columns.id is not None:
        raise InputError(path, line, f"--id-column {columns.id!r} is none of {_listed(names)}")
    return name


def _named(names: Sequence[str], wanted: Sequence[str]) -> str | None:
    """The first wanted name that is there, as it is spelt there. An exact match goes before a loose one."""
    for name in wanted:
        if name in names:
            return name
        for found in names:
            if found.strip().casefold() == name.strip().casefold():
                return found
    return None


def _listed(names: Sequence[str]) -> str:
    return ", ".join(repr(name[:30]) for name in names[:20]) or "no names"
