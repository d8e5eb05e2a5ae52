"""What the small network learns to imitate: the principal components of a pretrained encoder's features."""

import numpy as np
from scipy.ndimage import uniform_filter1d

from synth.data.columns import Array
from synth.spotting.network import TARGETS
from synth.spotting.whisper_encoder import Embedder, WhisperEncoder
from synth.training.spectrograms import HOP, RATE

CHUNK, SAMPLE = 6 * RATE, 600 * RATE


class Teacher:
    """Gives the targets for clips.

    Args:
        encoder: The pretrained encoder.
        sample: Clips `[N, samples]` to find the components in, of about `SAMPLE` samples in all.
        device: Where the encoder runs.
    """

    def __init__(self, encoder: WhisperEncoder, sample: Array, device: str) -> None:
        self._embed = Embedder(encoder, CHUNK, device)
        features = self._features(sample)
        self._mean = uniform_filter1d(features.mean(0), 5, 0)  # the encoder adds each frame's position
        centred = (features - self._mean).reshape(-1, encoder.width).astype(np.float64)
        variances, components = np.linalg.eigh(centred.T @ centred / len(centred))
        spreads, components = np.sqrt(variances[::-1][:TARGETS].clip(1e-6)), components[:, ::-1][:, :TARGETS]
        self._projection = np.zeros((encoder.width, TARGETS), np.float32)
        self._projection[:, : len(spreads)] = components / np.sqrt(spreads * spreads.mean())  # half whitened

    def _features(self, clips: Array) -> Array:
        """The clips are heard in a row, as Whisper heard its speech."""
        levelled = clips / (np.abs(clips).max(1, keepdims=True) + 1e-20) ** 0.5
        return self._embed(np.pad(levelled.ravel(), (0, -clips.size % CHUNK)).reshape(-1, CHUNK))

    def targets(self, clips: Array) -> Array:
        """`[N, samples]` to `[N, samples / HOP, TARGETS]`. Each is the mean of a frame and the one before."""
        frames = ((self._features(clips) - self._mean) @ self._projection).reshape(-1, TARGETS)
        paired = (frames + np.roll(frames, 1, 0)) / 2
        return np.asarray(paired[: clips.size // HOP].reshape(len(clips), -1, TARGETS))
