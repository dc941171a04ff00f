"""Pair the items of a stream with the results of a function that reads ahead in it."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def with_results(
    items: Iterable[Item], process_all: Callable[[Iterator[Item]], Iterable[Result]]
) -> Iterator[tuple[Item, Result]]:
    """Pair each item of a stream with its result.

    `process_all` gives one result for each item, in order. Only items that await theirs are kept.
    """
    waiting: deque[Item] = deque()

    def noted() -> Iterator[Item]:
        for item in items:
            waiting.append(item)
            yield item

    unread = noted()
    for result in process_all(unread):
        yield waiting.popleft(), result
    if waiting or any(True for _ in unread):
        raise ValueError("there were fewer results than items")
