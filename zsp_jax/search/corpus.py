"""The trees to be searched, from files or from memory, and where each of them comes from."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import Any

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import files_below, files_matching, name_shortener, plain_suffix, readable_name
from zsp_jax.files.reading import StrPath
from zsp_jax.treebanks.forests import TreeBatch, batches_of, numbered, read_batches
from zsp_jax.treebanks.layouts import has_treebank_name, treebank_files
from zsp_jax.treebanks.reading import ReadOptions
from zsp_jax.trees.tree import Tree

# Files, folders, glob patterns or "-" for standard input; or else trees.
Trees = StrPath | Iterable[StrPath] | Tree | Iterable[Tree]

IN_MEMORY = "trees"  # stands for a file's name
PROVENANCE = ("preset", "zsp_version")  # fields that say nothing of the text
_MOST_DIGITS = 20
_PARSED = (".jsonl", ".ndjson")
_OWN_FIELDS = ("file", "source", "folder", "document", "id", "status")


def read_corpus(trees: Trees, split: str = "all", **options: Any) -> Iterator[TreeBatch]:
    """Stream trees in batches. `options` are the fields of `ReadOptions`."""
    given: Iterator[Any] = iter([trees] if isinstance(trees, str | os.PathLike | Tree) else trees)
    first = next(given, None)
    if first is None:
        return
    if not isinstance(first, str | os.PathLike):
        batches = numbered(batches_of(IN_MEMORY, _checked(chain([first], given))))
        yield from (replace(batch, name=IN_MEMORY) for batch in batches)
        return
    files = corpus_files([first, *given], split)
    shorten = name_shortener(files)
    is_empty = True
    for file in files:
        for batch in read_batches(file, ReadOptions(**options)):
            is_empty = False
            yield replace(batch, name=shorten(readable_name(file)), is_one_of_several=len(files) > 1)
    if is_empty:
        raise InputError(
            files[0] if len(files) == 1 else f"{files[0]} and the others", None, "found no trees"
        )


def corpus_files(paths: Iterable[StrPath], split: str = "all") -> list[str]:
    """Expand folders and glob patterns into files, each once. A folder may hold `zsp parse`'s JSON lines."""
    files: list[str] = []
    for path in [os.fspath(given) for given in paths]:
        if path != "-" and os.path.isdir(path):
            files += _folder_files(path, split)
        elif found := [path] if path == "-" or os.path.exists(path) else files_matching(path):
            files += found
        else:
            raise InputError(path, None, "no such file or directory")
    return list({os.path.realpath(file): file for file in files}.values())


def has_corpus_name(name: str) -> bool:
    """Say whether a file of this name is read with its folder."""
    return has_treebank_name(name) or plain_suffix(name) in _PARSED


def origin_of(batch: TreeBatch, index: int) -> Tree:
    """Give a tree's id, source and fields. Without an id of its own, it has its number in the file."""
    origin = batch.origins[index]
    source = origin.source or (batch.name if batch.is_one_of_several else "")
    return replace(origin, id=batch.first + index if origin.id is None else origin.id, source=source)


def tree_name(tree: Tree) -> str:
    """Name a tree by its id, after its source if it has one."""
    return f"{tree.source}:{tree.id}" if tree.source else str(tree.id)


def document_names(batch: TreeBatch) -> list[str]:
    """Name each tree's document. A source without documents is one, and so is a file without sources."""
    file = batch.name
    names = []
    for origin in batch.origins:
        parts = [file if batch.is_one_of_several else "", origin.source, _as_text(origin.document)]
        names.append(":".join(filter(None, parts)) or file)
    return names


def field_values(batch: TreeBatch, field: str) -> list[str]:
    """Give each tree's value of a kept column, or else its file, source, folder, document, id or status."""
    kept = dict.fromkeys(name for origin in batch.origins for name in origin.fields)
    spellings = [name for name in kept if name.strip().casefold() == field.strip().casefold()]
    if spellings:
        name = field if field in kept else spellings[0]
        return [_as_text(origin.fields.get(name)) for origin in batch.origins]
    file = batch.name
    match field.casefold():
        case "file":
            return [file] * len(batch)
        case "source":
            return [origin.source or file for origin in batch.origins]
        case "folder":
            return [os.path.dirname(origin.source or file) for origin in batch.origins]
        case "document":
            return document_names(batch)
        case "id":
            return [tree_name(origin_of(batch, index)) for index in range(len(batch))]
        case "status":
            return [origin.status for origin in batch.origins]
    if batch.first > 1:  # the file's earlier trees had it
        return [""] * len(batch)
    columns = [name for name in kept if name not in PROVENANCE]
    raise InputError(
        batch.path,
        None,
        f"these trees have no field {field}, only {', '.join([*columns, *_OWN_FIELDS])}. A table's column "
        f"travels with its trees if they are made by `zsp parse --keep {field} -o trees.jsonl`",
    )


def as_fields(by: str | Sequence[str] | None) -> tuple[str, ...]:
    """Take one field, several or none."""
    return (by,) if isinstance(by, str) else tuple(dict.fromkeys(by or ()))


def in_order(groups: Iterable[tuple[str, ...]]) -> list[tuple[str, ...]]:
    """Sort groups by their values. Numbers go by size, so that grade 2 comes before grade 10."""

    def padded(value: str) -> str:
        return re.sub(r"(?<![\d.])\d+", lambda digits: digits[0].zfill(_MOST_DIGITS), value)

    return sorted(groups, key=lambda group: list(map(padded, group)))


def _as_text(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, str):  # "é" has two spellings, which would make two groups that look alike
        return unicodedata.normalize("NFC", value.strip())
    return json.dumps(value, ensure_ascii=False, default=str)


def _folder_files(folder: str, split: str) -> list[str]:
    parsed = [file for file in files_below(folder) if plain_suffix(file) in _PARSED]
    try:
        treebanks: Sequence[Path] = treebank_files(folder, split)
    except InputError as error:
        if not parsed or "no treebank files" not in error.cause:
            raise
        return parsed
    return sorted([*map(str, treebanks), *(parsed if split == "all" else ())])


def _checked(trees: Iterable[Any]) -> Iterator[tuple[int, Tree]]:
    for number, tree in enumerate(trees, 1):
        if not isinstance(tree, Tree):
            raise ZspError(f"item {number} is no Tree, but {type(tree).__name__}; see Tree.from_nltk")
        yield number, tree
