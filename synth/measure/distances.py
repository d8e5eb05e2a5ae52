"""Distances between two sets of embeddings."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from scipy.stats import rankdata
from torch import Tensor

from synth.data.columns import Array
from synth.devices import float64_device
from synth.search.neighbours import blocks, largest
from synth.training.probe import out_of_fold

NEIGHBOURS = 5
LOG2_E = float(np.log2(np.e))
"""torch raises two to a power three times as quickly as e."""


@dataclass(frozen=True)
class Space:
    """What the kernels share, fixed by the real rows."""

    centre: Tensor
    bandwidth: float
    """The median squared distance between real rows."""

    @classmethod
    def of(cls, real: Array, device: str = "cpu") -> "Space":
        vectors = torch.tensor(
            real[:: -(-len(real) // 1000)], dtype=torch.float32, device=float64_device(device)
        )
        return cls(vectors.mean(0), float(torch.pdist(vectors).median().square()) or 1.0)


class Embeddings:
    """A set of embeddings, and what can be worked out from it alone."""

    def __init__(self, vectors: Array, space: Space) -> None:
        self.vectors, self.space, self.size = vectors, space, len(vectors)
        self.k = min(NEIGHBOURS, max(self.size // 3, 1))
        # Far from the origin, float32 would lose small distances.
        self.centred = torch.tensor(vectors, dtype=torch.float32, device=space.centre.device) - space.centre
        self.squares = self.centred.square().sum(1)
        self.offsets = self.centred @ space.centre + space.centre.square().sum() / 2

    def compared(self, other: "Embeddings") -> Iterator[tuple[slice, Tensor, Tensor, Tensor]]:
        """For runs of rows: the sums of both kernels, the squared distances, and room of their size."""
        width, spare = self.centred.shape[1], None
        for run, block in blocks(self.centred, other.centred):
            spare = torch.empty_like(block) if spare is None else spare
            work = torch.add(other.offsets / width + 1, block, alpha=1 / width, out=spare[: len(block)])
            cubic = work.add_(self.offsets[run, None] / width).pow_(3).sum(1)
            squares = torch.add(other.squares, block, alpha=-2, out=block).add_(self.squares[run, None])
            torch.mul(squares, -LOG2_E / self.space.bandwidth, out=work)
            gaussian = work.clamp_(-80, 0).exp2_().sum(1)
            yield run, torch.stack([cubic, gaussian]).double().sum(1), squares, work

    @cached_property
    def within(self) -> tuple[Tensor, Tensor]:
        """The kernels' means over distinct pairs, and each row's squared distance to its k-th neighbour."""
        own = (self.squares.double() + 2 * self.offsets) / self.centred.shape[1] + 1
        sums = -torch.stack([own.pow(3).sum(), own.new_tensor(self.size)])
        radii = torch.empty_like(self.squares)
        for run, kernels, squares, _ in self.compared(self):
            sums += kernels
            radii[run] = -largest(squares.neg_(), self.k + 1)[0][:, -1]
        # A copy of a row lies within its radius, even if the row's neighbours are all copies too.
        return sums / (self.size * (self.size - 1)), radii.clamp_min(1e-5 * self.space.bandwidth)

    @cached_property
    def moments(self) -> tuple[Tensor, Tensor]:
        """The mean, and a matrix F such that FᵀF is the covariance."""
        vectors = self.centred.double()
        mean = vectors.mean(0)
        factor = vectors.sub_(mean).div_((self.size - 1) ** 0.5)
        if self.size > len(mean):
            values, axes = torch.linalg.eigh(factor.T @ factor)
            factor = values.clamp_min(0).sqrt()[:, None] * axes.T
        return mean, factor


def pairwise(real: Embeddings, other: Embeddings) -> dict[str, float]:
    """KID and Gaussian MMD, both unbiased and squared; precision, recall, density and coverage."""
    (real_means, real_radii), (other_means, other_radii) = real.within, other.within
    sums, balls = torch.zeros_like(real_means), torch.zeros_like(other_radii)
    covered, recalled = (torch.empty_like(real_radii, dtype=torch.bool) for _ in range(2))
    for run, kernels, squares, work in real.compared(other):
        sums += kernels
        covered[run] = squares.amin(1) < real_radii[run]
        recalled[run] = torch.sub(squares, other_radii, out=work).amin(1) < 0
        balls += squares.lt_(real_radii[run, None]).sum(0)
    kid, mmd = (real_means + other_means - 2 * sums / (real.size * other.size)).tolist()
    shares = {"precision": balls > 0, "recall": recalled, "density": balls / real.k, "coverage": covered}
    return {"kid": kid, "mmd": mmd} | {name: float(values.double().mean()) for name, values in shares.items()}


def frechet(real: Embeddings, other: Embeddings) -> float:
    """Singular values give the matrix root's trace, and stay real when a covariance is singular."""
    (real_mean, ours), (other_mean, theirs) = real.moments, other.moments
    spread = ours.square().sum() + theirs.square().sum() - 2 * torch.linalg.svdvals(ours @ theirs.T).sum()
    return max(float((real_mean - other_mean).square().sum() + spread), 0.0)


def vendi(embeddings: Embeddings) -> float:
    """The effective number of distinct samples, by cosine similarity."""
    unit = torch.nn.functional.normalize(embeddings.centred + embeddings.space.centre, dim=1)
    similarity = unit @ unit.T if embeddings.size < unit.shape[1] else unit.T @ unit
    shares = torch.linalg.eigvalsh(similarity.double()).clamp_min(0) / embeddings.size
    return float(torch.special.entr(shares).sum().exp())


def auc(real: Array, other: Array) -> float:
    """How well a probe tells the sets apart. Each half of the rows, in order, is judged by the other half."""
    sides = np.repeat([0, 1], [len(real), len(other)])
    folds = np.concatenate([np.arange(len(side)) * 2 // len(side) for side in (real, other)])
    scores = np.diff(out_of_fold(np.concatenate([real, other]), sides, folds))[:, 0]
    areas = []
    for fold in (0, 1):
        ranks, others = rankdata(scores[folds == fold]), sides[folds == fold] == 1
        areas.append((ranks[others].mean() - (others.sum() + 1) / 2) / (~others).sum())
    return float(np.mean(areas))
