"""The folder in which preparing keeps each finished piece of work, so that the same command resumes.

A piece is an Arrow file, named by a hash of all that went into it. Changed input is thus never taken for
work done, and whatever lies in the folder is only ever read as data.
"""

import gc
import hashlib
import io
import json
import pickle
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow

from zsp_jax import __version__
from zsp_jax.errors import ZspError
from zsp_jax.files.writing import whole_file

WORK_FOLDER = ".preparing"
_FILES_WORTH_KEEPING = 20  # fewer take seconds to make again


class Piece(NamedTuple):
    """A piece of work."""

    table: pyarrow.Table
    notes: dict[str, Any]  # as JSON


@contextmanager
def work_folder(folder: Path) -> Iterator[Path]:
    """Yield a private folder that outlives an interruption, and an error that comes late."""
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    try:
        yield folder
    except ZspError:
        if len(list(folder.iterdir())) < _FILES_WORTH_KEEPING:
            shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def name_for(*inputs: object) -> str:
    """Hash the inputs in the form in which they go to a worker. Sets have no one such form."""
    stream = io.BytesIO()
    pickler = pickle.Pickler(stream)
    pickler.fast = True  # otherwise the bytes depend on which equal strings are one object
    pickler.dump((__version__, inputs))
    return hashlib.sha256(stream.getbuffer()).hexdigest()[:32]


def read_piece(path: Path) -> Piece:
    """Map a piece into memory, so that only the rows that are used are read."""
    table = pyarrow.ipc.open_file(pyarrow.memory_map(str(path))).read_all()
    return Piece(table.replace_schema_metadata(), json.loads(table.schema.metadata[b"notes"]))


def remembered(path: Path, compute: Callable[[], Piece]) -> Piece:
    """Return what `compute` gives, or gave to an earlier run. A damaged piece is made again."""
    with suppress(OSError, ValueError, KeyError, TypeError, pyarrow.ArrowException):
        piece = read_piece(path)
        piece.table.validate(full=True)
        return piece
    with _without_garbage_collection():
        piece = compute()
    table = piece.table.combine_chunks().replace_schema_metadata({"notes": json.dumps(piece.notes)})
    with whole_file(path) as draft, pyarrow.ipc.new_file(str(draft), table.schema) as writer:
        writer.write_table(table)
    return piece


@contextmanager
def _without_garbage_collection() -> Iterator[None]:
    """A piece makes millions of objects and no cycle. Searching them for one takes a quarter of its time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
