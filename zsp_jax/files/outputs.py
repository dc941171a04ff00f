"""Check, before any work is done, that an output can be written and would destroy nothing."""

import os
import stat
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import IO

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import files_below
from zsp_jax.files.provenance import was_written_by
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import SCRATCH_PREFIX, is_standard_output, is_stream

Paths = Iterable[StrPath | None]


def check_outputs(outputs: Paths, inputs: Paths) -> None:
    """Refuse an output that is an input or another output, by any name or link.

    "-" is the file behind standard input or output, if there is one. None names nothing.
    """
    read = {_identity(path, sys.stdin) for path in inputs if path}
    written = set()
    for output in filter(None, outputs):
        identity = _identity("-" if is_standard_output(output) else output, sys.stdout)
        if identity is None:
            continue
        if not is_stream(output):
            _check_writable(Path(output))
        if identity in read:
            name = "standard output" if is_standard_output(output) else output
            raise ZspError(
                f"{name} is already an input. An output that is also an input would overwrite it: "
                "choose another file"
            )
        if identity in written:
            raise ZspError(f"{output} is named for two outputs, which must be different files")
        written.add(identity)


def check_replaceable(
    output: StrPath,
    command: str,
    inputs: Paths = (),
    overwrite: bool = False,
    own_openings: Sequence[str] = (),
) -> None:
    """Refuse to replace a file that `command` did not write, unless told to `overwrite`.

    Such a file in a folder among `inputs`, a model's for instance, is never replaced.
    """
    if not has_content(output) or was_written_by(command, Path(output), own_openings):
        return
    for folder in filter(None, inputs):
        if os.path.isdir(folder) and any(os.path.samefile(file, output) for file in files_below(folder)):
            raise ZspError(f"{output} is part of {folder}, which is already an input: choose another file")
    if not overwrite:
        raise ZspError(
            f"{output} exists, and is not an earlier output of zsp {command}; "
            "choose another file, or replace it with --overwrite"
        )


def has_content(output: StrPath | None) -> bool:
    """Whether writing to `output` would replace anything."""
    if output is None or is_stream(output):
        return False
    return os.path.isfile(output) and os.path.getsize(output) > 0


def output_folder(path: StrPath, marker: str) -> Path:
    """A local folder that is new, empty, or ours: it has a file that matches `marker`."""
    if "://" in os.fspath(path):
        raise InputError(path, None, "this must be a local folder, not a bucket")
    folder = Path(os.path.realpath(os.path.expanduser(path)))
    entries = [entry for entry in folder.glob("*") if not entry.name.startswith(SCRATCH_PREFIX)]
    if (folder.is_file() or entries) and not any(folder.glob(marker)):
        cause = "is a file" if folder.is_file() else "is not empty"
        raise InputError(path, None, f"{cause}; choose a new folder")
    return folder


def _identity(path: StrPath, standard_stream: IO[str]) -> object:
    """The same for all names and links of one file. Pipes and devices, which hold nothing, have none."""
    try:
        status = os.fstat(standard_stream.fileno()) if str(path) == "-" else os.stat(path)
    except (OSError, ValueError, AttributeError):  # a file yet to be made, or a stream with no file
        return None if str(path) == "-" else os.path.realpath(path)
    if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
        return status.st_dev, status.st_ino
    return None


def _check_writable(output: Path) -> None:
    if output.is_dir():
        raise ZspError(f"{output} is a folder; name a file to write")
    target = Path(os.path.realpath(output))
    if target.is_symlink():
        raise InputError(output, None, "this is a loop of links; choose another file")
    if target.exists() and not os.access(target, os.W_OK):
        raise InputError(output, None, "this file is write-protected; choose another")
    folder = next(parent for parent in target.parents if parent.exists())
    if not folder.is_dir() or not os.access(folder, os.W_OK):
        raise InputError(output, None, "a file cannot be written here")
