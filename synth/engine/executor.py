"""The executor: work is dealt among the processes of a run, and within a process among threads."""

import logging
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from typing import TypeVar

from synth import progress
from synth.data.record import read_record
from synth.engine.output import is_whole
from synth.engine.processes import current
from synth.engine.stage import Run
from synth.parallel import thread_map

Job = TypeVar("Job")
Result = TypeVar("Result")
Advance = Callable[[int], None]
"""Reports rows done. It raises once the run has been stopped."""
WritePart = Callable[[str, slice, Advance], None]
TARGET_PARTS, MAX_GROWTH = 256, 16
log = logging.getLogger(__name__)


@contextmanager
def one_torch_thread() -> Iterator[None]:
    """For work that a pool runs side by side."""
    import torch

    cores = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(cores)


def torch_map(work: Callable[[Job], Result], jobs: Iterable[Job], workers: int | None) -> Iterator[Result]:
    """`thread_map` with one torch thread a job, so that the number of workers never changes a result.

    Small networks also run fastest so.
    """
    import torch

    cores = torch.get_num_threads()
    try:
        yield from thread_map(work, jobs, workers or cores, lambda: torch.set_num_threads(1))
    finally:
        torch.set_num_threads(cores)


def distributed_map(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None, title: str = ""
) -> list[Result]:
    """`torch_map` over all the processes. Each calls this with the same jobs, and gets every result.

    Args:
        work: Called with each job, in one of the processes.
        jobs: The same in every process.
        workers: Threads in each process.
        title: Adds a progress bar.
    """
    processes = current()

    def own_share() -> list[Result]:
        mine, results = jobs[processes.rank :: processes.count], []
        with progress.bar(title, len(mine), shown=bool(title and mine) and processes.is_main) as advance:
            for result in torch_map(work, mine, workers):
                results.append(result)
                advance(1)
        return results

    shares = processes.on_each(own_share)
    return [shares[job % processes.count][job // processes.count] for job in range(len(jobs))]


def ranges(total: int, size: int) -> list[range]:
    """The numbers up to `total`, so many at a time."""
    return [range(total)[start : start + size] for start in range(0, total, size)]


def distributed_ranges(
    work: Callable[[range], Result], total: int, size: int, workers: int | None, title: str = ""
) -> list[Result]:
    """`distributed_map` over the numbers up to `total`, `size` at a time."""
    return distributed_map(work, ranges(total, size), workers, title)


def cut(total: int, size: int, name: Callable[[slice], str]) -> dict[str, slice]:
    """Cut rows into named parts. Large runs get larger parts; the machine never enters into it."""
    largest = size * MAX_GROWTH
    while size < largest and total > size * TARGET_PARTS:
        size *= 4
    spans = (slice(run.start, run.stop) for run in ranges(total, size))
    return {name(span): span for span in spans}


def missing_parts(run: Run, parts: Sequence[str], check_media: bool) -> list[str]:
    """The parts that are not written yet, or are damaged. Each process checks a share of those present."""
    processes, folder = run.processes, run.folder

    def listed() -> list[tuple[str, str | None]]:
        present, hashes = {path.name for path in folder.glob("rows/*.parquet")}, read_record(folder).parts
        return [(part, hashes.get(part)) for part in parts if f"{part}.parquet" in present]

    mine = processes.on_main(listed)[processes.rank :: processes.count]

    def check() -> list[str]:
        verdicts = thread_map(lambda part: is_whole(folder, *part, check_media), mine)
        return [part for (part, _), whole in zip(mine, verdicts, strict=True) if whole]

    whole = {part for share in processes.on_each(check) for part in share}
    return [part for part in parts if part not in whole]


def write_parts(
    run: Run, title: str, parts: Mapping[str, slice], start: Callable[[], WritePart], threads: int | None
) -> bool:
    """Write the parts that are not there yet, and say whether there were any.

    Args:
        run: Where, and with which processes.
        title: Of the progress bar.
        parts: Each part's name and its rows.
        start: Called in each process that has parts to write. It gives the function that writes one.
        threads: In each process. By default, one for each core.
    """
    processes = run.processes
    missing = missing_parts(run, [*parts], run.check_media)
    log.debug("%s: %d of %d parts are reused", title, len(parts) - len(missing), len(parts))
    mine = missing[processes.rank :: processes.count]
    total = sum(span.stop - span.start for span in parts.values())
    left, my_rows = (sum(parts[p].stop - parts[p].start for p in some) for some in (missing, mine))
    stopped = threading.Event()

    def work() -> None:
        if not mine:
            return
        write = start()
        with progress.bar(run.step or title, total, total - left, processes.is_main) as show:
            done, shown, counting = 0, 0, threading.Lock()

            def advance(rows: int) -> None:
                nonlocal done, shown
                if stopped.is_set():
                    raise CancelledError
                with counting:  # the main process's share stands for the whole
                    done += rows
                    show(done * left // my_rows - shown)
                    shown = done * left // my_rows

            for _ in thread_map(lambda p: write(p, parts[p], advance), mine, threads, on_stop=stopped.set):
                pass

    processes.on_each(work)
    return bool(missing)
