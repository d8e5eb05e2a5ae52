"""The options of `synth tune`, and the order of its work."""

import shlex
from typing import TYPE_CHECKING, Annotated

from pydantic import Field, NonNegativeInt, PositiveInt

from synth.data.record import Model
from synth.data.storage import Location
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection, Selector
from synth.loading.tuned import TUNED
from synth.measure.trial import NEEDED, USUAL_SIDE, Training, refuse_detection, usual_short_side
from synth.models.embedding import models_in
from synth.training.user_function import ModelChoice

from ..mix import Inputs
from .budget import Budget, Duration
from .pool import Pool

if TYPE_CHECKING:
    from synth.training.features import Features

    from .policies import Policies


class Tune(Training, Selector):
    """Search for the augmentation, generated rows and soft labels that help a model most."""

    name = "tune"
    libraries = ("optuna", "torch")
    in_every_process = True

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Your rows. Unlabelled ones are tried with pseudo-labels, and generated ones as --synthetic are."""
    synthetic: Inputs = []
    """Datasets of generated rows to try, each at several shares and schedules."""
    test: Input | None = None
    """Real rows on which the winner and the baseline are scored once, at the end. The source's own test split
    is used too."""
    budget: Duration = "10m"
    """The time for all of it, such as 90s, 10m or 2h. A stopped search resumes."""
    trials: PositiveInt | None = None
    """Stop after so many candidates, even if time is left."""
    folds: int = Field(3, ge=2, le=20)
    """Of the cross-validation."""
    teacher: bool = True
    """Try soft labels and pseudo-labels from a probe on the --embedder."""
    model: ModelChoice = "scratch"
    """The model to tune for. scratch: a small network from nothing. probe: a linear layer on embeddings. Or a
    timm or transformers model to fine-tune, or FILE.py:NAME, a function that trains and predicts."""
    steps: PositiveInt | None = None
    """Training steps of 64 rows for each model. By default those of `synth validate`, and at least 1,500 for
    the small CNN, but fewer for a built-in model if the budget would not pay for 40 models."""
    seeds: PositiveInt = 3
    """The most models of the winner, and of the baseline, that are scored on the test rows."""
    max_depth: NonNegativeInt = 1
    """Leave out rows with more learned generators than this behind them."""

    def advice(self, out: Location) -> list[str]:
        return [f"synth.loader({str(out)!r}) in Python", f"synth export {shlex.quote(str(out))} --out FOLDER"]

    def select(self) -> Selection:
        budget = Budget.of(self.budget)
        refuse_detection(self.source)
        pool = Pool(self.source, self.synthetic, self.test, self.max_depth)
        from synth.measure.experiment import Experiment

        from .candidates import Space
        from .embedding import embedded_teacher
        from .report import tuning_report
        from .result import settings_of, winning_rows
        from .scoring import Scorer
        from .search import Search

        device, rows = current().device(self.device), pool.rows.select(NEEDED)
        features = self.features(rows, pool.parts(), device)
        experiment = Experiment(rows, features, self.seed, self.seeds, device, self.workers)
        teacher, remarks = embedded_teacher(self, pool, budget, device) if self.teacher else (None, [])
        scorer = Scorer(pool, experiment, teacher, self.folds, self.seed)
        labels_some = bool(teacher and {*pool.unlabelled.tolist()} & {*teacher.rows.tolist()})
        space = Space(_policies(features), [name for name, _ in pool.generated], bool(teacher), labels_some)
        outcome = Search(scorer, space, budget, self.trials).run(self.steps)
        winner = outcome.winner.tried.candidate
        settings = settings_of(winner, experiment.steps, self._side(pool, features))
        report = tuning_report(outcome, scorer, space, settings)
        report.notes[:0] = remarks
        models: list[Model] = []
        if teacher and (winner.softness or winner.pseudo):
            models = models_in(teacher.about)
            pool.notes.append(
                f"Soft targets, and any rows that had no label, are model-labelled by {teacher.name}."
            )
        return Selection(winning_rows(scorer, winner), pool.notes, [], models, report, {TUNED: settings})

    def _side(self, pool: Pool, features: "Features") -> int | None:
        """The small CNN's 32 pixels stand in for another model's, so they are no size to load photos at."""
        if not features.decoder or features.decoder.kind != "image":
            return None
        own = min(usual_short_side(pool.rows.subset(pool.real)), USUAL_SIDE)
        return self.image_size or (own if self.model == "scratch" else features.model.get("image_size", own))


def _policies(features: "Features") -> "Policies":
    from .policies import AudioPolicies, ImagePolicies, Policies, TextPolicies

    if not (decoder := features.decoder):
        return Policies()
    if decoder.kind == "image":
        return ImagePolicies(decoder.side, mixes=not features.is_probe)
    return AudioPolicies() if decoder.kind == "audio" else TextPolicies()
