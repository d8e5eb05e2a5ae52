"""Learning curves of a selection and of random rows, with what each point took."""

import time
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.curate.cost.curves import Point, described
from synth.curate.cost.money import Usage, runs_to_repay
from synth.curate.cost.runs import embedding_seconds, loading_rate, timed, trained
from synth.curate.selection.pool import Pool
from synth.curate.selection.select import Select
from synth.data.columns import Array, to_numpy
from synth.errors import SynthError
from synth.measure.experiment import FEWEST_STEPS
from synth.measure.held_out import rows_to_test
from synth.measure.trial import training_rows
from synth.models.embedder import Embedder
from synth.models.embedding import kind_of
from synth.parallel import usable_cores
from synth.training.loop import BATCH

if TYPE_CHECKING:
    from synth.curate.cost.stage import Cost

HOUR, TOLERANCE, FEWEST_ROWS = 3600, 0.01, 10
ALL, HALF = ("all", 0), ("half", 0)


class Study:
    """Every subset gets as many passes as all the rows do, so its steps shrink with it, down to a floor."""

    def __init__(self, options: "Cost", selector: Select, device: str) -> None:
        self.options, self.selector, self.device, self.source = options, selector, device, selector.source
        training = training_rows(self.source.table)
        self.rows = training.filter(training["label"].is_valid())
        self.unlabelled = len(training) - len(self.rows)
        count = len(self.rows)
        if count < FEWEST_ROWS:
            raise SynthError(f"{self.source.name} has {count} labelled training rows, too few for a curve.")
        if selector.keep == 1:
            raise SynthError("That selection kept every row. Give the share to judge with --keep.")
        holder, test = rows_to_test(self.source, options.test)
        # With --model scratch, the options of the embedder are the selection's alone.
        trial = options.model_copy(update={"source": self.source, "image_size": None})
        if options.model == "scratch":
            trial = trial.model_copy(update={"embedder": None, "embeddings": []})
        elif options.model == "probe" or options.embedder or options.embeddings:
            trial = trial.model_copy(update={"image_size": options.image_size})
        self.experiment = trial.experiment([(self.source, self.rows), (holder, test)], device)
        self.tested = count + np.arange(len(test))
        self.experiment.settle_steps(count)
        self.kept, *others = (
            int(np.clip(round(share * count), 1, count - 1)) for share in (selector.keep, *options.fractions)
        )
        self.sizes = sorted({self.kept, *others})
        self.order, self.ranking_seconds, self.embedding_seconds = self._selected()
        self.points = trained(self.experiment, self._plans(), self.tested)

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
        count, steps, seeds = len(self.rows), self.experiment.steps, range(self.options.seeds)
        chance = self.selector.model_copy(update={"method": "random"})
        orders = {
            "selected": [self.order for _ in seeds],
            "random": [chance.ranking(Pool.of(self.rows, seed=chance.seed + 1 + i)).order for i in seeds],
        }
        plans = {ALL: ([np.arange(count) for _ in seeds], steps)}
        plans[HALF] = ([order[: count // 2] for order in orders["random"]], steps)
        for name, each in orders.items():
            for size in self.sizes:
                fewer = max(round(steps * size / count), min(steps, FEWEST_STEPS))
                plans[name, size] = ([order[:size] for order in each], fewer)
        return plans

    def _curve(self, name: str) -> list[Point]:
        return [*(self.points[name, size] for size in self.sizes), self.points[ALL]]

    def figures(self) -> dict[str, Any]:
        whole, kept = self.points[ALL], self.points["selected", self.kept]
        chance = float(np.bincount(whole.answers.truth).max() / len(self.tested))
        target = self.options.target or whole.accuracy - TOLERANCE
        curves = {name: described(self._curve(name), chance, target) for name in ("selected", "random")}
        pairs = zip(self._curve("selected"), self._curve("random"), strict=True)
        for figures, (ours, theirs) in zip(curves["selected"]["points"], pairs, strict=True):
            figures["gain_over_random"] = ours.answers.gain_over(theirs.answers)
        selection = self.ranking_seconds + self.embedding_seconds
        return self.experiment.summary() | {
            "method": self.selector.method,
            "curves": curves,
            "target": target,
            "kept": {"rows": self.kept, "gain_over_all": kept.answers.gain_over(whole.answers)},
            "inequality": {
                "selection_seconds": selection,
                "embedding_seconds": self.embedding_seconds,
                "subset_seconds": kept.seconds,
                "all_seconds": whole.seconds,
                "holds": selection + kept.seconds < whole.seconds,
                "break_even_runs": runs_to_repay(selection, whole.seconds - kept.seconds),
            },
            "doubling": whole.answers.gain_over(self.points[HALF].answers),
            "unlabelled_rows": self.unlabelled,
        }

    def usage(self, hours: float | None) -> tuple[Usage, Usage]:
        """Of all the rows, and of the subset, whose share of the time also holds for the user's `hours`.

        A selection needs every row collected and, unless it is random, labelled.
        """
        whole, kept = self.points[ALL], self.points["selected", self.kept]
        stored = pc.coalesce(self.rows["pack_bytes"], pc.binary_length(self.rows["text"]).cast(pa.int64()), 0)
        gigabytes, hours = to_numpy(stored) / 1e9, whole.seconds / HOUR if hours is None else hours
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
        """The loader's and the step's: a core each, or all the cores against a GPU. A probe loads nothing."""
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
        unit = "one core" if self.device == "cpu" else "the GPU"
        embedding = (
            f"Of the selection's, {self.embedding_seconds:,.1f} go to embedding, cached or not."
            if self.embedding_seconds
            else "The selection needs no embeddings of its own."
        )
        return [*self.experiment.caveats(self.tested), f"Seconds are those of {unit}. {embedding}"]
