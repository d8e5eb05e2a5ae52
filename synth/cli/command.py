"""Running one stage from the command line and printing its result."""

import json

from rich import box
from rich.console import Console
from rich.table import Table

from synth.cli.flags import parse
from synth.commands.info import Info, describe
from synth.commands.ingest import Ingest
from synth.data.dataset import Dataset
from synth.data.storage import locate
from synth.engine import registry
from synth.engine.stage import Run, Stage
from synth.progress import begin_command, printable
from synth.report.schema import Report

PIPED_WIDTH = 160


def run_command(program: str, kind: type[Stage], arguments: list[str]) -> int:
    options = parse(program, kind, arguments)
    out, as_json = options.pop("out"), options.pop("json")
    begin_command(remarking=kind not in (Ingest, Info))
    run = Run(locate(out) if out else None)
    stage = registry.build(kind.name, options)
    result = stage.run(run)
    if not run.processes.is_main:
        return 0
    report = describe(result) if isinstance(result, Dataset) else result
    if as_json:
        print(json.dumps(report.data, indent=1, default=str))
    else:
        show(report, stage.advice(run.out) if run.out else [])
    return 0 if report.ok else 1


def show(report: Report, advice: list[str]) -> None:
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
