"""Read the sentences to be parsed or tagged, from any kind of input, one at a time."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import files_below, files_matching, readable_name
from zsp_jax.files.outputs.resumable import SUFFIXES
from zsp_jax.files.reading import StrPath
from zsp_jax.text.kinds import KINDS, Kind
from zsp_jax.text.languages import Language, language_code
from zsp_jax.text.opening import TextOptions, file_kind, has_text, open_file, open_lines
from zsp_jax.text.splitter import CellKind, Sentence, Splitter
from zsp_jax.text.tables import Columns, record_row
from zsp_jax.treebanks.reading import ReadOptions

__all__ = ["KINDS", "Sentence", "as_sentence", "find_files", "read_sentences", "split_sentences"]

_SURROGATE = re.compile("[\ud800-\udfff]")
_PARQUET_SUFFIXES = (".parquet", ".pq")


class FileSentences(Iterator[Sentence]):
    """A stream of sentences that knows its `files`, so that a writer can refuse to replace one."""

    def __init__(self, files: list[str], options: TextOptions) -> None:
        self.files = files
        self._sentences = _read_files(files, options)

    def __next__(self) -> Sentence:
        return next(self._sentences)


def _read_files(files: list[str], options: TextOptions) -> Iterator[Sentence]:
    for path in files:
        opened = open_file(path, options, readable_name(path) if len(files) > 1 else "")
        yield from opened.split(opened.items)


def read_sentences(
    paths: StrPath | Sequence[StrPath],
    kind: Kind | None = None,
    *,
    encoding: str | None = None,
    language: str | None = None,
    column: str | None = None,
    id_column: str | None = None,
    cells: CellKind | None = None,
    keep: Sequence[str] = (),
    default_language: str | None = None,
    **dialect: Any,
) -> Iterator[Sentence]:
    """Stream the sentences of text files, tables, web pages and other documents.

    Args:
        paths: Files, folders, glob patterns, or "-" for standard input.
        kind: The kind of input, such as "text", "lines", "csv" or "html". By default a file's extension tells
            it, or else its first lines.
        encoding: The files' encoding, if it is not UTF-8 and they have no byte order mark.
        language: A code such as "en". By default it is the one that the markup declares, or else
            `default_language`, or else it is identified.
        column: In a table or JSON, the column that holds the text.
        id_column: The column that names each row.
        cells: Whether a cell is running "text", one "sentence" or its "tokens".
        keep: The columns that go into each sentence's `fields`.
        default_language: The language to assume, such as a preset's.
        **dialect: For a treebank: how to read it, as for `read_trees`.

    Returns:
        The sentences, read lazily. Each has its `words`, their character `offsets`, and an `id`.
    """
    ReadOptions(**dialect)  # refuses a misspelt argument
    options = TextOptions(
        kind=kind,
        encoding=encoding,
        language=language,
        column=None if column is None else str(column),
        cells=cells,
        id_column=None if id_column is None else str(id_column),
        keep=(keep,) if isinstance(keep, str) else tuple(keep),
        default_language=default_language,
        dialect=dialect,
    )
    files = find_files(paths)
    check_column_is_read(files, options)
    return FileSentences(files, options)


def split_sentences(
    text: str, kind: Kind = "text", language: str | None = None, *, default_language: str | None = None
) -> Iterator[Sentence]:
    """Split a string into sentences and words.

    Args:
        text: The string.
        kind: The kind of input, as for `read_sentences`.
        language: A code such as "en", as for `read_sentences`.
        default_language: The language to assume, such as a preset's.

    Returns:
        The sentences. For running text, `text[start:end]` is the word at each of their `offsets`.
    """
    if _SURROGATE.search(text):
        raise ZspError("the text is not valid Unicode; give it as a file, with --encoding")
    if kind == "parquet":
        raise ZspError("Parquet comes from a file, not from a string")
    options = TextOptions(kind, language=language, default_language=default_language)
    opened = open_lines("<text>", kind, enumerate(text.split("\n"), 1), options)
    return opened.split(opened.items)


def as_sentence(given: object, number: int = 1, language: str | None = None) -> Sentence:
    """Make one `Sentence` of a string, a list of words, a JSON record (a dict) or a `Sentence`.

    `number` is its id, unless a record has one, and names it in errors. Given words are never split again.
    A string is split by the rules of `language`, which by default is identified.
    """
    if isinstance(given, Sentence):
        return given
    place = f"sentence {number}"
    if isinstance(given, bytes | bytearray) or not isinstance(given, Iterable):
        raise ZspError(
            f"{place}: expected a string, a list of words or a JSON record, not {repr(given)[:40]}"
        )
    try:
        if isinstance(given, str):
            sentence = Sentence(number, *_splitter(place, language).one_sentence(given))
        elif isinstance(given, Mapping):
            sentence = _record_sentence(place, number, given, language)
        else:
            sentence = Sentence(number, tuple(given))
    except InputError as error:
        raise ZspError(f"{place}: {error.cause}") from None
    if not sentence.words or not all(isinstance(word, str) and word for word in sentence.words):
        raise ZspError(f"{place}: it needs at least one word, and each must be a string that is not empty")
    if _SURROGATE.search("".join(sentence.words)):
        raise ZspError(f"{place}: it holds half of a surrogate pair, which is not valid Unicode")
    return sentence


def find_files(paths: StrPath | Sequence[StrPath]) -> list[str]:
    """Expand folders and the patterns that no shell has, so that a missing file is noticed at the start."""
    files = []
    for path in map(str, [paths] if isinstance(paths, str | os.PathLike) else paths):
        is_folder = path != "-" and os.path.isdir(path)
        if not is_folder and (path == "-" or os.path.exists(path)):
            files.append(path)
            continue
        found = _without_bookkeeping(path, files_below(path)) if is_folder else files_matching(path)
        found = [file for file in found if not file.endswith(SUFFIXES)]
        if not found:
            raise InputError(
                path, None, "this folder holds no files" if is_folder else "no such file or directory"
            )
        files += found
    return files


def check_column_is_read(files: Sequence[str], options: TextOptions) -> None:
    """Refuse a column's name if no file has columns. Prose may stand beside tables."""
    if options.column is None or not files:
        return
    if not options.column.isdecimal() and all(file_kind(path, options) == "conll" for path in files):
        raise InputError(files[0], None, f"in CoNLL, --column is a number from 1, not {options.column!r}")
    if not options.kind and all(file_kind(path, options) in ("text", "markdown") for path in files):
        cause = f"no header or field is called {options.column!r}, so this would be read as prose"
        raise InputError(files[0], None, f"{cause}; if it is a table, give --input csv")


def _without_bookkeeping(folder: str, files: list[str]) -> list[str]:
    """Beside Parquet data, a name that starts with _ is bookkeeping, such as _common_metadata."""
    if not any(file.lower().endswith((*_PARQUET_SUFFIXES, "_common_metadata", "_success")) for file in files):
        return files
    return [file for file in files if f"{os.sep}_" not in os.sep + os.path.relpath(file, folder)]


def _splitter(place: str, language: str | None) -> Splitter:
    return Splitter(place, Language(language_code(language), is_identified=not language), "sentence")


def _record_sentence(place: str, number: int, record: Mapping[Any, Any], language: str | None) -> Sentence:
    # Tuples and arrays stand for JSON's lists.
    row = record_row(place, number, {str(name): _as_json(value) for name, value in record.items()}, Columns())
    if not has_text(row.content):
        return Sentence(number, ())
    row = row._replace(id=number if row.id is None else row.id)
    return next(_splitter(place, language if isinstance(row.content, str) else None).from_rows([row]))


def _as_json(value: Any, depth: int = 2) -> Any:
    if hasattr(value, "tolist"):
        return value.tolist()
    is_list = depth and isinstance(value, list | tuple)
    return [_as_json(item, depth - 1) for item in value] if is_list else value
