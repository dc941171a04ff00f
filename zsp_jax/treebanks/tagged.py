"""Read sentences with a tag for each word: column files, CoNLL-U, CCGbank AUTO and JSONL."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from typing import NamedTuple

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath, read_lines
from zsp_jax.treebanks.conllu import read_conllu

FORMATS = ("columns", "conllu", "ccgbank", "jsonl")
FORM, UPOS, XPOS, FEATS = 2, 4, 5, 6  # CoNLL-U's columns

_MAX_SENTENCE_LINES = 20_000
_AUTO_LEAF = re.compile(r"\(<L (\S+) \S+ \S+ (\S+) \S+>\)")
_METADATA = re.compile(r"#+\s*[^\s=][^=]*=(\s|$)")

Line = tuple[int, str]


class TaggedSentence(NamedTuple):
    words: tuple[str, ...]
    tags: tuple[str, ...]
    line: int


@dataclass(frozen=True)
class Layout:
    """Where a file keeps its words and tags. Columns count from 1.

    By default the word is the first column and the tag the last. In CoNLL-U they are FORM and XPOS,
    or UPOS if the first sentence has no XPOS.
    """

    word_column: int | None = None
    tag_column: int | None = None
    format: str | None = None  # one of FORMATS; by default the first lines decide
    encoding: str | None = None

    def __post_init__(self) -> None:
        if any(column is not None and column < 1 for column in (self.word_column, self.tag_column)):
            raise ZspError("columns count from 1")
        if self.format not in (None, *FORMATS):
            raise ZspError(f"unknown format {self.format!r}; choose from {', '.join(FORMATS)}")


def read_tagged(path: StrPath, layout: Layout | None = None, tags: bool = True) -> Iterator[TaggedSentence]:
    """Stream a file's sentences. With `tags` off, only the words need be there."""
    layout = layout or Layout()
    readers = {"columns": _read_columns, "conllu": _read_conllu, "ccgbank": _read_auto, "jsonl": _read_jsonl}
    return readers[layout.format or detect_format(path, layout.encoding)](path, layout, tags)


def detect_format(path: StrPath, encoding: str | None = None) -> str:
    if str(path) == "-":
        raise InputError(path, None, "name the format of standard input with --format")
    with closing(read_lines(path, encoding)) as lines:  # type: ignore[type-var]
        content = (line.strip() for _, line in lines if line.strip() and not line.lstrip().startswith("#"))
        first = next(content, "")
    name = str(path).lower().removesuffix(".gz")
    if name.endswith((".jsonl", ".json")) or re.match(r'\{\s*".*"\s*:', first):
        return "jsonl"
    if first.startswith(("ID=", "(<T ", "(<L ")):
        return "ccgbank"
    numbered = re.match(r"(1|1-\d+|0\.1)\t", first) and first.count("\t") == 9
    return "conllu" if numbered or name.endswith(".conllu") else "columns"


def _read_columns(path: StrPath, layout: Layout, tags: bool) -> Iterator[TaggedSentence]:
    """The first word's line settles the separator, tabs or spaces, and the number of columns."""
    separator: str | None = None
    width = word_column = tag_column = 0
    for block in _blocks(path, layout.encoding):
        words, labels, first = [], [], 0
        for index, (number, line) in enumerate(block):
            if line[0] == "#" and _is_comment(block, index, separator, width, inside=bool(first)):
                continue
            if not width:
                separator = "\t" if "\t" in line else None
                width = len(_fields(line, separator))
                word_column, tag_column = _choose_columns(path, number, layout, width, tags)
            fields = _fields(line, separator)
            if len(fields) != width:
                kind = "tabs" if separator else "spaces"
                cause = f"expected {width} columns separated by {kind}, found {len(fields)}: {line[:80]!r}"
                raise InputError(path, number, cause)
            word, tag = fields[word_column].strip(), fields[tag_column].strip()
            if not word or not tag:
                raise InputError(path, number, f"the {'tag' if word else 'word'} column is empty")
            first = first or number
            words.append(word)
            labels.append(tag)
        if words:
            yield TaggedSentence(tuple(words), tuple(labels) if tags else (), first)


def _fields(line: str, separator: str | None) -> list[str]:
    # Not str.split(), which would also split a word at a no-break space.
    return line.split("\t") if separator else [field for field in line.replace("\t", " ").split(" ") if field]


def _choose_columns(path: StrPath, number: int, layout: Layout, width: int, tags: bool) -> tuple[int, int]:
    word = layout.word_column or 1
    tag = (layout.tag_column or width) if tags else word
    if max(word, tag) > width:
        raise InputError(path, number, f"column {max(word, tag)} was asked for, but there are only {width}")
    if tags and word == tag:
        cause = f"column {word} would be both word and tag; separate columns by tabs or spaces"
        raise InputError(path, number, f"{cause}, or choose them with --word-column and --tag-column")
    return word - 1, tag - 1


def _blocks(path: StrPath, encoding: str | None) -> Iterator[list[Line]]:
    """Runs of lines between blank lines or CoNLL's document markers."""
    block: list[Line] = []
    for number, line in read_lines(path, encoding):
        line = line.strip(" ").rstrip("\t ")
        if line and not line.startswith("-DOCSTART-"):
            block.append((number, line))
            if len(block) > _MAX_SENTENCE_LINES:
                cause = f"no blank line in {_MAX_SENTENCE_LINES:,} lines; one must follow each sentence"
                raise InputError(path, block[0][0], cause)
        elif block:
            yield block
            block = []
    if block:
        yield block


def _is_comment(block: list[Line], index: int, separator: str | None, width: int, inside: bool) -> bool:
    """Tell a comment from the line of a word such as `#` or `#tbt`, which has the file's columns."""
    line = block[index][1]
    if width and len(_fields(line, separator)) != width:
        return not inside or not re.match(r"#\S*\t", line)
    if inside:
        return False
    if "\t" in line:  # a comment that names the columns is the first line, or has comments after it
        above_comment = index + 1 < len(block) and block[index + 1][1].startswith("# ")
        return line.startswith("# ") and (above_comment or not width)
    if _METADATA.match(line):
        return True
    if width:
        return False
    below = next((text for _, text in block[index:] if text[0] != "#"), "")
    return "\t" in below or len(_fields(line, None)) != len(_fields(below, None))


def _read_conllu(path: StrPath, layout: Layout, tags: bool) -> Iterator[TaggedSentence]:
    word_column, tag_column = layout.word_column or FORM, layout.tag_column
    for sentence in read_conllu(path, layout.encoding):
        tag_column = tag_column or (UPOS if all(row.xpos == "_" for row in sentence.rows) else XPOS)
        if max(word_column, tag_column) > 10:
            raise InputError(path, sentence.line, "CoNLL-U has only 10 columns")
        words = tuple(row[word_column - 1] for row in sentence.rows)
        labels = tuple(row[tag_column - 1] for row in sentence.rows) if tags else ()
        yield TaggedSentence(words, labels, sentence.line)


def _read_auto(path: StrPath, layout: Layout, tags: bool) -> Iterator[TaggedSentence]:
    """A derivation a line. Its leaves are `(<L category POS POS word indexed-category>)`."""
    for number, line in read_lines(path, layout.encoding):
        line = " ".join(line.split())
        if not line or line.startswith(("ID=", "#")):
            continue
        leaves = _AUTO_LEAF.findall(line)
        if not leaves or len(leaves) != line.count("(<L "):
            raise InputError(path, number, "expected leaves of the form (<L category POS POS word category>)")
        if _AUTO_LEAF.sub("", line).split().count(")") != line.count("(<T "):
            raise InputError(path, number, "the derivation's brackets do not balance; is the line cut short?")
        categories, words = zip(*leaves, strict=True)
        yield TaggedSentence(words, categories, number)


def _read_jsonl(path: StrPath, layout: Layout, tags: bool) -> Iterator[TaggedSentence]:
    for number, line in read_lines(path, layout.encoding):
        if not line.strip():
            continue
        try:
            record = json.loads(line)
        except (ValueError, RecursionError) as error:
            raise InputError(path, number, f"expected one JSON object a line ({error})") from None
        words = _strings(path, number, record, "words", "tokens")
        labels = _strings(path, number, record, "tags", "types") if tags else ()
        if tags and len(words) != len(labels):
            raise InputError(path, number, f"{len(words)} words but {len(labels)} tags")
        yield TaggedSentence(words, labels, number)


def _strings(path: StrPath, number: int, record: object, name: str, alias: str) -> tuple[str, ...]:
    values = record.get(name, record.get(alias)) if isinstance(record, dict) else None
    if not isinstance(values, list) or not values or not all(isinstance(v, str) and v for v in values):
        raise InputError(path, number, f'expected "{name}" or "{alias}": a list of strings, none empty')
    try:
        "".join(values).encode()
    except UnicodeError:
        raise InputError(path, number, f'"{name}" holds half of a surrogate pair') from None
    return tuple(values)
