"""Changing pitch and tempo: overlap-add at the best-matching offsets (WSOLA), and resampling by FFT."""

import math

import numpy as np
from scipy.fft import next_fast_len, prev_fast_len

from synth.data.columns import Array

from .backends import NUMPY, Backend, Clips, Values

HOP_S, SEARCH_S, MATCH_RATE = 0.012, 0.006, 8000


def retime(waves: Values, pitch: Array, tempo: Array | None, slowest: float, clips: Clips) -> Values:
    """Multiply each clip's frequencies by `pitch` and its pace by `tempo`, about its middle.

    With no `tempo`, pace follows pitch, as on a tape. `slowest` is the least pace that any row can have.
    Pitch moves to the nearest ratio of two quick FFT sizes, which is within 0.5% for a clip of a second.
    """
    on, length = clips.on, clips.length
    size, sizes = fft_sizes(pitch, slowest, clips)
    if tempo is None:
        tempo = sizes / size
    else:
        waves = _stretch(waves, sizes / size / tempo, int(sizes.max()), clips)
    spectra = on.zeros(len(waves), size // 2 + 1, dtype=on.xp.complex64)
    for source_size in np.unique(sizes).tolist():
        rows, bins = on.put(np.flatnonzero(sizes == source_size)), min(source_size, size) // 2
        spectra[rows, :bins] = on.fft.rfft(waves[rows], source_size)[:, :bins] * (size / source_size)
    return on.cut(
        on.fft.irfft(spectra, size), np.rint((length / tempo - length) / 2).astype(np.int64), length
    )


def fft_sizes(pitch: Array, slowest: float, clips: Clips) -> tuple[int, Array]:
    """The size of the FFT that gives the result, and that of each clip's own. Their ratio is its pitch."""
    size = next_fast_len(math.ceil(clips.length / min(slowest, 1) * 1.01) + clips.rate // 100, real=True)
    return size, np.array([_nearest_quick_size(wanted) for wanted in (pitch * size).tolist()])


def _nearest_quick_size(wanted: float) -> int:
    whole = max(round(wanted), 2)
    return int(min(prev_fast_len(whole), next_fast_len(whole), key=lambda size: abs(size - wanted)))


def _stretch(waves: Values, factors: Array, length: int, clips: Clips) -> Values:
    """Make each clip `factors` times as long at the same pitch, and return `length` samples."""
    on = clips.on
    step = max(1, clips.rate // MATCH_RATE)
    hop, search = (max(1, round(seconds * clips.rate / step)) for seconds in (HOP_S, SEARCH_S))
    frames, coarse_length = length // (hop * step) + 2, -(-clips.length // step)
    before, after = hop + search, 4 * hop + 2 * search
    padded = on.pad(waves, before * step, (coarse_length + after) * step - clips.length)
    coarse = padded[:, ::step]
    for offset in range(1, step):
        coarse = coarse + padded[:, offset::step]
    # Frame k is centred on output sample k * hop. Past the clip's end, every candidate is silent.
    nominal = np.rint(np.arange(frames) * hop / factors[:, None]).astype(np.int64)
    starts = best_starts(on, coarse + 0, on.put(nominal.clip(None, coarse_length + before)), hop, search)
    rows, width = on.arange(len(waves))[:, None], hop * step
    window = on.put(np.sin(np.pi * (np.arange(2 * width) + 0.5) / (2 * width)) ** 2)
    pieces = on.windows(padded, 2 * width)[rows, starts * step] * window
    return (pieces[:, :-1, width:] + pieces[:, 1:, :width]).reshape(len(waves), -1)[:, :length]


def best_starts(on: Backend, coarse: Values, earliest: Values, hop: int, search: int) -> Values:
    """For each frame, the start near `earliest` that best continues the frame before.

    Samples are rounded to small integers first. Their sums are then exact, so every device picks alike.
    """
    if on is NUMPY:
        from . import wsola_cpu

        return wsola_cpu.best_starts(coarse, earliest, hop, search)
    xp, rows = on.xp, on.arange(len(coarse))

    def rounded(values: Values) -> Values:
        return (values * on.ratio(127, on.peak(values))).round()

    regions = rounded(on.windows(coarse, hop + 2 * search)[rows[:, None], earliest])
    candidates, halves = on.windows(regions, hop), on.windows(coarse, hop)
    energy = (regions * regions).cumsum(-1)
    norms = xp.sqrt(
        energy[..., hop - 1 :] - energy[..., : 2 * search + 1] + regions[..., : 2 * search + 1] ** 2 + 1
    )
    starts = earliest + search
    for frame in range(1, starts.shape[1]):
        continuation = rounded(halves[rows, starts[:, frame - 1] + hop])
        match = xp.linalg.vecdot(candidates[:, frame], continuation[:, None]) / norms[:, frame]
        starts[:, frame] = earliest[:, frame] + match.argmax(-1)
    return starts
