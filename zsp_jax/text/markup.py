"""The text that a reader sees in a web page or in subtitles, as passages that no sentence runs past."""

import html
import re
from collections.abc import Iterable, Iterator
from html.parser import HTMLParser
from itertools import groupby

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, join_lines

CUE_TIMES = re.compile(r"\s*+(\d+:)?\d+:\d+[,.]\d+\s*-->")

_HIDDEN = frozenset({"script", "style", "title", "template", "noscript", "svg", "rt"})
_INLINE = frozenset(
    "a abbr b bdi bdo big cite code data del dfn em font i img ins kbd mark q rb rp rt ruby s samp small "  # noqa: SIM905
    "span strike strong sub sup time tt u var wbr".split()
)
_HTML_SPACE = re.compile(r"[ \t\n\r\f]+")
_CUE_STYLE = re.compile(r"</?[A-Za-z][^<>]{0,200}>|<[\d:.]+>|\{\\[^{}]{0,200}\}")


def page_passages(path: StrPath, lines: Iterable[Line]) -> Iterator[Line]:
    page = _Page()
    try:
        page.feed(join_lines(path, lines))
        # What is left is text or a tag that never closes, on which close() takes quadratic time.
        if page.rawdata.count("<") > 100 and not page.hidden:
            raise InputError(path, page.getpos()[0], "the tag or comment that starts here is never closed")
        page.close()
    except AssertionError as error:  # the parser's way to reject a marked section
        raise InputError(path, page.getpos()[0], f"broken HTML ({error})") from None
    for number, pieces in page.passages:
        yield number, _HTML_SPACE.sub(" ", "".join(pieces))


def subtitle_passages(path: StrPath, lines: Iterable[Line]) -> Iterator[Line]:
    """SubRip or WebVTT. A sentence runs on into a cue that begins in lower case."""
    first_line = 0
    held: list[str] = []
    for number, text in _cues(path, lines):
        runs_on = bool(held) and (text[0].islower() or held[-1].endswith(","))
        if held and not runs_on:
            yield first_line, "\n".join(held)
            held = []
        first_line = first_line if held else number
        held.append(text)
    if held:
        yield first_line, "\n".join(held)


def _cues(path: StrPath, lines: Iterable[Line]) -> Iterator[Line]:
    for is_filled, group in groupby(lines, key=lambda line: bool(line[1].strip())):
        block = list(group)
        if not is_filled or block[0][1].startswith(("WEBVTT", "NOTE", "STYLE", "REGION")):
            continue
        times = [at for at, (_, text) in enumerate(block) if CUE_TIMES.match(text)]
        if not times or times[0] > 1:
            raise InputError(
                path, block[0][0], "expected a cue, with times such as 00:00:01,000 --> 00:00:02,000"
            )
        # Where a blank line is missing, the next cue's number stands just above its times.
        ends = [at - block[at - 1][1].strip().isdigit() for at in times[1:]] + [len(block)]
        for start, end in zip(times, ends, strict=True):
            spoken = "\n".join(text for _, text in block[start + 1 : end])
            if spoken := html.unescape(_CUE_STYLE.sub("", spoken)).strip():
                yield block[start][0], spoken


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.passages: list[tuple[int, list[str]]] = [(1, [])]
        self.hidden: str | None = None  # the element whose end is awaited

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag in _HIDDEN:
            self.hidden = self.hidden or tag
        elif tag == "br":
            self.handle_data(" ")
        else:
            self._end_passage(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag == self.hidden or tag == "ruby":
            self.hidden = None
        elif tag != "br":
            self._end_passage(tag)

    def handle_data(self, data: str) -> None:
        if not self.hidden:
            self.passages[-1][1].append(data)

    def _end_passage(self, tag: str) -> None:
        if tag not in _INLINE and not self.hidden and self.passages[-1][1]:
            self.passages.append((self.getpos()[0], []))
