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

_WSJ_SECTIONS = {"train": range(2, 22), "dev": range(22, 23), "test": range(23, 24), "all": range(100)}
_WSJ_FILE = re.compile(r"wsj_(\d\d)\d\d\.mrg(\.gz)?", re.IGNORECASE)
_SPMRL_FILE = re.compile(r"(train|train5k|dev|test)\.(\w+)\.gold\.ptb(\.gz)?", re.IGNORECASE)
_TREEBANK_FILE = re.compile(
    r".*\.(mrg|ptb|psd|gld|trees?|parse|fid|brackets|discbracket|xml|export|conll[ux]|conllup)(\.gz)?",
    re.IGNORECASE | re.DOTALL,
)


def treebank_files(path: StrPath, split: str = "all") -> list[Path]:
    """A file is itself. A folder gives the files of `split`, or all its treebanks if it has no splits."""
    if split not in SPLITS:
        raise InputError(path, None, f"the split must be one of {', '.join(SPLITS)}, not {split!r}")
    folder = Path(path)
    if not folder.is_dir():
        return [folder]
    files = sorted(map(Path, files_below(folder)))
    if wsj := {file: int(match[1]) for file in files if (match := _WSJ_FILE.fullmatch(file.name))}:
        return _wsj_files(folder, wsj, split)
    if spmrl := {file: match for file in files if (match := _SPMRL_FILE.fullmatch(file.name))}:
        return _spmrl_files(folder, spmrl, split)
    files = [file for file in files if _TREEBANK_FILE.fullmatch(file.name) and file.name != UD_STATISTICS]
    if not files:
        raise InputError(path, None, "no treebank files in this folder; name the files themselves")
    named = {file: set(re.split(r"[\W_]+", str(file.relative_to(folder)).lower())) for file in files}
    splits = [parts & {"train", "dev", "test"} for parts in named.values()]
    # One file called blood-test.mrg does not make a split.
    if split == "all" or not (all(splits) or len(set().union(*splits)) > 1):
        return files
    return _required(folder, split, [file for file in files if split in named[file]])


def _wsj_files(folder: Path, sections: dict[Path, int], split: str) -> list[Path]:
    if len({file.name.lower() for file in sections}) < len(sections):
        raise InputError(
            folder, None, "this holds several copies of the Penn Treebank; name the folder of one"
        )
    if re.fullmatch(r"\d\d", folder.resolve().name):  # the user has chosen a section
        return list(sections)
    chosen = [file for file, section in sections.items() if section in _WSJ_SECTIONS[split]]
    return _required(folder, f"{split} (the Penn Treebank's split is 02-21, 22 and 23)", chosen)


def _spmrl_files(folder: Path, names: dict[Path, re.Match[str]], split: str) -> list[Path]:
    languages = sorted({match[2] for match in names.values()})
    if len(languages) > 1:
        raise InputError(folder, None, f"this holds SPMRL's {', '.join(languages)}; name the folder of one")
    parts = {match[1].lower(): file for file, match in names.items()}
    # train5k is a part of train, and all that Hebrew and Swedish have.
    if small := parts.pop("train5k", None):
        parts.setdefault("train", small)
    return _required(folder, split, [file for part, file in parts.items() if split in (part, "all")])


def _required(folder: Path, split: str, files: list[Path]) -> list[Path]:
    if not files:
        raise InputError(folder, None, f"no files for the split {split}; choose another with --split")
    return files
