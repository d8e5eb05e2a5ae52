"""Transforms applied one after another."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import groupby
from typing import Any, ClassVar, Self

from pydantic import ValidationError, ValidationInfo, field_validator, model_validator

from synth.data.columns import Array
from synth.engine import registry
from synth.engine.draws import Draws
from synth.loading.callables import Call
from synth.loading.examples import Examples
from synth.loading.named import TRANSFORMS, build_transform
from synth.loading.transform import Fusable, Plan, Transform


class Chain(Transform):
    """Applies transforms in order. Its plan joins their plans, under names such as `crop_box`."""

    key = "chain"
    call_class: ClassVar[type[Call]] = Call

    transforms: tuple[Transform, ...]
    """Transforms, other callables, names, or dicts of a `name` and arguments. Chains are flattened."""
    names: tuple[str, ...] = ()
    """Names for each transform's random stream and columns. By default its key, with a number if repeated."""

    @field_validator("transforms", mode="plain")
    @classmethod
    def _flatten(cls, given: Any, info: ValidationInfo) -> tuple[Transform, ...]:
        several = isinstance(given, Iterable) and not (callable(given) or isinstance(given, str | Mapping))
        members: list[Transform] = []
        for item in given if several else [given]:
            built = build_transform(cls.kind, item, info.context)
            if not isinstance(built, Transform) or (built.kind != cls.kind and callable(built)):
                built = cls.call_class(built)  # type: ignore[call-arg]
            members += built.transforms if isinstance(built, Chain) else [built]
        return tuple(members)

    @model_validator(mode="after")
    def _number_repeats(self) -> Self:
        keys = [transform.key for transform in self.transforms]
        numbered = (
            f"{key}{keys[:i].count(key) + 1}" if key in keys[:i] else key for i, key in enumerate(keys)
        )
        vars(self)["names"] = self.names or tuple(numbered)
        return self

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        return super()._explain(error).removeprefix(f"{cls.__name__}: transforms: ")

    def items(self) -> Iterator[tuple[str, Any]]:
        """Each transform with its name."""
        return zip(self.names, self.transforms, strict=True)

    def __getitem__(self, part: slice) -> Self:
        """Part of the chain, which draws as it does in the whole."""
        return self.model_construct(transforms=self.transforms[part], names=self.names[part])  # type: ignore[call-arg, return-value]

    @property
    def mixes(self) -> bool:
        return any(transform.mixes for transform in self.transforms)

    @property
    def moves(self) -> bool:
        return any(transform.moves for transform in self.transforms)

    def split(self, ragged: bool) -> tuple[Self, Self]:
        """What must run in a loader's worker, and what can wait for the device.

        Args:
            ragged: Whether samples must be brought to one size before they go to the device.
        """
        at = max((i + 1 for i, transform in enumerate(self.transforms) if transform.needs_cpu), default=0)
        if ragged:
            at = max(at, next((i + 1 for i, t in enumerate(self.transforms) if t.sets_size), len(self.names)))
        return self[:at], self[at:]

    def sizes_after(self, sizes: Array) -> Array:
        for transform in self.transforms:
            sizes = transform.sizes_after(sizes)
        return sizes

    def reductions(self, sizes: Array) -> Array:
        return self.transforms[0].reductions(sizes) if self.transforms else super().reductions(sizes)

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        plan: Plan = {}
        for name, transform in self.items():
            plan |= prefixed(name, transform.plan(draws.child(name), sizes))
            sizes = transform.sizes_after(sizes)
        return plan

    def pack(self, plan: Plan) -> Plan:
        return _joined(prefixed(name, t.pack(part_of(name, plan))) for name, t in self.items())

    def unpack(self, packed: Plan) -> Plan:
        return _joined(prefixed(name, t.unpack(part_of(name, packed))) for name, t in self.items())

    def render(self, examples: Examples, plan: Plan) -> Examples:
        return self._run(examples, lambda name, transform, given: part_of(name, plan))

    def apply(self, examples: Examples, draws: Draws) -> Examples:
        """As `plan` and then `render`, but each transform is planned for the sizes that it really gets."""
        return self._run(examples, lambda name, t, given: t.plan_for(given, draws.child(name)))

    def _run(self, examples: Examples, planner: Callable[[str, Transform, Examples], Plan]) -> Examples:
        for render_fused, group in groupby(self.items(), lambda item: _fused_renderer(item[1])):
            if render_fused:
                examples = render_fused([(t, planner(name, t, examples)) for name, t in group], examples)
            else:
                for name, transform in group:
                    examples = transform.render(examples, planner(name, transform, examples))
        return examples


def _fused_renderer(transform: Transform) -> Callable[..., Examples] | None:
    return transform.render_fused if isinstance(transform, Fusable) else None


def _joined(plans: Iterable[Plan]) -> Plan:
    return {key: values for plan in plans for key, values in plan.items()}


def prefixed(name: str, plan: Plan) -> Plan:
    """A member's plan as part of a chain's. A value with an empty key takes the member's name alone."""
    return {f"{name}_{key}" if key else name: values for key, values in plan.items()}


def part_of(name: str, plan: Plan) -> Plan:
    """One member's part of a chain's plan: the inverse of `prefixed`."""
    return {key[len(name) + 1 :]: values for key, values in plan.items() if f"{key}_".startswith(f"{name}_")}


def chain_for(kind: str, transforms: Iterable[Any]) -> Chain:
    """The `Compose` of a kind of media. One that has none takes plain callables."""
    has_own = kind in registry.registered(TRANSFORMS)
    chain: Chain = (registry.load(kind, TRANSFORMS).Compose if has_own else Chain)(transforms)  # type: ignore[call-arg]
    return chain
