"""Make sentences, with their words and offsets, out of running text, lines, passages and rows."""

import re
import warnings
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, get_args

import regex

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import Line
from zsp_jax.text.edits import EditedText
from zsp_jax.text.languages import Language
from zsp_jax.text.markup.inline import markup_edits
from zsp_jax.text.markup.passage import Dialect, Passage
from zsp_jax.text.rules.hyphens import NearbyWords, joining_edits, may_be_divided
from zsp_jax.text.running import check_length, running_sentences, text_sentences
from zsp_jax.text.segmentation import UNSPACED, words_and_offsets
from zsp_jax.text.tables import Row
from zsp_jax.treebanks.records import checked_spans
from zsp_jax.trees.tree import Span

CellKind = Literal["text", "sentence", "tokens"]
CELL_KINDS: tuple[CellKind, ...] = get_args(CellKind)

_GIVEN_TOKEN = re.compile(r"\S+(?:[\xa0\u2007\u202f]+\S+)*")  # a no-break space does not split
_UNSPACED_CLAUSE = regex.compile(rf"(?:{UNSPACED}[\p{{P}}\p{{M}}]?){{8}}|\xa0\p{{L}}{{1,40}}\xa0")
# Text this long is no sentence, and the parser refuses it. To get there quickly, it is split only at spaces.
_NO_SENTENCE = 1_000_000

_Words = tuple[tuple[str, ...], tuple[Span, ...]]  # and their offsets


@dataclass(frozen=True)
class Sentence:
    """A sentence's words, and where they came from.

    `offsets` gives each word's characters: in the whole file for running text, otherwise in its line or
    cell. It is empty where the input has only words, and for web pages and subtitles. `source` names the
    file, when several are read. `required_spans` are phrases that the tree must have. `document` tells the
    documents of one file apart, and is None if the file is one. `fields` holds the columns that `keep` names.
    """

    id: int | str
    words: tuple[str, ...]
    offsets: tuple[Span, ...] = ()
    source: str = ""
    required_spans: tuple[Span, ...] = ()
    document: int | str | None = None
    fields: Mapping[str, Any] = field(default_factory=dict, hash=False)


@dataclass(frozen=True)
class Splitter:
    """Splits the text of one file, which `path` names in messages and `source` in its sentences."""

    path: str
    language: Language
    cells: CellKind = "text"
    source: str = ""

    def from_running_text(
        self, lines: Iterable[Line], lines_end_sentences: bool = False
    ) -> Iterator[Sentence]:
        """Split text that is wrapped, or has a sentence or a paragraph a line."""
        document = NearbyWords(lines)
        found = running_sentences(self.path, document, self.language, lines_end_sentences)
        for number, (shift, text, language) in enumerate(found, 1):
            words, offsets = self._words(text, language, shift, document)
            yield Sentence(number, words, offsets, self.source)

    def from_lines(self, lines: Iterable[Line]) -> Iterator[Sentence]:
        """Split the words of each line."""
        for number, line, document in self._filled_lines(lines):
            words, offsets = self._words(line, self.language.of(line))
            yield Sentence(number, words, offsets, self.source, (), document)

    def from_tokens(self, lines: Iterable[Line]) -> Iterator[Sentence]:
        """Take each line's words as its spaces give them."""
        has_warned = False
        for number, line, document in self._filled_lines(lines):
            words, offsets = _given_tokens(line)
            if len(words) <= 2 and not has_warned and _UNSPACED_CLAUSE.search(line):
                has_warned = True
                cause = (
                    "this line is written without spaces (or with no-break ones), so a clause is one token"
                )
                advice = "--input lines splits it into words"
                warnings.warn(f"{self.path}:{number}: {cause}; {advice}", ZspWarning, stacklevel=1)
            yield Sentence(number, words, offsets, self.source, (), document)

    def from_passages(self, passages: Iterable[Passage], has_offsets: bool = True) -> Iterator[Sentence]:
        """Split the text that was taken out of markup."""
        count = 0
        for passage in passages:
            language = Language(passage.language) if passage.language else self.language
            for words, offsets in self._split(
                passage.text, passage.line, language, passage.markup, passage.shift
            ):
                count += 1
                offsets = offsets if has_offsets else ()
                yield Sentence(count, words, offsets, self.source, (), passage.document, passage.fields or {})

    def from_rows(self, rows: Iterable[Row]) -> Iterator[Sentence]:
        """Split the rows of a table. All the sentences of a row have its id."""
        for row in rows:
            document = row.id if row.document is None else row.document
            fields = row.fields or {}
            if row.required_spans not in (None, []):
                words, offsets = self._whole_cell(row)
                expected = 'expected "required_spans" as [start, end] within the words'
                spans = checked_spans(self.path, row.line, row.required_spans, len(words), expected)
                yield Sentence(row.id, words, offsets, self.source, tuple(spans), document, fields)
                continue
            if isinstance(row.content, str) and self.cells == "text":
                found: Iterable[_Words] = self._split(row.content, row.line, self.language, "cell")
            else:
                found = [self._whole_cell(row)]
            for words, offsets in found:
                yield Sentence(row.id, words, offsets, self.source, (), document, fields)

    def one_sentence(self, text: str) -> _Words:
        """Split a text that is known to be one sentence into its words, and give their offsets."""
        return self._words(text, self.language.of(text))

    def _filled_lines(self, lines: Iterable[Line]) -> Iterator[tuple[int, str, int | None]]:
        """Each line with text, and its document. One starts after a blank line, and has its line number."""
        document, has_text, follows_blank = None, False, False
        for number, line in lines:
            if not line or line.isspace():
                follows_blank = has_text
                continue
            if follows_blank or (not has_text and number > 1):
                document = number
            has_text, follows_blank = True, False
            check_length(self.path, number, line)
            yield number, line, document

    def _whole_cell(self, row: Row) -> _Words:
        content = row.content
        if isinstance(content, str):
            check_length(self.path, row.line, content)
            if self.cells == "tokens":
                return _given_tokens(content)
            edited = EditedText(content, markup_edits(content, "cell"))
            words, offsets = self.one_sentence(edited.text)
            return words, tuple(edited.original_spans(offsets))
        if not isinstance(content, list) or not all(isinstance(word, str) and word for word in content):
            cause = "the text must be a string, and the words a list of strings, none of them empty"
            raise InputError(self.path, row.line, f"{cause}; {row.column!r} is neither")
        # Some corpora keep a document as a list of its sentences or paragraphs.
        if self.cells != "tokens" and not row.is_named_as_words and any(" " in word for word in content):
            cause = f"{row.column!r} is a list whose items hold spaces, so they may be sentences or words"
            raise InputError(
                self.path, row.line, f"{cause}; join sentences into a string, or give --cells tokens"
            )
        return tuple(content), ()

    def _split(
        self, text: str, line: int, language: Language, markup: Dialect | None, shift: int = 0
    ) -> Iterator[_Words]:
        """The sentences of a text that is held whole, with offsets that count its markup."""
        edits = markup_edits(text, markup) if markup else []
        edited = EditedText(text, edits) if edits else None
        text = edited.text if edited else text
        document = NearbyWords([(line, text)]) if "\n" in text else ()
        for start, sentence, code in text_sentences(self.path, line, text, language):
            if edited:
                words, offsets = self._words(sentence, code, start, document)
                yield words, tuple(edited.original_spans(offsets, shift))
            else:
                yield self._words(sentence, code, shift + start, document)

    def _words(
        self, text: str, language: str | None, shift: int = 0, document: Container[str] = ()
    ) -> _Words:
        if _is_no_sentence(text):
            return tuple(text.split()), ()
        try:
            if may_be_divided(text) and (edits := joining_edits(text, language, document)):
                joined = EditedText(text, edits)
                words, spans = words_and_offsets(joined.text.replace("\n", " "), language)
                return words, tuple(joined.original_spans(spans, shift))
            return words_and_offsets(text.replace("\n", " "), language, shift)
        except ZspError as error:
            raise InputError(self.path, None, str(error)) from None


def _given_tokens(line: str) -> _Words:
    words = line.split()
    if _is_no_sentence(line):
        return tuple(words), ()
    if " ".join(words) == line:  # the usual case, in which lengths alone give the offsets
        offsets = []
        start = 0
        for word in words:
            end = start + len(word)
            offsets.append((start, end))
            start = end + 1
        return tuple(words), tuple(offsets)
    tokens = list(_GIVEN_TOKEN.finditer(line))
    return tuple(map(re.Match.group, tokens)), tuple(map(re.Match.span, tokens))


def _is_no_sentence(text: str) -> bool:
    return len(text) > _NO_SENTENCE and sum(map(len, text.split())) > _NO_SENTENCE
