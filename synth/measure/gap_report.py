"""The gap's figures as tables, plots and a verdict."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.errors import some
from synth.measure.exhibits import exhibit
from synth.measure.halves import Scores
from synth.report.schema import Chart, Gallery, Report, Series, Table

METRICS = {
    "kid": ("KID", "lower is closer; can be negative"),
    "mmd": ("MMD", "lower is closer; can be negative"),
    "frechet": ("Fréchet", "lower is closer; far above 0 on small sets"),
    "precision": ("precision", "share of other rows that look real"),
    "recall": ("recall", "share of real rows that lie within the other set's spread"),
    "density": ("density", "real neighbourhoods per other row; can exceed 1"),
    "coverage": ("coverage", "share of real rows with another row nearby"),
    "vendi": ("Vendi", "diversity; grows with n"),
    "auc": ("classifier AUC", "0.5: cannot be told apart; 1: always"),
}
LISTS = {"least_realistic": "Least realistic", "uncovered": "Real rows with no similar row in the other set"}
FEW, MAX_LINES, IN_TERMINAL, MAP_POINTS, NOTABLE_PSI = 50, 12, 5, 400, 0.25
Parts = Sequence[tuple[Dataset, Rows]]


def gap_report(data: dict[str, Any], notes: list[str], parts: Parts, vectors: Sequence[Array]) -> Report:
    """`parts` is empty if the sets were given as arrays."""
    real, other = [dataset.name for dataset, _ in parts] or ("the real embeddings", "the other embeddings")
    for scores in (data, *data["classes"].values()):
        scores["verdict"] = size_of_gap(scores)
    data["summary"] = _summary(data)
    data["notes"] = [*notes, *_method(data)]
    return Report(
        title=f"Gap between {real} ({data['real_rows']:,} rows) and {other} ({data['other_rows']:,} rows)",
        data=data,
        tables=[table for table in _tables(data) if table.rows],
        notes=[*data["notes"], data["summary"]],
        charts=_charts(data, vectors, parts),
        galleries=_galleries(data, parts),
    )


def _above(score: Scores) -> bool:
    return score["value"] > score["floor_high"] + 1e-6


def _below(score: Scores, share: float) -> bool:
    return score["value"] < min(score["floor_low"], share * score["floor"])


def size_of_gap(scores: dict[str, Any]) -> str:
    """A gap is found when a distance lies above the interval of its floor. Its size is what it does."""
    if not any(_above(scores[name]) for name in ("kid", "mmd", "frechet", "auc")):
        return "none found"
    auc, coverage, missing = (
        scores["auc"]["value"],
        scores["coverage"],
        scores.get("share_in_missing_classes", 0),
    )
    if auc >= 0.95 or _below(coverage, 0.5) or missing >= 0.25:
        return "large"
    return "moderate" if auc >= 0.75 or _below(coverage, 0.85) or missing >= 0.05 else "small"


def _summary(data: dict[str, Any]) -> str:
    if data["verdict"] == "none found":
        found = "The other set is no further from the real rows than they are from each other."
        if data["n"] < FEW:
            found = f"With only {data['n']} rows per set, only a very large gap would be detected."
        return f"Verdict: no gap found. {found}"
    sentences = [f"Verdict: a {data['verdict']} gap."]
    if _below(data["precision"], 0.85):
        sentences.append("Many of the other rows do not look real.")
    if _below(data["recall"], 0.85) or _below(data["coverage"], 0.85) or data["share_in_missing_classes"]:
        sentences.append("The other set misses part of the real variety.")
    shifted = {
        n: f["psi"]
        for n, f in data["features"].items()
        if _above(f["psi"]) and f["psi"]["value"] > NOTABLE_PSI
    }
    if shifted:
        names = sorted(shifted, key=lambda name: -shifted[name]["value"])
        sentences.append(
            f"The sets differ clearly in: {some((name.partition(',')[0] for name in names), 4)}."
        )
    return " ".join([*sentences, "Run `synth validate` to see whether the rows help a model."])


def _method(data: dict[str, Any]) -> list[str]:
    embedder = data["embedder"]
    named = embedder["name"] + (f" at revision {embedder['revision'][:12]}" if "revision" in embedder else "")
    notes = [
        f"Each value compares {data['n']:,} real rows with the same number from the other set. Its floor "
        f"is the same metric between two samples of real rows. Both are means of {data['repeats']} draws, "
        "with 95% intervals.",
        f"The figures come from {named}. They are not comparable with published Inception FID, KID or FAD.",
    ]
    if data["n_pairwise"] < data["n"]:
        notes.append(
            f"All metrics except Fréchet and Vendi use random subsamples of {data['n_pairwise']:,} rows "
            "per set."
        )
    if data["n"] < FEW:
        notes.append(f"These sets are too small for reliable figures. Use at least {2 * FEW} rows in each.")
    return notes


def _number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{0 if abs(value) < 1e-6 else value:.3g}"


def _interval(score: Scores, name: str = "value") -> str:
    prefix = "floor_" if name == "floor" else ""
    return f"{_number(score[name])} ({_number(score[prefix + 'low'])} to {_number(score[prefix + 'high'])})"


def _beside_floor(score: Scores) -> str:
    return f"{_number(score['value'])} ({_number(score['floor'])})"


def _furthest(data: dict[str, Any]) -> dict[str, Any]:
    classes = sorted(
        data["classes"].items(), key=lambda item: item[1]["mmd"]["floor"] - item[1]["mmd"]["value"]
    )
    return dict(classes[:MAX_LINES])


def _name(row: dict[str, Any]) -> str:
    return str(row.get("file") or row.get("id") or f"row {row['row']}")


def _tables(data: dict[str, Any]) -> list[Table]:
    metrics = [
        [title, _interval(data[n]), _interval(data[n], "floor"), how] for n, (title, how) in METRICS.items()
    ]
    shown = ("kid", "frechet", "precision", "recall", "auc")
    classes = [
        [label, f"{scores['n']:,}", *(_beside_floor(scores[name]) for name in shown), scores["verdict"]]
        for label, scores in _furthest(data).items()
    ]
    features = [
        [
            name,
            *(_number(f[m]) if m in f else "" for m in ("real_median", "other_median")),
            *map(_beside_floor, (f["kl"], f["psi"])),
        ]
        for name, f in data["features"].items()
    ]
    count = f", {len(classes)} of {len(data['classes']):,}" if len(classes) < len(data["classes"]) else ""
    tables = [
        Table(
            title="Overall",
            headings=["metric", "value", "floor: real against real", "how to read it"],
            rows=metrics,
        ),
        Table(
            title=f"By class, furthest first{count} (floors in brackets)",
            headings=["class", "n", *(METRICS[name][0] for name in shown), "gap"],
            rows=classes,
        ),
        Table(
            title="Simple statistics (floors in brackets)",
            headings=["feature", "real median", "other median", "KL", "PSI"],
            rows=features,
        ),
    ]
    for key, title in LISTS.items():
        lines = [
            [_name(r), r.get("label") or "", f"{r['distance']:.2f}", _name(r["nearest"])]
            for r in data[key][:IN_TERMINAL]
        ]
        tables.append(
            Table(title=title, headings=["sample", "label", "distance (1 is usual)", "nearest"], rows=lines)
        )
    return tables


def _against_floor(title: str, scores: dict[str, Scores], y_label: str = "") -> Chart:
    series = []
    for name, key, prefix in (("other set", "value", ""), ("floor: real against real", "floor", "floor_")):
        y, low, high = (
            [score[part] for score in scores.values()] for part in (key, f"{prefix}low", f"{prefix}high")
        )
        series.append(Series(name=name, x=[*scores], y=y, low=low, high=high, reference=bool(prefix)))
    return Chart(title=title, kind="bars", series=series, y_label=y_label)


def _charts(data: dict[str, Any], vectors: Sequence[Array], parts: Parts) -> list[Chart]:
    shares = {METRICS[name][0]: data[name] for name in ("precision", "recall", "density", "coverage", "auc")}
    charts = [_against_floor("Fidelity and variety", shares), _map(vectors, parts)]
    if data["classes"]:
        charts.append(
            _against_floor("KID by class", {c: s["kid"] for c, s in _furthest(data).items()}, "KID")
        )
    if data["features"]:
        features = {name.partition(",")[0]: feature["psi"] for name, feature in data["features"].items()}
        charts.append(_against_floor("Shift in simple statistics", features, "PSI"))
    return charts


def _map(vectors: Sequence[Array], parts: Parts) -> Chart:
    from synth.search.neighbours import nearest

    chosen = [np.random.default_rng(0).permutation(len(side))[:MAP_POINTS] for side in vectors]
    sides = [side[rows] for side, rows in zip(vectors, chosen, strict=True)]
    centre = np.concatenate(sides).mean(0)
    axes = np.linalg.svd(np.concatenate(sides) - centre, full_matrices=False)[2][:2]
    series = []
    for name, side in zip(("real", "other"), sides, strict=True):
        places = np.round(((side - centre) @ axes.T).astype(float), 4)
        series.append(Series(name=name, x=places[:, 0].tolist(), y=places[:, -1].tolist()))
    for number, (_, rows) in enumerate(parts):
        neighbours = nearest(sides[number], vectors[0], 2, "cpu")[1]
        closest = parts[0][1].take(neighbours[:, 1 - number], ["id"])  # a real row finds itself first
        shown = rows.take(chosen[number], ["id", "label"])
        series[number].samples = shown.append_column("nearest", closest["id"]).to_pylist()
    return Chart(title="The embeddings' first two principal components", kind="points", series=series[::-1])


def _galleries(data: dict[str, Any], parts: Parts) -> list[Gallery]:
    galleries = []
    for (key, title), (dataset, _) in zip(LISTS.items(), parts[::-1], strict=False):
        exhibits = [exhibit(dataset[r["id"]], f"distance {r['distance']:.2f}") for r in data[key]]
        galleries += [Gallery(title=title, exhibits=exhibits)] if exhibits else []
    return galleries
