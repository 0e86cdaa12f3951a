"""Sharing pure-Python work out to every core, without reading far ahead."""

import itertools
import multiprocessing
import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WITHOUT_HELP = 2  # items that are done before any process is started
_MOST_PROCESSES = 32  # one reader cannot feed more
_work: Callable[[Any], Any]


def map_on_all_cores(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in order. `work` is sent to each process once."""
    remaining = iter(items)
    yield from map(work, itertools.islice(remaining, _WITHOUT_HELP))
    if not (more := list(itertools.islice(remaining, 1))):
        return
    cores = (
        len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    )
    cores = min(cores, _MOST_PROCESSES)
    # Unlike an executor's, these processes end when their parent is killed.
    with multiprocessing.Pool(cores, _start, (work,)) as pool:
        running = (pool.apply_async(_run, (item,)) for item in itertools.chain(more, remaining))
        waiting = deque(itertools.islice(running, 2 * cores))
        while waiting:
            yield waiting.popleft().get()
            waiting.extend(itertools.islice(running, 1))


def _start(work: Callable[[Any], Any]) -> None:
    global _work
    _work = work
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it and ends us
    signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _run(item: Any) -> Any:
    return _work(item)
