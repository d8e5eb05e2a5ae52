from dataclasses import replace

import numpy as np
import pytest
from samples import write_audio

import synth
from synth.spotting.frames import Clips, RunningSound, Words
from synth.spotting.network import STRIDE
from synth.spotting.streams import FRAMES, StreamSampler
from synth.spotting.verifier_windows import WindowCutter

LABELS, UP = ["_silence_", "_unknown_", "up"], 2


@pytest.fixture(scope="module")
def words(spotting):
    dataset = synth.open(spotting.known)
    return Words(Clips.read(dataset, dataset.table, 8000, None, 1), LABELS, ["up"], 1)


@pytest.fixture(scope="module")
def running(spotting, tmp_path_factory):
    folder = tmp_path_factory.mktemp("running")
    file = write_audio(folder / "radio.wav", spotting.recording(6, {2.1: spotting.whistle(300, 300)}))
    clips = synth.generate("background", file, words="up", guard="none", out=folder / "clips")
    return RunningSound(clips, clips.table, None, 1)


def test_speech_is_located_in_its_clip(words):
    spoken = words.classes > 0
    assert words.is_located.all()
    assert np.abs(words.start[spoken] - 4).max() <= 2 and np.abs(words.end[spoken] - 22).max() <= 2


@pytest.mark.parametrize("with_running", [False, True])
def test_a_keyword_is_due_just_after_a_whole_rising_whistle(words, running, with_running):
    sampler = StreamSampler(words, running if with_running else None, 1, seed=0)
    stream = sampler.stream(3)
    assert stream.power.shape == (FRAMES, 40) and np.isfinite(stream.power).all()
    np.testing.assert_array_equal(stream.power, sampler.stream(3).power)
    assert not np.array_equal(stream.power, replace(sampler, seed=1).stream(3).power)
    due = np.flatnonzero(np.diff(stream.classes == UP, prepend=False) & (stream.classes == UP))
    assert len(due) > 10 and not stream.is_negative[stream.classes == UP].any()
    pitch = stream.power.argmax(1)
    rises = [np.diff(pitch[max(STRIDE * step - 9, 0) : STRIDE * step - 2]).sum() > 2 for step in due]
    assert np.mean(rises) > 0.85


def test_the_verifier_s_windows_end_just_after_the_sound(words, running):
    cutter = WindowCutter(words, None, 15_360, 1, seed=0)
    waves, classes = cutter.words_block(0, 40)
    ends = np.array([np.flatnonzero(abs(wave) > 0.05)[-1] for wave in waves[classes == UP]])
    assert {1, UP} <= {*classes} and ends.min() > 15_360 - 8500 and ends.max() < 15_360 - 320
    [wave], _ = replace(cutter, running=running).running_block(np.array([40_000]))
    assert np.flatnonzero(abs(wave) > 0.05)[[0, -1]] == pytest.approx([8960, 13_760], abs=150)
