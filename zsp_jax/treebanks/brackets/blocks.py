"""Group a file's lines by tree, without comments and headers, so that an error stays local."""

import re
import warnings
from collections.abc import Iterable, Iterator

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.limits import MAX_TREE_CHARACTERS
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.treebanks.brackets.dialect import Dialect

COMMENT = re.compile(r"[#%;<]|//|/\*|\*x\*")
# What parsers write for a sentence that they give up on.
FAILED_PARSE = re.compile(
    r"\s*+(\(\s*+(TOP|ROOT|VROOT|S1)?\s*+(\(\s*+\)\s*+)?\)|null|SENTENCE_SKIPPED_OR_UNPARSABLE)\s*+"
)

_NESTED = re.compile(r"\([^()]*\(")
_TREE_INSIDE = re.compile(r"\([^()\s]*\s*\([^()\s]+ [^()]+\)")
_NAME_THEN_TREE = re.compile(r"(<[^<>]*>\s*)+(?=\([^()\s]*\s*\()|[^()#%;]*\t *(?=\()")
# SPMRL appends features to a label, as in NN##lem=cat|num=s##. A lemma may hold a space or a bracket.
_FEATURES = re.compile(r"(\([^()\s#]+##)(?:(?!##).)*##+(?=\s)")
_WRAPPER_LINE = re.compile(r"\((TOP|ROOT|VROOT)?[ \t]*(\(|$)")


def tree_blocks(path: StrPath, lines: Iterable[Line], dialect: Dialect) -> Iterator[list[Line]]:
    """Group a bracketed file's lines into the lines of each tree."""
    block: list[Line] = []
    depth = margin = characters = 0
    for number, text in _with_plain_brackets(lines):
        content = text.lstrip()
        indent = len(text) - len(content)
        if not content:
            continue
        if depth <= 0 and not content.startswith(("(", ")")):
            text = content = _tree_on_line(path, number, content)
            if not content:
                continue
        is_one_whole_line = len(block) == 1 and depth == 0
        is_closed = depth <= 0 and (indent <= margin or is_one_whole_line) and content[0] != ")"
        if block and (is_closed or _restarts(block[0][1], text, dialect)):
            yield block
            block, depth, characters = [], 0, 0
        if not block:
            margin = indent
        block.append((number, text))
        depth += text.count("(") - text.count(")")
        characters += len(text)
        if characters > MAX_TREE_CHARACTERS:
            cause = f"the tree that starts here is over {MAX_TREE_CHARACTERS:,} characters long"
            raise InputError(path, block[0][0], f"{cause}; has it an unclosed bracket?")
    if depth > 0:
        yield from _split_at_margin(block)
    elif block:
        yield block


def warn_of_tree(path: StrPath, line: int, comment: str) -> None:
    """Warn if a comment holds a tree, since that tree is not read."""
    if _TREE_INSIDE.search(comment):
        warnings.warn(f"{path}:{line}: the tree in this comment is not read", ZspWarning, stacklevel=2)


def _with_plain_brackets(lines: Iterable[Line]) -> Iterator[Line]:
    r"""The lines without features or backslash escapes, so that each bracket left belongs to a tree.

    In (SYM \) the backslash is a word. So \) is an escape only where something else shows it to be.
    """
    uses_backslashes = False
    for number, text in lines:
        if "##" in text:
            text = _FEATURES.sub(r"\1", text)
        uses_backslashes = uses_backslashes or "\\(" in text or "(lemma " in text
        if "\\" in text:
            balances_if_escaped = text.count("(") == text.count(")") - text.count("\\)")
            if uses_backslashes or (balances_if_escaped and text.startswith("(")):
                text = text.replace("\\(", "-LRB-").replace("\\)", "-RRB-")
        yield number, text


def _tree_on_line(path: StrPath, number: int, content: str) -> str:
    """What is to be parsed of a line between trees: nothing of a comment or a heading."""
    if name := _NAME_THEN_TREE.match(content):
        return content[name.end() :]
    if COMMENT.match(content):
        warn_of_tree(path, number, content)
        return ""
    is_prose = not _NESTED.search(content) and content.count("(") == content.count(")")
    return "" if is_prose and not FAILED_PARSE.fullmatch(content) else content


def _restarts(first: str, text: str, dialect: Dialect) -> bool:
    """Whether a line opens the same wrapper that the unfinished tree did."""
    if dialect.leaves == "unlabelled" or not (again := _WRAPPER_LINE.match(text)):
        return False
    opening = _WRAPPER_LINE.match(first)
    return opening is not None and opening[1] == again[1]


def _split_at_margin(swallowed: list[Line]) -> Iterator[list[Line]]:
    """An unclosed tree has swallowed the rest of the file. The trees in it begin at the margin."""
    block = swallowed[:1]
    for number, text in swallowed[1:]:
        if text.startswith("("):
            yield block
            block = []
        if not COMMENT.match(text):
            block.append((number, text))
    yield block
