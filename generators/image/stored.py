"""What every image stage does: plan a chain into columns, and render those rows to files."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Annotated, Any, Literal, Self

import numpy as np
import pyarrow as pa
from pydantic import model_validator

from synth.data.columns import Array, Columns, among, sizes_of, to_numpy
from synth.data.digest import digest, sha256
from synth.data.lineage import id_keys
from synth.data.objects import COLUMNS, SOFT_COLUMNS, Objects, label_shares
from synth.data.parts import stored_lazily
from synth.data.positions import notes_on_leaving_out, position_columns
from synth.engine.draws import Draws, StableChoice
from synth.engine.generator import Augmenter, Batch, Prepared, Rendered
from synth.engine.options import Role
from synth.errors import SynthError
from synth.loading.transform import Plan, rows_of

from .compose import ImageChain, PairedChain
from .parents import Parents

DESCRIPTION = "operations"
PART_PIXELS, LEAST_PARTS, LEAST_PART_ROWS = 64_000_000, 32, 64
LAZY_PART_ROWS = 8192


class ImageStage(Augmenter):
    media = "image"
    reads_other_columns = False
    libraries = ("numba", "opencv-python-headless", "pillow", "torch", "torchvision", "albumentations")
    batch_sizes = {"cpu": 256, "cuda": 256}
    tolerance = 2 / 255

    format: Literal["auto", "png", "jpg", "webp"] = "auto"
    """The file format of the new images. auto uses PNG if the source image is lossless, and otherwise JPEG at
    the source's quality, limited to 90 to 95. jpg and webp use quality 95."""
    lazy: Annotated[bool, Role.ADDED] = False
    """Store only each image's random parameters, and render the image whenever it is read. Blank images are
    then not rejected."""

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
        return list(self._plan(Draws([]), [sizes] * self._parent_count))

    @property
    def _parent_count(self) -> int:
        return 1 + (self.paired.mix.partner_count if self.paired else 0)

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        return position_columns(self.source) if self.chain.moves else ()

    def rows_in_part(self) -> int:
        """A parent's views lie in one part where they fit, so that it is decoded once."""
        if self.lazy and not self._must_render:
            return LAZY_PART_ROWS
        rows, views = self.training_rows, self.views or 1
        pixels = rows.compute(lambda batch: sizes_of(batch).prod(1), "height", "width").mean()
        share = np.clip((self.count or len(rows) * views) // LEAST_PARTS, LEAST_PART_ROWS, self.part_size)
        size = int(np.clip(PART_PIXELS // pixels, 1, share))
        return max(size // views, 1) * views if views <= self.part_size else self.part_size

    def rows_in_batch(self, device: str) -> int:
        return LAZY_PART_ROWS if self.lazy and not self._must_render else super().rows_in_batch(device)

    @property
    def is_lazy(self) -> bool:
        return self.lazy

    @cached_property
    def _must_render(self) -> bool:
        """Whether a view's columns are known only once it is rendered, or rendering may fail.

        That holds for annotations, for another library's transforms, and for the format of a WebP's views.
        """
        rows = self.training_rows
        is_annotated = not all(rows.is_null(name).all() for name in COLUMNS)
        has_webp = self.format == "auto" and "webp" in rows.unique("extension")
        return is_annotated or has_webp or any(transform.needs_cpu for transform in self.chain.transforms)

    def prepare(self) -> Prepared:
        return Prepared(notes=notes_on_leaving_out(self.not_inherited))

    @model_validator(mode="after")
    def _check_chain(self) -> Self:
        if "normalize" in self.chain.names:
            raise SynthError("Stored images are uint8. Use Normalize in the loader.")
        _ = self._planned
        return self

    def _plan(self, draws: Draws, sizes: list[Array]) -> Plan:
        return self.paired.plan(draws, *sizes) if self.paired else self.chain.plan(draws, sizes[0])

    @cached_property
    def _partners(self) -> StableChoice:
        if len(self.training_rows) < 2:
            raise SynthError("Mixing needs at least two training images.")
        return StableChoice(id_keys(self.training_rows))

    def relabel(self, rows: pa.Table, parents: list[list[dict[str, Any]]]) -> list[dict[str, Any]]:
        if not self.paired:
            return super().relabel(rows, parents)
        sizes = np.array([(first["height"], first["width"]) for first, *_ in parents])
        shares = self.paired.shares({name: to_numpy(rows[name]) for name in self._planned}, sizes)
        return [*map(_mixed_labels, parents, shares.tolist())]

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        columns: Columns = {}
        parents = [bases]
        if self.paired:
            own = self.training_rows.find(bases["id"])
            for name in self.paired.partner_names:
                others = self._partners.pick(draws.child(name), own)
                parents.append(self.training_rows.take(others, ["id", "height", "width"]))
            columns["parents"] = list(zip(*(rows["id"].to_pylist() for rows in parents), strict=True))
        plan = self._plan(draws, [*map(sizes_of, parents)])
        if words := self.chain.describe(plan):
            columns[DESCRIPTION] = words
        return columns | plan

    def render(self, batch: Batch) -> Sequence[Rendered]:
        """A format that is asked for by name gets every pixel of its parents."""
        reductions = self.chain.reductions if self.format == "auto" else None
        rows = [batch.parents(which) for which in range(self._parent_count)]
        parents = [Parents(self.source, each, batch.device, reductions) for each in rows]
        plan = {name: batch[name] for name in self._planned}
        labels = self._labels(rows, plan)
        starts = sorted({start for each in parents for start in each.starts()})
        results: list[Rendered] = []
        for start, stop in pairwise([*starts, len(batch)]):
            span = slice(start, stop)
            examples, formats = zip(*(each.take(span) for each in parents), strict=True)
            if self.paired:
                views = self.paired.render(examples[0], rows_of(plan, span), *examples[1:])
            else:
                views = self.chain.render(examples[0], rows_of(plan, span))
            views = views if batch.device == "cpu" else views.to("cpu")
            objects = views.objects or [None] * len(views)
            results += map(self._store, views.media, zip(*formats, strict=True), objects, labels[span])
        return results

    def render_lazily(self, batch: Batch) -> Sequence[Rendered]:
        from synth.data.image import LOSSY

        names = ["sha256", "extension", "height", "width", "label", "weight", *SOFT_COLUMNS]
        parents = [batch.parents(which, names) for which in range(self._parent_count)]
        plan = {name: batch[name] for name in self._planned}
        keys = self._keys(parents, plan)
        if self._must_render:
            return [
                Rendered(None, view.columns, lazy=stored_lazily(media.extension, key, **media.measured))
                for view, key in zip(self.render(batch), keys, strict=True)
                if (media := view.media)
            ]
        lossy = np.all([among(rows["extension"], pa.array(LOSSY)) for rows in parents], 0)
        extensions = (
            np.where(lossy, "jpg", "png") if self.format == "auto" else np.full(len(batch), self.format)
        )
        sizes = self.chain.sizes_after(sizes_of(parents[0]))
        return [
            Rendered(None, labels, lazy=stored_lazily(extension, key, width=width, height=height))
            for labels, extension, key, (height, width) in zip(
                self._labels(parents, plan), extensions.tolist(), keys, sizes.tolist(), strict=True
            )
        ]

    def _keys(self, parents: list[pa.Table], plan: Plan) -> list[str]:
        """Equal for views that have the same options, parents' bytes and drawn values, and so are copies."""
        options = self.stored(Role.INCIDENTAL, Role.AMOUNT, Role.PINNED) | {"seed": None}
        salt, count = digest(self.name, options).encode(), len(parents[0])
        fields = [to_numpy(rows["sha256"]).astype("S64") for rows in parents] + [*plan.values()]
        packed = np.concatenate(
            [np.ascontiguousarray(f).reshape(count, -1).view(np.uint8) for f in fields], 1
        )
        return [sha256(salt + row.tobytes()) for row in packed]

    def _labels(self, parents: list[pa.Table], plan: Plan) -> list[dict[str, Any]]:
        if not self.paired:
            return [{}] * len(parents[0])
        wanted = [name for name in ("label", "weight", *SOFT_COLUMNS) if name in parents[0].column_names]
        each = zip(*(rows.select(wanted).to_pylist() for rows in parents), strict=True)
        return [*map(_mixed_columns, each, self.paired.shares(plan, sizes_of(parents[0])).tolist())]

    def _store(
        self, image: Any, formats: Sequence[tuple[str, int]], objects: Objects | None, labels: dict[str, Any]
    ) -> Rendered:
        from synth.data.image import encode

        pixels = np.asarray(image)
        if pixels.dtype != np.uint8 or len(pixels) not in (1, 3):
            raise SynthError(
                f"Stored images are uint8, grey or RGB, not {pixels.dtype} {list(pixels.shape)}."
            )
        pixels, best = pixels.transpose(1, 2, 0), max(formats)  # png sorts after jpg
        media = encode(pixels, *best) if self.format == "auto" else encode(pixels, self.format)
        return Rendered(media, labels | (objects.to_columns() if objects else {}))


def _mixed_columns(parents: Sequence[Mapping[str, Any]], shares: list[float]) -> dict[str, Any]:
    weight = sum(share * row["weight"] for row, share in zip(parents, shares, strict=True))
    return _mixed_labels(parents, shares) | {"weight": weight}


def _mixed_labels(parents: Sequence[Mapping[str, Any]], shares: list[float]) -> dict[str, Any]:
    mixed: dict[str, float] = defaultdict(float)
    for row, part in zip(parents, shares, strict=True):
        for label, weight in label_shares(row).items() if part else ():
            mixed[label] += part * weight
    labels = sorted(mixed, key=lambda label: -mixed[label])
    return {
        "label": labels[0] if labels else None,
        "soft_labels": labels or None,
        "soft_weights": [mixed[label] for label in labels] or None,
    }
