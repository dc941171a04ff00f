"""Read minimal pairs from JSON records or tables. No JAX."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.finding import files_below, plain_suffix, readable_name
from zsp_jax.files.json_records import read_json_records
from zsp_jax.files.reading import Line, StrPath, peek_lines, read_lines
from zsp_jax.text.tables import SEPARATORS
from zsp_jax.treebanks.delimited import TITLE_ROWS, Header, find_header, table_rows

# The names that each field may have, in any letter case. The second are BLiMP's.
_GOOD = ("good", "sentence_good", "good_sentence", "grammatical", "sen")
_BAD = ("bad", "sentence_bad", "bad_sentence", "ungrammatical", "wrong_sen")
_PHENOMENON = ("phenomenon", "linguistics_term")
_PARADIGM = ("paradigm", "UID")

# BLiMP's files name 13 phenomena, and its paper reports these two as one.
_PUBLISHED_PHENOMENA = {"s-selection": "argument_structure"}
_SUFFIXES = (".jsonl", ".ndjson", ".json", ".csv", ".tsv")


class Pair(NamedTuple):
    """An acceptable sentence and an unacceptable one, the groups that they belong to, and their place."""

    good: str
    bad: str
    phenomenon: str = ""
    paradigm: str = ""
    source: str = ""
    line: int = 0


def read_pairs(paths: StrPath | Sequence[StrPath], encoding: str | None = None) -> list[Pair]:
    """Read minimal pairs, in the order of their files. Each file must have some.

    Args:
        paths: JSON, CSV or TSV files with the fields "good" and "bad", or BLiMP's; or folders of them.
        encoding: That of the files, if it is not UTF-8 and they have no byte order mark.

    Returns:
        The pairs, each with its file and line.
    """
    pairs = []
    for file in pair_files(paths):
        found = [_pair_of(record, file, line) for line, record in _records(file, encoding)]
        if not found:
            raise InputError(file, None, "it has no pairs")
        pairs += found
    return pairs


def pair_files(paths: StrPath | Sequence[StrPath]) -> list[str]:
    """List the files that `read_pairs` reads, each once. Of a folder, those are its JSON files and tables."""
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = chain.from_iterable(map(_files_of, named))
    return list({os.path.realpath(file): file for file in files}.values())


def has_pairs_name(name: str) -> bool:
    """Say whether a file of this name is read with its folder."""
    return plain_suffix(name) in _SUFFIXES


def _files_of(path: StrPath) -> list[str]:
    if not Path(path).is_dir():
        return [os.fspath(path)]
    files = [file for file in files_below(path) if has_pairs_name(file)]
    if not files:
        raise InputError(path, None, f"this folder has no file that ends in {', '.join(_SUFFIXES)}")
    return files


def _records(file: str, encoding: str | None) -> Iterator[tuple[int, Any]]:
    """A table is known by its header, whatever the file is called."""
    opening, lines = peek_lines(read_lines(file, encoding), TITLE_ROWS)
    filled = [line for line in opening if line[1].strip()]
    if not filled or filled[0][1].lstrip().startswith(("{", "[")):
        return read_json_records(file, lines)
    header = find_header(filled, SEPARATORS, _names_both_sentences)
    if header is None:
        cause = 'expected JSON records, or a table with a header that has the columns "good" and "bad"'
        raise InputError(file, filled[0][0], cause)
    return _table_records(file, lines, header)


def _names_both_sentences(header: Header) -> bool:
    names = set(map(_plain, header.names))
    return not names.isdisjoint(_GOOD) and not names.isdisjoint(_BAD)


def _table_records(file: str, lines: Iterable[Line], header: Header) -> Iterator[tuple[int, dict[str, str]]]:
    names = header.names
    for name in (*_GOOD, *_BAD):
        if list(map(_plain, names)).count(name) > 1:
            raise InputError(file, header.line, f"two columns are called {name!r}; rename one")
    body = (line for line in lines if line[0] > header.line)
    for number, cells in table_rows(file, body, header.separator, len(names)):
        is_blank = not any(map(str.strip, cells))
        if is_blank or cells == names:  # files that were joined repeat their header
            continue
        if any(map(str.strip, cells[len(names) :])):
            cause = f"this row has {len(cells)} cells, but the table has {len(names)} columns"
            raise InputError(file, number, f"{cause}; a cell with {header.separator!r} needs quotes")
        yield number, dict(zip(names, cells, strict=False))


def _pair_of(record: Any, file: str, line: int) -> Pair:
    if not isinstance(record, dict):
        raise InputError(file, line, 'expected an object with "good" and "bad"')
    fields = {_plain(name): value for name, value in record.items()}

    def sentence(names: Sequence[str]) -> str:
        text = _first_of(names, fields)
        if text is None:
            found = ", ".join(repr(name[:30]) for name in list(record)[:20]) or "no names"
            cause = f'no field called "{names[0]}" or "{names[1]}" has a sentence; found {found}'
            raise InputError(file, line, cause)
        if not isinstance(text, str) or not text.strip():
            raise InputError(file, line, f"the {names[0]} sentence is empty, or is not text")
        return text.strip()

    def group(names: Sequence[str]) -> str:
        name = _first_of(names, fields)
        return "" if name is None else str(name).strip()

    phenomenon = _PUBLISHED_PHENOMENA.get(group(_PHENOMENON), group(_PHENOMENON))
    return Pair(sentence(_GOOD), sentence(_BAD), phenomenon, group(_PARADIGM), readable_name(file), line)


def _first_of(names: Sequence[str], fields: Mapping[str, Any]) -> Any:
    values = (fields.get(_plain(name)) for name in names)
    return next((value for value in values if value is not None), None)


def _plain(name: str) -> str:
    return name.strip().casefold().replace(" ", "_")
