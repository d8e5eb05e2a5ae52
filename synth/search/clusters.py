"""k-means on any device."""

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.search.neighbours import CELLS, blocks, nearest, row_argmax

ROWS_PER_CENTRE, ROUNDS = 256, 20
SEEDING_ROWS_PER_CENTRE = 16


def kmeans(
    vectors: Array, count: int, seed: int = 0, device: str = "cpu", rounds: int = ROUNDS
) -> tuple[Array, Array, Array]:
    """The centres `[count, width]`, each row's cluster, and its distance from that cluster's centre.

    Distance is Euclidean: for cosine, pass vectors of length one. There are at most as many centres as rows,
    and where rows repeat, a cluster may be empty.
    """
    random, count = np.random.default_rng(seed % 2**64), min(count, len(vectors))
    subset = vectors[random.permutation(len(vectors))[: count * ROWS_PER_CENTRE]]
    middle = subset.mean(0)
    rows = torch.from_numpy(np.asarray(subset - middle, np.float32)).to(device)
    start = _spread_out(rows[: max(count * SEEDING_ROWS_PER_CENTRE, 4096)], count, random)
    centres = np.asarray(refined(rows, start, rounds).cpu().numpy() + middle, np.float32)
    distances, clusters = nearest(vectors, centres, 1, device)
    return centres, clusters[:, 0], distances[:, 0]


def refined(rows: Tensor, centres: Tensor, rounds: int) -> Tensor:
    """Lloyd's algorithm. A centre that no row chooses stays where it is."""
    clusters = rows.new_full((len(rows),), -1, dtype=torch.int64)
    for _ in range(rounds):
        before, half_squares = clusters.clone(), centres.square().sum(1) / 2
        for run, block in blocks(rows, centres):
            clusters[run] = row_argmax(block.sub_(half_squares))
        if torch.equal(before, clusters):
            break
        sizes = torch.bincount(clusters, minlength=len(centres))[:, None]
        centres = torch.where(sizes > 0, _sums(rows, clusters, len(centres)) / sizes.clamp_min(1), centres)
    return centres


def _sums(rows: Tensor, clusters: Tensor, count: int) -> Tensor:
    """On a GPU, `index_add_` adds in another order each time. A product with one-hot rows does not."""
    sums = rows.new_zeros(count, rows.shape[1])
    if rows.is_cpu:
        return sums.index_add_(0, clusters, rows)
    size, numbers = max(CELLS["cuda"] // count, 1), torch.arange(count, device=rows.device)[:, None]
    for some, own in zip(rows.split(size), clusters.split(size), strict=True):
        sums.addmm_((own == numbers).to(rows.dtype), some)
    return sums


def _spread_out(rows: Tensor, count: int, random: np.random.Generator) -> Tensor:
    """Greedy k-means++: of a few rows drawn by their squared distance from the centres so far, the best."""
    squares, tries = rows.square().sum(1), 2 + int(np.log(count))
    chosen, least = [0], (rows - rows[0]).square().sum(1)
    for random_keys in torch.tensor(random.random((count - 1, tries))):
        reach = least.cpu().cumsum(0, dtype=torch.float64)  # a GPU's running sum varies from run to run
        drawn = torch.searchsorted(reach, random_keys * reach[-1]).clamp_max(len(rows) - 1)
        after = (squares[drawn, None] + squares - 2 * rows[drawn] @ rows.T).clamp_min(0).minimum(least)
        best = int(after.sum(1).argmin())
        chosen.append(int(drawn[best]))
        least = after[best]
    return rows[chosen]
