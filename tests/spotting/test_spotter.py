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
from synth.spotting.detector import KeywordDetector
from synth.spotting.onnx_graph import to_onnx
from synth.training.networks import keyword_network
from synth.training.spectrograms import log_mel, mel_power


def run(model, waves):
    return onnxruntime.InferenceSession(model).run(None, {"samples": np.float32(waves)})[0]


def test_the_graph_computes_what_was_trained():
    torch.manual_seed(0)
    waves = np.random.default_rng(0).normal(size=(3, 12_000)).astype(np.float32) * np.hanning(12_000) ** 4
    inputs, network = (
        torch.from_numpy(log_mel(mel_power(np.float32(waves)))),
        keyword_network(4),
    )
    network(inputs)  # so that the batch norms have something to fold
    graph = to_onnx(network.eval())
    onnx.checker.check_model(graph, full_check=True)
    expected = network(inputs).softmax(1).detach()
    np.testing.assert_allclose(run(graph.SerializeToString(), waves), expected, atol=1e-4)


@pytest.mark.parametrize("file", ["model.onnx", "model-int8.onnx"])
def test_onnx_runtime_alone_finds_the_keyword_at_any_level_and_place(spotting, file):
    path = spotting.model / file
    about = {key.key: json.loads(key.value) for key in onnx.load(path).metadata_props}
    assert (about["window_samples"], about["threshold"]) == (8000, spotting.report["threshold"])
    up, down = spotting.whistle(560, 2800), spotting.whistle(2800, 560)
    waves = np.stack([spotting.recording(0.5, s) for s in ({0.02: up}, {0.18: up}, {0.1: down}, {})])
    loud, quiet = (run(path, waves * gain)[:, about["labels"].index("up")] for gain in (1, 1e-3))
    assert (loud > 0.5).tolist() == [True, True, False, False]
    np.testing.assert_allclose(quiet, loud, atol=0.02)
    assert run(path, np.zeros((1, 8000)))[0, about["labels"].index("up")] < 0.5


def test_int8_fits_and_agrees(spotting):
    int8, path = spotting.report["int8"], spotting.model / "model-int8.onnx"
    assert int8["bytes"] == path.stat().st_size + int8["streaming_bytes"] <= 256_000
    assert int8["whole_window_bytes"] > int8["streaming_bytes"] > 2 * 24 * 40 * 4
    assert int8["same_decisions"] == 1 and int8["largest_difference"] < 0.1
    filters = [t for t in onnx.load(path).graph.initializer if len(t.dims) == 4]
    assert len(filters) == 11 and {t.data_type for t in filters} == {onnx.TensorProto.INT8}


def test_test_rows_change_neither_the_weights_nor_the_threshold(spotting, tmp_path):
    assert spotting.report["clips"]["test, float"] == {"keywords": 4, "found": 4, "others": 8, "accepted": 0}
    reports = [
        synth.spotter(data, out=tmp_path / name, steps=2, workers=workers)
        for name, data, workers in (("a", spotting.data, 1), ("b", spotting.known, 2))
    ]
    assert onnx.load(reports[0]["path"]).graph == onnx.load(reports[1]["path"]).graph
    assert reports[0]["clips"]["held out, float"] == reports[1]["clips"]["held out, float"]
    assert reports[0]["threshold"] == reports[1]["threshold"]


def test_scores_do_not_depend_on_how_the_audio_is_cut(spotting):
    detector = KeywordDetector.open(spotting.model / "model.onnx")
    wave = spotting.recording(3, {2: spotting.whistle(560, 2800)})
    whole, pieces = (np.concatenate([*detector.scores(np.array_split(wave, n))]) for n in (1, 61))
    np.testing.assert_allclose(pieces, whole, atol=1e-5)
    step = whole[:, detector.columns[0]].argmax()
    windows = [wave[detector.start(step) + i * 1280 :][:8000] for i in range(3)]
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
    with pytest.raises(SynthError, match="not a keyword model"):
        KeywordDetector.open(spotting.model / "report.json")
