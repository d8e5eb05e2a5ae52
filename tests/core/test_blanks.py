import numpy as np
import pytest
from pictures import write
from samples import RATE, tone, write_audio

import synth
from synth.data.media import Media
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Rendered
from synth.engine.planning import Planner
from synth.generators.audio import BackgroundNoise, Compose, Level, Shift
from synth.generators.audio.backends import NUMPY
from synth.generators.audio.rendering import render
from synth.generators.text.edits import Edits
from synth.loading.chain import part_of

WIDE_SHIFT = {"name": "Shift", "p": 1, "min_shift_s": -0.4, "max_shift_s": 0.4}


def test_a_silent_child_is_drawn_again_unless_its_parent_is_silent(tmp_path):
    write_audio(tmp_path / "clips/beep/a.wav", np.pad(tone(440, 0.05), (0, RATE // 2)))
    write_audio(tmp_path / "clips/quiet/a.wav", np.zeros(RATE // 2))
    made = synth.generate("audio", tmp_path / "clips", views=8, effects=[WIDE_SHIFT], out=tmp_path / "out")
    assert [(s["label"], s.decode().max() > 0.1) for s in made] == [("beep", True)] * 8 + [
        ("quiet", False)
    ] * 8
    assert {(r["label"], r["rejected"][:5]) for r in made.rejected.to_pylist()} == {("beep", "blank")}


def test_a_flat_child_is_drawn_again_unless_its_parent_is_flat(tmp_path):
    red = np.full((32, 32, 3), (200, 0, 0), np.uint8)
    write(tmp_path / "photos/plain/a.png", red)
    red[:12] = 255
    write(tmp_path / "photos/striped/a.png", red)
    made = synth.generate(
        "crop", tmp_path / "photos", views=8, size=8, scale=(0.1, 0.3), out=tmp_path / "out"
    )
    varied = [(s["label"], np.ptp(s.decode()[..., 1]) > 0) for s in made]
    assert varied == [("plain", False)] * 8 + [("striped", True)] * 8
    assert set(made.rejected["rejected"].to_pylist()) == {"blank: one flat colour"}


def test_a_plug_in_is_checked_too(tmp_path, monkeypatch):
    silence = Media(write_audio(tmp_path / "a.wav", np.full(99, 0.5)).read_bytes(), "wav")
    results = [Rendered(text=" \u200b\n"), Rendered(silence), Rendered(text="👍")]
    monkeypatch.setattr(Edits, "render", lambda self, batch: results)
    generator = Edits.build({"from": write(tmp_path / "texts.csv", "text\nsome words\n"), "views": 3})
    batch = Batch(Planner(generator).rows(np.arange(3)), generator.source, "cpu")
    assert [r.rejected for r in generator.render_checked(batch)] == ["blank: no text", "blank: silent", None]


def test_noise_does_not_hide_that_the_sound_was_shifted_away():
    wave = np.pad(tone(440, 0.05), (0, RATE // 2)) + tone(50, 0.55, level=0.003)
    effects = [Shift(p=1, min_shift_s=-0.4, max_shift_s=0.4), Level(p=1), BackgroundNoise(p=1)]
    chain, lost = Compose(effects), np.zeros(16, bool)
    plan = chain.plan(Draws(np.arange(16)), np.full(16, 0.55))
    steps = [(effect, part_of(name, plan)) for name, effect in chain.items()]
    render(steps, np.tile(wave, (16, 1)), RATE, NUMPY, lost)
    assert 0 < lost.sum() < 16
    assert np.array_equal(lost, plan["Shift_shift_s"] < -0.048)


@pytest.mark.parametrize("seconds", [0.005, 0.025, 0.1])
def test_shift_keeps_half_of_a_very_short_clip(seconds):
    shifted = Shift(p=1)(np.ones((50, round(seconds * RATE)), np.float32))
    assert 0.49 <= shifted.mean(1).min() < 0.8


def test_a_child_of_noise_alone_is_not_kept_and_a_short_clip_gets_all_its_children(tmp_path):
    write_audio(
        tmp_path / "clips/early/a.wav", np.pad(tone(440, 0.05), (0, RATE // 2)) + tone(50, 0.55, level=0.003)
    )
    write_audio(tmp_path / "clips/short/a.wav", tone(440, 0.025))
    effects = [WIDE_SHIFT, {"name": "Level", "p": 1}, {"name": "BackgroundNoise", "p": 1}]
    made = synth.generate("audio", tmp_path / "clips", views=8, effects=effects, out=tmp_path / "out")
    assert len(made) == 16
    assert all(abs(np.abs(np.fft.rfft(s.decode(), RATE)).argmax() - 440) < 20 for s in made)
    assert set(made.rejected["label"].to_pylist()) == {"early"}
