"""Open one input: tell its kind and its language, and pair its lines, rows or passages with a splitter."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.limits import MAX_DOCUMENT_CHARACTERS, MAX_LINE_CHARACTERS
from zsp_jax.files.reading import Line, open_bytes, peek_lines, read_lines
from zsp_jax.files.settings import check_choice
from zsp_jax.text.annotated import conll_sentences, conllu_words, tree_sentences
from zsp_jax.text.edits import EditedText
from zsp_jax.text.kinds import (
    KINDS,
    LINE_KINDS,
    OPENING_LINES,
    TABLE_KINDS,
    Kind,
    holds_tagged_words,
    kind_by_content,
    kind_by_name,
)
from zsp_jax.text.languages import Language, choose_language, language_code
from zsp_jax.text.markup.inline import markup_edits
from zsp_jax.text.markup.markdown import markdown_passages
from zsp_jax.text.markup.pages import page_passages
from zsp_jax.text.markup.passage import Passage
from zsp_jax.text.markup.subtitles import subtitle_passages
from zsp_jax.text.markup.wiki import wiki_passages
from zsp_jax.text.splitter import CELL_KINDS, CellKind, Sentence, Splitter
from zsp_jax.text.tables import Columns, Row, read_delimited, read_json, read_parquet

_LINES_NAMED = 5
_SAMPLE = 1_000  # characters of each opening line, row or passage


@dataclass(frozen=True)
class TextOptions:
    """How to read text. The fields are the arguments of `read_sentences`, but for the last.

    A corpus needs no ids, and refuses a source without text itself. It does need offsets, even in pages and
    subtitles, where they show only which words had a space before them.
    """

    kind: Kind | None = None
    encoding: str | None = None
    language: str | None = None
    column: str | None = None
    cells: CellKind | None = None
    id_column: str | None = None
    keep: tuple[str, ...] = ()
    default_language: str | None = None
    dialect: Mapping[str, Any] = field(default_factory=dict)
    for_corpus: bool = False

    def __post_init__(self) -> None:
        check_choice("kind", self.kind or "text", KINDS)
        check_choice("cells", self.cells or "text", CELL_KINDS)
        language_code(self.language)

    @property
    def columns(self) -> Columns:
        """Give the names that choose a table's columns."""
        return Columns(self.column, self.id_column, self.keep)


class OpenedInput(NamedTuple):
    """An open input: its items, and the function that splits them into sentences.

    `items` are lines, rows, passages or whole sentences. `split` pickles, and takes any run of them.
    """

    kind: Kind
    items: Iterator[Any]
    split: Callable[[Iterable[Any]], Iterator[Sentence]]


def file_kind(path: str, options: TextOptions) -> Kind | None:
    """Tell what a file will be read as. None for a pipe whose kind only reading it would show."""
    kind = options.kind or kind_by_name(path)
    may_be_tagged = kind == "tsv" and not (options.kind or options.column)
    if (kind and not may_be_tagged) or not os.path.isfile(path):
        return kind
    with open_bytes(path) as stream:
        if stream.read(5) == b"PAR1\x15":
            return "parquet"
    opening, _ = peek_lines(read_lines(path, options.encoding, MAX_DOCUMENT_CHARACTERS), OPENING_LINES)
    if may_be_tagged:
        return "conll" if holds_tagged_words(opening) else "tsv"
    return kind_by_content(path, opening, options.columns)


def open_file(path: str, options: TextOptions, source: str = "") -> OpenedInput:
    """Open a file, or standard input for "-". `source` names it in its sentences."""
    kind = file_kind(path, options)
    if kind == "parquet":
        return open_rows(
            path, _named_rows(path, read_parquet(path, options.columns), options), options, source
        )
    # Programs write whole documents of these kinds on one line.
    longest = MAX_DOCUMENT_CHARACTERS if kind in ("json", "html") else MAX_LINE_CHARACTERS
    lines = read_lines(path, options.encoding, longest)
    if kind is None:
        opening, lines = peek_lines(lines, OPENING_LINES)
        kind = kind_by_content(path, opening, options.columns)
        if options.column and kind in ("text", "markdown"):
            kind = "csv"  # for the message that lists the columns
    elif kind == "trees" and os.path.isfile(path):
        return OpenedInput(
            kind, tree_sentences(path, None, options.encoding, options.dialect, options.keep, source), iter
        )
    return open_lines(path, kind, lines, options, source)


def open_lines(
    path: str,
    kind: Kind,
    lines: Iterable[Line],
    options: TextOptions,
    source: str = "",
    spacing: bool = False,
) -> OpenedInput:
    """Open input of a known kind, given as its lines."""
    if kind in TABLE_KINDS:
        read = read_delimited if kind in ("csv", "tsv") else read_json
        rows = _named_rows(path, read(path, lines, options.columns), options, by_line=kind == "jsonl")
        return open_rows(path, rows, options, source)
    if kind == "conllu":
        return OpenedInput(kind, conllu_words(path, lines, options.keep, source), iter)
    if kind == "wiki":
        return _open_passages(path, kind, wiki_passages(path, lines, options.keep), options, source, True)
    if kind == "trees":
        return OpenedInput(
            kind, tree_sentences(path, lines, None, options.dialect, options.keep, source), iter
        )
    if options.keep:
        raise InputError(
            path, None, f"this is read as {kind}, which has no column {options.keep[0]!r} to keep"
        )
    if kind == "conll":
        return OpenedInput(kind, conll_sentences(path, lines, options.column, source), iter)
    if kind in LINE_KINDS:
        return _open_plain_text(path, kind, lines, options, source)
    readers = {"html": page_passages, "subtitles": subtitle_passages, "markdown": markdown_passages}
    return _open_passages(
        path, kind, readers[kind](path, lines), options, source, options.for_corpus or kind == "markdown"
    )


def open_rows(path: str, rows: Iterable[Row], options: TextOptions, source: str = "") -> OpenedInput:
    """Open the rows of a table or dataset, each of which has an id. Those without text are counted."""
    filled = _filled_rows(path, rows, options)
    opening = list(islice(filled, OPENING_LINES))
    texts = [row.content for row in opening if isinstance(row.content, str) and options.cells != "tokens"]
    splitter = Splitter(path, _language(texts, options), options.cells or "text", source)
    return OpenedInput("jsonl", chain(opening, filled), splitter.from_rows)


def _open_plain_text(
    path: str, kind: Kind, lines: Iterable[Line], options: TextOptions, source: str
) -> OpenedInput:
    if kind == "tokens":
        return OpenedInput(kind, iter(lines), Splitter(path, Language(), source=source).from_tokens)
    opening, lines = peek_lines(lines, OPENING_LINES)
    splitter = Splitter(path, _language([text for _, text in opening], options), source=source)
    if kind == "lines":
        return OpenedInput(kind, lines, splitter.from_lines)
    return OpenedInput(
        kind, lines, partial(splitter.from_running_text, lines_end_sentences=kind == "paragraphs")
    )


def _open_passages(
    path: str, kind: Kind, passages: Iterator[Passage], options: TextOptions, source: str, has_offsets: bool
) -> OpenedInput:
    if options.language:
        passages = (passage._replace(language=None) for passage in passages)
    opening = list(islice(passages, OPENING_LINES))
    declared = opening[0].language if opening else None
    splitter = Splitter(
        path, _language([passage.text for passage in opening], options, declared), source=source
    )
    return OpenedInput(
        kind, chain(opening, passages), partial(splitter.from_passages, has_offsets=has_offsets)
    )


def _language(texts: list[str], options: TextOptions, declared: str | None = None) -> Language:
    sample = " ".join([text[:_SAMPLE] for text in texts])
    return choose_language(sample, options.language, declared, options.default_language)


def _named_rows(path: str, rows: Iterable[Row], options: TextOptions, by_line: bool = False) -> Iterator[Row]:
    """A row without an id goes by its number."""
    for count, row in enumerate(rows, 1):
        if row.id is None or options.for_corpus:
            row = Row(row.line, row.line if by_line else count, *row[2:])
        elif not isinstance(row.id, (int, str)):
            raise InputError(path, row.line, '"id" must be a string or a whole number')
        yield row


def _filled_rows(path: str, rows: Iterable[Row], options: TextOptions) -> Iterator[Row]:
    empty = count = 0
    lines = []
    for count, row in enumerate(rows, 1):  # noqa: B007
        if has_text(row.content, options.cells):
            yield row
            continue
        empty += 1
        if empty <= _LINES_NAMED:
            lines.append(str(row.line))
    if empty and not (options.for_corpus and empty == count):
        places = ", ".join(lines) + " ..." * (empty > _LINES_NAMED)
        message = f"{empty:,} of {count:,} records have no text, and so give no sentence"
        warnings.warn(f"{path}:{places}: {message}", ZspWarning, stacklevel=1)


def has_text(content: Any, cells: CellKind | None = None) -> bool:
    """Tell whether a cell holds more than white space and markup."""
    if not isinstance(content, str):
        return content is not None and content != []
    text = content.lstrip()
    if text and not text[0].isalnum() and cells != "tokens" and (edits := markup_edits(content, "cell")):
        text = EditedText(content, edits).text.lstrip()
    return bool(text)
