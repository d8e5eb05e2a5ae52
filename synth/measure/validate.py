"""Whether generated rows help a model that is tested on real ones."""

from typing import Annotated, Any

import numpy as np
from pydantic import Field

from synth import progress
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.labels import with_one_spelling
from synth.data.rows import Rows
from synth.engine.options import COMMAS, Input, Role
from synth.errors import SynthError
from synth.measure.grouping import describe_groups
from synth.measure.held_out import real_behind, rows_to_test
from synth.measure.scores import Predictions
from synth.measure.slices import slices
from synth.measure.trial import AugmentedTrial, refuse_detection, training_rows
from synth.measure.validate_report import SMALLEST_SLICE, Arms, charts, tables, verdict
from synth.measure.worth import describe_worth, learning_curve, smaller_sets, worth_of
from synth.models.embedding import kind_of
from synth.report.schema import Report
from synth.training.user_function import UserFunction

FINE_TUNING = 0.3


class Validate(AugmentedTrial):
    """Train models with and without the generated rows, and test them on real ones."""

    name = "validate"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset whose training rows are evaluated. If it has no real training rows, those that it was
    generated from are taken from its lineage."""
    test: Input | None = None
    """Real rows to test on: this dataset's held-out rows if it has some, else all. By default, the
    source's own test split."""
    by: Annotated[list[str], COMMAS] = []
    """Columns of the test rows, such as group, by which to break down accuracy in addition to the label."""
    pretrain: bool = False
    """Also pretrain on the generated rows, and spend the last 30% of the steps on real ones."""
    coral: bool = False
    """Also train on real and generated rows with CORAL, which aligns the features of the two."""
    worth: bool = True
    """Also train on a quarter and a half of the real rows, to estimate how many real rows the generated ones
    are worth."""

    def measure(self, device: str) -> Report:
        sources, notes = self._sources()
        tables_of_rows, respelled = with_one_spelling([rows for _, rows in sources])
        training, test = (
            Rows.stack(rows.select(["origin", "label"]) for rows in tables_of_rows[:-1]),
            tables_of_rows[-1],
        )
        slices_by_column = {column: slices(test, column) for column in ("label", *self.by)}
        plans = self._plans(training)
        experiment = self.experiment([*zip((d for d, _ in sources), tables_of_rows, strict=True)], device)
        from synth.training.supervised import TrainingPlan

        tested = len(training) + np.arange(len(test))
        training_plans = {
            key: TrainingPlan(phases, coral=key == "coral") for key, (_, phases) in plans.items()
        }
        curve = {}
        if self.worth and {"real", "both"} <= {*plans}:
            sets = smaller_sets(
                training_plans["real"].rows, experiment.classes, experiment.groups, experiment.seeds
            )
            curve = {len(each[0]): [TrainingPlan([(rows, 1.0)]) for rows in each] for each in sets}
        [predictions] = experiment.run({**training_plans, **curve}, [tested], self.steps)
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
        outcome, sentence = verdict(arms, baseline, _classes_without_generated(training, test))
        data: dict[str, Any] = {
            "verdict": outcome,
            "baseline": baseline,
            "arms": arms,
            "test_rows": len(test),
            "grouping": describe_groups(experiment.rows, self.inputs()),
            "augmentation": experiment.augmentation,
            "worth": None,
            **experiment.summary(),
        }
        title = f"Accuracy on {len(test):,} real test rows ({experiment.setting()})"
        notes += [
            *respelled,
            *experiment.caveats(tested),
            data["grouping"],
            experiment.describe_augmentation(),
        ]
        plots = charts(arms)
        if curve:
            points = {rows: predictions[rows] for rows in curve} | {arms["real"]["rows"]: predictions["real"]}
            data["worth"] = found = worth_of(points, predictions["both"])
            notes.append(describe_worth(found, kind_of([test])))
            plots.insert(1, learning_curve(found, arms["both"]["accuracy"]["value"]))
        return Report(title=title, data=data, tables=tables(arms), notes=[*notes, sentence], charts=plots)

    def _sources(self) -> tuple[list[tuple[Dataset, Rows]], list[str]]:
        """The training rows, lastly the test rows, and any remark on where they come from."""
        source = self.source
        refuse_detection(source)
        if not len(training := training_rows(source.rows)):
            raise SynthError(f"{source.name} has no training rows.")
        if training.equals("origin", "real").any():
            return [(source, training), rows_to_test(source, self.test)], []
        if (behind := real_behind(source)) is None:
            test = rows_to_test(source, self.test)
            progress.remark(
                "These rows have no real training rows in their lineage, so they are scored alone, "
                "without a baseline. Add real rows with `synth mix`."
            )
            return [(source, training), test], []
        real = training_rows(behind.rows)
        real = real.subset(real.equals("origin", "real") & ~real.is_null("label"))
        holder = next((d for d in (source, behind) if not d.rows.equals("split", "train").all()), source)
        note = f"The {len(real):,} real training rows are this dataset's sources, taken from the lineage."
        return [(behind, real), (source, training), rows_to_test(holder, self.test)], [note]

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
        if self.coral and isinstance(self.model, UserFunction):
            raise SynthError("--coral changes a network's loss, so --model cannot be a function.")
        if self.pretrain:
            phases = [(np.flatnonzero(~real), 1 - FINE_TUNING), (np.flatnonzero(real), FINE_TUNING)]
            plans["pretrain"] = ("pretrain, fine-tune", phases)
        if self.coral:
            plans["coral"] = ("both, with CORAL", plans["both"][1])
        return plans


def _classes_without_generated(training: Rows, test: Rows) -> list[str]:
    """The test rows' classes that no row under judgement has: the synthetic ones, or else the augmented."""
    synthetic = training.equals("origin", "synthetic")
    judged = training.subset(synthetic if synthetic.any() else training.equals("origin", "augmented"))
    return sorted({*test.unique("label")} - {*judged.unique("label"), None})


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
