"""Deciding which of the matching rows are dropped, and of which kept row each is a duplicate."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pyarrow as pa

from synth.curate.duplicates.candidates import Candidates, Tier
from synth.data.columns import Array
from synth.data.numbering import number_keys
from synth.search.pairs import Pairs

Conflicts = Literal["keep", "best", "drop"]
REASONS = {
    "exact": "exact copy of another row",
    "near": "near copy of another row",
    "held_out": "copy of a held-out row",
    "against": "matches a row of --against",
    "descendant": "descends from a copy of a held-out or --against row",
    "conflict": "its copies disagree",
}
CODE = {name: number for number, name in enumerate(REASONS)}


@dataclass
class Verdicts:
    """For each row of the pool. -1 stands for none."""

    reason: Array
    match: Array
    similarity: Array
    conflicts: Pairs
    """Copies that disagree in a label or the like."""
    copies: Pairs
    """Every match between rows of one split, whatever becomes of them."""
    spared: int = 0
    """Held-out rows that match --against, and stay."""

    @property
    def dropped(self) -> Array:
        return np.asarray(self.reason >= 0)

    def drop(self, pairs: Pairs, reasons: Array | int) -> None:
        self.reason[pairs.later], self.match[pairs.later] = reasons, pairs.earlier
        self.similarity[pairs.later] = pairs.similarity

    def reasons(self, rows: Array) -> pa.Array:
        return pa.array(REASONS.values()).take(self.reason[rows])


class DuplicateResolver:
    def __init__(self, pool: Candidates, must_agree: list[str], conflicts: Conflicts, within: bool) -> None:
        self.pool, self.conflicts, self.within = pool, conflicts, within
        self._values = np.array([pool.values(name) for name in must_agree], np.int32).reshape(-1, len(pool))
        repeated = np.flatnonzero((np.bincount(pool.content) > 1)[pool.content])
        self._exact_copies = Pairs.joined([])
        """Each row with the best row of its content, and with the best that has its tier and values too."""
        if len(repeated):
            twins = pool.content[repeated]
            for part in (pool.tier[repeated], *self._values[:, repeated] + 1):
                twins, firsts = number_keys(twins.astype(np.int64) << 32 | part)
            bests, ones = (
                (pool.firsts[pool.content[repeated]], repeated[firsts[twins]]),
                np.ones(len(twins), np.float32),
            )
            self._exact_copies = Pairs.joined(Pairs(repeated, best, ones)[best < repeated] for best in bests)

    def __call__(self, matches: Pairs) -> Verdicts:
        """A row is dropped only for a kept row that it matches itself, so no chain joins unlike rows."""
        size = len(self.pool)
        none = Pairs.joined([])
        reasons, bests = np.full(size, -1, np.int8), np.full(size, -1, np.int32)
        verdicts = Verdicts(reasons, bests, np.zeros(size, np.float32), none, none)
        pairs = self._between_rows(matches)
        ours, theirs = self.pool.tier[pairs.later], self.pool.tier[pairs.earlier]
        self._drop_leaks(verdicts, pairs[(theirs < ours) & (theirs < Tier.TRAIN)])
        if self.within:
            pairs = pairs[(ours == theirs) & (ours > Tier.AGAINST) & (ours < Tier.ANCESTOR)]
            copies, leaked = pairs[~self.pool.are_views(pairs.later, pairs.earlier)], verdicts.dropped
            verdicts.copies = copies[~leaked[copies.later] & ~leaked[copies.earlier]]
            self._drop_copies(verdicts, copies)
        return verdicts

    def _between_rows(self, matches: Pairs) -> Pairs:
        """A row matches its exact copies, and whatever its content matches."""
        pool, has_match = self.pool, np.zeros(len(self.pool.firsts), bool)
        has_match[matches.later] = True
        rows = np.flatnonzero(has_match[pool.content])
        starts, ends = (np.searchsorted(matches.later, pool.content[rows], s) for s in ("left", "right"))
        owners = np.repeat(np.arange(len(rows)), ends - starts)
        inherited = matches[np.arange(len(owners)) + (ends - np.cumsum(ends - starts))[owners]]
        near = Pairs(rows[owners], pool.firsts[inherited.earlier], inherited.similarity)
        return Pairs.joined([near, self._exact_copies])

    def _drop_leaks(self, verdicts: Verdicts, pairs: Pairs) -> None:
        """Labels do not matter here. --against drops held-out rows only if there are no training rows."""
        tier, member = self.pool.tier, self.pool.member
        against = tier[pairs.earlier] == Tier.AGAINST
        spared = against & (tier[pairs.later] < Tier.TRAIN) & (tier == Tier.TRAIN).any()
        verdicts.spared = len(np.unique(pairs.later[spared]))
        pairs = pairs[~spared & (against | self.within)].closest(1)
        children, which = self.pool.relatives.first_ancestors(member[pairs.later])
        descendants = Pairs(self.pool.positions()[children], pairs.earlier[which], pairs.similarity[which])
        verdicts.drop(descendants[descendants.later >= 0], CODE["descendant"])
        verdicts.drop(pairs, np.where(tier[pairs.earlier] == Tier.AGAINST, CODE["against"], CODE["held_out"]))

    def _drop_copies(self, verdicts: Verdicts, pairs: Pairs) -> None:
        ours, theirs = self._values[:, pairs.later], self._values[:, pairs.earlier]
        agree = ((ours == theirs) | (ours < 0)).all(0)
        order = np.lexsort((-pairs.similarity, ~agree, pairs.later))
        pairs, agree, leaked = pairs[order], agree[order], verdicts.dropped
        gone, chosen = bytearray(leaked), np.zeros(len(pairs), bool)
        usable = np.flatnonzero(agree | (self.conflicts == "best"))
        for pair, later, earlier in zip(
            usable.data, pairs.later[usable].data, pairs.earlier[usable].data, strict=True
        ):
            if not (gone[later] or gone[earlier]):
                gone[later] = chosen[pair] = True
        exact = self.pool.content[pairs.later] == self.pool.content[pairs.earlier]
        verdicts.drop(pairs[chosen], np.where(exact[chosen], CODE["exact"], CODE["near"]))
        kept = ~verdicts.dropped
        verdicts.conflicts = pairs[~agree & kept[pairs.earlier] & (kept[pairs.later] | chosen)].closest(1)
        if self.conflicts == "drop":
            verdicts.drop(verdicts.conflicts.both_ways().closest(1), CODE["conflict"])
