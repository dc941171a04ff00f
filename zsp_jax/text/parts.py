"""Divide an input into parts that other processes can split into sentences. Reading a part is cheap."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from zsp_jax.files.reading import Line, block_lines
from zsp_jax.text.kinds import LINE_KINDS
from zsp_jax.text.markup.passage import Passage
from zsp_jax.text.opening import OpenedInput, TextOptions, open_file, open_rows
from zsp_jax.text.splitter import Sentence
from zsp_jax.text.tables import Row

Part = Callable[[], Iterator[Sentence]]  # it pickles

_CHARACTERS_PER_WORD = 16


def file_parts(path: str, options: TextOptions, size: int) -> Iterator[Part]:
    """Divide a file into parts of about `size` characters.

    A part ends between documents, or at a blank line, if one comes within as many characters again.
    """
    yield from _parts(open_file(path, replace(options, for_corpus=True)), size)


def row_parts(source: str, rows: Iterable[Row], options: TextOptions, size: int) -> Iterator[Part]:
    """Do the same for the rows of a dataset, which `source` names."""
    numbered = (row._replace(id=row.line) for row in rows)
    yield from _parts(open_rows(source, numbered, replace(options, for_corpus=True)), size)


def _parts(opened: OpenedInput, size: int) -> Iterator[Part]:
    if opened.kind in LINE_KINDS:
        for block in _blocks(opened.items, size):
            yield partial(_split_block, opened.split, block)
    else:
        for chunk in _chunks(opened.items, size):
            yield partial(opened.split, chunk)


def _blocks(lines: Iterable[Line], size: int) -> Iterator[Line]:
    """Lines joined into one string, which is far quicker to send."""
    held: list[str] = []
    first = length = 0
    for number, text in lines:
        first = first or number
        held.append(text)
        length += len(text) + 1
        if length >= size and (length >= 2 * size or not text.strip()):
            yield first, "\n".join(held)
            held, first, length = [], 0, 0
    if held:
        yield first, "\n".join(held)


def _split_block(split: Callable[[Iterable[Line]], Iterator[Sentence]], block: Line) -> Iterator[Sentence]:
    return split(block_lines(block))


def _chunks(items: Iterable[Any], size: int) -> Iterator[list[Any]]:
    chunk: list[Any] = []
    length = 0
    for item in items:
        starts_document = item.document is None or not chunk or item.document != chunk[-1].document
        if length >= (size if starts_document else 2 * size):
            yield chunk
            chunk, length = [], 0
        chunk.append(item)
        length += _length(item)
    if chunk:
        yield chunk


def _length(item: Row | Passage | Sentence) -> int:
    content = (
        item.content if isinstance(item, Row) else item.text if isinstance(item, Passage) else item.words
    )
    return _CHARACTERS_PER_WORD * len(content) if isinstance(content, list | tuple) else len(str(content))
