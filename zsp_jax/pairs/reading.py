"""Read minimal pairs from JSON records or tables. No JAX."""

import os
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

from zsp_jax.errors import InputError
from zsp_jax.files.finding import files_below, plain_suffix, readable_name
from zsp_jax.files.json_records import read_json_records
from zsp_jax.files.reading import StrPath, peek_lines, read_lines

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


def read_pairs(paths: StrPath | Sequence[StrPath]) -> list[Pair]:
    """Read the pairs of JSON, CSV or TSV files, or of folders of them. Each file must have some."""
    pairs = []
    for file in pair_files(paths):
        found = [_pair_of(record, file, line) for line, record in _records(file)]
        if not found:
            raise InputError(file, None, "it has no pairs")
        pairs += found
    return pairs


def pair_files(paths: StrPath | Sequence[StrPath]) -> list[str]:
    """List the files that `read_pairs` reads, each once. Of a folder, those are its JSON files and tables."""
    named = [paths] if isinstance(paths, str | os.PathLike) else paths
    files = chain.from_iterable(map(_files_of, named))
    return list({os.path.realpath(file): file for file in files}.values())


def _files_of(path: StrPath) -> list[str]:
    if not Path(path).is_dir():
        return [os.fspath(path)]
    files = [file for file in files_below(path) if plain_suffix(file) in _SUFFIXES]
    if not files:
        raise InputError(path, None, f"this folder has no file that ends in {', '.join(_SUFFIXES)}")
    return files


def _records(file: str) -> Iterator[tuple[int, Any]]:
    opening, lines = peek_lines(read_lines(file), 1)
    return read_json_records(file, lines)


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
