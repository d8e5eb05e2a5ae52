"""Simulated rooms."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from pydantic import PositiveFloat

from synth.data import audio
from synth.data.columns import Array, Columns
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Generator, Rendered

RATE, MAX_REFLECTIONS, SABINE = 48_000, 40, 0.161
SMALLEST_M, LARGEST_M, CLEARANCE_M = (2.5, 2.5, 2.3), (8, 7, 3.5), 0.3


class Rooms(Generator):
    """Simulate the impulse responses of rooms, by the image-source method."""

    name = "rooms"
    libraries = ("pyroomacoustics",)
    part_size, batch_sizes = 32, {"cpu": 4, "cuda": 4}

    rt60_s: tuple[PositiveFloat, PositiveFloat] = (0.12, 0.6)
    """The range of reverberation times (RT60), in seconds."""
    distance_m: tuple[PositiveFloat, PositiveFloat] = (0.1, 2.5)
    """The range of distances from the speaker to the microphone, in metres."""

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        size = draws.uniform("size", SMALLEST_M, LARGEST_M, 3)
        microphone = draws.uniform("microphone", 2 * CLEARANCE_M, size - 2 * CLEARANCE_M, 3)
        direction = draws.normal("direction", 3) * (1, 1, 0.4)
        distance = draws.log_uniform("distance", *self.distance_m)
        mouth = microphone + direction * (distance / np.linalg.norm(direction, axis=1))[:, None]
        return {
            "size_m": size,
            "microphone_m": microphone,
            "mouth_m": mouth.clip(CLEARANCE_M, size - CLEARANCE_M),
            "rt60_s": draws.uniform("rt60", *self.rt60_s),
        }

    def render(self, batch: Batch) -> Sequence[Rendered]:
        rooms = zip(*(batch[name] for name in ("size_m", "microphone_m", "mouth_m", "rt60_s")), strict=True)
        return [Rendered(audio.encode(_simulate(*room), RATE)) for room in rooms]


def _simulate(size: Array, microphone: Array, mouth: Array, rt60: float) -> Array:
    import pyroomacoustics

    pyroomacoustics.constants.set("num_threads", 1)  # its sums differ by thread count
    surface = 2 * (size * np.roll(size, 1)).sum()
    absorption = 1 - np.exp(-SABINE * size.prod() / (surface * rt60))  # Eyring's formula
    reflections = min(MAX_REFLECTIONS, int(np.log(1e-5) / np.log1p(-absorption)) + 1)
    walls = pyroomacoustics.Material(float(absorption))
    room = pyroomacoustics.ShoeBox(size, RATE, materials=walls, max_order=reflections)
    room.add_source(mouth).add_microphone(microphone).compute_rir()
    response = room.rir[0][0][: int(0.8 * rt60 * RATE)]
    return np.asarray(0.9 * response / np.abs(response).max(), np.float32)
