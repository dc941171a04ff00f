"""Divide the input into shards. Reading one is cheap; a worker then finds its sentences and words."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, block_lines, read_blocks, read_lines
from zsp_jax.pretraining.corpus import datasets
from zsp_jax.text.opening import TextOptions, file_kind
from zsp_jax.text.parts import Part, file_parts, row_parts
from zsp_jax.text.sentences import find_files
from zsp_jax.treebanks.tagged import Layout, detect_format, tagged_sentences
from zsp_jax.treebanks.tagged.columns import block_sentences, column_shape
from zsp_jax.treebanks.tagged.context import NEW_DOCUMENT, Context, Placed, attached_by_offsets
from zsp_jax.treebanks.tagged.shape import Shape

_SHARD_CHARACTERS = 8 << 20
_CHARACTERS_PER_WORD = 16  # with its tag

Reader = Callable[[], Iterable[Placed]]  # it pickles


class Shard(NamedTuple):
    """A part of the input. It ends between documents, unless one is about as long as a shard."""

    source: str  # the file, folder or dataset that the user named
    number: int  # within it, from 0
    read: Reader


def tagged_shards(path: StrPath, layout: Layout) -> Iterator[Shard]:
    """Divide a tagged file. A missing one is an error at once, and not when its turn comes."""
    if not os.path.isfile(path):
        cause = "tagged sentences are read from files, not folders or pipes"
        raise InputError(path, None, cause if os.path.exists(path) else "no such file")
    return _numbered(path, _tagged_readers(os.fspath(path), layout))


def untagged_shards(source: StrPath, options: TextOptions) -> Iterator[Shard]:
    """Divide text: a file, a folder, a pattern or `tfds:NAME`."""
    name = os.fspath(source)
    if not datasets.is_dataset(name):
        return _numbered(name, _text_readers(find_files(name), options))
    parts = row_parts(name, datasets.dataset_rows(name, options.column), options, _SHARD_CHARACTERS)
    return _numbered(name, (partial(_from_part, part) for part in parts))


def read_text(source: StrPath, options: TextOptions) -> list[Placed]:
    """Read all of a source of text."""
    return list(_in_turn([shard.read for shard in untagged_shards(source, options)]))


def read_placed(path: StrPath, layout: Layout, tags: bool = True) -> Iterator[Placed]:
    """Stream a tagged file's sentences, with their documents and spacing."""
    context = Context()
    lines = context.watch(read_lines(path, layout.encoding))
    return map(context.place, tagged_sentences(path, lines, layout, tags))


def _numbered(source: StrPath, readers: Iterable[Reader]) -> Iterator[Shard]:
    for number, read in enumerate(readers):
        yield Shard(os.fspath(source), number, read)


def _tagged_readers(path: str, layout: Layout) -> Iterator[Reader]:
    shape = None
    if (layout.format or detect_format(path, layout.encoding)) == "columns":
        shape, _ = column_shape(path, read_lines(path, layout.encoding), layout)
    if shape and shape.blank_lines_divide:
        for block in _ending_at_documents(read_blocks(path, layout.encoding, _SHARD_CHARACTERS)):
            yield partial(_from_block, path, block, shape)
    else:
        yield from _listed_readers(read_placed(path, layout))


def _ending_at_documents(blocks: Iterable[Line]) -> Iterator[Line]:
    """Move each block's last document, which may go on, to the next block."""
    moved: Line | None = None
    for number, text in blocks:
        number, text = (moved[0], moved[1] + text) if moved else (number, text)
        last = max((marker.start() for marker in NEW_DOCUMENT.finditer(text)), default=0)
        moved = (number + text.count("\n", 0, last), text[last:]) if last else None
        yield number, text[: last or None]
    if moved:
        yield moved


def _from_block(path: str, block: Line, shape: Shape) -> Iterator[Placed]:
    context = Context()
    if "#" in block[1] or "-DOCSTART-" in block[1]:
        deque(context.watch(block_lines(block)), maxlen=0)
    return map(context.place, block_sentences(path, block, shape))


def _listed_readers(sentences: Iterable[Placed]) -> Iterator[Reader]:
    """For formats that cannot be divided before they are parsed."""
    held: list[Placed] = []
    size = 0
    for sentence in sentences:
        goes_on = held and sentence.document is not None and sentence.document == held[-1].document
        if size >= (2 if goes_on else 1) * _SHARD_CHARACTERS:
            yield partial(iter, held)
            held, size = [], 0
        held.append(sentence)
        size += _CHARACTERS_PER_WORD * len(sentence.words)
    if held:
        yield partial(iter, held)


def _text_readers(files: Sequence[str], options: TextOptions) -> Iterator[Reader]:
    """Small files share a shard, since a folder may hold a million."""
    held: list[Reader] = []
    size = 0
    for path in files:
        for number, read in enumerate(_file_readers(path, options)):
            is_small = number == 0 and os.path.isfile(path)
            size += os.path.getsize(path) if is_small else _SHARD_CHARACTERS
            held.append(read)
            if size >= _SHARD_CHARACTERS // 4:  # a file may be compressed
                yield partial(_in_turn, held)
                held, size = [], 0
    if held:
        yield partial(_in_turn, held)


def _file_readers(path: str, options: TextOptions) -> Iterator[Reader]:
    if file_kind(path, options) == "conllu":  # its spacing is in comments, not in offsets
        return _listed_readers(
            read_placed(path, Layout(format="conllu", encoding=options.encoding), tags=False)
        )
    return (partial(_from_part, part) for part in file_parts(path, options, _SHARD_CHARACTERS))


def _from_part(part: Part) -> Iterator[Placed]:
    for sentence in part():
        yield Placed(sentence.words, (), attached_by_offsets(sentence.offsets), sentence.document)


def _in_turn(readers: Sequence[Reader]) -> Iterator[Placed]:
    """No document goes on from one reader to the next."""
    for number, read in enumerate(readers):
        for words, tags, attached, document in read():
            yield Placed(words, tags, attached, f"{number}:{document}")
