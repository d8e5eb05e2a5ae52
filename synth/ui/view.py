"""What a view is built with: the workspace, the jobs, and its part of the address."""

import json
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import wraps
from pathlib import Path
from typing import Any

import gradio as gr

from synth.engine import registry
from synth.errors import SynthError
from synth.report.schema import Report
from synth.ui.address import Address
from synth.ui.facets import facets_of
from synth.ui.jobs import Jobs, Task
from synth.ui.markup import failure
from synth.ui.widgets import on, pane
from synth.ui.workspace import Workspace

Follow = Callable[[str, dict[str, Any]], dict[str, Any]]
"""From the dataset that is open, and the fields' values by key, to the values that change."""


class View:
    def __init__(self, name: str, workspace: Workspace, jobs: Jobs) -> None:
        self.name, self.workspace, self.jobs = name, workspace, jobs
        script = f"studio.connect('{name}', props, trigger, watch)"
        self.navigator = gr.HTML(html_template="", js_on_load=script, elem_classes="vacant")
        self.arrived = self.navigator.select
        """When the address leads here, and when a job ends.

        Its data has the `query`, whether the user has just `entered`, and whether the dataset has `moved`.
        """
        self._visit, self._entry = gr.Textbox(visible="hidden"), gr.Textbox(visible="hidden")
        self.shown, self.shown_anew = self._visit.change, self._entry.change
        """They follow `arrived` once the remembered fields have their values, the second only on entering."""
        self.problem = pane(f"{name}-problem", render=False)
        """For what a button could not do. It is emptied when anything changes."""
        on([self.arrived], None, [], self.problem, js="() => ''")

    def place_problem(self) -> None:
        self.problem.render()  # type: ignore[no-untyped-call]

    def remember(self, fields: Mapping[str, Any], opens: Sequence[str], follow: Follow | None = None) -> None:
        """Keep these fields in the address. Those of `opens` name datasets, and follow the open one."""
        defaults = {key: field.value for key, field in fields.items()}
        as_text = {key for key, field in fields.items() if _holds_text(field)}

        def restore(event: gr.EventData, *values: Any) -> dict[Any, Any]:
            visit = {self._visit: uuid.uuid4().hex}
            if not event.entered:
                return visit
            visit[self._entry] = visit[self._visit]
            address, wanted = Address.parse(event.query), dict(defaults)
            for key in filter(address.__contains__, fields):
                wanted[key] = address[key] or None if key in as_text else _json(address[key], defaults[key])
            if (dataset := address["dataset"]) and (event.moved or not any(map(address.__contains__, opens))):
                wanted |= {key: None for key in opens if not self.workspace.has(wanted[key])}
                changed = follow(dataset, wanted) if follow else {opens[0]: dataset}
                if "save_as" in wanted and any(wanted[key] != changed[key] for key in {*opens} & {*changed}):
                    wanted["save_as"] = None  # it was the name of another dataset's result
                wanted |= changed
            now = dict(zip(fields, values, strict=True))
            return visit | {
                fields[key]: new for key, new in wanted.items() if (new or "") != (now[key] or "")
            }

        on(
            [self.arrived],
            restore,
            [*fields.values()],
            [self._visit, self._entry, *fields.values()],
            preprocess=False,
        )
        settings = json.dumps({"view": self.name, "defaults": defaults, "opens": opens})
        keep = f"(...values) => (studio.remember({settings}, values), '')"
        on([field.change for field in fields.values()], None, [*fields.values()], self.problem, js=keep)

    def by_origin(self, real: str, generated: str) -> Follow:
        """For a view of two datasets: the open one takes the side that suits its rows, unless it has one."""

        def follow(dataset: str, values: dict[str, Any]) -> dict[str, Any]:
            with suppress(SynthError, OSError):
                if dataset not in (values[real], values[generated]):
                    origins = facets_of(self.workspace.open(dataset)).values["origin"]
                    return {real if [*origins] == ["real"] else generated: dataset}
            return {}

        return follow

    def go(self, query: str) -> dict[Any, str]:
        """A handler's answer that leads to another address."""
        return {self.navigator: f"{uuid.uuid4().hex}{query}"}

    def act(
        self, trigger: Any, action: Callable[..., Any], inputs: Any = (), outputs: Sequence[Any] = ()
    ) -> None:
        """Answer a button. The action may return outputs as a dict, and a failure is shown as the problem."""

        @wraps(action)
        def answer(*values: Any) -> dict[Any, Any]:
            try:
                return {self.problem: ""} | (action(*values) or {})
            except Exception as error:
                return {self.problem: failure(error)}

        everything = [self.problem, self.navigator, *outputs]
        on([trigger], answer, inputs or [], everything, trigger_mode="multiple")

    def start(self, title: str, *tasks: Task) -> None:
        """Start a job, unless its options are wrong. Later tasks may read what earlier ones make."""
        self.workspace.check(registry.stage_class(tasks[0].stage), tasks[0].options)
        self.jobs.start(title, *tasks)

    def offer(self, *pickers: gr.Dropdown) -> None:
        """Keep the pickers' choices up to date."""

        def choices() -> Any:
            names = self.workspace.readable()
            return {picker: gr.update(choices=names) for picker in pickers}

        on([self.arrived], choices, [], list(pickers))

    def saved(self, stage: str, options: dict[str, Any]) -> tuple[Report | None, Task]:
        """A measure's report if it has been made, and the task that makes it."""
        folder: Path = self.workspace.report_folder(self.workspace.stage(stage, options))
        return self.workspace.saved_report(folder), Task(stage, options, self.workspace.name_of(folder))


def _holds_text(field: Any) -> bool:
    return isinstance(field, gr.Textbox | gr.Dropdown | gr.Radio) and not getattr(field, "multiselect", False)


def _json(text: str, default: Any) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return default
