"""Write files and folders whole or not at all."""

import gzip
import os
import sys
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from zsp_jax.files.reading import StrPath

SCRATCH_PREFIX = ".draft-"


@contextmanager
def whole_file(path: StrPath) -> Iterator[Path]:
    """A draft to write, which replaces `path` only if the block ends well."""
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{os.urandom(4).hex()}.tmp")
    try:
        yield draft
        os.replace(draft, target)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def write_whole(path: StrPath | None) -> Iterator[IO[str]]:
    """The same for UTF-8 text, gzipped for a .gz name. None and "-" are standard output."""
    if path is None or str(path) == "-":
        yield sys.stdout
    elif Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be replaced
        with open(path, "w", encoding="utf-8") as stream:
            yield stream
    else:
        opener: Any = gzip.open if Path(path).suffix == ".gz" else open
        with whole_file(path) as draft, opener(draft, "wt", encoding="utf-8", newline="\n") as stream:
            yield stream


@contextmanager
def whole_folder(folder: Path, last: str, stale: Sequence[str] = ()) -> Iterator[Path]:
    """A draft whose entries move into `folder`, the one named `last` last, if the block ends well.

    They replace entries of the same names, and those that match `stale`. All others stay.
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
            for name in replaced:
                if os.path.lexists(folder / name):
                    (folder / name).rename(old / name)
            for name in names:
                (draft / name).rename(folder / name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()
