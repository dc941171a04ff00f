"""What a file says of a sentence besides its words and tags: its document, and the text's own spacing.

CoNLL-U has them in the comments `# newdoc` and `# text =`, which any column file may use, and CoNLL-2003 has
`-DOCSTART-`. A JSON record has the fields "document" and "source", and "text" or "offsets".
"""

import json
import re
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from zsp_jax.files.reading import Line
from zsp_jax.treebanks.tagged.layout import TaggedSentence

NEW_DOCUMENT = re.compile(r"^(?:#[ \t]*newdoc\b(?:[ \t]+id[ \t]*=(.*))?|-DOCSTART-)", re.MULTILINE)

_TEXT = re.compile(r"#\s*text\s*=(.*)")
_FIELD = re.compile(r'"(?:document|source|text|offsets)"')
_FARTHEST_WORD = 60  # characters past the word before


class Placed(NamedTuple):
    """A sentence in its context."""

    words: Sequence[str]
    tags: Sequence[str]  # empty if it is untagged
    attached: Sequence[bool] = ()  # whether each word has no space before it; empty if that is unknown
    document: int | str | None = None  # the same for the sentences of one document

    @property
    def text(self) -> str:
        """The words with the text's own spacing."""
        attached = self.attached or [False] * len(self.words)
        return "".join(" " * (not joins) + word for word, joins in zip(self.words, attached, strict=True))[1:]


class Context:
    """Watches the lines of one file on their way to a reader, and then places the sentences that it reads."""

    def __init__(self) -> None:
        self._notes: deque[Line] = deque()
        self._document: str | None = None

    def watch(self, lines: Iterable[Line]) -> Iterator[Line]:
        """Pass the lines on unchanged."""
        for line in lines:
            if line[1].startswith(("#", "{", "-DOCSTART-")):
                self._notes.append(line)
            yield line

    def place(self, sentence: TaggedSentence) -> Placed:
        """Add the context of the file's next sentence."""
        text = ""
        while self._notes and self._notes[0][0] <= sentence.line:
            number, line = self._notes.popleft()
            if marker := NEW_DOCUMENT.match(line):
                self._document = (marker[1] or "").strip() or str(number)
            elif comment := _TEXT.match(line):
                text = comment[1]
            elif line[0] == "{" and _FIELD.search(line):
                with suppress(ValueError, RecursionError):  # a word, or a record that is not on one line
                    record = json.loads(line)
                    self._document, text = _document_of(record), _text_of(record)
        return Placed(sentence.words, sentence.tags, attached_in(text, sentence.words), self._document)


def attached_by_offsets(offsets: Sequence[Sequence[int]]) -> list[bool]:
    """Say which words begin where the one before ends."""
    return [False] * bool(offsets) + [before[1] == word[0] for before, word in pairwise(offsets)]


def attached_in(text: str, words: Sequence[str]) -> list[bool]:
    """Say which words follow the one before without a space in `text`.

    The words may leave out its punctuation, and some may be spelt otherwise, as "de le" is for "du".
    """
    if not text:
        return []
    attached = []
    end, missed = 0, 1  # nothing is attached to the start
    for word in words:
        start = text.find(word, end, end + _FARTHEST_WORD + len(word))
        if start < 0 or (start > end + 1 and _count_words(text[end:start]) > missed):
            attached.append(False)
            missed += 1
        else:
            attached.append(start == end and not missed)
            end, missed = start + len(word), 0
    return attached


def _count_words(text: str) -> int:
    return sum(any(map(str.isalnum, piece)) for piece in text.split())


def _document_of(record: dict[str, Any]) -> str | None:
    names = [str(record[field]) for field in ("source", "document") if record.get(field) not in (None, "")]
    return ":".join(names) or None


def _text_of(record: dict[str, Any]) -> str:
    """The reader itself refuses a record whose words are not strings."""
    with suppress(KeyError, TypeError, ValueError, IndexError):
        return Placed(record["words"], (), attached_by_offsets(record["offsets"])).text
    return record["text"] if isinstance(record.get("text"), str) else ""
