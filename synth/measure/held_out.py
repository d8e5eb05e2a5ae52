"""Which rows count as held out or as generated, and the check that no row is on both sides."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from synth import progress
from synth.data.columns import SPLITS, Array
from synth.data.dataset import Dataset
from synth.data.leakage import leaking
from synth.data.lineage import makers
from synth.data.rows import Rows
from synth.errors import SynthError

SHARED = {"id": "is also", "sha256": "has the content of", "group": "shares its group with"}
LABELLED_BY = "pseudo_labelled_by"
"""The column that names the model behind a row's label. It is null where a person or a source gave it."""


def model_labelled(rows: Rows | pa.Table) -> Array:
    return ~Rows.of(rows).is_null(LABELLED_BY)


def as_held_out(dataset: Dataset, split: str = "test") -> Rows:
    """The real rows of a dataset that was named as a whole split: its held-out rows, or else all.

    A row that a model labelled is never among them.
    """
    rows = dataset.rows
    if not (usable := rows.equals("origin", "real")).any():
        raise SynthError(f"{dataset.name} has no real rows, and {split} rows must be real.")
    if not (usable := usable & ~model_labelled(rows)).any():
        raise SynthError(f"A model labelled every real row of {dataset.name}, so none can be a {split} row.")
    choices = (usable & rows.equals("split", split), usable & ~rows.equals("split", "train"), usable)
    return rows.subset(next(filter(np.any, choices))).with_columns({"split": pa.scalar(split)})


def rows_to_test(source: Dataset, test: Dataset | None) -> tuple[Dataset, Rows]:
    """Those of `test`, or else the source's own held-out rows, with the dataset that holds them."""
    if test is None and source.rows.equals("split", "train").all():
        raise SynthError(
            f"{source.name} has no test rows. Give real ones with --test, "
            "or hold some out with `synth split`."
        )
    holder = source if test is None else test
    return holder, scorable(holder, as_held_out(holder))


def scorable(holder: Dataset, rows: Rows) -> Rows:
    """Those of some held-out rows that have a label, unless none has."""
    if 0 < (unlabelled := rows.is_null("label")).sum() < len(rows):
        progress.remark(f"{unlabelled.sum():,} rows in {holder.name} have no label and are not scored.")
        return rows.subset(~unlabelled)
    return rows


def real_behind(dataset: Dataset) -> Dataset | None:
    """The nearest dataset that a generator behind this one read real rows of several classes from.

    Noises, backgrounds and test sets are in the lineage too, but are no row's parents.
    """
    options = dataset.record.options
    mixed = [*options["real"], *options["synthetic"]] if dataset.record.stage == "mix" else []
    named = (each for each in (options.get("from"), *mixed) if isinstance(each, dict) and "dataset" in each)
    for parent in (dataset.ancestor(each["dataset"]) for each in named):
        real = parent.training_rows.subset(parent.training_rows.equals("origin", "real"))
        if dataset.record.kind == "generator" and len({*real.unique("label")} - {None}) > 1:
            return parent
        if (found := real_behind(parent)) is not None:
            return found
    return None


def as_generated(dataset: Dataset) -> tuple[Rows, list[str]]:
    """The rows of a dataset that was named as generated, and any remark on them.

    Ingest calls a file real unless told otherwise, so files that another tool made are marked here.
    """
    rows = dataset.rows
    plain = all(maker.record.kind == "ingest" for maker in makers(dataset))
    split = dataset.record.kind != "ingest" and not rows.equals("split", "train").all()
    if not plain or split or not rows.equals("origin", "real").all():
        return rows, []
    marks = {"origin": "synthetic", "depth": 1, "split": "train"}
    marked = rows.with_columns({name: pa.scalar(value) for name, value in marks.items()})
    return marked, [f"{dataset.name} does not record where its rows come from, so they count as synthetic."]


def refuse_leaks(rows: Rows | pa.Table, datasets: Sequence[Dataset], fix: str) -> None:
    found = leaking(rows, datasets)
    if found.any():
        named = [_explain(Rows.of(rows), position) for position in np.flatnonzero(found)[:3]]
        more = f"; and {found.sum() - len(named):,} more" if found.sum() > len(named) else ""
        raise SynthError(f"Rows leak between splits: {'; '.join(named)}{more}. {fix}")


def _explain(rows: Rows, position: int) -> str:
    [row] = rows.slice(position, 1).to_pylist()
    splits = SPLITS[SPLITS.index(row["split"]) + 1 :]
    stricter = rows.subset(np.logical_or.reduce([rows.equals("split", split) for split in splits]))
    for column, relation in SHARED.items():
        if row[column] is not None and (matches := stricter.equals(column, row[column])).any():
            return (
                f"{_named(row)} {relation} {_named(stricter.slice(int(matches.argmax()), 1).to_pylist()[0])}"
            )
    return f"{_named(row)} descends from a held-out row or group, has one mixed in, or is a decoded copy"


def _named(row: dict[str, object]) -> str:
    return f"{row['split']} row {row['id']}" + (f" ({row['file']})" if row.get("file") else "")
