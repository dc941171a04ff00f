"""Make sentences, with their words and offsets, out of running text, lines and the rows of tables."""

import re
import warnings
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import regex

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.reading import Line
from zsp_jax.text.running import check_length, running_sentences
from zsp_jax.text.segmentation import UNSPACED, find_words
from zsp_jax.text.tables import Row
from zsp_jax.treebanks.records import checked_spans
from zsp_jax.trees.tree import Span

CellKind = Literal["text", "sentence", "tokens"]
CELL_KINDS: tuple[CellKind, ...] = get_args(CellKind)

_GIVEN_TOKEN = re.compile(r"\S+(?:[\xa0\u2007\u202f]+\S+)*")  # a no-break space does not split
_UNSPACED_CLAUSE = regex.compile(rf"(?:{UNSPACED}[\p{{P}}\p{{M}}]?){{8}}|\xa0\p{{L}}{{1,40}}\xa0")
# A hyphen at a line's end, unless the next line goes on as in "pre- and post-war".
_WRAP = regex.compile(
    r"(?<=\p{L})[-\xad][ \t\r]*+\n[ \t]*+(?=\p{Ll})(?!(?:and|or|to|und|oder|bis|en|of|och|eller|og|ja|és)\b)"
)
# Text this long is no sentence, and the parser refuses it. To get there quickly, it is split only at spaces.
_NO_SENTENCE = 1_000_000
_LINES_NAMED = 5


@dataclass(frozen=True)
class Sentence:
    """`offsets` gives each word's characters: in the whole file for running text, otherwise in its line
    or cell. It is empty where the input has only words, or markup. `source` names the file, when several
    are read. `required_spans` are phrases that the tree must have. `document` tells the documents of one
    file apart, and is None if the file is one. `fields` holds the columns that `keep` names."""

    id: int | str
    words: tuple[str, ...]
    offsets: tuple[Span, ...] = ()
    source: str = ""
    required_spans: tuple[Span, ...] = ()
    document: int | str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass
class Splitter:
    """For one file, which `source` names in messages."""

    source: str
    language: str | None = None
    cells: CellKind | None = None
    dehyphenate: bool = False
    _has_warned: bool = False

    def from_running_text(
        self, lines: Iterable[Line], lines_end_sentences: bool = False
    ) -> Iterator[Sentence]:
        found = running_sentences(self.source, lines, self.language, lines_end_sentences)
        for number, (shift, text) in enumerate(found, 1):
            yield self._from_text(number, text, shift)

    def from_lines(self, lines: Iterable[Line]) -> Iterator[Sentence]:
        for number, line in lines:
            if line.strip():
                check_length(self.source, number, line)
                yield self._from_text(number, line)

    def from_tokens(self, lines: Iterable[Line]) -> Iterator[Sentence]:
        for number, line in lines:
            if not line.strip():
                continue
            check_length(self.source, number, line)
            sentence = _from_given_tokens(number, line)
            if len(sentence.words) <= 2 and _UNSPACED_CLAUSE.search(line):
                self._warn_once(
                    f"{self.source}:{number}: this line is written without spaces (or with no-break ones), "
                    "so a whole clause is one token; --input lines splits it into words"
                )
            yield sentence

    def from_passages(self, passages: Iterable[Line]) -> Iterator[Sentence]:
        """For text taken out of markup, where an offset would point at nothing."""
        count = 0
        for line, passage in passages:
            for sentence in self._from_cell(line, 0, passage):
                count += 1
                yield Sentence(count, sentence.words)

    def from_rows(
        self, rows: Iterable[Row], default_cells: CellKind, numbered_by_line: bool = False
    ) -> Iterator[Sentence]:
        """All the sentences of a row have its id, or else its number."""
        empty_lines = []
        count = 0
        for count, row in enumerate(rows, 1):
            name = self._row_id(row, row.line if numbered_by_line else count)
            content = row.content
            if content is None or content == [] or (isinstance(content, str) and not content.strip()):
                empty_lines.append(row.line)
                continue
            if row.required_spans not in (None, []):
                sentences = [self._with_required_spans(row, self._whole_cell(row, name))]
            elif isinstance(content, str) and (self.cells or default_cells) == "text":
                sentences = list(self._from_cell(row.line, name, content))
            else:
                sentences = [self._whole_cell(row, name)]
            yield from (replace(sentence, document=name) for sentence in sentences)
        if empty_lines:
            places = ", ".join(map(str, empty_lines[:_LINES_NAMED])) + " ..." * (
                len(empty_lines) > _LINES_NAMED
            )
            message = f"{len(empty_lines):,} of {count:,} records have no text, and so give no sentence"
            warnings.warn(f"{self.source}:{places}: {message}", ZspWarning, stacklevel=1)

    def _row_id(self, row: Row, number: int) -> int | str:
        name: Any = number if row.id is None else row.id
        if isinstance(name, float) and name.is_integer():  # pandas saves a column with gaps as floats
            return int(name)
        if not isinstance(name, int | str):
            raise InputError(self.source, row.line, '"id" must be a string or a whole number')
        return name

    def _whole_cell(self, row: Row, name: int | str) -> Sentence:
        content = row.content
        if isinstance(content, str):
            check_length(self.source, row.line, content)
            return (
                _from_given_tokens(name, content)
                if self.cells == "tokens"
                else self._from_text(name, content)
            )
        if not isinstance(content, list) or not all(isinstance(word, str) and word for word in content):
            cause = "the text must be a string, and the words a list of strings, none of them empty"
            raise InputError(self.source, row.line, f"{cause}; {row.column!r} is neither")
        # Some corpora keep a document as a list of its sentences or paragraphs.
        if self.cells != "tokens" and not row.is_named_as_words and any(" " in word for word in content):
            cause = f"{row.column!r} is a list whose items hold spaces, so they may be sentences or words"
            raise InputError(
                self.source, row.line, f"{cause}; join sentences into a string, or give --cells tokens"
            )
        return Sentence(name, tuple(content))

    def _with_required_spans(self, row: Row, sentence: Sentence) -> Sentence:
        expected = 'expected "required_spans" as [start, end] within the words'
        spans = checked_spans(self.source, row.line, row.required_spans, len(sentence.words), expected)
        return replace(sentence, required_spans=tuple(spans))

    def _from_cell(self, line: int, name: int | str, text: str) -> Iterator[Sentence]:
        for shift, sentence in running_sentences(
            self.source, enumerate(text.split("\n"), line), self.language
        ):
            yield self._from_text(name, sentence, shift)

    def _from_text(self, name: int | str, text: str, shift: int = 0) -> Sentence:
        if _is_no_sentence(text):
            return Sentence(name, tuple(text.split()))
        if ("-" in text or "\xad" in text) and (wrap := _WRAP.search(text)):
            if self.dehyphenate:
                return self._from_wrapped_text(name, text, shift)
            half = text[: wrap.start() + 1].split()[-1][-30:]
            self._warn_once(
                f"{self.source}: a line ends in {half!r}, which is read as a word of its own; "
                "--dehyphenate joins words that a line break divides"
            )
        spans = find_words(text.replace("\n", " "), self.language, shift)
        return Sentence(
            name, tuple([text[start - shift : end - shift] for start, end in spans]), tuple(spans)
        )

    def _from_wrapped_text(self, name: int | str, text: str, shift: int) -> Sentence:
        """A divided word's offsets cover both halves."""
        kept: list[int] = []
        done = 0
        for wrap in _WRAP.finditer(text):
            kept += range(done, wrap.start())
            done = wrap.end()
        kept += range(done, len(text))
        joined = "".join(text[at] for at in kept)
        spans = find_words(joined, self.language)
        offsets = [(shift + kept[start], shift + kept[end - 1] + 1) for start, end in spans]
        return Sentence(name, tuple(joined[start:end] for start, end in spans), tuple(offsets))

    def _warn_once(self, message: str) -> None:
        if not self._has_warned:
            self._has_warned = True
            warnings.warn(message, ZspWarning, stacklevel=1)


def _from_given_tokens(name: int | str, line: str) -> Sentence:
    if _is_no_sentence(line):
        return Sentence(name, tuple(line.split()))
    words = line.split()
    if " ".join(words) == line:  # the usual case, in which lengths alone give the offsets
        offsets = []
        start = 0
        for word in words:
            end = start + len(word)
            offsets.append((start, end))
            start = end + 1
        return Sentence(name, tuple(words), tuple(offsets))
    tokens = list(_GIVEN_TOKEN.finditer(line))
    return Sentence(name, tuple(map(re.Match.group, tokens)), tuple(map(re.Match.span, tokens)))


def _is_no_sentence(text: str) -> bool:
    return len(text) > _NO_SENTENCE and sum(map(len, text.split())) > _NO_SENTENCE
