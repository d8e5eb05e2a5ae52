"""Chains of image transforms."""

from typing import cast

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.callables import Call
from synth.loading.chain import Chain, part_of, prefixed
from synth.loading.examples import Examples
from synth.loading.transform import Plan

from .mixing import MixTransform
from .transform import ImageTransform


class ImageCall(Call, ImageTransform):
    """A plain callable on images, which is assumed to keep their size and perhaps to move pixels."""


class ImageChain(Chain, ImageTransform):
    """Apply image transforms in order.

    Args:
        transforms: Transforms, other callables, names, or dicts of a `name` and arguments.
    """

    call_class = ImageCall

    @property
    def num_classes(self) -> int | None:
        return next(filter(None, (vars(t).get("num_classes") for t in self.transforms)), None)

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        hider = None
        for _, transform in self.items():
            if hider and transform.plans_by_size:
                raise SynthError(
                    f"{type(transform).__name__} needs the image's size, which is not known after {hider}. "
                    "Put it earlier, put a Resize to a height and width between them, or use two stages."
                )
            hider = None if transform.sets_size else hider or transform.hides_size
        return super().plan(draws, sizes)

    def describe(self, plan: Plan) -> list[str] | None:
        each = (transform.describe(part_of(name, plan)) for name, transform in self.items())
        return ["; ".join(row) for row in zip(*filter(None, each), strict=True)] or None


class PairedChain:
    """A chain in which each image has partners of its own, so that a mixed view can be made alone.

    What comes before the mix is applied to each of them, with draws of its own; the rest, to the mix.
    """

    def __init__(self, chain: Chain) -> None:
        mixes = [i for i, transform in enumerate(chain.transforms) if transform.mixes]
        if len(mixes) != 1:
            raise SynthError("A stage can have only one MixUp, CutMix or Mosaic. Use a stage for each.")
        at = mixes[0]
        self.chain, self.before, self.after = chain, chain[:at], chain[at + 1 :]
        self.mix, self.name = cast(MixTransform, chain.transforms[at]), chain.names[at]
        self.partner_names = ["partner", *(f"partner{i + 1}" for i in range(1, self.mix.partner_count))]
        """Of each partner's random stream, and the prefix of its drawn values."""

    def partners(self, draws: Draws, positions: Array, count: int) -> Plan:
        """For each of these positions among `count` images, the positions of other images."""
        if count < 2:
            raise SynthError("Mixing needs at least two training images.")
        return {
            name: (positions + 1 + draws.integers(name, count - 1)) % count for name in self.partner_names
        }

    def plan(self, draws: Draws, sizes: Array, *partner_sizes: Array) -> Plan:
        plan = self.chain.plan(draws, sizes)
        for name, own in zip(self.partner_names, partner_sizes, strict=True):
            plan |= prefixed(name, self.before.plan(draws.child(f"{name}_"), own))
        return plan

    def shares(self, plan: Plan, sizes: Array) -> Array:
        """How much of each view is the first image's, and each partner's."""
        return self.mix.shares(part_of(self.name, plan), self.before.sizes_after(sizes))

    def render(self, examples: Examples, plan: Plan, *partners: Examples) -> Examples:
        named = zip(self.partner_names, partners, strict=True)
        others = [self.before.render(each, part_of(name, plan)) for name, each in named]
        mixed = self.mix.render(self.before.render(examples, plan), part_of(self.name, plan), *others)
        return self.after.render(mixed, plan)
