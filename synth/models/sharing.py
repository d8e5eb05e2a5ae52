"""Jobs dealt among the processes of a run, and within a process among its threads."""

from collections.abc import Callable, Sequence
from typing import TypeVar

from synth import progress
from synth.engine.processes import current
from synth.models.threads import side_by_side

Job = TypeVar("Job")
Result = TypeVar("Result")


def shared(
    work: Callable[[Job], Result], jobs: Sequence[Job], workers: int | None, title: str = ""
) -> list[Result]:
    """Every process calls this with the same jobs, and gets every result, in order. A title adds a bar."""
    processes = current()

    def own_share() -> list[Result]:
        mine, results = jobs[processes.rank :: processes.count], []
        with progress.bar(title, len(mine), shown=bool(title and mine) and processes.is_main) as advance:
            for result in side_by_side(work, mine, workers):
                results.append(result)
                advance(1)
        return results

    shares = processes.on_each(own_share)
    return [shares[job % processes.count][job // processes.count] for job in range(len(jobs))]


def in_runs(
    work: Callable[[range], Result], total: int, size: int, workers: int | None, title: str = ""
) -> list[Result]:
    """`shared`, over runs of `size` of the numbers up to `total`."""
    return shared(
        work, [range(total)[start : start + size] for start in range(0, total, size)], workers, title
    )
