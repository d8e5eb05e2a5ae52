"""A stage's options as form fields, and what was typed as a command and a recipe."""

import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import yaml
from pydantic import BaseModel
from pydantic.fields import FieldInfo

from synth.data.dataset import Dataset
from synth.engine import registry
from synth.engine.options import Role
from synth.engine.recipe_file import parse_inline
from synth.engine.stage import Stage
from synth.errors import SynthError
from synth.ui.jobs import Task

Shape = Literal["dataset", "switch", "choice", "choices", "yaml", "list", "text"]


@dataclass(frozen=True)
class Option:
    key: str
    field: FieldInfo

    @property
    def _types(self) -> list[Any]:
        return list(_nested(self.field.annotation))

    @property
    def choices(self) -> list[str]:
        return [str(c) for kind in self._types if get_origin(kind) is Literal for c in get_args(kind)]

    @property
    def shape(self) -> Shape:
        kinds = [get_origin(kind) or kind for kind in self._types]
        several = list in kinds or tuple in kinds
        if dict in kinds or any(isinstance(kind, type) and issubclass(kind, BaseModel) for kind in kinds):
            return "yaml"
        if kinds[0] is bool:
            return "switch"
        if self.choices and not {int, float} & {*kinds}:
            return "choices" if several else "choice"
        return "list" if several else "dataset" if Dataset in kinds else "text"

    @property
    def default(self) -> Any:
        return None if self.field.is_required() or self.field.default_factory else self.field.default

    @property
    def help(self) -> str:
        return " ".join((self.field.description or "").split())

    def is_missing(self, options: Mapping[str, Any]) -> bool:
        return self.field.is_required() and self.key not in options

    def read(self, typed: Any) -> Any:
        """The value as the command line would pass it on, or None to leave the default."""
        if isinstance(typed, str):
            typed = typed.strip()
        if typed in (None, "", []) or typed == self.default:
            return None
        if self.shape == "yaml":
            return parse_inline(typed, self.key)
        if self.shape != "list":
            return typed
        try:
            return [item.rstrip(",") for item in shlex.split(typed)]
        except ValueError as error:
            raise SynthError(f"{self.key}: {error}. Put a phrase in double quotes.") from None


def _nested(annotation: Any) -> Iterator[Any]:
    return iter([annotation, *(kind for inner in get_args(annotation) for kind in _nested(inner))])


def options_of(kind: type[Stage]) -> list[Option]:
    """What must be given comes first, then the stage's own options, then the amounts and the common ones."""

    def rank(name: str) -> tuple[bool, ...]:
        field = kind.model_fields[name]
        inherited = name not in kind.__annotations__
        return not field.is_required(), name in Stage.model_fields, Role.AMOUNT in field.metadata, inherited

    fields = kind.model_fields
    return [Option(fields[name].alias or name, fields[name]) for name in sorted(fields, key=rank)]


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
    flag = f"--{option.key.replace('_', '-')}"
    if isinstance(value, bool):
        return [flag if value else flag.replace("--", "--no-", 1)]
    if option.shape == "yaml":
        return [flag, json.dumps(value, ensure_ascii=False)]
    items = [str(item) for item in (value if isinstance(value, list) else [value])]
    if Role.POSITIONAL in option.field.metadata:
        return items
    return [f"{flag}={item}" for item in items] if any(i.startswith("-") for i in items) else [flag, *items]


def recipe(task: Task, folder: Path) -> str:
    written = {
        "folder": str(folder),
        "out": str(folder / task.out),
        "stages": [{"stage": task.stage} | task.options],
    }
    return yaml.safe_dump(written, sort_keys=False, allow_unicode=True)
