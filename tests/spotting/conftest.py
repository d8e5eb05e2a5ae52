"""One small model for all the tests. Its keyword is a whistle that rises; the other word falls."""

from types import SimpleNamespace

import numpy as np
import pytest
from samples import RATE, write_audio

import synth


def whistle(low, high, seconds=0.3, rate=RATE):
    phase = 2 * np.pi * np.cumsum(np.geomspace(low, high, round(seconds * rate))) / rate
    return (0.3 * np.sin(phase) * np.hanning(len(phase)) ** 0.3).astype(np.float32)


def recording(seconds, sounds, rate=RATE, seed=0):
    """Faint noise, with each sound at its time."""
    wave = np.random.default_rng(seed).normal(0, 0.002, round(seconds * rate)).astype(np.float32)
    for start, sound in sounds.items():
        wave[round(start * rate) :][: len(sound)] += sound
    return wave


def write_words(folder, speakers):
    for speaker in speakers:
        low, high = 500 + 7 * speaker, 2500 + 31 * speaker
        words = {"up": {0.1: whistle(low, high)}, "_unknown_": {0.1: whistle(high, low)}, "_silence_": {}}
        for label, sounds in words.items():
            write_audio(folder / label / f"s{speaker}_nohash_0.wav", recording(0.5, sounds, seed=speaker))
    return folder


@pytest.fixture(scope="package")
def spotting(tmp_path_factory):
    folder = tmp_path_factory.mktemp("spotting")
    known, unheard = write_words(folder / "known", range(20)), write_words(folder / "unheard", range(20, 24))
    data = synth.mix(real=known, test=unheard, out=folder / "data")
    report = synth.spotter(data, out=folder / "model", steps=60, teacher="none")
    return SimpleNamespace(
        data=data,
        known=known,
        unheard=unheard,
        report=report,
        model=folder / "model",
        whistle=whistle,
        recording=recording,
    )
