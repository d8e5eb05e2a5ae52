"""Blur and flatness of images, and silence and clipping of audio, each from 0 to 1."""

import math
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from synth import progress
from synth.data import audio
from synth.data.cache_entries import cache_entry
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.models.vector_cache import VectorCache
from synth.parallel import thread_map

SIDE, STRIDE, SHADES = 256, 9, 9
ROUNDING = 0.3
"""What eight bits and light compression add to the squared difference between neighbours."""
FRAMES_A_SECOND, SILENT_DB = 40, -60
FULL_SCALE, LOUD = 0.999, 0.1
ROWS_A_JOB = 16
VERSION = 1
"""Of the cached values. Raise it when a measure changes."""


def of_image(data: bytes, width: int, height: int) -> dict[str, float]:
    """Measured in grey, with the short side at 256 pixels or less: the scale at which models see images."""
    import cv2

    from synth.data import image, jpeg

    scale = min(SIDE / min(width, height), 1)
    if data.startswith(jpeg.START):
        halved = {8: cv2.IMREAD_REDUCED_GRAYSCALE_8, 4: cv2.IMREAD_REDUCED_GRAYSCALE_4}
        halved |= {2: cv2.IMREAD_REDUCED_GRAYSCALE_2, 1: cv2.IMREAD_GRAYSCALE}
        grey = cv2.imdecode(
            np.frombuffer(data, np.uint8), next(halved[by] for by in halved if by * scale <= 1)
        )
    else:
        pixels = image.decode(data)
        grey = pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY)
    assert grey is not None
    grey = cv2.resize(grey, (round(width * scale), round(height * scale)), interpolation=cv2.INTER_AREA)
    shades = np.convolve(np.bincount(grey.ravel(), minlength=256), np.ones(SHADES))
    return {"blur": _blur(grey), "flatness": shades.max() / grey.size}


def _blur(grey: Array) -> float:
    """Across a smooth slope, brightness changes nine times as much in nine pixels as in one; across sharp
    edges, far less. The worse direction counts, so shake does, unless it has next to no detail.
    """
    import cv2

    def change(lines: Array, gap: int) -> float:
        return cv2.norm(lines[gap:], lines[:-gap], cv2.NORM_L2SQR) / lines[gap:].size

    ways = [(change(x, STRIDE), change(x, 1)) for x in (grey, cv2.transpose(grey)) if len(x) > STRIDE]
    least = max(ways, default=(0, 0))[0] / 20
    ratios = [far / max(near - ROUNDING, near / 3) for far, near in ways if far > least]
    return min(math.sqrt(max(ratios, default=0)) / STRIDE, 1)


def of_audio(data: bytes, sample_rate: int) -> dict[str, float]:
    """A sample is clipped if it is at full scale, or lies on a flat top that was turned down afterwards."""
    wave = audio.decode(data)
    size = min(sample_rate // FRAMES_A_SECOND, len(wave))
    powers = wave[: len(wave) // size * size].reshape(-1, size).var(1)
    levels = np.abs(wave)
    clipped, peak = levels >= FULL_SCALE, levels.max()
    if peak > LOUD:
        at_peak = levels >= peak * 0.9999
        clipped[1:-1] |= at_peak[1:-1] & at_peak[2:] & at_peak[:-2]
    return {"silence": np.mean(powers < 10 ** (SILENT_DB / 10)).item(), "clipping": clipped.mean().item()}


MEASURES: dict[str, tuple[Callable[..., dict[str, float]], tuple[str, ...], tuple[str, ...]]] = {
    "image": (of_image, ("width", "height"), ("blur", "flatness")),
    "audio": (of_audio, ("sample_rate",), ("silence", "clipping")),
}
"""For each kind of media: the function, the columns that it takes, and what it gives."""


def measure_signals(dataset: Dataset, rows: Rows, kind: str, workers: int | None) -> dict[str, Array]:
    """They are cached by each file's hash."""
    measure, facts, names = MEASURES[kind]

    def job(batch: pa.Table) -> Array:
        found = map(measure, dataset.read(batch), *(batch[name].to_pylist() for name in facts))
        values = np.array([[each[name] for name in names] for each in found], np.float32)
        advance(len(batch))
        return values

    def compute(missing: Array) -> Array:
        batches = rows.subset(missing).batches([*facts, *PLACE])
        jobs = (
            batch.slice(start, ROWS_A_JOB) for batch in batches for start in range(0, len(batch), ROWS_A_JOB)
        )
        advance(len(rows) - len(missing))
        return np.concatenate([*thread_map(job, jobs, workers)])

    with progress.bar("measuring", len(rows)) as advance:
        cache = VectorCache(cache_entry("measures", f"{kind}-{VERSION}", rows))
        return dict(zip(names, cache.get_or_compute(rows["sha256"], compute).T.astype(float), strict=True))


def join_measures(batches: Iterable[dict[str, Array]], total: int) -> dict[str, Array]:
    """Concatenate each measure's batches, which have `total` values in all, without holding them twice."""
    joined, start = dict[str, Array](), 0
    for batch in batches:
        joined = joined or {name: np.empty(total, values.dtype) for name, values in batch.items()}
        for name, values in batch.items():
            joined[name][start : start + len(values)] = values
        start += len(values)
    return joined
