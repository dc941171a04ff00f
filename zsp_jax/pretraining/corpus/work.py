"""The folder in which preparing keeps each finished piece of work, so that the same command resumes.

A piece is named by a hash of all that went into it. Changed input is thus never taken for work done.
"""

import gc
import hashlib
import pickle
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeVar

from zsp_jax import __version__
from zsp_jax.errors import ZspError
from zsp_jax.files.writing import whole_file

WORK_FOLDER = ".preparing"
_FILES_WORTH_KEEPING = 20  # fewer take seconds to make again

T = TypeVar("T")


@contextmanager
def work_folder(folder: Path) -> Iterator[Path]:
    """It outlives an interruption, and an error that comes late."""
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield folder
    except ZspError:
        if len(list(folder.iterdir())) < _FILES_WORTH_KEEPING:
            shutil.rmtree(folder)
        raise
    shutil.rmtree(folder)


def name_for(*inputs: object) -> str:
    """The inputs must pickle alike in every process, which sets do not."""
    return hashlib.sha256(pickle.dumps((__version__, inputs))).hexdigest()[:32]


def remembered(path: Path, compute: Callable[[], T]) -> T:
    """What `compute` gives, or gave to an earlier run."""
    if path.exists():
        return pickle.loads(path.read_bytes())
    with _without_garbage_collection():
        result = compute()
    with whole_file(path) as draft:
        draft.write_bytes(pickle.dumps(result))
    return result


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
