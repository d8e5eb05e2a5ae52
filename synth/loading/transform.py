"""The base of every transform: options, a plan drawn for each sample, and a pure rendering of that plan."""

import inspect
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import ValidationError, model_validator

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.engine.options import Options
from synth.errors import SynthError, unknown
from synth.loading.examples import Examples

Plan = dict[str, Array]
"""Drawn values by name, each an array with one row a sample."""


def rows_of(plan: Plan, rows: int | slice | Array) -> Plan:
    return {name: values[rows] for name, values in plan.items()}


def index_type(count: int) -> str:
    """The narrowest NumPy type that can index `count` items."""
    return np.min_scalar_type(max(count - 1, 0)).newbyteorder("<").str


class Transform(Options):
    """An augmentation of one kind of media. A subclass writes `plan` and `render`."""

    kind: ClassVar[str] = "text"
    """The kind of media that it takes."""
    key: ClassVar[str]
    """In a chain, the name of its random stream and the prefix of its drawn values."""
    positional: ClassVar[tuple[str, ...]] = ()
    """The options that may be given by position. By default all, in the order of their declaration."""
    needs_cpu: ClassVar[bool] = False
    """Whether the loader must run it in a worker."""
    sets_size: ClassVar[bool] = False
    """Whether samples of any size come out at one size."""

    def __init__(self, /, *values: Any, **options: Any) -> None:
        names = self.positional or tuple(type(self).model_fields)
        if len(values) > len(names):
            raise SynthError(f"{type(self).__name__} takes at most {len(names)} arguments by position.")
        try:
            super().__init__(**dict(zip(names, values, strict=False)), **options)
        except ValidationError as error:
            raise SynthError(self._explain(error)) from None

    @classmethod
    def model_validate(cls, obj: Any, *, context: Any = None, **options: Any) -> Self:
        """pydantic's own would go through `__init__`, and lose the scope in which paths are resolved."""
        built = cls.__new__(cls)
        cls.__pydantic_validator__.validate_python(obj, self_instance=built, context=context, **options)
        return built

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        return f"{cls.__name__}: {super()._explain(error)}"

    @property
    def mixes(self) -> bool:
        """Whether it combines samples, as MixUp does."""
        return False

    @property
    def moves(self) -> bool:
        """Whether it makes coordinates in a sample, such as a box's, out of date."""
        return False

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        """Draw every random choice.

        Args:
            draws: One row for each sample.
            sizes: The samples' sizes, as `Examples.sizes` gives them.
        """
        return {}

    @abstractmethod
    def render(self, examples: Examples, plan: Plan) -> Examples:
        """Apply a plan, which has one row for each example. The input is not modified."""

    def plan_for(self, examples: Examples, draws: Draws) -> Plan:
        return self.plan(draws, examples.sizes)

    def apply(self, examples: Examples, draws: Draws) -> Examples:
        """Plan and render."""
        return self.render(examples, self.plan_for(examples, draws))

    def sizes_after(self, sizes: Array) -> Array:
        return sizes

    def reductions(self, sizes: Array) -> Array:
        """The factor by which each image may be downscaled in decoding, if this transform comes first."""
        return np.ones(len(sizes))

    def pack(self, plan: Plan) -> Plan:
        """The plan in compact numeric types, for fixed-width records."""
        return plan

    def unpack(self, packed: Plan) -> Plan:
        """The inverse of `pack`, up to rounding."""
        return packed


class Fusable(Transform):
    """A transform that is rendered in one pass with its neighbours that have the same `render_fused`."""

    @staticmethod
    @abstractmethod
    def render_fused(planned: Sequence[tuple[Any, Plan]], examples: Examples) -> Examples:
        """Apply these transforms in order, each with its plan."""

    def render(self, examples: Examples, plan: Plan) -> Examples:
        return self.render_fused([(self, plan)], examples)


class LibraryTransform(Transform):
    """A transform of another library, by name. Its plan is a seed for each sample."""

    seed_type: ClassVar[type] = np.int64

    transform: str
    arguments: dict[str, Any] = {}

    @staticmethod
    @abstractmethod
    def classes() -> dict[str, Any]:
        """The library's transforms by name."""

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        """Any other keyword is an argument of the library's transform."""
        if not isinstance(given, Mapping):
            return given
        others = {name: value for name, value in given.items() if name not in cls.model_fields}
        own = {name: value for name, value in given.items() if name in cls.model_fields}
        return own | {"arguments": (own.get("arguments") or {}) | others} if others else own

    @classmethod
    def find(cls, name: str, arguments: Iterable[str], reserved: Iterable[str] = ()) -> Any:
        """The library's class of this name, which must take these arguments. None may be reserved."""
        classes = cls.classes()
        if name not in classes:
            raise unknown(f"{cls.key.lower()} transform", name, classes)
        accepted = inspect.signature(classes[name].__init__).parameters.keys() - {"self", *reserved}
        if wrong := sorted({*arguments} - accepted):
            raise unknown(f"argument of {name}", wrong[0], accepted)
        return classes[name]

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return super().plan(draws, sizes) | {"seed": draws.integers("seed", 2**32).astype(self.seed_type)}
