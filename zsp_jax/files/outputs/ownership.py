"""Record which files zsp wrote, so that it can tell them from somebody's work.

The record of a single file lies in the user's cache, under the file's real path. So a file becomes the
user's own once it is edited, copied or moved. A folder carries its record with it; see `folders.py`.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal

from zsp_jax.errors import InputError
from zsp_jax.files.cache import cache_folder
from zsp_jax.files.reading import StrPath

Ownership = Literal["ours", "edited", "another kind", "unrecorded"]


class WouldReplace(InputError):
    """Writing an output would destroy something that only `overwrite=True` may replace."""


def refusal(path: StrPath, cause: str) -> WouldReplace:
    """Return the error for an output that is in the way, with the two ways out."""
    return WouldReplace(path, None, f"{cause}; choose another name, or replace it with overwrite=True")


def file_sha256(path: StrPath) -> str:
    """Return the SHA-256 of a file's bytes, in hexadecimal."""
    with open(path, "rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def record_file(path: Path, kind: str) -> None:
    """Note that zsp wrote this file as an output of `kind`. Without a cache, it stays unrecorded."""
    with suppress(OSError):
        record = _record_path(path)
        record.parent.mkdir(exist_ok=True)
        record.write_text(f"{kind}\n{file_sha256(path)}\n")


def ownership(path: Path, kind: str) -> Ownership:
    """Say whether an existing file is an unchanged output of `kind`, and if not, why not."""
    try:
        lines = _record_path(path).read_text().splitlines()
    except (OSError, ValueError):
        return "unrecorded"
    if len(lines) != 2:
        # Release ba5feb3 recorded a size and a time, and did not renew them for every output.
        status = path.stat()
        return "ours" if lines == [f"{kind} {status.st_size} {status.st_mtime_ns}"] else "unrecorded"
    recorded_kind, sha256 = lines
    if sha256 != file_sha256(path):
        return "edited"
    return "ours" if recorded_kind == kind else "another kind"


def _record_path(path: Path) -> Path:
    name = hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]
    return cache_folder() / "outputs" / name
