"""What deduplication found: counts, the recall of its search, other thresholds, and pairs to look at."""

from typing import Any

import numpy as np

from synth.curate.duplicates.candidates import Candidates, Tier
from synth.curate.duplicates.comparing import MEASURES
from synth.curate.duplicates.galleries import SHOWN, gallery, histogram
from synth.curate.duplicates.matching import Matcher
from synth.curate.duplicates.verdicts import CODE, DuplicateResolver, Verdicts
from synth.report.schema import Gallery, Report, Table
from synth.search.pair_search import SearchResult
from synth.search.pairs import Pairs

OTHER_DISTANCES = (0.25, 0.5, 1, 1.5, 2)
"""Other thresholds lie at these multiples of the chosen one's distance from 1."""
MOST_LISTED, ADVISED_SHARE = 1000, 0.5
CONFLICT_OUTCOMES = {"keep": "Both were kept", "best": "The best copy was kept", "drop": "Both were dropped"}


def describe(
    matcher: Matcher, judge: DuplicateResolver, found: SearchResult, verdicts: Verdicts, threshold: float
) -> Report:
    pool, own = matcher.pool, matcher.pool.tier < Tier.ANCESTOR
    total, dropped, conflicts = len(pool.source), int(verdicts.dropped[own].sum()), verdicts.conflicts
    measure = "cosine" if matcher.semantic else MEASURES[pool.kind] if matcher.means else "equality of bytes"
    others = (
        {round(1 - (1 - threshold) * factor, 6) for factor in OTHER_DISTANCES} if matcher.means else set()
    )
    counts = {
        other: int(judge(found.pairs.at_least(other)).dropped[own].sum()) if other != threshold else dropped
        for other in sorted(others, reverse=True)
        if other > 0 and other >= matcher.search.threshold
    }
    search, how = _search(matcher, found, threshold)
    listed = [
        pool.rows.take(side[:MOST_LISTED], ["id"])["id"].to_pylist()
        for side in (conflicts.later, conflicts.earlier)
    ]
    data = {
        "rows": total,
        "dropped": dropped,
        "reasons": {name: int((verdicts.reason[own] == code).sum()) for name, code in CODE.items()},
        "measure": measure,
        "threshold": threshold,
        "thresholds": [{"threshold": other, "dropped": count} for other, count in counts.items()],
        "conflicts": len(conflicts),
        "conflicting_pairs": [*map(list, zip(*listed, strict=True))],
        "search": search,
    }
    lines = [[f"{other:g}" + " (chosen)" * (other == threshold), f"{n:,}"] for other, n in counts.items()]
    tables = [Table(title="Thresholds", headings=[measure, "rows dropped"], rows=lines)] if lines else []
    notes = [how]
    if len(conflicts):
        tables.append(_conflicts(pool, conflicts))
        fate = CONFLICT_OUTCOMES[judge.conflicts]
        notes.append(
            f"{len(conflicts):,} pairs of copies disagree in a --must-agree column, such as the label. "
            f"{fate} (see --conflicts). The column conflicts_with has the other copy's id."
        )
    if verdicts.spared:
        notes.append(
            f"{verdicts.spared:,} held-out rows match --against. They were kept, because only training "
            "rows are dropped."
        )
    if matcher.semantic and dropped > ADVISED_SHARE * total:
        notes.append(
            "Most rows were dropped. Rows can have a high cosine similarity without being copies, so "
            "check the pairs in the report."
        )
    notes.append(f"Dropped {dropped:,} of {total:,} rows ({dropped / total:.1%}).")
    closest = found.pairs.closest(1).similarity
    return Report(
        title="Duplicates",
        data=data,
        tables=tables,
        notes=notes,
        charts=histogram("Similarity to each row's closest match, excluding exact copies", closest),
        galleries=_galleries(pool, found, verdicts, threshold),
    )


def _search(matcher: Matcher, found: SearchResult, threshold: float) -> tuple[dict[str, Any], str]:
    hits, total = found.recall(threshold)
    complete = not found.clusterings and matcher.means != ["minhash"]
    recall = 1.0 if complete else hits / total if total else None
    data = {"means": matcher.means, "clusterings": found.clusterings, "recall": recall, "sample_pairs": total}
    note = f"Candidates came from {', '.join(matcher.means) or 'SHA-256'}"
    note += f", using {found.clusterings} k-means clusterings" * bool(found.clusterings)
    if complete:
        return data, f"{note}, by an exact search."
    if not total:
        return data, f"{note}. An exact search of a sample found no pair to estimate the recall from."
    return (
        data,
        f"{note}. Estimated recall: {recall:.1%}, from {total:,} pairs in an exact search of a sample.",
    )


def _conflicts(pool: Candidates, conflicts: Pairs) -> Table:
    def cells(rows: Any) -> list[list[str]]:
        return [
            [row.get("file") or row["id"], ", ".join(filter(None, [row["label"], (row["text"] or "")[:60]]))]
            for row in pool.rows.take(rows[:SHOWN]).to_pylist()
        ]

    lines = [a + b for a, b in zip(cells(conflicts.later), cells(conflicts.earlier), strict=True)]
    return Table(title="Conflicts", headings=["row", "label, text", "its copy", "label, text"], rows=lines)


def _galleries(pool: Candidates, found: SearchResult, verdicts: Verdicts, threshold: float) -> list[Gallery]:
    def shown(title: str, pairs: Pairs, role: str) -> list[Gallery]:
        rows = zip(pairs.later[:SHOWN], pairs.earlier, pairs.similarity, strict=False)
        return gallery(title, ((pool.sample(a), pool.sample(b), score) for a, b, score in rows), role)

    if pool.kind not in MEASURES:
        return []
    rows = np.flatnonzero(
        verdicts.dropped & (verdicts.reason != CODE["descendant"]) & (pool.tier < Tier.ANCESTOR)
    )
    gone = Pairs(rows, verdicts.match[rows], verdicts.similarity[rows])
    gone = gone[np.argsort(-gone.similarity, kind="stable")]
    near = Pairs(pool.firsts[found.pairs.later], pool.firsts[found.pairs.earlier], found.pairs.similarity)
    near = near[(near.similarity < threshold) & ~verdicts.dropped[near.later]].closest(1)
    return [
        *shown("The closest pairs: dropped rows beside their matches", gone, "its match"),
        *shown(
            "The least alike of the other dropped rows",
            gone[np.arange(len(gone))[: SHOWN - 1 : -1]],
            "its match",
        ),
        *shown("The closest rows under the threshold", near[np.argsort(-near.similarity)], "its nearest"),
        *shown("Conflicts", verdicts.conflicts, "its copy"),
    ]
