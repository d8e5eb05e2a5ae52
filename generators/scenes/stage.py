"""The scene generator."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, lru_cache
from itertools import chain
from typing import Annotated, Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.data.columns import Array, Columns, rank_within, to_numpy
from synth.data.lineage import id_keys
from synth.data.objects import COLUMNS, SOFT_COLUMNS
from synth.data.positions import position_columns
from synth.data.rows import Rows
from synth.engine.draws import Draws, StableChoice
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered, Slots
from synth.engine.options import COMMAS, PAIR, WIDTH_FIRST, Input, Role
from synth.errors import SynthError, some

from .inventory import UNUSABLE, Inventory

Side = Annotated[int, Field(ge=16, le=4096)]
Number = Annotated[int, Field(ge=0, le=100)]
Scale = Annotated[float, Field(gt=0, le=2)]
CACHED_CUTOUTS = 256
TOPMOST = "topmost_object"
"""A column of the bases, where scenes go by class: the place in the inventory of the top object."""


class Scenes(Augmenter):
    """Paste cut-out objects on backgrounds with random scale, pose, light and occlusion."""

    name = "scenes"
    reads_other_columns = False
    media = "image"
    libraries = ("opencv-python-headless", "pillow")
    part_size, batch_sizes = 32, {"cpu": 8, "cuda": 8}
    tolerance = 2 / 255

    backgrounds: Input | None = None
    """The background images. Objects annotated in them keep their boxes and masks. By default, random
    textures."""
    classes: Annotated[list[str], COMMAS, Role.ADDED] = []
    """The classes to paste. By default, all."""
    balance: Annotated[bool, Role.ADDED] = False
    """Paste each class equally often, however rare it is. --per-class N implies this, and makes N scenes for
    each class, with an object of that class on top."""
    min_side: Annotated[int, Field(ge=2), Role.ADDED] = 24
    """Skip annotated objects whose box has a side shorter than this many pixels."""
    size: Annotated[tuple[Side, Side], PAIR, WIDTH_FIRST] = (512, 512)
    """The scene's size: WIDTHxHEIGHT, one number for a square, or two numbers with the width first."""
    objects: Annotated[tuple[Number, Number], PAIR] = (1, 6)
    """The number of objects in a scene: one number, or a range."""
    scale: Annotated[tuple[Scale, Scale], PAIR] = (0.15, 0.55)
    """The range of an object's longer side, as a share of the scene's shorter side."""
    degrees: float = Field(25, ge=0, le=180)
    """The maximum rotation of an object, in degrees. Objects with a box but no mask are not rotated, since
    the box would no longer be tight."""
    flip: bool = True
    """Mirror half of the objects and backgrounds."""
    light: float = Field(0.3, ge=0, lt=1)
    """The maximum relative change in brightness, for each object and across the scene."""
    occluders: Annotated[tuple[Number, Number], PAIR] = (0, 2)
    """The number of plain shapes drawn over the scene to occlude objects: one number, or a range."""
    min_visible: float = Field(0.3, ge=0, le=1)
    """An object is left out of the scene if less than this share of it would be visible."""
    format: Literal["png", "jpg", "webp"] = "png"
    """The file format of the images."""

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        return (
            "label",
            "labels",
            "text",
            "captions",
            TOPMOST,
            *COLUMNS,
            *SOFT_COLUMNS,
            *position_columns(self.source),
        )

    @cached_property
    def _inventory(self) -> Inventory:
        return Inventory(self.source, self.all_training_rows(self.media), self.classes, self.min_side)

    @cached_property
    def training_rows(self) -> Rows:
        return self.source.training_rows.subset(np.unique(self._inventory.images))

    @property
    def _by_class(self) -> bool:
        return self.balance or bool(self.per_class)

    def slots(self) -> Slots:
        """By class, a scene belongs to its topmost object, and a class's objects share its scenes."""
        if not self._by_class:
            return super().slots()
        found, amount = self._inventory, self.count or self.per_class
        draws, sizes = self._own(Draws(found.keys)), np.bincount(found.classes)
        share, rest = divmod(self.count or len(self.training_rows) * (self.views or 1), len(sizes))
        amounts = (
            np.full(len(sizes), self.per_class) if self.per_class else share + (np.arange(len(sizes)) < rest)
        )
        each, spare = np.divmod(amounts[found.classes], sizes[found.classes])
        children = each + (rank_within(found.classes, np.argsort(draws.keys)) < spare)
        bases = self.source.training_rows.subset(found.images).with_columns({TOPMOST: np.arange(len(draws))})
        return Slots.of_children(bases, draws, children.clip(0, self.views) if amount else children)

    @cached_property
    def _background_rows(self) -> Rows:
        assert self.backgrounds is not None
        rows = self.backgrounds.training_rows
        if not (is_image := rows.equals("media", "image")).any():
            raise SynthError("The backgrounds hold no training images.")
        return rows.subset(is_image)

    @cached_property
    def _backgrounds(self) -> StableChoice:
        return StableChoice(id_keys(self._background_rows))

    def prepare(self) -> Prepared:
        found, notes = self._inventory, []
        if not self.classes and (unused := len(self.source.training_rows) - len(self.training_rows)):
            notes.append(f"{unused:,} images are not used: they have no transparency, and {UNUSABLE}.")
        if found.lacking:
            notes.append(f"These classes are not pasted, since they have {UNUSABLE}: {some(found.lacking)}.")
        columns = {name for dataset in self.inputs() for name in dataset.rows.column_names}
        if columns & {"keypoints", "class_mask"}:
            notes.append("Scenes have boxes and object masks, and no keypoints or class masks.")
        return Prepared(notes=notes)

    def _poses(
        self, draws: Draws, slots: int, scale: tuple[float, float], degrees: float
    ) -> dict[str, Array]:
        return {
            "scale": draws.log_uniform("scale", *scale, slots),
            "degrees": draws.uniform("degrees", -degrees, degrees, slots),
            "centre": draws.uniform("centre", 0.08, 0.92, (slots, 2)),
        }

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        most, pasting, hiding = max(*self.objects, 1), draws.child("pasted"), draws.child("occluders")
        brightness = pasting.uniform("brightness", 1 - self.light, 1 + self.light, (most, 1))
        pick = self._inventory.pick_evenly if self._by_class else self._inventory.pick
        counts = (max(min(self.objects), 1), most) if self._by_class else self.objects
        pasted = self._poses(pasting, most, self.scale, self.degrees) | {
            "pick": pasting.uniform("pick", shape=most),
            "other": np.stack([pick(pasting.child("other").at(i)) for i in range(most)], 1),
            "flip": pasting.chance("flip", 0.5 * self.flip, most),
            "squeeze": pasting.uniform("squeeze", 0.8, 1, most),
            "light": brightness * (1 + self.light / 4 * pasting.uniform("tint", -1, 1, (most, 3))),
        }
        shapes = max(self.occluders)
        occluders = self._poses(hiding, shapes, (0.1, 0.35), 90) | {
            "round": hiding.chance("round", 0.5, shapes),
            "squeeze": hiding.uniform("squeeze", 0.1, 0.7, shapes),
            "light": hiding.uniform("colour", shape=(shapes, 3)),
        }
        columns: Columns = {
            "pasted": _some(pasted, pasting, counts),
            "occluders": _some(occluders, hiding, self.occluders),
        }
        self._pick_objects(bases, columns["pasted"])
        columns["parents"] = [
            [first, *(drawn["source"] for drawn in objects)]
            for first, objects in zip(bases["id"].to_pylist(), columns["pasted"], strict=True)
        ]
        if self.backgrounds is not None:
            behind, rows = draws.child("background"), self._background_rows
            views = {
                "source": to_numpy(rows.take(self._backgrounds.pick(behind.child("source")), ["id"])["id"])[
                    :, None
                ],
                "zoom": behind.uniform("zoom", 1, 1.5, 1),
                "offset": behind.uniform("offset", shape=(1, 2)),
                "flip": behind.chance("flip", 0.5 * self.flip, 1),
            }
            columns["background"] = [view for [view] in _some(views, behind, (1, 1))]
            for parents, view in zip(columns["parents"], columns["background"], strict=True):
                parents.append(view["source"])
        columns["parents"] = [[*dict.fromkeys(parents)] for parents in columns["parents"]]
        return columns | {
            "corner_light": draws.uniform("corner_light", 1 - self.light, 1 + self.light / 2, 4)
        }

    def _pick_objects(self, bases: pa.Table, pasted: list[list[dict[str, Any]]]) -> None:
        """Turn each drawn `pick` into a `source` and an `object`. The topmost is the first parent's own."""
        rows, images, numbers = self.source.training_rows, self._inventory.images, self._inventory.numbers
        picks = []
        for i, (first, objects) in enumerate(zip(rows.find(bases["id"]), pasted, strict=True)):
            own = (
                [bases[TOPMOST][i].as_py()]
                if self._by_class
                else range(*images.searchsorted([first, first + 1]))
            )
            for drawn in objects:
                choices = own[int(drawn.pop("pick") * len(own))], drawn.pop("other")
                picks.append(choices[drawn is not objects[-1]])
        sources = rows.take(images[picks], ["id"])["id"].to_pylist()
        for drawn, source, number in zip(chain(*pasted), sources, numbers[picks].tolist(), strict=True):
            drawn["source"], drawn["object"] = source, number

    @cached_property
    def _cut_out(self) -> Any:
        from .cutouts import cut_out, is_outlined, label_of

        @lru_cache(CACHED_CUTOUTS)
        def load(source: str, number: int) -> tuple[Array, str, bool]:
            sample = self.source[source]
            return cut_out(sample, number), label_of(sample.row, number), is_outlined(sample.row, number)

        return load

    def render(self, batch: Batch) -> Sequence[Rendered]:
        return [self._scene(row) for row in batch.rows.to_pylist()]

    def relabel(self, rows: pa.Table, parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
        """Which objects show is known only from painting the scene."""
        scenes = map(self._scene, rows.to_pylist(), ({row["id"]: row for row in own} for own in parents))
        return [{"box_labels": scene.columns["box_labels"]} for scene in scenes]

    def _scene(self, row: dict[str, Any], parents: dict[str, dict[str, Any]] | None = None) -> Rendered:
        from synth.data import image

        from . import painting
        from .cutouts import label_of

        if self.backgrounds is None:
            canvas, layers = painting.texture(Draws([row["seed"]]), self.size), list[painting.Layer]()
        else:
            canvas, layers = painting.background(
                self.backgrounds[row["background"]["source"]], row["background"], self.size
            )
        for drawn in row["pasted"]:
            cutout, label, outlined = self._cut_out(drawn["source"], drawn["object"])
            label = label_of(parents[drawn["source"]], drawn["object"]) if parents else label
            pose = drawn if outlined else drawn | {"degrees": 0}
            layers.append(replace(painting.placed(cutout, label, pose, self.size), outlined=outlined))
        layers += [painting.occluder(drawn, self.size) for drawn in row["occluders"]]
        pixels, objects = painting.paint(canvas, layers, self.min_visible, row["corner_light"])
        empty = "no object is visible" if row["pasted"] and not len(objects.boxes) else None
        if self._by_class and row["pasted"] and label not in objects.labels:
            empty = "the topmost object is hidden"
        return Rendered(image.encode(pixels, self.format), objects.to_columns(), empty)


def _some(values: dict[str, Array], draws: Draws, counts: tuple[int, int]) -> list[list[dict[str, Any]]]:
    """For each row, a drawn number of items. `values` are `[rows, most items, ...]`."""
    listed = {name: each.tolist() for name, each in values.items()}
    drawn = min(counts) + draws.integers("count", max(counts) - min(counts) + 1)
    return [
        [{name: listed[name][row][i] for name in listed} for i in range(n)] for row, n in enumerate(drawn)
    ]
