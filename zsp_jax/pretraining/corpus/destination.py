"""Where a corpus is made: beside its final place, or for a bucket on the local disk."""

import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import bucket_errors, is_remote, locate
from zsp_jax.files.cache import cache_folder
from zsp_jax.files.outputs import output_folder
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import whole_folder
from zsp_jax.pretraining.corpus.records import SHARD_FILES
from zsp_jax.pretraining.corpus.storage import INFO_FILE, copy_corpus
from zsp_jax.pretraining.corpus.work import WORK_FOLDER, name_for, work_folder
from zsp_jax.training.folders import claimed


def check_outside(output: StrPath, sources: Iterable[StrPath]) -> None:
    """A folder of text is read whole, so the next run would take a corpus inside it for text."""
    if is_remote(output):
        return
    target = Path(os.path.realpath(os.path.expanduser(output)))
    for source in sources:
        if target.is_relative_to(os.path.realpath(source)) and os.path.isdir(source):
            raise InputError(output, None, f"lies in {source}, which is read as text; choose another folder")


@contextmanager
def draft_and_work(output: StrPath) -> Iterator[tuple[Path, Path]]:
    """A draft that becomes `output` if the block ends well, and the folder for its unfinished work."""
    if is_remote(output):
        local = cache_folder() / "preparing" / name_for(os.fspath(output).rstrip("/"))
        with _draft_for_bucket(output) as draft, claimed(local), work_folder(local / WORK_FOLDER) as work:
            yield draft, work
        return
    is_unfinished = Path(output, WORK_FOLDER).expanduser().is_dir()
    folder = output_folder(output, WORK_FOLDER if is_unfinished else INFO_FILE)
    with (
        claimed(folder),
        work_folder(folder / WORK_FOLDER) as work,
        whole_folder(folder, INFO_FILE, stale=[SHARD_FILES]) as draft,
    ):
        yield draft, work


@contextmanager
def _draft_for_bucket(output: StrPath) -> Iterator[Path]:
    target = locate(output)
    if (target / INFO_FILE).exists():  # runs may be reading it, and a bucket cannot swap it at once
        raise InputError(output, None, "already holds a corpus; choose a new path")
    probe = target / f".probe-{secrets.token_hex(4)}"  # only writing proves the right to write
    probe.write_text("")
    probe.unlink()
    local = Path(tempfile.mkdtemp(prefix="zsp-corpus-"))
    try:
        yield local
    except BaseException:
        shutil.rmtree(local)
        raise
    try:
        with bucket_errors():
            copy_corpus(local, output)
    except (ZspError, OSError) as error:
        cause = f"the upload failed ({error}). The corpus is kept in {local}; copy it, with {INFO_FILE} last"
        raise InputError(output, None, cause) from None
    shutil.rmtree(local)
