"""Read the sentences to be parsed or tagged, from any kind of input, one at a time."""

import glob
import json
import re
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any

import regex

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import StrPath, read_lines
from zsp_jax.files.resumable import SUFFIXES
from zsp_jax.text.segmentation import UNSPACED, find_sentences, find_words
from zsp_jax.treebanks.conllu import read_conllu
from zsp_jax.treebanks.reading import read_trees
from zsp_jax.treebanks.records import checked_spans
from zsp_jax.trees.tree import Span

KINDS = ("text", "lines", "tokens", "conllu", "jsonl", "trees")
_KIND_BY_SUFFIX = {
    ".conllu": "conllu",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    **dict.fromkeys((".trees", ".tree", ".mrg", ".ptb", ".psd"), "trees"),
}
_GIVEN_TOKEN = re.compile(r"\S+(?:[\xa0\u2007\u202f]+\S+)*")  # a no-break space does not split
_UNSPACED_CLAUSE = regex.compile(rf"(?:{UNSPACED}[\p{{P}}\p{{M}}]?){{8}}|\xa0\p{{L}}{{1,40}}\xa0")
_BUFFER = 50_000  # characters of a paragraph that are read before its first sentences are given out
# Text this long is no sentence, and the parser refuses it. To get there quickly, it is split only at spaces.
_NO_SENTENCE = 1_000_000

NumberedLines = Iterable[tuple[int, str]]


@dataclass(frozen=True)
class Sentence:
    """`offsets` gives each word's characters: in the whole file for running text, otherwise in its line
    or its record's "text". It is empty where the input has only words. `source` names the file, when
    several are read. `required_spans` are phrases that the tree must have."""

    id: int | str
    words: tuple[str, ...]
    offsets: tuple[Span, ...] = ()
    source: str = ""
    required_spans: tuple[Span, ...] = ()


def read_sentences(
    paths: StrPath | Sequence[StrPath],
    kind: str | None = None,
    *,
    encoding: str | None = None,
    language: str | None = None,
    **dialect: Any,
) -> Iterator[Sentence]:
    """Stream files, folders, glob patterns or "-" for standard input.

    `kind` is one of KINDS; by default it is what the file's extension says, or else running text.
    `dialect` goes to the treebank reader.
    """
    files = find_files(paths)
    for path in files:
        file_kind = kind or _KIND_BY_SUFFIX.get(Path(path.lower().removesuffix(".gz")).suffix, "text")
        if file_kind == "conllu":
            sentences = _read_conllu(path, encoding)
        elif file_kind == "trees":
            sentences = _read_leaves(path, encoding=encoding, **dialect)
        else:
            sentences = _split_lines(read_lines(path, encoding), file_kind, language, path)
        yield from (replace(sentence, source=path) for sentence in sentences) if files[1:] else sentences


def split_sentences(text: str, kind: str = "text", language: str | None = None) -> Iterator[Sentence]:
    """The sentences of a string. For running text, `text[start:end]` is the word at each offset."""
    if re.search("[\ud800-\udfff]", text):
        raise ZspError("the text is not valid Unicode; give it as a file, with --encoding")
    return _split_lines(enumerate(text.split("\n"), 1), kind, language, "<text>")


def find_files(paths: StrPath | Sequence[StrPath]) -> list[str]:
    """Expand folders and the patterns that no shell has, so that a missing file is noticed at the start."""
    files = []
    for path in map(str, paths if isinstance(paths, Sequence) and not isinstance(paths, str) else [paths]):
        if path != "-" and Path(path).is_dir():
            found = sorted(filter(_is_input, glob.glob(f"{glob.escape(path)}/**", recursive=True)))
        elif path == "-" or Path(path).exists():
            found = [path]
        else:
            found = sorted(filter(_is_input, glob.glob(path, recursive=True)))
        if not found:
            cause = "this folder holds no files" if Path(path).is_dir() else "no such file or directory"
            raise InputError(path, None, cause)
        files += found
    return files


def _is_input(path: str) -> bool:
    return Path(path).is_file() and not path.endswith(SUFFIXES)


def _split_lines(lines: NumberedLines, kind: str, language: str | None, source: str) -> Iterator[Sentence]:
    if kind == "text":
        return _read_running_text(lines, language)
    filled = ((number, line) for number, line in lines if line.strip())
    if kind == "lines":
        return (_cut(number, line, partial(find_words, language=language)) for number, line in filled)
    if kind == "tokens":
        return _read_tokens(filled, source)
    if kind == "jsonl":
        return (_read_record(line, number, language, source) for number, line in filled)
    if kind in KINDS:
        raise ZspError(f"{kind} input comes from a file or standard input, not from a string")
    raise ZspError(f"unknown kind of input {kind!r}; choose from {', '.join(KINDS)}")


def _cut(name: int | str, text: str, find: Callable[[str], list[Span]], shift: int = 0) -> Sentence:
    if len(text) > _NO_SENTENCE and sum(map(len, pieces := text.split())) > _NO_SENTENCE:
        return Sentence(name, tuple(pieces))
    spans = find(text)
    words = tuple(text[start:end] for start, end in spans)
    return Sentence(name, words, tuple((start + shift, end + shift) for start, end in spans))


def _find_given_tokens(line: str) -> list[Span]:
    return [token.span() for token in _GIVEN_TOKEN.finditer(line)]


def _read_running_text(lines: NumberedLines, language: str | None) -> Iterator[Sentence]:
    for number, (shift, text) in enumerate(_find_sentences(lines, language), 1):
        yield _cut(number, text, partial(find_words, language=language), shift)


def _find_sentences(lines: NumberedLines, language: str | None) -> Iterator[tuple[int, str]]:
    """Yield (offset, sentence). A blank line ends a sentence; a single line break is only a space."""
    held: list[str] = []
    shift, size, limit = 0, 0, _BUFFER
    for _, line in chain(lines, [(0, "")]):
        held.append(line + " ")
        size += len(line) + 1
        ended = not line.strip()
        if ended or size > limit:
            text = "".join(held)
            spans = find_sentences(text, language)
            done = size if ended else spans.pop()[0]  # the last sentence may go on in the next line
            yield from ((shift + start, text[start:end]) for start, end in spans)
            held, shift, size = [text[done:]], shift + done, size - done
            limit = max(_BUFFER, 2 * size)


def _read_tokens(lines: NumberedLines, source: str) -> Iterator[Sentence]:
    warned = False
    for number, line in lines:
        sentence = _cut(number, line, _find_given_tokens)
        if not warned and len(sentence.words) <= 2 and _UNSPACED_CLAUSE.search(line):
            warned = True
            warnings.warn(
                f"{source}:{number}: this line is written without spaces (or with no-break ones), "
                "so a whole clause is one token; --input lines splits it into words",
                ZspWarning,
                stacklevel=2,
            )
        yield sentence


def _read_record(line: str, number: int, language: str | None, source: str) -> Sentence:
    try:
        record = json.loads(line)
        json.dumps(record, ensure_ascii=False).encode()  # JSON can spell half a surrogate pair
    except (ValueError, RecursionError) as error:
        cause = getattr(error, "msg", error)
        raise InputError(source, number, f"expected one whole JSON record on each line ({cause})") from None
    if not isinstance(record, dict) or not record.keys() & {"words", "tokens", "text"}:
        raise InputError(source, number, 'expected an object with "words", "tokens" or "text"')
    name = record.get("id", number)
    if not isinstance(name, int | str):
        raise InputError(source, number, '"id" must be a string or a whole number')
    words, text = record.get("words", record.get("tokens")), record.get("text")
    if words is None:
        if not isinstance(text, str) or not text.strip():
            raise InputError(source, number, '"text" must be a string with at least one word')
        sentence = _cut(name, text, partial(find_words, language=language))
    elif (
        not isinstance(words, list) or not words or not all(isinstance(word, str) and word for word in words)
    ):
        raise InputError(
            source, number, "the words must be a list of one or more strings, none of them empty"
        )
    else:
        sentence = Sentence(name, tuple(words))
    if record.get("required_spans") is None:
        return sentence
    expected = 'expected "required_spans" as [start, end] within the words'
    spans = checked_spans(source, number, record["required_spans"], len(sentence.words), expected)
    return replace(sentence, required_spans=tuple(spans))


def _read_conllu(path: str, encoding: str | None) -> Iterator[Sentence]:
    for sentence in read_conllu(path, encoding):
        yield Sentence(sentence.id, tuple(row.form for row in sentence.rows))


def _read_leaves(path: str, **options: Any) -> Iterator[Sentence]:
    for number, tree in enumerate(read_trees(path, **options), 1):
        yield Sentence(number, tree.words)
