"""Parse on several hosts. Process 0 reads the input and writes the output; all processes parse.

Work goes out in whole windows, the same that one host would make, so the trees are the same too.
Only the parser's settings, words and trees travel, so the other hosts need no access to the files.
"""

import pickle
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from typing import Any, NamedTuple

import jax
import numpy as np
from jax.experimental import multihost_utils

from zsp_jax.errors import ZspError
from zsp_jax.parsing.marked import Marked
from zsp_jax.parsing.parser import Parser
from zsp_jax.parsing.windows import Parsed
from zsp_jax.tokens.packing import bucket

_WINDOWS_A_HOST = 3  # in a round; with more than one, a host's work overlaps its device's
_SMALLEST_MESSAGE = 2**16


class _Round(NamedTuple):
    parser: bytes  # pickled
    windows: list[list[Marked]]
    hide_punctuation: bool


class LeadingParser(Parser):
    """The parser of process 0, inside `leading()`, while the other processes `serve()`."""

    def _parse_windows(
        self, windows: Iterable[list[Marked]], hide_punctuation: bool
    ) -> Iterator[list[Parsed]]:
        windows, hosts = iter(windows), jax.process_count()
        pickled = pickle.dumps(self)
        while some := list(islice(windows, hosts * _WINDOWS_A_HOST)):
            work = _Round(pickled, some, hide_punctuation)
            _broadcast(work)
            by_host = _gather(_own_share(self, work))
            for host, share in enumerate(by_host):
                if isinstance(share, str):
                    raise ZspError(f"process {host}: {share}")
            for number in range(len(some)):
                turn, host = divmod(number, hosts)
                yield by_host[host][turn]


@contextmanager
def leading() -> Iterator[None]:
    """For process 0. However the block ends, the others are told, and do not wait for ever."""
    _gather(None)  # the hosts meet now, since a first message would time out while a model loads
    try:
        yield
    except BaseException:
        _broadcast("failed")
        raise
    _broadcast("finished")


def serve() -> None:
    """For the other processes: parse what process 0 sends, until it has no more."""
    _gather(None)
    parsers: dict[bytes, Parser] = {}
    while isinstance(work := _broadcast(None), _Round):
        try:
            if work.parser not in parsers:
                parsers = {work.parser: pickle.loads(work.parser)}
            share = _own_share(parsers[work.parser], work)
        except (ZspError, OSError) as error:
            share = str(error)
        _gather(share)
    if work == "failed":
        raise ZspError("process 0 stopped, and has said why")


def _own_share(parser: Parser, work: _Round) -> list[list[Parsed]] | str:
    """This host's windows, parsed; or what went wrong, which process 0 will report."""
    own = work.windows[jax.process_index() :: jax.process_count()]
    try:
        return list(Parser._parse_windows(parser, own, work.hide_punctuation))
    except ZspError as error:
        return str(error)


def _broadcast(value: Any) -> Any:
    """Process 0's `value`, on every process."""
    message = pickle.dumps(value)
    with _lost_hosts():
        size = int(multihost_utils.broadcast_one_to_all(np.int32(len(message))))
        received = multihost_utils.broadcast_one_to_all(_padded(message, size))
    return value if jax.process_index() == 0 else pickle.loads(received.astype(np.uint8).tobytes())


def _gather(value: Any) -> list[Any]:
    """Every process's `value`, on process 0."""
    message = pickle.dumps(value)
    with _lost_hosts():
        size = int(multihost_utils.process_allgather(np.int32(len(message))).max())
        received = multihost_utils.process_allgather(_padded(message, size))
    return [pickle.loads(row.tobytes()) for row in received] if jax.process_index() == 0 else []


def _padded(message: bytes, size: int) -> np.ndarray:
    """To a power of two, since each size of message compiles a program. Pickle ignores the padding."""
    return np.frombuffer(message.ljust(bucket(size, [_SMALLEST_MESSAGE]), b"\0"), np.uint8)


@contextmanager
def _lost_hosts() -> Iterator[None]:
    try:
        yield
    except (jax.errors.JaxRuntimeError, ValueError) as error:
        raise ZspError("contact with another process was lost; the same commands resume the run") from error
