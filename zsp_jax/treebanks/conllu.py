"""CoNLL-U, CoNLL-U Plus and CoNLL-X: their sentences, and phrases from the yields of dependency subtrees."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple, TypeVar

from zsp_jax.errors import InputError
from zsp_jax.files.limits import MAX_SENTENCE_ROWS
from zsp_jax.files.reading import Line, StrPath, read_lines
from zsp_jax.treebanks.annotation import Annotation, yields_below

T = TypeVar("T")

DECLARED_COLUMNS = re.compile(r"#\s*global\.columns\s*=(.*)")
# A first word whose seventh column is a head. CoNLL-X may lack the last two of the ten.
FIRST_ROW = re.compile(r"(1|1-\d+|0\.1)(\t[^\t]*){5}\t(\d+|_)(\t[^\t]*){1,3}\s*$")

_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_SENTENCE_ID = re.compile(r"#\s*+sent_id\s*+=?\s*+(.*\S)")
_FEWEST_COLUMNS = 8


class Row(NamedTuple):
    """The ten columns of a line of CoNLL-U."""

    id: str
    form: str
    lemma: str
    upos: str
    xpos: str
    feats: str
    head: str
    deprel: str
    deps: str
    misc: str


class ConlluSentence(NamedTuple):
    """One sentence of a CoNLL-U file.

    `id` is the sent_id comment, or else the sentence's number from 1. `line` is its first word's.

    `cells` are the words' lines as the file has them. In `rows`, a column that the file lacks is "_".
    """

    id: str
    line: int
    rows: tuple[Row, ...]
    cells: tuple[list[str], ...]


def read_conllu(path: StrPath, encoding: str | None = None) -> Iterator[ConlluSentence]:
    """Stream the sentences of a CoNLL-U file."""
    return conllu_sentences(path, read_lines(path, encoding))


def conllu_sentences(path: StrPath, lines: Iterable[Line]) -> Iterator[ConlluSentence]:
    """Stream sentences. Only word rows are kept: not ranges (4-5) or empty nodes (8.1)."""
    for number, (columns, block) in enumerate(_blocks(path, lines), 1):
        yield _sentence(path, number, columns, block)


def parse_conllu(path: StrPath, lines: Iterable[Line]) -> Iterator[Annotation | InputError]:
    """Yield trees with a phrase for each word that has dependents, labelled with its part of speech."""
    return converted_sentences(path, lines, partial(_subtree_phrases, path))


def converted_sentences(
    path: StrPath, lines: Iterable[Line], convert: Callable[[ConlluSentence], T]
) -> Iterator[T | InputError]:
    """Yield what `convert` makes of each dependency tree, or the error that a malformed one gives."""
    for number, (columns, block) in enumerate(_blocks(path, lines), 1):
        if "head" not in columns:
            raise InputError(path, block[0][0], "global.columns has no HEAD, so this file holds no trees")
        try:
            yield convert(_sentence(path, number, columns, block))
        except InputError as error:
            yield error


def _blocks(path: StrPath, lines: Iterable[Line]) -> Iterator[tuple[tuple[str, ...], list[Line]]]:
    """The lines of each sentence, with the names of the columns: as declared, or as the first word has."""
    columns: tuple[str, ...] = ()
    block: list[Line] = []
    words = 0
    for number, text in lines:
        if not text.strip():
            if words:
                yield columns, block
            block, words = [], 0
            continue
        block.append((number, text))
        if not _is_comment(text, columns):
            words += 1
            columns = columns or _standard_columns(text)
        elif declared := DECLARED_COLUMNS.match(text):
            columns = tuple(declared[1].lower().split())
            if "form" not in columns:
                raise InputError(path, number, "global.columns has no FORM, so this file holds no words")
        if words > MAX_SENTENCE_ROWS:
            cause = f"no blank line in {MAX_SENTENCE_ROWS:,} lines; one must follow each sentence"
            raise InputError(path, block[0][0], cause)
    if words:
        yield columns, block


def _is_comment(text: str, columns: tuple[str, ...]) -> bool:
    """Where words come first on their lines, one may begin with #."""
    return text[0] == "#" and (columns[:1] != ("form",) or text.count("\t") != len(columns) - 1)


def _standard_columns(first_row: str) -> tuple[str, ...]:
    return Row._fields[:_FEWEST_COLUMNS] if len(_cells(first_row)) == _FEWEST_COLUMNS else Row._fields


def _cells(text: str) -> list[str]:
    return text.rstrip(" \t").split("\t")


def _sentence(path: StrPath, number: int, columns: tuple[str, ...], block: list[Line]) -> ConlluSentence:
    name, first_line = str(number), 0
    rows: list[Row] = []
    all_cells = []
    for line, text in block:
        if _is_comment(text, columns):
            name = match[1] if (match := _SENTENCE_ID.match(text)) else name
            continue
        cells = _cells(text)
        if len(cells) != len(columns):
            cause = f"CoNLL-U has {len(columns)} tab-separated columns here, but this line has {len(cells)}"
            raise InputError(
                path, line, f"{cause}; a first line '# global.columns = ID FORM ...' names others"
            )
        expected = str(len(rows) + 1)
        row = Row(*cells) if columns == Row._fields else _standard_row(columns, cells, expected)
        if row.id != expected:
            if _RANGE_OR_EMPTY_NODE.fullmatch(row.id):
                continue
            hint = "; is a blank line missing before it?" if row.id == "1" else ""
            raise InputError(path, line, f"expected word {expected}, but found {row.id!r}{hint}")
        if not row.form:
            raise InputError(path, line, "the word's form is empty")
        first_line = first_line or line
        rows.append(row)
        all_cells.append(cells)
    if not rows:
        raise InputError(path, block[0][0], "this sentence has no words")
    return ConlluSentence(name, first_line, tuple(rows), tuple(all_cells))


def _standard_row(columns: tuple[str, ...], cells: list[str], number: str) -> Row:
    named = {"id": number} | dict(zip(columns, cells, strict=True))
    return Row(*(named.get(name, "_") for name in Row._fields))


def checked_yields(path: StrPath, sentence: ConlluSentence) -> dict[int, Sequence[int]]:
    """Give the positions of each word's subtree. Heads that form no tree are an error."""
    rows = sentence.rows
    position = {"0": -1} | {row.id: index for index, row in enumerate(rows)}
    dependents = defaultdict(list)
    for index, row in enumerate(rows):
        if row.head not in position:
            cause = (
                f"the head of word {row.id} ({row.form!r}) is {row.head!r}, which is no word of its sentence"
            )
            raise InputError(path, sentence.line, cause)
        dependents[position[row.head]].append(index)
    yields = yields_below(path, sentence.line, dependents[-1], dependents, len(rows))
    if len(yields) < len(rows):
        raise InputError(path, sentence.line, "the heads of this sentence form a cycle")
    return yields


def _subtree_phrases(path: StrPath, sentence: ConlluSentence) -> Annotation:
    rows, yields = sentence.rows, checked_yields(path, sentence)
    tags = [row.xpos if row.upos == "_" else row.upos for row in rows]
    phrases = [(tags[head], positions) for head, positions in yields.items() if len(positions) > 1]
    return Annotation.from_yields(sentence.line, [row.form for row in rows], tags, phrases)
