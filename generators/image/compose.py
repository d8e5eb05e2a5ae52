"""Chains of transforms."""

from collections.abc import Callable, Iterator
from itertools import groupby
from typing import Annotated, Any, Self, cast

import numpy as np
from pydantic import BeforeValidator, model_validator

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.examples import Calls, Examples
from synth.loading.named import build_transform

from .mixing import MixTransform
from .transform import Pixelwise, Plan, Transform, render_together


class Call(Transform):
    """Any callable, in a chain. It is given the images alone, and has no plan but a seed for the batch."""

    key = "call"

    function: Callable[..., Any]

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return {"seed": draws.seeds}

    def render(self, examples: Examples, plan: Plan) -> Examples:
        return Calls([self.function]).apply(examples, Draws(plan["seed"]))


def _flatten(given: Any) -> Iterator[Transform]:
    for item in given if isinstance(given, list | tuple) else [given]:
        transform = build_transform("image", item)
        if isinstance(transform, Compose):
            yield from transform.transforms
        else:
            yield transform if isinstance(transform, Transform) else Call(function=transform)


class Compose(Transform):
    """Transforms, one after another. Its plan is theirs, under names such as `crop_box`."""

    key = "chain"

    transforms: Annotated[tuple[Transform, ...], BeforeValidator(lambda given: tuple(_flatten(given)))]
    """Transforms, other callables, names, or dicts of a `name` and arguments."""
    names: tuple[str, ...] = ()
    """What each one's draws and columns are called. By default its key, numbered from the second on."""

    @model_validator(mode="after")
    def _name(self) -> Self:
        keys = [transform.key for transform in self.transforms]
        numbered = (
            f"{key}{keys[:i].count(key) + 1}" if key in keys[:i] else key for i, key in enumerate(keys)
        )
        vars(self)["names"] = self.names or tuple(numbered)
        return self

    @property
    def mixes(self) -> bool:
        return any(transform.mixes for transform in self.transforms)

    @property
    def moves(self) -> bool:
        return any(transform.moves for transform in self.transforms)

    @property
    def num_classes(self) -> int | None:
        return next(
            (t.num_classes for t in self.transforms if isinstance(t, MixTransform) and t.num_classes), None
        )

    def __getitem__(self, part: slice) -> "Compose":
        """Some of the chain, which draws as it does in the whole."""
        return Compose(transforms=self.transforms[part], names=self.names[part])

    def split(self, ragged: bool) -> tuple["Compose", "Compose"]:
        """What has to run in a loader's worker, and what can wait for the device."""
        at = max((i + 1 for i, transform in enumerate(self.transforms) if transform.needs_cpu), default=0)
        if ragged:
            at = max(at, next((i + 1 for i, t in enumerate(self.transforms) if t.sets_size), len(self.names)))
        return self[:at], self[at:]

    def sizes_after(self, sizes: Array) -> Array:
        for transform in self.transforms:
            sizes = transform.sizes_after(sizes)
        return sizes

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        plan: Plan = {}
        blind = None
        for name, transform in zip(self.names, self.transforms, strict=True):
            if blind and transform.plans_by_size:
                raise SynthError(
                    f"{type(transform).__name__} needs the image's size, which is not known after {blind}. "
                    "Put it earlier, put a Resize to a height and width between them, or use two stages."
                )
            plan |= {
                f"{name}_{key}": value for key, value in transform.plan(draws.child(name), sizes).items()
            }
            sizes = transform.sizes_after(sizes)
            blind = None if transform.sets_size else blind or transform.hides_size
        return plan

    def plan_of(self, name: str, plan: Plan) -> Plan:
        """One transform's part of the chain's plan."""
        return {
            key.removeprefix(f"{name}_"): value for key, value in plan.items() if key.startswith(f"{name}_")
        }

    def render(self, examples: Examples, plan: Plan) -> Examples:
        return self._run(examples, lambda name, transform, sizes: self.plan_of(name, plan))

    def apply(self, examples: Examples, draws: Draws) -> Examples:
        """As `plan` and then `render`, but each transform is planned for the sizes that it really gets."""
        return self._run(examples, lambda name, transform, sizes: transform.plan(draws.child(name), sizes))

    def _run(self, examples: Examples, planner: Callable[[str, Transform, Array], Plan]) -> Examples:
        named = zip(self.names, self.transforms, strict=True)
        for together, group in groupby(named, lambda pair: isinstance(pair[1], Pixelwise)):
            if together:
                sizes = examples.sizes
                examples = render_together(
                    [(cast(Pixelwise, t), planner(n, t, sizes)) for n, t in group], examples
                )
            else:
                for name, transform in group:
                    examples = transform.render(examples, planner(name, transform, examples.sizes))
        return examples

    def describe(self, plan: Plan) -> list[str] | None:
        each = (
            t.describe(self.plan_of(name, plan)) for name, t in zip(self.names, self.transforms, strict=True)
        )
        return ["; ".join(row) for row in zip(*filter(None, each), strict=True)] or None


PARTNER = "partner_"


class Paired:
    """A chain in which each image has a partner of its own, so that a mixed view can be made alone.

    What comes before MixUp or CutMix is applied to both, with draws of their own; the rest, to the mix.
    """

    def __init__(self, chain: Compose) -> None:
        mixes = [i for i, transform in enumerate(chain.transforms) if transform.mixes]
        if len(mixes) != 1:
            raise SynthError("A stored chain can hold one MixUp or CutMix. Use a stage for each.")
        at = mixes[0]
        self.chain, self.before, self.after = chain, chain[:at], chain[at + 1 :]
        self.mix, self.name = cast(MixTransform, chain.transforms[at]), chain.names[at]

    @staticmethod
    def partners(draws: Draws, positions: Array, count: int) -> Array:
        """For each of these places among so many images, another."""
        if count < 2:
            raise SynthError("Mixing needs at least two training images.")
        return np.asarray((positions + 1 + draws.integers("partner", count - 1)) % count)

    def plan(self, draws: Draws, sizes: Array, partner_sizes: Array) -> Plan:
        others = self.before.plan(draws.child(PARTNER), partner_sizes)
        return self.chain.plan(draws, sizes) | {PARTNER + name: values for name, values in others.items()}

    def shares(self, plan: Plan, sizes: Array) -> Array:
        """How much of each view is the first image's."""
        return self.mix.shares(self.chain.plan_of(self.name, plan), self.before.sizes_after(sizes))

    def render(self, examples: Examples, plan: Plan, partners: Examples) -> Examples:
        others = self.before.render(partners, self.chain.plan_of(PARTNER[:-1], plan))
        mixed = self.mix.render(
            self.before.render(examples, plan), self.chain.plan_of(self.name, plan), others
        )
        return self.after.render(mixed, plan)
