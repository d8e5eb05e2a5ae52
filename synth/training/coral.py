"""CORAL (Sun, Feng and Saenko): giving generated features the covariance of real ones."""

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array


def coral_loss(generated: Tensor, real: Tensor) -> Tensor:
    """The squared distance between the covariances, relative to their size, so it suits any layer."""
    if min(len(generated), len(real)) < 2:
        return real.new_zeros(())
    ours, theirs = torch.cov(generated.T), torch.cov(real.T)
    size = ours.square().sum() + theirs.square().sum()
    return (ours - theirs).square().sum() / size.clamp_min(1e-12)


def recoloured(generated: Array, real: Array) -> Array:
    """Fixed features, whitened and then given the real ones' mean and covariance."""
    moved = (generated - generated.mean(0)) @ (_root(generated, -0.5) @ _root(real, 0.5))
    return np.asarray(moved + real.mean(0), generated.dtype)


def _root(features: Array, power: float) -> Array:
    """A power of the covariance, shrunk toward its mean variance because real rows are few."""
    values, vectors = np.linalg.eigh(np.atleast_2d(np.cov(features, rowvar=False, bias=True)))
    return np.asarray(vectors * (values + values.mean() + 1e-9) ** power @ vectors.T)
