"""Copy a folder to, from or within a bucket."""

import os
from collections.abc import Iterator

from etils import epath

from zsp_jax.errors import InputError
from zsp_jax.files.buckets import copy_file
from zsp_jax.files.finding import readable_name
from zsp_jax.files.reading import StrPath


def check_path_is_text(folder: StrPath) -> None:
    """Refuse a path that is not valid Unicode, which the libraries that write a run cannot take."""
    if readable_name(folder) != os.fspath(folder):
        raise InputError(readable_name(folder), None, "this folder's path must be UTF-8; choose another")


def copy_folder(source: epath.Path, target: epath.Path, last: str = "") -> None:
    """Copy a folder. The file named `last` is copied last, so that it can mark the copy as whole."""
    for name in sorted(_file_names(source), key=lambda name: name == last):
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        copy_file(source / name, target / name)


def _file_names(folder: epath.Path) -> Iterator[str]:
    """Relative to `folder`. A bucket may list a folder's placeholder as a child that does not exist."""
    for path in folder.iterdir():
        if path == folder:
            continue
        if path.is_dir():
            for name in _file_names(path):
                yield f"{path.name}/{name}"
        elif path.exists():
            yield path.name
