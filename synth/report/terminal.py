"""Reports as text. Charts and galleries are left out."""

from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table

from synth.progress import printable
from synth.report import elements

PIPED_WIDTH = 160


def show(title: str, tables: list[elements.Table], notes: list[str], advice: list[str]) -> None:
    """Print a report on standard output, and below it the `advice` on what to do next."""
    _print(Console(markup=False, highlight=False, emoji=False), title, tables, notes, advice)


def as_text(title: str, tables: list[elements.Table], notes: list[str]) -> str:
    """What `show` prints into a pipe."""
    plain = Console(markup=False, highlight=False, emoji=False, force_terminal=False, force_jupyter=False)
    with plain.capture() as captured:
        _print(plain, title, tables, notes)
    return captured.get().removesuffix("\n")


def _print(
    console: Console, title: str, tables: list[elements.Table], notes: list[str], advice: Sequence[str] = ()
) -> None:
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    console.print(printable(title), style="bold", soft_wrap=True)
    for table in tables:
        console.print(f"\n{printable(table.title)}".rstrip(), style="bold", end="\n" if table.title else "")
        grid = Table(*map(printable, table.headings), box=box.SIMPLE_HEAD, show_edge=False)
        for column in grid.columns:
            column.overflow = "fold"
        for row in table.rows:
            grid.add_row(*map(printable, row))
        console.line(0 if table.title else 1)
        console.print(grid)
    for lines in (notes, ["Next:", *(f"  {line}" for line in advice)] if advice else []):
        if lines:
            console.print("\n" + "\n".join(map(printable, lines)), soft_wrap=True)
