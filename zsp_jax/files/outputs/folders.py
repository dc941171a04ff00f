"""The one guard around every local folder that is written for a user: a corpus, a model or a run.

    with claim_folder(path, "corpus", recipe=..., inputs=files, overwrite=overwrite) as folder:
        ...  # unfinished work, such as checkpoints, goes straight into folder.path
        with folder.draft(last="corpus.json") as draft:
            ...  # finished files, which move in together and are recorded

The record lies in the folder, and so moves with it. It names the folder's kind, a digest of its recipe, and
each finished file with its SHA-256.
"""

import filecmp
import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from zsp_jax.errors import InputError
from zsp_jax.files.finding import readable_name
from zsp_jax.files.locks import locked
from zsp_jax.files.outputs.claims import Paths
from zsp_jax.files.outputs.ownership import file_sha256, refusal
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import SCRATCH_PREFIX, whole_folder, write_whole

RECORD_FILE = ".zsp-record.json"
_VERSION = 1


@dataclass
class _Record:
    kind: str
    recipe: str  # a digest; empty if there is none
    files: dict[str, str] = field(default_factory=dict)  # the SHA-256 of each, by its relative path
    version: int = _VERSION


class OutputFolder:
    """A folder that `claim_folder` has locked, and found safe to write.

    Attributes:
        path: Where it is, as an absolute path.
        is_finished: It holds the whole, unchanged result of this very recipe, so the work can be skipped.
    """

    def __init__(self, name: StrPath, new: _Record, inputs: Paths, overwrite: bool, editable: Sequence[str]):
        self.path = _real_path(name)
        self.is_finished = False
        self._name, self._new, self._overwrite, self._editable = name, new, overwrite, editable
        self._inputs = [path for path in inputs if path and os.path.exists(path)]
        self._old = _read_record(self.path)

    @property
    def is_recorded(self) -> bool:
        """Whether the record names any finished file."""
        return bool(self._old and self._old.files)

    def set_recipe(self, recipe: object) -> None:
        """Give a recipe that was not known when the folder was claimed, and refuse another's result."""
        self._new.recipe = _digest(recipe)
        self._check_recipe()

    def check_replaceable(self, patterns: Iterable[str]) -> None:
        """Refuse now if `draft` could not later replace the entries that match these glob patterns."""
        for file in self._files_of(patterns):
            self._check_replaceable(file, None)

    @contextmanager
    def draft(self, last: str, stale: Sequence[str] = ()) -> Iterator[Path]:
        """Yield a scratch folder whose entries move in, and are recorded, if the block ends well.

        Args:
            last: The entry that moves in last, and so marks the result as whole.
            stale: Glob patterns for earlier entries to remove. All others stay, unless they are replaced.
        """
        with whole_folder(self.path, last, stale) as draft:
            yield draft
            entries = [entry.name for entry in draft.iterdir()]
            replaced = set(self._files_of(stale)).union(*(_files_in(self.path, name) for name in entries))
            for file in sorted(replaced):
                self._check_replaceable(file, draft / file)
            earlier = self._old.files if self._old else {}
            files = {file: sha256 for file, sha256 in earlier.items() if file not in replaced}
            for file in _files_in(draft, ""):
                if file not in self._editable:
                    files[file] = file_sha256(draft / file)
            record = _Record(self._new.kind, self._new.recipe, files)
            _write_record(draft, record)
        self._old = record

    @contextmanager
    def discarding(self, patterns: Iterable[str], stops: tuple[type[BaseException], ...]) -> Iterator[None]:
        """Remove earlier work, and put it back if the block fails, unless by one of the resumable `stops`."""
        patterns = list(patterns)
        for file in self._files_of(patterns):
            self._check_not_input(file)
        with tempfile.TemporaryDirectory(prefix=SCRATCH_PREFIX, dir=self.path) as scratch:
            earlier, failed = Path(scratch, "earlier"), Path(scratch, "failed")
            _move(patterns, self.path, earlier)
            try:
                yield
            except stops:
                raise
            except BaseException:
                _move(patterns, self.path, failed)
                _move(patterns, earlier, self.path)
                raise

    def _check(self, marker: str | None) -> None:
        """Refuse a folder that is somebody's, or whose finished result would be lost."""
        for path in self._inputs:
            if os.path.samefile(path, self.path):
                raise InputError(self._name, None, "this folder is already an input; choose another")
        recorded = self._old.files if self._old else {}
        present = [file for file in recorded if (self.path / file).is_file()]
        for file in present:
            self._check_not_input(file)
        if self._overwrite:
            return
        if self._old is None:
            if _visible_entries(self.path) and not (marker and any(self.path.glob(marker))):
                raise refusal(self._name, "this folder is not empty, and zsp has no record of writing it")
            return
        if self._old.kind != self._new.kind and _visible_entries(self.path):
            raise refusal(self._name, f"this folder holds a {self._old.kind}, not a {self._new.kind}")
        if self._new.recipe:
            self._check_recipe()
        for file in present:
            self._check_replaceable(file, None)
        self.is_finished = bool(self._new.recipe and present) and len(present) == len(recorded)

    def _check_recipe(self) -> None:
        if self._overwrite or self._old is None or self._old.recipe in ("", self._new.recipe):
            return
        if any((self.path / file).is_file() for file in self._old.files):
            cause = f"this folder holds a finished {self._new.kind} of other data or settings"
            raise refusal(self._name, cause)

    def _check_replaceable(self, file: str, result: Path | None) -> None:
        self._check_not_input(file)
        existing, shown = self.path / file, os.path.join(self._name, file)
        if self._overwrite or file in self._editable:
            return
        if result and result.is_file() and filecmp.cmp(existing, result, shallow=False):
            return
        if self._old is None or file not in self._old.files:
            raise refusal(shown, "this file exists, and zsp has no record of writing it")
        if self._old.files[file] != file_sha256(existing):
            raise refusal(shown, "this file has been changed since zsp wrote it")

    def _check_not_input(self, file: str) -> None:
        for path in self._inputs:
            if os.path.samefile(path, self.path / file):
                cause = f"this input would be replaced as part of {self._name}; copy it elsewhere first"
                raise InputError(path, None, cause)

    def _files_of(self, patterns: Iterable[str]) -> Iterator[str]:
        for pattern in patterns:
            for entry in self.path.glob(pattern):
                yield from _files_in(self.path, os.fspath(entry.relative_to(self.path)))


@contextmanager
def claim_folder(
    path: StrPath,
    kind: str,
    *,
    recipe: object = None,
    inputs: Paths = (),
    overwrite: bool = False,
    marker: str | None = None,
    editable: Sequence[str] = (),
) -> Iterator[OutputFolder]:
    """Lock a local folder for writing, or refuse at once if that could destroy anything.

    Args:
        path: A folder that is new, empty, or recorded as an unchanged one of this kind.
        kind: What it holds, as a noun for messages: "corpus", "fine-tuning run".
        recipe: All that decides the result, as JSON: settings, and digests of the data. A finished folder of
            another recipe is refused. A run that checks its own settings needs none.
        inputs: All that the work reads. None of them is ever replaced.
        overwrite: Write into any folder, and replace the entries of the same names. Others stay.
        marker: A glob pattern that shows such a folder from a release that kept no record. Work may go on in
            it, but its files are replaced only by equal ones.
        editable: Files that users are meant to edit, and whose edits the writer itself keeps.
    """
    if "://" in os.fspath(path):
        raise InputError(path, None, "this must be a local folder, not a bucket")
    if os.path.lexists(_real_path(path)) and not _real_path(path).is_dir():
        raise InputError(path, None, "this is a file; name a folder")
    digest = "" if recipe is None else _digest(recipe)
    with locked_folder(_real_path(path)):
        folder = OutputFolder(path, _Record(kind, digest), inputs, overwrite, editable)
        folder._check(marker)
        for draft in folder.path.glob(f"{SCRATCH_PREFIX}*/"):  # a killed command left it
            shutil.rmtree(draft, ignore_errors=True)
        is_empty = not _visible_entries(folder.path)
        if is_empty:  # so that unfinished work is known as ours
            _write_record(folder.path, _Record(kind, digest))
        try:
            yield folder
        finally:
            if is_empty and not _work_in(folder.path):
                (folder.path / RECORD_FILE).unlink(missing_ok=True)


@contextmanager
def locked_folder(folder: Path) -> Iterator[None]:
    """Keep other commands out of a local folder. One that this makes is removed if it stays empty."""
    # The libraries that write checkpoints, records and tokenizers take no other path.
    if readable_name(folder) != os.fspath(folder):
        raise InputError(readable_name(folder), None, "this folder's path must be UTF-8; choose another")
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    busy = f"{folder}: another command is writing to this folder; wait for it, or choose another"
    try:
        with locked(folder / f"{SCRATCH_PREFIX}lock", busy):
            yield
    finally:
        if is_new:
            with suppress(OSError):
                folder.rmdir()


def _digest(recipe: object) -> str:
    return hashlib.sha256(json.dumps(recipe, sort_keys=True).encode()).hexdigest()


def _move(patterns: Iterable[str], source: Path, target: Path) -> None:
    target.mkdir(exist_ok=True)
    for pattern in patterns:
        for entry in list(source.glob(pattern)):
            entry.rename(target / entry.name)


def _real_path(path: StrPath) -> Path:
    return Path(os.path.realpath(os.path.expanduser(path)))


def _work_in(folder: Path) -> list[str]:
    return [
        name for name in os.listdir(folder) if name != RECORD_FILE and not name.startswith(SCRATCH_PREFIX)
    ]


def _visible_entries(folder: Path) -> list[str]:
    """Hidden files, such as .gitkeep and .DS_Store, do not make a folder somebody's."""
    return [name for name in os.listdir(folder) if not name.startswith(".")]


def _files_in(folder: Path, entry: str) -> list[str]:
    """List an entry's files by their paths from `folder`."""
    top = folder / entry
    files = [top, *top.rglob("*")] if top.is_dir() else [top]
    return sorted(file.relative_to(folder).as_posix() for file in files if file.is_file())


def _read_record(folder: Path) -> _Record | None:
    """A damaged record vouches for nothing."""
    try:
        record = _Record(**json.loads((folder / RECORD_FILE).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None
    return record if record.version == _VERSION and isinstance(record.files, dict) else None


def _write_record(folder: Path, record: _Record) -> None:
    with write_whole(folder / RECORD_FILE) as stream:
        json.dump(vars(record), stream, indent=1, sort_keys=True)
