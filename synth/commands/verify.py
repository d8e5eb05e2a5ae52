"""Checking that a dataset is what its record says, and that it can be made again."""

from collections import Counter
from collections.abc import Callable
from typing import Annotated, Any

import numpy as np
import pyarrow.compute as pc
from pydantic import Field, NonNegativeInt

from synth import progress
from synth.data.columns import equals
from synth.data.dataset import Dataset
from synth.data.lineage import makers
from synth.data.parts import PLACE, verify_media
from synth.engine.draws import random_keys
from synth.engine.generator import CannotReplay, Generator
from synth.engine.measure import Measure
from synth.engine.options import Input, Role
from synth.engine.replay import generator_of, render_again
from synth.errors import SynthError
from synth.report.schema import Report

ROWS_AT_ONCE = 16


class Verify(Measure):
    """Check a dataset's hashes, and regenerate some of its samples to check that they are reproducible."""

    name = "verify"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset to check."""
    sample: NonNegativeInt = 16
    """The number of rows to regenerate for each generator in the dataset's lineage."""

    def measure(self, device: str) -> Report:
        total = sum(len(maker) for maker in makers(self.source))
        with progress.bar("hashes", total) as advance:
            problems = [problem for member in self.source.lineage for problem in _damage(member, advance)]
        notes = [f"{total:,} samples, ancestors included, match their hashes."]
        matches: Counter[str] = Counter()
        differences: dict[str, float] = {}
        for maker in makers(self.source) if self.sample and not problems else ():
            if maker.record.kind != "generator" or not len(maker):
                continue
            stage = maker.record.stage
            try:
                generator = generator_of(maker)
                replayed = self._render(generator, maker, device)
            except CannotReplay as error:
                notes.append(f"{stage}: not rendered again. {error}")
                continue
            found = Counter(match for _, match, _ in replayed)
            matches += found
            differences[stage] = max(differences.get(stage, 0), *(difference for *_, difference in replayed))
            problems += [
                f"{stage} does not reproduce sample {id_}."
                for id_, match, _ in replayed
                if match == "different"
            ]
            if maker.record.is_lazy:
                notes.append(f"{stage}: {len(replayed)} rendered. It stores no media to compare them with.")
                continue
            counts = ", ".join(f"{count} {match}" for match, count in found.items())
            notes.append(f"{stage}: {counts}; {generator.difference_name} at most {differences[stage]:.2g}.")
        data: dict[str, Any] = {"ok": not problems, "hashed": total, "rendered": matches.total(), **matches}
        data |= {"differences": differences, "problems": problems}
        title = f"{self.source.path}{self.source.suffix} {'FAILED verification' if problems else 'is intact'}"
        return Report(title=title, data=data, notes=problems + notes[bool(problems) :], ok=not problems)

    def _render(self, generator: Generator, maker: Dataset, device: str) -> list[tuple[str, str, float]]:
        """Each row's id, match and difference. Rows that the dataset itself holds are chosen first."""
        held = maker.rows.compute(lambda batch: self.source.rows.find(batch["id"]) >= 0, "id")
        order = random_keys(maker.rows, f"verify/{self.seed}") - held
        rows, replayed = maker.rows.take(np.argsort(order)[: self.sample]), []
        size = min(ROWS_AT_ONCE, self.batch_size or generator.rows_in_batch(device))
        with progress.bar(generator.name, len(rows)) as advance:
            for start in range(0, len(rows), size):
                replayed += [
                    (each.stored["id"], each.match, each.difference)
                    for each in render_again(generator, maker, rows.slice(start, size), device)
                ]
                advance(len(replayed) - start)
        return replayed


def _damage(dataset: Dataset, advance: Callable[[int], None]) -> list[str]:
    """Reading rows and media checks their hashes."""
    problems: dict[str, None] = {}
    try:
        rows = dataset.stored_rows
    except SynthError as error:
        return [str(error)]
    for batch in rows.batches([*PLACE, "rejected"]) if dataset.record.kind != "selector" else ():
        packed = batch.filter(batch["pack"].is_valid())
        for pack in pc.unique(packed["pack"]).to_pylist():
            try:
                verify_media(dataset.home, packed.filter(equals(packed["pack"], pack)))
            except SynthError as error:
                problems[str(error)] = None
        advance(batch["rejected"].null_count)
    return list(problems)
