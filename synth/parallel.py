"""Threads: the one pool, and loading something once among them."""

import os
import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

Job = TypeVar("Job")
Result = TypeVar("Result")


def usable_cores() -> int:
    """This process's share of the machine's cores."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return max(1, cores // int(os.environ.get("LOCAL_WORLD_SIZE", 1)))


def thread_map(
    work: Callable[[Job], Result],
    jobs: Iterable[Job],
    workers: int | None = None,
    initializer: Callable[[], object] | None = None,
    on_stop: Callable[[], object] | None = None,
) -> Iterator[Result]:
    """Run jobs on threads, and yield their results in order. Only a few jobs run ahead of the caller.

    Args:
        work: Called with each job.
        jobs: Read lazily, so it may be a stream.
        workers: The number of threads. By default, one for each usable core.
        initializer: Called once in each thread.
        on_stop: Asks running jobs to stop. If it is given, an error or Ctrl-C waits until they have.
    """
    workers = workers or usable_cores()
    pool = ThreadPoolExecutor(workers, initializer=initializer)
    running: deque[Future[Result]] = deque()
    try:
        for job in jobs:
            running.append(pool.submit(work, job))
            if len(running) > 2 * workers:
                yield running.popleft().result()
        while running:
            yield running.popleft().result()
    finally:
        if on_stop:
            on_stop()
        pool.shutdown(wait=on_stop is not None, cancel_futures=True)


class Once:
    """Things that are loaded on first use, by whichever thread gets there first."""

    def __init__(self) -> None:
        self._loaded: dict[tuple[str, str], Any] = {}
        self._lock = threading.RLock()

    def __call__(self, name: str, device: str, load: Callable[[str], Result]) -> Result:
        with self._lock:
            if (name, device) not in self._loaded:
                self._loaded[name, device] = load(device)
            loaded: Result = self._loaded[name, device]
            return loaded
