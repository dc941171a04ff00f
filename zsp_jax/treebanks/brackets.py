"""Bracketed trees in their many dialects. Nothing here recurses, so any depth can be read."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.annotation import ROOT, Annotation
from zsp_jax.treebanks.tagsets import PENN_TAGS, WRAPPERS, is_any_punctuation, is_empty_element, is_syntactic
from zsp_jax.trees.tree import UNLABELLED, Tree

LEAF_FORMS = ("join", "first", "words", "unlabelled")

Lines = list[tuple[int, str]]

# Only ASCII white space separates: a no-break or an ideographic space belongs to its word.
_TOKEN = re.compile(r"[()]|[^() \t\r\f\v]+")
_STARRED_LEAF = re.compile(r"\(([^()\s#]+)\s+(\*[^()\s]*)")
_COMMENT = re.compile(r"[#%;<]|//|/\*|\*x\*")
_NESTED = re.compile(r"\([^()]*\(")
_TREE_INSIDE = re.compile(r"\([^()\s]*\s*\([^()\s]+ [^()]+\)")
_NAME_THEN_TREE = re.compile(r"(<[^<>]*>\s*)+(?=\([^()\s]*\s*\()|[^()#%;]*\t *(?=\()")
# SPMRL appends features to a label, as in NN##lem=cat|num=s##. A lemma may hold a space or a bracket.
_FEATURES = re.compile(r"(\([^()\s#]+##)(?:(?!##).)*##+(?=\s)")
_FIRST_TAG_IN_META = re.compile(r"\(META\s+(?:\(([^()\s]+)\s+)+")
_WRAPPER_LINE = re.compile(r"\((TOP|ROOT|VROOT)?[ \t]*(\(|$)")
_ESCAPES = {"-LRB-": "(", "-RRB-": ")", "-LSB-": "[", "-RSB-": "]", "-LCB-": "{", "-RCB-": "}"}
_ESCAPES |= {"*LRB*": "(", "*RRB*": ")", "\\/": "/", "\\*": "*"}
_ESCAPE = re.compile("|".join(map(re.escape, _ESCAPES)))
_MARKUP = frozenset({"CODE", "META", "METADATA", "COMMENT"})
_STATUS_LABELS = ("PIECES", "REFUSED")  # `zsp parse` writes them on the root


@dataclass(frozen=True)
class Dialect:
    """What a file cannot say about itself.

    `leaves` settles brackets with several bare fields: "join" makes (NNP Den Haag) one word, "first"
    takes the word from (NNS cats cat), "words" reads (NP the cat) as two words, and "unlabelled" reads
    ((the cat) sat). Nodes in `drop_labels` are markup; those in `keep_labels` never are.
    """

    leaves: str | None = None
    drop_labels: tuple[str, ...] = ()
    keep_labels: tuple[str, ...] = ()


def unescape(word: str) -> str:
    return _ESCAPE.sub(lambda match: _ESCAPES[match[0]], word)


def parse_brackets(
    path: StrPath, lines: Iterable[tuple[int, str]], dialect: Dialect
) -> Iterator[Annotation | InputError]:
    for block in _blocks(path, lines, dialect):
        try:
            # A stray bracket casts doubt on its whole block, so nothing is yielded before the end.
            yield from list(_BlockParser(path, block, dialect).parse())
        except InputError as error:
            yield error


def _blocks(path: StrPath, lines: Iterable[tuple[int, str]], dialect: Dialect) -> Iterator[Lines]:
    """Group the lines of each tree, leaving out comments and headers, so that an error stays local."""
    block: Lines = []
    depth = margin = 0
    for number, text in lines:
        text = _FEATURES.sub(r"\1", text) if "##" in text else text
        content = text.lstrip()
        indent = len(text) - len(content)
        if not content:
            continue
        if depth <= 0 and not content.startswith(("(", ")")):
            if name := _NAME_THEN_TREE.match(content):
                text = content = content[name.end() :]
            elif _COMMENT.match(content):
                _warn_of_tree(path, number, content)
                continue
            elif not _NESTED.search(content) and content.count("(") == content.count(")"):
                continue
        closed = depth <= 0 and (indent <= margin or len(block) == 1 and depth == 0) and content[0] != ")"
        if block and (closed or _restarts(block[0][1], text, dialect)):
            yield block
            block, depth = [], 0
        if not block:
            margin = indent
        block.append((number, text))
        depth += text.count("(") - text.count(")")
    # An unclosed tree has swallowed the rest of the file. The trees in it begin at the margin.
    starts = [at for at, (_, text) in enumerate(block) if at == 0 or (depth > 0 and text.startswith("("))]
    for start, end in zip(starts, [*starts[1:], len(block)], strict=False):
        yield [line for line in block[start:end] if depth <= 0 or not _COMMENT.match(line[1])]


def _warn_of_tree(path: StrPath, line: int, comment: str) -> None:
    if _TREE_INSIDE.search(comment):
        warnings.warn(f"{path}:{line}: the tree in this comment is not read", ZspWarning, stacklevel=2)


def _restarts(first: str, text: str, dialect: Dialect) -> bool:
    """Whether a line opens the same wrapper that the unfinished tree did."""
    if dialect.leaves == "unlabelled" or not (again := _WRAPPER_LINE.match(text)):
        return False
    opening = _WRAPPER_LINE.match(first)
    return opening is not None and opening[1] == again[1]


class _Node:
    __slots__ = ("blank", "children", "fields", "has_features", "label", "line", "slot", "start")

    def __init__(self, line: int, start: int, slot: int, label: str | None) -> None:
        self.line, self.start, self.slot, self.label = line, start, slot, label
        self.fields: list[str] = []
        self.children, self.blank, self.has_features = 0, "", False


class _BlockParser:
    """A stack of open brackets, and the words and phrases of the tree so far."""

    def __init__(self, path: StrPath, block: Lines, dialect: Dialect) -> None:
        self.path, self.block, self.dialect = path, block, dialect
        text = " ".join(text for _, text in block)
        starred = _STARRED_LEAF.findall(text) if "*" in text else []
        self.stars_mark_empty = any(tag != "-NONE-" and is_empty_element(word, tag) for tag, word in starred)
        self.bare_words = dialect.leaves in ("words", "unlabelled")
        # In OntoNotes, META is a phrase over real words.
        worded = {"META" for tag in _FIRST_TAG_IN_META.findall(text) if tag in PENN_TAGS}
        self.markup = (_MARKUP - worded).union(dialect.drop_labels).difference(dialect.keep_labels)
        self.stack: list[_Node] = []
        self._start_tree()

    def _start_tree(self) -> None:
        self.words: list[str] = []
        self.tags: list[str] = []
        self.phrases: list[tuple[tuple[int, int], str] | None] = []
        self.beside: list[tuple[_Node, int]] = []  # the root's children, and where their words end
        self.dropped: list[str] = []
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
                    if token != ")" and (_COMMENT.match(token) or text[match.start() - 1] == "\t"):
                        _warn_of_tree(self.path, line, text[match.start() :])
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
            if not node.blank:
                raise InputError(self.path, node.line, f"({node.label or ''} ) holds no word")
            node.fields.append(node.blank)
        if self._names_the_tree(node):
            self.dropped.append("ID nodes")
        elif node.children or (self.bare_words and len(node.fields) > 1):
            self._flush_bare_words(node)
            if len(self.words) > node.start:
                self.phrases[node.slot] = ((node.start, len(self.words)), node.label or "")
        else:
            self._add_word(self._leaf_word(node), node.label or UNLABELLED, node.has_features)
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

    def _add_word(self, word: str, tag: str, has_features: bool = False) -> None:
        real = has_features or tag in self.dialect.keep_labels
        if not real and is_empty_element(word, tag, self.stars_mark_empty):
            self.dropped.append("empty elements")
        else:
            self.words.append(unescape(word))
            self.tags.append(tag)

    def _finish(self, root: _Node) -> Annotation:
        phrases = [phrase for phrase in self.phrases if phrase is not None]
        if root.label == "" and len(phrases) > 1 and len(self.beside) > 1:
            self._refuse_unknown_metadata()
        first = 0
        while first + 1 < len(phrases) and phrases[first][1] in WRAPPERS:
            if phrases[first][0] != phrases[first + 1][0]:
                break
            first += 1
        spans = tuple(span for span, _ in phrases[first:])
        labels = tuple(label or ROOT for _, label in phrases[first:])
        status = "ok"
        if labels and labels[0] in _STATUS_LABELS:
            status = labels[0].lower()
            labels = (UNLABELLED if set(self.tags) == {UNLABELLED} else ROOT, *labels[1:])
        tree = Tree(tuple(self.words), spans, labels, tuple(self.tags), status=status)
        annotation = Annotation(root.line, tree, dropped=tuple(self.dropped))
        self._start_tree()
        return annotation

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
