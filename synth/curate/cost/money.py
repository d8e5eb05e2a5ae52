"""The cost of a baseline and of a plan, at the user's prices."""

import math
from typing import Any

from pydantic import NonNegativeFloat, PositiveInt

from synth.engine.options import Options


class Usage(Options):
    """The resources that one approach uses. Only `hours` is spent again in every training run."""

    samples: NonNegativeFloat | None = None
    labels: NonNegativeFloat | None = None
    rounds: NonNegativeFloat | None = None
    gigabytes: NonNegativeFloat | None = None
    hours: NonNegativeFloat | None = None
    one_off_hours: NonNegativeFloat | None = None
    one_off: NonNegativeFloat | None = None

    def under(self, other: "Usage | None") -> "Usage":
        """These amounts, except where the other has its own."""
        return self.model_copy(update=other.model_dump(exclude_none=True)) if other else self


class Prices(Options):
    collect_price: NonNegativeFloat = 0
    """What it costs to collect a sample. All prices are in one currency of your choice."""
    label_price: NonNegativeFloat = 0
    """What it costs to label a sample."""
    round_price: NonNegativeFloat = 0
    """The fixed cost of one round of active learning, not counting its labels."""
    storage_price: NonNegativeFloat = 0
    """What it costs to store a gigabyte for a month."""
    compute_price: NonNegativeFloat = 0
    """The cost of an hour of compute, on one CPU core or on the GPU."""
    months: NonNegativeFloat = 12
    """The number of months for which the data is stored."""
    runs: PositiveInt = 1
    """How many times a model is trained on the data."""

    @property
    def has_prices(self) -> bool:
        return any(getattr(self, name) for name in Prices.model_fields if name.endswith("_price"))

    def bill(self, usage: Usage) -> dict[str, float]:
        items = {
            "collecting": (usage.samples or 0) * self.collect_price,
            "labelling": (usage.labels or 0) * self.label_price + (usage.rounds or 0) * self.round_price,
            "storing": (usage.gigabytes or 0) * self.months * self.storage_price,
            "one_off": (usage.one_off or 0) + (usage.one_off_hours or 0) * self.compute_price,
            "training": (usage.hours or 0) * self.runs * self.compute_price,
        }
        return items | {"total": sum(items.values())}

    def comparison(self, baseline: Usage, plan: Usage) -> dict[str, Any]:
        """The return on investment is what the plan saves, as a share of what it costs."""
        old, new = self.bill(baseline), self.bill(plan)
        saving, each_run = old["total"] - new["total"], (old["training"] - new["training"]) / self.runs
        return {
            "baseline": old,
            "plan": new,
            "runs": self.runs,
            "saving": saving,
            "return_on_investment": saving / new["total"] if new["total"] else None,
            "break_even_runs": runs_to_repay(each_run * self.runs - saving, each_run),
        }


def runs_to_repay(outlay: float, saved_each_run: float) -> int | None:
    """The first run from which the savings cover the outlay for good. None if that never comes."""
    if saved_each_run <= 0:
        return 0 if outlay <= 0 and saved_each_run == 0 else None
    return max(math.ceil(round(outlay / saved_each_run, 9)), 0)
