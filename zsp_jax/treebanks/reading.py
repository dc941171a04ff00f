"""Read a treebank file or folder in whichever format it has."""

import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Literal, TypeVar

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import Line, StrPath, open_bytes, peek_lines, read_lines
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.brackets import LEAF_FORMS, Dialect, parse_brackets
from zsp_jax.treebanks.conllu import DECLARED_COLUMNS, parse_conllu
from zsp_jax.treebanks.layouts import Split, treebank_files
from zsp_jax.treebanks.n_best import is_n_best, likeliest_trees
from zsp_jax.treebanks.negra import parse_negra
from zsp_jax.treebanks.records import parse_records
from zsp_jax.treebanks.tiger import parse_tiger
from zsp_jax.trees.tree import Tree

T = TypeVar("T")
TreebankFormat = Literal["records", "conllu", "negra", "tiger", "brackets"]

# A line that shows the format. The first sign that matches the earliest line wins.
_FORMAT_SIGNS: tuple[tuple[TreebankFormat, re.Pattern[str]], ...] = (
    ("records", re.compile(r'\s*\{\s*"')),
    ("conllu", DECLARED_COLUMNS),
    ("conllu", re.compile(r"\d+([-.]\d+)?(\t[^\t]*){7}")),
    ("negra", re.compile(r"#(BOS|BOT|FORMAT)\s")),
    ("tiger", re.compile(r"(?!\s*[(#]).*<(graph|terminals|subcorpus)[\s>]")),
    ("brackets", re.compile(r"([^#()]*\t)? *+\(|\s*+\(|(\s*+<[^<>]*+>)++\s*+\([^()\s]*+\s*+\(")),
)
_PARSERS = {"records": parse_records, "conllu": parse_conllu, "negra": parse_negra, "tiger": parse_tiger}
_SPACED_CONLLU = re.compile(r"1(-\d+)?( +\S+){9} *")
_XML_ENCODING = re.compile(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)")


@dataclass(frozen=True)
class ReadOptions(Dialect):
    """How to read a treebank. With `skip_malformed`, a broken tree is a warning instead of an error."""

    encoding: str | None = None
    skip_malformed: bool = False

    def __post_init__(self) -> None:
        if self.leaves not in (None, *LEAF_FORMS):
            raise ZspError(f"leaves must be one of {', '.join(LEAF_FORMS)}, not {self.leaves!r}")


def read_trees(path: StrPath, *, split: Split = "all", **options: Any) -> Iterator[Tree]:
    """Stream the trees of a treebank with their real words, punctuation included.

    Empty elements and markup are gone, as are trees that held nothing else; -LRB- has become "(".

    Args:
        path: A file or a folder, in any supported treebank format.
        split: Which files of a folder to read, such as "train", "dev" or "test".
        **options: `encoding`; `skip_malformed`, to warn of a broken tree and go on; and `leaves`,
            `drop_labels` and `keep_labels`, which are as the flags of `zsp evaluate`.

    Yields:
        Each tree, in the order of the files.
    """
    for file in treebank_files(path, split):
        for annotation in read_annotations(file, ReadOptions(**options)):
            if annotation is not None and annotation.continuous.words:
                yield annotation.to_tree()[0]


def read_annotations(
    path: StrPath, options: ReadOptions, lines: Iterable[Line] | None = None
) -> Iterator[Annotation | None]:
    """Stream one file's sentences, with None in place of each malformed one that is skipped.

    `lines` are the file's, if it is open already.
    """
    lines = treebank_lines(path, options.encoding) if lines is None else iter(lines)
    yield from without_errors(parse_treebank(path, lines, options), options)


def without_errors(results: Iterable[T | InputError], options: ReadOptions) -> Iterator[T | None]:
    """Raise the first error, or with `skip_malformed` give a warning and None for each."""
    for result in results:
        if not isinstance(result, InputError):
            yield result
        elif options.skip_malformed:
            warnings.warn(f"skipped {result}", ZspWarning, stacklevel=2)
            yield None
        else:
            raise result


def treebank_lines(path: StrPath, encoding: str | None) -> Iterator[Line]:
    """Stream a treebank's numbered lines, in `encoding` or else the one that the file declares."""
    return read_lines(path, encoding or declared_encoding(path))


def parse_treebank(
    path: StrPath, lines: Iterator[Line], dialect: Dialect
) -> Iterator[Annotation | InputError]:
    """Yield the sentences of a treebank in any supported format.

    A malformed sentence comes out as an error value, so that reading can go on.
    """
    found, lines = find_format(path, lines)
    if found is None:
        return iter(())
    if found != "brackets":
        return _PARSERS[found](path, lines)
    opening, lines = peek_lines(lines, 1)
    if is_n_best(opening):
        return likeliest_trees(lines, lambda watched: parse_brackets(path, watched, dialect))
    return parse_brackets(path, lines, dialect)


def find_format(path: StrPath, lines: Iterator[Line]) -> tuple[TreebankFormat | None, Iterator[Line]]:
    """Give the format, or None if there are only blanks and comments, and all the lines again."""
    # The lines that reveal the format are kept and chained back, because a pipe can be read only once.
    seen = []
    for line in lines:
        seen.append(line)
        if found := next((name for name, sign in _FORMAT_SIGNS if sign.match(line[1])), None):
            return found, chain(seen, lines)
    for number, text in seen:
        if _SPACED_CONLLU.fullmatch(text):
            raise InputError(path, number, "the columns of CoNLL-U must be separated by tabs, not spaces")
        if text.strip() and not text.startswith("#"):
            formats = "brackets, TIGER-XML, NEGRA export, CoNLL-U or JSON lines"
            advice = "if it is text, make trees of it with `zsp parse -o trees.jsonl`"
            raise InputError(path, number, f"this is not a treebank in {formats}; {advice}")
    return None, iter(seen)


def declared_encoding(path: StrPath) -> str | None:
    """Give the encoding that an XML file declares, if any."""
    if not Path(path).is_file():
        return None
    with open_bytes(path) as stream:
        declaration = _XML_ENCODING.match(stream.read(200))
    return declaration[1].decode() if declaration else None
