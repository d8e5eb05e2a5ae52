"""Progress bars and passing remarks, on standard error."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
watchers: list[Callable[[str, float, int], None]] = []
"""Each is told a bar's title, how much is done and the total, whenever it moves."""
_remarked: set[str] = set()
_remarking = True


def say(line: str) -> None:
    console.print(line, soft_wrap=True)


def begin_command(remarking: bool = True) -> None:
    """A command that prints its input's remarks with its result has no need to say them first."""
    global _remarking
    _remarking = remarking
    _remarked.clear()


def remark(line: str) -> None:
    """Say how an input was read: once in a command, however often it is opened."""
    if _remarking and line not in _remarked and os.environ.get("RANK", "0") == "0":
        say(printable(line))
    _remarked.add(line)


def printable(text: str) -> str:
    """A label or file name cannot send control codes to the terminal."""
    return "".join(c if c.isprintable() or c.isspace() else repr(c)[1:-1] for c in text)


@contextmanager
def bar(title: str, total: int, done: int = 0, shown: bool = True) -> Iterator[Callable[[int], None]]:
    """Show a bar, and yield the function that advances it from any thread."""
    columns = (
        TextColumn("{task.description:<10}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    with Progress(*columns, console=console, disable=not shown, redirect_stdout=False) as progress:
        task = progress.add_task(title, total=total, completed=done)

        def advance(amount: int) -> None:
            progress.advance(task, amount)
            for watch in watchers:
                watch(title, progress.tasks[0].completed, total)

        advance(0)
        yield advance
