"""The bias that a filter added: how it shifted words and labels."""

import os
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from typing import Annotated, Any

import numpy as np
from pydantic import PlainSerializer, PlainValidator, PositiveInt, SerializationInfo, ValidationInfo

from synth.data.columns import to_numpy
from synth.data.dataset import Dataset
from synth.data.digest import file_sha256
from synth.data.rows import Rows
from synth.engine.measure import Measure
from synth.engine.options import COMMAS, Role, open_dataset, pin, scope_of
from synth.errors import SynthError
from synth.formats.tables import TABLE_SUFFIXES
from synth.formats.text_rows import read_texts
from synth.measure.audit_report import audit_report
from synth.measure.audit_shifts import Shifts, TermCounts
from synth.measure.weights import effective_size
from synth.measure.words import ORIGINAL_TEXT
from synth.parallel import thread_map
from synth.report.schema import Report

PEOPLE = ["woman", "man", "women", "men", "girl", "boy", "child", "person", "people"]
USUAL_MIN_COUNT, BATCHES_AT_ONCE = 20, 4


def _table_or_dataset(reference: Any, info: ValidationInfo) -> Any:
    """A table is left unopened: if it is text alone, reading it is far quicker than ingesting it."""
    if isinstance(reference, Dataset):
        return reference
    scope = scope_of(info)
    is_table = isinstance(reference, str | os.PathLike) and Path(reference).suffix.lower() in TABLE_SUFFIXES
    return path if is_table and (path := scope.locate(reference)).is_file() else scope.open(reference)


def _pin(source: Dataset | Path, info: SerializationInfo) -> dict[str, str]:
    return pin(source, info) if isinstance(source, Dataset) else {"table": file_sha256(source)}


Source = Annotated[Dataset | Path, PlainValidator(_table_or_dataset), PlainSerializer(_pin)]


@dataclass(frozen=True)
class AuditedRows:
    name: str
    rows: Rows

    @classmethod
    def of(cls, source: Dataset | Path) -> "AuditedRows":
        name = source.name if isinstance(source, Dataset) else str(source)
        table = read_texts(source) if isinstance(source, Path) else None
        rows = open_dataset(source).rows if table is None else Rows.of(table)
        if not (training := rows.equals("split", "train")).any():
            raise SynthError(f"{name} has no training rows to audit.")
        return cls(name, rows.subset(training))

    def has(self, column: str) -> bool:
        batches = self.rows.batches([column]) if column in self.rows.column_names else ()
        return any(batch[column].null_count < len(batch) for batch in batches)


class Audit(Measure):
    """Show how a filter shifted the training rows' words and labels, with and without their weights."""

    name = "audit"
    uses_device = False

    before: Annotated[Source, Role.POSITIONAL]
    """The unfiltered rows."""
    after: Annotated[Source, Role.POSITIONAL]
    """The filtered rows, reweighted or not."""
    keywords: Annotated[list[str], COMMAS] = []
    """Words or phrases whose frequency to compare. By default, common words for people."""
    top: PositiveInt = 15
    """How many words to list, of those whose frequency changed most."""
    min_count: PositiveInt | None = None
    """List only words that occur in at least this many unfiltered texts. By default 20, or fewer in a small
    dataset."""
    rewritten: bool = False
    """Compare the captions as the filter rewrote them. By default the original captions are used, which shows
    only the effect of dropping rows."""

    def measure(self, device: str) -> Report:
        sides = before, after = AuditedRows.of(self.before), AuditedRows.of(self.after)
        weights = [to_numpy(side.rows["weight"]) for side in sides]
        weighted = any(np.ptp(each) > 0 for each in weights)
        data: dict[str, Any] = {"rows": {"before": len(before.rows), "after": len(after.rows)}}
        data |= {"has_weights": weighted, "effective_size": effective_size(weights[1])}
        data |= {"keywords": {}, "labels": {}, "words": {}, "words_weighted": {}}
        notes = []
        if before.has("label"):
            tallies = (TermCounts.of_labels(s.rows, w) for s, w in zip(sides, weights, strict=True))
            data["labels"] = Shifts(*tallies).listed()
        if before.has("text") and after.has("text"):
            original = after.has(ORIGINAL_TEXT) and not before.has(ORIGINAL_TEXT) and not self.rewritten
            data |= self._of_words(before.rows, after.rows, ORIGINAL_TEXT if original else "text", weighted)
            notes += ["Captions are read as they were before rewriting; see --rewritten."] * original
        elif self.keywords or not data["labels"]:
            wanted = "text" if self.keywords else "text or labels"
            raise SynthError(f"{(after if before.has('text') else before).name} has no {wanted} to audit.")
        if len(after.rows) > len(before.rows):
            notes.append(f"{after.name} has more rows than {before.name}. The unfiltered set goes first.")
        return audit_report(f"{before.name} to {after.name}", data, notes)

    def _count_words(self, rows: Rows, column: str) -> tuple[TermCounts, TermCounts]:
        """The keywords' counts and those of all words, summed over batches."""
        keywords = [*dict.fromkeys(self.keywords or PEOPLE)]
        counted = thread_map(
            lambda batch: TermCounts.of_texts(batch[column], to_numpy(batch["weight"]), keywords),
            rows.batches([column, "weight"], BATCHES_AT_ONCE * rows.batch_rows),
            self.workers,
        )
        return reduce(lambda total, more: (total[0] + more[0], total[1] + more[1]), counted)

    def _of_words(self, before: Rows, after: Rows, column: str, weighted: bool) -> dict[str, Any]:
        counted = self._count_words(before, "text"), self._count_words(after, column)
        asked, words = (Shifts(*pair) for pair in zip(*counted, strict=True))
        least = self.min_count or int(np.clip(len(before) // 50, 3, USUAL_MIN_COUNT))
        return {
            "keywords": asked.listed(None if self.keywords else np.flatnonzero(asked.count_before)),
            "words": words.listed(words.moved_most(self.top, least)),
            "words_weighted": words.listed(words.moved_most(self.top, least, True)) if weighted else {},
        }
