"""Working ahead on threads, in order and in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def ordered_map(
    work: Callable[[Item], Result], items: Iterable[Item], threads: int, queued: int = 0
) -> Iterator[Result]:
    """Like `map`, with at most `queued` items waiting for a thread. `Executor.map` would take all at once."""
    if threads <= 1:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(threads) as pool:
        running: deque[Future[Result]] = deque()
        for item in items:
            running.append(pool.submit(work, item))
            if len(running) >= threads + queued:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
