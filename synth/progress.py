"""Progress bars, notices and the log of `--debug`, on standard error."""

import logging
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeRemainingColumn

console = Console(stderr=True, markup=False, highlight=False, emoji=False)
watchers: list[Callable[[str, float, int], None]] = []
"""Each is called with a bar's title, how much is done and the total, whenever the bar moves."""
REDRAW_SECONDS = 0.25
LOG_SECONDS = 30
"""A file shows no bar until it ends, so it gets a line this often."""
_remarked: set[str] = set()
_remarking = True


def say(line: str) -> None:
    console.print(line, soft_wrap=True)


def begin_command(remarking: bool = True) -> None:
    """Forget the last command's remarks. `remarking` is off for commands whose result includes them."""
    global _remarking
    _remarking = remarking
    _remarked.clear()


def remark(line: str) -> None:
    """Say something once in a command, however many of its stages come upon it."""
    if _remarking and line not in _remarked and os.environ.get("RANK", "0") == "0":
        say(printable(line))
    _remarked.add(line)


def printable(text: str) -> str:
    """Escape control codes, so that a label or a file name cannot command the terminal."""
    return "".join(c if c.isprintable() or c.isspace() else repr(c)[1:-1] for c in text)


class _ConsoleHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(printable(self.format(record)))


@contextmanager
def debug_log() -> Iterator[None]:
    """Show Synth's log within the block. Other libraries' loggers, and the root logger, are left alone."""
    logger, handler = logging.getLogger("synth"), _ConsoleHandler()
    rank = f"[{os.environ['RANK']}] " if "RANK" in os.environ else ""
    handler.setFormatter(logging.Formatter(f"%(asctime)s {rank}%(name)s: %(message)s", "%H:%M:%S"))
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.DEBUG)
    try:
        yield
    finally:
        logger.setLevel(level)
        logger.removeHandler(handler)


def is_debugging() -> bool:
    return logging.getLogger("synth").isEnabledFor(logging.DEBUG)


@contextmanager
def bar(
    title: str, total: int | Callable[[], int], done: int = 0, shown: bool = True
) -> Iterator[Callable[[int], None]]:
    """Show a progress bar, and yield the function that advances it from any thread.

    Args:
        title: Stands before the bar.
        total: The amount of work, or a function that gives it if it grows.
        done: How much of it an earlier run did.
        shown: Whether to draw it. `watchers` are called either way.
    """
    columns = (
        TextColumn("{task.description:<10}", markup=False),
        BarColumn(),
        MofNCompleteColumn(),
        TimeRemainingColumn(elapsed_when_finished=True),
    )
    in_cell = shown and console.is_jupyter
    with (
        Progress(*columns, console=console, disable=in_cell or not shown, redirect_stdout=False) as progress,
        _cell_output(progress) if in_cell else nullcontext(lambda: None) as redraw,
    ):
        task, logged = progress.add_task(title, total=None, completed=done), time.monotonic()
        in_file = shown and not (in_cell or console.is_interactive)

        def advance(amount: int) -> None:
            nonlocal logged
            whole = total() if callable(total) else total
            progress.update(task, total=whole, advance=amount)
            redraw()
            if in_file and time.monotonic() > logged + LOG_SECONDS:
                logged = time.monotonic()
                console.print(progress)
            for watch in watchers:
                watch(title, progress.tasks[0].completed, whole)

        advance(0)
        yield advance


@contextmanager
def _cell_output(progress: Progress) -> Iterator[Callable[[], None]]:
    """Yield the function that draws a bar again in a notebook. Rich's own way needs ipywidgets."""
    from IPython.display import display

    output, drawn = display(progress, display_id=True), 0.0

    def redraw() -> None:
        nonlocal drawn
        if time.monotonic() > drawn + REDRAW_SECONDS:
            drawn = time.monotonic()
            output.update(progress)

    try:
        yield redraw
    finally:
        output.update(progress)
