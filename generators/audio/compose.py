"""Effects as a Python transform."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from synth.data.dataset import Dataset
from synth.engine.draws import Draws
from synth.engine.options import replace_inputs
from synth.errors import SynthError
from synth.parallel import thread_map

from . import chain
from .backends import NUMPY, backend_for
from .effect import Effect, Waves

SAMPLES_A_THREAD = 1 << 19


class Compose:
    """Apply effects in order, with a fresh draw for every clip.

    Takes a float tensor or array `[..., T]` and returns a new one of the same kind, shape and device.
    Each call takes one key from torch's generator.
    """

    def __init__(self, transforms: Iterable["Effect | Compose"]) -> None:
        self.effects: list[Effect] = []
        for transform in transforms:
            if not isinstance(transform, Effect | Compose):
                raise SynthError(f"{transform!r} is not a Synth audio transform. See `Audiomentations`.")
            self.effects += transform.effects if isinstance(transform, Compose) else [transform]

    def with_inputs(self, change: Callable[[Dataset], Dataset]) -> "Compose":
        """The same effects, with each one's noises or rooms changed."""
        return Compose(replace_inputs(self.effects, change))

    def __call__(self, waves: Waves, sample_rate: int = 16_000) -> Waves:
        import torch

        given: Any = torch.tensor(np.ascontiguousarray(waves)) if isinstance(waves, np.ndarray) else waves
        if not (isinstance(given, torch.Tensor) and given.is_floating_point() and given.ndim):
            raise SynthError("Audio must be a float tensor or array [N, T], with full scale at 1.")
        if not given.numel():
            return waves
        rows = given.detach().reshape(-1, given.shape[-1]).float().contiguous()
        seconds = np.full(len(rows), rows.shape[1] / sample_rate)
        steps = chain.plan(self.effects, Draws.from_torch(len(rows)), seconds)
        if rows.device.type == "cpu":
            result = torch.from_numpy(_on_threads(steps, rows.numpy(), sample_rate, torch.get_num_threads()))
        else:
            result = chain.render(steps, rows, sample_rate, backend_for(str(rows.device)))
        shaped: Any = result.reshape(given.shape).to(given.dtype)
        same_kind: Waves = shaped.numpy() if isinstance(waves, np.ndarray) else shaped
        return same_kind


def _on_threads(steps: list[chain.Planned], waves: Any, rate: int, threads: int) -> Any:
    threads = min(threads, len(waves), waves.size // SAMPLES_A_THREAD)
    if threads < 2:
        return chain.render(steps, waves, rate, NUMPY)
    size = -(-len(waves) // threads)
    spans = [slice(start, start + size) for start in range(0, len(waves), size)]
    done = thread_map(
        lambda s: chain.render([step[s] for step in steps], waves[s], rate, NUMPY), spans, threads
    )
    return np.concatenate(list(done))
