"""Tell a command's own earlier output, which it may replace, from a file that is somebody's work.

Most outputs show by their first lines where they come from. The others, such as labelled brackets and
tags, look like any treebank, so a note of their size and time is kept in the user's cache folder.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from zsp_jax.errors import InputError
from zsp_jax.files.reading import open_bytes

_RECORD = r'\{"id": [^\n]*?'
_PAGE = r'<!doctype html>\n<html lang="en">\n.*?--branch: #\w+; --matched'
_OPENINGS = {
    "parse": (
        r"\((X|PIECES|REFUSED) \(X ",
        _RECORD + r'"words": \[[^\n]*?"spans": \[[^\n]*?"confidence": \[',
        r"# [^\n]+\n[ \u200e]*[┌│┬─]",
        r"% [^\n]+\n\\begin\{forest\}\n",
        r'<svg xmlns="[^"]+" width="\d+" height="\d+" viewBox="[^"]+" font-family="Helvetica, Arial',
        _PAGE,
    ),
    "select": (r'\{\n"version": \d+,\n"method": ',),
    "heads": (r'<!doctype html>\n<html lang="en">\n.*?<title>Attention heads</title>\n<style>',),
    "evaluate": (
        r"(preset|predicted|baseline) [^\n]+\nsentence F1 ",
        r'\{"version": \d+, "sentence_f1": ',
        r'\{"version": \d+, "id": [^\n]*?"f1": ',
        _PAGE,
    ),
    "extract": (
        r"# id = [^\n]+_\d+\n[^\t\n]+\t[^\t\n]+\n",
        _RECORD + r'"sample": \d+, "words": \[',
        r"[^\t\n]+\t[^\t\n]+\t[^\t\n]+:\d+\n",
    ),
    "proofnet": (
        r"[^\n]*[◇□]\w+\(",
        r"# (no words|too long for the encoder|malformed types): ",
        r"# (count check failed|links collide|not a proof net): ",
        _RECORD + r'"tokens": \[[^\n]*?"status": ',
    ),
}
_OPENING_BYTES = 1 << 16


def cache_folder() -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "zsp-jax"


def was_written_by(command: str, path: Path, own_openings: Sequence[str] = ()) -> bool:
    """`own_openings` are patterns for how the present run's output would begin."""
    if _opens_like(path, [*_OPENINGS.get(command, ()), *own_openings]):
        return True
    try:
        return _note_path(path).read_text() == _note(command, path)
    except (OSError, ValueError):
        return False


def remember_output(command: str, path: Path) -> None:
    """Without a cache to write to, the next run has to be told to overwrite; nothing worse happens."""
    with suppress(OSError):
        if path.is_file() and not _opens_like(path, _OPENINGS.get(command, ())):
            _note_path(path).parent.mkdir(parents=True, exist_ok=True)
            _note_path(path).write_text(_note(command, path))


def _opens_like(path: Path, patterns: Sequence[str]) -> bool:
    try:
        with open_bytes(path) as stream:
            opening = stream.read(_OPENING_BYTES).decode(errors="replace")
    except InputError:
        return False
    return any(re.match(pattern, opening, re.DOTALL) for pattern in patterns)


def _note_path(path: Path) -> Path:
    return cache_folder() / "outputs" / hashlib.sha256(os.fsencode(os.path.realpath(path))).hexdigest()[:32]


def _note(command: str, path: Path) -> str:
    """An edit changes the time, and so makes the file the user's."""
    status = path.stat()
    return f"{command} {status.st_size} {status.st_mtime_ns}\n"
