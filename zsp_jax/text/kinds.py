"""The kinds of input, and how a file's name and first lines tell them."""

import re
import warnings
from typing import Literal, get_args

from zsp_jax.errors import InputError, ZspWarning
from zsp_jax.files.finding import plain_suffix
from zsp_jax.files.reading import Line, StrPath
from zsp_jax.text.markup import CUE_TIMES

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
    "subtitles",
    "trees",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
TABLE_KINDS: tuple[Kind, ...] = ("json", "csv", "tsv", "parquet")

_SUFFIXES: dict[Kind, str] = {
    "conllu": ".conllu .conllup .conllx",
    "conll": ".conll .iob .iob2 .bio",
    "jsonl": ".jsonl .ndjson",
    "json": ".json",
    "csv": ".csv",
    "tsv": ".tsv .tab",
    "parquet": ".parquet .pq",
    "html": ".html .htm .xhtml",
    "subtitles": ".srt .vtt",
    "trees": ".trees .tree .mrg .ptb .psd .gld .discbracket .export",
}
_OFFICE_SUFFIXES = (".xlsx", ".xls", ".ods", ".docx", ".doc", ".odt", ".rtf", ".pdf", ".epub")
_ARCHIVE_SUFFIXES = (".zip", ".tar", ".tgz", ".7z", ".rar", ".bz2", ".xz", ".zst")

# What the opening of a file looks like, what people call that, and the way to read it.
_SIGNS = (
    (r'\s*+(\[\s*+)?\{\s*+"[^"\n]*+"\s*+:|\s*+\[\s*+"[^\n]*"\s*+[,\]]', "JSON", "--input jsonl or json"),
    (r"(?i)\s*+(<\?xml[^>]*+>\s*+)?<(!doctype html|html|head|body|div|p|h[1-6])\b", "HTML", "--input html"),
    (r"\s*+<(\?xml|corpus|TEI)\b", "XML", "--input trees if it is TIGER-XML, or html for its text"),
    (rf"\s*+(WEBVTT|\d+ *\n{CUE_TIMES.pattern})", "subtitles", "--input subtitles"),
    (r"\s*+(\[Script Info\]|\d+:\d\d:\d\d\.\d+,\d+:)", "subtitles", "a copy saved as .srt or .vtt"),
    (r"\s*+\([^()\s]*+\s*+\([^()\s]++\s[^()]*+[()]", "a treebank", "--input trees"),
    (r"\s*+(#[^\n]*+\n)*+1(-\d+)?\t[^\t\n]++\t[^\t\n]++\t|\s*+-DOCSTART-", "CoNLL", "--input conll"),
    (r"\s*+(#[^\n]*+\n)*+((\S++[ \t]){1,4}([BI]-\w++|[A-Z]++) *\n){3}", "CoNLL", "--input conll"),
    (r"\s*+[^\t\n]++(\t[^\t\n]*+)++\n[^\t\n]++\t", "TSV", "--input tsv"),
    (r'\s*+"?\w++"?(([,;])"?\w[\w ]*+"?)++\n[^\n]*\2', "CSV", "--input csv"),
)
_SIGN_CHARACTERS = 5_000


def kind_by_name(path: StrPath) -> Kind | None:
    suffix = plain_suffix(path)
    if suffix in _OFFICE_SUFFIXES:
        raise InputError(path, None, f"{suffix} files are not read; save this one as plain text or CSV")
    if suffix in _ARCHIVE_SUFFIXES:
        raise InputError(path, None, f"{suffix} files are not read; unpack this one, or use plain gzip")
    return next((kind for kind, suffixes in _SUFFIXES.items() if suffix in suffixes.split()), None)


def warn_if_structured(source: str, opening: list[Line]) -> None:
    """Prose can look like anything, so a file whose name says nothing is still read as prose."""
    text = "".join(line[:_SIGN_CHARACTERS] + "\n" for _, line in opening)[:_SIGN_CHARACTERS]
    for sign, name, option in _SIGNS:
        if re.match(sign, text):
            message = f"{source} looks like {name}, but is read as prose; use {option}, or else --input text"
            warnings.warn(message, ZspWarning, stacklevel=1)
            return
