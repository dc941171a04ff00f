"""Find the files of one split in a treebank's folder, as it is distributed."""

import re
from pathlib import Path
from typing import Literal, get_args

from zsp_jax.errors import InputError
from zsp_jax.files.finding import files_below
from zsp_jax.files.reading import StrPath

Split = Literal["train", "dev", "test", "all"]
SPLITS: tuple[Split, ...] = get_args(Split)
UD_STATISTICS = "stats.xml"  # lies beside the trees of every Universal Dependencies treebank

_WSJ_SECTIONS = {"train": range(2, 22), "dev": range(22, 23), "test": range(23, 24)}
_WSJ_FILE = re.compile(r"wsj_(\d\d)\d\d\.mrg(\.gz)?", re.IGNORECASE)
_SPMRL_FILE = re.compile(r"(train|train5k|dev|test)\.(\w+)\.gold\.ptb(\.gz)?", re.IGNORECASE)
_TREEBANK_FILE = re.compile(
    r".*\.(mrg|ptb|psd|gld|trees?|parse|fid|brackets|discbracket|xml|export|conll[ux]|conllup)(\.gz)?",
    re.IGNORECASE | re.DOTALL,
)
_SPLIT_WORD = re.compile(
    r"(?:(?P<train>train(?:ing)?)|(?P<dev>dev(?:el(?:op(?:ment)?)?)?|val(?:id(?:ation)?)?)|(?P<test>test(?:ing)?))"
    r"(?:set|data)?"
)


def treebank_files(path: StrPath, split: str = "all") -> list[Path]:
    """List the files to read. A file is itself; a folder gives those of `split`, if it has splits."""
    if split not in SPLITS:
        raise InputError(path, None, f"the split must be one of {', '.join(SPLITS)}, not {split!r}")
    folder = Path(path)
    if not folder.is_dir():
        return [folder]
    files, splits = _layout(folder)
    if split == "all" or splits is None:
        return files
    if split not in splits:
        others = " or ".join(name for name in SPLITS if name in splits or name == "all")
        raise InputError(folder, None, f"no files for the split {split}; choose {others} with --split")
    return splits[split]


def has_treebank_name(name: str) -> bool:
    """Say whether a file of this name counts as one of a folder's treebank files."""
    return bool(_TREEBANK_FILE.fullmatch(name)) and name != UD_STATISTICS


def folder_splits(path: StrPath) -> dict[str, list[Path]]:
    """Group a folder's treebank files by "train", "dev" and "test", leaving out the splits that it lacks.

    The result is empty for a file, and for a folder that has no splits.
    """
    return (_layout(Path(path))[1] or {}) if Path(path).is_dir() else {}


def top_level_splits(folder: StrPath) -> dict[str, list[Path]]:
    """Group by split the files, archives and folders that lie directly in `folder`, which may be huge."""
    entries = sorted(entry for entry in Path(folder).iterdir() if not entry.name.startswith("."))
    return _named_splits(Path(folder), entries) or {}


def _layout(folder: Path) -> tuple[list[Path], dict[str, list[Path]] | None]:
    """All of a folder's treebank files, and those of each split, or None if it is not divided."""
    files = sorted(map(Path, files_below(folder)))
    if wsj := {file: int(match[1]) for file in files if (match := _WSJ_FILE.fullmatch(file.name))}:
        return list(wsj), _wsj_splits(folder, wsj)
    if spmrl := {file: match for file in files if (match := _SPMRL_FILE.fullmatch(file.name))}:
        parts = _spmrl_parts(folder, spmrl)
        return list(parts.values()), {split: [file] for split, file in parts.items()}
    files = [file for file in files if has_treebank_name(file.name)]
    if not files:
        raise InputError(folder, None, "no treebank files in this folder; name the files themselves")
    return files, _named_splits(folder, files)


def _named_splits(folder: Path, files: list[Path]) -> dict[str, list[Path]] | None:
    splits: dict[str, list[Path]] = {}
    is_named_for_a_split = False
    for file in files:
        names = file.relative_to(folder).parts
        if split := _split_in(names):
            splits.setdefault(split, []).append(file)
        is_named_for_a_split |= any(_SPLIT_WORD.fullmatch(name.partition(".")[0].lower()) for name in names)
    # One file called blood-test.mrg among others does not make a split, but test.mrg does.
    has_splits = is_named_for_a_split or len(splits) > 1 or sum(map(len, splits.values())) == len(files)
    return splits if has_splits else None


def _split_in(names: tuple[str, ...]) -> str | None:
    """A folder's name goes before its files', and a name's last word before its first: night-train-dev."""
    for name in names:
        for word in reversed(re.findall(r"[A-Z]?[a-z]+|[A-Z]+", name)):
            if found := _SPLIT_WORD.fullmatch(word.lower()):
                return found.lastgroup
    return None


def _wsj_splits(folder: Path, sections: dict[Path, int]) -> dict[str, list[Path]] | None:
    if len({file.name.lower() for file in sections}) < len(sections):
        raise InputError(
            folder, None, "this holds several copies of the Penn Treebank; name the folder of one"
        )
    if re.fullmatch(r"\d\d", folder.resolve().name):  # the user has chosen a section
        return None
    splits: dict[str, list[Path]] = {}
    for file, section in sections.items():
        split = next((name for name, numbers in _WSJ_SECTIONS.items() if section in numbers), None)
        if split:
            splits.setdefault(split, []).append(file)
    return splits


def _spmrl_parts(folder: Path, names: dict[Path, re.Match[str]]) -> dict[str, Path]:
    languages = sorted({match[2] for match in names.values()})
    if len(languages) > 1:
        raise InputError(folder, None, f"this holds SPMRL's {', '.join(languages)}; name the folder of one")
    parts = {match[1].lower(): file for file, match in names.items()}
    # train5k is a part of train, and all that Hebrew and Swedish have.
    if small := parts.pop("train5k", None):
        parts.setdefault("train", small)
    return parts
