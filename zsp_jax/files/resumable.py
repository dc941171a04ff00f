"""An output file in the making, which a later run can take up where a killed one stopped.

OUT.partial holds the results so far. OUT.partial.log starts with the run's settings and then has a line
for each result, written after it: a digest of its input, its size, its checksum and its status. Only
results that the log vouches for are kept, so a kill or a power cut at any byte loses nothing but the tail.
"""

import hashlib
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from zsp_jax.errors import ZspError
from zsp_jax.files.locks import locked
from zsp_jax.files.writing import create_draft

SUFFIXES = (".partial", ".partial.log", ".partial.lock")
_VERSION = 1
_LOG_OPENING = b'{"version": '
_UNCHECKED_SETTINGS = ("zsp version",)  # an upgrade must not cost a run its finished work


class Draft:
    def __init__(self, path: Path, results: BinaryIO, log: BinaryIO) -> None:
        self.path, self._results, self._log = path, results, log
        self.statuses: Counter[str] = Counter()

    def skip_done(self, settings: Mapping[str, object], inputs: Iterator[str], restart: bool) -> None:
        """Take from `inputs` those that already have a result, checking that they are the same ones."""
        header = json.loads(json.dumps({"version": _VERSION, **settings}))
        first_line = self._log.readline()
        results_end = log_end = 0
        for digest, status in () if restart else self._read_log():
            if not log_end:
                self._check_settings(first_line, header)
            given = next(inputs, None)
            if given is None or _digest(given) != digest:
                raise self._mismatch(f"other input (from sentence {self.statuses.total() + 1:,} on)")
            self.statuses[status] += 1
            results_end, log_end = self._results.tell(), self._log.tell()
        for stream, end in ((self._results, results_end), (self._log, log_end)):
            stream.truncate(end)
            stream.seek(end)
        if not log_end:
            self._log.write(json.dumps(header).encode() + b"\n")
            self._log.flush()

    def append(self, given: str, result: str, status: str) -> None:
        self.extend([(given, result, status)])

    def extend(self, finished: Iterable[tuple[str, str, str]]) -> None:
        """Add several (input, result, status) at the cost of two writes in all."""
        results, entries = [], []
        for given, result, status in finished:
            data = result.encode(errors="backslashreplace")
            results.append(data)
            entries.append(f"{_digest(given)} {len(data)} {zlib.crc32(data)} {status}\n")
            self.statuses[status] += 1
        self._results.write(b"".join(results))
        self._results.flush()
        self._log.write("".join(entries).encode())
        self._log.flush()

    def read_back(self) -> Iterator[str]:
        self._results.seek(0)
        return (line.decode() for line in self._results)

    def _read_log(self) -> Iterator[tuple[str, str]]:
        for line in self._log:
            try:
                digest, size, checksum, status = line.decode().split()
                intact = line.endswith(b"\n") and zlib.crc32(self._results.read(int(size))) == int(checksum)
            except ValueError:
                return
            if not intact:
                return
            yield digest, status

    def _check_settings(self, first_line: bytes, header: Mapping[str, object]) -> None:
        try:
            saved = dict(json.loads(first_line))
        except (ValueError, TypeError):
            raise self._mismatch("a damaged log") from None
        names = [name for name in {**saved, **header} if name not in _UNCHECKED_SETTINGS]
        if changed := [name for name in names if saved.get(name) != header.get(name)]:
            raise self._mismatch(f"another {' and '.join(changed)}")

    def _mismatch(self, difference: str) -> ZspError:
        return ZspError(
            f"{self.path} holds an unfinished run with {difference}. Repeat that run's command to finish it, "
            "write to another file, or discard it with --restart"
        )


@contextmanager
def open_draft(output: str | os.PathLike[str]) -> Iterator[Draft]:
    """The draft of `output`. It is deleted when the block succeeds, and kept if it fails with work done."""
    path, log_path, lock_path = (Path(f"{output}{suffix}") for suffix in SUFFIXES)
    path.parent.mkdir(parents=True, exist_ok=True)
    _refuse_foreign_files(path, log_path, lock_path)
    with locked(lock_path, f"another run is writing {output}"):
        finished = False
        try:
            create_draft(log_path, Path(output))
            create_draft(path, Path(output))
            with open(log_path, "a+b") as log, open(path, "a+b") as results:
                log.seek(0)
                results.seek(0)
                yield Draft(path, results, log)
            finished = True
        finally:
            if finished or not path.is_file() or not path.stat().st_size:
                path.unlink(missing_ok=True)
                log_path.unlink(missing_ok=True)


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
