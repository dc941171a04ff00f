"""Turn the folders and patterns that users name into files, each once."""

import glob
import os
from collections.abc import Callable, Iterable, Iterator
from functools import lru_cache
from pathlib import Path

from zsp_jax.files.reading import StrPath


def files_below(folder: StrPath) -> list[str]:
    """List the files at any depth, sorted, without hidden ones. Links lead to no folder twice."""
    files = []
    for parent, names in _walk(os.fspath(folder)):
        files += [os.path.join(parent, name) for name in names if not name.startswith(".")]
    return sorted(file for file in files if os.path.isfile(file))


def files_matching(pattern: str) -> list[str]:
    """List the files that a shell pattern matches, sorted. `**` stands for any folders."""
    return sorted({path for path in _expand(pattern) if os.path.isfile(path)})


def plain_suffix(path: StrPath) -> str:
    """Return the extension in lower case, looking past .gz."""
    return Path(os.fspath(path).lower().removesuffix(".gz")).suffix


def readable_name(path: StrPath) -> str:
    """Return a file's name as text that can be stored, even if the name is not UTF-8."""
    return os.fsencode(path).decode(errors="backslashreplace")


def name_shortener(inputs: Iterable[StrPath | None]) -> Callable[[str], str]:
    """Make a function that names a file of `inputs` for an output, which people may share.

    An absolute path becomes relative to the working folder if it lies there, and otherwise to the folder that
    all such inputs have in common. So names stay distinct, and show no user's name.
    """
    absolute = [name for name in map(readable_name, filter(None, inputs)) if os.path.isabs(name)]
    if not absolute:
        return lambda name: name
    start, here = Path(os.path.commonpath(map(os.path.dirname, absolute))), Path.cwd()
    if start.is_relative_to(here) and here not in Path.home().parents:
        start = here

    @lru_cache(maxsize=1)  # a file's sentences come together
    def shorten(name: str) -> str:
        return os.path.relpath(name, start) if os.path.isabs(name) else name

    return shorten


def _expand(pattern: str) -> Iterator[str]:
    """Python's own `**` follows a loop of links for ever."""
    parts = pattern.split(os.sep)
    if "**" not in parts:
        yield from glob.glob(pattern)
        return
    at = parts.index("**")
    above = os.sep.join([*parts[:at], ""])
    below = os.sep.join(parts[at + 1 :]) or "*"
    for top in glob.glob(above) if above else [os.curdir]:
        for folder, _ in _walk(top):
            rest = os.path.join(glob.escape(folder), below)
            yield from _expand(rest if above else os.path.normpath(rest))


def _walk(top: str) -> Iterator[tuple[str, list[str]]]:
    """Each visible folder and its files' names. A folder goes by its own name rather than by a link's."""
    visited = set()
    starts = [top]
    for start in starts:
        for parent, folders, names in os.walk(start, onerror=_raise):
            real = os.path.realpath(parent)
            if real in visited:
                folders.clear()
                continue
            visited.add(real)
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            children = [os.path.join(parent, name) for name in folders]
            starts += [child for child in children if os.path.islink(child) and not _is_above(child, top)]
            yield parent, names


def _is_above(link: str, top: str) -> bool:
    """A link to a folder that holds `top` would bring in all of `top`'s neighbours."""
    return Path(os.path.realpath(top)).is_relative_to(os.path.realpath(link))


def _raise(error: OSError) -> None:
    raise error
