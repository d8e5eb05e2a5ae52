"""Drawing again for text rows that repeat another, which no batch can tell by itself.

All the parts are written first. Those that hold repeats are then written again under new names, until none
is left. So the result does not depend on which part was rendered when, or by which process.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import pyarrow as pa

from synth.data.columns import Array, among, reject
from synth.data.digest import digest
from synth.data.manifest import hashed_parts
from synth.data.rows import Rows
from synth.data.shards import StoredRows
from synth.data.storage import Location
from synth.engine.executor import Advance, WritePart, write_parts
from synth.engine.rendering import PartRenderer
from synth.engine.stage import Run

REPEAT = "a repeat of another row"


@dataclass(frozen=True)
class _PartWithRepeats:
    name: str
    sha256: str
    repeats: list[str]
    folder: Location

    def take(self, planned: pa.Table) -> tuple[Array, pa.Table]:
        rows = StoredRows(self.folder, {self.name: self.sha256})
        positions = rows.find(planned["id"])
        stored = rows.take(positions[positions >= 0])
        return positions >= 0, reject(stored, among(stored["id"], pa.array(self.repeats)), REPEAT)


def without_repeats(
    run: Run,
    parts: dict[str, slice],
    find: Callable[[Rows], Array],
    renderer: Callable[[], PartRenderer],
    threads: int | None,
) -> dict[str, slice]:
    """The parts that take the place of these, which are written.

    Args:
        run: Where, and with which processes.
        parts: Each part's name and its slots.
        find: Says which of the kept rows are repeats.
        renderer: Called in each process that has parts to write.
        threads: In each process.
    """

    def start(old: dict[str, _PartWithRepeats]) -> WritePart:
        own = renderer()

        def write(part: str, span: slice, advance: Advance) -> None:
            replace(own, earlier=old[part]).write(part, span, advance)

        return write

    while found := run.processes.on_main(partial(_repeats_in, run.folder, [*parts], find)):
        old = {name: _PartWithRepeats(*part, run.folder) for name, part in found.items()}
        spans = {name: parts[part.name] for name, part in old.items()}
        write_parts(run, "repeats", spans, partial(start, old), threads)
        renamed = {part.name: name for name, part in old.items()}
        parts = {renamed.get(name, name): span for name, span in parts.items()}
    return parts


def _repeats_in(
    folder: Location, parts: list[str], find: Callable[[Rows], Array]
) -> dict[str, tuple[str, str, list[str]]]:
    """By its next name, each part that holds repeats: its name, its hash and their ids."""
    hashed, found = hashed_parts(folder, parts), {}
    rows = StoredRows(folder, hashed)
    kept = rows.subset(rows.is_null("rejected"))
    repeats = kept.subset(find(kept))["id"] if len(kept) else ()
    for part, sha256 in hashed.items() if len(repeats) else ():
        ids = StoredRows(folder, {part: sha256})["id"]
        if own := ids.filter(among(ids, repeats)).to_pylist():
            found[digest(part, own)] = part, sha256, own
    return found
