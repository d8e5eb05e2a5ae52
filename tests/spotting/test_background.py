import json
import tracemalloc
from types import SimpleNamespace

import numpy as np
import pyarrow as pa
import pytest
from samples import RATE, write_audio

import synth
from synth import SynthError
from synth.data import audio
from synth.generators.speech.background import SURE, chance_level
from synth.generators.speech.not_keyword import SUSPECT
from synth.models.recogniser import MARGIN, STEP, Heard
from synth.spotting.background import BackgroundSplit, false_alarms, is_background
from synth.spotting.detector import KeywordDetector
from synth.spotting.frames import RunningSound
from synth.spotting.threshold import CANDIDATES, BackgroundThreshold

VOICE = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"], "check": False}
SYMBOLS = {"_": 0, "u": 1, "p": 2}


def cut(source, out, **options):
    return synth.generate("background", source, out=out, **{"words": "up", "guard": "none"} | options)


def test_a_recording_is_cut_into_clips_that_join_and_replay(spotting, tmp_path):
    wave = spotting.recording(5.4, {1.9: spotting.whistle(2800, 560, rate=22_050)}, 22_050)
    file = write_audio(tmp_path / "in" / "talk" / "radio.flac", np.column_stack([wave, wave]), 22_050)
    write_audio(tmp_path / "in" / "talk" / "short.wav", spotting.recording(0.6, {}))
    write_audio(tmp_path / "in" / "look up" / "said.wav", spotting.recording(2, {}))
    clips = cut(tmp_path / "in", tmp_path / "clips")
    assert clips.table["start_s"].to_pylist() == [0, 1, 2, 3, 4]
    assert {(clip["label"], clip["group"]) for clip in clips} == {("_unknown_", synth.open(file)[0]["group"])}
    joined = np.concatenate([clip.decode() for clip in clips])
    np.testing.assert_allclose(joined, audio.decode(file.read_bytes(), RATE)[: 5 * RATE], atol=1e-4)
    notes = " ".join(clips.notes)
    assert "Left out 1 background" in notes and "without the 1 s" in notes and "Nothing checked" in notes
    fewer = cut(tmp_path / "in", tmp_path / "fewer", count=2).table["id"].to_pylist()
    assert len({*fewer} & {*clips.table["id"].to_pylist()}) == 2
    with pytest.raises(SynthError, match="No background recording is 6 s long"):
        cut(tmp_path / "in", tmp_path / "none", duration=6)
    file.unlink()
    assert synth.verify(clips)["identical"] == 5
    assert "radio.flac" in str(synth.trace(clips, clips[3]["id"]).data)


@pytest.fixture
def ear(monkeypatch):
    """A recogniser that hears a high sample as 'u' and a low one as 'p'. Gives the lengths that it heard."""
    lengths = []

    def hear(wave):
        lengths.append(len(wave))
        frames = np.pad(wave, (MARGIN, MARGIN + -(len(wave) + 2 * MARGIN) % STEP))
        frames = frames[: len(frames) // 320 * 320].reshape(-1, 320)
        said = (frames.max(1) > 0.5) + 2 * (frames.min(1) < -0.5)
        return Heard(np.where(np.arange(3) == said[:, None], 0, -20).astype(np.float32), SYMBOLS, 0)

    recogniser = SimpleNamespace(hear=hear, symbols=SYMBOLS, blank=0)
    monkeypatch.setattr("synth.generators.speech.background.Recogniser", lambda *_: recogniser)
    return lengths


def test_the_guard_drops_the_clips_around_a_keyword_and_listens_once(ear, tmp_path):
    wave = np.zeros(round(40.45 * RATE), np.float32)
    for u, p in ((3.4, 3.6), (19.9, 20.1), (39.9, 40.4)):  # inside a clip; across two chunks; into the end
        wave[round(u * RATE)], wave[round(p * RATE)] = 0.9, -0.9
    source = write_audio(tmp_path / "talk.wav", wave)
    kept = cut(source, tmp_path / "up", guard=None).table["start_s"].to_pylist()
    assert {*range(40)} - {*kept} == {2, 3, 4, 19, 20, 39}
    assert len(ear) == 4
    assert len(cut(source, tmp_path / "pu", guard=None, words="pu")) == 40 and len(ear) == 4
    with pytest.raises(SynthError, match="cannot spell 'kettle'"):
        cut(source, tmp_path / "kettle", guard=None, words="kettle")


def test_memory_does_not_follow_a_recording_s_length(ear, spotting, tmp_path):
    def peak(seconds):
        file = write_audio(tmp_path / f"{seconds}.wav", spotting.recording(seconds, {}, 8000), 8000)
        source = synth.ingest(file, out=tmp_path / f"in-{seconds}")
        tracemalloc.start()
        cut(source, tmp_path / f"out-{seconds}", guard=None, duration=10, batch_size=2, workers=1)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    assert peak(250) < peak(100) + 3e6  # decoded, the difference is 10 MB


def test_kws_keeps_all_the_background_but_the_keyword(spotting, tmp_path, cli):
    said = synth.generate(
        "tts", words=["ask the kettle", "a compliment"], count=2, out=tmp_path / "said", **VOICE
    )
    sounds = {sample["text"]: audio.decode(sample.data, RATE) for sample in said}
    wave = spotting.recording(8, {1: sounds["ask the kettle"], 5.5: sounds["a compliment"]})
    radio = synth.ingest(write_audio(tmp_path / "radio.wav", wave), out=tmp_path / "radio")
    made = synth.kws(["kettle"], background=radio, per_word=2, duration=1, out=tmp_path / "data", **VOICE)
    starts = {*made.table.filter(is_background(made.table))["start_s"].to_pylist()}
    assert 1 not in starts and starts >= {4, 5, 6, 7} and len(made) == 6 + len(starts)
    synth.export(made, out=tmp_path / "files")
    assert len([*tmp_path.glob("files/train/_unknown_/*.wav")]) == 2 + len(starts)
    for flags, cause in (
        (["--background", radio.path, "--language", "de"], "--guard"),
        (["--guard", "none"], "none is given"),
    ):
        status, _, error = cli("kws", "kessel", *flags, "--out", tmp_path / "other")
        assert status == 2 and cause in error


def rows_of(sizes):
    rows = [
        {"group": f"g{number}", "parents": [f"r{number}"], "index": i, "label": "_unknown_", "split": "train"}
        for number, size in enumerate(sizes)
        for i in range(size)
    ]
    return pa.Table.from_pylist(rows[::-1])


def test_whole_recordings_are_held_out_where_there_are_enough():
    split = BackgroundSplit.of(rows_of([5] * 8), seed=0)
    assert split.is_by_group and split.held_out["index"].to_pylist() == [*range(5)] * 2
    assert len(split.unrelated(rows_of([1] * 8))) == 6
    split = BackgroundSplit.of(rows_of([8]), seed=0)
    assert not split.is_by_group and split.held_out["index"].to_pylist() == [6, 7]


@pytest.mark.parametrize(
    ("goal", "hours", "expected"), [(0.5, 2, 0.8), (1, 2, 0.7), (1.5, 2, 0.6), (9, 2, 0.5), (0.5, 1, 0.9)]
)
def test_the_threshold_lies_just_above_the_alarm_that_meets_the_goal(goal, hours, expected):
    alarms = (np.array([[0.6], [0.7], [0.8]]) >= CANDIDATES).sum(0)
    found = BackgroundThreshold(alarms, hours, goal, from_clips=0.9, is_by_group=True)
    assert expected <= found.threshold < expected + 0.015
    assert any("too little audio" in note for note in found.notes()) == (hours == 1)


def test_spotter_learns_from_background_and_sets_its_threshold_on_the_rest(spotting, tmp_path, cli):
    for i in range(4):
        write_audio(tmp_path / "radio" / f"{i}.wav", spotting.recording(9, {}, seed=50 + i))
    clips = cut(tmp_path / "radio", tmp_path / "clips", duration=0.5)
    data = synth.mix(real=spotting.known, synthetic=clips, out=tmp_path / "data")
    flags = ["--steps", 2, "--teacher", "none", "--false-alarms-per-hour", 900, "--out", tmp_path / "model"]
    report = json.loads(cli("spotter", data.path, *flags, "--json")[1])
    about = report["background"]
    assert (about["hours"], about["training_hours"]) == pytest.approx((9 / 3600, 27 / 3600))
    assert about["goal_per_hour"] == 900 and about["false_alarms"] <= 1
    assert KeywordDetector.open(tmp_path / "model").threshold == report["threshold"]
    assert "on 0.0025 hours of held-out background" in cli("spotter", data.path, *flags)[1]
    with pytest.raises(SynthError, match="was trained on the audio"):
        synth.stream(tmp_path / "model", positives=spotting.unheard, negatives=tmp_path / "radio")
    with pytest.raises(SynthError, match="needs background"):
        synth.spotter(spotting.known, false_alarms_per_hour=1, out=tmp_path / "other")


def test_clips_are_joined_for_counting_alarms_and_for_training_windows(spotting, tmp_path):
    wave = spotting.recording(4, {at: spotting.whistle(560, 2800) for at in (0.85, 2.85)})  # across two cuts
    clips = cut(write_audio(tmp_path / "radio.wav", wave), tmp_path / "clips")
    detector = KeywordDetector.open(spotting.model)
    assert false_alarms(detector, clips, clips.table, np.array([detector.threshold, 1]), 1).tolist() == [2, 0]
    frames = RunningSound(clips, clips.table, None, 1).clips.frames["power"]
    loud = np.flatnonzero(frames.sum(1) > 0.1 * frames.sum(1).max())
    assert len(frames) == 200 and [loud[0], loud[-1]] == pytest.approx([43, 157], abs=2)


def test_a_keyword_must_beat_its_shuffled_letters_where_the_recogniser_is_lost():
    def pairs(doubt):
        return [Heard(np.tile(np.float32([0, doubt, doubt]), (50, 1)), SYMBOLS, 0)] * 30

    assert [chance_level(pairs(doubt), ["up"]) for doubt in (-20, -3, -0.1)] == [SUSPECT, -3, SURE]
    assert chance_level(pairs(-3)[:5], ["up"]) == SUSPECT
