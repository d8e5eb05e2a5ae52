"""Moving the spectral envelope while the harmonics stay: a longer or shorter vocal tract."""

import numpy as np

from synth.data.columns import Array

from .backends import Clips, Values

FRAME_S = 0.032
SMOOTHING_HZ = 100
"""The envelope is the magnitude spectrum under a Gaussian this wide, which hides the harmonics of speech."""
MAX_GAIN, FLOOR = 12, 1e-3


def move_formants(waves: Values, ratios: Array, clips: Clips) -> Values:
    on, xp = clips.on, clips.on.xp
    hop = 2 ** round(np.log2(FRAME_S * clips.rate / 2))
    size, frames = 2 * hop, -(-clips.length // hop) + 1
    window = on.put(np.sin(np.pi * (np.arange(size) + 0.5) / size))
    padded = on.pad(waves, hop, frames * hop - clips.length)
    spectra = on.fft.rfft(on.windows(padded, size)[:, ::hop] * window)

    lags = np.minimum(np.arange(size), size - np.arange(size)) / clips.rate
    smoothing = on.put(np.exp(-2 * (np.pi * SMOOTHING_HZ * lags) ** 2))
    magnitudes = xp.sqrt(spectra.real * spectra.real + spectra.imag * spectra.imag)
    envelope = on.fft.rfft(on.fft.irfft(magnitudes, size) * smoothing).real
    envelope = envelope + (FLOOR * on.peak(envelope) + 1e-12)

    place = np.minimum(np.arange(hop + 1) / ratios[:, None], hop - 1e-6)
    below = place.astype(np.int64)
    low, moved = on.take(envelope, below), on.take(envelope, below + 1)
    moved -= low
    moved *= on.put(place - below)[:, None]
    moved += low
    moved /= envelope
    spectra *= moved.clip(None, MAX_GAIN)
    pieces = on.fft.irfft(spectra, size)
    pieces *= window
    result = (pieces[:, :-1, hop:] + pieces[:, 1:, :hop]).reshape(len(waves), -1)[:, : clips.length]
    return result * on.ratio(on.rms(waves), on.rms(result))
