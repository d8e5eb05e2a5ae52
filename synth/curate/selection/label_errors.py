"""Flagging labels that are probably wrong, and rows that are unlike the rest."""

from collections import Counter
from typing import Annotated

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.curate.overlay import overlay
from synth.curate.selection.columns import (
    ERROR_SCORE,
    OUTLIER_SCORE,
    SUGGESTED,
    SUSPECT,
    difficulty_of,
)
from synth.curate.selection.pool import PoolStage
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.data.storage import Location
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError, some
from synth.measure.exhibits import exhibit
from synth.report.schema import Gallery, Report, Table

SHOWN, CONFUSIONS = 24, 10


class LabelErrors(PoolStage, Selector):
    """Rank labels by how likely they are wrong, suggest better ones, and score outliers."""

    name = "label-errors"
    libraries = ("scikit-learn",)
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset. The probe is fitted on training rows only, and then scores held-out rows too."""

    def select(self) -> Selection:
        from synth.curate.selection.confident_learning import FEWEST_UNITS, find_label_issues
        from synth.curate.selection.graph import outlier_scores

        rows = self.source.rows
        if len(labels := {*rows.unique("label")} - {None}) < 2:
            raise SynthError(
                f"{self.source.name} needs labels of two classes or more, and has {some(labels)}."
            )
        pool = self.pool(self.source, rows, current().device(self.device))
        issues = find_label_issues(pool)
        scored = np.flatnonzero(~np.isnan(issues.scores))
        if not len(scored):
            raise SynthError(
                f"Scoring labels needs at least two classes with {FEWEST_UNITS} distinct training rows each."
            )
        suggestions = pa.array(issues.suggested, mask=issues.suggested == pool.classes)
        columns = {
            ERROR_SCORE: issues.scores[scored],
            SUSPECT: issues.suspects[scored],
            SUGGESTED: pa.array(pool.labels).take(suggestions.take(scored)),
            **difficulty_of(self.source, issues.scores[scored]),
        }
        outliers = outlier_scores(pool)
        rows = overlay(rows, scored, columns).with_columns({OUTLIER_SCORE: outliers})
        unjudged = [
            pool.labels[number] for number in np.setdiff1d(range(len(pool.labels)), pool.classes[scored])
        ]
        summary = [f"Too few training rows to judge the labels of: {some(unjudged)}."] if unjudged else []
        suspects = np.flatnonzero(issues.suspects)
        suspects = suspects[np.argsort(-issues.scores[suspects], kind="stable")]
        report = _report(self.source, rows, len(scored), suspects, np.argsort(-outliers, kind="stable"))
        return Selection(rows, summary=summary, models=pool.models, report=report)

    def advice(self, out: Location) -> list[str]:
        return [
            f"Look at {out / 'report.html'}, and check the suspect labels in the Review view of `synth ui`."
        ]


def _report(dataset: Dataset, rows: Rows, judged: int, suspects: Array, outliers: Array) -> Report:
    """`suspects` and `outliers` are positions, the worst first."""
    pairs: Counter[tuple[str, str]] = Counter()
    for batch in rows.subset(suspects).batches(["label", SUGGESTED]):
        pairs.update(zip(*batch.to_pydict().values(), strict=True))
    confusions = [
        {"label": a, "suggested": b, "rows": count} for (a, b), count in pairs.most_common(CONFUSIONS)
    ]
    lines = [[str(cell) for cell in confusion.values()] for confusion in confusions]
    galleries = {
        "Most suspect": [
            exhibit(sample, f"{sample['label']} → {sample[SUGGESTED]}")
            for sample in dataset.samples(rows.take(suspects[:SHOWN]))
        ],
        "Outliers": [
            exhibit(sample, f"{sample[OUTLIER_SCORE]:.2f}")
            for sample in dataset.samples(rows.take(outliers[: SHOWN // 2]))
        ],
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
