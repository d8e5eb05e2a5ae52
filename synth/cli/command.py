"""Running one stage from the command line and printing its result."""

import json

from synth.cli.flags import parse
from synth.commands.info import Info, describe
from synth.commands.ingest import Ingest
from synth.data.dataset import Dataset
from synth.data.storage import locate
from synth.engine.command import execute
from synth.engine.stage import Run, Stage
from synth.option_names import errors_spelt
from synth.progress import begin_command
from synth.report.terminal import show


def run_command(program: str, kind: type[Stage], arguments: list[str]) -> int:
    options = parse(program, kind, arguments)
    out, as_json = options.pop("out"), options.pop("json")
    begin_command(remarking=kind not in (Ingest, Info))
    run = Run(locate(out) if out else None)
    positional = {
        option.key: option.name.upper() for option in kind.declared_options() if option.is_positional
    }
    with errors_spelt(lambda key, value: positional.get(key) if value is None else None):
        stage = kind.build_checked(options)
        result = execute(stage, run)
    if not run.processes.is_main:
        return 0
    report = describe(result) if isinstance(result, Dataset) else result
    if as_json:
        print(json.dumps(report.data, indent=1, default=str))
    else:
        show(report.title, report.tables, report.notes, stage.advice(run.out) if run.out else [])
    return 0 if report.ok else 1
