"""Causal attention on the CPU, over keys and values that sequences may share."""

import numba
import numpy as np

from synth.data.columns import Array
from synth.models.int16_products import compiled


@compiled
def attend(
    queries: Array,
    keys: Array,
    values: Array,
    slots: Array,
    rows: Array,
    positions: Array,
    window: int,
    heads: Array,
    out: Array,
) -> None:
    """Each token's sums are taken in one order, whatever other tokens are there.

    Args:
        queries: `[tokens, heads, width]`, already scaled.
        keys: `[key heads, slots, width]`.
        values: Likewise.
        slots: `[sequences, length]`: where each position of each sequence lies in `keys` and `values`.
        rows: Each token's sequence.
        positions: Its position there.
        window: The most positions that a token sees.
        heads: Those to compute.
        out: As `queries`.
    """
    width, group = numba.uint64(queries.shape[2]), queries.shape[1] // len(keys)
    scores = np.empty(slots.shape[1], np.float32)
    for head in heads:
        own_keys, own_values = keys[head // group], values[head // group]
        for token in range(len(queries)):
            seen = slots[rows[token], max(0, positions[token] + 1 - window) : positions[token] + 1]
            query, mixed = queries[token, head], out[token, head]
            peak, total = np.float32(-np.inf), np.float32(0)
            for j in range(len(seen)):
                slot, score = seen[j], np.float32(0)
                for i in range(width):
                    score += query[i] * own_keys[slot, i]
                scores[j], peak = score, max(peak, score)
            mixed[:] = 0
            for j in range(len(seen)):
                slot, weight = seen[j], np.exp(scores[j] - peak)
                total += weight
                for i in range(width):
                    mixed[i] += weight * own_values[slot, i]
            for i in range(width):
                mixed[i] /= total
