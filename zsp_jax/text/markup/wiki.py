"""The articles that WikiExtractor writes: a <doc> line, the title, and a paragraph a line."""

import html
import re
from collections.abc import Iterable, Iterator, Sequence

from zsp_jax.files.reading import Line, StrPath
from zsp_jax.text.markup.passage import Passage
from zsp_jax.text.tables import kept_names

ARTICLE_START = re.compile(r"""\s*+<doc(?:\s++[\w:-]++=["'][^\n]*)?>\s*$""", re.MULTILINE)
_ATTRIBUTE = re.compile(r"""([\w:-]++)=(["'])(.*?)\2(?=\s++[\w:-]++=|\s*+>\s*$)""")


def wiki_passages(path: StrPath, lines: Iterable[Line], keep: Sequence[str] = ()) -> Iterator[Passage]:
    """Give each paragraph with its article's id, and the attributes of the article that `keep` names."""
    shift = 0
    document: int | str | None = None
    fields = None
    for number, line in lines:
        if line.startswith("<doc") and ARTICLE_START.match(line):
            attributes = {name: html.unescape(value) for name, _, value in _ATTRIBUTE.findall(line[:10_000])}
            document = attributes.get("id") or number
            names = kept_names(path, number, list(attributes), keep)
            fields = {wanted: attributes[name] for wanted, name in names.items()}
        elif line.strip() not in ("", "</doc>"):
            yield Passage(line, number, shift, "wiki", document=document, fields=fields)
        shift += len(line) + 1
