import tracemalloc

import numpy as np
import pytest
from samples import write_audio

import synth
from synth.data import audio
from synth.engine.draws import Draws
from synth.engine.generator import Batch
from synth.engine.replay import generator_of
from synth.generators import audio as fx
from synth.generators.audio.backends import NUMPY
from synth.generators.audio.fitting import centred, centred_recording
from synth.generators.audio.recording import Recording
from synth.generators.audio.rendering import render, render_long
from synth.loading.chain import part_of

RATE = 4000


def bursts(seconds):
    """Half a second of a tone every five seconds, each louder than the last."""
    times = np.arange(seconds * RATE) / RATE
    level = (abs(times % 5 - 2.5) < 0.25) * (0.1 + 0.5 * times / seconds)
    return (level * np.sin(2 * np.pi * 300 * times)).astype(np.float32)


def whole_and_in_pieces(effects, wave):
    chain = fx.Compose(effects)
    plan = chain.plan(Draws(np.array([3])), np.array([len(wave) / RATE]))
    steps = [(effect, part_of(name, plan)) for name, effect in chain.items()]
    result, _ = render_long(steps, Recording([wave], RATE))
    assert result.length == len(wave)
    return render(steps, wave[None], RATE, NUMPY)[0], result.read(0, len(wave))


@pytest.mark.parametrize(
    "effects",
    [
        [fx.Gain(p=1), fx.Level(p=1), fx.Clipping(p=1)],
        [fx.Prevoicing(p=1), fx.Equalizer(p=1), fx.HighPass(p=1)],
        [fx.SpecAugment(p=1, frequency_masks=0)],
        [fx.Truncate(p=1)],
        *(
            [fx.Shift(p=1, min_shift_s=s, max_shift_s=s, edges=e)]
            for s in (-4, 4)
            for e in ("drop", "wrap", "keep")
        ),
    ],
)
def test_pieces_give_what_the_whole_clip_gives(effects):
    whole, pieces = whole_and_in_pieces(effects, bursts(70))
    assert np.abs(whole - pieces).max() < 1e-3


def test_a_room_rings_on_from_piece_to_piece(tmp_path):
    write_audio(tmp_path / "hall.wav", np.random.default_rng(0).normal(0, 0.1, 3 * RATE), RATE)
    whole, pieces = whole_and_in_pieces([fx.Reverb(tmp_path, p=1)], bursts(70))
    assert np.abs(whole - pieces).max() < 1e-4


@pytest.mark.parametrize("seconds", [3, 71])
def test_noise_runs_on_from_piece_to_piece_at_the_whole_clips_ratio(tmp_path, seconds):
    write_audio(tmp_path / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, seconds * RATE), RATE)
    wave = bursts(70)
    whole, pieces = whole_and_in_pieces([fx.BackgroundNoise(tmp_path, p=1)], wave)
    assert (whole - pieces).std() < 0.01 * (whole - wave).std()


@pytest.mark.parametrize("pace", [0.7, 1.6])
@pytest.mark.parametrize(("kind", "name"), [(fx.Speed, "rate"), (fx.VoiceChange, "tempo")])
def test_a_change_of_pace_is_about_the_whole_clips_middle(kind, name, pace):
    def starts(wave):
        loud = np.flatnonzero(abs(wave) > 0.03)
        return loud[np.diff(loud, prepend=-RATE) > RATE // 2] / RATE

    wave = bursts(70)
    _, pieces = whole_and_in_pieces([kind(p=1, **{f"min_{name}": pace, f"max_{name}": pace})], wave)
    expected = 35 + (starts(wave) - 35) / pace
    assert starts(pieces) == pytest.approx(expected[(expected > 0) & (expected < 70)], abs=0.1)


@pytest.mark.parametrize("seconds", [1, 80, 200])
def test_a_long_clip_is_fitted_as_a_short_one_is(seconds):
    wave = bursts(150)
    fitted = centred_recording(Recording([wave], RATE), seconds * RATE)
    assert np.array_equal(fitted.read(0, fitted.length), centred(wave, seconds * RATE))


def test_long_and_short_clips_replay_and_released_rows_are_rendered_whole(tmp_path):
    for seconds in (5, 65):
        write_audio(tmp_path / "in" / f"{seconds}.flac", bursts(seconds), RATE)
    effects = [{"name": name, "p": 1} for name in ("VoiceChange", "Dynamics", "Distortion")]
    made = synth.generate("audio", tmp_path / "in", views=2, effects=effects, out=tmp_path / "out")
    assert {(s["duration"], s["in_pieces"]) for s in made} == {(5, False), (65, True)}
    assert synth.verify(made)["identical"] == 4
    generator = generator_of(made)
    released = generator.render(Batch(made.table.drop_columns("in_pieces"), generator.source, "cpu"))
    assert [again.media.data == s.data for again, s in zip(released, made, strict=True)] == [
        not s["in_pieces"] for s in made
    ]
    fitted = synth.generate("audio", tmp_path / "in", duration=1, effects=effects, out=tmp_path / "fitted")
    assert [len(s.decode()) for s in fitted] == [RATE, RATE]


def test_hours_of_audio_are_never_in_memory_as_floats(tmp_path):
    samples = 2 * 3600 * 1000
    write_audio(tmp_path / "in" / "a.flac", np.resize(bursts(5), samples), 1000)
    source, effects = synth.open(tmp_path / "in"), [{"name": name, "p": 1} for name in ("Level", "Shift")]
    tracemalloc.start()
    made = synth.generate("audio", source, effects=effects, workers=1, out=tmp_path / "out")
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert made.table["duration"].to_pylist() == [7200] and peak < 4 * samples
    assert len(audio.decode(made[0].data)) == samples
    with pytest.raises(synth.SynthError, match="too long for one WAV"):
        synth.generate("audio", source, sample_rate=192_000, effects=[], out=tmp_path / "large")
