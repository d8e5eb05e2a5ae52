"""What an option's declaration says about how it is typed: as a flag, or into a form."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel
from pydantic.fields import FieldInfo

from synth.data.dataset import Dataset
from synth.engine.options import Role

Shape = Literal["dataset", "switch", "choice", "choices", "yaml", "list", "text"]


@dataclass(frozen=True)
class Option:
    name: str
    field: FieldInfo

    @property
    def key(self) -> str:
        """Its name in a recipe."""
        return self.field.alias or self.name

    @property
    def flag(self) -> str:
        return f"--{self.key.replace('_', '-')}"

    @property
    def is_positional(self) -> bool:
        return Role.POSITIONAL in self.field.metadata

    @property
    def nested(self) -> list[Any]:
        """Its type, and the types and marks within it."""
        return [*_nested(self.field.annotation)]

    @property
    def kinds(self) -> list[Any]:
        """The same without their arguments."""
        return [get_origin(kind) or kind for kind in self.nested]

    @property
    def choices(self) -> list[str]:
        literals = (kind for kind in self.nested if get_origin(kind) is Literal)
        return [str(choice) for kind in literals for choice in get_args(kind)]

    @property
    def shape(self) -> Shape:
        kinds = self.kinds
        several = list in kinds or tuple in kinds
        if dict in kinds or any(isinstance(kind, type) and issubclass(kind, BaseModel) for kind in kinds):
            return "yaml"
        if bool in kinds and not several and not {int, float, str} & {*kinds}:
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


def _nested(annotation: Any) -> Iterator[Any]:
    yield annotation
    for inner in get_args(annotation):
        yield from _nested(inner)
