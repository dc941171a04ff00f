"""Where a corpus is made: beside its final place, or for a bucket on the local disk."""

import hashlib
import json
import os
import secrets
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.buckets import bucket_errors, is_remote, locate
from zsp_jax.files.cache import cache_folder
from zsp_jax.files.outputs.folders import claim_folder, locked_folder
from zsp_jax.files.outputs.ownership import refusal
from zsp_jax.files.reading import StrPath
from zsp_jax.files.versioned import read_json, write_json
from zsp_jax.pretraining.corpus.records import SHARD_FILES
from zsp_jax.pretraining.corpus.steps.work import WORK_FOLDER, name_for, work_folder
from zsp_jax.pretraining.corpus.storage import INFO_FILE, copy_corpus

_REPORT_FILE = "report.json"


class Workplace(NamedTuple):
    """The folders of a corpus in the making."""

    draft: Path  # for its files
    work: Path  # for unfinished work, which outlives an interruption
    report: dict[str, Any]  # to be filled, and saved with the corpus


def check_outside(output: StrPath, sources: Iterable[StrPath]) -> None:
    """Refuse an output in a folder of text, where the next run would take the corpus for text too."""
    if is_remote(output):
        return
    target = Path(os.path.realpath(os.path.expanduser(output)))
    for source in sources:
        if target.is_relative_to(os.path.realpath(source)) and os.path.isdir(source):
            raise InputError(output, None, f"lies in {source}, which is read as text; choose another folder")


@contextmanager
def workplace(
    output: StrPath, recipe: object, inputs: Sequence[StrPath], overwrite: bool
) -> Iterator[Workplace | None]:
    """Claim `output`, and yield a draft that becomes it if the block ends well.

    Yields None if the corpus of this `recipe` is there already. Any other is refused, unless `overwrite`.
    """
    digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()
    claim = (
        _in_bucket(output, digest, overwrite)
        if is_remote(output)
        else _in_folder(output, digest, inputs, overwrite)
    )
    with claim as place:
        yield place
        if place:
            write_json(locate(place.draft / _REPORT_FILE), 1, place.report)


def read_report(corpus: StrPath) -> dict[str, Any]:
    """Return the names of a corpus's files, and the counts of what became of their sentences."""
    return read_json(locate(corpus) / _REPORT_FILE, 1)


@contextmanager
def _in_folder(
    output: StrPath, recipe: str, inputs: Sequence[StrPath], overwrite: bool
) -> Iterator[Workplace | None]:
    with claim_folder(output, "corpus", recipe=recipe, inputs=inputs, overwrite=overwrite) as folder:
        if folder.is_finished:
            yield None
            return
        with work_folder(folder.path / WORK_FOLDER) as work, folder.draft(INFO_FILE, [SHARD_FILES]) as draft:
            yield Workplace(draft, work, {})


@contextmanager
def _in_bucket(output: StrPath, recipe: str, overwrite: bool) -> Iterator[Workplace | None]:
    """A bucket has no record of whose its files are, so the report holds the recipe."""
    target = locate(output)
    if not overwrite and (target / INFO_FILE).exists():
        if not (target / _REPORT_FILE).exists() or read_report(output).get("recipe") != recipe:
            raise refusal(output, "this path holds a finished corpus of other data or settings")
        yield None
        return
    if not overwrite and target.exists() and any(entry != target for entry in target.iterdir()):
        raise refusal(output, "this path is not empty, and holds no whole corpus")
    probe = target / f".probe-{secrets.token_hex(4)}"  # only writing proves the right to write
    probe.write_text("")
    probe.unlink()

    local = cache_folder() / "preparing" / name_for(os.fspath(output).rstrip("/"))
    draft = Path(tempfile.mkdtemp(prefix="zsp-corpus-"))
    try:
        with locked_folder(local), work_folder(local / WORK_FOLDER) as work:
            yield Workplace(draft, work, {"recipe": recipe})
    except BaseException:
        shutil.rmtree(draft)
        raise
    _upload(draft, output)
    shutil.rmtree(draft)


def _upload(draft: Path, output: StrPath) -> None:
    """An earlier corpus first stops being one, since a bucket cannot swap it at once."""
    target = locate(output)
    try:
        with bucket_errors():
            if (target / INFO_FILE).exists():
                for file in [target / INFO_FILE, *target.glob(SHARD_FILES)]:
                    file.unlink()
            copy_corpus(draft, output)
    except (ZspError, OSError) as error:
        cause = f"the upload failed ({error}). The corpus is kept in {draft}; copy it, with {INFO_FILE} last"
        raise InputError(output, None, cause) from None
