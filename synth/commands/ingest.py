"""The stage that turns a user's files into a dataset."""

import re
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import pyarrow as pa
from pydantic import Field

from synth import progress
from synth.commands.reingest import Relinker, is_export
from synth.data.columns import (
    SPLITS,
    among,
    from_rows,
    reject,
    with_columns,
)
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH, digest, sha256
from synth.data.file_hashes import file_hashes
from synth.data.labels import describe_respellings, respellings
from synth.data.leakage import leaking
from synth.data.media import Media, inspect
from synth.data.mirror import mirror
from synth.data.parts import PartWriter, read_rows, write_rows
from synth.data.record import (
    GROUPED_BY,
    UNFINISHED,
    Record,
    damaged_record,
    holds_parts,
    holds_record,
    read_record,
)
from synth.data.rows import Rows
from synth.data.shards import StoredRows
from synth.data.storage import Location
from synth.engine.cached import cached
from synth.engine.executor import Advance, cut, write_parts
from synth.engine.options import AnyPath, Role
from synth.engine.output import claimed, finish, hashed_parts
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.formats.box_classes import recorded
from synth.formats.headings import HEADINGS
from synth.formats.implied_columns import SUBJECTS, is_guessed_group
from synth.formats.listing import ChosenColumns, Entry, Listing
from synth.formats.readers import list_source
from synth.formats.segments import Clip, link_segments
from synth.formats.source_file import MAX_FILE_BYTES, stamp
from synth.formats.tables import TABLE_SUFFIXES

PART_SIZE = 256


class Ingest(Stage):
    """Read a folder or a list of files into a dataset, keeping each file's bytes."""

    name = "ingest"
    libraries = ("soundfile", "pillow")

    source: Annotated[AnyPath, Role.POSITIONAL, Role.INCIDENTAL] = Field(alias="from")
    """A folder, a zip or tar file, a CSV, TSV, JSON Lines, Parquet or Excel table, or an annotation file."""
    label_column: str | None = None
    """The list's column of labels. By default: label, class, category, or a usual one such as target."""
    group_column: Annotated[str | None, Role.ADDED] = None
    """The list's column of speakers, patients or the like, whose rows must stay in one split. By default,
    one with a usual heading, such as group, speaker, patient_id or subject."""
    ignore_splits: bool = False
    """Make every row a training row, so that `synth split` can divide them anew."""

    @classmethod
    def into_cache(cls, source: Location) -> Dataset:
        """The source as a dataset in the cache, ingested again if it has changed."""
        return cached(cls(source=source), f"ingested/{digest(source.resolve())}", source.name or cls.name)

    @cached_property
    def _local(self) -> Path:
        """A list in a store may name files beside it, which are then fetched too."""
        if isinstance(self.source, Path):
            return self.source
        local = mirror(self.source)
        if local.is_file() and not _stands_alone(local):
            mirror(self.source.parent)
        return local

    @cached_property
    def listing(self) -> Listing:
        if holds_record(self.source):
            raise SynthError(f"{self.source} is a dataset already. Use it as it is.")
        if holds_parts(self.source):
            raise damaged_record(self.source)
        if (self.source / UNFINISHED).exists():
            raise SynthError(
                f"{self.source} is unfinished. Run the command that started it again to finish it."
            )
        listing = list_source(self._local, ChosenColumns(self.label_column, self.group_column))
        _join_spellings(listing)
        for entry in listing.entries if self.ignore_splits else ():
            entry.columns.pop("split", None)
        if not self.group_column:
            _drop_useless_groups(listing)
        link_segments(listing.entries)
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
    def _hashes(self) -> dict[Path, str | None]:
        return file_hashes(self._local, (path for entry in self.entries for path in _files_of(entry)))

    @cached_property
    def _job(self) -> str:
        """It follows the files' bytes, and not their times or their place."""
        stated = [
            (e.problem, e.further_caption, e.annotations and e.annotations.stated()) for e in self.entries
        ]
        return digest(
            self._identity, stated, [[self._hashes[path] for path in _files_of(e)] for e in self.entries]
        )

    def job(self) -> str:
        return self._job

    def run(self, run: Run) -> Dataset:
        folder, processes = run.folder, run.processes
        summary = [f"Read {self.source.name} as {self.listing.layout}.", *self.listing.notes]
        for line in summary:
            progress.remark(line)
        if processes.on_main(lambda: self._is_in(folder)):
            return Dataset(folder)
        parts = cut(len(self.entries), PART_SIZE, lambda span: digest(self._job, span.start))

        def write(part: str, span: slice, advance: Advance) -> None:
            with PartWriter(folder, part) as writer:
                rows = []
                for entry in self.entries[span]:
                    row, media = _read(entry, self._hashes)
                    writer.add(row.get("text") if entry.text_only else media)
                    rows.append(row)
                    advance(1)
                writer.finish(with_columns(pa.table({}), from_rows(rows)))

        with claimed(run, self._job) as earlier:
            prepared = self._prepared | {GROUPED_BY: self.listing.grouped_by}
            record = earlier or self.new_record("ingest", prepared=prepared)
            outdated, record.summary = record.summary != summary, summary
            if outdated:
                processes.on_main(lambda: record.write(folder))
            if write_parts(run, self.name, parts, lambda: write, self.workers) or not record.fingerprint:
                processes.on_main(lambda: self._finish(folder, record, list(parts)))
        return Dataset(folder)

    def _is_in(self, folder: Location) -> bool:
        """Whether the folder holds just these rows under another job, as one of Synth 0.2 does."""
        record = read_record(folder) if holds_record(folder) else None
        if not record or record.kind != "ingest" or record.recipe or not record.fingerprint:
            return False
        if record.job == self._job or record.rows + record.rejected != len(self.entries):
            return False
        batches = Dataset(folder).stored_rows.batches(size=PART_SIZE)
        stored = (row for batch in batches for row in batch.to_pylist())
        return all(
            old.get(name) == value
            for old, (row, media) in zip(stored, (_read(e, self._hashes) for e in self.entries), strict=True)
            for name, value in (row | (media.measured if media else {})).items()
            if name not in ("rejected", "parents")
        )

    def _finish(self, folder: Location, record: Record, parts: list[str]) -> None:
        """Link parents and reject what would leak, which shows only once every file is hashed."""
        rows: Rows = StoredRows(folder, dict.fromkeys(parts))
        if is_export(rows):
            self._rewrite(folder, parts, Relinker(rows))
            rows = StoredRows(folder, dict.fromkeys(parts))
        kept = rows.subset(rows.is_null("rejected"))
        if not len(kept):
            first = rows.slice(0, 1).to_pylist()[0]
            raise SynthError(f"No file in {self.source} could be read. {first['file']}: {first['rejected']}.")
        leaks, training = leaking(kept), kept.equals("split", "train")
        if training.any() and leaks[training].all():
            raise SynthError(
                f"Every training row in {self.source} shares its group or content with a held-out row. "
                "Run `synth ingest --ignore-splits` on it, then `synth split`."
            )
        if leaks.any():
            ids, why = kept.subset(leaks)["id"], "leak: its group or content is also held out"
            self._rewrite(folder, parts, lambda table: reject(table, among(table["id"], ids), why))
        finish(folder, record, hashed_parts(folder, parts), [], self._identity)

    @staticmethod
    def _rewrite(folder: Location, parts: list[str], change: Callable[[pa.Table], pa.Table]) -> None:
        for part in parts:
            table = read_rows(folder, part)
            if not (changed := change(table)).equals(table):
                write_rows(folder, part, changed)


def _stands_alone(file: Path) -> bool:
    """Whether a file holds all that it lists."""
    try:
        return all(entry.text_only or entry.path.exists() for entry in list_source(file).entries)
    except SynthError:
        return file.suffix.lower() in TABLE_SUFFIXES


def _files_of(entry: Entry) -> list[Path]:
    """Those whose bytes go into the entry's row. One that is too large is refused without being read."""
    if entry.problem or entry.text_only or not entry.is_readable:
        return []
    entries = [entry, *(entry.annotations.files() if entry.annotations else ())]
    return [each.path for each in entries if each.extract or (stamp(each.path) or (0,))[0] < MAX_FILE_BYTES]


def _join_spellings(listing: Listing) -> None:
    """`train/daisy` and `test/Daisy` are one class."""
    splits = [[e for e in listing.entries if (e.columns.get("split") or "train") == s] for s in SPLITS]
    changes = respellings([{e.columns["label"] for e in own if e.columns.get("label")} for own in splits])
    for entries, changed in zip(splits, changes, strict=True):
        for entry in entries if changed else ():
            if entry.columns.get("label") in changed:
                entry.columns["label"] = changed[entry.columns["label"]]
    listing.notes += describe_respellings(changes)


def _drop_useless_groups(listing: Listing) -> None:
    """A guessed column, such as `user` for the annotator, must leave some rows to train on and to test."""
    if not is_guessed_group(origin := listing.grouped_by or "", HEADINGS["group"]):
        return
    training, held_out = set[object](), set[object]()
    for entry in listing.entries:
        group = entry.columns.get("group")
        is_training = (entry.columns.get("split") or "train") == "train"
        (training if is_training else held_out).add(group and group.lower())
    is_constant = len(training) == 1 and not held_out and not SUBJECTS.search(origin)
    if None in training or not training or not (training <= held_out or is_constant):
        return
    for entry in listing.entries:
        entry.columns.pop("group", None)
    why = "every training row shares its value with a held-out row" if held_out else "it has one value"
    listing.layout = re.sub(f"(, with|;) groups from {re.escape(origin)}", "", listing.layout)
    listing.notes.append(f"Rows are not grouped by {origin}: {why}. To group by it, use --group-column.")
    listing.grouped_by = None


def _read(entry: Entry, hashes: dict[Path, str | None]) -> tuple[dict[str, Any], Media | None]:
    media, annotations, problem = None, {}, entry.problem
    if not problem and not entry.is_readable:
        problem = "not a kind of file that Synth reads"
    if not problem and not entry.text_only:
        try:
            media = inspect(entry.read(), entry.extension)
            if entry.annotations and media.kind == "image":
                from synth.formats.fitting import fit_annotations

                annotations = fit_annotations(entry.annotations, media)
        except SynthError as error:
            media, problem = None, str(error)
    content = sha256(media.data) if media else _text_hash(entry.columns) if entry.text_only else None
    row: dict[str, Any] = {"split": "train", "weight": 1.0, "origin": "real", "depth": 0}
    row["group"] = content and content[:ID_LENGTH]
    row |= {name: value for name, value in entry.columns.items() if value is not None or name not in row}
    sample_id = digest(
        entry.name, content, *filter(None, [annotations, entry.further_caption and row["text"]])
    )
    row |= annotations | {"id": sample_id, "parents": [], "file": entry.name, "rejected": problem}
    if isinstance(entry.extract, Clip) and media and content and (recording := hashes.get(entry.path)):
        row |= entry.extract.lineage(row, recording, content, media.measured["duration"])
    if row["origin"] != "real" and row["split"] != "train":
        row["rejected"] = problem or "held-out rows must be real"
    return row, media


def _text_hash(row: dict[str, Any]) -> str | None:
    return sha256(row["text"].encode()) if row.get("text") else None
