"""Finding the generated samples that copy real ones."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.curate.duplicates.candidates import COLUMNS, kind_of_rows
from synth.curate.duplicates.comparing import MEASURES, THRESHOLDS, CopyFinder, with_matches
from synth.curate.duplicates.copy_rule import REASONS, CopyRule
from synth.curate.duplicates.galleries import SHOWN, gallery, histogram
from synth.curate.duplicates.relatives import Relatives
from synth.curate.overlay import overlay
from synth.data.columns import Array, among, concatenate, equals, with_columns
from synth.data.dataset import Dataset, Sample
from synth.data.lineage import id_keys, makers
from synth.data.numbering import number_keys
from synth.data.rows import Rows
from synth.engine.options import Input, Role
from synth.engine.selector import Selection
from synth.errors import SynthError
from synth.measure.held_out import as_generated
from synth.report.schema import Gallery, Report

if TYPE_CHECKING:
    from synth.search.pairs import Pairs

UNCHANGED = 0.999
DESCENDANT = "descends from a copy of a real sample"


class Regurgitation(CopyFinder):
    """Find each generated sample's nearest real sample, report the rate of copies, and drop them."""

    name = "regurgitation"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The generated rows to check. Real and augmented rows among them are not checked."""
    real: Input | None = None
    """The data that the generator was trained on. By default, the real rows in the source and its lineage.
    Held-out rows are included, since a copy of one is a leak."""
    method: Literal["auto", "hash", "embedding"] = "auto"
    """auto: compare pixels, waveforms or words. hash: the same, but without a model to find candidate images.
    embedding: compare cosine similarity. auto switches to embedding if you give precomputed embeddings, or an
    --embedder for text or audio."""
    threshold: float | None = Field(None, gt=0, le=1)
    """The minimum similarity for a copy. By default 0.9 for images, and otherwise as in `synth dedup`."""
    parent_threshold: float | None = Field(None, gt=0, le=1)
    """The similarity from which a sample counts as unchanged from its own parent. By default 0.9 for images,
    measured in the patch that changed most, and otherwise 0.999."""

    def select(self) -> Selection:
        from synth.curate.duplicates.nearest_real import NearestReal

        rows, notes = (self.source.rows, []) if self.real is None else as_generated(self.source)
        judged = np.flatnonzero(rows.equals("origin", "synthetic"))
        if not len(judged):
            hint = (
                "If another tool made them, pass the folder of its files, and give its training data with "
                "--real."
            )
            raise SynthError(f"{self.source.name} has no synthetic rows. {hint}")
        made, relatives = rows.subset(judged), Relatives(self.source)
        kind = kind_of_rows(made)
        real, method = self._real(kind), "embedding" if self.is_semantic(self.method, kind) else self.method
        self.check_comparable(kind, [made, real[1]], method)
        ancestors = _ancestors(relatives, judged, real[1])
        pairs, scores = NearestReal(self, (self.source, made), real, kind, method)(ancestors)
        rule, held_out = self._rule(kind, method), ~real[1].equals("split", "train")
        copies, reasons = rule(pairs, scores, np.isin(pairs.keys, ancestors.keys), held_out[pairs.earlier])
        nearest = replace(pairs, similarity=scores[:, 0]).closest(1)
        rows = _marked(rows, relatives, judged, real[1], nearest, copies, reasons)

        measure = "cosine" if method == "embedding" else MEASURES[kind]
        counts = rows.subset(~rows.is_null("rejected")).count_by("rejected")
        report = self._report(made, real, nearest, copies, {c["rejected"]: c["count"] for c in counts})
        report.data |= {"measure": measure, "threshold": rule.threshold}
        report.notes.insert(0, f"A copy has a {measure} of {rule.threshold:g} or more.")
        models = self.models(kind, method == "embedding" or (method, kind) == ("auto", "image"))
        return Selection(rows, notes, models=models, report=report)

    def _rule(self, kind: str, method: str) -> CopyRule:
        usual = CopyRule(self.default_cosine(kind) if method == "embedding" else THRESHOLDS[kind], UNCHANGED)
        usual = CopyRule() if kind == "image" and method != "embedding" else usual
        return CopyRule(self.threshold or usual.threshold, self.parent_threshold or usual.parent_threshold)

    def _real(self, kind: str) -> tuple[Dataset, Rows]:
        """A row of the lineage is taken as the last stage left it, so with its present split and origin."""
        home = self.source if self.real is None else self.real
        behind = self.source.lineage[::-1] if self.real is None and not self.embeddings else [home]
        tables = [
            each.stored_rows if len(behind) > 1 and each.record.kind == "selector" else each.rows
            for each in behind
        ]
        rows = Rows.stack(table.select([*COLUMNS, *self.vector_columns]) for table in tables)
        rows = rows.subset(number_keys(id_keys(rows))[1]) if len(rows) else rows
        of_kind = rows.compute(lambda batch: equals(batch["media"].fill_null("text"), kind), "media")
        rows = rows.subset(rows.equals("origin", "real") & of_kind)
        if not len(rows):
            raise SynthError(f"{home.name} has no real {kind} rows. Give the training data with --real.")
        return home, rows

    def _report(
        self,
        made: Rows,
        real: tuple[Dataset, Rows],
        nearest: "Pairs",
        copies: "Pairs",
        reasons: dict[str, int],
    ) -> Report:
        def original(row: int) -> Sample:
            return real[0].samples(real[1].slice(row, 1))[0]

        def shown(title: str, pairs: "Pairs") -> list[Gallery]:
            pairs = pairs[np.argsort(-pairs.similarity, kind="stable")[:SHOWN]]
            samples = self.source.samples(made.take(pairs.later))
            return gallery(
                title, zip(samples, map(original, pairs.earlier), pairs.similarity, strict=True), "real"
            )

        earlier = self._rejected_by_generators()
        known = earlier.filter(real[1].find(earlier["duplicate_of"]) >= 0)
        known = known.sort_by([("similarity", "descending")])[:SHOWN]
        matches = map(original, real[1].find(known["duplicate_of"]))
        rate = len(copies) / len(made)
        data = {"generated": len(made), "real": len(real[1]), "copies": len(copies), "rate": rate}
        notes = [f"The generator had already rejected {len(earlier):,} copies."] * bool(len(earlier))
        notes.append(f"{len(copies):,} of {len(made):,} generated samples ({rate:.1%}) copy a real one.")
        return Report(
            title="Regurgitation",
            data=data | {"reasons": reasons, "rejected_by_generator": len(earlier)},
            notes=notes,
            charts=histogram("Each sample's nearest real sample", nearest.similarity),
            galleries=[
                *shown("The closest copies, beside their originals", copies),
                *gallery(
                    "Copies that the generator rejected",
                    zip(self.source.samples(known), matches, known["similarity"].to_pylist(), strict=True),
                    "real",
                ),
                *shown(
                    "The closest samples that are not copies", nearest[~np.isin(nearest.later, copies.later)]
                ),
            ],
        )

    def _rejected_by_generators(self) -> pa.Table:
        columns = {"duplicate_of": pa.array([], pa.string()), "similarity": pa.array([], pa.float64())}
        tables = [with_columns(self.source.rows.slice(0, 0, COLUMNS), columns)]
        for maker in makers(self.source):
            rows = maker.stored_rows
            copies = rows.compute(lambda batch: among(batch["rejected"], pa.array(REASONS)), "rejected")
            if copies.any():
                tables.append(rows.subset(copies).load([*COLUMNS, *columns]))
        return concatenate(tables)


def _ancestors(relatives: Relatives, judged: Array, real: Rows) -> "Pairs":
    """Pairs positions in `judged` with the positions of their ancestors in `real`."""
    from synth.search.pairs import Pairs

    rows, members = np.hstack([*relatives.ancestors(judged)])
    ancestors = relatives.members.compute(lambda batch: real.find(batch["id"]), "id")[members]
    pairs = Pairs(rows, ancestors, np.zeros(len(rows)))
    return Pairs.joined([pairs[(ancestors >= 0) & (members != judged[rows])]])


def _marked(
    rows: Rows,
    relatives: Relatives,
    judged: Array,
    real: Rows,
    nearest: "Pairs",
    copies: "Pairs",
    reasons: list[str],
) -> Rows:
    """The rows with their nearest real rows, and with the copies and their descendants rejected."""
    columns = {
        "nearest_real": real.take(nearest.earlier, ["id"])["id"],
        "nearest_similarity": pa.array(nearest.similarity, pa.float64()),
    }
    rows, copied = overlay(rows, judged[nearest.later], columns), judged[copies.later]
    children, which = relatives.first_ancestors(copied)
    others = (children < len(rows)) & ~np.isin(children, copied)
    causes = copies[np.r_[np.arange(len(copies)), which[others]]]
    why = pa.array([*reasons, *[DESCENDANT] * others.sum()], pa.string())
    ids = real.take(causes.earlier, ["id"])["id"]
    return with_matches(rows, np.r_[copied, children[others]], why, ids, causes.similarity)
