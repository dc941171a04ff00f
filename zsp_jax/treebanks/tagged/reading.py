"""Tell a tagged file's format, and read it. A file is opened once, so it may be a pipe."""

import os
import re
from collections.abc import Iterable, Iterator
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.json_records import read_json_records
from zsp_jax.files.reading import Line, StrPath, peek_lines, read_lines
from zsp_jax.treebanks.conllu import DECLARED_COLUMNS, FIRST_ROW, ConlluSentence, conllu_sentences
from zsp_jax.treebanks.tagged.columns import read_columns
from zsp_jax.treebanks.tagged.layout import (
    ALL_TAG_NAMES,
    ANY_TAG_NAMES,
    TAG_NAMES_BY_TASK,
    Layout,
    TaggedFormat,
    TaggedSentence,
    checked_strings,
)
from zsp_jax.trees.spelling import unescape

_OPENING_LINES = 1_000
_AUTO_LEAF = re.compile(r"\(<L (\S+) \S+ \S+ (\S+) \S+>\)")
_JSON = re.compile(r'\[?\s*\{\s*"[^"]*"\s*:|\[\s*\{$')


def read_tagged(path: StrPath, layout: Layout | None = None, tags: bool = True) -> Iterator[TaggedSentence]:
    """Stream a file's sentences. With `tags` off, only the words need be there."""
    layout = layout or Layout()
    return tagged_sentences(path, read_lines(path, layout.encoding), layout, tags)


def read_for_task(path: StrPath, layout: Layout, task: str) -> list[TaggedSentence]:
    """Read a tagged file. If it has several kinds of tags and names them, read those of `task`.

    In CoNLL-U, `pos` is UPOS, and `pos-fine` XPOS, or UPOS with FEATS if the file has no XPOS.
    """
    return list(tagged_sentences(path, read_lines(path, layout.encoding), layout, task=task))


def tagged_sentences(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool = True, task: str | None = None
) -> Iterator[TaggedSentence]:
    """Stream the sentences in a file's `lines`, in the layout's format or else the one that they show."""
    opening, lines = peek_lines(lines, _OPENING_LINES)
    readers = {"columns": read_columns, "conllu": _read_conllu, "ccgbank": _read_auto, "jsonl": _read_json}
    return readers[layout.format or _format_of(path, opening)](path, lines, layout, tags, task)


def detect_format(path: StrPath, encoding: str | None = None) -> TaggedFormat:
    """Tell a tagged file's format from its first lines. That would use up a pipe, which is refused."""
    if str(path) == "-" or (os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)):
        raise InputError(path, None, "name the format of standard input or a pipe with --format")
    opening, _ = peek_lines(read_lines(path, encoding), _OPENING_LINES)
    return _format_of(path, opening)


def _format_of(path: StrPath, opening: list[Line]) -> TaggedFormat:
    texts = [text.strip() for _, text in opening]
    first = next((text for text in texts if text and not text.startswith("#")), "")
    suffix = plain_suffix(path)
    if suffix in (".jsonl", ".ndjson", ".json") or _JSON.match(first):
        return "jsonl"
    if first.startswith(("ID=", "(<T ", "(<L ")):
        return "ccgbank"
    is_declared = any(DECLARED_COLUMNS.match(text) for text in texts)
    return "conllu" if suffix == ".conllu" or is_declared or FIRST_ROW.match(first) else "columns"


def _read_conllu(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool, task: str | None
) -> Iterator[TaggedSentence]:
    sentences: Iterable[ConlluSentence] = conllu_sentences(path, lines)
    fields: tuple[str, ...] = ()  # whose values, joined, are the tag
    if task is not None:
        sentences = list(sentences)
        fields = ("upos",) if task == "pos" else ("xpos",)
        if task == "pos-fine" and not any(map(_has_xpos, sentences)):
            fields = ("upos", "feats")
    for sentence in sentences:
        fields = fields or (("xpos",) if _has_xpos(sentence) else ("upos",))
        words = tuple(row.form for row in sentence.rows)
        if layout.word_column:
            words = _column(path, sentence, layout.word_column)
        if not tags:
            labels: tuple[str, ...] = ()
        elif layout.tag_column:
            labels = _column(path, sentence, layout.tag_column)
        else:
            labels = _joined_fields(sentence, fields)
        yield TaggedSentence(words, labels, sentence.line)


def _has_xpos(sentence: ConlluSentence) -> bool:
    return any(row.xpos != "_" for row in sentence.rows)


def _column(path: StrPath, sentence: ConlluSentence, column: int) -> tuple[str, ...]:
    if column > len(sentence.cells[0]):
        raise InputError(path, sentence.line, f"this CoNLL-U has only {len(sentence.cells[0])} columns")
    return tuple(cells[column - 1] for cells in sentence.cells)


def _joined_fields(sentence: ConlluSentence, fields: tuple[str, ...]) -> tuple[str, ...]:
    tags = []
    for row in sentence.rows:
        tags.append("|".join([getattr(row, field) for field in fields]))
    return tuple(tags)


def _read_auto(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool, task: str | None
) -> Iterator[TaggedSentence]:
    """A derivation a line. Its leaves are `(<L category POS POS word indexed-category>)`."""
    for number, line in lines:
        line = " ".join(line.split())
        if not line or line.startswith(("ID=", "#")):
            continue
        leaves = _AUTO_LEAF.findall(line)
        if not leaves or len(leaves) != line.count("(<L "):
            raise InputError(path, number, "expected leaves of the form (<L category POS POS word category>)")
        if _AUTO_LEAF.sub("", line).split().count(")") != line.count("(<T "):
            raise InputError(path, number, "the derivation's brackets do not balance; is the line cut short?")
        categories, words = zip(*leaves, strict=True)
        yield TaggedSentence(tuple(map(unescape, words)), categories, number)


def _read_json(
    path: StrPath, lines: Iterable[Line], layout: Layout, tags: bool, task: str | None
) -> Iterator[TaggedSentence]:
    for number, record in read_json_records(path, lines):
        fields = (
            {name.casefold(): value for name, value in record.items()} if isinstance(record, dict) else {}
        )
        words = checked_strings(
            path, number, fields.get("words", fields.get("tokens")), '"words" or "tokens"'
        )
        labels = checked_strings(path, number, _tags_in(fields, task), _tag_fields(task)) if tags else ()
        if tags and len(words) != len(labels):
            raise InputError(path, number, f"{len(words)} words but {len(labels)} tags")
        yield TaggedSentence(words, labels, number)


def _tags_in(fields: dict[str, Any], task: str | None) -> Any:
    """Without a task, a field that is named for one will do if it is the only such field."""
    for name in ("tags", "types", *TAG_NAMES_BY_TASK.get(task or "", ()), *ANY_TAG_NAMES):
        if name in fields:
            return fields[name]
    named = ALL_TAG_NAMES.intersection(fields)
    return fields[min(named)] if task is None and len(named) == 1 else None


def _tag_fields(task: str | None) -> str:
    names = ("tags", "types", *TAG_NAMES_BY_TASK.get(task or "", ())[:1])
    return " or ".join(f'"{name}"' for name in names)
