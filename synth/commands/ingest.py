"""The stage that turns a user's files into a dataset."""

import re
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth import progress
from synth.commands.ingest_rows import ListedRows, listing_digest, problems_of, stored_in
from synth.commands.reingest import OLD_PARENTS, Relinker, is_export
from synth.data.columns import SPLITS, Array, reject
from synth.data.dataset import Dataset
from synth.data.digest import ID_LENGTH, digest
from synth.data.file_hashes import file_hashes
from synth.data.keys import KeySet, hash_keys
from synth.data.labels import describe_respellings, respellings
from synth.data.leakage import leaking
from synth.data.manifest import hashed_parts, list_parts
from synth.data.media import Media
from synth.data.mirror import mirror
from synth.data.outputs import output_folder
from synth.data.packs import Repacker
from synth.data.parts import PartWriter, read_rows, stored_as, write_rows
from synth.data.record import (
    GROUPED_BY,
    UNFINISHED,
    Record,
    damaged_record,
    holds_parts,
    holds_record,
    unfinished,
)
from synth.data.rows import Rows
from synth.data.shards import StoredRows
from synth.data.storage import Location
from synth.data.tombstones import is_forgotten
from synth.engine.cached import cached
from synth.engine.claim import claimed
from synth.engine.executor import Advance, cut, missing_parts, write_parts
from synth.engine.options import Role, Source
from synth.engine.output import begin, commit
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.formats.box_classes import recorded
from synth.formats.cell_table import Row, keys_of
from synth.formats.headings import HEADINGS
from synth.formats.implied_columns import SUBJECTS, is_guessed_group
from synth.formats.in_memory import InMemory
from synth.formats.listing import ChosenColumns, Entry, Listing
from synth.formats.memory_source import list_in_memory
from synth.formats.readers import list_source
from synth.formats.segments import link_segments
from synth.formats.source_file import MAX_FILE_BYTES, SourceFile
from synth.formats.tables import TABLE_SUFFIXES

PART_SIZE, TEXT_PART_SIZE = 256, 8192
"""Text from files keeps the smaller size, since the fingerprints of released datasets depend on it."""


class Ingest(Stage):
    """Read a folder, an archive or a table into a dataset. Media files are stored byte for byte."""

    name = "ingest"
    libraries = ("soundfile", "pillow")

    source: Annotated[Source, Role.POSITIONAL, Role.INCIDENTAL] = Field(alias="from")
    """A folder, a zip or tar file, a CSV, TSV, JSON Lines, Parquet or Excel table, or an annotation file."""
    label_column: str | None = None
    """The table column that holds the labels. By default: label, class, category, target or the like."""
    text_column: Annotated[str | None, Role.ADDED] = None
    """The table column of the text. By default: text, transcript, transcription, sentence or caption."""
    group_column: Annotated[str | None, Role.ADDED] = None
    """The table column that identifies a speaker, patient or other group whose rows must stay in one split.
    By default, one with a name such as group, speaker, patient_id or subject."""
    ignore_splits: bool = False
    """Ignore the source's splits and put every row in training, so that `synth split` can divide them."""

    @classmethod
    def into_cache(cls, source: Location | InMemory) -> Dataset:
        """The source as a dataset in the cache, ingested again if it has changed."""
        stage = cls(source=source)
        if isinstance(source, InMemory):
            return cached(stage, "ingested", stage.job(), cls.name)
        return cached(stage, "ingested", digest(source.resolve()), source.name or cls.name, source)

    def default_out(self) -> Location | None:
        """Data in memory has no place to be known by, so its content names the folder."""
        return (
            output_folder(self.name, self.job())
            if isinstance(self.source, InMemory)
            else super().default_out()
        )

    @cached_property
    def _local(self) -> Path:
        """A list in a store may name files beside it, which are then fetched too."""
        if isinstance(self.source, InMemory):
            return Path.cwd()
        if isinstance(self.source, Path):
            return self.source
        local = mirror(self.source)
        if local.is_file() and not _stands_alone(local):
            mirror(self.source.parent)
        return local

    @cached_property
    def listing(self) -> Listing:
        chosen = ChosenColumns(self.label_column, self.group_column, self.text_column)
        if isinstance(self.source, InMemory):
            listing = list_in_memory(self.source, chosen)
        else:
            _check_is_plain(self.source)
            listing = list_source(self._local, chosen)
        _join_spellings(listing)
        if self.ignore_splits:
            listing.table.drop("split")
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
        return listing_digest(self.entries, *self._prepared.values())

    @cached_property
    def _files(self) -> list[list[SourceFile]]:
        """For each entry, those whose bytes go into its row."""
        return [[] if e.problem or e.text_only or not e.is_readable else e.files() for e in self.entries]

    @cached_property
    def _hashes(self) -> dict[Path, str | None]:
        """A file that is too large is refused without being read, unless it is a shard or a recording."""
        whole = {file.path for files in self._files for file in files if file.extract}
        paths = (file.path for files in self._files for file in files if not file.sha256)
        return file_hashes(self._local, paths, lambda path, size: size < MAX_FILE_BYTES or path in whole)

    @cached_property
    def _job(self) -> str:
        """It follows the files' bytes, and not their times or their place."""
        stated = [
            (problems_of(e), e.further_caption, e.annotations and e.annotations.stated())
            for e in self.entries
        ]
        return digest(
            self._identity,
            stated,
            [[file.sha256 or self._hashes[file.path] for file in files] for files in self._files],
        )

    def job(self) -> str:
        return self._job

    def run(self, run: Run) -> Dataset:
        folder, processes = run.folder, run.processes
        summary = [f"Read {self.source.name} as {self.listing.layout}.", *self.listing.notes]
        for line in summary:
            progress.remark(line)
        with claimed(run, self.name) as latest:
            told = {"options": self.recorded(), "summary": summary}
            if latest and self.is_in(latest) and not missing_parts(run, [*latest.parts], run.check_media):
                if (now := latest.model_copy(update=told)) != latest:
                    processes.on_main(lambda: now.write(folder))
                return Dataset(folder)
            earlier, prepared = run.earlier_or(latest), self._prepared | {GROUPED_BY: self.listing.grouped_by}
            record = self.new_record("ingest", prepared=prepared, summary=summary)
            record.forgotten = sorted(run.tombstones(latest))
            processes.on_main(lambda: begin(folder, record))
            self._write(run, record, earlier)
        return Dataset(folder)

    def _write(self, run: Run, record: Record, earlier: Dataset | None) -> None:
        """A file that the last version stores is not read again, unless the same job is being repaired."""
        stored = stored_in(earlier, run.folder) if earlier and earlier.record.job != record.job else {}
        listed, forgotten = ListedRows(self.entries, self._hashes, stored), {*record.forgotten}
        size = TEXT_PART_SIZE if isinstance(self.source, InMemory) and self.entries[0].table else PART_SIZE
        parts = cut(len(listed), size, lambda span: digest(self._job, span.start))

        def write(part: str, span: slice, advance: Advance) -> None:
            with PartWriter(run.folder, part) as writer:
                contents: list[Row] = []

                def store(media: Sequence[Media | Row | None]) -> None:
                    for each in media:
                        if forgotten:
                            contents.append(each if isinstance(each, dict) else stored_as(each))
                            each = (
                                None if (contents[-1].get("sha256") or "")[:ID_LENGTH] in forgotten else each
                            )
                        writer.add(each)
                    advance(len(media))

                rows = listed.read(span, store)
                writer.finish(rows, _not_forgotten(rows, contents, forgotten) if forgotten else None)

        def finish() -> None:
            hashed = self._checked(run.folder, [*parts])
            if stored:
                hashed = Repacker(run.folder, [StoredRows(run.folder, hashed)]).moved_parts(hashed)
            list_parts(record, run.folder, hashed, self._identity)
            if erased := len(listed) - record.rows - record.rejected:
                record.notes = [f"{erased:,} rows are left out, since `synth forget` erased them."]
            commit(run.folder, record, [])

        write_parts(run, self.name, parts, lambda: write, self.workers)
        run.processes.on_main(finish)

    def _checked(self, folder: Location, parts: list[str]) -> dict[str, str]:
        table = self.listing.table
        if OLD_PARENTS in table.headings or {*table.cells("split")} - {None, "train"}:
            self._relate(folder, parts)
        if not any(read_rows(folder, part)["rejected"].null_count for part in parts):
            for first in (row for part in parts for row in read_rows(folder, part)[:1].to_pylist()):
                why = f"{first['file']}: {first['rejected']}"
                raise SynthError(f"No file in {self.source} could be read. {why}.")
            raise SynthError(f"Every row of {self.source} has been erased by `synth forget`.")
        return hashed_parts(folder, parts)

    def _relate(self, folder: Location, parts: list[str]) -> None:
        """Link parents and reject what would leak, which shows only once every file is hashed."""
        rows: Rows = StoredRows(folder, dict.fromkeys(parts))
        if is_export(rows):
            self._rewrite(folder, parts, Relinker(rows))
            rows = StoredRows(folder, dict.fromkeys(parts))
        kept = rows.subset(rows.is_null("rejected"))
        leaks, training = leaking(kept), kept.equals("split", "train")
        if training.any() and leaks[training].all():
            raise SynthError(
                f"Every training row in {self.source} shares its group or content with a held-out row. "
                "Run `synth ingest --ignore-splits` on it, then `synth split`."
            )
        if leaks.any():
            ids = KeySet(hash_keys(batch["id"]) for batch in kept.subset(leaks).batches(["id"]))
            why = "leak: its group or content is also held out"
            self._rewrite(
                folder, parts, lambda table: reject(table, ids.contains(hash_keys(table["id"])), why)
            )

    @staticmethod
    def _rewrite(folder: Location, parts: list[str], change: Callable[[pa.Table], pa.Table]) -> None:
        for part in parts:
            table = read_rows(folder, part)
            if not (changed := change(table)).equals(table):
                write_rows(folder, part, changed)


def _check_is_plain(source: Location) -> None:
    if holds_record(source):
        raise SynthError(f"{source} is a dataset already. Use it as it is.")
    if holds_parts(source):
        raise damaged_record(source)
    if (source / UNFINISHED).exists():
        raise unfinished(source)


def _not_forgotten(rows: pa.Table, contents: list[Row], forgotten: set[str]) -> Array:
    pairs = zip(rows.select(["id", "group"]).to_pylist(), contents, strict=True)
    return np.flatnonzero([not is_forgotten(row | content, forgotten) for row, content in pairs])


def _stands_alone(file: Path) -> bool:
    """Whether a file holds all that it lists."""
    try:
        return all(entry.text_only or entry.path.exists() for entry in list_source(file).entries)
    except SynthError:
        return file.suffix.lower() in TABLE_SUFFIXES


def _join_spellings(listing: Listing) -> None:
    """`train/daisy` and `test/Daisy` are one class."""
    table, labels = listing.table, {split: set[str]() for split in SPLITS}
    if {*table.cells("split")} <= {None, "train"}:
        return
    for split, label in {*zip(table.cells("split"), table.cells("label"), strict=True)}:
        labels[split or "train"].update(filter(None, [label]))
    changes = respellings([*labels.values()])
    by_split = dict(zip(SPLITS, changes, strict=True))

    def respell(row: Row) -> None:
        if row.get("label") in (changed := by_split[row.get("split") or "train"]):
            row["label"] = changed[row["label"]]

    if any(changes):
        table.edit(respell)
    listing.notes += describe_respellings(changes)


def _drop_useless_groups(listing: Listing) -> None:
    """A guessed column, such as `user` for the annotator, must leave some rows to train on and to test.

    One of patients or speakers is never dropped. A plain `subject` may be, since it is as often a topic.
    """
    origin = listing.grouped_by or ""
    names_people = SUBJECTS.search(origin) and origin.lower() != "the column subject"
    if names_people or not is_guessed_group(origin, HEADINGS["group"]):
        return
    table = listing.table
    groups = keys_of(table.map(lambda group: group and group.lower(), "group"))
    is_training = np.fromiter(table.map(lambda split: split in (None, "train"), "split"), bool)
    training, held_out = np.unique(groups[is_training]), groups[~is_training]
    is_constant = len(training) == 1 and not len(held_out) and not SUBJECTS.search(origin)
    if hash(None) in training or not len(training) or not (is_constant or np.isin(training, held_out).all()):
        return
    table.drop("group")
    why = "every training row shares its value with a held-out row" if len(held_out) else "it has one value"
    listing.layout = re.sub(f"(, with|;) groups from {re.escape(origin)}", "", listing.layout)
    listing.notes.append(f"Rows are not grouped by {origin}: {why}. To group by it, use --group-column.")
    listing.grouped_by = None
