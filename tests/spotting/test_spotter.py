import json
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pyarrow as pa
import pytest
import torch
from samples import write_audio, write_recordings

import synth
from synth import SynthError
from synth.data.spare import set_aside
from synth.models.pretrained import Pretrained
from synth.models.whisper import UnpaddedWhisper
from synth.spotting.detector import MODEL, SMALL, STEP, KeywordDetector
from synth.spotting.network import AHEAD, PAST, StreamingNetwork, log_mel
from synth.spotting.onnx_graph import small_graph, window_of
from synth.spotting.spotter import TEACHER
from synth.spotting.whisper_encoder import Embedder, WhisperEncoder
from synth.training.spectrograms import HOP, mel_power


def run(model, waves):
    return onnxruntime.InferenceSession(model).run(None, {"samples": np.float32(waves)})[0]


@pytest.mark.parametrize("frames", [25, 75, 120, 400])
def test_the_graph_computes_what_was_trained_at_every_step(frames):
    torch.manual_seed(0)
    network = StreamingNetwork(4, frames)
    window = window_of(network)
    assert network.receptive_frames - PAST - AHEAD >= frames + 10
    waves = np.random.default_rng(0).normal(size=(3, window + 2 * STEP)) * np.hanning(window + 2 * STEP) ** 4
    power = torch.from_numpy(mel_power(np.pad(np.float32(waves), ((0, 0), (2 * HOP, 0)))))
    network(log_mel(power))  # so that the batch norms have something to fold
    graph = small_graph(network.eval())
    onnx.checker.check_model(graph, full_check=True)
    last, by_step = onnxruntime.InferenceSession(graph.SerializeToString()).run(
        None, {"samples": np.float32(waves)}
    )
    expected = network(log_mel(power)[:, :-AHEAD]).softmax(2).detach()[:, -3:]
    np.testing.assert_allclose(by_step, expected, atol=1e-3)
    np.testing.assert_array_equal(last, by_step[:, -1])


def test_whisper_s_graph_computes_what_transformers_does():
    teacher = Pretrained.find(TEACHER)
    waves = np.float32(np.random.default_rng(0).normal(size=(2, 16_000)) * np.hanning(16_000) ** 6)
    waves *= 0.5 / np.abs(waves).max(1, keepdims=True)
    encoder, states = teacher.network("cpu", exact=True)[0].encoder, []
    encoder.layers[1].register_forward_hook(lambda _, __, output: states.append(output))
    extract = teacher.processor("AutoFeatureExtractor")
    UnpaddedWhisper(encoder)(
        extract(waves, sampling_rate=16_000, max_length=16_000, return_tensors="pt").input_features
    )
    ours = Embedder(WhisperEncoder(teacher, 16_000), 16_000, "cpu")(waves * 1e-3)
    np.testing.assert_allclose(ours, torch.layer_norm(states[0], [384]), atol=0.02)


def test_the_large_model_asks_its_verifier_about_what_the_small_one_lets_by(spotting, tmp_path):
    report = synth.spotter(spotting.data, out=tmp_path / "model", steps=40)
    assert report["teacher"]["name"] == TEACHER
    assert report["clips"]["test, float"] == {"keywords": 4, "found": 4, "others": 8, "accepted": 0}
    large, small = (KeywordDetector.open(tmp_path / "model" / name) for name in (MODEL, SMALL))
    assert [large.threshold, small.threshold] == [report["thresholds"][name] for name in (MODEL, SMALL)]
    wave = spotting.recording(6, {3: spotting.whistle(560, 2800)})
    windows = np.lib.stride_tricks.sliding_window_view(wave, large.window)[::STEP]
    first, both = (run(tmp_path / "model" / name, windows)[:, large.columns[0]] for name in (SMALL, MODEL))
    asked = ~np.isclose(first, both, rtol=1e-4, atol=0)
    assert 0 < asked.sum() < len(asked) and first[asked].min() > first[~asked].max()
    session = onnxruntime.InferenceSession(tmp_path / "model" / MODEL)
    np.testing.assert_allclose(
        session.run(None, {"samples": wave[None]})[1][0, :, large.columns[0]], both, atol=1e-4
    )


@pytest.mark.parametrize("file", ["model.onnx", "model-int8.onnx"])
def test_onnx_runtime_alone_finds_the_keyword_at_any_level(spotting, file):
    path = spotting.model / file
    about = {key.key: json.loads(key.value) for key in onnx.load(path).metadata_props}
    size = about["window_samples"]
    assert about["threshold"] == spotting.report["thresholds"][file]
    up, down = spotting.whistle(560, 2800), spotting.whistle(2800, 560)
    sounds = ({size / 16_000 - 0.55: up}, {size / 16_000 - 0.63: up}, {size / 16_000 - 0.55: down}, {})
    waves = np.stack([spotting.recording(size / 16_000, each) for each in sounds])
    loud, quiet = (run(path, waves * gain)[:, about["labels"].index("up")] for gain in (1, 1e-3))
    assert (loud > 0.5).tolist() == [True, True, False, False]
    np.testing.assert_allclose(quiet, loud, atol=0.02)
    assert run(path, np.zeros((1, size)))[0, about["labels"].index("up")] < 0.5


def test_int8_fits_and_agrees(spotting):
    int8, path = spotting.report["int8"], spotting.model / "model-int8.onnx"
    assert int8["bytes"] == path.stat().st_size + int8["streaming_bytes"] <= 256_000
    assert int8["whole_window_bytes"] > int8["streaming_bytes"] > 85 * 40
    assert int8["same_decisions"] == 1 and int8["largest_difference"] < 0.1
    filters = [t for t in onnx.load(path).graph.initializer if len(t.dims) == 4]
    assert len(filters) == 10 and {t.data_type for t in filters} == {onnx.TensorProto.INT8}


def test_test_rows_change_neither_the_weights_nor_the_threshold(spotting, tmp_path):
    assert spotting.report["clips"]["test, float"] == {"keywords": 4, "found": 4, "others": 8, "accepted": 0}
    reports = [
        synth.spotter(data, out=tmp_path / name, steps=2, teacher="none", workers=workers)
        for name, data, workers in (("a", spotting.data, 1), ("b", spotting.known, 2))
    ]
    assert onnx.load(reports[0]["path"]).graph == onnx.load(reports[1]["path"]).graph
    assert reports[0]["clips"]["held out, float"] == reports[1]["clips"]["held out, float"]
    assert reports[0]["threshold"] == reports[1]["threshold"]


def test_scores_do_not_depend_on_how_the_audio_is_cut(spotting):
    detector = KeywordDetector.open(spotting.model / "model.onnx")
    wave = spotting.recording(4, {3: spotting.whistle(560, 2800)})
    whole, pieces = (np.concatenate([*detector.scores(np.array_split(wave, n))]) for n in (1, 61))
    np.testing.assert_allclose(pieces, whole, atol=1e-5)
    step = whole[:, detector.columns[0]].argmax()
    windows = [
        wave[detector.start(step) - detector.context + i * STEP :][: detector.window] for i in range(3)
    ]
    np.testing.assert_allclose(run(spotting.model / "model.onnx", windows).mean(0), whole[step], atol=1e-5)


def test_the_documented_detector_loop_fires_once_a_keyword(spotting, tmp_path, capsys):
    page = (Path(__file__).parents[2] / "docs" / "spotting.md").read_text()
    example = page.partition("```python")[2].partition("```")[0]
    wave = spotting.recording(5, {at: spotting.whistle(560, 2800) for at in (1, 3)})
    write_audio(tmp_path / "talk.wav", wave)
    for name, path in (("models/wake", spotting.model), ("talk.wav", tmp_path / "talk.wav")):
        example = example.replace(name, path.as_posix())
    exec(example, {})
    said = [line.split() for line in capsys.readouterr().out.splitlines()]
    assert [(word, round(float(seconds))) for word, _, seconds, _ in said] == [("up", 1), ("up", 3)]
    with pytest.raises(SynthError, match="mono samples"):
        KeywordDetector.open(spotting.model).best(np.stack([wave, wave], 1))


def test_a_voice_with_many_clips_is_set_aside_by_utterance():
    rows = [
        {"id": f"{label}{i}", "label": label, "group": "one voice", "parents": [f"{label} {i // 4}"]}
        | {"origin": "synthetic"}
        for label in "ab"
        for i in range(80)
    ]
    aside = set_aside(pa.Table.from_pylist(rows)).reshape(2, 20, 4)
    assert aside.sum((1, 2)).tolist() == [8, 8] and (aside.all(2) == aside.any(2)).all()


def test_mistakes_are_named(spotting, tmp_path):
    with pytest.raises(SynthError, match="at least one other class"):
        synth.spotter(write_recordings(tmp_path / "one", ["yes"]), out=tmp_path / "model")
    with pytest.raises(SynthError, match="already holds other files"):
        synth.spotter(spotting.data, out=tmp_path / "one", steps=3)
    with pytest.raises(SynthError, match="must be a Whisper model"):
        synth.spotter(spotting.data, out=tmp_path / "model", teacher="facebook/wav2vec2-base-960h")
    with pytest.raises(SynthError, match="not a keyword model"):
        KeywordDetector.open(spotting.model / "report.json")
