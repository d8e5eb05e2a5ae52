"""What a selection kept of each class and slice, and how near the other rows lie to it."""

from typing import Any

import numpy as np

from synth.curate.selection.pool import Pool
from synth.curate.selection.ranking import Ranking
from synth.data.columns import Array
from synth.errors import some
from synth.report.schema import Report, Table

MEASURED_ROWS, MOST_LINES = 1000, 30


def coverage(pool: Pool, ranking: Ranking, count: int, slices: dict[str, dict[str, Array]]) -> Report:
    kept = np.zeros(len(pool), bool)
    kept[ranking.order[:count]] = True
    cells: list[dict[str, Any]] = [
        {"column": column, "value": value, "rows": len(members), "kept": int(kept[members].sum())}
        for column, by_value in slices.items()
        for value, members in by_value.items()
    ]
    data: dict[str, Any] = {"rows": len(pool), "kept": count, "slices": cells}
    notes = []
    if count < ranking.floor_rows:
        notes.append(
            f"Meeting --floor for every class and slice would take {ranking.floor_rows:,} rows, so the "
            f"{count:,} kept rows were shared equally among them."
        )
    if lost := [f"{cell['column']} {cell['value']}" for cell in cells if not cell["kept"]]:
        notes.append(f"No rows were kept for: {some(lost)}.")
    if suspects := int(ranking.suspects.sum()):
        data |= {"suspects": suspects, "suspects_kept": int((ranking.suspects & kept).sum())}
        notes.append(
            f"{suspects:,} labels are suspect, and {data['suspects_kept']:,} of those rows are kept."
        )
    if pool.vectors.size and count < len(pool):
        at_random = np.argsort(np.argsort(pool.random_keys("coverage"))) < count
        data["distance"], data["random_distance"] = pool.distributed_map(
            lambda rows: _distance(pool, rows), [kept, at_random]
        )
        notes.append(
            f"The mean distance from a dropped row to the nearest kept row is {data['distance']:.2f}, "
            f"compared with {data['random_distance']:.2f} for a random selection. Two random rows are "
            "about 1 apart."
        )
    smallest = sorted(cells, key=lambda cell: cell["kept"])[:MOST_LINES]
    lines = [
        [c["column"], c["value"], f"{c['rows']:,}", f"{c['kept']:,}", f"{c['kept'] / c['rows']:.0%}"]
        for c in smallest
    ]
    title = (
        "Coverage"
        if len(cells) <= MOST_LINES
        else f"Coverage of the {MOST_LINES} smallest of {len(cells):,} slices"
    )
    table = Table(title=title, headings=["column", "value", "rows", "kept", "share"], rows=lines)
    return Report(title=f"Selected {count:,} of {len(pool):,} rows", data=data, tables=[table], notes=notes)


def _distance(pool: Pool, kept: Array) -> float:
    from synth.search.neighbours import nearest

    dropped = np.flatnonzero(~kept)
    sample = dropped[np.argsort(pool.random_keys("measured")[dropped])[:MEASURED_ROWS]]
    distances = nearest(pool.vectors[sample], pool.vectors[kept], 1, pool.device)[0]
    return float(distances.mean() / np.sqrt(2 * pool.vectors.shape[1]))
