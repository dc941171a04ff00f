"""The rows of CSV, TSV, Parquet and JSON files: each one's text or words, its id and its kept columns."""

import math
import os
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

from zsp_jax.errors import InputError
from zsp_jax.files.json_records import read_json_records
from zsp_jax.files.reading import Line, StrPath, open_bytes, peek_lines
from zsp_jax.treebanks.delimited import (
    TITLE_ROWS,
    Header,
    find_header,
    find_separator,
    listed_items,
    split_cells,
    table_rows,
)

SEPARATORS = "\t,;|"

_TEXT_NAMES = ("text", "sentence")
_WORD_NAMES = ("words", "tokens")  # only of lists of strings: such a column may also hold counts or ids
_DOCUMENT_NAMES = ("document", "document_id", "doc_id")
_LONGEST_NAME = 200  # characters; a longer "document" is the document itself
_OPENING_RECORDS = 1_000  # in which a kept field must occur
_PARQUET_BATCH = 1_024


class Row(NamedTuple):
    """One row of a table or record of JSON, with its text.

    `line` is a Parquet row's number. `id` and `document` are None if the file gives none.
    """

    line: int
    id: Any
    content: Any
    required_spans: Any = None
    column: str = "text"
    document: int | str | None = None
    fields: Mapping[str, Any] | None = None

    @property
    def is_named_as_words(self) -> bool:
        """Tell whether the content comes from a column called `words` or `tokens`."""
        return _named([self.column], _WORD_NAMES) is not None


class Columns(NamedTuple):
    """The names that the user chose, if any. In CSV and TSV they may also be numbers from 1."""

    text: str | None = None
    id: str | None = None
    keep: tuple[str, ...] = ()


def read_delimited(path: StrPath, lines: Iterable[Line], columns: Columns) -> Iterator[Row]:
    """Read CSV and TSV alike: the header shows the separator, and whatever stands above it is a title."""
    opening, lines = peek_lines(lines, 2 * TITLE_ROWS)
    filled = [line for line in opening if line[1].strip(SEPARATORS + " ")]
    if not filled:
        return
    header = named_header(filled, columns) or _unnamed_header(filled, columns)
    names = header.names
    columns = columns._replace(text=_by_number(names, columns.text), id=_by_number(names, columns.id))
    text_name = _text_name(path, header.line, names, _wanted(columns) + _WORD_NAMES * (columns.text is None))
    others = [_id_name(path, header.line, names, columns), _named(names, _DOCUMENT_NAMES)]
    text_at, id_at, document_at = (
        None if name is None else names.index(name) for name in [text_name, *others]
    )
    assert text_at is not None
    kept = {
        wanted: names.index(name)
        for wanted, name in kept_names(path, header.line, names, columns.keep).items()
    }
    holds_lists = None
    body = (line for line in lines if line[0] > header.line)
    for number, cells in table_rows(path, body, header.separator, len(names)):
        if not any(map(str.strip, cells)) or (header.line and cells == names):
            continue
        if any(map(str.strip, cells[len(names) :])) or len(cells) <= max(text_at, id_at or 0):
            cause = f"this row has {len(cells)} cells, but the table has {len(names)} columns"
            advice = f"a cell with {header.separator!r} or a line break needs quotes"
            raise InputError(path, number, f"{cause}; {advice}")
        cells += [""] * (len(names) - len(cells))
        content: Any = cells[text_at]
        if holds_lists is None and content.strip():
            holds_lists = _is_list_column(path, number, text_name, content, names, columns)
        if holds_lists and content.strip() and (content := listed_items(content)) is None:
            raise InputError(path, number, f"the other cells of {text_name!r} are lists, but this one is not")
        name = None if id_at is None else cells[id_at].strip() or None
        document = None if document_at in (None, text_at) else _document_name(cells[document_at or 0].strip())
        fields = {wanted: cells[at].strip() for wanted, at in kept.items()}
        yield Row(number, name, content, None, text_name, document, fields)


def named_header(opening: Sequence[Line], columns: Columns) -> Header | None:
    """Find the row that names the text's column. A row of data may hold that name by chance."""

    def is_header(header: Header) -> bool:
        name = _named(header.names, _wanted(columns) + _WORD_NAMES * (columns.text is None))
        if name is None:
            return False
        rows = [(number, split_cells(text, header.separator)) for number, text in opening]
        above = [cells for number, cells in rows if number < header.line and len(cells) == len(header.names)]
        below = [cells for number, cells in rows if number > header.line and len(cells) == len(header.names)]
        if name.strip().isdecimal():  # as 2020 is a name only above text
            texts = [cells[header.names.index(name)] for cells in below]
            return any(character.isalpha() for text in texts for character in text)
        return not any(_are_numbered_alike(cells, header.names) for cells in above)

    return find_header(opening, SEPARATORS, is_header)


def read_json(path: StrPath, lines: Iterable[Line], columns: Columns) -> Iterator[Row]:
    """Read JSON lines, or an array. A kept field that only some records have is None in the others."""
    records = read_json_records(path, lines)
    if columns.keep:
        opening = list(islice(records, _OPENING_RECORDS))
        names = dict.fromkeys(name for _, record in opening if isinstance(record, dict) for name in record)
        if opening:
            kept_names(path, opening[0][0], list(names), columns.keep)
        records = chain(opening, records)
    for number, record in records:
        if not isinstance(record, dict | str):
            raise InputError(path, number, 'expected an object with "words", "tokens" or "text"')
        yield record_row(path, number, {"text": record} if isinstance(record, str) else record, columns)


def record_row(path: StrPath, number: int, record: Mapping[str, Any], columns: Columns) -> Row:
    """Pick the words or the text, the id and the kept fields out of a JSON record."""
    names = tuple(record)
    text_names, id_name, document_name = _record_names(names, columns)
    text_name = _filled_name(record, text_names) if columns.text is None else None
    if text_name is None:
        text_name = _text_name(path, number, names, _WORD_NAMES * (columns.text is None) + _wanted(columns))
        if columns.text is None and text_name in _WORD_NAMES and isinstance(record[text_name], str):
            cause = f'"{text_name}" must be a list of strings; a string goes in "text"'
            raise InputError(path, number, cause)
    if id_name is None and columns.id is not None:
        _id_name(path, number, names, columns)  # refuses
    document = (
        None if document_name in (None, text_name) else _document_name(_plain(record[document_name or ""]))
    )
    fields = {wanted: _plain(record.get(_named(names, [wanted]) or "")) for wanted in columns.keep}
    row_id = _plain(record[id_name]) if id_name else None
    if isinstance(row_id, float) and row_id.is_integer():  # pandas saves a column with gaps as floats
        row_id = int(row_id)
    spans = record.get("required_spans")
    return Row(number, row_id, record[text_name], spans, text_name, document, fields)


def read_parquet(path: StrPath, columns: Columns) -> Iterator[Row]:
    """Read the columns that are needed. A folder such as `year=2020` on the file's path is a column too."""
    import pyarrow
    import pyarrow.parquet

    folders = [part.partition("=") for part in Path(os.fspath(path)).parent.parts]
    partitions = {name: unquote(value) for name, is_partition, value in folders if is_partition}
    with open_bytes(path) as stream:
        if not stream.seekable():
            raise InputError(path, None, "Parquet is read from its end, so it must be a file and not a pipe")
        try:
            table = pyarrow.parquet.ParquetFile(stream)
            stored = table.schema_arrow.names
            names = [*stored, *(name for name in partitions if name not in stored)]
            text_names = _wanted(columns) + _WORD_NAMES * (columns.text is None)
            _text_name(path, None, names, text_names)
            needed = {_named(names, [name]) for name in (*text_names, *_DOCUMENT_NAMES, "required_spans")}
            needed |= {
                _id_name(path, None, names, columns),
                *kept_names(path, None, names, columns.keep).values(),
            }
            batches = table.iter_batches(_PARQUET_BATCH, columns=[name for name in stored if name in needed])
            for number, record in enumerate(chain.from_iterable(batch.to_pylist() for batch in batches), 1):
                yield record_row(path, number, partitions | record, columns)
        except (pyarrow.ArrowException, OSError, ValueError) as error:
            raise InputError(path, None, f"this is not Parquet, or it is damaged ({error})") from None


def kept_names(path: StrPath, line: int | None, names: Sequence[str], keep: Sequence[str]) -> dict[str, str]:
    """Match each name in `keep` with the file's own spelling of it, and refuse one that the file lacks."""
    found = {}
    for wanted in keep:
        name = _named(names, [wanted])
        if name is None:
            raise InputError(
                path, line, f"there is no column or field {wanted!r} to keep among {_listed(names)}"
            )
        found[wanted] = name
    return found


@lru_cache(maxsize=256)
def _record_names(
    names: tuple[str, ...], columns: Columns
) -> tuple[list[tuple[str, bool]], str | None, str | None]:
    """The fields that may hold the content, each with whether it is for words; the id's; the document's."""
    found = [(_named(names, [name]), name in _WORD_NAMES) for name in _WORD_NAMES + _TEXT_NAMES]
    contents = [(name, is_for_words) for name, is_for_words in found if name is not None]
    return contents, _named(names, [columns.id or "id"]), _named(names, _DOCUMENT_NAMES)


def _filled_name(record: Mapping[str, Any], contents: list[tuple[str, bool]]) -> str | None:
    """Tools that save a table write null for a field that only other rows have."""
    for name, is_for_words in contents:
        if _is_list_of_strings(record[name]) if is_for_words else isinstance(record[name], (str, list)):
            return name
    return None


def _unnamed_header(opening: Sequence[Line], columns: Columns) -> Header:
    """The likeliest header, for a message to list or for numbers to count in. Without one, its line is 0."""
    separator = find_separator(opening, SEPARATORS) or "\t"
    rows = [Header(number, separator, split_cells(text, separator)) for number, text in opening]
    if not (columns.text and columns.text.isdecimal()):
        return next((row for row in rows if len(set(row.names) - {""}) > 1), rows[0])
    header = find_header(opening, separator, lambda row: bool(_named(row.names, ("id", *_TEXT_NAMES))))
    is_below_data = header and any(
        _are_numbered_alike(row.names, header.names) for row in rows[: rows.index(header)]
    )
    if header and len(header.names) > 1 and not is_below_data:
        return header
    # A name above a column of numbers also shows a header.
    cells = zip(*(row.names for row in rows[:4]), strict=False) if len(rows) > 1 else ()
    if any(first.isalpha() and all(map(str.isdecimal, rest)) for first, *rest in cells):
        return rows[0]
    return Header(0, separator, [str(at + 1) for at in range(len(rows[0].names))])


def _are_numbered_alike(first: Sequence[str], second: Sequence[str]) -> bool:
    return any(
        one.strip().isdecimal() and other.strip().isdecimal()
        for one, other in zip(first, second, strict=False)
    )


def _by_number(names: Sequence[str], wanted: str | None) -> str | None:
    """A name wins over a position."""
    if wanted and wanted.isdecimal() and not _named(names, [wanted]) and 1 <= int(wanted) <= len(names):
        return names[int(wanted) - 1]
    return wanted


def _is_list_column(
    path: StrPath, line: int, name: str, cell: str, names: Sequence[str], columns: Columns
) -> bool:
    items = listed_items(cell)
    if items is None and columns.text is None and not _named([name], _TEXT_NAMES):
        _text_name(path, line, names, _TEXT_NAMES)  # refuses: `tokens` is a count, and there is no text
    return items is not None and (bool(_named([name], _WORD_NAMES)) or _is_list_of_strings(items))


def _is_list_of_strings(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], str)


def _document_name(value: Any) -> int | str | None:
    return (
        value
        if isinstance(value, int) or (isinstance(value, str) and 0 < len(value) <= _LONGEST_NAME)
        else None
    )


def _plain(value: Any) -> Any:
    """A value that JSON can hold. Parquet also has dates, decimals and UUIDs."""
    if value is None or isinstance(value, str | int):
        return value
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(name): _plain(item) for name, item in value.items()}
    if isinstance(value, bytes):
        if value.isascii() and value.decode().isprintable():
            return value.decode()
        return str(uuid.UUID(bytes=value)) if len(value) == 16 else value.hex()
    if isinstance(value, Decimal) and value.as_tuple().exponent == 0:
        return int(value)
    return value.isoformat() if hasattr(value, "isoformat") else str(value)


def _wanted(columns: Columns) -> tuple[str, ...]:
    return _TEXT_NAMES if columns.text is None else (columns.text,)


def _text_name(path: StrPath, line: int | None, names: Sequence[str], wanted_names: Sequence[str]) -> str:
    name = _named(names, wanted_names)
    if name is None:
        wanted = " or ".join(f'"{name}"' for name in wanted_names)
        advice = "name the text's with --column, or read the file as prose with --input text"
        raise InputError(
            path, line or None, f"no column or field is called {wanted} among {_listed(names)}; {advice}"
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
