"""Divide the input into shards. Reading one is cheap; a worker then finds its sentences and words."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain
from typing import NamedTuple, TypeVar

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, read_blocks, read_lines
from zsp_jax.pretraining.corpus import datasets
from zsp_jax.pretraining.corpus.options import PrepareOptions
from zsp_jax.text import sentences as text_files
from zsp_jax.text.opening import TextOptions
from zsp_jax.text.parts import Part, file_parts, row_parts
from zsp_jax.text.sentences import find_files
from zsp_jax.treebanks.tagged import Layout, detect_format, read_tagged
from zsp_jax.treebanks.tagged.columns import block_sentences, column_shape
from zsp_jax.treebanks.tagged.shape import Shape

_SHARD_CHARACTERS = 8 << 20
_CHARACTERS_PER_WORD = 16  # with its tag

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
        return _numbered(
            name, _text_readers(row_parts(name, rows, _text_options(options), _SHARD_CHARACTERS))
        )
    parts = [file_parts(path, _text_options(options), _SHARD_CHARACTERS) for path in find_files(name)]
    return _numbered(name, _text_readers(chain.from_iterable(parts)))


def check_column_is_read(sources: Sequence[StrPath], options: PrepareOptions) -> None:
    """Refuse a column's name if no source has columns."""
    if options.column and not any(os.fspath(source).startswith(datasets.PREFIX) for source in sources):
        text_files.check_column_is_read(find_files(sources), _text_options(options))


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


def _text_options(options: PrepareOptions) -> TextOptions:
    return TextOptions(options.kind, options.layout.encoding, options.language, options.column, options.cells)


def _text_readers(parts: Iterable[Part]) -> Iterator[Reader]:
    return (partial(_words_of, part) for part in parts)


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


def _words_of(part: Part) -> Iterator[WordsAndTags]:
    return ((sentence.words, ()) for sentence in part())
