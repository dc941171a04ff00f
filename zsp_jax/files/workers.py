"""Spread work over processes, in order and in bounded memory."""

import multiprocessing
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from typing import Any

from zsp_jax.errors import ZspError

OrderedMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def worker_pool(workers: int) -> Iterator[OrderedMap]:
    """A lazy `map` that reads only a few items ahead. One worker is this process itself."""
    if workers == 1:
        yield map
        return

    def map_in_order(function: Callable[[Any], Any], items: Iterable[Any]) -> Iterator[Any]:
        waiting: deque[Future[Any]] = deque()
        for item in items:
            waiting.append(pool.submit(function, item))
            if len(waiting) > workers + 1:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    context = multiprocessing.get_context("spawn")  # forking is unsafe once JAX has started its threads
    try:
        with ProcessPoolExecutor(workers, context, _start_worker) as pool:
            yield map_in_order
    except BrokenProcessPool:
        raise ZspError("a worker process died, perhaps for lack of memory; try fewer workers") from None


def _start_worker() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # an interrupt is the parent's to handle
