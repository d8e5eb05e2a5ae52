"""The stage that writes a dataset in another tool's layout."""

import json
import shutil
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat

from synth import progress
from synth.data import audio
from synth.data.checksums import changed_files, note_checksums
from synth.data.files import DRAFT, draft_in, write_whole
from synth.engine.options import Input, Role
from synth.engine.output import LOCK, bears_mark, is_vacant, locked, occupied
from synth.engine.report import Report
from synth.engine.stage import Run, Stage
from synth.errors import SynthError, some
from synth.formats.card_export import card, summary
from synth.formats.croissant_export import croissant
from synth.formats.detection_export import write_coco, write_yolo
from synth.formats.export_rows import ExportRows, Layout
from synth.formats.folder_export import write_folder
from synth.formats.folders import EXPORT_MARK
from synth.formats.keyword_export import (
    Trainer,
    write_livekit,
    write_microwakeword,
    write_openwakeword,
    write_speech_commands,
)
from synth.formats.parquet_export import write_parquet
from synth.formats.webdataset_export import write_webdataset

WRITERS: dict[str, Callable[[ExportRows, Path], Layout]] = {
    "folder": write_folder,
    "parquet": write_parquet,
    "webdataset": write_webdataset,
    "coco": write_coco,
    "yolo": write_yolo,
    "speech-commands": write_speech_commands,
    "openwakeword": write_openwakeword,
    "microwakeword": write_microwakeword,
    "livekit-wakeword": write_livekit,
}
Format = Literal[
    "folder", "parquet", "webdataset", "coco", "yolo",
    "speech-commands", "openwakeword", "microwakeword", "livekit-wakeword",
]  # fmt: skip


class Export(Stage):
    """Write a dataset in a layout that other tools read, with a dataset card and Croissant metadata."""

    name = "export"
    makes_dataset = False

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to export."""
    format: Format = "folder"
    """folder: `<split>/<label>/<id>.<ext>`, with Hugging Face metadata. parquet: shards with the media
    inside. webdataset: shuffled tar shards. coco, yolo: images with boxes. speech-commands, openwakeword,
    microwakeword, livekit-wakeword: keyword clips at 16 kHz, where those tools look for them."""
    keyword: Annotated[str | None, Role.ADDED] = None
    """For the three wake-word trainers: the label of the positives, if there are several keywords."""
    sample_rate: int | None = Field(None, ge=audio.RATES.start, lt=audio.RATES.stop)
    """Write all audio as mono 16-bit WAV at this rate. By default, files are written as they are stored."""
    shard_mb: PositiveFloat = 500
    """Megabytes of stored media in a Parquet or tar shard."""
    title: str | None = None
    """The name on the dataset card. By default, that of the --out folder."""
    licence: str = "unknown"
    """The data's licence, for the card and the Croissant file: cc-by-4.0, say."""

    def run(self, run: Run) -> Report:
        if self.keyword and not isinstance(WRITERS[self.format], Trainer):
            raise SynthError(f"--keyword has no meaning for the format '{self.format}'.")
        if not len(self.source):
            raise SynthError("The dataset has no rows to export.")
        notes = run.processes.on_main(lambda: self._write(run.folder.resolve()))
        data = {"path": str(run.folder), "format": self.format, "rows": len(self.source)}
        return Report(title=f"Exported {len(self.source):,} samples to {run.folder}", data=data, notes=notes)

    def _write(self, out: Path) -> list[str]:
        """Fill a hidden folder beside `out`, then rename it, so that half an export is never seen."""
        if self._is_in(out):
            return _changes(out)
        if out.is_mount():
            raise SynthError(f"{out} is a whole disk or volume. Choose a folder inside it for --out.")
        workshop = out.with_name(f"{DRAFT}{out.name}")
        with locked(workshop):
            try:
                if self._is_in(out):  # another run has just finished
                    return []
                for abandoned in workshop.glob(f"{DRAFT}*"):
                    shutil.rmtree(abandoned)
                draft = draft_in(workshop)
                draft.mkdir()
                notes = self._fill(draft, self.title or out.name)
                note_checksums(draft)
                write_whole(draft / EXPORT_MARK, self.job().encode())
                for leftover in (LOCK, ".DS_Store"):
                    (out / leftover).unlink(missing_ok=True)
                draft.replace(out)
            finally:
                shutil.rmtree(workshop)
        return notes

    def _is_in(self, out: Path) -> bool:
        """Whether `out` holds this export already. Anything else there is refused."""
        if is_vacant(out):
            return False
        if not bears_mark(out / EXPORT_MARK, self.job()):
            raise occupied(out)
        return True

    def _fill(self, folder: Path, title: str) -> list[str]:
        with progress.bar(self.name, len(self.source)) as advance:
            shard_bytes = max(round(self.shard_mb * 1e6), 1)
            rows = ExportRows(self.source, advance, self.sample_rate, shard_bytes, self.keyword)
            layout = WRITERS[self.format](rows, folder)
        (folder / "README.md").write_text(card(rows, layout, title, self.licence), "utf-8")
        about = {"name": title, "description": summary(rows), "license": self.licence}
        (folder / "croissant.json").write_text(json.dumps(croissant(rows, layout, folder, about), indent=1))
        return layout.notes


def _changes(out: Path) -> list[str]:
    """An export is the user's to edit, so one that has changed is not written over."""
    if changed := changed_files(out):
        return [f"Changed or lost since it was exported: {some(changed)}. To export anew, delete {out}."]
    return []
