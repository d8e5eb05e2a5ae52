"""Blank clips, for a class that will hold background noise alone."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.data import audio
from synth.data.columns import Columns
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Generator, Rendered


class Silence(Generator):
    """Make blank clips, which the audio generator then fills with the noise that speech gets."""

    name = "silence"

    label: str = "_silence_"
    """The clips' label."""
    duration: float = Field(1, ge=0.01, le=audio.MAX_MADE_SECONDS)
    """In seconds."""
    sample_rate: int = Field(16_000, ge=audio.RATES.start, lt=audio.RATES.stop)
    """In hertz."""

    def labels(self) -> Sequence[str]:
        return [self.label]

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        return {}

    def render(self, batch: Batch) -> Sequence[Rendered]:
        blank = np.zeros(round(self.duration * self.sample_rate), np.float32)
        return [Rendered(audio.encode(blank, self.sample_rate))] * len(batch)
