"""Find the HTML and Markdown that is mixed into text, as in reviews, forum posts and wiki dumps.

A parser of HTML would take all after `a <b` for a tag. Here only well-formed, known markup goes.
"""

import html
import re
from collections.abc import Iterator
from html.entities import html5

import regex

from zsp_jax.text.edits import Edit
from zsp_jax.text.markup.pages import BLOCKS
from zsp_jax.text.markup.passage import Dialect

_INLINE = frozenset(
    "a abbr b bdi bdo big button cite code del dfn em font i ins kbd label mark nobr q ruby s samp small "  # noqa: SIM905
    "span strike strong sub sup time tt u var wbr".split()
)
_WIKI_TAGS = frozenset("includeonly noinclude nowiki onlyinclude poem ref references templatestyles".split())  # noqa: SIM905
_REPLACEMENTS = {"br": "\n", "img": " ", "meta": "", "link": "", "head": ""}
_REPLACEMENTS |= dict.fromkeys(BLOCKS | {"title"}, "\n\n") | dict.fromkeys(_INLINE, "")
# The other names may be placeholders, as in "Dear <title>", unless they are closed.
_NEED_NO_END = frozenset("b br div em hr i li ol p span strong td tr u ul wbr".split())  # noqa: SIM905

_MAY_HAVE_MARKUP = re.compile(r"[<&*_`\[#~\\]")
_ATTRIBUTES = r"""(?:\s++(?:[\w:-]++\s*+=\s*+(?:"[^"<>]*+"|'[^'<>]*+'|[^\s"'<>]++)|hidden|nowrap))*+"""
_ESCAPED_ATTRIBUTES = r"""(?:\s++[\w:-]++=(?:"[^"<>]*+"|&quot;[^<>]{0,1000}?&quot;))*+"""
_HTML = rf"""
      (?P<unseen> <!--(?:(?!<!--).)*?-->
                | <(?i:(?P<raw>script|style))\b[^<>]*+>(?:(?!<(?P=raw)).)*?</(?P=raw)> )
    | <(?P<end>/)?(?P<tag>[A-Za-z]++[1-6]?)(?P<attributes>{_ATTRIBUTES}\s*+/?)>
"""
_ENTITY = r"&(?:amp;)*(?P<entity>\#\d{1,7};|\#[xX][0-9a-fA-F]{1,6};|[A-Za-z][A-Za-z0-9]{1,31};)"
_LABEL = r"(?:[^\[\]]|\[[^\[\]]{0,200}+\]){0,500}+"
_TARGET = r"""(?:\((?=[^\s()]*[./\#:])(?:[^\s()]|\([^\s()]{0,200}+\)){1,2000}+(?:\ "[^"\n]{0,200}+")?\))"""
_MARKDOWN = rf"""
      (?P<ticks>(?<![\w`])``?+) (?=[^\s`]) [^`\n]{{1,300}}+ (?<=\S) (?P<closing>(?P=ticks)) (?![\w`])
    | (?P<unseen> !\[{_LABEL}\]{_TARGET} | \[(?={_LABEL}\]{_TARGET}) | \]{_TARGET}
                | <(?=https?://[^\s<>]++>) | >(?<=<https?://[^\s<>]{{1,2000}}>) | \\(?=[*_\[\]\#`][^()]) )
    | https?://[^\s<>&*\]]++
    | (?P<emphasis> \*++ | _++ | ~~++ )
"""
_WIKI = rf"""
      &lt;(?P<end>/)?(?P<tag>[A-Za-z]++[1-6]?)(?P<attributes>{_ESCAPED_ATTRIBUTES}\s*+/?)&gt;
    | (?P<unseen> ^(?:Section::::|BULLET::::-?) | __[A-Z_]{{3,30}}__ )
"""
_FLAGS = regex.VERBOSE | regex.DOTALL
_INLINE_MARKUP = {
    "cell": regex.compile(rf"(?=[<>&`!\[\]\\h*_~])(?:{_HTML}|{_ENTITY}|{_MARKDOWN})", _FLAGS),
    "wiki": regex.compile(rf"(?=[<&SB_])(?:{_HTML}|{_WIKI}|{_ENTITY})", _FLAGS),
}
_INLINE_MARKUP["markdown"] = _INLINE_MARKUP["cell"]

# Scripts without spaces put emphasis right beside their letters.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}、。，：！？"
_MAY_OPEN = regex.compile(
    rf"(?<![^\s\p{{Ps}}\p{{Pi}}\"'>*_~/—–{_UNSPACED}])[*_~]++(?=[\w\p{{Ps}}\p{{Pi}}\"'`<$])"
)
_MAY_CLOSE = regex.compile(rf"(?<=[^\s\\])[*_~]++(?![[\p{{L}}\p{{N}}]--[{_UNSPACED}]])", regex.V1)

_HEADING = re.compile(r"^( {0,3}#{1,6} +)[^\n]*?((?: #+)?)$", re.MULTILINE)
_RULE = re.compile(r"^ *+(?:([-*_=])(?: *+\1){2,}+|```[\w+-]*+) *+$", re.MULTILINE)
_LINE_START = re.compile(r"^(?: *+>)*+ *+([-*+] ++(?:\[[ xX]\] )?)|^(?: *+>)++ ?", re.MULTILINE)
_LINK_DEFINITION = re.compile(r"""^ {0,3}\[[^\]\n]++\]: *+\S++(?: ++["'(].*)?$""", re.MULTILINE)
_FOOTNOTE_MARK = re.compile(r"\[\^[\w-]++\]:?")
_REFERENCE_LINK = re.compile(r"(?<![\w\]])(\[)(?!\d++\])[^\[\]\n]++(\]\[[^\[\]\n]*+\])")
_TABLE_ROW = re.compile(r"^ *+\|[^\n]*+", re.MULTILINE)
_TABLE_BORDER = re.compile(r"(?<!\\)\|(?: *+:?-++:? *+(?=\||$))?")


def markup_edits(text: str, dialect: Dialect) -> list[Edit]:
    """List the edits that leave what a reader would see. A block becomes a paragraph."""
    edits = list(_inline_edits(text, dialect)) if _MAY_HAVE_MARKUP.search(text) or "::::" in text else []
    if dialect == "markdown" or (dialect == "cell" and "\n" in text.strip()):
        edits += _heading_edits(text)
    if dialect == "markdown":
        edits += _block_edits(text)
    return edits


def _inline_edits(text: str, dialect: Dialect) -> Iterator[Edit]:
    emphases = []
    closed = set(re.findall(r"</(\w++)", text.lower())) if "</" in text else set()
    for found in _INLINE_MARKUP[dialect].finditer(text):
        groups = found.groupdict()
        if groups["unseen"]:
            yield Edit(*found.span())
        elif groups["tag"]:
            replacement = _tag_replacement(found, dialect, closed)
            if replacement is not None:
                yield Edit(found.start(), found.end(), replacement)
        elif (entity := groups["entity"]) and (entity[0] == "#" or entity in html5):
            yield Edit(found.start(), found.end(), _character(text, found))
        elif groups.get("ticks"):
            yield from (Edit(*found.span("ticks")), Edit(*found.span("closing")))
        elif groups.get("emphasis") and len(found[0]) <= 3:
            emphases.append(found.span())
    yield from _paired_emphases(text, emphases)


def _tag_replacement(tag: regex.Match[str], dialect: Dialect, closed: set[str]) -> str | None:
    name = tag["tag"].lower()
    if dialect == "wiki":
        return "" if name in _WIKI_TAGS else _REPLACEMENTS.get(name)
    is_bare = not tag["end"] and not tag["attributes"].strip()
    is_type_parameter = len(name) == 1 and tag["tag"].isupper() and tag.string[tag.start() - 1].isalpha()
    if is_bare and name not in closed and (name not in _NEED_NO_END or is_type_parameter):
        return None
    return _REPLACEMENTS.get(name)


def _character(text: str, entity: regex.Match[str]) -> str:
    character = html.unescape("&" + entity["entity"])
    is_within_number = text[entity.start() - 1].isdigit() and text[entity.end() : entity.end() + 1].isdigit()
    return " " if character == "\xa0" and not is_within_number else character


def _paired_emphases(text: str, runs: list[tuple[int, int]]) -> Iterator[Edit]:
    """The marks of **bold** and _italic_, but not those of 2 * 3, f**k, *args or __init__."""
    opened: dict[str, list[tuple[int, int, int]]] = {"*": [], "_": [], "~": []}  # with the marks still open
    previous_end = 0
    for start, end in runs:
        if "\n\n" in text[previous_end:start]:
            opened = {mark: [] for mark in opened}
        previous_end = end
        waiting = opened[text[start]]
        if not waiting or not _MAY_CLOSE.match(text, start):
            if _MAY_OPEN.match(text, start):
                waiting.append((start, end, end - start))
            continue
        if text[start:end] == "__" and text[waiting[-1][1] : start].isidentifier():
            waiting.pop()
            continue
        yield Edit(start, end)
        marks = end - start
        while waiting and marks > 0:
            first, last, still_open = waiting.pop()
            yield Edit(first, last)
            if still_open > marks:
                waiting.append((first, last, still_open - marks))
            marks -= still_open


def _heading_edits(text: str) -> Iterator[Edit]:
    for heading in _HEADING.finditer(text):
        yield from (Edit(*heading.span(1), "\n"), Edit(*heading.span(2), "\n"))
    for rule in _RULE.finditer(text):
        yield Edit(*rule.span())


def _block_edits(text: str) -> Iterator[Edit]:
    for start in _LINE_START.finditer(text):
        if not _RULE.match(text, start.start()):
            yield Edit(*start.span(), "\n" if start[1] else "")
    if "[" in text:
        for pattern in (_LINK_DEFINITION, _FOOTNOTE_MARK):
            yield from (Edit(*found.span()) for found in pattern.finditer(text))
        for link in _REFERENCE_LINK.finditer(text):
            yield from (Edit(*link.span(1)), Edit(*link.span(2)))
    for row in _TABLE_ROW.finditer(text):
        yield from (Edit(*border.span(), "\n\n") for border in _TABLE_BORDER.finditer(text, *row.span()))
