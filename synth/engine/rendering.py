"""Rendering one part: batches that fit in memory, and fresh draws for the rows that are rejected."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from synth import progress
from synth.data.columns import concatenate, from_rows, with_columns
from synth.data.parts import PartWriter
from synth.engine.blanks import render_checked
from synth.engine.generator import Batch, Rendered
from synth.engine.planning import Planner
from synth.engine.runner import Advance
from synth.errors import SynthError

ATTEMPTS = 8


@dataclass
class PartRenderer:
    planner: Planner
    folder: Path
    device: str
    batch_size: int
    rows_left: int

    def write(self, part: str, span: slice, advance: Advance) -> None:
        pending, tried, tables = np.arange(span.start, span.stop), [], []
        with PartWriter(self.folder, part) as writer:
            for attempt in range(ATTEMPTS):
                rows, outcomes = self.planner.rows(pending, attempt), []
                for results in self._batches(rows):
                    for result in results:
                        writer.add(result.media or result.text)
                        text = {} if result.text is None else {"text": result.text}
                        outcomes.append(result.columns | text | {"rejected": result.rejected})
                    advance(sum(not result.rejected or attempt == ATTEMPTS - 1 for result in results))
                tables.append(_with_outcomes(rows, outcomes))
                tried.append(pending)
                pending = pending[[outcome["rejected"] is not None for outcome in outcomes]]
                if not len(pending):
                    break
            writer.finish(concatenate(tables), np.argsort(np.concatenate(tried), kind="stable"))

    def _batches(self, rows: pa.Table) -> Iterator[Sequence[Rendered]]:
        """Running out of memory halves the batch, for the rest of the run."""
        while len(rows):
            batch = Batch(rows.slice(0, self.batch_size), self.planner.source, self.device, self.rows_left)
            try:
                results = render_checked(self.planner.generator, batch)
            except (MemoryError, RuntimeError) as error:
                if not _is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise SynthError(f"One sample does not fit in the memory of {self.device}.") from error
                self.batch_size = len(batch) // 2
                progress.say(f"Out of memory. Going on with batches of {self.batch_size}.")
                continue
            rows, self.rows_left = rows.slice(len(batch)), self.rows_left - len(batch)
            yield results


def _is_out_of_memory(error: Exception) -> bool:
    return isinstance(error, MemoryError) or any(
        words in str(error) for words in ("out of memory", "can't allocate memory")
    )


def _with_outcomes(rows: pa.Table, outcomes: list[dict[str, Any]]) -> pa.Table:
    """A row keeps its planned value in a column that only other rows' outcomes set."""
    columns = from_rows(outcomes)
    for name in {*columns} & {*rows.column_names}:
        if not all(name in outcome for outcome in outcomes):
            planned = rows[name].to_pylist()
            columns[name] = [outcome.get(name, old) for outcome, old in zip(outcomes, planned, strict=True)]
    return with_columns(rows, columns)
