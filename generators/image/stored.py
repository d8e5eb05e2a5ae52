"""What every image stage does: plan a chain into columns, and render those rows to files."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from synth.data.columns import Array, Columns, to_numpy
from synth.data.lineage import id_keys
from synth.data.objects import COLUMNS, SOFT_COLUMNS, Objects, label_shares
from synth.data.positions import position_columns
from synth.engine.draws import Draws, StableChoice
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered
from synth.errors import SynthError, some
from synth.loading.examples import Examples
from synth.loading.transform import Plan

from .compose import ImageChain, PairedChain

DESCRIPTION = "operations"
MAX_BATCH_PIXELS = 32_000_000


class ImageStage(Augmenter):
    media = "image"
    reads_other_columns = False
    libraries = ("numba", "opencv-python-headless", "pillow", "torch", "torchvision", "albumentations")
    part_size = 64
    batch_sizes = {"cpu": 64, "cuda": 256}
    tolerance = 2 / 255

    format: Literal["png", "jpg", "webp"] = "png"
    """How new images are stored. jpg and webp, at quality 95, are several times smaller."""

    @abstractmethod
    def members(self) -> list[Any]: ...

    @cached_property
    def chain(self) -> ImageChain:
        return ImageChain(transforms=tuple(self.members()))

    @cached_property
    def paired(self) -> PairedChain | None:
        return PairedChain(self.chain) if self.chain.mixes else None

    @cached_property
    def _planned(self) -> list[str]:
        """The names of the plan's columns."""
        sizes = np.zeros((0, 2), np.int64)
        return list(self._plan(Draws([]), sizes, sizes))

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        return position_columns(self.source) if self.chain.moves else ()

    def prepare(self) -> Prepared:
        stale = self.not_inherited
        note = (
            f"The new images leave out these columns, which hold positions in their parents: {some(stale)}."
        )
        return Prepared(notes=[note] if stale else [])

    @model_validator(mode="after")
    def _check_chain(self) -> Self:
        if "normalize" in self.chain.names:
            raise SynthError("Stored images are uint8. Use Normalize in the loader.")
        _ = self._planned
        return self

    def _plan(self, draws: Draws, sizes: Array, partner_sizes: Array) -> Plan:
        return self.paired.plan(draws, sizes, partner_sizes) if self.paired else self.chain.plan(draws, sizes)

    @cached_property
    def _partners(self) -> StableChoice:
        if len(self.training_rows) < 2:
            raise SynthError("Mixing needs at least two training images.")
        return StableChoice(id_keys(self.training_rows))

    def relabel(self, rows: pa.Table, parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
        if not self.paired:
            return super().relabel(rows, parents)
        sizes = np.array([(first["height"], first["width"]) for first, _ in parents])
        shares = self.paired.shares({name: to_numpy(rows[name]) for name in self._planned}, sizes)
        return [
            _mixed_labels(first, second, share)
            for (first, second), share in zip(parents, shares.tolist(), strict=True)
        ]

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        columns: Columns = {}
        partners = bases
        if self.paired:
            own = bases["id"].to_pylist()
            others = self._partners.pick(draws.child("partner"), self.training_rows.find(own))
            partners = self.training_rows.take(others, ["id", "height", "width"])
            columns["parents"] = list(zip(own, partners["id"].to_pylist(), strict=True))
        plan = self._plan(draws, sizes_of(bases), sizes_of(partners))
        if words := self.chain.describe(plan):
            columns[DESCRIPTION] = words
        return columns | plan

    def render(self, batch: Batch) -> Sequence[Rendered]:
        """Large photos are taken a few at a time."""
        parents = [batch.parents(which) for which in range(2 if self.paired else 1)]
        largest = max(int(sizes_of(rows).prod(1).max()) for rows in parents)
        if len(batch) > (most := max(1, MAX_BATCH_PIXELS // largest)):
            pieces = (
                Batch(batch.rows.slice(i, most), batch.source, batch.device)
                for i in range(0, len(batch), most)
            )
            return [result for piece in pieces for result in self.render(piece)]
        plan = {name: batch[name] for name in self._planned}
        examples = [self._load(rows, batch.device) for rows in parents]
        labels: Sequence[dict[str, Any]] = [{}] * len(batch)
        if self.paired:
            views = self.paired.render(examples[0], plan, examples[1])
            wanted = [name for name in ("label", "weight", *SOFT_COLUMNS) if name in parents[0].column_names]
            first, second = (rows.select(wanted).to_pylist() for rows in parents)
            labels = list(
                map(_mixed_columns, first, second, self.paired.shares(plan, examples[0].sizes).tolist())
            )
        else:
            views = self.chain.render(examples[0], plan)
        views = views.to("cpu")
        return list(map(self._store, views.media, views.objects or [None] * len(batch), labels))

    def _load(self, rows: pa.Table, device: str) -> Examples:
        """A parent's views are neighbours, and it is decoded once for them all."""
        from synth.loading.reading import decode_image

        ids = rows["id"].to_pylist()
        distinct = rows.take(np.unique(ids, return_index=True)[1])
        annotated = [name for name in ("id", "height", "width", *COLUMNS) if name in rows.column_names]
        loaded = {
            row["id"]: (decode_image(data).to(device), Objects.from_row(row))
            for row, data in zip(
                distinct.select(annotated).to_pylist(), self.source.read(distinct), strict=True
            )
        }
        images, objects = zip(*(loaded[i] for i in ids), strict=True)
        return Examples(None, objects=objects if any(objects) else None).with_media(list(images))

    def _store(self, image: Any, objects: Objects | None, labels: dict[str, Any]) -> Rendered:
        from synth.data.image import encode

        pixels = image.numpy()
        if pixels.dtype != np.uint8 or len(pixels) not in (1, 3):
            raise SynthError(
                f"Stored images are uint8, grey or RGB, not {pixels.dtype} {list(pixels.shape)}."
            )
        media = encode(pixels.transpose(1, 2, 0), self.format)
        return Rendered(media, labels | (objects.to_columns() if objects else {}))


def sizes_of(rows: pa.Table) -> Array:
    return np.stack([to_numpy(rows["height"]), to_numpy(rows["width"])], 1).astype(np.int64)


def _mixed_columns(first: Mapping[str, Any], second: Mapping[str, Any], share: float) -> dict[str, Any]:
    weight = share * first["weight"] + (1 - share) * second["weight"]
    return _mixed_labels(first, second, share) | {"weight": weight}


def _mixed_labels(first: Mapping[str, Any], second: Mapping[str, Any], share: float) -> dict[str, Any]:
    mixed: dict[str, float] = defaultdict(float)
    for row, part in ((first, share), (second, 1 - share)):
        for label, weight in label_shares(row).items() if part else ():
            mixed[label] += part * weight
    labels = sorted(mixed, key=lambda label: -mixed[label])
    return {
        "label": labels[0] if labels else None,
        "soft_labels": labels or None,
        "soft_weights": [mixed[label] for label in labels] or None,
    }
