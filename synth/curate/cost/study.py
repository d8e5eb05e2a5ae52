"""Learning curves of a selection and of random rows, with what each point took."""

import time
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.cost.curves import Point, curve_figures
from synth.curate.cost.money import Usage, runs_to_repay
from synth.curate.cost.runs import embedding_seconds, loading_rate, timed, timed_training
from synth.curate.selection.pool import Pool
from synth.curate.selection.select import Select
from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.measure.held_out import rows_to_test
from synth.measure.trial import Trial, training_rows
from synth.models.embedder import Embedder
from synth.models.embedding import kind_of
from synth.parallel import usable_cores
from synth.training.supervised import BATCH

HOUR, TOLERANCE, FEWEST_ROWS = 3600, 0.01, 10
ALL, HALF = ("all", 0), ("half", 0)


class Study:
    """Every subset gets as many passes as all the rows do, so its steps shrink with it, down to a floor.

    Args:
        trial: The model to train, and how.
        selector: The selection to judge.
        test: Real rows to test on. By default, those of the selector's source.
        fractions: The shares of the rows at which the curves have points.
        device: Where to train.
    """

    def __init__(
        self, trial: Trial, selector: Select, test: Dataset | None, fractions: list[float], device: str
    ) -> None:
        self.selector, self.device, self.source = selector, device, selector.source
        training = training_rows(self.source.rows)
        self.rows = training.subset(~training.is_null("label"))
        self.unlabelled = len(training) - len(self.rows)
        count = len(self.rows)
        if count < FEWEST_ROWS:
            raise SynthError(f"{self.source.name} has {count} labelled training rows, too few for a curve.")
        if selector.keep == 1:
            raise SynthError("That selection kept every row. Give a share below 1 with --keep.")
        holder, test_rows = rows_to_test(self.source, test)
        self.experiment = trial.experiment([(self.source, self.rows), (holder, test_rows)], device)
        self.tested = count + np.arange(len(test_rows))
        self.experiment.set_steps(trial.steps, count)
        self.kept, *others = (
            int(np.clip(round(share * count), 1, count - 1)) for share in (selector.keep, *fractions)
        )
        self.sizes = sorted({self.kept, *others})
        self.order, self.ranking_seconds, self.embedding_seconds = self._selected()
        self.points = timed_training(self.experiment, self._plans(), self.tested)

    def _selected(self) -> tuple[Array, float, float]:
        """The order, and what ranking and embedding took. Vectors that the probe needs anyway are free."""
        selector = self.selector
        pool = selector.pool(
            self.source, self.rows, self.device, alone=True, embedded=selector.method != "random"
        )
        ranking, seconds = timed(lambda: selector.ranking(pool), self.device, time.process_time)
        if "revision" not in pool.embedder or pool.embedder == self.experiment.model.get("embedder"):
            return ranking.order, seconds, 0.0
        embedder = Embedder(
            kind_of([self.rows]), selector.embedder, self.device, pool.embedder.get("image_size")
        )
        return ranking.order, seconds, embedding_seconds(embedder, self.source, self.rows)

    def _plans(self) -> dict[tuple[str, int], tuple[list[Array], int]]:
        """Random rows are drawn anew for each seed, with the same floors and shares as the selection's."""
        count, steps, seeds = len(self.rows), self.experiment.steps, range(len(self.experiment.seeds))
        chance = self.selector.model_copy(update={"method": "random"})
        orders = {
            "selected": [self.order for _ in seeds],
            "random": [chance.ranking(Pool.of(self.rows, seed=chance.seed + 1 + i)).order for i in seeds],
        }
        plans = {ALL: ([np.arange(count) for _ in seeds], steps)}
        plans[HALF] = ([order[: count // 2] for order in orders["random"]], steps)
        for name, each in orders.items():
            for size in self.sizes:
                fewer = max(round(steps * size / count), min(steps, self.experiment.features.fewest_steps))
                plans[name, size] = ([order[:size] for order in each], fewer)
        return plans

    def _curve(self, name: str) -> list[Point]:
        return [*(self.points[name, size] for size in self.sizes), self.points[ALL]]

    def figures(self, target: float | None) -> dict[str, Any]:
        whole, kept = self.points[ALL], self.points["selected", self.kept]
        chance = float(np.bincount(whole.predictions.truth).max() / len(self.tested))
        target = target or whole.accuracy - TOLERANCE
        curves = {name: curve_figures(self._curve(name), chance, target) for name in ("selected", "random")}
        pairs = zip(self._curve("selected"), self._curve("random"), strict=True)
        for figures, (ours, theirs) in zip(curves["selected"]["points"], pairs, strict=True):
            figures["gain_over_random"] = ours.predictions.gain_over(theirs.predictions)
        selection = self.ranking_seconds + self.embedding_seconds
        return self.experiment.summary() | {
            "method": self.selector.method,
            "curves": curves,
            "target": target,
            "kept": {"rows": self.kept, "gain_over_all": kept.predictions.gain_over(whole.predictions)},
            "inequality": {
                "selection_seconds": selection,
                "embedding_seconds": self.embedding_seconds,
                "subset_seconds": kept.seconds,
                "all_seconds": whole.seconds,
                "holds": selection + kept.seconds < whole.seconds,
                "break_even_runs": runs_to_repay(selection, whole.seconds - kept.seconds),
            },
            "doubling": whole.predictions.gain_over(self.points[HALF].predictions),
            "unlabelled_rows": self.unlabelled,
        }

    def usage(self, hours: float | None) -> tuple[Usage, Usage]:
        """What all the rows use, and what the subset uses. The user's `hours` shrink by the measured ratio.

        A selection needs every row collected and, unless it is random, labelled.
        """
        whole, kept = self.points[ALL], self.points["selected", self.kept]
        gigabytes = self.rows.compute(_stored_bytes, "pack_bytes", "text") / 1e9
        hours = whole.seconds / HOUR if hours is None else hours
        needed = self.kept if self.selector.method == "random" else whole.rows
        baseline = Usage(samples=whole.rows, labels=whole.rows, gigabytes=gigabytes.sum(), hours=hours)
        return baseline, Usage(
            samples=needed,
            labels=needed,
            gigabytes=gigabytes[self.order[: self.kept]].sum(),
            hours=hours * kept.seconds / whole.seconds,
            one_off_hours=(self.ranking_seconds + self.embedding_seconds) / HOUR,
        )

    def rates(self) -> tuple[float, float] | None:
        """Samples a second of the loader and of the training step. None for a probe, which loads nothing.

        Each has one core or, against a GPU, the loader has all the cores.
        """
        model = self.experiment.model
        if "embedder" in model:
            return None
        cores = 1 if self.device == "cpu" else usable_cores()
        stepping = self.experiment.steps * BATCH / self.points[ALL].seconds
        return loading_rate(self.source, model.get("image_size")) * cores, stepping

    def title(self) -> str:
        setting = self.experiment.setting()
        return f"Selection against random rows, on {len(self.tested):,} real test rows ({setting})"

    def caveats(self) -> list[str]:
        unit = "one CPU core" if self.device == "cpu" else "the GPU"
        embedding = (
            f"Selection time includes an estimated {self.embedding_seconds:,.1f} s to embed every row, "
            "even if the embeddings were cached."
            if self.embedding_seconds
            else "The selection needs no embeddings of its own."
        )
        return [*self.experiment.caveats(self.tested), f"Times were measured on {unit}. {embedding}"]


def _stored_bytes(batch: pa.Table) -> Array:
    return to_numpy(pc.coalesce(batch["pack_bytes"], pc.binary_length(batch["text"]).cast(pa.int64()), 0))
