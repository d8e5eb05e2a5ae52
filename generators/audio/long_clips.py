"""Children of clips that are too long to be rendered in memory."""

import threading
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from synth.data import audio
from synth.data.media_file import MediaFile
from synth.data.storage import Location
from synth.engine.generator import Rendered

from .backends import backend_for
from .fitting import centred_recording
from .recording import Recording
from .rendering import NOT_FINITE, SILENCED, Step, render, render_long

_one_at_a_time = threading.Lock()
"""Each clip uses all cores, so memory does not grow with their number."""


@dataclass
class LongClips:
    """The last parent stays decoded for its other views.

    Args:
        folder: Holds the parents' media.
        duration: The seconds to fit each parent to, if any.
        workers: The number of threads.
    """

    folder: Location
    duration: float | None
    workers: int | None
    _last: dict[tuple[str, str], Recording] = field(default_factory=dict)

    def render(
        self, steps: list[Step], parent: dict[str, Any], rate: int, device: str, padding_s: float
    ) -> Rendered:
        """`steps` plan one child of this parent row, which first gets that much silence at each end."""
        with _one_at_a_time:
            recording = self._decoded(parent, rate, device)
            if padding := round(padding_s * rate):
                recording = recording.like(recording.blocks(-padding, recording.length + padding))
            if recording.length > audio.LONG_S * rate:
                result, lost = render_long(steps, recording)
            else:
                flags = np.zeros(1, bool)
                result = recording.at_once(lambda waves, clips: render(steps, waves, rate, clips.on, flags))
                lost = bool(flags[0])
            if not np.isfinite(result.energy):
                return Rendered(rejected=NOT_FINITE)
            media = audio.encode_blocks(result.blocks(), result.length, result.peak, rate)
        return Rendered(media, rejected=SILENCED if lost else None)

    def _decoded(self, parent: dict[str, Any], rate: int, device: str) -> Recording:
        if (key := (parent["id"], device)) not in self._last:
            self._last.clear()
            with MediaFile.of(self.folder, parent).open() as file:
                whole = Recording(audio.stream(file, rate), rate, backend_for(device), self.workers)
            self._last[key] = (
                centred_recording(whole, round(self.duration * rate)) if self.duration else whole
            )
        return self._last[key]
