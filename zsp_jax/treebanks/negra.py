"""NEGRA's export format, in which TIGER, TüBa-D/Z and CGN also come: TIGER's graphs, a node a line."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.tiger import Graph, graph_annotation

_PHRASE = re.compile(r"#([5-9][0-9]{2}|[1-9][0-9]{3,})")  # phrases are numbered from 500
_SEPARATOR = re.compile(r"[ \t]+")
_ROOT = "0"


class _Entry(NamedTuple):
    word: str
    tag: str
    parent: str


def parse_negra(path: StrPath, lines: Iterable[Line]) -> Iterator[Annotation | InputError]:
    """Yield each tree of a file in NEGRA's export format, or the error that a malformed one gives."""
    start = None
    rows: list[Line] = []
    for number, text in lines:
        if text.startswith("#BOS"):
            if start is not None:
                yield InputError(path, start, "this sentence has no #EOS line")
            start, rows = number, []
        elif text.startswith("#EOS") and start is not None:
            try:
                yield graph_annotation(path, _graph(path, start, rows))
            except InputError as error:
                yield error
            start = None
        elif start is not None and text.strip() and not text.startswith("%%"):
            rows.append((number, text))
    if start is not None:
        yield InputError(path, start, "this sentence has no #EOS line")


def _graph(path: StrPath, start: int, rows: list[Line]) -> Graph:
    graph = Graph(start)
    children: dict[str, list[str]] = defaultdict(list)
    entries = [_entry(path, number, text) for number, text in rows]
    parents = {entry.parent for entry in entries}
    # Words come before phrases, so #750 is a word if another word follows, or no node hangs from it.
    first_phrase = len(entries)
    while first_phrase and _PHRASE.fullmatch(entries[first_phrase - 1].word):
        first_phrase -= 1
    while first_phrase < len(entries) and entries[first_phrase].word[1:] not in parents:
        first_phrase += 1
    for at, (word, tag, parent) in enumerate(entries):
        if at >= first_phrase:
            name = word[1:]
            graph.phrases.append(({"id": name, "cat": tag}, children[name]))
        else:
            name = f"word {at}"
            graph.terminals.append({"id": name, "word": word, "pos": tag})
        children[parent].append(name)
    if unknown := children.keys() - {_ROOT} - {attributes["id"] for attributes, _ in graph.phrases}:
        raise InputError(path, start, f"the parent {min(unknown)} is no phrase of this sentence")
    return graph


def _entry(path: StrPath, number: int, text: str) -> _Entry:
    fields = _SEPARATOR.split(text.partition("\t%%")[0].partition(" %%")[0].strip())
    # Secondary edges come in pairs, so an even count shows version 4's column of lemmas.
    if len(fields) % 2 == 0:
        del fields[1]
    if len(fields) < 5:
        raise InputError(path, number, "an export line has a word, tag, morphology, edge and parent")
    return _Entry(word=fields[0], tag=fields[1], parent=fields[4])
