"""Spread work over processes, in order and in bounded memory."""

import multiprocessing
import os
import signal
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from contextlib import contextmanager
from multiprocessing.connection import Connection
from typing import Any

from zsp_jax.errors import ZspError
from zsp_jax.files.limits import MAX_WORKERS

OrderedMap = Callable[[Callable[[Any], Any], Iterable[Any]], Iterator[Any]]


@contextmanager
def worker_pool(workers: int) -> Iterator[OrderedMap]:
    """Open a parallel, lazy `map` that reads only a few items ahead. One worker is this process.

    Workers end with this process, even if it is killed.
    """
    if not 1 <= workers <= MAX_WORKERS:
        raise ZspError(f"the number of workers must be from 1 to {MAX_WORKERS:,}, not {workers:,}")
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
    # Only this process holds the pipe's writing end, so the system closes it however this process ends.
    lifeline, held_end = context.Pipe(duplex=False)
    with lifeline, held_end, ProcessPoolExecutor(workers, context, _start_worker, (lifeline,)) as pool:
        try:
            yield map_in_order
        except BrokenProcessPool:
            raise ZspError("a worker process died, perhaps for lack of memory; try fewer workers") from None
        except BaseException:
            held_end.close()  # nobody waits for the work in hand any more
            raise


def _start_worker(lifeline: Connection) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # an interrupt is the parent's to handle
    threading.Thread(target=_exit_when_closed, args=(lifeline,), daemon=True).start()


def _exit_when_closed(lifeline: Connection) -> None:
    lifeline.poll(None)
    os._exit(1)
