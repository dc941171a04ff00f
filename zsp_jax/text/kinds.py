"""The kinds of input, and how a file's name or first lines tell them."""

import re
from collections.abc import Sequence
from typing import Literal, get_args

from zsp_jax.errors import InputError
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.text.markup.subtitles import CUE_TIMES
from zsp_jax.text.markup.wiki import ARTICLE_START
from zsp_jax.text.tables import SEPARATORS, Columns, named_header
from zsp_jax.treebanks.conllu import DECLARED_COLUMNS, FIRST_ROW
from zsp_jax.treebanks.delimited import find_separator, row_widths, split_cells
from zsp_jax.treebanks.tagsets import is_known_tag

Kind = Literal[
    "text",
    "paragraphs",
    "lines",
    "tokens",
    "conllu",
    "conll",
    "jsonl",
    "json",
    "csv",
    "tsv",
    "parquet",
    "html",
    "markdown",
    "wiki",
    "subtitles",
    "trees",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
LINE_KINDS: tuple[Kind, ...] = ("text", "paragraphs", "lines", "tokens")
TABLE_KINDS: tuple[Kind, ...] = ("jsonl", "json", "csv", "tsv", "parquet")
OPENING_LINES = 40  # that are not blank, from which a kind and a language are told

_SUFFIXES: dict[Kind, str] = {
    "conllu": ".conllu .conllup .conllx",
    "conll": ".conll .iob .iob2 .bio",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "parquet": ".parquet .pq",
    "html": ".html .htm .xhtml",
    "markdown": ".md .markdown",
    "subtitles": ".srt .vtt .ass .ssa",
    "trees": ".trees .tree .mrg .ptb .psd .gld .discbracket .export",
}
_OFFICE_SUFFIXES = (".xlsx", ".xls", ".ods", ".docx", ".doc", ".odt", ".rtf", ".pdf", ".epub")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst")

_PROLOGUE = r"\s*+(?:(?:<\?xml[^>]*+>|<!--.*?-->)\s*+)*+"
_PAGE_TAGS = "html|head|body|meta|title|div|p|h[1-6]|ul|ol|table|article|section|main|header|nav|blockquote"
_LEAF = r"\([^()\s]++\s++[^()\s]++\)"
# Openings that no prose has. The first that matches wins.
_SIGNS: tuple[tuple[Kind, str], ...] = (
    ("jsonl", r'\s*+\{ *+"[^"\n]*+" *+:'),
    ("json", r'\s*+(\[\s*+)?\{\s*+"[^"\n]*+"\s*+:|\s*+\[\s*+"(?:[^"\\\n]|\\.)*+"\s*+(,\s*+"|\]\s*+$)'),
    ("wiki", ARTICLE_START.pattern.removesuffix(r"\s*$") + r" *\n"),
    ("html", rf"(?is){_PROLOGUE}<(!doctype html|{_PAGE_TAGS})(\s[^<>]*+)?>"),
    (
        "trees",
        r"(?s)\s*+<(\?xml|corpus|subcorpus).*<(graph|terminals|annotation)[\s>]|(%%[^\n]*+\n)*+#(BOS|BOT|FORMAT)\s",
    ),
    ("subtitles", rf"\s*+(WEBVTT\b|\[Script Info\]|(\d++ *+\n)?{CUE_TIMES.pattern})"),
    ("trees", rf"\s*+(#[^\n]*+\n\s*+)*+(\([^()\s]*+\s*+)+{_LEAF}[\s)]*+(\([^()\s]*+[\s()]|$)"),
    ("conll", r"\s*+-DOCSTART-"),
)
_XML = re.compile(r"\s*+<(\?xml|TEI\b|mediawiki\b)")
_LIGHT_MARKUP = re.compile(
    r"<br ?/?>|\[[^\[\]\n]++\]\(https?://|^```\w*+\n[^`]*+^```$", re.MULTILINE | re.IGNORECASE
)
_LIST_MARKER = re.compile(r"\W*+|\(?\w{1,4}[.)]|\d++(\.\d++)++")
_SIGN_CHARACTERS = 5_000


def kind_by_name(path: StrPath) -> Kind | None:
    """Tell a file's kind by its extension, and refuse the kinds that are not read."""
    suffix = plain_suffix(path)
    if suffix in _OFFICE_SUFFIXES:
        raise InputError(path, None, f"{suffix} files are not read; save this one as plain text or CSV")
    if suffix in _ARCHIVE_SUFFIXES:
        raise InputError(path, None, f"{suffix} files are not read; unpack this one, or use plain gzip")
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes.split()), None)


def kind_by_content(path: StrPath, opening: Sequence[Line], columns: Columns) -> Kind:
    """Tell the kind of a file whose name says nothing, from its opening lines."""
    text = "".join(line[:_SIGN_CHARACTERS] + "\n" for _, line in opening)[:_SIGN_CHARACTERS]
    for kind, sign in _SIGNS:
        if re.match(sign, text):
            return kind
    if _XML.match(text):
        raise InputError(
            path, None, "this is XML; --input html reads all its text, and --input text its tags too"
        )
    filled = [(number, line[:_SIGN_CHARACTERS]) for number, line in opening if line.strip()]
    rows = [line for _, line in filled if not line.startswith("#")]
    if rows and (FIRST_ROW.match(rows[0]) or DECLARED_COLUMNS.match(filled[0][1])):
        return "conllu"
    if filled and _has_header(filled, columns):
        return "csv"
    if _are_tagged_words(rows):
        return "conll"
    if filled and _is_table(filled):
        return "csv"
    return "markdown" if _LIGHT_MARKUP.search(text) else "text"


def holds_tagged_words(opening: Sequence[Line]) -> bool:
    """Tell whether a TSV file has a word and its tags in each row, and no column of text."""
    filled = [(number, line[:_SIGN_CHARACTERS]) for number, line in opening if line.strip()]
    rows = [line for _, line in filled if not line.startswith("#")]
    return _are_tagged_words(rows) and named_header(filled, Columns()) is None


def _has_header(opening: Sequence[Line], columns: Columns) -> bool:
    if columns.text and columns.text.isdecimal() and not _are_tagged_words([text for _, text in opening]):
        return find_separator(opening, SEPARATORS) is not None
    header = named_header(opening, columns)
    if header is None or columns.text is not None:
        return header is not None
    below = [text for number, text in opening if number > header.line]
    are_names = len(header.names) > 1 and all(len(name.split()) <= 3 for name in header.names)
    is_a_phrase = f"{header.separator} " in dict(opening)[header.line]  # as "Words, words" is
    widths = row_widths(below, header.separator)
    fitting = widths.count(len(header.names))
    return are_names and fitting >= max(len(widths) / 2, 2 if is_a_phrase else 1)


def _are_tagged_words(lines: Sequence[str]) -> bool:
    rows = [split_cells(line, " ") for line in lines]
    if len(rows) < 3 or len(set(map(len, rows[1:]))) > 1 or len(rows[1]) < 2:
        return False
    words, *others = zip(*rows[1:], strict=True)
    for tags in others:
        if sum(is_known_tag(tag) and tag.isupper() for tag in tags) > len(tags) / 2:
            return True
    # A tag set that we do not know is in capitals, and its tags recur.
    tags = others[-1]
    are_codes = all(tag == tag.upper() for tag in tags) and sum(map(str.isupper, tags)) > len(tags) / 2
    return are_codes and len(others) < 3 and len(set(tags)) < len(tags) < 2 * sum(map(str.islower, words))


def _is_table(opening: Sequence[Line]) -> bool:
    """Rows of one width, which are no indented paragraphs, numbered items or clauses with commas."""
    separator = find_separator(opening, SEPARATORS)
    if separator is None:
        return False
    texts = [text.rstrip() for _, text in opening]
    widths = [text.count("\t") + 1 for text in texts] if separator == "\t" else row_widths(texts, separator)
    if len(widths) < 2 or len(set(widths[:-1] if len(widths) > 2 else widths)) > 1 or widths[0] < 2:
        return False
    if separator == "\t":
        return not any(_LIST_MARKER.fullmatch(text.partition("\t")[0]) for text in texts[1:])
    names = split_cells(texts[0], separator)
    is_tight = f"{separator} " not in texts[0] and not re.search(rf"\d{re.escape(separator)}\d", texts[0])
    has_names = is_tight and all(re.fullmatch(r"[\w #-]{0,30}", name) for name in names)
    has_ids = all(re.match(rf"[\w-]++{re.escape(separator)}[^\s\d]", text) for text in texts)
    return has_names or has_ids
