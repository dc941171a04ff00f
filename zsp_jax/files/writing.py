"""Write files and folders whole or not at all. What users name goes through `outputs/`."""

import gzip
import io
import os
import re
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from zsp_jax.files.reading import StrPath

SCRATCH_PREFIX = ".draft-"
# A file name that is not UTF-8 is spelt out, rather than ending the run that records it.
TEXT_OUTPUT: dict[str, Any] = {"encoding": "utf-8", "errors": "backslashreplace", "newline": "\n"}

_DESCRIPTOR = re.compile(r"/dev/stderr|/(dev|proc/self)/fd/\d+")


def is_standard_output(path: StrPath | None) -> bool:
    """Say whether an output's name stands for standard output."""
    return path is None or str(path) in ("-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1")


def is_gzipped(path: StrPath) -> bool:
    """Say whether an output's name asks for gzip."""
    return Path(path).suffix.lower() == ".gz"


def is_stream(path: StrPath | None) -> bool:
    """Say whether an output can be written to but not replaced: a pipe, a device or a descriptor."""
    if path is None or is_standard_output(path) or _DESCRIPTOR.fullmatch(str(path)):
        return True
    return os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)


def create_draft(draft: Path, target: Path) -> None:
    """Make sure that `draft` exists, and that nobody may read it who may not read `target`."""
    if not target.exists():
        draft.touch()
        return
    draft.touch(stat.S_IRUSR | stat.S_IWUSR)
    _copy_permissions(target, draft)
    with suppress(PermissionError):
        draft.chmod(draft.stat().st_mode | stat.S_IRUSR | stat.S_IWUSR)


@contextmanager
def whole_file(path: StrPath) -> Iterator[Path]:
    """Yield a draft, which replaces `path` only if the block ends well. The permissions stay."""
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f"{SCRATCH_PREFIX}{os.urandom(6).hex()}.tmp")
    try:
        create_draft(draft, target)
        yield draft
        _copy_permissions(target, draft)
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, str(draft)):  # a full disk names no file
            error.filename = os.fspath(path)
        raise
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def write_whole(path: StrPath | None) -> Iterator[IO[str]]:
    """Write UTF-8 text whole, gzipped for a .gz name. None and "-" are standard output."""
    if path is None or is_standard_output(path):
        yield sys.stdout
    elif is_stream(path):
        with open(path, "a", **TEXT_OUTPUT) as stream:
            yield stream
    else:
        with whole_file(path) as draft, open_text(draft, is_gzipped(path)) as stream:
            yield stream


@contextmanager
def open_text(path: Path, gzipped: bool) -> Iterator[IO[str]]:
    """Open a file for UTF-8 text. A gzip header gets no name or time, so equal text gives equal bytes."""
    with open(path, "wb") as file:
        binary: Any = gzip.GzipFile("", "wb", fileobj=file, mtime=0) if gzipped else file
        with io.TextIOWrapper(binary, **TEXT_OUTPUT) as stream:
            yield stream


@contextmanager
def whole_folder(folder: Path, last: str, stale: Sequence[str] = ()) -> Iterator[Path]:
    """Yield a draft whose entries move into `folder`, the one named `last` last, if the block ends well.

    They replace entries of the same names, and those that match `stale`. All others stay.
    An entry that is replaced keeps its permissions.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=folder) as scratch:
            draft, old = Path(scratch, "new"), Path(scratch, "old")
            draft.mkdir()
            old.mkdir()
            yield draft
            names = sorted((path.name for path in draft.iterdir()), key=lambda name: name == last)
            replaced = names[::-1]
            for pattern in stale:
                replaced += [path.name for path in folder.glob(pattern)]
            for entry in draft.rglob("*"):
                _copy_permissions(folder / entry.relative_to(draft), entry)
            for name in replaced:
                if os.path.lexists(folder / name):
                    (folder / name).rename(old / name)
            for name in names:
                (draft / name).rename(folder / name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def _copy_permissions(old: Path, new: Path) -> None:
    """Only some users may give a file away, and some file systems have no modes."""
    if not old.exists() or old.is_dir() != new.is_dir():
        return
    status = old.stat()
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError, AttributeError):
            os.chown(new, owner, group)
    with suppress(OSError):
        shutil.copymode(old, new)
