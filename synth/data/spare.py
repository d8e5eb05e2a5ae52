"""Setting training rows aside, for a trainer that needs held-out rows where a dataset has none."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from synth.data.columns import Array, codes, equals
from synth.data.digest import digest

SHARE = 0.1


def set_aside(rows: pa.Table, seed: int = 0) -> Array:
    """About a tenth of each label, and never all of one.

    A speaker stays on one side, unless it has too many clips for that, as a synthetic voice or a mined
    recording may. Then the clips of one utterance stay together.
    """
    groups = codes(rows["group"])[0]
    parents = pc.binary_join(rows["parents"], " ")
    utterances = pc.if_else(pc.equal(parents, ""), rows["id"], parents)
    labels = codes(rows["label"])[0]
    sizes, taken = np.bincount(labels), np.zeros(labels.max() + 1, int)
    _, cells, counts = np.unique(groups * len(sizes) + labels, return_inverse=True, return_counts=True)
    crowding = np.bincount(groups, counts[cells] > SHARE * sizes[labels]) > 0
    real = np.bincount(groups, equals(rows["origin"], "real")) > 0
    large = np.where(real, np.bincount(groups) > 2 * SHARE * len(rows), crowding)[groups]
    units, names = codes(pc.if_else(large, utterances, pc.coalesce(rows["group"], utterances)))
    members = np.split(labels[np.argsort(units, kind="stable")], np.bincount(units).cumsum()[:-1])
    chosen = np.zeros(len(names), bool)
    for unit in np.argsort([digest(seed, name) for name in names]):
        more = np.bincount(members[unit], minlength=len(sizes))
        wanted = ((more > 0) & (taken < SHARE * sizes)).any()
        if wanted and (taken + more <= np.where(taken > 0, 2 * SHARE, 0.5) * sizes)[more > 0].all():
            chosen[unit], taken = True, taken + more
    return np.asarray(chosen[units])
