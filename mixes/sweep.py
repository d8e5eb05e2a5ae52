"""Finding the share of generated rows that helps most."""

from typing import Annotated, Any

import numpy as np
from pydantic import NonNegativeInt

from synth.curate.corrections import Corrections
from synth.curate.split import Split
from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset
from synth.data.leakage import related_to
from synth.data.rows import Rows
from synth.engine.options import COMMAS, Input, Share
from synth.errors import SynthError, some
from synth.measure.held_out import as_generated, as_held_out, scorable
from synth.measure.scores import effect, in_percent, percent, points
from synth.measure.trial import AugmentedTrial, refuse_detection, training_rows
from synth.report.schema import Chart, Report, Series, Table

from .shares import generated_for, mix_keys, queue

USUAL = (0.25, 0.5, 0.75, 0.9)
HELD_OUT, NEAR = 0.25, 0.02


class Sweep(AugmentedTrial):
    """Try several shares of generated rows, pick one on validation rows, and test that one."""

    name = "sweep"

    real: Input
    """The real rows. Every mix has all their training rows."""
    synthetic: Input
    """The generated rows. Each mix takes those that `synth mix` would."""
    test: Input | None = None
    """Real rows on which to test the chosen share. By default, the test split of the real rows."""
    validation: Input | None = None
    """Real rows on which to choose. By default the validation split of the real rows, or else a quarter of
    their training rows, held out by group."""
    fractions: Annotated[list[Share], COMMAS] = []
    """The shares to try beside 0. By default 0.25, 0.5, 0.75, 0.9 and the share that uses every row."""
    max_depth: NonNegativeInt = 1
    """Leave out rows with more learned generators than this behind them."""

    def measure(self, device: str) -> Report:
        refuse_detection(self.real)
        notes: list[str] = []
        parts = self._parts(notes)
        ends = np.cumsum([len(rows) for _, rows in parts])
        real, generated, validation, test = np.split(np.arange(ends[-1]), ends[:-1])
        pool = parts[1][1]
        mixes = self._mixes(real, generated[queue(pool.codes("label")[0], mix_keys(pool, self.seed))], notes)
        experiment = self.experiment(parts, device)
        from synth.training.supervised import TrainingPlan

        plans = {fraction: TrainingPlan([(rows, 1.0)]) for fraction, rows in mixes.items()}
        validated, *others = experiment.run(
            plans, [validation, test] if len(test) else [validation], self.steps
        )
        best = max(mixes, key=lambda fraction: round(validated[fraction].hits.mean(), 9))
        curve = [
            {"fraction": f, "rows": len(rows), "validation": validated[f].accuracy()}
            for f, rows in mixes.items()
        ]
        data: dict[str, Any] = {"best_fraction": best, "curve": curve, "test": None, **experiment.summary()}
        data |= {"validation_rows": len(validation), "test_rows": len(test)}
        data["augmentation"] = experiment.augmentation
        if len(test):
            [tested] = others
            data["test"] = {"real": tested[0].accuracy(), "best": tested[best].accuracy()}
            gain = tested[best].gain_over(tested[0])
        else:
            gain = validated[best].gain_over(validated[0])
            notes.append(
                "With no test rows, the gain is measured where the share was chosen, and is too high."
            )
        data |= {"gain": gain, "verdict": effect(gain) if best else "does not help"}
        if data["verdict"] == "helps" and len(mixes[best]) == len(real) + len(generated):
            notes.append("The best share uses every generated row, so more of them may help further.")
        notes += [
            *experiment.caveats(validation, "validation"),
            experiment.describe_augmentation(),
            _verdict(data),
        ]
        title = f"Accuracy by share of generated rows ({experiment.setting()})"
        return Report(title=title, data=data, tables=[_table(data)], notes=notes, charts=[_chart(data)])

    def _parts(self, notes: list[str]) -> list[tuple[Dataset, Rows]]:
        """Real, generated, validation and test rows."""
        generated, remarks = as_generated(self.synthetic)
        corrections = Corrections([self.synthetic], [self.real])
        own, generated = map(corrections.applied, (self.real, self.synthetic), (self.real.rows, generated))
        own, generated = (rows.subset(rows.is_null("rejected")) for rows in (own, generated))
        pool = training_rows(generated.subset(~generated.equals("origin", "real")))
        notes += remarks + corrections.notes
        if (deep := to_numpy(pool["depth"]) > self.max_depth).any():
            notes.append(f"Refused {deep.sum():,} rows with a depth over {self.max_depth}; see --max-depth.")
            pool = pool.subset(~deep)
        if not self.real.training_rows.equals("origin", "real").any():
            raise SynthError(f"{self.real.name} has no real training rows.")
        if self.validation is None and not own.equals("split", "validation").any():
            own = Rows.of(Split(source=self.real, test=0, validation=HELD_OUT, seed=self.seed).select().rows)
            own = corrections.applied(self.real, own)
            own = own.subset(own.is_null("rejected"))
            held = own.subset(own.equals("split", "validation"))
            related = related_to(pool, held, self.inputs())
            pool = pool.subset(~related)
            children = f", and {related.sum():,} rows made from them were left out" if related.any() else ""
            notes.append(f"{len(held):,} real rows were held out to choose on{children}.")
        if not len(pool):
            raise SynthError(f"{self.synthetic.name} has no generated training rows to try.")
        held_out = [
            (self.real, own.subset(own.equals("split", split)))
            if given is None
            else (given, as_held_out(given, split))
            for given, split in ((self.validation, "validation"), (self.test, "test"))
        ]
        return [
            (self.real, training_rows(own.subset(own.equals("origin", "real")))),
            (self.synthetic, pool),
            *((holder, scorable(holder, rows)) for holder, rows in held_out),
        ]

    def _mixes(self, real: Array, generated: Array, notes: list[str]) -> dict[float, Array]:
        most = len(generated) / (len(real) + len(generated))
        fractions = sorted({*self.fractions} or {*(f for f in USUAL if f < most - NEAR), most})
        mixes = {0.0: real}
        for fraction in fractions:
            count = generated_for(np.array([len(real)]), fraction)[0]
            if fraction == 1 or 0 < count <= len(generated):
                mixes[fraction] = generated if fraction == 1 else np.r_[real, generated[: int(count)]]
        if unmet := [f"{fraction:g}" for fraction in fractions if fraction not in mixes]:
            notes.append(
                f"The generated rows reach a share of {most:.1%} at most, so not tried: {some(unmet)}."
            )
        if len(mixes) < 2:
            raise SynthError(
                f"None of the fractions can be tried: the generated rows reach {most:.3g} at most."
            )
        return mixes


def _verdict(data: dict[str, Any]) -> str:
    best, where = data["best_fraction"], "test" if data["test"] else "validation"
    if not best:
        return "The generated rows do not help: real rows alone did best on the validation rows."
    result = f"A share of {best:.0%} did best on the validation rows. Against real rows alone, it gives "
    result += f"{points(data['gain'])} on the {where} rows."
    return {
        "helps": f"The generated rows help. {result} Make it with `synth mix --fraction {best:.4g}`.",
        "hurts": f"The generated rows do not help. {result}",
        "unclear": f"The generated rows do not clearly help. {result}",
    }[data["verdict"]]


def _table(data: dict[str, Any]) -> Table:
    best, test = data["best_fraction"], data["test"]
    tested = {0.0: percent(test["real"]), best: percent(test["best"])} if test else {}
    lines = [
        [
            f"{point['fraction']:.0%}" + " (chosen)" * (point["fraction"] == best),
            f"{point['rows']:,}",
            percent(point["validation"]),
            tested.get(point["fraction"], ""),
        ]
        for point in data["curve"]
    ]
    accuracies = [f"on {data[f'{split}_rows']:,} {split} rows" for split in ("validation", "test")]
    return Table(title="Accuracy, with 95% intervals", headings=["share", "rows", *accuracies], rows=lines)


def _chart(data: dict[str, Any]) -> Chart:
    shares = [100.0 * point["fraction"] for point in data["curve"]]
    curve = in_percent("validation", shares, [point["validation"] for point in data["curve"]])
    series = [Series(name="real rows alone", x=[0.0, shares[-1]], y=curve.y[:1] * 2, reference=True), curve]
    if data["test"]:
        series.append(
            in_percent("test, at the chosen share", [100.0 * data["best_fraction"]], [data["test"]["best"]])
        )
    labels = {"x_label": "generated rows, % of the mix", "y_label": "accuracy, %"}
    return Chart(title="Accuracy by share", kind="lines", series=series, **labels)
