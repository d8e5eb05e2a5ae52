"""Timing the loader against the training step, and choosing how often to reuse a decoded batch."""

from dataclasses import dataclass, field
from statistics import median

MAX_ECHOES = 4
"""Beyond this, repeated samples teach much less than fresh ones."""


def busy_share(loader_rate: float, step_rate: float, echo: int = 1) -> float:
    """How much of the time a step has a batch to work on. Rates are samples a second, the loader's fresh."""
    return min(loader_rate * echo / step_rate, 1.0)


@dataclass
class Timings:
    """Seconds spent on each batch of an epoch. Medians are used, since the first few load and compile."""

    decoding: list[float] = field(default_factory=list)
    transforming: list[float] = field(default_factory=list)
    stepping: list[float] = field(default_factory=list)

    def rates(self, batch_size: int, workers: int, echo: int) -> tuple[float, float]:
        """Fresh samples that the workers can make in a second, and samples that the step can take."""
        decode, transform, step = self._medians()
        return batch_size * max(workers, 1) / (decode + transform * echo), batch_size / step

    def _medians(self) -> tuple[float, float, float]:
        return median(self.decoding), median(self.transforming), median(self.stepping)

    def best_echo(self, workers: int) -> int:
        """The factor at which the steps on a batch take as long as the workers need for the next."""
        if not self.stepping:
            return 1
        decode, transform, step = self._medians()
        spare = step * workers - transform if workers else step + transform
        if spare <= 0:  # the transforms alone keep the workers busy, and an echo saves only the decoding
            spare = transform
        return max(1, min(MAX_ECHOES, round(decode / max(spare, 1e-9))))
