"""MixUp and CutMix: each image with a partner, and their labels in the shares that really show."""

from abc import abstractmethod
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import PositiveInt

from synth.data.columns import Array
from synth.data.objects import Objects
from synth.engine.draws import Draws
from synth.engine.options import Share
from synth.loading.examples import Examples
from synth.loading.transform import Plan, rows_of

from . import geometry
from .arguments import MinVisible, Positive
from .crops import Resize
from .erasing import anywhere
from .transform import ImageTransform

WHOLE = np.iinfo(np.uint16).max


class MixTransform(ImageTransform):
    """Combines each image with partners, and has the option `num_classes`."""

    partner_count: ClassVar[int] = 1

    @property
    def mixes(self) -> bool:
        return True

    @abstractmethod
    def shares(self, plan: Plan, sizes: Array) -> Array:
        """`[N, 1 + partner_count]`: how much of each result is the image's own, and each partner's."""

    @abstractmethod
    def render(self, examples: Examples, plan: Plan, *partners: Examples) -> Examples:
        """Each of `partners` holds one for each image. Without them, they are taken from the batch."""


class PairMix(MixTransform):
    alpha: Positive = 1.0
    """The mixing weight (lambda) is drawn from Beta(alpha, alpha)."""
    num_classes: PositiveInt | None = None
    """The number of classes. It is needed when labels are given as class indices."""
    p: Share = 1
    """The probability that an image is transformed."""

    def draw_shares(self, draws: Draws) -> Array:
        shares = draws.uniform("share")
        if self.alpha != 1:
            from scipy.special import betaincinv

            shares = betaincinv(self.alpha, self.alpha, shares)
        return shares if self.p == 1 else np.where(draws.chance("applied", self.p), shares, 1)

    @abstractmethod
    def own_shares(self, plan: Plan, sizes: Array) -> Array: ...

    def shares(self, plan: Plan, sizes: Array) -> Array:
        own = self.own_shares(plan, sizes)
        return np.stack([own, 1 - own], 1)

    @abstractmethod
    def mix_pixels(self, images: Any, partners: Any, which: Array, plan: Plan) -> Any: ...

    @abstractmethod
    def mix_objects(
        self, own: Objects | None, other: Objects | None, row: Plan, size: tuple[int, int]
    ) -> Objects | None: ...

    def render(self, examples: Examples, plan: Plan, *given: Examples) -> Examples:
        """With no partners given, each image is mixed with the one before it, as torchvision does."""
        from .pasting import blend

        which = np.arange(len(examples)) if given else (np.arange(len(examples)) - 1) % len(examples)
        partners = given[0] if given else examples
        if examples.is_ragged or partners.is_ragged or examples.media.shape != partners.media.shape:
            pairs = [_alike(_one(examples, i), _one(partners, j)) for i, j in enumerate(which.tolist())]
            each = [
                self.render(own, rows_of(plan, slice(i, i + 1)), other)
                for i, (own, other) in enumerate(pairs)
            ]
            mixed = examples.with_media([single.media[0] for single in each])
            objects = [(single.objects or [None])[0] for single in each]
        else:
            mixed = replace(examples, media=self.mix_pixels(examples.media, partners.media, which, plan))
            size, none = examples.media.shape[-2:], [None] * len(examples)
            objects = [
                self.mix_objects(
                    (examples.objects or none)[i], (partners.objects or none)[j], rows_of(plan, i), size
                )
                for i, j in enumerate(which.tolist() if examples.objects or partners.objects else ())
            ]
        shares = self.own_shares(plan, examples.sizes)
        labels: dict[str, Any] = {
            name: blend(values, getattr(partners, name), which, shares)
            for name in ("targets", "weights")
            if (values := getattr(examples, name)) is not None
        }
        return replace(mixed, objects=objects if examples.objects or partners.objects else None, **labels)


def _one(examples: Examples, i: int) -> Examples:
    return Examples(examples.media[i][None], objects=examples.objects and examples.objects[i : i + 1])


def _alike(own: Examples, other: Examples) -> tuple[Examples, Examples]:
    """The partner at the image's size, and both in colour if one is."""
    if own.media.shape[2:] != other.media.shape[2:]:
        other = Resize.model_construct(size=tuple(own.media.shape[2:])).render(other, {})
    if own.media.shape[1] != other.media.shape[1]:
        own, other = (
            replace(one, media=one.media[:, np.arange(3) % one.media.shape[1]]) for one in (own, other)
        )
    return own, other


class MixUp(PairMix):
    """Blend each image with another, and mix their labels with the same weights."""

    key = "mixup"

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return {"share": np.rint(self.draw_shares(draws) * WHOLE).astype(np.uint16)}

    def own_shares(self, plan: Plan, sizes: Array) -> Array:
        return plan["share"] / WHOLE

    def describe(self, plan: Plan) -> list[str]:
        return [f"{share / WHOLE:.1%} of the first parent" for share in plan["share"]]

    def mix_pixels(self, images: Any, partners: Any, which: Array, plan: Plan) -> Any:
        from .pasting import blend

        return blend(images, partners, which, plan["share"] / WHOLE)

    def mix_objects(
        self, own: Objects | None, other: Objects | None, row: Plan, size: tuple[int, int]
    ) -> Objects | None:
        """Both images' objects stay. The mask of classes is that of the image that shows more."""
        if row["share"] in (0, WHOLE) or own is None or other is None:
            return own if row["share"] == WHOLE else other if row["share"] == 0 else own or other
        stronger = own if row["share"] > WHOLE / 2 else other
        both = geometry.join(own, other, size)
        return replace(both, class_mask=stronger.class_mask, ignore_index=stronger.ignore_index)


class CutMix(PairMix):
    """Paste a rectangle from another image into each one, and mix their labels by the pasted area."""

    key = "cutmix"
    plans_by_size = True

    min_visible: MinVisible = 0
    """An object is dropped if less than this share of its box remains visible."""

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        half = (np.sqrt(1 - self.draw_shares(draws))[:, None] / 2 * sizes).astype(np.int64)
        return {"box": anywhere(draws, sizes, 2 * half).astype(np.uint16)}

    def own_shares(self, plan: Plan, sizes: Array) -> Array:
        left, top, right, bottom = plan["box"].astype(np.int64).T
        return np.asarray(1 - (right - left) * (bottom - top) / sizes.prod(1))

    def mix_pixels(self, images: Any, partners: Any, which: Array, plan: Plan) -> Any:
        from .pasting import paste

        return paste(images, partners, which, plan["box"])

    def mix_objects(
        self, own: Objects | None, other: Objects | None, row: Plan, size: tuple[int, int]
    ) -> Objects | None:
        return geometry.paste(own, other, row["box"], size, self.min_visible)
