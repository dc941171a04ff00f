"""Folders that may be on this machine or in a bucket."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import fsspec
from etils import epath

from zsp_jax.errors import InputError, ZspError
from zsp_jax.files.reading import StrPath
from zsp_jax.files.writing import write_whole


def is_remote(path: StrPath) -> bool:
    """Say whether a path is a URL, such as a bucket's."""
    return "://" in os.fspath(path)


def locate(path: StrPath) -> epath.Path:
    """Give an absolute path, which Orbax insists on, or a bucket path such as gs://bucket/run."""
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


def copy_file(source: epath.Path, target: epath.Path) -> None:
    """Copy a file's bytes. Either path may be in a bucket."""
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, 1 << 24)


def write_text(path: epath.Path, text: str) -> None:
    """Whole or not at all. An object in a bucket appears only once it is complete."""
    if is_remote(path):
        path.write_text(text, encoding="utf-8")
    else:
        with write_whole(path) as stream:
            stream.write(text)
