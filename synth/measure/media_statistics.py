"""Simple statistics of media, such as brightness or duration, and how far their distributions differ."""

from collections.abc import Sequence
from math import inf
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data import audio
from synth.data.columns import Array, to_numpy
from synth.data.dataset import Dataset, Sample
from synth.data.parts import PLACE
from synth.data.rows import Rows
from synth.data.words import HAS_UNSPACED, fold, split
from synth.measure.halves import draw_halves, estimate

REPEATS, MOST_BINS, RATE, FRAME, SIDE = 20, 10, 16_000, 400, 256


def media_statistics(dataset: Dataset, rows: Rows) -> dict[str, Array]:
    stored = rows.load(["id", "media", "text", *PLACE])
    measured = [
        STATISTICS[sample["media"] or "text"](sample)
        for start in range(0, len(stored), 16)
        for sample in dataset.samples(stored.slice(start, 16))
    ]
    table = pa.Table.from_pylist(measured)
    return {name: to_numpy(table[name]).astype(float) for name in table.column_names}


def _image(sample: Sample) -> dict[str, float]:
    import cv2

    pixels = sample.decode()
    height, width = pixels.shape[:2]
    if max(height, width) > SIDE:
        pixels = cv2.resize(pixels, (min(width, SIDE), min(height, SIDE)), interpolation=cv2.INTER_AREA)
    colour = pixels if pixels.ndim == 3 else cv2.cvtColor(pixels, cv2.COLOR_GRAY2RGB)
    grey = cv2.cvtColor(colour, cv2.COLOR_RGB2GRAY)
    return {
        "brightness": float(grey.mean() / 255),
        "contrast": float(grey.std() / 255),
        "saturation": float(cv2.cvtColor(colour, cv2.COLOR_RGB2HSV)[..., 1].mean() / 255),
        "sharpness": float(cv2.Laplacian(grey, cv2.CV_32F).std() / 255),
        "side, px": (width * height) ** 0.5,
        "aspect": width / height,
    }


def _audio(sample: Sample) -> dict[str, float]:
    wave = audio.decode(sample.data or b"", RATE)
    frames = np.pad(wave, (0, -len(wave) % FRAME if len(wave) else FRAME)).reshape(-1, FRAME)
    powers = np.square(frames).mean(1) + 1e-10
    spectrum = np.square(np.abs(np.fft.rfft(frames * np.hanning(FRAME)))).sum(0) + 1e-12
    return {
        "duration, s": round(len(wave) / RATE, 2),
        "level, dB": float(10 * np.log10(powers.mean())),
        "background, dB": float(10 * np.log10(np.quantile(powers, 0.1))),
        "spectral centre, Hz": float(np.average(np.fft.rfftfreq(FRAME, 1 / RATE), weights=spectrum)),
    }


def _text(sample: Sample) -> dict[str, float]:
    text = sample["text"] or ""
    words = split(fold(text)) if HAS_UNSPACED.search(text) else fold(text).split()
    return {
        "characters": len(text),
        "words": len(words),
        "distinct words": len({*words}) / max(len(words), 1),
    }


STATISTICS = {"image": _image, "audio": _audio, "text": _text}


def binned(real: Array, other: Array) -> list[Array]:
    """Bins at the real values' quantiles. A value that many rows share gets a bin to itself."""
    count = int(np.clip(min(len(real), len(other)) // 10, 2, MOST_BINS))
    edges = np.unique(np.quantile(real, np.arange(1, count) / count))
    shared = np.array([(real == edge).sum() > 1 for edge in edges])
    edges = np.sort(np.r_[edges, np.nextafter(edges[shared], inf)])
    return [np.searchsorted(edges, side, side="right") for side in (real, other)]


def kl_and_psi(real: Array, other: Array) -> tuple[float, float]:
    """KL(real ‖ other) in nats and the population stability index, of two arrays of bin numbers.

    Half a row is added to each bin that either uses, so an empty one gives a finite figure.
    """
    counts = np.stack(
        [np.bincount(side, minlength=max(real.max(), other.max()) + 1) for side in (real, other)]
    )
    padded = counts[:, counts.any(0)] + 0.5
    ours, theirs = padded / padded.sum(1, keepdims=True)
    return float(ours @ np.log(ours / theirs)), float((ours - theirs) @ np.log(ours / theirs))


def divergences(bins: Sequence[Array], units: tuple[Array, Array], seed: int) -> dict[str, Any]:
    (real, other), random, found = bins, np.random.default_rng(seed % 2**64), []
    for _ in range(REPEATS):
        halves = draw_halves(*units, random)
        found.append(
            [kl_and_psi(real[halves.reference], side) for side in (other[halves.other], real[halves.floor])]
        )
    values, floors = np.transpose(found, (1, 2, 0))
    return {name: estimate(values[i], floors[i], (0, inf)) for i, name in enumerate(("kl", "psi"))}
