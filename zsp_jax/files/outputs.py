"""Check, before any work is done, that an output can be written and would destroy nothing."""

import os
from collections.abc import Iterable
from pathlib import Path

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import SCRATCH_PREFIX


def check_outputs(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse an output file that is an input or another output. None and "-" name no file."""
    taken = {_identity(path) for path in _named_files(inputs)}
    written = set()
    for output in _named_files(outputs):
        _check_writable(output)
        if _identity(output) in taken:
            raise ZspError(
                f"{output} is already an input. An output that is also an input would overwrite it: "
                "choose another file"
            )
        if _identity(output) in written:
            raise ZspError(f"{output} is named for two outputs, which must be different files")
        written.add(_identity(output))


def output_folder(path: StrPath, marker: str) -> Path:
    """A local folder that is new, empty, or ours: it has a file that matches `marker`."""
    if "://" in os.fspath(path):
        raise InputError(path, None, "this must be a local folder, not a bucket")
    folder = Path(path).expanduser().resolve()
    entries = [entry for entry in folder.glob("*") if not entry.name.startswith(SCRATCH_PREFIX)]
    if (folder.is_file() or entries) and not any(folder.glob(marker)):
        raise InputError(path, None, "is not empty; choose a new folder")
    return folder


def _named_files(paths: Iterable[StrPath | None]) -> list[Path]:
    """Pipes and devices are left out, since writing to one replaces nothing."""
    named = [Path(path) for path in paths if path and str(path) != "-"]
    return [path for path in named if path.is_file() or path.is_dir() or not path.exists()]


def _identity(path: Path) -> object:
    """The same for all names and links of one file."""
    if not path.exists():
        return path.resolve()
    status = path.stat()
    return status.st_dev, status.st_ino


def _check_writable(output: Path) -> None:
    if output.is_dir():
        raise ZspError(f"{output} is a folder; name a file to write")
    folder = next(parent for parent in output.resolve().parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(output, None, "a file cannot be written here")
