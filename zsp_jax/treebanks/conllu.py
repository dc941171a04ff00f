"""CoNLL-U: its sentences, and phrases from the yields of its dependency subtrees."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.reading import StrPath, read_lines
from zsp_jax.treebanks.annotation import Annotation, yields_below

_RANGE_OR_EMPTY_NODE = re.compile(r"\d+[-.]\d+")
_SENTENCE_ID = re.compile(r"#\s*sent_id\s*=?\s*(.*\S)")


class Row(NamedTuple):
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
    """`id` is the sent_id comment, or else the sentence's number from 1. `line` is its first word's."""

    id: str
    line: int
    rows: tuple[Row, ...]


def read_conllu(path: StrPath, encoding: str | None = None) -> Iterator[ConlluSentence]:
    """Stream sentences. Only word rows are kept: not ranges (4-5) or empty nodes (8.1)."""
    for number, block in enumerate(_blocks(read_lines(path, encoding)), 1):
        yield _sentence(path, number, block)


def parse_conllu(path: StrPath, lines: Iterable[tuple[int, str]]) -> Iterator[Annotation | InputError]:
    """One phrase for each word that has dependents, labelled with that word's part of speech."""
    for number, block in enumerate(_blocks(lines), 1):
        try:
            yield _subtree_phrases(path, _sentence(path, number, block))
        except InputError as error:
            yield error


def _blocks(lines: Iterable[tuple[int, str]]) -> Iterator[list[tuple[int, str]]]:
    for filled, group in groupby(lines, key=lambda line: bool(line[1].strip())):
        block = list(group)
        if filled and not all(text.startswith("#") for _, text in block):
            yield block


def _sentence(path: StrPath, number: int, block: list[tuple[int, str]]) -> ConlluSentence:
    name, first_line = str(number), 0
    rows: list[Row] = []
    for line, text in block:
        if text.startswith("#"):
            name = match[1] if (match := _SENTENCE_ID.match(text)) else name
            continue
        fields = text.rstrip(" \t").split("\t")
        if len(fields) != len(Row._fields):
            raise InputError(
                path, line, f"CoNLL-U has 10 tab-separated columns, but this line has {len(fields)}"
            )
        row = Row(*fields)
        if _RANGE_OR_EMPTY_NODE.fullmatch(row.id):
            continue
        if row.id != str(len(rows) + 1):
            hint = "; is a blank line missing before it?" if row.id == "1" else ""
            raise InputError(path, line, f"expected word {len(rows) + 1}, but found {row.id!r}{hint}")
        if not row.form:
            raise InputError(path, line, "the word's form is empty")
        first_line = first_line or line
        rows.append(row)
    if not rows:
        raise InputError(path, block[0][0], "this sentence has no words")
    return ConlluSentence(name, first_line, tuple(rows))


def _subtree_phrases(path: StrPath, sentence: ConlluSentence) -> Annotation:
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
    yields = yields_below(dependents[-1], dependents, len(rows))
    if len(yields) < len(rows):
        raise InputError(path, sentence.line, "the heads of this sentence form a cycle")
    tags = [row.xpos if row.upos == "_" else row.upos for row in rows]
    phrases = [(tags[head], positions) for head, positions in yields.items() if len(positions) > 1]
    return Annotation.from_yields(sentence.line, [row.form for row in rows], tags, phrases)
