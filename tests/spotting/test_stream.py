import json
import shutil
import tracemalloc

import numpy as np
import pytest
from samples import write_audio

import synth
from synth import SynthError
from synth.data import audio
from synth.spotting import trained_on
from synth.spotting.recordings import blocks
from synth.spotting.tradeoff import alarms_in, per_hour


def test_false_alarms_are_counted_once_each_in_the_hours_heard(spotting, tmp_path, cli):
    up, down = (spotting.whistle(*ends, rate=22_050) for ends in ((560, 2800), (2800, 560)))
    radio = spotting.recording(36, {0: up, 8: down, 19.85: up, 35.6: up}, 22_050)
    write_audio(tmp_path / "radio.flac", np.column_stack([radio, radio]), 22_050)
    sources = ["--positives", spotting.unheard, "--negatives", tmp_path / "radio.flac", spotting.unheard]
    status, out, _ = cli("stream", spotting.model, *sources, "--out", tmp_path / "report", "--json")
    report = json.loads(out)
    assert status == 0 and report["hours"] == pytest.approx((36 + 8 * 0.5) / 3600)
    assert (report["positives"], report["false_rejects"]["value"], report["false_alarms"]) == (4, 0, 3)
    assert report["false_alarms_per_hour"]["value"] == pytest.approx(270)
    missed = [point["false_rejects"]["value"] for point in report["curve"]]
    assert missed == sorted(missed, reverse=True) and report["curve"][0]["false_alarms"] == 0
    assert "trade-off, on 0.0111 hours" in (tmp_path / "report" / "report.html").read_text()


def test_a_detector_that_is_stuck_on_fires_again_after_each_rest():
    scores = np.float32([0.6] * 10 + [0] * 3 + [0.9])[:, None]
    assert alarms_in(iter(np.array_split(scores, 5)), np.array([0.5, 0.8, 0.95]), 4).tolist() == [4, 1, 0]


def test_the_interval_is_poissons():
    assert per_hour(0, 2) == pytest.approx({"value": 0, "low": 0, "high": -np.log(0.025) / 2})
    assert per_hour(10, 1) == pytest.approx({"value": 10, "low": 4.795, "high": 18.39}, rel=1e-3)


def test_a_long_recording_is_never_held_whole(spotting, tmp_path):
    file = write_audio(tmp_path / "long.wav", spotting.recording(600, {}, 8000), 8000)
    dataset = synth.ingest(file, out=tmp_path / "long")
    [row] = dataset.table.to_pylist()
    expected, read = audio.decode(file.read_bytes(), 16_000), 0
    tracemalloc.start()
    for block in blocks(dataset, row):
        assert np.abs(block - expected[read : read + len(block)]).max() < 1e-5
        read += len(block)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert read == len(expected) and peak < file.stat().st_size * 0.7


def test_what_cannot_be_tested_on_is_named(spotting, tmp_path):
    def stream(positives, negatives):
        return synth.stream(spotting.model, positives=positives, negatives=negatives)

    notes = " ".join(stream(spotting.known, spotting.unheard).notes)
    assert "trained on 54 recordings" in notes
    with pytest.raises(SynthError, match=r"Every clip .* holds a keyword"):
        stream(spotting.unheard, spotting.unheard / "up")
    shutil.copytree(spotting.unheard / "up", tmp_path / "words" / "down")
    with pytest.raises(SynthError, match="labels are down"):
        stream(tmp_path / "words", spotting.unheard)
    with pytest.raises(SynthError, match="`synth spotter` makes one"):
        synth.stream(tmp_path, positives=spotting.unheard, negatives=spotting.unheard)


def test_noise_that_was_mixed_into_training_clips_is_known(spotting, tmp_path):
    hiss = write_audio(tmp_path / "noise" / "hiss.wav", spotting.recording(1, {}, seed=99)).parent
    noisy = synth.generate(
        "audio", spotting.known, effects="BackgroundNoise", noise=hiss, out=tmp_path / "noisy"
    )
    (tmp_path / trained_on.FILE).write_bytes(trained_on.listed(noisy, noisy.table))
    assert trained_on.heard_before(tmp_path / "model.onnx", synth.open(hiss).table).all()
    assert not trained_on.heard_before(tmp_path / "model.onnx", synth.open(spotting.unheard).table).any()
