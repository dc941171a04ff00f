"""An output file in the making, which a later run can take up where a killed one stopped.

OUT.partial holds the results so far. OUT.partial.log starts with the run's settings and then has a line
for each result, written after it: a digest of its input, its size, its checksum, its status and, since
version 2, a digest of its tree. Only results that the log vouches for are kept, so a kill or a power cut at
any byte loses nothing but the tail.
"""

import hashlib
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from zsp_jax.errors import ZspError
from zsp_jax.files.locks import locked
from zsp_jax.files.writing import create_draft

SUFFIXES = (".partial", ".partial.log", ".partial.lock")
_VERSION = 2
_LOG_OPENING = b'{"version": '
_UNCHECKED_SETTINGS = ("version", "zsp version")  # an upgrade must not cost a run its finished work
TREES_COMPARED = 16
PARSER = "parser"  # the setting that is compared only if both runs know it


class Draft:
    """The results so far, and their log.

    Attributes:
        statuses: How many results have each status.
        knows_parser: Both this run and the one that it resumes have said which parser they use.
    """

    def __init__(self, path: Path, results: BinaryIO, log: BinaryIO) -> None:
        self.path, self._results, self._log = path, results, log
        self.statuses: Counter[str] = Counter()
        self.knows_parser = False
        self._first_trees: list[str] = []  # as digests; empty in version 1

    def skip_done(self, settings: Mapping[str, object], inputs: Iterator[str], restart: bool) -> None:
        """Take from `inputs` those that already have a result, checking that they are the same ones."""
        header = json.loads(json.dumps({"version": _VERSION, **settings}))
        first_line = self._log.readline()
        results_end = log_end = 0
        for digest, status, tree in () if restart else self._read_log():
            if not log_end:
                self._check_settings(first_line, header)
            given = next(inputs, None)
            if given is None or _digest(given) != digest:
                raise self._mismatch(f"other input (from sentence {self.statuses.total() + 1:,} on)")
            if self.statuses.total() < TREES_COMPARED:
                self._first_trees.append(tree)
            self.statuses[status] += 1
            results_end, log_end = self._results.tell(), self._log.tell()
        for stream, end in ((self._results, results_end), (self._log, log_end)):
            stream.truncate(end)
            stream.seek(end)
        if not log_end:
            _write_through(self._log, json.dumps(header).encode() + b"\n")

    def check_first_trees(self, trees: Iterable[str]) -> None:
        """Refuse a parser that gives the first finished sentences other trees than they got before."""
        for digest, tree in zip(self._first_trees, trees, strict=False):
            if digest not in ("", _digest(tree)):
                raise self._mismatch("another parser")

    def append(self, given: str, result: str, status: str, tree: str = "") -> None:
        """Add the result for the input `given`. `tree` is what `check_first_trees` will compare."""
        data = result.encode(errors="backslashreplace")
        entry = f"{_digest(given)} {len(data)} {zlib.crc32(data)} {status} {tree and _digest(tree)}"
        _write_through(self._results, data)
        _write_through(self._log, f"{entry.rstrip()}\n".encode())
        self.statuses[status] += 1

    def read_back(self) -> Iterator[str]:
        """Yield the lines of all results."""
        self._results.seek(0)
        return (line.decode() for line in self._results)

    def _read_log(self) -> Iterator[tuple[str, str, str]]:
        for line in self._log:
            try:
                digest, size, checksum, status, *tree = line.decode().split()
                intact = line.endswith(b"\n") and zlib.crc32(self._results.read(int(size))) == int(checksum)
            except ValueError:
                return
            if not intact:
                return
            yield digest, status, "".join(tree)

    def _check_settings(self, first_line: bytes, header: Mapping[str, object]) -> None:
        try:
            saved = dict(json.loads(first_line))
        except (ValueError, TypeError):
            raise self._mismatch("a damaged log") from None
        if saved.get("version") not in range(1, _VERSION + 1):
            raise self._mismatch("a log of a later release")
        self.knows_parser = PARSER in saved and PARSER in header
        unchecked = _UNCHECKED_SETTINGS if self.knows_parser else (*_UNCHECKED_SETTINGS, PARSER)
        names = [name for name in {**saved, **header} if name not in unchecked]
        if changed := [name for name in names if saved.get(name) != header.get(name)]:
            raise self._mismatch(f"another {' and '.join(changed)}")

    def _mismatch(self, difference: str) -> ZspError:
        return ZspError(
            f"{self.path} holds an unfinished run with {difference}. Repeat that run's command to finish it, "
            "write to another file, or discard it with restart=True"
        )


@contextmanager
def open_draft(output: str | os.PathLike[str]) -> Iterator[Draft]:
    """Open the draft of `output`. It is deleted if the block succeeds, and kept if it fails midway."""
    path, log_path, lock_path = (Path(f"{output}{suffix}") for suffix in SUFFIXES)
    path.parent.mkdir(parents=True, exist_ok=True)
    _refuse_foreign_files(path, log_path, lock_path)
    with locked(lock_path, f"another run is writing {output}"):
        finished = False
        try:
            create_draft(log_path, Path(output))
            create_draft(path, Path(output))
            with _opened(log_path) as log, _opened(path) as results:
                log.seek(0)
                results.seek(0)
                yield Draft(path, results, log)
            finished = True
        finally:
            if finished or not path.is_file() or not path.stat().st_size:
                path.unlink(missing_ok=True)
                log_path.unlink(missing_ok=True)


@contextmanager
def _opened(path: Path) -> Iterator[BinaryIO]:
    stream = open(path, "a+b")  # noqa: SIM115
    try:
        yield stream
    finally:
        with suppress(OSError):  # it would try a failed write again, and hide the error that names the file
            stream.close()


def _write_through(stream: BinaryIO, data: bytes) -> None:
    try:
        stream.write(data)
        stream.flush()
    except OSError as error:
        error.filename = stream.name  # a full disk names no file
        raise


def _refuse_foreign_files(path: Path, log_path: Path, lock_path: Path) -> None:
    """A draft's names may be taken by files of the user's, such as an unfinished download."""
    opening = b""
    if log_path.is_file():
        with open(log_path, "rb") as log:
            opening = log.read(len(_LOG_OPENING)).rstrip(b"\0")  # a power cut can leave zeros
    has_our_log = log_path.is_file() and _LOG_OPENING.startswith(opening)
    for file in (path, log_path, lock_path):
        has_content = file.exists() and (not file.is_file() or file.stat().st_size > 0)
        if file.is_symlink() or (has_content and (file == lock_path or not has_our_log)):
            raise ZspError(
                f"{file} is in the way, and no run of zsp left it; move it, or write to another file"
            )


def _digest(text: str) -> str:
    return hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=8).hexdigest()
