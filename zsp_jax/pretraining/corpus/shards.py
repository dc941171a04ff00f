"""Divide the input into shards. Reading one is cheap; a worker then finds its sentences and words."""

import os
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.limits import MAX_DOCUMENT_CHARACTERS
from zsp_jax.files.reading import Line, StrPath, block_lines, peek_lines, read_blocks, read_lines
from zsp_jax.pretraining.corpus import datasets
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.text.kinds import Kind, kind_by_name, warn_if_structured
from zsp_jax.text.languages import language_code
from zsp_jax.text.sentences import find_files, read_sentences
from zsp_jax.text.splitter import Splitter
from zsp_jax.text.tables import Columns, Row, read_delimited, read_json, read_parquet
from zsp_jax.treebanks.tagged import Layout, detect_format, read_tagged
from zsp_jax.treebanks.tagged.columns import block_sentences, column_shape
from zsp_jax.treebanks.tagged.shape import Shape

_SHARD_CHARACTERS = 8 << 20
_CHARACTERS_PER_WORD = 16  # with its tag
_OPENING_LINES = 20
_LINE_KINDS = (None, "text", "paragraphs", "lines", "tokens")
_ROW_KINDS = ("jsonl", "json", "csv", "tsv", "parquet")

T = TypeVar("T")
WordsAndTags = tuple[Sequence[str], Sequence[str]]
Reader = Callable[[], Iterable[WordsAndTags]]  # it pickles; an untagged sentence has no tags


class Shard(NamedTuple):
    source: str  # the file, folder or dataset that the user named
    number: int  # within it, from 0
    read: Reader


def tagged_shards(path: StrPath, layout: Layout) -> Iterator[Shard]:
    """A missing file is an error at once, and not when its turn comes."""
    if not os.path.isfile(path):
        cause = "tagged sentences are read from files, not folders or pipes"
        raise InputError(path, None, cause if os.path.exists(path) else "no such file")
    return _numbered(path, _tagged_readers(os.fspath(path), layout))


def untagged_shards(source: StrPath, options: PrepareOptions) -> Iterator[Shard]:
    """The same for text: a file, a folder, a pattern or `tfds:NAME`."""
    name = os.fspath(source)
    if name.startswith(datasets.PREFIX):
        rows = datasets.dataset_rows(name, options.column)
        return _numbered(name, _row_readers(_splitter(name, options), rows))
    readers = [_text_readers(path, options) for path in find_files(name)]
    return _numbered(name, chain.from_iterable(readers))


def check_column_is_read(sources: Sequence[StrPath], options: PrepareOptions) -> None:
    """Prose may stand beside tables. But if all is prose, a table with another name is being taken for it."""
    if options.column is None or options.kind or not sources:
        return
    for source in sources:
        if os.fspath(source).startswith(datasets.PREFIX) or any(map(kind_by_name, find_files(source))):
            return
    cause = "would be read as prose, which has no --column; name its kind with --input, such as csv or jsonl"
    raise InputError(sources[0], None, cause)


def _numbered(source: StrPath, readers: Iterable[Reader]) -> Iterator[Shard]:
    for number, read in enumerate(readers):
        yield Shard(os.fspath(source), number, read)


def _tagged_readers(path: str, layout: Layout) -> Iterator[Reader]:
    shape = None
    if (layout.format or detect_format(path, layout.encoding)) == "columns":
        shape, _ = column_shape(path, read_lines(path, layout.encoding), layout)
    if shape and shape.blank_lines_divide:
        for block in read_blocks(path, layout.encoding, _SHARD_CHARACTERS):
            yield partial(_block_sentences, path, block, shape)
    else:
        yield from _listed_readers((words, tags) for words, tags, _ in read_tagged(path, layout))


def _block_sentences(path: str, block: Line, shape: Shape) -> Iterator[WordsAndTags]:
    return (sentence[:2] for sentence in block_sentences(path, block, shape))


def _text_readers(path: str, options: PrepareOptions) -> Iterator[Reader]:
    kind, encoding = options.kind or kind_by_name(path), options.layout.encoding
    splitter = _splitter(path, options)
    if kind in _LINE_KINDS:
        for block in read_blocks(path, encoding, _SHARD_CHARACTERS):
            if kind is None and block[0] == 1:
                warn_if_structured(path, peek_lines(block_lines(block), _OPENING_LINES)[0])
            yield partial(_split_block, splitter, kind, block)
    elif kind in _ROW_KINDS:
        yield from _row_readers(splitter, _read_rows(path, kind, encoding, Columns(options.column)))
    else:
        # A column's name is meant for the tables among the sources; CoNLL's columns have numbers.
        column = options.column if options.column and options.column.isdecimal() else None
        sentences = read_sentences(
            path,
            kind,
            encoding=encoding,
            language=options.language,
            column=column,
            dehyphenate=options.dehyphenate,
        )
        yield from _listed_readers((sentence.words, ()) for sentence in sentences)


def _splitter(source: str, options: PrepareOptions) -> Splitter:
    return Splitter(source, language_code(options.language), options.cells, options.dehyphenate)


def _read_rows(path: str, kind: Kind | None, encoding: str | None, columns: Columns) -> Iterator[Row]:
    if kind == "parquet":
        return read_parquet(path, columns)
    if kind == "json":
        return read_json(path, read_lines(path, encoding, MAX_DOCUMENT_CHARACTERS), columns)
    read = read_json if kind == "jsonl" else read_delimited
    return read(path, read_lines(path, encoding), columns)


def _row_readers(splitter: Splitter, rows: Iterable[Row]) -> Iterator[Reader]:
    for chunk in _chunks(_filled_rows(splitter.source, rows), _row_size):
        yield partial(_split_rows, splitter, chunk)


def _filled_rows(source: str, rows: Iterable[Row]) -> Iterator[Row]:
    """Empty rows are counted here, to give one warning and not one for each shard."""
    empty = count = 0
    for row in rows:
        count += 1
        if row.content in (None, "", []) or (isinstance(row.content, str) and row.content.isspace()):
            empty += 1
        else:
            yield Row(row.line, None, row.content)
    if 0 < empty < count:
        warnings.warn(f"{source}: {empty:,} of {count:,} records have no text", ZspWarning, stacklevel=1)


def _row_size(row: Row) -> int:
    if isinstance(row.content, list):
        return _CHARACTERS_PER_WORD * len(row.content)
    return len(str(row.content))


def _listed_readers(sentences: Iterable[WordsAndTags]) -> Iterator[Reader]:
    """For formats that cannot be divided before they are parsed."""
    for chunk in _chunks(sentences, lambda sentence: _CHARACTERS_PER_WORD * len(sentence[0])):
        yield partial(iter, chunk)


def _chunks(items: Iterable[T], size_of: Callable[[T], int]) -> Iterator[list[T]]:
    chunk: list[T] = []
    size = 0
    for item in items:
        chunk.append(item)
        size += size_of(item)
        if size >= _SHARD_CHARACTERS:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk


def _split_block(splitter: Splitter, kind: Kind | None, block: Line) -> Iterator[WordsAndTags]:
    if kind == "lines":
        sentences = splitter.from_lines(block_lines(block))
    elif kind == "tokens":
        sentences = splitter.from_tokens(block_lines(block))
    else:
        sentences = splitter.from_running_text(block_lines(block), kind == "paragraphs")
    return ((sentence.words, ()) for sentence in sentences)


def _split_rows(splitter: Splitter, rows: Sequence[Row]) -> Iterator[WordsAndTags]:
    return ((sentence.words, ()) for sentence in splitter.from_rows(rows, "text"))
