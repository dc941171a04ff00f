"""Write tables: CSV in which users' text stays text for a spreadsheet, and TSV for the shell."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from typing import Any

_TAB_OR_BREAK = re.compile(r"[\t\r\n]")
_FORMULA = re.compile(r"\s*[=+@\-＝＋＠－]")


def table_header(columns: Sequence[str], format: str) -> str:
    """Give the first line of a "csv" or "tsv" table. Excel needs the byte order mark to read CSV as UTF-8."""
    return "\ufeff" * (format == "csv") + table_text([columns], format)


def kept_titles(fields: Sequence[str], taken: Sequence[str]) -> list[str]:
    """Name the columns of users' own fields, so that none has the name of one of ours."""
    return [f"kept_{field}" if field in taken else field for field in fields]


def table_text(rows: Iterable[Sequence[Any]], format: str) -> str:
    """Give rows as the lines of a "csv" or "tsv" table. None is an empty cell."""
    return "".join(map(_comma_separated if format == "csv" else _tab_separated, rows))


def _tab_separated(row: Sequence[Any]) -> str:
    """There is no quoting, so that `cut` gives the text as it is."""
    return "\t".join("" if cell is None else _TAB_OR_BREAK.sub(" ", str(cell)) for cell in row) + "\n"


def _comma_separated(row: Sequence[Any]) -> str:
    line = io.StringIO()
    # The writer quotes a cell for a carriage return only if that is part of its own line ending.
    csv.writer(line, lineterminator="\r\n").writerow(map(_as_text, row))
    return line.getvalue().removesuffix("\r\n") + "\n"


def _as_text(cell: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell
