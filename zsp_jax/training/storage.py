"""Folders that may be on this machine or in a bucket."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import fsspec
from etils import epath

from zsp_jax.data.files import StrPath, write_whole
from zsp_jax.errors import InputError, ZspError

_SCRATCH = ".draft-"


def is_remote(path: StrPath) -> bool:
    return "://" in os.fspath(path)


def locate(path: StrPath) -> epath.Path:
    """An absolute path, which Orbax insists on, or a bucket path such as gs://bucket/run."""
    if not is_remote(path):
        return epath.Path(Path(path).expanduser().resolve())
    if not os.fspath(path).startswith("gs://"):
        raise InputError(
            path, None, "the only buckets supported are Google Cloud Storage's, as gs://bucket/path"
        )
    # gcsfs would remember listings for ever, and so hide from each host what the others write.
    fsspec.config.conf.setdefault("gcs", {})["use_listings_cache"] = False
    return epath.Path(path)


@contextmanager
def bucket_errors() -> Iterator[None]:
    """Turn the storage client's errors, such as missing credentials, into messages. Also a decorator."""
    try:
        yield
    except Exception as error:
        if type(error).__module__.startswith(("gcsfs", "google.auth", "google.api_core", "aiohttp")):
            raise ZspError(f"the bucket could not be used: {error}") from error
        raise


def output_folder(path: StrPath, marker: str) -> Path:
    """A local folder that is new, empty, or ours: it has a file that matches `marker`."""
    if is_remote(path):
        raise InputError(path, None, "this must be a local folder, not a bucket")
    folder = Path(locate(path))
    taken = folder.is_file() or any(not entry.name.startswith(_SCRATCH) for entry in folder.glob("*"))
    if taken and not any(folder.glob(marker)):
        raise InputError(path, None, "is not empty; choose a new folder")
    return folder


def copy_file(source: epath.Path, target: epath.Path) -> None:
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, 1 << 24)


@contextmanager
def whole_folder(folder: Path, last: str, stale: Sequence[str] = ()) -> Iterator[Path]:
    """A draft whose entries move into `folder`, the one named `last` last, if the block ends without error.

    They replace entries of the same names, and those that match `stale`. All others stay.
    """
    is_new = not folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=_SCRATCH, dir=folder) as scratch:
            draft, old = Path(scratch, "new"), Path(scratch, "old")
            draft.mkdir()
            old.mkdir()
            yield draft
            names = sorted((path.name for path in draft.iterdir()), key=lambda name: name == last)
            for name in [
                *reversed(names),
                *(path.name for pattern in stale for path in folder.glob(pattern)),
            ]:
                if os.path.lexists(folder / name):
                    (folder / name).rename(old / name)
            for name in names:
                (draft / name).rename(folder / name)
    finally:
        if is_new and not any(folder.iterdir()):
            folder.rmdir()


def write_text(path: epath.Path, text: str) -> None:
    """Whole or not at all. An object in a bucket appears only once it is complete."""
    if is_remote(path):
        path.write_text(text, encoding="utf-8")
    else:
        with write_whole(path) as stream:
            stream.write(text)


def write_json(path: epath.Path, version: int, content: Mapping[str, Any]) -> None:
    write_text(path, json.dumps({"version": version, **content}, indent=1, ensure_ascii=False) + "\n")


def read_json(path: epath.Path, version: int) -> dict[str, Any]:
    try:
        content = json.loads(path.read_bytes())
    except ValueError as error:
        raise InputError(path, None, f"damaged JSON ({error})") from None
    found = content.pop("version", None) if isinstance(content, dict) else None
    if found != version:
        raise InputError(path, None, f"format version {found}, but this release reads version {version}")
    return content
