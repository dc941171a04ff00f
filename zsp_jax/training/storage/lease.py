"""Keep a second run out of a folder in a bucket, which has no locks.

The live run rewrites a small object every few seconds. A newcomer that finds one watches it: if it changes,
the run is alive, and if it does not, the run was killed. No two machines' clocks need to agree.
"""

import secrets
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count

from etils import epath

from zsp_jax.errors import ZspError

RENEWAL_SECONDS = 4.0  # Google Cloud Storage allows one write a second to an object
_MISSED_RENEWALS = 5  # after which a run counts as dead


@contextmanager
def leased(path: epath.Path, refusal: str) -> Iterator[Callable[[], None]]:
    """Hold the lease `path`, or raise `refusal`. Yields a function that raises if it has been taken."""
    if _is_renewed(path):
        raise ZspError(refusal)
    token, ended, lost = secrets.token_hex(8), threading.Event(), threading.Event()
    path.write_text(f"{token} 0")

    def is_ours() -> bool:
        return (_read(path) or token).startswith(token)

    def renew() -> None:
        for renewal in count(1):
            if ended.wait(RENEWAL_SECONDS):
                return
            with suppress(Exception):  # one request that fails is not worth a pod's run
                if not is_ours():
                    lost.set()
                    return
                path.write_text(f"{token} {renewal}")

    def check() -> None:
        if lost.is_set():
            raise ZspError(refusal)

    time.sleep(RENEWAL_SECONDS / 4)  # of two runs that start together, the later writer wins
    if not is_ours():
        raise ZspError(refusal)
    thread = threading.Thread(target=renew, daemon=True)
    thread.start()
    try:
        yield check
    finally:
        ended.set()
        thread.join()
        with suppress(Exception):  # a lease that stays behind only delays the next start
            if is_ours():
                path.unlink()


def _is_renewed(path: epath.Path) -> bool:
    first = _read(path)
    if first is None:
        return False
    print(f"waiting to see whether the last run in {path.parent} is alive", file=sys.stderr, flush=True)
    for _ in range(_MISSED_RENEWALS):
        time.sleep(RENEWAL_SECONDS)
        if (now := _read(path)) != first:
            return now is not None
    return False


def _read(path: epath.Path) -> str | None:
    try:
        return path.read_text()
    except FileNotFoundError:
        return None
