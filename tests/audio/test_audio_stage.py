import shutil

import numpy as np
import pytest
from samples import RATE, tone, write_audio

import synth
from synth.data import audio
from synth.generators.audio import BackgroundNoise
from synth.generators.audio.stage import default_effects


def test_clips_keep_their_rate_and_length_unless_told(tmp_path):
    for rate, seconds in ((8000, 0.3), (44_100, 1.7)):
        write_audio(tmp_path / "in" / f"{rate}.flac", np.stack([tone(300, seconds, rate)] * 2, 1), rate)
    kept = synth.generate("audio", tmp_path / "in", out=tmp_path / "kept")
    assert [(s["sample_rate"], len(s.decode())) for s in kept] == [(44_100, 74_970), (8000, 2400)]
    fitted = synth.generate("audio", tmp_path / "in", out=tmp_path / "fitted", duration=1, sample_rate=RATE)
    assert [(s["sample_rate"], len(s.decode())) for s in fitted] == [(RATE, RATE)] * 2


@pytest.mark.parametrize("silence", [(0, 0), (40_000, 100), (0, 9000)])
def test_fitting_puts_the_sound_in_the_middle(tmp_path, silence):
    write_audio(tmp_path / "in" / "a.wav", np.pad(tone(300, 0.4), silence))
    [clip] = synth.generate("audio", tmp_path / "in", out=tmp_path / "out", duration=1, effects=[])
    assert np.flatnonzero(clip.decode())[[0, -1]] / RATE == pytest.approx([0.3, 0.7], abs=0.005)


def test_noise_covers_the_padding_and_silence_gets_the_same_noise(tmp_path):
    write_audio(tmp_path / "in" / "word" / "a.wav", tone(300, 0.15))
    write_audio(tmp_path / "in" / "silence" / "a.wav", np.zeros(RATE))
    clean = synth.generate("audio", tmp_path / "in", out=tmp_path / "clean", duration=1, effects=[])
    quiet = [effect for effect in default_effects() if not isinstance(effect, BackgroundNoise)]

    def views(label, **options):
        made = synth.generate("audio", clean.where(f"label = '{label}'"), views=100, paired=True, **options)
        return np.stack([clip.decode() for clip in made])

    word, silence = views("word"), views("silence")
    noise = word - views("word", effects=quiet)
    assert np.abs(noise - silence).max() < 2.5 / 2**15
    assert np.abs(20 * np.log10(noise.std(1) / silence.std(1))).mean() < 0.1
    assert word[:, :1600].std(1).min() > 1e-5


@pytest.mark.parametrize("seconds", [1, audio.LONG_S + 1])
def test_a_transcribed_clip_that_is_slowed_down_keeps_its_ends(tmp_path, seconds):
    rate = 2000
    marks = np.concatenate([tone(600, 0.1, rate), tone(100, seconds - 0.2, rate), tone(600, 0.1, rate)])
    write_audio(tmp_path / "in" / "a.wav", marks, rate)
    (tmp_path / "in" / "a.txt").write_text("first, middle, last")
    slow = [{"name": "Speed", "p": 1, "min_rate": 0.7, "max_rate": 0.7}]
    made = synth.generate("audio", tmp_path / "in", out=tmp_path / "out", effects=slow)
    sounding = np.flatnonzero(np.abs(made[0].decode()) > 0.05)
    assert (sounding[-1] - sounding[0]) / rate == pytest.approx(seconds / 0.7, rel=0.03)
    assert synth.verify(made).ok


def test_a_mistyped_label_of_label_views_is_an_error(recordings):
    with pytest.raises(synth.SynthError, match="yse"):
        synth.generate("audio", recordings, views=1, label_views={"yse": 3})


def test_a_sum_past_full_scale_is_turned_down_not_clipped():
    wave = tone(300, level=3)
    assert np.allclose(audio.decode(audio.encode(wave, RATE).data), wave / 3, atol=1e-3)


def test_audiomentations_by_name_replays_without_its_files(recordings, tmp_path):
    write_audio(tmp_path / "noise" / "hum.wav", tone(50, 2))
    (tmp_path / "recipe.yaml").write_text("""
stages:
  - stage: audio
    from: recordings
    effects:
      - {name: TimeStretch, p: 1, min_rate: 0.7, leave_length_unchanged: true}
      - {name: audiomentations.Gain, p: 1, max_gain_db: -3}
      - AddBackgroundNoise: {p: 1, sounds_path: noise}
""")
    made = synth.run(tmp_path / "recipe.yaml", out=tmp_path / "out")
    shutil.rmtree(tmp_path / "noise")
    assert len(set(made.table["sha256"].to_pylist())) == 20
    assert synth.verify(made)["identical"] == 16
    assert "audiomentations" in made.record.versions


def test_a_mistyped_audiomentations_argument_is_named(recordings, tmp_path):
    with pytest.raises(synth.SynthError, match="Did you mean 'min_rate'"):
        synth.generate(
            "audio", recordings, out=tmp_path / "out", effects=[{"name": "TimeStretch", "minrate": 1}]
        )


def test_paired_draws_are_shared_by_labels_and_not_by_views(tmp_path):
    noises = synth.generate("noise", per_class=2, out=tmp_path / "noises")
    options = {"effects": [], "more_effects": [{"name": "Gain", "p": 1}], "duration": 0.1, "paired": True}
    made = synth.generate("audio", noises, views=3, label_views={"hum": 1}, out=tmp_path / "out", **options)
    gains = {
        label: [s["Gain"]["gain_db"] for s in made if s["label"] == label] for label in ("hum", "babble")
    }
    assert (len({*gains["babble"]}), gains["hum"]) == (6, gains["babble"][::3])


def test_a_clips_draws_in_the_loader_do_not_depend_on_its_batch(recordings):
    def loaded(size):
        transform = [{"name": "Gain", "p": 1}, "Shift", {"name": "audiomentations.TimeMask", "p": 1}]
        batches = synth.loader(recordings, size, transform=transform, seconds=0.5, workers=0, device="cpu")
        return np.concatenate([batch["audio"] for batch in batches])

    assert np.array_equal(loaded(3), loaded(20))
