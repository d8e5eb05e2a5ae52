"""Reports as text. Charts and galleries are left out."""

from rich import box
from rich.console import Console
from rich.table import Table

from synth.progress import printable
from synth.report.schema import Report

PIPED_WIDTH = 160


def show(report: Report, advice: list[str]) -> None:
    """Print a report on standard output, and below it the `advice` on what to do next."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = PIPED_WIDTH
    console.print(printable(report.title), style="bold", soft_wrap=True)
    for table in report.tables:
        console.print(f"\n{printable(table.title)}".rstrip(), style="bold", end="\n" if table.title else "")
        grid = Table(*map(printable, table.headings), box=box.SIMPLE_HEAD, show_edge=False)
        for column in grid.columns:
            column.overflow = "fold"
        for row in table.rows:
            grid.add_row(*map(printable, row))
        console.line(0 if table.title else 1)
        console.print(grid)
    for lines in (report.notes, ["Next:", *(f"  {line}" for line in advice)] if advice else []):
        if lines:
            console.print("\n" + "\n".join(map(printable, lines)), soft_wrap=True)
