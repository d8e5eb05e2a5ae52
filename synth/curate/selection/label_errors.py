"""Flagging labels that are probably wrong, and rows that are unlike the rest."""

from collections import Counter
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.curate.selection.columns import (
    ERROR_SCORE,
    OUTLIER_SCORE,
    SUGGESTED,
    SUSPECT,
    difficulty_of,
    marked,
)
from synth.curate.selection.judging import Judging
from synth.data.columns import equals
from synth.data.dataset import Dataset
from synth.data.storage import Location
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.exhibits import exhibit
from synth.report.schema import Gallery, Report, Table

SHOWN, CONFUSIONS = 24, 10


class LabelErrors(Judging, Selector):
    """Rank labels by how likely they are wrong, suggest better ones, and score outliers."""

    name = "label-errors"
    libraries = ("scikit-learn",)
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset. Held-out rows are judged too, by what the training rows teach."""

    def select(self) -> Selection:
        from synth.curate.selection.graph import outlier_scores
        from synth.curate.selection.suspects import FEWEST_UNITS, judged

        rows = self.source.table
        if len(labels := rows["label"].drop_null().unique()) < 2:
            raise SynthError(
                f"{self.source.name} needs labels of two classes or more, and has {some(labels)}."
            )
        pool = self.pool(self.source, rows, current().device(self.device))
        verdict = judged(pool)
        scored = np.flatnonzero(~np.isnan(verdict.scores))
        if not len(scored):
            raise SynthError(
                f"Judging labels takes two classes with {FEWEST_UNITS} distinct training rows each."
            )
        suggestions = pa.array(verdict.suggested, mask=verdict.suggested == pool.classes)
        columns = {
            ERROR_SCORE: verdict.scores[scored],
            SUSPECT: verdict.suspects[scored],
            SUGGESTED: pa.array(pool.labels).take(suggestions.take(scored)),
            **difficulty_of(self.source, verdict.scores[scored]),
        }
        rows = marked(
            marked(rows, scored, columns), np.arange(len(rows)), {OUTLIER_SCORE: outlier_scores(pool)}
        )
        unjudged = sorted({*pool.labels} - {*rows["label"].take(scored).unique().to_pylist()})
        summary = [f"Too few training rows to judge the labels of: {some(unjudged)}."] if unjudged else []
        return Selection(rows, summary=summary, models=pool.models, report=_report(self.source, rows))

    def advice(self, out: Location) -> list[str]:
        return [f"Look at {out / 'report.html'}, and settle the suspects in the Review view of `synth ui`."]


def _report(dataset: Dataset, rows: pa.Table) -> Report:
    suspects = rows.filter(equals(rows[SUSPECT], True)).sort_by([(ERROR_SCORE, "descending")])
    judged = len(rows) - rows[ERROR_SCORE].null_count
    pairs = Counter(zip(suspects["label"].to_pylist(), suspects[SUGGESTED].to_pylist(), strict=True))
    confusions = [
        {"label": a, "suggested": b, "rows": count} for (a, b), count in pairs.most_common(CONFUSIONS)
    ]
    lines = [[str(cell) for cell in confusion.values()] for confusion in confusions]
    outliers = rows.take(np.argsort(-rows[OUTLIER_SCORE].to_numpy(), kind="stable")[: SHOWN // 2])
    galleries = {
        "Most suspect": [
            exhibit(sample, f"{sample['label']} → {sample[SUGGESTED]}")
            for sample in dataset.samples(suspects[:SHOWN])
        ],
        "Outliers": [exhibit(sample, f"{sample[OUTLIER_SCORE]:.2f}") for sample in dataset.samples(outliers)],
    }
    return Report(
        title="Suspect labels",
        data={"judged": judged, "suspects": len(suspects), "confusions": confusions},
        tables=[Table(title="Commonest confusions", headings=["label", "suggested", "rows"], rows=lines)]
        if lines
        else [],
        galleries=[Gallery(title=title, exhibits=shown) for title, shown in galleries.items() if shown],
        notes=[f"{len(suspects):,} of {judged:,} labels are suspect. No row was changed or dropped."],
    )
