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
from synth.data.columns import SPLITS, reject
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.file_hashes import file_hashes
from synth.data.keys import KeySet, hash_keys
from synth.data.labels import describe_respellings, respellings
from synth.data.leakage import leaking
from synth.data.media import Media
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
from synth.engine.executor import Advance, cut, ranges, write_parts
from synth.engine.options import AnyPath, Role
from synth.engine.output import claimed, finish, hashed_parts
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.formats.box_classes import recorded
from synth.formats.cell_table import Row, keys_of
from synth.formats.headings import HEADINGS
from synth.formats.implied_columns import SUBJECTS, is_guessed_group
from synth.formats.listing import ChosenColumns, Entry, Listing
from synth.formats.readers import list_source
from synth.formats.segments import link_segments
from synth.formats.source_file import MAX_FILE_BYTES, SourceFile
from synth.formats.tables import TABLE_SUFFIXES

PART_SIZE = 256
COMPARED_AT_ONCE = 64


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
        paths = (file.path for files in self._files for file in files)
        return file_hashes(self._local, paths, lambda path, size: size < MAX_FILE_BYTES or path in whole)

    @cached_property
    def _job(self) -> str:
        """It follows the files' bytes, and not their times or their place."""
        stated = [
            (problems_of(e), e.further_caption, e.annotations and e.annotations.stated())
            for e in self.entries
        ]
        return digest(
            self._identity, stated, [[self._hashes[file.path] for file in files] for files in self._files]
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
        with claimed(run, self._job) as earlier:
            prepared = self._prepared | {GROUPED_BY: self.listing.grouped_by}
            record = earlier or self.new_record("ingest", prepared=prepared)
            outdated, record.summary = record.summary != summary, summary
            if outdated:
                processes.on_main(lambda: record.write(folder))
            self.write(run, record)
        return Dataset(folder)

    def write(self, run: Run, record: Record, earlier: Dataset | None = None) -> None:
        """Write the parts that a claimed folder lacks, and finish its record.

        Args:
            run: Where, and with which processes.
            record: The one that the folder holds.
            earlier: An ingest whose packs lie in the same folder. A file that it stores is not read again,
                unless the record is finished: then this is a repair, and those packs may be the damage.
        """
        stored = stored_in(earlier) if earlier is not None and not record.fingerprint else {}
        listed = ListedRows(self.entries, self._hashes, stored)
        parts = cut(len(listed), PART_SIZE, lambda span: digest(self._job, span.start))

        def write(part: str, span: slice, advance: Advance) -> None:
            with PartWriter(run.folder, part) as writer:

                def store(media: Sequence[Media | Row | None]) -> None:
                    for each in media:
                        writer.add(each)
                    advance(len(media))

                writer.finish(listed.read(span, store))

        if write_parts(run, self.name, parts, lambda: write, self.workers) or not record.fingerprint:
            run.processes.on_main(lambda: self._finish(run.folder, record, list(parts)))

    def _is_in(self, folder: Location) -> bool:
        """Whether the folder holds just these rows under another job, as one of Synth 0.2 does."""
        record = read_record(folder) if holds_record(folder) else None
        if not record or record.kind != "ingest" or record.recipe or not record.fingerprint:
            return False
        listed = ListedRows(self.entries, self._hashes, {})
        if record.job == self._job or record.rows + record.rejected != len(listed):
            return False
        stored = Dataset(folder).stored_rows

        def is_same(span: range) -> bool:
            media: list[Media | Row | None] = []
            rows = listed.read(slice(span.start, span.stop), media.extend).drop_columns(
                ["rejected", "parents"]
            )
            measured = (each.measured if isinstance(each, Media) else {} for each in media)
            olds = stored.slice(span.start, len(span)).to_pylist()
            triples = zip(olds, rows.to_pylist(), measured, strict=True)
            return all(old.get(name) == v for old, row, more in triples for name, v in (row | more).items())

        return all(map(is_same, ranges(len(listed), COMPARED_AT_ONCE)))

    def _finish(self, folder: Location, record: Record, parts: list[str]) -> None:
        table = self.listing.table
        if OLD_PARENTS in table.headings or {*table.cells("split")} - {None, "train"}:
            self._relate(folder, parts)
        if not any(read_rows(folder, part)["rejected"].null_count for part in parts):
            [first] = read_rows(folder, parts[0])[:1].to_pylist()
            raise SynthError(f"No file in {self.source} could be read. {first['file']}: {first['rejected']}.")
        finish(folder, record, hashed_parts(folder, parts), [], self._identity)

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
    """A guessed column, such as `user` for the annotator, must leave some rows to train on and to test."""
    if not is_guessed_group(origin := listing.grouped_by or "", HEADINGS["group"]):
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
