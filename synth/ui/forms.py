"""The order of a stage's options in a form, and what was typed as a command and a recipe."""

import json
import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from synth.engine import registry
from synth.engine.fields import Option
from synth.engine.options import Role
from synth.engine.stage import Stage
from synth.ui.jobs import Task
from synth.ui.markup import html

MAIN = {
    "audio": "noise rooms effects",
    "dedup": "method threshold against",
    "diffusion": "prompt classes strength steps",
    "export": "format keyword",
    "filter": "preset unwanted like",
    "llm": "task model prompt classes",
    "scenes": "classes backgrounds objects scale",
    "teacher": "top_k temperature",
    "tts": "language engines unknown",
    "tune": "synthetic test budget model",
    "validate": "test model by",
}
"""What a form shows first, beside the required ones and the amounts. By default, the first few."""
FIRST_FEW = 4
OF_A_SERVER = ("server", "token_budget", "concurrency", "timeout", "retries", "request_fields")
"""The studio calls no servers."""


def missing(stage: str, options: Mapping[str, Any]) -> list[str]:
    required = (option for option in options_of(registry.stage_class(stage)) if option.field.is_required())
    return [option.key for option in required if option.key not in options]


def options_of(kind: type[Stage]) -> list[Option]:
    """What must be given comes first, then the stage's own options, then the amounts and the common ones."""

    def rank(name: str) -> tuple[bool, ...]:
        field = kind.model_fields[name]
        inherited = name not in kind.__annotations__
        return not field.is_required(), name in Stage.model_fields, Role.AMOUNT in field.metadata, inherited

    fields = kind.model_fields
    hidden = OF_A_SERVER * (kind.name == "llm")
    return [Option(name, fields[name]) for name in sorted(fields, key=rank) if name not in hidden]


def main_options(kind: type[Stage]) -> list[str]:
    options = [option for option in options_of(kind) if option.name not in Stage.model_fields]
    amounts = [option.key for option in options if option.key in ("views", "count", "per_class")]
    required = [option.key for option in options if option.field.is_required()]
    others = [option.key for option in options if option.key not in (*amounts, *required, "from")]
    return [*dict.fromkeys([*required, *(MAIN.get(kind.name, "").split() or others[:FIRST_FEW]), *amounts])]


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """Less the fields that were left empty."""
    return {key: value for key, value in values.items() if value is not None and value not in ("", [])}


def command(task: Task, folder: Path) -> str:
    is_generator = task.stage in registry.registered(registry.GENERATORS)
    words = ["synth", *["generate"] * is_generator, task.stage]
    for option in options_of(registry.stage_class(task.stage)):
        if option.key in task.options:
            words += _arguments(option, task.options[option.key])
    return f"cd {shlex.quote(str(folder))}\n{shlex.join([*words, '--out', task.out])}"


def _arguments(option: Option, value: Any) -> list[str]:
    flag = option.flag
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-", 1)]
    if option.shape == "yaml":
        return [flag, json.dumps(value, ensure_ascii=False)]
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    if option.is_positional:
        return items
    return [f"{flag}={item}" for item in items] if any(i.startswith("-") for i in items) else [flag, *items]


def equivalent(task: Task, folder: Path) -> str:
    """HTML that shows the task as a command and as a recipe."""
    stages = [{"stage": task.stage} | task.options]
    written = {"folder": str(folder), "out": str(folder / task.out), "stages": stages}
    recipe = yaml.safe_dump(written, sort_keys=False, allow_unicode=True)
    return html("equivalent", command=command(task, folder), recipe=recipe)
