"""Read the sentences to be parsed or tagged, from any kind of input, one at a time."""

import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import files_below, files_matching, readable_name
from zsp_jax.files.limits import MAX_DOCUMENT_CHARACTERS, MAX_LINE_CHARACTERS
from zsp_jax.files.reading import Line, StrPath, peek_lines, read_lines
from zsp_jax.files.resumable import SUFFIXES
from zsp_jax.files.settings import check_choice
from zsp_jax.text.kinds import KINDS, Kind, kind_by_name, warn_if_structured
from zsp_jax.text.languages import language_code
from zsp_jax.text.markup import page_passages, subtitle_passages
from zsp_jax.text.splitter import CELL_KINDS, CellKind, Sentence, Splitter
from zsp_jax.text.tables import Columns, read_delimited, read_json, read_parquet
from zsp_jax.treebanks.conllu import conllu_sentences
from zsp_jax.treebanks.reading import read_trees
from zsp_jax.treebanks.tagged import Layout, tagged_sentences

__all__ = ["KINDS", "Sentence", "as_sentence", "find_files", "read_sentences", "split_sentences"]

_OPENING_LINES = 20


def read_sentences(
    paths: StrPath | Sequence[StrPath],
    kind: Kind | None = None,
    *,
    encoding: str | None = None,
    language: str | None = None,
    column: str | None = None,
    id_column: str | None = None,
    cells: CellKind | None = None,
    dehyphenate: bool = False,
    **dialect: Any,
) -> Iterator[Sentence]:
    """Stream files, folders, glob patterns or "-" for standard input.

    `kind` is one of KINDS; by default it is what the file's extension says, or else running text.
    In a table or JSON, `column` names the text and `id_column` the ids, and `cells` says whether a cell is
    running "text", one "sentence" or its "tokens". `dehyphenate` joins words that a line break divides.
    `dialect` goes to the treebank reader.
    """
    if cells is not None:
        check_choice("cells", cells, CELL_KINDS)
    columns = Columns(column and str(column), id_column and str(id_column))
    language = language_code(language)
    files = find_files(paths)
    for path in files:
        splitter = Splitter(path, language, cells, dehyphenate)
        sentences = _read_file(splitter, kind or kind_by_name(path), encoding, columns, dialect)
        if len(files) == 1:
            yield from sentences
            continue
        source = readable_name(path)
        for sentence in sentences:
            yield replace(sentence, source=source)


def split_sentences(
    text: str, kind: Kind = "text", language: str | None = None, *, dehyphenate: bool = False
) -> Iterator[Sentence]:
    """The sentences of a string. For running text, `text[start:end]` is the word at each offset."""
    if re.search("[\ud800-\udfff]", text):
        raise ZspError("the text is not valid Unicode; give it as a file, with --encoding")
    if kind in ("trees", "parquet"):
        raise ZspError(f"{kind} input comes from a file or standard input, not from a string")
    splitter = Splitter("<text>", language_code(language), dehyphenate=dehyphenate)
    return _read_lines(splitter, kind, enumerate(text.split("\n"), 1), Columns())


def as_sentence(given: object, number: int = 1, language: str | None = None) -> Sentence:
    """Make one `Sentence` of a string, a list of words, a JSON record (a dict) or a `Sentence`.

    `number` is its id, unless a record has one, and names it in errors. Given words are never split again.
    """
    if isinstance(given, Sentence):
        return given
    if isinstance(given, bytes | bytearray) or not isinstance(given, Iterable):
        expected = "a string, a list of words or a JSON record"
        raise ZspError(f"sentence {number}: expected {expected}, not {repr(given)[:40]}")
    source = f"sentence {number}"
    if isinstance(given, Mapping):
        lines = [(1, json.dumps(dict(given), default=str))]
    else:
        lines = [(1, json.dumps({"text": given} if isinstance(given, str) else {"words": list(given)}))]
    try:
        row = next(read_json(source, lines, Columns()))
        if not row.content or str(row.content).isspace():
            raise InputError(source, None, "it needs at least one word")
        row = row._replace(line=number)
        return next(Splitter(source, language_code(language)).from_rows([row], "sentence", True))
    except InputError as error:
        raise ZspError(f"{source}: {error.cause}") from None


def find_files(paths: StrPath | Sequence[StrPath]) -> list[str]:
    """Expand folders and the patterns that no shell has, so that a missing file is noticed at the start."""
    files = []
    for path in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        is_folder = path != "-" and os.path.isdir(path)
        if not is_folder and (path == "-" or os.path.exists(path)):
            files.append(path)
            continue
        found = files_below(path) if is_folder else files_matching(path)
        found = [file for file in found if not file.endswith(SUFFIXES)]
        if not found:
            raise InputError(
                path, None, "this folder holds no files" if is_folder else "no such file or directory"
            )
        files += found
    return files


def _read_file(
    splitter: Splitter, kind: Kind | None, encoding: str | None, columns: Columns, dialect: dict[str, Any]
) -> Iterator[Sentence]:
    path = splitter.source
    if kind == "trees":
        trees = read_trees(path, encoding=encoding, **dialect)
        return (Sentence(number, tree.words) for number, tree in enumerate(trees, 1))
    if kind == "parquet":
        return splitter.from_rows(read_parquet(path, columns), "text")
    # Programs write whole documents of these kinds on one line.
    longest = MAX_DOCUMENT_CHARACTERS if kind in ("json", "html") else MAX_LINE_CHARACTERS
    lines = read_lines(path, encoding, longest)
    if kind is None:
        opening, lines = peek_lines(lines, _OPENING_LINES)
        if columns.text is not None:
            kind = "json" if "".join(text for _, text in opening).lstrip().startswith(("{", "[")) else "csv"
        else:
            warn_if_structured("standard input" if path == "-" else path, opening)
    return _read_lines(splitter, kind or "text", lines, columns)


def _read_lines(
    splitter: Splitter, kind: Kind, lines: Iterable[Line], columns: Columns
) -> Iterator[Sentence]:
    path = splitter.source
    match kind:
        case "text" | "paragraphs":
            return splitter.from_running_text(lines, lines_end_sentences=kind == "paragraphs")
        case "lines":
            return splitter.from_lines(lines)
        case "tokens":
            return splitter.from_tokens(lines)
        case "jsonl":
            return splitter.from_rows(read_json(path, lines, columns), "sentence", numbered_by_line=True)
        case "json":
            return splitter.from_rows(read_json(path, lines, columns), "text")
        case "csv" | "tsv":
            return splitter.from_rows(read_delimited(path, lines, columns), "text")
        case "html":
            return splitter.from_passages(page_passages(path, lines))
        case "subtitles":
            return splitter.from_passages(subtitle_passages(path, lines))
        case "conllu":
            return _read_conllu(path, lines)
        case "conll":
            return _read_word_column(path, lines, columns)
    raise ZspError(f"unknown kind of input {kind!r}; choose from {', '.join(KINDS)}")


def _read_conllu(path: str, lines: Iterable[Line]) -> Iterator[Sentence]:
    for sentence in conllu_sentences(path, lines):
        yield Sentence(sentence.id, tuple(row.form for row in sentence.rows))


def _read_word_column(path: str, lines: Iterable[Line], columns: Columns) -> Iterator[Sentence]:
    if columns.text is not None and not columns.text.isdecimal():
        raise InputError(path, None, f"in CoNLL, --column is a number from 1, not {columns.text!r}")
    layout = Layout(word_column=None if columns.text is None else int(columns.text))
    try:
        for number, sentence in enumerate(tagged_sentences(path, lines, layout, tags=False), 1):
            yield Sentence(number, sentence.words)
    except InputError as error:
        raise InputError(path, error.line, error.cause.replace("--word-column", "--column")) from None
