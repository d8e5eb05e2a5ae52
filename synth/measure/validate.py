"""Whether generated rows help a model that is tested on real ones."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from synth.data.columns import Array
from synth.data.labels import with_one_spelling
from synth.data.rows import Rows
from synth.engine.options import COMMAS, Input, Role
from synth.errors import SynthError
from synth.measure.grouping import describe_groups
from synth.measure.held_out import rows_to_test
from synth.measure.scores import Predictions
from synth.measure.slices import slices
from synth.measure.trial import Trial, training_rows
from synth.measure.validate_report import SMALLEST_SLICE, Arms, charts, tables, verdict
from synth.report.schema import Report

FINE_TUNING = 0.3


class Validate(Trial):
    """Train small models with and without the generated rows, and test them on real ones."""

    name = "validate"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset whose training rows are judged."""
    test: Input | None = None
    """Real rows to test on: this dataset's held-out rows if it has some, else all. By default, the
    source's own test split."""
    by: Annotated[list[str], COMMAS] = []
    """Columns of the test rows to give accuracy by, beside the label: group, say, or one of your own."""
    pretrain: bool = False
    """Also pretrain on the generated rows, and spend the last 30% of the steps on real ones."""
    coral: bool = False
    """Also train on both with CORAL, which aligns the features of generated rows with real ones."""

    def measure(self, device: str) -> Report:
        training, (holder, test) = training_rows(self.source.rows), rows_to_test(self.source, self.test)
        if not len(training):
            raise SynthError(f"{self.source.name} has no training rows.")
        (training, test), notes = with_one_spelling([training, test])
        slices_by_column = {column: slices(test, column) for column in ("label", *self.by)}
        plans = self._plans(training)
        experiment = self.experiment([(self.source, training), (holder, test)], device)
        from synth.training.supervised import TrainingPlan

        tested = len(training) + np.arange(len(test))
        training_plans = {
            key: TrainingPlan(phases, coral=key == "coral") for key, (_, phases) in plans.items()
        }
        [predictions] = experiment.run(training_plans, [tested], self.steps)
        baseline = next((key for key in ("real_augmented", "real") if key in plans), None)
        arms: Arms = {}
        for key, (title, _) in plans.items():
            arms[key] = {
                "title": title,
                "rows": len(training_plans[key].rows),
                **_scores(predictions[key], slices_by_column),
            }
            if baseline and key != baseline:
                arms[key]["gain"] = predictions[key].gain_over(predictions[baseline])
        outcome, sentence = verdict(arms, baseline)
        data: dict[str, Any] = {
            "verdict": outcome,
            "baseline": baseline,
            "arms": arms,
            "test_rows": len(test),
            "grouping": describe_groups(experiment.rows, self.inputs()),
            **experiment.summary(),
        }
        title = f"Accuracy on {len(test):,} real test rows ({experiment.setting()})"
        notes += [*experiment.caveats(tested), data["grouping"], sentence]
        return Report(title=title, data=data, tables=tables(arms), notes=notes, charts=charts(arms))

    def _plans(self, rows: Rows) -> dict[str, tuple[str, list[tuple[Array, float]]]]:
        """Each arm's title, and its phases of training."""
        real, augmented, synthetic = (rows.equals("origin", o) for o in ("real", "augmented", "synthetic"))
        masks = {"real": ("real only", real)}
        if augmented.any() and synthetic.any():
            masks["real_augmented"] = ("real + augmented" if real.any() else "augmented only", ~synthetic)
        masks["synthetic"] = (
            ("synthetic only", synthetic) if synthetic.any() else ("augmented only", augmented)
        )
        if not masks["synthetic"][1].all() and not real.all():
            masks["both"] = ("both", np.ones(len(rows), bool))
        plans = {
            key: (title, [(np.flatnonzero(mask), 1.0)]) for key, (title, mask) in masks.items() if mask.any()
        }
        if (self.pretrain or self.coral) and (real.all() or not real.any()):
            raise SynthError("--pretrain and --coral need both real and generated training rows.")
        if self.pretrain:
            phases = [(np.flatnonzero(~real), 1 - FINE_TUNING), (np.flatnonzero(real), FINE_TUNING)]
            plans["pretrain"] = ("pretrain, fine-tune", phases)
        if self.coral:
            plans["coral"] = ("both, with CORAL", plans["both"][1])
        return plans


def _scores(predictions: Predictions, slices_by_column: dict[str, dict[str, Array]]) -> dict[str, Any]:
    by_slice = {
        column: {value: predictions.accuracy(rows) | {"rows": len(rows)} for value, rows in members.items()}
        for column, members in slices_by_column.items()
    }
    listed: list[dict[str, Any]] = [
        {"column": c, "slice": v, **score} for c, scores in by_slice.items() for v, score in scores.items()
    ]
    return {
        "accuracy": predictions.accuracy(),
        "by_seed": predictions.hits.mean(1).tolist(),
        "slices": by_slice,
        "worst_slice": min(listed, key=lambda found: (found["rows"] < SMALLEST_SLICE, found["value"])),
        "calibration": predictions.calibration(),
        "accuracy_among_all_classes": float((predictions.among_all == predictions.truth).mean()),
    }
