"""Read a treebank file or folder in whichever format it has."""

import re
import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any

from zsp_jax.errors import InputError, ZspError, ZspWarning
from zsp_jax.files.reading import StrPath, open_bytes, read_lines
from zsp_jax.treebanks.annotation import Annotation
from zsp_jax.treebanks.brackets import LEAF_FORMS, Dialect, parse_brackets
from zsp_jax.treebanks.conllu import parse_conllu
from zsp_jax.treebanks.layouts import treebank_files
from zsp_jax.treebanks.records import parse_records
from zsp_jax.treebanks.tiger import parse_tiger
from zsp_jax.trees.tree import Tree

_FORMAT_SIGNS = (
    ("records", re.compile(r'\s*\{\s*"')),
    ("conllu", re.compile(r"\d+([-.]\d+)?(\t[^\t]*){7}")),
    ("tiger", re.compile(r"(?!\s*[(#]).*<(graph|terminals|subcorpus)[\s>]")),
    ("brackets", re.compile(r"([^#()]*\t)?\s*\(|(\s*<[^<>]*>)+\s*\([^()\s]*\s*\(")),
)
_XML_ENCODING = re.compile(rb"<\?xml[^>]*encoding=[\"']([\w.-]+)")


@dataclass(frozen=True)
class ReadOptions(Dialect):
    """How to read a treebank. With `skip_malformed`, a broken tree is a warning instead of an error."""

    encoding: str | None = None
    skip_malformed: bool = False

    def __post_init__(self) -> None:
        if self.leaves not in (None, *LEAF_FORMS):
            raise ZspError(f"leaves must be one of {', '.join(LEAF_FORMS)}, not {self.leaves!r}")


def read_trees(path: StrPath, *, split: str = "all", **options: Any) -> Iterator[Tree]:
    """Stream the trees of a file or folder with their real words, punctuation included.

    Empty elements and markup are gone, as are trees that held nothing else; -LRB- has become "(".
    `options` are the fields of `ReadOptions`.
    """
    for file in treebank_files(path, split):
        for annotation in read_annotations(file, ReadOptions(**options)):
            if annotation is not None and annotation.continuous.words:
                yield annotation.to_tree()[0]


def read_annotations(path: StrPath, options: ReadOptions) -> Iterator[Annotation | None]:
    """Stream one file's sentences, with None in place of each malformed one that is skipped."""
    for result in parse_treebank(path, treebank_lines(path, options.encoding), options):
        if isinstance(result, Annotation):
            yield result
        elif options.skip_malformed:
            warnings.warn(f"skipped {result}", ZspWarning, stacklevel=2)
            yield None
        else:
            raise result


def treebank_lines(path: StrPath, encoding: str | None) -> Iterator[tuple[int, str]]:
    return read_lines(path, encoding or _declared_encoding(path))


def parse_treebank(
    path: StrPath, lines: Iterator[tuple[int, str]], dialect: Dialect
) -> Iterator[Annotation | InputError]:
    """Detect the format. A malformed sentence comes out as an error value, so that reading can go on."""
    # The lines that reveal the format are kept and chained back, because a pipe can be read only once.
    seen = []
    for line in lines:
        seen.append(line)
        kind = next((kind for kind, sign in _FORMAT_SIGNS if sign.match(line[1])), None)
        if kind == "records":
            return parse_records(path, chain(seen, lines))
        if kind == "conllu":
            return parse_conllu(path, chain(seen, lines))
        if kind == "tiger":
            return parse_tiger(path, chain(seen, lines))
        if kind == "brackets":
            return parse_brackets(path, chain(seen, lines), dialect)
    for number, text in seen:
        if text.strip() and not text.startswith("#"):
            raise InputError(
                path, number, "this is not a treebank in brackets, TIGER-XML, CoNLL-U or JSON lines"
            )
    return iter(())


def _declared_encoding(path: StrPath) -> str | None:
    if not Path(path).is_file():
        return None
    with open_bytes(path) as stream:
        declaration = _XML_ENCODING.match(stream.read(200))
    return declaration[1].decode() if declaration else None
