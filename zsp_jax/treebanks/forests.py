"""Stream a treebank file as forests of a few thousand trees, which is how they are searched."""

from collections.abc import Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain

import numpy as np

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, block_lines, read_blocks
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.brackets.bulk import Block, read_block
from zsp_jax.treebanks.brackets.parser import parse_blocks
from zsp_jax.treebanks.reading import ReadOptions, declared_encoding, parse_treebank, without_errors
from zsp_jax.trees.forest import Forest
from zsp_jax.trees.tree import Tree

_BLOCK_CHARACTERS = 2**19
_BATCH_WORDS = 30_000
_TREES_JUDGED_FOR_LEMMAS = 50
_UNKNOWN = Tree((), ())


@dataclass(frozen=True)
class TreeBatch:
    """Consecutive trees of one file.

    Attributes:
        lines: The line on which each tree starts.
        origins: For each, a tree with its id, offsets, status and fields. Its words may be left out.
        first: The first tree's number in the file, from 1.
        name: What outputs call the file, which is never an absolute path.
        is_one_of_several: Other files are read with this one.
    """

    path: str
    forest: Forest
    lines: Sequence[int]
    origins: Sequence[Tree]
    first: int = 1
    name: str = ""
    is_one_of_several: bool = False

    def __len__(self) -> int:
        return len(self.lines)

    @classmethod
    def from_trees(cls, path: str, trees: Sequence[Tree], lines: Sequence[int]) -> "TreeBatch":
        """Make a batch of trees that have words."""
        return cls(path, Forest.from_trees(trees), lines, trees)


def read_batches(path: StrPath, options: ReadOptions) -> Iterator[TreeBatch]:
    """Stream the same trees as `read_trees` gives for one file."""
    return numbered(_read_batches(str(path), options))


def batches_of(path: str, trees: Iterable[tuple[int, Tree]]) -> Iterator[TreeBatch]:
    """Gather trees, each given with its line, into batches. Those without words are left out."""
    gathered: list[Tree] = []
    lines: list[int] = []
    words = 0
    for line, tree in trees:
        if tree.words:
            gathered.append(tree)
            lines.append(line)
            words += len(tree.words)
        if words >= _BATCH_WORDS:
            yield TreeBatch.from_trees(path, gathered, lines)
            gathered, lines, words = [], [], 0
    if gathered:
        yield TreeBatch.from_trees(path, gathered, lines)


def numbered(batches: Iterable[TreeBatch]) -> Iterator[TreeBatch]:
    """Number the trees of one file's batches."""
    first = 1
    for batch in batches:
        yield replace(batch, first=first)
        first += len(batch)


def _read_batches(path: str, options: ReadOptions) -> Iterator[TreeBatch]:
    blocks = read_blocks(path, options.encoding or declared_encoding(path), _BLOCK_CHARACTERS)
    has_begun = False
    if options == ReadOptions(encoding=options.encoding):
        blocks, has_begun = yield from _read_in_bulk(path, blocks, options)
    lines = chain.from_iterable(map(block_lines, blocks))
    results = parse_blocks(path, lines, options) if has_begun else parse_treebank(path, lines, options)
    annotations = filter(None, without_errors(results, options))
    yield from batches_of(path, ((annotation.line, annotation.to_tree()[0]) for annotation in annotations))


def _read_in_bulk(
    path: str, blocks: Iterator[Line], options: ReadOptions
) -> Generator[TreeBatch, None, tuple[Iterator[Line], bool]]:
    """Read for as long as the file is plain brackets. Returns the other blocks, and whether any was read."""
    rest, has_begun = "", False
    for number, text in blocks:
        unread = (number - rest.count("\n"), rest + text)
        block = read_block(unread[1]) if unread[1].lstrip().startswith("(") else None
        if block is None or (not has_begun and _may_hold_lemmas(block)):
            return chain([unread], blocks), has_begun
        yield from _with_other_trees(path, block, unread[0], options)
        rest, has_begun = block.rest, True
        after = number + text.count("\n")
    return iter([(after - rest.count("\n"), rest)] if rest.strip() else []), has_begun


def _may_hold_lemmas(block: Block) -> bool:
    """Whether leaves such as cats-cat may be the rule, which the reader of single trees must judge."""
    forest = block.forest
    if not block.is_plain[:_TREES_JUDGED_FOR_LEMMAS].mean() > 0.5:
        return True
    words = forest.label_counts(forest.is_word & (forest.tree_of < _TREES_JUDGED_FOR_LEMMAS))
    hyphenated = sum(count for word, count in words.items() if "-" in word[1:-1])
    return hyphenated > sum(count for word, count in words.items() if len(word) > 1) / 3


def _with_other_trees(path: str, block: Block, first_line: int, options: ReadOptions) -> Iterator[TreeBatch]:
    """Read the block's unusual trees one at a time, and put them in their places among the plain ones."""
    lines = block.lines + first_line
    trees_each = np.ones(len(lines), np.intp)
    others: list[Tree] = []
    for index, text in zip(np.flatnonzero(~block.is_plain), block.others, strict=True):
        results: Iterable[Annotation | InputError] = parse_blocks(
            path, block_lines((int(lines[index]), text)), options
        )
        trees = [annotation.to_tree()[0] for annotation in filter(None, without_errors(results, options))]
        trees = [tree for tree in trees if tree.words]
        trees_each[index] = len(trees)
        others += trees
    is_plain, lines = np.repeat(block.is_plain, trees_each), np.repeat(lines, trees_each)
    if not is_plain.any():
        yield from batches_of(path, zip(lines.tolist(), others, strict=True))
        return
    forest = Forest.interleaved(block.forest, Forest.from_trees(others), is_plain) if others else block.forest
    remaining = iter(others)
    yield TreeBatch(
        path, forest, lines.tolist(), [_UNKNOWN if plain else next(remaining) for plain in is_plain]
    )
