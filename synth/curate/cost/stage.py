"""`synth cost`: compare selection's cost with the training time that it saves."""

import math
from typing import Annotated, Any, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from synth.curate.cost.constraint import binding_constraint
from synth.curate.cost.money import Prices, Usage
from synth.curate.cost.report import report_of
from synth.curate.selection.pool import PoolStage
from synth.curate.selection.select import Method, Select
from synth.data.dataset import Dataset
from synth.engine.options import COMMAS, Input, Role
from synth.errors import SynthError
from synth.loading.echo import MAX_ECHOES, busy_share
from synth.measure.trial import Trial
from synth.report.schema import Report

ProperShare = Annotated[float, Field(gt=0, lt=1)]
SHARED_OPTIONS = ("method", "keep", "embedder", "image_size", "seed", "device", "batch_size", "workers")


class Cost(Prices, PoolStage, Trial):
    """Compare selection's cost with the training time that it saves, and find the training bottleneck."""

    name = "cost"

    source: Annotated[Input | None, Role.POSITIONAL] = Field(None, alias="from")
    """A dataset to select from, or one that `synth select` made. Without one, nothing is trained, and the
    result comes from the amounts and rates that you give."""
    test: Input | None = None
    """Real rows to test on. By default, the source's own test split."""
    method: Method | None = None
    """The method of `synth select`. By default, the one that made the source, or else herding."""
    keep: ProperShare | None = None
    """The share of the rows to keep, for comparing time and cost with training on all rows. By default, the
    share that made the source, or else 0.5."""
    fractions: Annotated[list[ProperShare], COMMAS] = [0.1, 0.3, 0.5]
    """The shares of the rows to train on for the learning curves."""
    target: ProperShare | None = None
    """The target accuracy: the report gives the number of rows needed to reach it. By default, one percentage
    point below the accuracy with all rows."""
    steps: PositiveInt | None = None
    """Training steps (batch size 64) for the model that uses all rows. By default 12 epochs, limited to
    between 200 and 4,000 steps. A subset gets proportionally fewer steps, but at least 200."""
    baseline: Usage | None = None
    """The resources that the baseline uses, as in {labels: 5000}. The keys are samples, labels, rounds,
    gigabytes, hours (per training run), one_off_hours and one_off (money). They override the measured
    amounts."""
    plan: Usage | None = None
    """The resources that the proposed plan uses, with the same keys as --baseline."""
    loader_rate: PositiveFloat | None = None
    """The samples per second that your loader decodes. `loader.rates()` measures this, --step-rate and
    --echo."""
    step_rate: PositiveFloat | None = None
    """The samples per second that your training step consumes."""
    echo: PositiveInt = 1
    """The data echoing factor: how many batches your loader makes from each decoded batch."""

    @model_validator(mode="after")
    def _has_a_question(self) -> Self:
        if (self.loader_rate is None) != (self.step_rate is None):
            raise SynthError("--loader-rate and --step-rate go together.")
        if self.source is None and (self.baseline is None) != (self.plan is None):
            raise SynthError("Without a dataset to measure, --baseline and --plan go together.")
        if self.source is None and not self.plan and not self.loader_rate:
            raise SynthError("Give a dataset, or --baseline and --plan, or --loader-rate and --step-rate.")
        if (self.baseline or self.plan) and not self.has_prices:
            raise SynthError("--baseline and --plan need a price, such as --label-price or --compute-price.")
        return self

    def measure(self, device: str) -> Report:
        data: dict[str, Any] = {}
        title, caveats, baseline, plan = "Cost", list[str](), Usage(), Usage()
        rates = (self.loader_rate, self.step_rate) if self.loader_rate and self.step_rate else None
        if self.source is not None:
            from synth.curate.cost.study import Study

            selector = self._selector()
            study = Study(self._trial(selector.source), selector, self.test, self.fractions, device)
            data, title, caveats = study.figures(self.target), study.title(), study.caveats()
            baseline, plan = study.usage(self.baseline.hours if self.baseline else None)
            rates = rates or study.rates()
        if self.has_prices and (self.source is not None or self.plan):
            data["money"] = self.comparison(baseline.under(self.baseline), plan.under(self.plan))
        if rates:
            data["pipeline"] = {
                "loader_rate": rates[0],
                "step_rate": rates[1],
                "echo": self.echo,
                "busy": busy_share(*rates, self.echo),
                "echo_to_try": min(math.ceil(rates[1] / rates[0]), MAX_ECHOES),
            }
        data["constraint"] = binding_constraint(
            data.get("pipeline"), data.get("doubling"), data.get("unlabelled_rows", 0)
        )
        return report_of(data, title, caveats)

    def _trial(self, source: Dataset) -> Trial:
        """These options for training. The embedder's apply to it only if the model is a probe."""
        changes: dict[str, Any] = {"source": source}
        if self.model == "scratch":
            changes |= {"embedder": None, "embeddings": [], "image_size": None}
        elif self.model not in ("auto", "probe"):
            changes |= {"embedder": None, "embeddings": []}
        elif self.model == "auto" and not self.embedder and not self.embeddings:
            changes["image_size"] = None
        return self.model_copy(update=changes)

    def _selector(self) -> Select:
        """The selection to judge. One that made the source is made again, from its own input."""
        source = self.source
        assert source is not None
        given = {name: getattr(self, name) for name in SHARED_OPTIONS} | {"embeddings": self.embeddings[:1]}
        options = {name: value for name, value in given.items() if value is not None}
        if source.record.stage != Select.name:
            return Select.build(options | {"from": source})
        if self.embeddings or source.record.options["embeddings"]:
            raise SynthError(
                f"With --embeddings, give the dataset that {source.name} was selected from, "
                "with --method and --keep."
            )
        made = {name: value for name, value in source.record.options.items() if value is not None}
        options = made | {"workers": None, "batch_size": None} | options | {"seed": source.record.seed}
        return Select.build(options | {"from": source.ancestor(source.record.inputs[0])})
