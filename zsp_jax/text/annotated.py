"""The words of treebanks and tagged files, which are never split again."""

import re
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line
from zsp_jax.text.splitter import Sentence
from zsp_jax.text.tables import kept_names
from zsp_jax.treebanks.conllu import conllu_sentences
from zsp_jax.treebanks.reading import ReadOptions, read_annotations
from zsp_jax.treebanks.tagged import Layout, tagged_sentences

_NEW_DOCUMENT = re.compile(r"#\s*+newdoc\b(?:[\s_]*+id\s*+=?\s*+(.*\S))?|-DOCSTART-")
_METADATA = re.compile(r"#\s*+(?:meta::)?([^=]*[^=\s])\s*+=\s*+(.*\S)")


class _Comments:
    """Watches the lines that a reader takes, for the documents and the `# name = value` lines among them."""

    def __init__(self, lines: Iterable[Line]) -> None:
        self._lines = lines
        self._unread: deque[Line] = deque()
        self.document: int | str | None = None
        self.metadata: dict[str, str] = {}

    def __iter__(self) -> Iterator[Line]:
        for line in self._lines:
            if line[1].startswith(("#", "-DOCSTART-")):
                self._unread.append(line)
            yield line

    def read_up_to(self, line: int) -> None:
        """Take in the comments above a line. A value holds until it is given again or the document ends."""
        given = {}
        while self._unread and self._unread[0][0] < line:
            number, text = self._unread.popleft()
            if start := _NEW_DOCUMENT.match(text):
                self.document, self.metadata = start[1] or number, {}
            elif entry := _METADATA.match(text[:10_000]):
                given[entry[1]] = entry[2]
        self.metadata |= given


def conllu_words(path: str, lines: Iterable[Line], keep: Sequence[str], source: str) -> Iterator[Sentence]:
    """Read the words of CoNLL-U. `keep` names comments such as `# genre = news`."""
    comments = _Comments(lines)
    names = None
    for sentence in conllu_sentences(path, comments):
        comments.read_up_to(sentence.line)
        if names is None:
            names = kept_names(path, sentence.line, list(comments.metadata), keep)
        fields = {wanted: comments.metadata.get(name) for wanted, name in names.items()}
        words = tuple([row.form for row in sentence.rows])
        yield Sentence(sentence.id, words, (), source, (), comments.document, fields)


def conll_sentences(path: str, lines: Iterable[Line], column: str | None, source: str) -> Iterator[Sentence]:
    """Read the words of a tagged file. `column` is their column's number; a name is meant for tables."""
    layout = Layout(word_column=int(column) if column and column.isdecimal() else None)
    comments = _Comments(lines)
    try:
        for number, sentence in enumerate(tagged_sentences(path, comments, layout, tags=False), 1):
            comments.read_up_to(sentence.line)
            yield Sentence(number, sentence.words, (), source, (), comments.document)
    except InputError as error:
        raise InputError(path, error.line, error.cause.replace("--word-column", "--column")) from None


def tree_sentences(
    path: str,
    lines: Iterable[Line] | None,
    encoding: str | None,
    dialect: Mapping[str, Any],
    keep: Sequence[str],
    source: str,
) -> Iterator[Sentence]:
    """Read the words of a treebank: from its `lines` if it is a pipe, and otherwise from `path`."""
    number = 0
    for annotation in read_annotations(path, ReadOptions(encoding=encoding, **dialect), lines):
        if annotation is not None and (tree := annotation.continuous).words:
            number += 1
            names = kept_names(path, annotation.line, list(tree.fields), keep)
            fields = {wanted: tree.fields[name] for wanted, name in names.items()}
            yield Sentence(number, tree.words, (), source, (), tree.document, fields)
