"""Turn the lines of a tree into its words and phrases."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.brackets.blocks import COMMENT, FAILED_PARSE, tree_blocks, warn_of_tree
from zsp_jax.treebanks.brackets.dialect import Dialect
from zsp_jax.treebanks.brackets.leaves import in_sentence_order, without_lemmas
from zsp_jax.treebanks.tagsets import (
    PENN_TAGS,
    is_any_punctuation,
    is_empty_element,
    is_syntactic,
    looks_like_phrase,
)
from zsp_jax.trees.labels import ROOT, WRAPPERS
from zsp_jax.trees.spelling import unescape
from zsp_jax.trees.tree import UNLABELLED, Tree

# Only ASCII white space separates: a no-break or an ideographic space belongs to its word.
_TOKEN = re.compile(r"[()]|[^() \t\r\f\v]+")
_STARRED_LEAF = re.compile(r"\(([^()\s#]+)\s+(\*[^()\s]*)")
_FIRST_TAG_IN_META = re.compile(r"\(META\s+(?:\(([^()\s]+)\s+)+")
# GreynirCorpus annotates a word inside its leaf, as in (no_ft cats (lemma cat)).
_LEAF_ANNOTATION = re.compile(r"\((lemma|exp_seg|exp_abbrev) [^()]*\)")
MARKUP = frozenset({"CODE", "META", "METADATA", "COMMENT"})
# MASC tags the text's own brackets as it tags markup.
_OPENING_AS_CODE = re.compile(r"\(CODE(?=\s+(?:-L[RSC]B-|[\[{])\s*\))")
_CLOSING_AS_CODE = re.compile(r"\(CODE(?=\s+(?:-R[RSC]B-|[\]}])\s*\))")
# Floresta writes a mark without a tag, as in (.). STTS's tags $. and $, are no marks.
_BARE_MARK = re.compile(r"(?!\$.)[\W_]+")
STATUS_LABELS = ("PIECES", "REFUSED")  # `zsp parse` writes them on the root


class FailedParse(InputError):
    """Where a tree should be, a parser has said that it found none."""


def parse_brackets(
    path: StrPath, lines: Iterable[Line], dialect: Dialect
) -> Iterator[Annotation | InputError]:
    """Yield each tree of a bracketed file, or the error that a malformed one gives."""
    return without_lemmas(parse_blocks(path, lines, dialect), dialect)


def parse_blocks(path: StrPath, lines: Iterable[Line], dialect: Dialect) -> Iterator[Annotation | InputError]:
    """Parse any part of a file, without judging from it whether the leaves hold lemmas."""
    seen = _SeenLabels(phrases=set(), tags=set())
    for block in tree_blocks(path, lines, dialect):
        number, text = block[0]
        if len(block) == 1 and FAILED_PARSE.fullmatch(text):
            yield FailedParse(path, number, f"{text.strip()[:40]} holds no word: it is a failed parse")
            continue
        after_tab = block[-1][1].partition(")\t")[2]
        try:
            # A stray bracket casts doubt on its whole block, so nothing is yielded before the end.
            annotations = list(_BlockParser(path, block, dialect, seen).parse())
            yield from [in_sentence_order(path, annotation, after_tab) for annotation in annotations]
        except InputError as error:
            yield error


class _SeenLabels(NamedTuple):
    """What the file's trees have used so far, which tells an empty phrase from a tag that lost its word."""

    phrases: set[str]
    tags: set[str]


class _Node:
    __slots__ = ("blank", "children", "fields", "has_features", "label", "line", "slot", "start")

    def __init__(self, line: int, start: int, slot: int, label: str | None) -> None:
        self.line, self.start, self.slot, self.label = line, start, slot, label
        self.fields: list[str] = []
        self.children, self.blank, self.has_features = 0, "", False


class _BlockParser:
    """A stack of open brackets, and the words and phrases of the tree so far."""

    def __init__(self, path: StrPath, block: list[Line], dialect: Dialect, seen: _SeenLabels) -> None:
        self.path, self.block, self.dialect, self.seen = path, block, dialect, seen
        text = " ".join(text for _, text in block)
        starred = _STARRED_LEAF.findall(text) if "*" in text else []
        self.stars_mark_empty = any(tag != "-NONE-" and is_empty_element(word, tag) for tag, word in starred)
        self.bare_words = dialect.leaves in ("words", "unlabelled")
        # In OntoNotes, META is a phrase over real words.
        worded = {"META" for tag in _FIRST_TAG_IN_META.findall(text) if tag in PENN_TAGS}
        self.markup = (MARKUP - worded).union(dialect.drop_labels).difference(dialect.keep_labels)
        self.stack: list[_Node] = []
        self._start_tree()
        if "(lemma " in text and "lemma" not in dialect.keep_labels:
            self._drop_leaf_annotations(text)
        if "(CODE" in text and "CODE" not in dialect.drop_labels:
            self.block = [(number, _with_brackets_tagged(line)) for number, line in self.block]

    def _drop_leaf_annotations(self, text: str) -> None:
        """Several words may share a lemma. Unless the dialect joins them, they are a phrase."""
        self.dropped += [f"{label} nodes" for label in _LEAF_ANNOTATION.findall(text)]
        self.block = [(number, _LEAF_ANNOTATION.sub("", line)) for number, line in self.block]
        self.bare_words = self.bare_words or self.dialect.leaves is None

    def _start_tree(self) -> None:
        self.words: list[str] = []
        self.tags: list[str] = []
        self.phrases: list[tuple[tuple[int, int], str] | None] = []
        self.beside: list[tuple[_Node, int]] = []  # the root's children, and where their words end
        self.dropped: list[str] = []
        self.empty: list[_Node] = []  # brackets with a label and nothing else
        self.markup_depth = 0

    def parse(self) -> Iterator[Annotation]:
        for line, text in self.block:
            for match in _TOKEN.finditer(text):
                token = match[0]
                if self.markup_depth:
                    self._skip_markup(token)
                elif token == "(":
                    self._open(line)
                elif token.isspace():
                    # Some files are indented with no-break spaces; others have such a space as a word.
                    if self.stack and self.stack[-1].label:
                        self.stack[-1].blank = token
                elif not self.stack:
                    if token != ")" and (COMMENT.match(token) or text[match.start() - 1] == "\t"):
                        warn_of_tree(self.path, line, text[match.start() :])
                        break
                    cause = "a closing bracket too many" if token == ")" else f"{token!r} is outside any tree"
                    raise InputError(self.path, line, cause)
                elif token != ")":
                    self._field(token)
                elif (root := self._close()) is not None:
                    yield self._finish(root)
        if self.dropped and not self.stack and not self.markup_depth:  # markup outside any tree
            yield Annotation(self.block[0][0], Tree((), ()), dropped=tuple(self.dropped))
        if self.stack or self.markup_depth:
            line = self.stack[0].line if self.stack else self.block[0][0]
            raise InputError(self.path, line, "the tree that starts here has an unclosed bracket")

    def _open(self, line: int) -> None:
        if self.stack:
            parent = self.stack[-1]
            parent.label = parent.label or ""
            self._flush_bare_words(parent)
        label = UNLABELLED if self.dialect.leaves == "unlabelled" else None
        self.stack.append(_Node(line, len(self.words), len(self.phrases), label))
        self.phrases.append(None)

    def _field(self, token: str) -> None:
        node = self.stack[-1]
        if node.label is not None:
            node.fields.append(token)
            return
        node.label, node.has_features = token.partition("##")[0].strip() or token, "##" in token
        if node.label in self.markup:
            self.stack.pop()
            self.phrases.pop()
            self.markup_depth = 1
            self.dropped.append(f"{node.label} nodes")

    def _skip_markup(self, token: str) -> None:
        self.markup_depth += (token == "(") - (token == ")")
        if not self.markup_depth and self.stack:
            self.stack[-1].children += 1

    def _close(self) -> _Node | None:
        """Close the innermost bracket, and return it if it was the root."""
        node = self.stack.pop()
        if not node.children and not node.fields:
            if node.blank:
                node.fields.append(node.blank)
            elif node.label and _BARE_MARK.fullmatch(unescape(node.label)):
                node.fields.append(node.label)
        if not node.children and not node.fields:
            self.empty.append(node)
        elif self._names_the_tree(node):
            self.dropped.append("ID nodes")
        elif node.children or (self.bare_words and len(node.fields) > 1):
            self._flush_bare_words(node)
            if len(self.words) > node.start:
                self.phrases[node.slot] = ((node.start, len(self.words)), node.label or "")
        else:
            # `zsp parse` tags every word X, whatever it looks like.
            is_real = node.has_features or (node.label == UNLABELLED and not self.bare_words)
            self._add_word(self._leaf_word(node), node.label or UNLABELLED, is_real)
        if len(self.stack) == 1 and len(self.words) > node.start:
            self.beside.append((node, len(self.words)))
        if not self.stack:
            return node
        self.stack[-1].children += 1
        return None

    def _names_the_tree(self, node: _Node) -> bool:
        """ID is also a part of speech, so it must be beside the tree, or numbered and under the root."""
        if node.label != "ID" or node.children or len(self.stack) > 1 or "ID" in self.dialect.keep_labels:
            return False
        return not self.stack or self.stack[0].label in WRAPPERS or any(map(str.isdigit, node.fields[0]))

    def _leaf_word(self, node: _Node) -> str:
        if len(node.fields) == 1 or self.dialect.leaves == "first":
            return node.fields[0]
        if self.dialect.leaves == "join":
            return " ".join(node.fields)
        raise InputError(
            self.path,
            node.line,
            f"the leaf ({node.label} {' '.join(node.fields[:6])}) has {len(node.fields)} fields; use "
            "--leaves join if they are one word, first if the word comes first, or words if each is a word",
        )

    def _flush_bare_words(self, node: _Node) -> None:
        if node.fields and not self.bare_words:
            raise InputError(
                self.path,
                node.line,
                f"{node.fields[0]!r} stands without a tag among the children of ({node.label} ...); use "
                "--leaves words if words have no tags, or unlabelled if phrases have no labels either",
            )
        for word in node.fields:
            self._add_word(word, UNLABELLED)
        node.fields.clear()

    def _add_word(self, word: str, tag: str, is_real: bool = False) -> None:
        is_real = is_real or tag in self.dialect.keep_labels
        if not is_real and is_empty_element(word, tag, self.stars_mark_empty):
            self.dropped.append("empty elements")
        else:
            self.words.append(unescape(word))
            self.tags.append(tag)

    def _finish(self, root: _Node) -> Annotation:
        phrases = [phrase for phrase in self.phrases if phrase is not None]
        self.seen.phrases.update([label for _, label in phrases])
        self.seen.tags.update(self.tags)
        self._count_empty_phrases()
        if root.label == "" and len(phrases) > 1 and len(self.beside) > 1:
            self._refuse_unknown_metadata()
        status = "ok"
        if phrases and root.label in STATUS_LABELS:
            status = str(root.label).lower()
            phrases[0] = (phrases[0][0], UNLABELLED if set(self.tags) == {UNLABELLED} else ROOT)
        first = 0
        while first + 1 < len(phrases) and phrases[first][1] in WRAPPERS:
            if phrases[first][0] != phrases[first + 1][0]:
                break
            first += 1
        spans = tuple(span for span, _ in phrases[first:])
        labels = tuple(label or ROOT for _, label in phrases[first:])
        wrappers = tuple(label for _, label in phrases[:first])
        tree = Tree(tuple(self.words), spans, labels, tuple(self.tags), status=status, wrappers=wrappers)
        annotation = Annotation(root.line, tree, dropped=tuple(self.dropped))
        self._start_tree()
        return annotation

    def _count_empty_phrases(self) -> None:
        """A phrase without words loses nothing. A tag without one shows that a word is missing."""
        for node in self.empty:
            label = node.label or ""
            is_phrase = label in self.seen.phrases or looks_like_phrase(label)
            if not is_phrase or label in self.seen.tags or label in WRAPPERS:
                raise InputError(self.path, node.line, f"({label} ) holds no word")
            self.dropped.append("empty phrases")

    def _refuse_unknown_metadata(self) -> None:
        """Beside the main phrase, a bare wrapper may hold punctuation, and words or phrases we recognise."""
        main = max(self.beside, key=lambda child: (child[0].children > 0, child[1] - child[0].start))[0]
        for node, end in self.beside:
            label = node.label or ""
            known = label in ("", main.label, *self.dialect.keep_labels) or is_syntactic(label)
            if not (
                known
                or all(map(is_any_punctuation, self.words[node.start : end], self.tags[node.start : end]))
            ):
                raise InputError(
                    self.path,
                    node.line,
                    f"({label} ...) stands beside the tree; use --drop-label {label} if it is metadata, "
                    f"or --keep-label {label} if it holds words",
                )


def _with_brackets_tagged(line: str) -> str:
    return _CLOSING_AS_CODE.sub("(-RRB-", _OPENING_AS_CODE.sub("(-LRB-", line))
