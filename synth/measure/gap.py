"""How far one set lies from real data."""

import os
from typing import Annotated, Any, Self

import numpy as np
import pyarrow as pa
from pydantic import (
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationInfo,
    model_validator,
)

from synth.data.columns import Array, among
from synth.data.dataset import Dataset
from synth.data.labels import with_one_spelling
from synth.data.rows import Rows
from synth.engine.draws import random_keys
from synth.engine.measure import Measure
from synth.engine.options import Role, pin, scope_of
from synth.errors import SynthError, some
from synth.formats.in_memory import InMemory, is_a, is_array
from synth.measure.gap_report import gap_report
from synth.measure.halves import RowGroups, contents, numbered
from synth.measure.media_statistics import binned, divergences, media_statistics
from synth.measure.slices import slices
from synth.models.embedding import QUICK_SIDE, Embedding, kind_of, of_one_width, pin_vectors, read_vectors
from synth.report.schema import Report

FEWEST_ROWS, FEWEST_IN_CLASS, STATISTICS_ROWS = 4, 10, 2000
LOSSY = (
    "aac",
    "amr",
    "avif",
    "heic",
    "jpeg",
    "jpg",
    "m4a",
    "mp3",
    "oga",
    "ogg",
    "opus",
    "webm",
    "webp",
    "wma",
)


def _open(given: Any, info: ValidationInfo) -> Any:
    if isinstance(given, Dataset):
        return given
    if isinstance(given, str | os.PathLike | dict) and not str(given).lower().endswith(".npy"):
        return scope_of(info).open(given)
    if (in_memory := InMemory.of(given)) and not _are_vectors(given):
        return scope_of(info).open(in_memory)
    return read_vectors(given, info)


def _are_vectors(given: Any) -> bool:
    """Whether it holds numbers alone, and is no stack of images."""
    if is_a(given, "pandas", "DataFrame"):
        return all(kind.kind in "fiu" for kind in given.dtypes)
    if is_a(given, "polars", "DataFrame"):
        return all(kind.is_numeric() for kind in given.dtypes)
    while isinstance(given, list) and given and not is_array(given[0]):
        given = given[0]
    if isinstance(given, list):
        return not given or given[0].ndim < 2
    return isinstance(given, int | float) or (is_array(given) and given.ndim < 3)


def _pin(side: Any, info: SerializationInfo) -> dict[str, str]:
    return pin(side, info) if isinstance(side, Dataset) else pin_vectors(side)


Side = Annotated[Any, PlainValidator(_open), PlainSerializer(_pin), Role.POSITIONAL]


class Gap(Embedding, Measure):
    """Measure the domain gap between a dataset and real data, with real against real as the baseline."""

    name = "gap"
    small_side = QUICK_SIDE

    real: Side
    """The real rows: a dataset, or a .npy file of embeddings."""
    other: Side
    """The dataset or .npy file to compare with the real rows. In a mix, only the generated rows are used."""
    shared_classes: bool = False
    """Leave out the classes that only one of the sets has."""
    samples: int = Field(10_000, ge=2)
    """The maximum rows per set for the pairwise metrics. At most twice as many per set are embedded."""

    @model_validator(mode="after")
    def _alike(self) -> Self:
        if isinstance(self.real, np.ndarray) != isinstance(self.other, np.ndarray):
            raise SynthError("Give two datasets or two arrays of embeddings, not one of each.")
        return self

    def measure(self, device: str) -> Report:
        notes: list[str] = []
        if isinstance(self.real, np.ndarray):
            parts, vectors = [], of_one_width([self.real, self.other])
            _enough([len(side) for side in vectors])
            embedder, groups, classes = {"name": "ready embeddings"}, None, {}
        else:
            tables = self._rows(notes)
            parts = [*zip((self.real, self.other), tables, strict=True)]
            vectors, embedder = self.embed([(d, self.rows_to_embed(rows)) for d, rows in parts], device)
            groups, classes = numbered(tables, "group"), _classes(tables, notes)
        from synth.measure.comparison import compare
        from synth.measure.outliers import outliers

        row_groups = RowGroups([contents(side) for side in vectors], groups)
        if copies := int(np.isin(row_groups.contents[1], row_groups.contents[0]).sum()):
            notes.append(f"{copies:,} of the {len(vectors[1]):,} other rows are copies of real ones.")
        data = compare(vectors, row_groups, classes, self.samples, self.seed, device, self.workers)
        data |= {
            "embedder": embedder,
            "real_rows": len(vectors[0]),
            "other_rows": len(vectors[1]),
            "copies": copies,
        }
        data |= outliers(vectors, parts, self.samples, self.seed, device)
        data["features"] = self._features(parts, row_groups) if parts else {}
        data["share_in_missing_classes"] = _missing_share([rows for _, rows in parts]) if parts else 0.0
        return gap_report(data, notes, parts, vectors)

    def _rows(self, notes: list[str]) -> list[Rows]:
        tables = []
        for dataset, wanted, kind in ((self.real, True, "real"), (self.other, False, "generated")):
            rows = dataset.rows
            chosen = rows.equals("origin", "real") == wanted
            if chosen.any() and not chosen.all():
                rows = rows.subset(chosen)
                notes.append(f"Only the {len(rows):,} {kind} rows of {dataset.name} are used.")
            elif wanted and not chosen.any():
                notes.append(
                    f"{dataset.name} has no real rows, so its generated rows are used as the reference."
                )
            tables.append(rows)
        kind_of(tables)
        tables, remarks = with_one_spelling(tables)
        notes += remarks
        if self.shared_classes:
            tables = [a.subset(among(a["label"], b["label"])) for a, b in (tables, tables[::-1])]
        _enough([len(rows) for rows in tables])
        lossy = [among(rows["extension"], pa.array(LOSSY)).mean() > 0.5 for rows in tables]
        if lossy[0] != lossy[1] and not tables[1].equals("origin", "augmented").all():
            notes.append(
                "Only one set is in a lossy format such as JPEG or MP3, which can by itself cause a gap."
            )
        if not self.has_vectors and max(map(len, tables)) > 2 * self.samples:
            notes.append(f"A random sample of at most {2 * self.samples:,} rows per set was embedded.")
            tables = [rows.subset(self._subsample(rows, 2 * self.samples)) for rows in tables]
        return tables

    def _subsample(self, rows: Rows, count: int) -> Array:
        return np.sort(np.argsort(random_keys(rows, f"gap/{self.seed}"))[:count])

    def _features(self, parts: list[tuple[Dataset, Rows]], row_groups: RowGroups) -> dict[str, Any]:
        tables, features = [rows for _, rows in parts], {}
        if not any(rows.is_null("label").all() for rows in tables):
            units = row_groups.units(*(np.arange(len(rows)) for rows in tables))
            features["label"] = divergences(numbered(tables, "label"), units, self.seed)
        chosen = [self._subsample(rows, STATISTICS_ROWS) for rows in tables]
        real, other = (
            media_statistics(d, rows.subset(c)) for (d, rows), c in zip(parts, chosen, strict=True)
        )
        for name in real:
            medians = {
                "real_median": float(np.median(real[name])),
                "other_median": float(np.median(other[name])),
            }
            features[name] = (
                divergences(binned(real[name], other[name]), row_groups.units(*chosen), self.seed) | medians
            )
        return features


def _enough(sizes: list[int]) -> None:
    if min(sizes) < FEWEST_ROWS:
        raise SynthError(
            f"A gap needs at least {FEWEST_ROWS} rows in each set; these have {sizes[0]} and {sizes[1]}."
        )


def _missing_share(tables: list[Rows]) -> float:
    """The real rows whose class the other set lacks. Sets that share no class are just labelled unlike."""
    real, other = numbered(tables, "label")
    missing = ~np.isin(real, other)
    return 0.0 if missing.all() else float(missing.mean())


def _classes(tables: list[Rows], notes: list[str]) -> dict[str, tuple[Array, Array]]:
    if any(rows.is_null("label").all() for rows in tables):
        return {}
    real, other = (slices(rows, "label") for rows in tables)
    for ours, theirs, side in ((real, other, "real"), (other, real, "other")):
        if alone := [label for label in ours if label not in theirs]:
            notes.append(f"Only the {side} set has {some(alone)}; --shared-classes leaves such classes out.")
    shared = {label: (real[label], other[label]) for label in real if label in other}
    if small := [label for label, rows in shared.items() if min(map(len, rows)) < FEWEST_IN_CLASS]:
        notes.append(
            f"These classes have under {FEWEST_IN_CLASS} rows in one of the sets, so they get no figures "
            f"of their own: {some(small)}."
        )
    return {label: shared[label] for label in sorted(shared.keys() - {*small})}
