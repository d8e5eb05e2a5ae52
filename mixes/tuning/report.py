"""The ranked candidates and the verdict."""

from typing import Any

import numpy as np

from synth.measure.scores import effect, in_percent, percent, points
from synth.report.schema import Chart, Report, Table

from .candidates import Space
from .evidence import Comparison
from .scoring import Scorer
from .search import Outcome

MOST_LINES = 15


def tuning_report(outcome: Outcome, scorer: Scorer, space: Space, settings: dict[str, Any]) -> Report:
    experiment, pool, folds = scorer.experiment, scorer.pool, scorer.folds()
    listed = [_listed(each, outcome, scorer, space) for each in outcome.ranking]
    scored = sum(len(fold.scored) for fold in folds)
    data: dict[str, Any] = {
        "verdict": "keeps the baseline" if outcome.winner is outcome.baseline else "beats the baseline",
        "chosen": next(each for each in listed if each["is_chosen"]) | settings,
        "candidates": listed,
        "folds": len(folds),
        "scored_rows": scored,
        "probe": _probe(scorer),
        "test": None,
        "seconds": outcome.seconds,
        **experiment.summary(),
    }
    if outcome.tested:
        baseline, chosen = outcome.tested[0], outcome.tested[-1]
        data["test"] = {"rows": len(pool.test), "baseline": baseline.accuracy(), "chosen": chosen.accuracy()}
        data["test"]["gain"] = None if chosen is baseline else chosen.gain_over(baseline)
    title = (
        f"{len(listed) - 1} candidates against the baseline, on {scored:,} real rows in {len(folds)} folds "
        f"({experiment.model['name']}, {experiment.steps:,} steps)"
    )
    shown = [each for place, each in enumerate(listed) if place < MOST_LINES or each["is_baseline"]]
    notes = [*_caveats(scorer, data), *_on_the_probe(data), _verdict(data)]
    return Report(title=title, data=data, tables=[_table(shown)], notes=notes, charts=[_chart(shown)])


def _listed(found: Comparison, outcome: Outcome, scorer: Scorer, space: Space) -> dict[str, Any]:
    candidate = found.tried.candidate
    return {
        "description": space.describe(candidate),
        "is_baseline": found is outcome.baseline,
        "is_chosen": found is outcome.winner,
        "stopped_early": not found.is_complete,
        "models": len(found.tried.scores),
        "accuracy": found.accuracy,
        "gain": found.gain,
        "brier_gain": found.brier_gain,
        "beats_baseline": found.beats_baseline,
        "rows": len(scorer.rows(candidate, scorer.everything)),
        "seconds_a_model": found.tried.seconds,
    }


def _probe(scorer: Scorer) -> dict[str, Any] | None:
    """The teacher as a model of its own, on the same folds."""
    if not scorer.teacher:
        return None
    truth, hits = scorer.experiment.classes, []
    for fold in scorer.folds():
        opinions = scorer.opinions(fold)
        rows = fold.scored[opinions.seen[fold.scored]]
        hits.append(opinions.classes[rows, 0] == truth[rows])
    return {"name": scorer.teacher.name, "accuracy": float(np.concatenate(hits).mean())}


def _caveats(scorer: Scorer, data: dict[str, Any]) -> list[str]:
    pool, notes = scorer.pool, []
    for name, rows in pool.generated:
        if not any(fold.usable[rows].any() for fold in scorer.folds()):
            notes.append(
                f"Every row of {name} descends from rows of each fold, so it could not be judged. "
                "Use `synth sweep` with validation rows that its generator has not seen."
            )
    if len(pool.unlabelled) and not scorer.teacher:
        notes.append(f"With no teacher, the {len(pool.unlabelled):,} unlabelled rows were not tried.")
    if sum(not each["stopped_early"] for each in data["candidates"]) < 2 <= len(data["candidates"]):
        notes.append("No candidate got through all the folds. A larger --budget may find a better one.")
    return notes + (scorer.experiment.caveats(pool.test) if len(pool.test) else [])


def _on_the_probe(data: dict[str, Any]) -> list[str]:
    if not (probe := data["probe"]) or probe["name"] == data["model"]["name"]:
        return []
    own, tuned = probe["accuracy"], data["chosen"]["accuracy"]
    scores = f"{own:.1%} on the same folds, against {tuned:.1%}"
    if own > tuned:
        return [f"The best model is {probe['name']}, with no generated data: {scores}. Use it if you can."]
    return [f"Alone, {probe['name']} gets {scores} for this model."]


def _verdict(data: dict[str, Any]) -> str:
    chosen, test = data["chosen"], data["test"]
    if chosen["is_baseline"]:
        tested = f" It gets {percent(test['baseline'])} on {test['rows']:,} test rows." if test else ""
        if len(data["candidates"]) == 1:
            return f"No candidate was tried, so the baseline is kept: {chosen['description']}.{tested}"
        return f"Nothing clearly beats the baseline, so it is kept: {chosen['description']}.{tested}"
    found = f"Chosen: {chosen['description']}. In cross-validation it gives {points(chosen['gain'])}"
    if not test:
        return f"{found}. The interval allows for the winner's luck; the gain itself is probably too high."
    doubt = {"helps": "", "unclear": " They do not confirm the gain.", "hurts": " There it does worse."}
    return (
        f"{found}. On {test['rows']:,} test rows, which had no say in the choice, it gets "
        f"{test['chosen']['value']:.1%} against the baseline's {test['baseline']['value']:.1%}: "
        f"{points(test['gain'])}.{doubt[effect(test['gain'])]}"
    )


def _table(listed: list[dict[str, Any]]) -> Table:
    lines = []
    for rank, each in enumerate(listed, 1):
        marks = [mark for mark in ("baseline", "chosen") if each[f"is_{mark}"]]
        marks += ["stopped early"] * each["stopped_early"]
        gain = "{:+.1f} ({:+.1f} to {:+.1f})".format(*(100 * value for value in each["gain"].values()))
        gains = ["", ""] if each["is_baseline"] else [gain, f"{100 * each['brier_gain']:+.1f}"]
        name = (
            f"{rank}. " * (rank <= MOST_LINES) + each["description"] + f" ({', '.join(marks)})" * bool(marks)
        )
        accuracy = "" if each["stopped_early"] else f"{each['accuracy']:.1%}"
        lines.append([name, accuracy, *gains, f"{each['rows']:,}", f"{each['seconds_a_model']:.1f}"])
    headings = ["candidate", "accuracy", "points added", "Brier gain", "rows", "seconds a model"]
    return Table(title="Candidates, best first", headings=headings, rows=lines)


def _chart(listed: list[dict[str, Any]]) -> Chart:
    ranked = {f"no. {rank}": each["gain"] for rank, each in enumerate(listed, 1) if not each["is_baseline"]}
    series = [in_percent("gain", [*ranked], [*ranked.values()])]
    return Chart(title="Accuracy over the baseline", kind="bars", series=series, y_label="points")
