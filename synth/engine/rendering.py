"""The second half of a generator: plan rows rendered in batches that fit, with fresh draws for rejects."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth import progress
from synth.data.columns import Array, among, concatenate, from_rows, to_numpy, with_columns
from synth.data.dataset import Dataset
from synth.data.media import Media
from synth.data.parts import PLACE, PartWriter
from synth.data.storage import Location
from synth.devices import is_out_of_memory, release_cached_memory
from synth.engine.executor import Advance
from synth.engine.planning import Planner
from synth.errors import SynthError

ATTEMPTS = 8


@dataclass(frozen=True)
class Batch:
    """Planned rows, ready to render."""

    rows: pa.Table
    source: Dataset | None
    device: str
    rows_left: int = 0
    """About how many more rows this process will render, for weighing a one-off cost such as compiling."""
    stored: Sequence[bytes] = ()
    """When stored rows are rendered again: what each held."""

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, column: str) -> Array:
        return to_numpy(self.rows[column])

    def parents(self, which: int = 0, names: Sequence[str] | None = None) -> pa.Table:
        """Each row's first parent, or its second, and so on, with all their columns or with some."""
        assert self.source is not None
        return self.source.rows.take(
            self.source.positions(pc.list_element(self.rows["parents"], which)), names
        )

    def parent_media(self, which: int = 0) -> list[bytes]:
        assert self.source is not None
        return self.source.read(self.parents(which, PLACE))


@dataclass(slots=True)
class Rendered:
    """One row's result: media, further columns, a reason to reject it, or several of these."""

    media: Media | None = None
    columns: dict[str, Any] = field(default_factory=dict)
    rejected: str | None = None
    text: str | None = None
    """The row's new text. With no media, the sample is this text."""
    lazy: dict[str, Any] | None = None
    """In place of media that is not stored: the columns that `synth.data.parts.stored_lazily` gives."""


class AlreadyRendered(Protocol):
    def take(self, planned: pa.Table) -> tuple[Array, pa.Table]:
        """Which of these plan rows need no rendering, and those rows as they are to be stored."""


@dataclass
class PartRenderer:
    planner: Planner
    render: Callable[[Batch], Sequence[Rendered]]
    folder: Location
    device: str
    batch_size: int
    rows_left: int
    earlier: AlreadyRendered | None
    forgotten: pa.Array
    """The ids of erased rows. They are not made again, and nothing is drawn in their place."""

    def write(self, part: str, span: slice, advance: Advance) -> None:
        pending = np.arange(span.start, span.stop)
        rendered: list[tuple[Array, pa.Table]] = []
        reused: list[tuple[Array, pa.Table]] = []
        with PartWriter(self.folder, part) as writer:
            for attempt in range(ATTEMPTS):
                rows, is_last = self.planner.rows(pending, attempt), attempt == ATTEMPTS - 1
                places, wanted = pending * ATTEMPTS + attempt, ~among(rows["id"], self.forgotten)
                done = []
                if self.earlier:
                    found, stored = self.earlier.take(rows)
                    done.append((places[found & wanted], stored.filter(wanted[found])))
                    reused, wanted = reused + done, wanted & ~found
                    advance(len(stored) if is_last else stored["rejected"].null_count)
                done.append((places[wanted], self._rendered(rows.filter(wanted), writer, advance, is_last)))
                rendered.append(done[-1])
                rejected = [own[to_numpy(table["rejected"].is_valid())] for own, table in done]
                if not len(pending := np.sort(np.concatenate(rejected)) // ATTEMPTS):
                    break
            order = np.argsort(np.concatenate([places for places, _ in rendered + reused]))
            writer.finish(concatenate(rows for _, rows in rendered), order, [rows for _, rows in reused])

    def _rendered(self, rows: pa.Table, writer: PartWriter, advance: Advance, is_last: bool) -> pa.Table:
        outcomes, texts, reasons = [], [], []
        for results in self._batches(rows):
            for result in results:
                writer.add(result.media or result.lazy or result.text)
                outcomes.append(result.columns)
                texts.append(result.text)
                reasons.append(result.rejected)
            advance(len([result for result in results if not result.rejected or is_last]))
        rows = _with_outcomes(rows, outcomes)
        new_texts = pc.coalesce(pa.array(texts, pa.string()), rows["text"])
        return with_columns(rows, {"text": new_texts, "rejected": reasons})

    def _batches(self, rows: pa.Table) -> Iterator[Sequence[Rendered]]:
        """Running out of memory halves the batch, for the rest of the run."""
        while len(rows):
            batch = Batch(rows.slice(0, self.batch_size), self.planner.source, self.device, self.rows_left)
            try:
                results = self.render(batch)
            except Exception as error:
                if not is_out_of_memory(error):
                    raise
                if len(batch) == 1:
                    raise SynthError(f"One sample does not fit in the memory of {self.device}.") from error
                self.batch_size = len(batch) // 2
                progress.say(f"Out of memory. Continuing with batches of {self.batch_size}.")
            else:
                rows, self.rows_left = rows.slice(len(batch)), self.rows_left - len(batch)
                yield results
                continue
            release_cached_memory()  # only now has the error let go of the batch's tensors


def _with_outcomes(rows: pa.Table, outcomes: list[dict[str, Any]]) -> pa.Table:
    """A row keeps its planned value in a column that only other rows' outcomes set."""
    columns = from_rows(outcomes)
    for name in {*columns} & {*rows.column_names}:
        if not all(name in outcome for outcome in outcomes):
            planned = rows[name].to_pylist()
            columns[name] = [outcome.get(name, old) for outcome, old in zip(outcomes, planned, strict=True)]
    return with_columns(rows, columns)
