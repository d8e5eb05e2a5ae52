import random

import numpy as np
import pytest
import scipy.signal
import torch
from hypothesis import given
from hypothesis import strategies as st
from samples import RATE, tone, write_audio

import synth
from synth.engine.draws import Draws
from synth.generators import audio as fx
from synth.generators.audio.backends import NUMPY, TorchBackend
from synth.generators.audio.rendering import render, steps_of
from synth.generators.audio.stage import default_effects, with_sounds
from synth.loading.chain import part_of

OURS = [getattr(fx, name) for name in fx.__all__ if name not in ("Compose", "Audiomentations")]


def hiss(rows=1, length=RATE):
    return np.random.default_rng(0).normal(0, 0.1, (rows, length)).astype(np.float32)


def vowel(pitch=125, formant=1000):
    """A pulse train through one resonance."""
    pulses = (np.arange(RATE) % (RATE // pitch) == 0).astype(float)
    wave = scipy.signal.lfilter(*scipy.signal.iirpeak(formant, 3, RATE), pulses)
    return (0.5 * wave / np.abs(wave).max()).astype(np.float32)


def loudest_hertz(wave, rate=RATE):
    return np.abs(np.fft.rfft(wave * np.hanning(len(wave)), 1 << 18)).argmax() * rate / (1 << 18)


def decibels(wave, reference):
    return 10 * np.log10(np.mean(np.square(wave), -1) / np.mean(np.square(reference), -1))


def planned(effects, draws):
    chain = fx.Compose(effects)
    plan = chain.plan(draws, np.ones(len(draws)))
    return [(effect, part_of(name, plan)) for name, effect in chain.items()]


def fixed(kind, **values):
    return kind(p=1, **{f"{end}_{name}": value for name, value in values.items() for end in ("min", "max")})


@pytest.mark.parametrize("kind", OURS)
def test_each_clip_gets_its_own_draw_and_the_input_is_untouched(kind):
    word = vowel() * np.hanning(RATE).astype(np.float32) ** 4
    waves = torch.from_numpy(word).repeat(4, 1)
    torch.manual_seed(0)
    out = kind(p=1)(waves, sample_rate=RATE)
    assert (out.shape, out.dtype) == (waves.shape, torch.float32)
    assert len(out.unique(dim=0)) == 4
    assert (waves == torch.from_numpy(word)).all()
    assert (kind(p=0)(waves) == waves).all()
    torch.manual_seed(0)
    assert (kind(p=1)(waves) == out).all()


@pytest.mark.parametrize("kind", OURS)
def test_the_gpu_code_agrees_with_the_cpu_code(kind, gpu):
    waves = np.stack([vowel(100 + 10 * i) for i in range(6)]) + hiss(6) / 20
    steps = planned([kind(p=0.8)], Draws(np.arange(6)))
    tensors = render(steps, torch.from_numpy(waves).to(gpu), RATE, TorchBackend(gpu))
    assert np.abs(tensors.cpu().numpy() - render(steps, waves, RATE, NUMPY)).max() < 2 / 32768


@given(st.integers(1, 6000), st.sampled_from([8000, 16_000, 44_100]), st.integers(0, 2**32))
def test_a_clip_is_bit_exact_alone_at_any_length_and_rate(length, rate, seed):
    waves = hiss(5, length) * np.float32([[1], [0], [5], [1e-6], [1]])
    steps = planned([kind(p=0.7) for kind in OURS], Draws(seed + np.arange(5)))
    together = render(steps, waves, rate, NUMPY)
    assert np.isfinite(together).all()
    for row in (slice(i, i + 1) for i in range(5)):
        assert (render(steps_of(steps, row), waves[row], rate, NUMPY) == together[row]).all()


def test_threads_do_not_change_the_result():
    transform, results, usual = (
        fx.Compose([fx.Equalizer(), fx.Reverb(), fx.Gain()]),
        [],
        torch.get_num_threads(),
    )
    for threads in (1, 2):
        torch.set_num_threads(threads)
        torch.manual_seed(0)
        results.append(transform(hiss(70)))
    torch.set_num_threads(usual)
    assert (results[0] == results[1]).all()


@pytest.mark.parametrize("rate", [8000, 16_000, 44_100])
@pytest.mark.parametrize("semitones", [-5, 3])
def test_pitch_shift_moves_the_pitch_and_not_the_timing(rate, semitones):
    wave = np.pad(tone(440, 0.5, rate), rate // 4)
    out = fixed(fx.PitchShift, semitones=semitones)(wave, rate)
    assert loudest_hertz(out, rate) == pytest.approx(440 * 2 ** (semitones / 12), rel=0.008)
    assert np.flatnonzero(np.abs(out) > 0.15)[[0, -1]] / rate == pytest.approx([0.25, 0.75], abs=0.02)
    assert decibels(out, wave) == pytest.approx(0, abs=0.5)


def test_speed_moves_pitch_and_length_about_the_middle():
    out = fixed(fx.Speed, rate=1.25)(np.pad(tone(400, 0.5), RATE // 4))
    assert loudest_hertz(out) == pytest.approx(500, rel=0.005)
    assert np.flatnonzero(np.abs(out) > 0.15)[[0, -1]] / RATE == pytest.approx([0.3, 0.7], abs=0.005)


@pytest.mark.parametrize(("semitones", "tract"), [(4, 1), (0, 0.8), (-3, 1.2)])
def test_pitch_and_vocal_tract_move_independently(semitones, tract):
    out = fixed(fx.VoiceChange, semitones=semitones, tract=tract, tempo=1)(vowel())
    power, hertz = np.abs(np.fft.rfft(out)) ** 2, np.fft.rfftfreq(RATE, 1 / RATE)
    period = 80 + np.fft.irfft(power)[80:180].argmax()
    assert RATE / period == pytest.approx(125 * 2 ** (semitones / 12), rel=0.02)
    assert np.average(hertz, weights=power**2) == pytest.approx(1000 / tract, rel=0.06)


@pytest.mark.parametrize(
    ("effect", "hertz", "gain_db"),
    [
        (fixed(fx.LowPass, cutoff_hz=1000), 1000, -3),
        (fixed(fx.LowPass, cutoff_hz=1000), 2000, -24),
        (fixed(fx.HighPass, cutoff_hz=1000), 500, -24),
        (fixed(fx.BandPass, center_hz=1000, width_octaves=2), 1000, 0),
        (fixed(fx.BandPass, center_hz=1000, width_octaves=2), 500, -3),
        (fixed(fx.BandStop, center_hz=1000, width_octaves=2), 2000, -3),
        (fixed(fx.BandStop, center_hz=1000, width_octaves=1), 4000, 0),
        (fixed(fx.Equalizer, gain_db=6), 700, 6),
        (fixed(fx.Gain, gain_db=-7), 700, -7),
    ],
)
def test_gain_at_a_frequency(effect, hertz, gain_db):
    wave = tone(hertz, 1) * np.hanning(RATE).astype(np.float32)
    assert decibels(effect(wave), wave) == pytest.approx(gain_db, abs=0.15)


def test_reverb_is_convolution_from_the_direct_sound_at_the_clips_rate(tmp_path):
    response = np.zeros(4000)
    response[[300, 1100]] = 0.8, 0.6
    write_audio(tmp_path / "same" / "room.wav", response, subtype="FLOAT")
    write_audio(tmp_path / "double" / "room.wav", response, 2 * RATE)
    wave = hiss()[0]
    assert np.allclose(
        fx.Reverb(tmp_path / "same", p=1)(wave), np.convolve(wave, response[300:])[:RATE], atol=1e-5
    )
    click = np.eye(1, RATE, dtype=np.float32)[0]
    assert 200 + fx.Reverb(tmp_path / "double", p=1)(click)[200:].argmax() == pytest.approx(400, abs=1)


def test_linear_effects_share_one_fft(monkeypatch):
    effects = [fx.Equalizer(p=1), fx.LowPass(p=1), fx.Reverb(p=1)]
    waves, steps = np.pad(hiss(4), ((0, 0), (2000, 2000))), planned(effects, Draws(np.arange(4)))
    one_by_one = waves
    for step in steps:
        one_by_one = render([step], one_by_one, RATE, NUMPY)
    calls, irfft = [], NUMPY.fft.irfft
    monkeypatch.setattr(NUMPY.fft, "irfft", lambda *arguments: calls.append(1) or irfft(*arguments))
    assert np.abs(render(steps, waves, RATE, NUMPY) - one_by_one).max() < 1e-3
    assert len(calls) == 1


def test_noise_has_the_true_ratio_whatever_the_files_are(tmp_path):
    write_audio(tmp_path / "silent.wav", np.zeros(RATE))
    write_audio(tmp_path / "short.ogg", tone(3000, 0.2, 44_100), 44_100)
    write_audio(tmp_path / "mostly-silent.flac", np.pad(tone(3000, 1.5, 8000), 80_000), 8000)
    waves = np.tile(tone(300, 1), (32, 1))
    added = fx.BackgroundNoise(tmp_path, p=1, min_snr_db=12, max_snr_db=12)(waves) - waves
    assert decibels(waves, added) == pytest.approx(12, abs=0.01)
    assert [loudest_hertz(noise) for noise in added] == pytest.approx([3000] * 32, abs=6)


def test_only_silent_noise_is_an_error(tmp_path):
    write_audio(tmp_path / "silent.wav", np.zeros(RATE))
    with pytest.raises(synth.SynthError, match="only silence"):
        fx.BackgroundNoise(tmp_path)(hiss())


def test_silence_gets_noise_only_when_asked():
    silence = np.zeros((1, RATE), np.float32)
    assert not fx.BackgroundNoise(p=1)(silence).any()
    noise = fx.BackgroundNoise(p=1, min_snr_db=10, max_snr_db=10, silence_rms_db=-30)(silence)
    assert decibels(noise, np.ones(1)) == pytest.approx(-40, abs=0.01)


def test_shift_drops_wraps_or_keeps():
    wave = np.pad(hiss(1, 8000)[0] + 1, 4000)
    drop, wrap, keep = (
        fx.Shift(p=1, min_shift_s=0.5, max_shift_s=0.5, edges=e)(wave) for e in ("drop", "wrap", "keep")
    )
    assert (drop == np.pad(wave, (8000, 0))[:RATE]).all()
    assert (wrap == np.roll(wave, 8000)).all()
    assert (keep == np.roll(wave, 3361)).all()


def test_level_clipping_and_distortion():
    wave = tone(400, 1)
    assert decibels(fixed(fx.Level, rms_db=-30)(wave), np.ones(1)) == pytest.approx(-30, abs=0.01)
    assert np.allclose(fixed(fx.Clipping, depth_db=20)(wave), wave.clip(-0.03, 0.03))
    bent = fixed(fx.Distortion, drive_db=20)(wave)
    assert decibels(bent, wave) == pytest.approx(0, abs=0.01)
    assert np.abs(np.fft.rfft(bent))[1200] > 0.25 * np.abs(np.fft.rfft(bent))[400]


def test_dynamics_expands_the_quiet_part_alone():
    wave = np.concatenate([tone(400, level=0.5), tone(400, level=0.05)])
    out = fx.Dynamics(p=1, min_ratio=2, max_ratio=2, wander_db=0)(wave)
    assert [
        decibels(out[part], wave[part]) for part in (slice(1000, 7000), slice(9000, 15_000))
    ] == pytest.approx([0, -20], abs=0.1)


def test_prevoicing_adds_the_low_harmonics_early():
    wave = np.pad(tone(100, 0.5) + tone(2000, 0.5), (8000, 0))
    early = fixed(fx.Prevoicing, lead_s=0.1, gain_db=-10)(wave)[6600:7800]
    assert loudest_hertz(early) == pytest.approx(100, abs=2)
    assert decibels(early, tone(100)) == pytest.approx(-10, abs=0.3)


def test_specaugment_masks_whole_bands_and_frames():
    torch.manual_seed(0)
    masked = fx.SpecAugment(p=1).mask(torch.ones(16, 1, 40, 100))[:, 0] == 0
    assert (masked == masked.all(1, keepdim=True) | masked.all(2, keepdim=True)).all()
    assert 0.05 < masked.float().mean() < 0.3
    assert len(masked.unique(dim=0)) == 16


def test_audiomentations_is_seeded_and_leaves_global_state_alone():
    transform = fx.Audiomentations("AddGaussianNoise", p=1, arguments={"max_amplitude": 0.1})
    state = random.getstate(), np.random.get_state()[1].tolist()
    torch.manual_seed(0)
    first = transform(np.zeros((2, 100), np.float32))
    torch.manual_seed(0)
    assert (transform(np.zeros((2, 100), np.float32)) == first).all()
    assert (first[0] != first[1]).all()
    assert (random.getstate(), np.random.get_state()[1].tolist()) == state


def test_bad_arguments_say_the_fix():
    with pytest.raises(ValueError, match=r"min_gain_db \(20\) is above max_gain_db"):
        fx.Gain(min_gain_db=20)
    with pytest.raises(ValueError, match="Did you mean 'min_snr_db'"):
        fx.BackgroundNoise(min_snr=3)
    with pytest.raises(synth.SynthError, match="float"):
        fx.Gain()(torch.zeros(2, 100, dtype=torch.int16))


def test_truncation_keeps_the_start_of_a_word_and_the_noise_before_it():
    word = np.concatenate([tone(300, 0.2), tone(900, 0.2)])
    clip = np.pad(word, (4000, RATE - 4000 - len(word))) + hiss()[0] / 100
    [cut] = fx.Truncate(p=1, min_kept=0.5, max_kept=0.5, padded=0)(clip[None])
    assert loudest_hertz(cut[-1600:]) == pytest.approx(300, abs=5)
    assert cut[:8000].std() == pytest.approx(0.001, rel=0.2)


def test_a_chain_takes_names_chains_and_callables():
    def halve(waves, sample_rate):
        return waves * (sample_rate / 16_000)

    chain = fx.Compose([fixed(fx.Gain, gain_db=20), fx.Compose([{"gain": {"p": 0}}]), halve])
    assert chain.names == ("Gain", "Gain2", "call")
    assert np.allclose(chain(hiss(), 8000), hiss() * 5)


def test_channels_that_a_callable_makes_share_their_clips_draws():
    stereo = fx.Compose([lambda wave: wave.repeat(2, 1), fx.Gain(p=1)])(np.ones((3, 50), "f"))
    assert stereo.shape == (3, 2, 50)
    assert (stereo[:, 0] == stereo[:, 1]).all() and len(np.unique(stereo)) == 3


def test_a_lead_in_ends_just_before_the_word(tmp_path):
    write_audio(tmp_path / "talk.wav", tone(900, 3))
    clip = np.pad(tone(300, 0.3), (8000, 3200))
    [led] = fx.LeadIn(tmp_path, p=1, min_gap_s=0.1, max_gap_s=0.1)(clip[None])
    assert loudest_hertz(led[:5600]) == pytest.approx(900, abs=5)
    np.testing.assert_allclose(led[6500:], clip[6500:], atol=1e-6)


def test_a_lead_in_stays_one_when_the_stage_gives_it_noise(recordings):
    noise = synth.open(recordings)
    [supplied] = with_sounds([fx.LeadIn(min_gap_s=0.1)], noise, None)
    assert (type(supplied), supplied.min_gap_s, supplied.source is noise) == (fx.LeadIn, 0.1, True)


def test_random_crops_cover_a_long_clip_and_leave_a_short_one_whole(tmp_path):
    write_audio(
        tmp_path / "in" / "long" / "a.wav", np.concatenate([tone(hertz, 1) for hertz in (300, 600, 900)])
    )
    write_audio(tmp_path / "in" / "short" / "b.wav", tone(1200, 0.2))
    options = {"effects": [{"name": "Gain", "p": 0}], "duration": 0.5, "random_crop": True, "views": 24}
    made = synth.generate("audio", tmp_path / "in", out=tmp_path / "out", **options)
    heard = {(clip["label"], round(loudest_hertz(clip.decode()), -2), len(clip.decode())) for clip in made}
    assert heard == {("long", 300, 8000), ("long", 600, 8000), ("long", 900, 8000), ("short", 1200, 8000)}
    with pytest.raises(synth.SynthError, match="needs `duration`"):
        synth.generate("audio", tmp_path / "in", out=tmp_path / "none", random_crop=True)


def test_a_telephone_keeps_the_voice_and_loses_what_is_above_4_khz():
    low, high = (0.1 * np.sin(2 * np.pi * hertz * np.arange(RATE) / RATE) for hertz in (500, 6000))
    torch.manual_seed(0)
    heard = fx.Telephone(p=1)(np.tile(low + high, (12, 1)).astype(np.float32))
    assert decibels(heard - low, low).max() < -15
    assert not fx.Telephone(p=1)(np.zeros((1, RATE), np.float32)).any()


def test_a_large_batch_is_rendered_in_any_order_to_the_same_clips(monkeypatch):
    chain, waves = fx.Compose(default_effects()), hiss(12, 4000)
    plan = chain.plan(Draws(np.arange(12)), np.full(12, 0.25))
    steps = [(effect, part_of(name, plan)) for name, effect in chain.items()]
    together = render(steps, waves, RATE, NUMPY)
    monkeypatch.setattr(NUMPY, "samples_at_once", 5 * 4000)
    assert np.array_equal(render(steps, waves, RATE, NUMPY), together)
