"""The stage that turns a user's files into a dataset."""

from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.data.columns import (
    SPLITS,
    among,
    concatenate,
    equals,
    from_rows,
    reject,
    with_columns,
)
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH, digest, sha256
from synth.data.lineage import KINSHIP, related_to
from synth.data.media import Media, inspect
from synth.data.parts import PartWriter, read_rows, write_rows
from synth.data.record import Record, damaged_record, holds_parts, holds_record
from synth.engine.options import LocalPath, Role
from synth.engine.output import claimed, finish
from synth.engine.runner import Advance, cut, write_parts
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.formats.box_classes import recorded
from synth.formats.listing import ChosenColumns, Entry, Listing, stamp
from synth.formats.readers import list_source

PART_SIZE = 256


class Ingest(Stage):
    """Read a folder or a list of files into a dataset, keeping each file's bytes."""

    name = "ingest"
    libraries = ("soundfile", "pillow")

    source: Annotated[LocalPath, Role.POSITIONAL, Role.INCIDENTAL] = Field(alias="from")
    """A folder, a CSV, TSV, JSON Lines or Parquet table, a WebDataset tar or a COCO file."""
    label_column: str | None = None
    """The list's column of labels. By default: label, class, category, keyword or word."""
    group_column: Annotated[str | None, Role.ADDED] = None
    """The list's column of speakers, patients or the like, whose rows must stay in one split. By default,
    one with a usual heading, such as group, speaker, patient_id or subject."""
    ignore_splits: bool = False
    """Make every row a training row, so that `synth split` can divide them anew."""

    @cached_property
    def listing(self) -> Listing:
        if holds_record(self.source):
            raise SynthError(f"{self.source} is a dataset already. Use it as it is.")
        if holds_parts(self.source):
            raise damaged_record(self.source)
        listing = list_source(self.source, ChosenColumns(self.label_column, self.group_column))
        for entry in listing.entries if self.ignore_splits else ():
            entry.columns.pop("split", None)
        return listing

    @property
    def entries(self) -> list[Entry]:
        return self.listing.entries

    @cached_property
    def _prepared(self) -> dict[str, Any]:
        return recorded(self.entries)

    @cached_property
    def _identity(self) -> str:
        """What the listing says, wherever and whenever the files were written."""
        return digest([(entry.name, entry.columns) for entry in self.entries], *self._prepared.values())

    @cached_property
    def _job(self) -> str:
        return digest(self._identity, [_state(entry) for entry in self.entries])

    def job(self) -> str:
        return self._job

    def run(self, run: Run) -> Dataset:
        folder, processes = run.folder, run.processes
        parts = cut(len(self.entries), PART_SIZE, lambda span: digest(self._job, span.start))

        def write(part: str, span: slice, advance: Advance) -> None:
            with PartWriter(folder, part) as writer:
                rows = []
                for entry in self.entries[span]:
                    row, media = _read(entry)
                    writer.add(row.get("text") if entry.text_only else media)
                    rows.append(row)
                    advance(1)
                writer.finish(with_columns(pa.table({}), from_rows(rows)))

        with claimed(run, self._job) as earlier:
            summary = [f"Read {self.source.name} as {self.listing.layout}.", *self.listing.notes]
            record = earlier or self.new_record("ingest", prepared=self._prepared, summary=summary)
            if not earlier:
                processes.on_main(lambda: record.write(folder))
            threads = self.workers or processes.cores()
            if write_parts(run, self.name, parts, lambda: write, threads) or not record.fingerprint:
                processes.on_main(lambda: self._finish(folder, record, list(parts)))
        return Dataset(folder)

    def _finish(self, folder: Path, record: Record, parts: list[str]) -> None:
        """Reject what would leak into a held-out split, which shows only once every file is hashed."""
        rows = concatenate(
            read_rows(folder, p).select([*KINSHIP, "split", "file", "rejected"]) for p in parts
        )
        kept = rows.filter(rows["rejected"].is_null())
        if not len(kept):
            first = rows.slice(0, 1).to_pylist()[0]
            raise SynthError(f"No file in {self.source} could be read. {first['file']}: {first['rejected']}.")
        leaking = np.zeros(len(kept), bool)
        for rank, split in enumerate(SPLITS[:-1]):
            stricter = kept.filter(among(kept["split"], pa.array(SPLITS[rank + 1 :])))
            leaking |= equals(kept["split"], split) & related_to(kept, stricter)
        training = equals(kept["split"], "train")
        if training.any() and leaking[training].all():
            raise SynthError(
                f"Every training row in {self.source} shares its group or content with a held-out row. "
                "Run `synth ingest --ignore-splits` on it, then `synth split`."
            )
        for part in parts if leaking.any() else ():
            table = read_rows(folder, part)
            if (found := among(table["id"], kept["id"].filter(leaking))).any():
                write_rows(folder, part, reject(table, found, "leak: its group or content is also held out"))
        finish(folder, record, parts, [], self._identity)


def _state(entry: Entry) -> Any:
    marks = entry.marks and (entry.marks.stated(), [stamp(file.path) for file in entry.marks.files()])
    return stamp(entry.path), entry.further_caption, marks


def _read(entry: Entry) -> tuple[dict[str, Any], Media | None]:
    media, marks, problem = None, {}, entry.problem
    if not problem and not entry.is_readable:
        problem = "not a kind of file that Synth reads"
    if not problem and not entry.text_only:
        try:
            media = inspect(entry.read(), entry.extension)
            if entry.marks and media.kind == "image":
                from synth.formats.marks import fit_marks

                marks = fit_marks(entry.marks, media)
        except SynthError as error:
            media, problem = None, str(error)
    content = sha256(media.data) if media else _text_hash(entry.columns) if entry.text_only else None
    row: dict[str, Any] = {"split": "train", "weight": 1.0, "origin": "real", "depth": 0}
    row["group"] = content and content[:ID_LENGTH]
    row |= {name: value for name, value in entry.columns.items() if value is not None or name not in row}
    sample_id = digest(entry.name, content, *filter(None, [marks, entry.further_caption and row["text"]]))
    row |= marks | {"id": sample_id, "parents": [], "file": entry.name, "rejected": problem}
    if row["origin"] != "real" and row["split"] != "train":
        row["rejected"] = problem or "held-out rows must be real"
    return row, media


def _text_hash(row: dict[str, Any]) -> str | None:
    return sha256(row["text"].encode()) if row.get("text") else None
