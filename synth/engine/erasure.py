"""Erasing rows from every version and ancestor in a dataset's folder.

New packs, parts and ancestors are written beside the old ones. Each version then changes over by its record,
and only after that is anything deleted, so a kill at any point leaves every version whole.
"""

import json
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import pyarrow as pa

from synth.data.columns import Array
from synth.data.dataset import ANCESTORS, Dataset, lineage_of
from synth.data.decoded_copies import with_decoded_copies
from synth.data.digest import digest, sha256
from synth.data.garbage import WORK, delete, files_in, unneeded_files
from synth.data.keys import KeySet, hash_keys
from synth.data.lineage import LineageGraph, have_parent_in, id_keys
from synth.data.manifest import list_parts, write_selection
from synth.data.packs import Repacker
from synth.data.parts import add_rows
from synth.data.record import RECORD, Record
from synth.data.rows import Rows
from synth.data.storage import Location
from synth.data.tombstones import KNOWN_BY, are_forgotten, tombstone
from synth.data.versions import all_versions, version_file
from synth.engine.measure import PAGE
from synth.engine.options import replace_inputs
from synth.engine.output import adopt
from synth.engine.stage import Run, Stage

StageType = TypeVar("StageType", bound=Stage)
QUOTED = ("id", "file", "group", "label", "text")
"""What a note may quote of a row."""


def _with_arrays(named: KeySet, ingests: Sequence[Dataset]) -> KeySet:
    """The keys of these ids, and of the rows that hold the same media as an array or as its file."""
    if not any(member.record.is_from_memory for member in ingests):
        return named
    media = [member.rows.subset(~member.rows.is_null("pack")) for member in ingests]
    keys = [
        (id_keys(rows), rows.compute(lambda batch: hash_keys(batch["sha256"]), "sha256")) for rows in media
    ]
    same = with_decoded_copies(KeySet(content[named.contains(ids)] for ids, content in keys), ingests)
    return KeySet([named.keys, *(ids[same.contains(content)] for ids, content in keys)])


@dataclass(frozen=True)
class Erasure:
    """The rows to erase from some datasets."""

    datasets: Sequence[Dataset]
    keys: KeySet
    """Of their ids."""
    tombstones: set[str]

    @classmethod
    def of(cls, datasets: Sequence[Dataset], named: KeySet, known: Collection[str] = ()) -> "Erasure":
        """These rows, those that the known tombstones stand for, their copies, and all descendants."""
        members = lineage_of(datasets)
        ingests = [member for member in members if member.record.kind == "ingest"]
        named, ingested = _with_arrays(named, ingests), [member.stored_rows for member in ingests]
        selected = (member.stored_rows for member in members if member.record.kind == "selector")
        ingested += [rows.subset(rows.is_null("parents")) for rows in selected]  # as a split remembers them
        chosen = (rows.subset(named.contains(id_keys(rows))) for rows in ingested)
        found = {tombstone(row) for rows in chosen for b in rows.batches(KNOWN_BY) for row in b.to_pylist()}
        tombstones = {*known, *found}
        copies = [id_keys(rows.subset(are_forgotten(rows, tombstones))) for rows in ingested]
        graph = LineageGraph(datasets, with_rejected=True)
        keys = graph.descendants(KeySet([named.keys, hash_keys(pa.array(known, pa.string())), *copies]))
        for rows in (member.stored_rows for member in members if member.record.kind == "generator"):
            for batch in rows.subset(named.contains(id_keys(rows))).batches(["id", "parents"]):
                tombstones.update(batch["id"].filter(~have_parent_in(batch, keys)).to_pylist())
        return cls(datasets, keys, tombstones)

    def mask(self, rows: Rows) -> Array:
        return self.keys.contains(id_keys(rows))

    def rows_in(self, dataset: Dataset) -> Rows:
        return dataset.stored_rows.subset(self.mask(dataset.stored_rows))

    def touches(self, dataset: Dataset) -> bool:
        return any(len(self.rows_in(member)) for member in dataset.lineage)

    @cached_property
    def _quotations(self) -> set[str]:
        makers = (member for member in lineage_of(self.datasets) if member.record.kind == "ingest")
        return {
            value for maker in makers for name in QUOTED for value in self.rows_in(maker).unique(name)
        } - {None}

    def scrubbed(self, notes: list[str]) -> list[str]:
        return [note for note in notes if not any(quoted and quoted in note for quoted in self._quotations)]


class _Rewriter:
    """Writes datasets of one folder again, without the erased rows and their bytes."""

    def __init__(self, erasure: Erasure, datasets: Sequence[Dataset]) -> None:
        self._erasure, self._home = erasure, datasets[0].home
        members = [member for member in (*lineage_of(datasets), *datasets) if member.packs]
        self._repacker = Repacker(self._home, map(self._surviving, members))
        self._ancestors: dict[str, Dataset] = {}
        self._holder: Dataset | None = None

    def _surviving(self, dataset: Dataset) -> Rows:
        return dataset.stored_rows.subset(~self._erasure.mask(dataset.stored_rows))

    def ancestor(self, old: Dataset) -> Dataset:
        if old.fingerprint not in self._ancestors:
            record = self.record(old)
            place = self._home / ANCESTORS / record.fingerprint
            if record != old.record:
                record.write(place)
            self._holder = self._holder or Dataset(self._home, record=record)
            self._ancestors[old.fingerprint] = Dataset(place, self._holder, record)
        return self._ancestors[old.fingerprint]

    def record(self, old: Dataset) -> Record:
        """Write the dataset's rows anew if they change, and give the record that lists them."""
        inputs, erased = [*map(self.ancestor, old.inputs)], self._erasure.mask(old.stored_rows)
        text = old.record.model_dump_json(exclude={"former_fingerprints"})
        for before, after in self._ancestors.items():
            text = text.replace(before, after.fingerprint)
        record = Record.model_validate(
            json.loads(text) | {"former_fingerprints": old.record.former_fingerprints}
        )
        record.fingerprint = old.fingerprint
        record.forgotten = sorted({*record.forgotten, *self._erasure.tombstones})
        if erased.any() or record.inputs != old.record.inputs:
            record.fingerprint = digest(old.fingerprint, record.inputs, sha256(erased.tobytes()))
            record.former_fingerprints = [*record.former_fingerprints, old.fingerprint]
            record.notes, record.reports = self._erasure.scrubbed(record.notes), {}
            record.summary = [] if record.kind == "selector" else self._erasure.scrubbed(record.summary)
        elif {*old.packs} <= self._repacker.whole_packs:
            return record
        place = old.path if old.path == self._home else self._home / ANCESTORS / record.fingerprint
        self._write(record, place, old.stored_rows.subset(~erased), inputs)
        return record

    def _write(self, record: Record, place: Location, rows: Rows, inputs: list[Dataset]) -> None:
        fingerprint, rows = record.fingerprint, rows.map(self._repacker.moved)
        if record.kind == "selector":
            write_selection(record, place, rows, [each.rows for each in inputs], record.job)
        else:
            list_parts(record, place, dict(add_rows(place, batch) for batch in rows.batches()), record.job)
        record.fingerprint = fingerprint


def erase(folder: Location, erasure: Erasure) -> None:
    """The folder must be locked. What unfinished runs left in it is deleted too."""
    versions = all_versions(folder)
    rewriter, latest = _Rewriter(erasure, versions), versions[-1]
    records = [rewriter.record(version) for version in versions]
    if records[-1].fingerprint != latest.fingerprint:
        (folder / PAGE).unlink(missing_ok=True)
    for version, record in zip(versions, records, strict=True):
        if record != version.record:
            record.write(folder, RECORD if version is latest else version_file(record.version))
    delete(unneeded_files(all_versions(folder)), latest.path)


@contextmanager
def without_forgotten(stage: StageType, run: Run, tombstones: set[str]) -> Iterator[StageType]:
    """The stage, reading copies of its inputs that lack the rows which were erased from its last version."""
    work = run.folder / WORK / "inputs"

    def erased(inputs: list[Dataset]) -> dict[str, str]:
        erasure = Erasure.of(inputs, KeySet(), tombstones)
        if not (touched := [*filter(erasure.touches, inputs)]):
            return {}
        adopt(work, touched)
        holder = Dataset(work, record=touched[0].record)
        copies = [holder.ancestor(dataset.fingerprint) for dataset in touched]
        rewriter = _Rewriter(erasure, copies)
        return {copy.fingerprint: rewriter.ancestor(copy).fingerprint for copy in copies}

    renamed = run.processes.on_main(lambda: erased(stage.inputs())) if tombstones else {}

    def replaced(dataset: Dataset) -> Dataset:
        new = renamed.get(dataset.fingerprint)
        return Dataset(work, record=dataset.record).ancestor(new) if new else dataset

    try:
        yield replace_inputs(stage, replaced, every=True) if renamed else stage
    finally:
        if renamed and run.processes.is_main:
            delete(files_in(work), run.folder.absolute())
