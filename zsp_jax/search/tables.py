"""Counts and measures as tables, for a terminal or a spreadsheet."""

from collections.abc import Iterator, Sequence
from typing import Any

from zsp_jax.files.json_records import json_line
from zsp_jax.files.spreadsheets import kept_titles, table_header, table_text
from zsp_jax.search.complexity import CONSTRUCTIONS, COUNTS, MEASURES, RATES, RATIOS, Estimate, Statistics
from zsp_jax.search.finding import MatchCounts
from zsp_jax.trees.drawing.layout import columns, printable

_GROUPS_SIDE_BY_SIDE = 4
_UNNAMED = "(none)"  # the group of those trees whose field is empty
_DECIMALS = 4  # in files
_MEANINGS = {
    **{"W": "words", "S": "sentences", "VP": "verb phrases", "C": "clauses", "T": "T-units"},
    **{
        "DC": "dependent clauses",
        "CT": "complex T-units",
        "CP": "coordinate phrases",
        "CN": "complex nominals",
    },
    **{"MLS": "words a sentence", "MLT": "words a T-unit", "MLC": "words a clause"},
}


def count_table(counts: MatchCounts, format: str) -> str:
    """Give a row for each group. As "text", the total comes last, and stands alone if there are no groups."""
    total = counts.total_row()
    if not counts.by and format == "text":
        return f"{counts.total}\n"
    rows: list[list[Any]] = [[counts.total]]
    if counts.by:
        rows = [[*row.pop("group"), *row.values()] for row in counts.rows()]
    titles = [*kept_titles(counts.by, list(total)), *total]
    if format == "text":
        rows = [[_UNNAMED if cell == "" else cell for cell in row] for row in rows]
        rows.append(["total", *[""] * (len(counts.by) - 1), *total.values()])
        return _aligned([titles, *rows], len(counts.by))
    if format == "jsonl":
        return "".join(json_line(dict(zip(titles, row, strict=True))) for row in rows)
    return table_header(titles, format) + table_text(rows, format)


def document_table(statistics: Statistics, format: str) -> Iterator[str]:
    """Give a row for each document as "csv" or "tsv", with its kept columns."""
    fields = list(dict.fromkeys(field for document in statistics.documents for field in document.fields))
    yield table_header(["document", *kept_titles(fields, ["document", *MEASURES]), *MEASURES], format)
    for document in statistics.documents:
        values = [round(value, _DECIMALS) for value in document.measures.values()]
        yield table_text([[document.name, *map(document.fields.get, fields), *values]], format)


def group_table(statistics: Statistics, format: str) -> Iterator[str]:
    """Give a row for each group as "csv" or "tsv", with each measure's mean and the ends of its interval."""
    titles = ["documents", *(f"{name}{end}" for name in MEASURES for end in ("", "_low", "_high"))]
    yield table_header([*kept_titles(statistics.by, titles), *titles], format)
    for group in statistics.groups:
        values = [value and round(value, _DECIMALS) for one in group.measures.values() for value in one]
        yield table_text([[*group.values.values(), group.documents, *values]], format)


def statistics_text(statistics: Statistics) -> Iterator[str]:
    """Give tables to read: the groups' means, and before them the documents if there are no groups."""
    if not statistics.by and len(statistics.documents) > 1:
        for names in ((*COUNTS, *CONSTRUCTIONS), tuple(RATIOS), tuple(RATES)):
            rows = [[one.name, *map(one.measures.get, names)] for one in statistics.documents]
            yield _aligned([["document", *names], *rows], 1) + "\n"
    for first in range(0, len(statistics.groups), _GROUPS_SIDE_BY_SIDE):
        groups = statistics.groups[first : first + _GROUPS_SIDE_BY_SIDE]
        titles = [
            ", ".join(value or _UNNAMED for value in group.values.values()) or "all" for group in groups
        ]
        rows = [[", ".join(statistics.by), *titles], ["documents", *(group.documents for group in groups)]]
        for name in MEASURES:
            title = f"{name} ({_MEANINGS[name]})" if name in _MEANINGS else name
            rows.append([title, *(_estimate_text(name, group.measures[name]) for group in groups)])
        yield _aligned(rows, 1) + "\n"
    if any(group.documents > 1 for group in statistics.groups):
        yield "Each figure is a mean over documents, with its 95% bootstrap interval.\n"
    if any(group.documents == 1 for group in statistics.groups):
        yield "A single document has no interval.\n"


def _estimate_text(name: str, estimate: Estimate) -> str:
    mean, low, high = estimate
    if mean is None:
        return "-"
    is_count = name not in RATIOS and name not in RATES
    if low is None:
        return f"{mean:.{0 if is_count else 2}f}"
    decimals = 1 if is_count else 2
    return f"{mean:.{decimals}f} [{low:.{decimals}f}, {high:.{decimals}f}]"


def _aligned(rows: Sequence[Sequence[Any]], names: int) -> str:
    """The first `names` columns are set to the left, and the figures to the right."""
    cells = [
        [f"{cell:.2f}" if isinstance(cell, float) else printable(str(cell)) for cell in row] for row in rows
    ]
    widths = [max(map(columns, column)) for column in zip(*cells, strict=True)]
    lines = []
    for row in cells:
        gaps = [" " * (width - columns(cell)) for cell, width in zip(row, widths, strict=True)]
        padded = [
            cell + gap if at < names else gap + cell
            for at, (cell, gap) in enumerate(zip(row, gaps, strict=True))
        ]
        lines.append("  ".join(padded) + "\n")
    return "".join(lines)
