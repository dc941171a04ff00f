"""Keep two processes from writing the same output."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from zsp_jax.errors import ZspError


class Locked(ZspError):
    """Another process holds the lock."""


@contextmanager
def locked(path: Path, refusal: str = "", wait: bool = False) -> Iterator[None]:
    """Hold the lock file `path`. If another process has it, wait, or raise `Locked` with `refusal`.

    The system frees the lock of a process that dies, so a file that is left behind blocks nobody.
    """
    # A soft lock would outlive a killed run, and so keep it from resuming.
    lock = FileLock(path, timeout=-1 if wait else 0, fallback_to_soft=False)
    try:
        lock.acquire()
    except Timeout:
        raise Locked(refusal) from None
    except (OSError, NotImplementedError):
        pass  # some cluster file systems have no locks
    try:
        yield
    finally:
        with suppress(OSError):
            path.unlink()
        lock.release()
