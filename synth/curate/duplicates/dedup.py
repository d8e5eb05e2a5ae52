"""Dropping exact and near copies."""

from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
import pyarrow as pa
from pydantic import Field, NonNegativeInt, PositiveInt

from synth.curate.duplicates.candidates import Candidates
from synth.curate.duplicates.comparing import THRESHOLDS, CopyFinder, with_matches
from synth.curate.overlay import overlay
from synth.data.columns import Array
from synth.data.digest import digest
from synth.data.rows import Rows
from synth.engine.options import COMMAS, Input, Role
from synth.engine.processes import current
from synth.engine.selector import Selection
from synth.errors import SynthError, unknown

if TYPE_CHECKING:
    from synth.curate.duplicates.matching import Matcher
    from synth.curate.duplicates.verdicts import DuplicateResolver, Verdicts
    from synth.search.pair_search import SearchResult

MEANS = {
    "auto": {"image": ["phash", "layout", "embedding"], "audio": ["spectrum"], "text": ["minhash"]},
    "hash": {"image": ["phash", "layout"], "audio": ["spectrum"], "text": ["minhash"]},
}
LOWEST_JACCARD = 0.7
"""Pairs are kept down to here, or to twice the default distance in cosine, for other thresholds."""
ANNOTATIONS = ["label", "text"]
MOST_ROUNDS = 32
VERDICT_OPTIONS = ("threshold", "must_agree", "conflicts")


class Dedup(CopyFinder):
    """Drop exact and near copies, and rows that copy a held-out row or a row of another set."""

    name = "dedup"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """Images, clips or texts."""
    against: Input | None = None
    """Also drop the rows that match a row of this dataset, such as a test set, and the rows generated from
    them."""
    within: bool = True
    """Look for copies within the dataset. Turn it off to use --against alone."""
    method: Literal["auto", "exact", "hash", "minhash", "embedding"] = "auto"
    """auto: find candidates with hashes (and embeddings, for images), then confirm each by comparing pixels,
    waveforms or words. hash: the same without a model. exact: compare bytes. minhash: compare the column
    `text`. embedding: drop rows with a high cosine similarity, which are not always copies. auto switches to
    embedding if you give precomputed embeddings, or an --embedder for text or audio."""
    threshold: float | None = Field(None, gt=0, le=1)
    """The minimum similarity for a copy. By default 0.8 for images, 0.9 for audio and 0.85 for text, or a
    cosine of 0.95 (0.995 for audio) when comparing embeddings. Running again with another value reuses the
    cached matches."""
    must_agree: Annotated[list[str], COMMAS] = ANNOTATIONS
    """Copies that differ in one of these columns count as a conflict. `text` includes image captions."""
    conflicts: Literal["keep", "best", "drop"] = "keep"
    """What to do with conflicting copies: keep them all, keep the best one, or drop them all. Conflicts are
    always reported."""
    clusterings: NonNegativeInt | None = None
    """For approximate search, the number of k-means clusterings; only rows in the same cluster are compared.
    0 compares every pair. By default, the fastest setting that finds 99% of the pairs."""
    clusters: PositiveInt | None = None
    """The number of clusters in each clustering. By default, about the square root of the number of rows."""

    def select(self) -> Selection:
        from synth.curate.duplicates.dedup_report import describe
        from synth.curate.duplicates.regrouping import joined_groups
        from synth.curate.duplicates.verdicts import DuplicateResolver

        if not len(self.source):
            raise SynthError(f"{self.source.name} has no rows.")
        if not self.within and self.against is None:
            raise SynthError("--no-within leaves nothing to compare with. Give --against.")
        for name in {*self.must_agree} - {*self.source.rows.column_names}:
            raise unknown("column", name, self.source.rows.column_names)
        by_text = self.method == "minhash"
        pool = Candidates(
            self.source, self.against, by_text, not self.has_vectors, self.must_agree + self.vector_columns
        )
        matcher, threshold = self._matcher(pool)
        columns = [name for name in self.must_agree if (name, pool.kind) != ("text", "text")]
        judge = DuplicateResolver(pool, columns, self.conflicts, self.within)
        models = self.models(pool.kind, "embedding" in matcher.means)
        options = {k: v for k, v in self.stored(Role.INCIDENTAL).items() if k not in VERDICT_OPTIONS}
        key = digest(options, [model.revision for model in models])
        found, verdicts = _search_until_settled(matcher, judge, threshold, key)
        report = describe(matcher, judge, found, verdicts, threshold)
        del matcher, judge  # with their shingles or embeddings
        moved, groups = joined_groups(pool, verdicts)
        rows = _marked(overlay(self.source.rows, moved, {"group": groups}, keep_others=True), pool, verdicts)
        count = int((~verdicts.dropped[pool.source_positions[moved]]).sum())
        summary = [
            f"{count:,} rows were moved into the group of a matching row, so that a later split keeps them "
            "together."
        ]
        return Selection(rows, summary=summary * bool(count), models=models, report=report)

    def _matcher(self, pool: Candidates) -> tuple["Matcher", float]:
        from synth.curate.duplicates.matching import Matcher
        from synth.search.pair_search import PairSearch

        kind, semantic = pool.kind, self.is_semantic(self.method, pool.kind)
        method = "embedding" if semantic else self.method
        self.check_comparable(kind, [pool.rows], method)
        means = [] if method == "exact" else MEANS[method][kind] if method in MEANS else [str(method)]
        threshold = self.threshold or (self.default_cosine(kind) if semantic else THRESHOLDS.get(kind, 1))
        lowest = min(threshold, 1 - 2 * (1 - self.default_cosine(kind)) if semantic else LOWEST_JACCARD)
        search = PairSearch(
            round(lowest, 6) if semantic or means == ["minhash"] else 0,
            clusterings=self.clusterings,
            clusters=self.clusters,
            seed=self.seed,
            device=current().device(self.device),
            workers=self.workers,
        )
        return Matcher(self, pool, means, semantic, search, self.within), threshold


def _search_until_settled(
    matcher: "Matcher", judge: "DuplicateResolver", threshold: float, key: str
) -> tuple["SearchResult", "Verdicts"]:
    """A search keeps a few matches a row, so the survivors of a large crowd are searched again."""
    from synth.curate.duplicates.matching import CROWD
    from synth.search.pair_search import SearchResult
    from synth.search.pairs import Pairs

    pool = matcher.pool
    contents = np.arange(len(pool.firsts))
    found = matcher.cached(contents, key)
    for _ in range(MOST_ROUNDS):
        matches = found.pairs.at_least(threshold)
        verdicts = judge(matches)
        kept, counts = np.zeros(len(pool.firsts), bool), np.bincount(matches.later)
        kept[pool.content[~verdicts.dropped]] = True
        matched = np.unique(np.r_[matches.later, matches.earlier])
        survivors = matched[kept[matched]]
        if not kept[np.flatnonzero(counts >= CROWD)].any() or np.array_equal(survivors, contents):
            break
        contents = survivors
        more = matcher.cached(contents, key).pairs
        found = SearchResult(Pairs.joined([found.pairs, more]), found.clusterings, found.sample)
    return found, verdicts


def _marked(rows: Rows, pool: Candidates, verdicts: "Verdicts") -> Rows:
    """The source's rows, with their conflicts and with the duplicates rejected."""

    def ids(candidates: Array) -> pa.ChunkedArray:
        return pool.rows.take(candidates, ["id"])["id"]

    rivals = verdicts.conflicts.both_ways().closest(1)
    rows = overlay(rows, pool.member[rivals.later], {"conflicts_with": ids(rivals.earlier)})
    positions = np.flatnonzero(verdicts.dropped[pool.source_positions])
    dropped = pool.source_positions[positions]
    matches, similarity = ids(verdicts.match[dropped]), verdicts.similarity[dropped]
    return with_matches(rows, positions, verdicts.reasons(dropped), matches, similarity)
