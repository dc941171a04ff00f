"""The one guard around every file that is written for a user.

    output = claim(path, "search", inputs=files, overwrite=overwrite)  # refuses before the work
    ...
    with output.open() as stream:  # whole or not at all, checked again, and recorded
        ...

A file is replaced only if it is recorded as our own unchanged output, or if the result is the same.
"""

import filecmp
import gzip
import io
import itertools
import os
import stat
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO, cast

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.finding import files_below
from zsp_jax.files.outputs.ownership import WouldReplace, ownership, record_file, refusal
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import (
    is_gzipped,
    is_standard_output,
    is_stream,
    open_text,
    whole_file,
    write_whole,
)

Paths = Iterable[StrPath | None]

_CAUSES = {
    "edited": "this file has been changed since zsp wrote it",
    "another kind": "this file is the output of another command",
    "unrecorded": "this file exists, and zsp has no record of writing it",
}


@dataclass(frozen=True)
class Output:
    """A file or stream that `claim` has found safe to write. It can stand wherever a path can.

    Attributes:
        must_match: The file is not ours, so it stays, and writing fails unless the result is the same.
    """

    path: str
    kind: str
    overwrite: bool = False
    must_match: bool = False

    def __fspath__(self) -> str:
        return self.path

    def __str__(self) -> str:
        return self.path

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        """Yield a stream for UTF-8 text, which is gzipped if the name ends in .gz."""
        if is_stream(self.path):
            with write_whole(self.path) as stream:
                yield stream
        elif self.must_match:
            with _Comparison(self.path) as comparison:
                yield cast(IO[str], comparison)
                comparison.check_ended()
            record_file(Path(self.path), self.kind)
        else:
            with self.draft() as draft, open_text(draft, is_gzipped(self.path)) as stream:
                yield stream

    @contextmanager
    def draft(self) -> Iterator[Path]:
        """Yield a path to write, which takes the output's place if the block ends well."""
        target = Path(self.path)
        with whole_file(target) as draft:
            yield draft
            if not self._may_replace() and not filecmp.cmp(draft, target, shallow=False):
                raise refusal(target, _CAUSES["unrecorded"]) if self.must_match else self._keep_beside(draft)
        record_file(target, self.kind)

    def _may_replace(self) -> bool:
        return self.overwrite or not has_content(self.path) or ownership(Path(self.path), self.kind) == "ours"

    def _keep_beside(self, draft: Path) -> WouldReplace:
        """Save the result under a free name, because somebody wrote the output during the work."""
        target = Path(os.path.realpath(self.path))
        stem, dot, suffixes = target.name.partition(".")
        names = (target.with_name(f"{stem}-{number}{dot}{suffixes}") for number in itertools.count(1))
        beside = draft.rename(next(name for name in names if not os.path.lexists(name)))
        record_file(beside, self.kind)
        cause = f"this file was written while zsp worked, and is kept; the result is in {beside.name}"
        return WouldReplace(self.path, None, cause)


def claim(
    path: StrPath | None, kind: str, *, inputs: Paths = (), overwrite: bool = False, costly: bool = False
) -> Output:
    """Check that writing `path` would destroy nothing, and return the output to write through.

    Args:
        path: A file, or None or "-" for standard output. An `Output` is returned as it is, so a command can
            claim its file before the work, and then hand it to a function that claims its own.
        kind: What writes it, usually the command's name. One kind does not replace another's files.
        inputs: All that the work reads: files, "-" and folders. Other names, such as a model's, do no harm.
        overwrite: Replace any file but an input.
        costly: The result comes only after long work. An unrecorded file is then refused at once.
            Otherwise it is compared with the result, and refused at the first difference.
    """
    if isinstance(path, Output):
        return path
    name = "-" if path is None else os.fspath(path)
    inputs = list(inputs)
    check_outputs([name], inputs)
    owner = ownership(Path(name), kind) if has_content(name) else "ours"
    if owner == "ours":
        return Output(name, kind, overwrite)
    _check_outside_input_folders(name, inputs)
    if not overwrite and (costly or owner != "unrecorded"):
        raise refusal(name, _CAUSES[owner])
    return Output(name, kind, overwrite, must_match=not overwrite)


def check_outputs(outputs: Paths, inputs: Paths) -> None:
    """Refuse an output that is an input or another output, by any name or link.

    "-" is the file behind standard input or output, if there is one. None names nothing.
    """
    read = {_identity(path, sys.stdin) for path in inputs if path}
    written = set()
    for output in filter(None, outputs):
        if "://" in os.fspath(output):
            raise InputError(output, None, "this must be a local file, not a bucket or an address")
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


def check_not_read_later(outputs: Paths, inputs: Paths, is_read: Callable[[str], bool]) -> None:
    """Refuse an output in an input folder if `is_read` accepts its name, as the next run would read it."""
    folders = [folder for folder in inputs if folder and os.path.isdir(folder)]
    for output, folder in itertools.product(filter(None, outputs), folders):
        target = Path(os.path.realpath(output))
        if is_read(target.name) and target.is_relative_to(os.path.realpath(folder)):
            cause = f"the next run would read this as one of the inputs in {folder}"
            raise InputError(output, None, f"{cause}; write it elsewhere, or name the input files")


def has_content(output: StrPath | None) -> bool:
    """Say whether writing to `output` would replace anything."""
    if output is None or is_stream(output):
        return False
    return os.path.isfile(output) and os.path.getsize(output) > 0


class _Comparison(io.TextIOBase):
    """Takes text as a file would, but only checks that the existing file holds the same."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._existing = gzip.open(path) if is_gzipped(path) else open(path, "rb")  # noqa: SIM115

    def write(self, text: str) -> int:
        expected = text.encode(errors="backslashreplace")
        self._expect(expected, len(expected))
        return len(text)

    def check_ended(self) -> None:
        """Refuse a file that goes on after the result."""
        self._expect(b"", 1)

    def close(self) -> None:
        self._existing.close()
        super().close()

    def _expect(self, expected: bytes, size: int) -> None:
        try:
            is_same = self._existing.read(size) == expected
        except (gzip.BadGzipFile, EOFError, zlib.error):
            is_same = False
        if not is_same:
            raise refusal(self._path, _CAUSES["unrecorded"])


def _check_outside_input_folders(output: str, inputs: Paths) -> None:
    for folder in filter(None, inputs):
        if os.path.isdir(folder) and any(os.path.samefile(file, output) for file in files_below(folder)):
            raise ZspError(f"{output} is part of {folder}, which is already an input: choose another file")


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
