"""The text that a browser shows of a web page."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from zsp_jax.errors import InputError
from zsp_jax.files.reading import Line, StrPath, join_lines
from zsp_jax.text.languages import known_code
from zsp_jax.text.markup.passage import Passage

MAX_PAGE_DEPTH = 5_000
BLOCKS = frozenset(
    "address article aside blockquote body caption center dd details dialog dir div dl dt fieldset "  # noqa: SIM905
    "figcaption figure footer form h1 h2 h3 h4 h5 h6 header hgroup hr html legend li main menu nav ol "
    "option p pre section summary table tbody td textarea tfoot th thead tr ul".split()
)
_HIDDEN = frozenset(
    "annotation annotation-xml audio canvas datalist head iframe noembed noframes rp rt script style "  # noqa: SIM905
    "svg template title video".split()
)
_BOXES = frozenset({"button", "img", "input", "label", "select"})  # in the line, but no part of a word
_HIDING_STYLE = re.compile(r"(?:^|;)\s*(?:display\s*:\s*none|visibility\s*:\s*hidden)", re.IGNORECASE)
_SPACE = re.compile(r"[ \t\n\r\f]+")

_NOSCRIPT = re.compile(r"<noscript\b.*?</noscript\s*>", re.IGNORECASE | re.DOTALL)
_LAST_NOSCRIPT_END = re.compile(r".*</noscript\s*>", re.IGNORECASE | re.DOTALL)
_SELF_CLOSED = re.compile(
    r"<(script|style|title|textarea|iframe|video|audio|canvas)\b[^<>]*/>", re.IGNORECASE
)
_NESTING_TAG = re.compile(
    r"<(/?)(?!(?:a|area|base|br|col|dd|dt|hr|img|input|li|link|meta|option|p|source|td|th|tr|wbr)\b)"
    r"[a-z][^<>]*+(?<!/)>",
    re.IGNORECASE,
)


def page_passages(path: StrPath, lines: Iterable[Line]) -> Iterator[Passage]:
    """Give the text of each block of a page, with the language that is declared for it."""
    from selectolax.lexbor import LexborHTMLParser

    source = _as_browsers_mean_it(join_lines(path, lines))
    _check_depth(path, source)
    page = LexborHTMLParser(source)
    declaration = page.css_first('meta[http-equiv="content-language" i]')
    language = known_code(declaration.attributes.get("content") or "") if declaration else None
    pieces: list[str] = []
    block_language = None
    for piece, piece_language in _shown_pieces(page.root, language):
        if piece is not None:
            pieces.append(piece)
            block_language = piece_language
            continue
        if text := "".join(pieces).strip():
            yield Passage(text, language=block_language)
        pieces = []


def _shown_pieces(root: Any, language: str | None) -> Iterator[tuple[str | None, str | None]]:
    """Each piece of text with its block's language, and None at the edges of blocks. It does not recurse."""
    waiting: list[tuple[Any, str | None, bool]] = [(root, language, False)]
    while waiting:
        node, language, keeps_lines = waiting.pop()
        if node is None or isinstance(node, str):  # what follows an element's children
            yield node, language
        elif node.is_text_node:
            text = node.text_content
            yield text if keeps_lines else _SPACE.sub(" ", text), language
        elif node.is_element_node and not _is_hidden(tag := node.tag, attributes := node.attributes):
            if tag in BLOCKS:
                yield None, language
                if declared := attributes.get("lang") or attributes.get("xml:lang"):
                    language = known_code(declared)
                waiting.append((None, language, False))
            elif tag in _BOXES:
                yield " ", language
                waiting.append((" ", language, False))
            elif tag == "br":
                yield "\n", language
            keeps_lines = keeps_lines or tag in ("pre", "textarea")
            child = node.last_child
            while child is not None:
                waiting.append((child, language, keeps_lines))
                child = child.prev


def _is_hidden(tag: str, attributes: dict[str, str | None]) -> bool:
    if tag in _HIDDEN or (tag == "dialog" and "open" not in attributes):
        return True
    if tag in ("html", "body"):  # a script shows these once the page has loaded
        return False
    return "hidden" in attributes or bool(_HIDING_STYLE.search(attributes.get("style") or ""))


def _as_browsers_mean_it(source: str) -> str:
    """The parser runs no scripts, so it would show <noscript>. It also knows no XHTML, such as <script/>."""
    if closed := _LAST_NOSCRIPT_END.match(source):
        source = _NOSCRIPT.sub("", closed[0]) + source[closed.end() :]
    return _SELF_CLOSED.sub("", source)


def _check_depth(path: StrPath, source: str) -> None:
    """HTML5 takes time quadratic in the number of elements that are open."""
    if source.count("<") <= MAX_PAGE_DEPTH:
        return
    depth = 0
    for tag in _NESTING_TAG.finditer(source):
        depth = max(depth - 1, 0) if tag[1] else depth + 1
        if depth > MAX_PAGE_DEPTH:
            line = source.count("\n", 0, tag.start()) + 1
            raise InputError(path, line, f"over {MAX_PAGE_DEPTH:,} elements are open here; close them")
