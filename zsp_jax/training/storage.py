"""Folders that may be on this machine or in a bucket."""

import json
import os
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from etils import epath

from zsp_jax.data.files import StrPath, write_whole
from zsp_jax.errors import InputError


def is_remote(path: StrPath) -> bool:
    return "://" in os.fspath(path)


def locate(path: StrPath) -> epath.Path:
    """An absolute path, which Orbax insists on, or a bucket path such as gs://bucket/run."""
    if not is_remote(path):
        return epath.Path(Path(path).expanduser().resolve())
    if not os.fspath(path).startswith(("gs://", "s3://")):
        raise InputError(path, None, "bucket paths start with gs:// or s3://")
    return epath.Path(path)


def copy_file(source: epath.Path, target: epath.Path) -> None:
    with source.open("rb") as reading, target.open("wb") as writing:
        shutil.copyfileobj(reading, writing, 1 << 24)


@contextmanager
def whole_folder(folder: StrPath, stale: Sequence[str] = ()) -> Iterator[Path]:
    """A draft that takes the place of the local `folder` once the block has ended without an error.

    Whatever else the old folder held is kept, unless it matches one of the `stale` patterns.
    """
    target = Path(locate(folder))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{target.name}-", dir=target.parent) as scratch:
        draft, old = Path(scratch, "draft"), Path(scratch, "old")
        draft.mkdir()
        yield draft
        if target.exists():
            target.rename(old)
        draft.rename(target)
        for path in list(old.glob("*")):
            if not (target / path.name).exists() and not any(map(path.match, stale)):
                path.rename(target / path.name)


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
