"""The stage that writes a dataset in another tool's layout."""

import json
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat

from synth import progress
from synth.commands.tuned_views import with_tuned_views
from synth.data import audio
from synth.data.checksums import changed_files
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.storage import Location
from synth.engine.files import write_files
from synth.engine.options import Input, Role
from synth.engine.stage import Run, Stage
from synth.errors import SynthError, some
from synth.formats.card_export import card, summary
from synth.formats.croissant_export import croissant
from synth.formats.detection_export import write_coco, write_yolo
from synth.formats.export_rows import ExportLayout, ExportRows
from synth.formats.files import EXPORT_MARK
from synth.formats.folder_export import write_folder
from synth.formats.keyword_export import (
    Trainer,
    fit_to_train,
    write_livekit,
    write_microwakeword,
    write_openwakeword,
    write_speech_commands,
)
from synth.formats.parquet_export import write_parquet
from synth.formats.table_export import write_csv, write_jsonl
from synth.formats.webdataset_export import write_webdataset
from synth.report.schema import Report

WRITERS: dict[str, Callable[[ExportRows, Path], ExportLayout]] = {
    "folder": write_folder,
    "parquet": write_parquet,
    "csv": write_csv,
    "jsonl": write_jsonl,
    "webdataset": write_webdataset,
    "coco": write_coco,
    "yolo": write_yolo,
    "yolo-seg": partial(write_yolo, segmentation=True),
    "speech-commands": write_speech_commands,
    "openwakeword": write_openwakeword,
    "microwakeword": write_microwakeword,
    "livekit-wakeword": write_livekit,
}
Format = Literal[
    "folder", "parquet", "csv", "jsonl", "webdataset", "coco", "yolo", "yolo-seg",
    "speech-commands", "openwakeword", "microwakeword", "livekit-wakeword",
]  # fmt: skip


class Export(Stage):
    """Write a dataset in a layout that other tools read, with a dataset card and Croissant metadata."""

    name = "export"
    makes_dataset = False

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to export."""
    format: Format = "folder"
    """The layout to write. folder: `<split>/<label>/<id>.<ext>`, with Hugging Face metadata. parquet: shards
    with the media inside. csv, jsonl: a table for each split, which names the media files. webdataset:
    shuffled tar shards. coco, yolo: images with boxes. yolo-seg: images with polygons. speech-commands,
    openwakeword, microwakeword, livekit-wakeword: 16 kHz keyword clips, in the folders those tools expect."""
    keyword: Annotated[str | None, Role.ADDED] = None
    """For openwakeword, microwakeword and livekit-wakeword: which keyword is the positive class, if the
    dataset has several."""
    views: Annotated[NonNegativeInt | None, Role.ADDED] = None
    """For a result of `synth tune`: the number of augmented copies of each training row to write, made with
    the tuned transforms. By default, enough to give 10,000 rows, but at most 200."""
    sample_rate: int | None = Field(None, ge=audio.RATES.start, lt=audio.RATES.stop)
    """Write all audio as mono 16-bit WAV at this rate. By default, files are written as they are stored."""
    shard_mb: PositiveFloat = 500
    """The size of each Parquet or tar shard, in megabytes of stored media."""
    title: str | None = None
    """The name on the dataset card. By default, that of the --out folder."""
    licence: str = "unknown"
    """The data's licence, such as cc-by-4.0, for the dataset card and the Croissant file."""

    def run(self, run: Run) -> Report:
        is_trainer = isinstance(WRITERS[self.format], Trainer)
        if self.keyword and not is_trainer:
            raise SynthError(f"--keyword has no meaning for the format '{self.format}'.")
        if not len(self.source):
            raise SynthError("The dataset has no rows to export.")
        return run.processes.on_main(lambda: self._export(run.folder, is_trainer))

    def _export(self, out: Location, is_trainer: bool) -> Report:
        with with_tuned_views(self.source, self.views, self) as (source, remarks):
            kept, notes = fit_to_train(source, self.keyword) if is_trainer else (None, [])
            count = len(source) if kept is None else int(kept.sum())
            notes += remarks + self._write(source, out.resolve(), kept, count)
        data = {"path": str(out), "format": self.format, "rows": count}
        return Report(title=f"Exported {count:,} samples to {out}", data=data, notes=notes)

    def _write(self, source: Dataset, out: Location, kept: Array | None, count: int) -> list[str]:
        """An export is the user's to edit, so one that has changed is not written over."""
        notes: list[str] = []

        def is_done() -> bool:
            if changed := changed_files(out):
                notes.append(
                    f"Changed or missing since the export: {some(changed)}. To export again, delete {out}."
                )
            return True

        write_files(
            out,
            self,
            EXPORT_MARK,
            is_done,
            lambda to: notes.extend(self._fill(source, to, self.title or out.name, kept, count)),
        )
        return notes

    def _fill(self, source: Dataset, folder: Path, title: str, kept: Array | None, count: int) -> list[str]:
        with progress.bar(self.name, count) as advance:
            shard_bytes = max(round(self.shard_mb * 1e6), 1)
            rows = ExportRows(source, advance, self.sample_rate, shard_bytes, self.keyword, kept)
            layout = WRITERS[self.format](rows, folder)
        (folder / "README.md").write_text(card(rows, layout, title, self.licence), "utf-8")
        about = {"name": title, "description": summary(rows), "license": self.licence}
        (folder / "croissant.json").write_text(
            json.dumps(croissant(rows, layout, folder, about), indent=1), "utf-8"
        )
        return layout.notes
