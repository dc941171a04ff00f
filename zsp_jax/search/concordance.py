"""Matches as text: each in its context for a terminal, as rows of a table, or as JSON lines."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from typing import Any

from zsp_jax.files.json_records import json_line
from zsp_jax.files.spreadsheets import kept_titles, table_header, table_text
from zsp_jax.search.corpus import PROVENANCE, tree_name
from zsp_jax.trees.drawing.layout import columns
from zsp_jax.trees.patterns.pattern import Match
from zsp_jax.trees.phrases import Phrase

_PLACE = ("start", "end", "start_character", "end_character", "confidence")
_OWN_COLUMNS = ("id", "document", "left", "match", "right", "label", *_PLACE)
_COLUMNS_A_WORD = 7  # with its space
_NAME_COLUMNS = 6


def concordance_lines(matches: Iterable[Match], context: int) -> Iterator[str]:
    """Give a line for each match, with `context` words on each side. The matches start in one column."""
    name_width, left_width = _NAME_COLUMNS, context * _COLUMNS_A_WORD
    for match in matches:
        name = tree_name(match.tree)
        name_width = max(name_width, columns(name))
        left, right = _context(match, context)
        while columns(left) > left_width:
            left = f"…{left[-left_width:].lstrip('…')[1:]}"
        named = "".join(f"  {name}={node.text}" for name, node in match.named.items())
        padding = " " * (name_width - columns(name) + left_width - columns(left))
        line = f"{name}{padding}  {left} [{match.text}] {right}".rstrip() + named
        yield " ".join(line.splitlines()) + "\n"


def concordance_table(
    matches: Iterable[Match], names: Sequence[str], context: int, format: str
) -> Iterator[str]:
    """Give a "csv" or "tsv" table. The first match's kept columns, and the named nodes, are columns too."""
    matches = iter(matches)
    first = next(matches, None)
    kept = [field for field in first.tree.fields if field not in PROVENANCE] if first else []
    name_titles = [f"node_{name}" if name in _OWN_COLUMNS else name for name in names]
    field_titles = kept_titles(kept, [*_OWN_COLUMNS, *name_titles])
    titles = ["id", "document", *field_titles, "left", "match", "right", *name_titles, "label", *_PLACE]
    yield table_header(titles, format)
    for match in chain([first], matches) if first else ():
        node, tree = match.node, match.tree
        left, right = _context(match, context)
        origin = [tree_name(tree), tree.document, *map(tree.fields.get, kept)]
        named = [match[name].text if name in match.named else None for name in names]
        place = [node.start, node.end, *(node.offsets or (None, None)), node.confidence]
        yield table_text([[*origin, left, node.text, right, *named, node.label, *place]], format)


def concordance_records(matches: Iterable[Match], context: int) -> Iterator[str]:
    """Give a JSON line for each match."""
    for match in matches:
        tree = match.tree
        left, right = _context(match, context)
        record: dict[str, Any] = {"id": tree.id, "source": tree.source or None, "document": tree.document}
        record |= {**_node_record(match.node), "left": left, "right": right}
        record["named"] = {name: _node_record(node) for name, node in match.named.items()}
        yield json_line(record | {"fields": tree.fields})


def _node_record(node: Phrase) -> dict[str, Any]:
    return node._asdict() | {"tree": node.brackets}


def _context(match: Match, words: int) -> tuple[str, str]:
    start, end = match.node.start, match.node.end
    last = min(end + words, len(match.tree.words))
    return match.tree.text(max(start - words, 0), start), match.tree.text(end, last)
