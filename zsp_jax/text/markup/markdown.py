"""Divide a Markdown file into passages, without its front matter and its blocks of code."""

import re
from collections.abc import Iterable, Iterator

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, peek_lines
from zsp_jax.text.languages import known_code
from zsp_jax.text.markup.passage import Passage

_PASSAGE = 20_000  # characters, after which a passage ends at an empty line
_LONGEST_PASSAGE = 5_000_000  # or else at any line
_FENCE = re.compile(r"[ >]*+(`{3,}+(?!.*`)|~{3,}+)")
_FRONT_MATTER = re.compile(r"(---|\+\+\+)\s*\n[\w-]++ *[:=].*?\n(?:\1|\.\.\.) *(?=\n|$)", re.DOTALL)
_DECLARED_LANGUAGE = re.compile(r"""^lang(?:uage)? *[:=] *["']?([\w-]+)""", re.MULTILINE)


def markdown_passages(path: StrPath, lines: Iterable[Line]) -> Iterator[Passage]:
    """Give the prose of a Markdown file, whose inline markup is still in it."""
    opening, lines = peek_lines(lines, 100)
    front_matter = _FRONT_MATTER.match("\n".join(text for _, text in opening))
    declaration = _DECLARED_LANGUAGE.search(front_matter[0]) if front_matter else None
    language = known_code(declaration[1]) if declaration else None
    held: list[str] = []
    first_line = start = shift = 0
    for (number, line), is_prose in _marked(path, lines):
        is_prose = is_prose and not (front_matter and shift < front_matter.end())
        is_full = shift - start > (_LONGEST_PASSAGE if line.strip() else _PASSAGE)
        if held and (is_full or not is_prose):
            yield Passage("\n".join(held), first_line, start, "markdown", language)
            held = []
        if is_prose:
            if not held:
                first_line, start = number, shift
            held.append(line)
        shift += len(line) + 1
    if held:
        yield Passage("\n".join(held), first_line, start, "markdown", language)


def _marked(path: StrPath, lines: Iterable[Line]) -> Iterator[tuple[Line, bool]]:
    """Each line, and whether it lies outside the fenced blocks."""
    open_fence: Line | None = None
    for number, line in lines:
        fence = _FENCE.match(line)
        yield (number, line), not fence and not open_fence
        if fence and not open_fence:
            open_fence = (number, fence[1])
        elif fence and open_fence and fence[1].startswith(open_fence[1]) and not line[fence.end() :].strip():
            open_fence = None
    if open_fence:
        raise InputError(path, open_fence[0], "the block of code that starts here is never closed")
