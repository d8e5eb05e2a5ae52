import shutil

import numpy as np
import pytest
from samples import write_audio

import synth
from synth import SynthError
from synth.data.columns import with_columns
from synth.engine.generator import Batch
from synth.engine.replay import generator_of
from synth.generators.speech.decoys import holds_keyword
from synth.generators.speech.piper import Piper
from synth.spotting import trained_on

VOICE = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"], "check": False}


def test_false_alarms_are_cut_out_and_replay_without_the_model(spotting, tmp_path):
    up, down = spotting.whistle(560, 2800), spotting.whistle(2800, 560)
    radio = write_audio(tmp_path / "in" / "radio.wav", spotting.recording(9, {2: up, 4: down, 7: up}))
    write_audio(tmp_path / "in" / "Up" / "said.wav", spotting.recording(1, {0.3: up}))
    model = shutil.copytree(spotting.model, tmp_path / "model")
    options = {"recordings": tmp_path / "in", "neighbours": 0, "recogniser": "none", "min_score": 0.5}
    mined = synth.mine(model, out=tmp_path / "mined", **options)
    rows = mined.table.sort_by("start_s").to_pylist()
    assert [(row["label"], row["origin"]) for row in rows] == [("_unknown_", "augmented")] * 2
    for row, time in zip(rows, (2, 7), strict=True):
        assert row["start_s"] < time and time + 0.3 < row["start_s"] + row["duration"]
        original = synth.open(radio)[0].decode()[round(row["start_s"] * 16_000) :]
        np.testing.assert_array_equal(mined[row["id"]].decode(), original[: round(row["duration"] * 16_000)])
    assert len(synth.mine(model, out=tmp_path / "mined", count=1, **options)) == 1
    with pytest.raises(SynthError, match="lower `min_score`"):
        synth.mine(model, out=tmp_path / "none", **options | {"min_score": 1})

    mined = synth.open(tmp_path / "mined")
    (model / trained_on.FILE).write_bytes(trained_on.listed(mined, mined.table))
    with pytest.raises(SynthError, match="was trained on the audio"):
        synth.stream(model, positives=spotting.unheard, negatives=radio)
    shutil.rmtree(model)
    shutil.rmtree(tmp_path / "in")
    assert synth.verify(mined)["identical"] == 1
    assert "radio.wav" in str(synth.trace(mined, mined[0]["id"]).data)


def test_the_keyword_is_rejected_by_ear_and_the_rest_gets_neighbours(tmp_path):
    said = synth.generate(
        "tts", words=["ask the computer", "a compliment"], count=2, out=tmp_path / "said", **VOICE
    )
    for i, sample in enumerate(said):
        write_audio(tmp_path / "clips" / f"{i}.wav", sample.decode())
    kept = synth.stage("not-keyword", source=tmp_path / "clips", words="computer", out=tmp_path / "kept")
    assert kept.rejected["file"].to_pylist() == ["0.wav"] and kept.table["file"].to_pylist() == ["1.wav"]
    decoys = synth.generate("decoys", words="computer", near=kept, count=2, out=tmp_path / "decoys", **VOICE)
    texts = decoys.record.prepared["negatives"]["near"]
    assert texts[0] == kept[0]["text"] and len(texts) > 1
    assert all(row["label"] == "_unknown_" and row["text"] in texts for row in decoys.table.to_pylist())


def test_decoys_are_checked_and_no_accent_makes_the_keyword_of_one(tmp_path, monkeypatch):
    (tmp_path / "said.csv").write_text("text\nthe big ship sails\nopen the window now\n")
    options = VOICE | {"check": True, "words": "sheep", "near": tmp_path / "said.csv"}
    decoys = synth.generate("decoys", count=3, out=tmp_path / "decoys", **options)
    texts, accents = decoys.record.prepared["negatives"]["near"], decoys.record.prepared["accents"]
    assert "romance" in accents and "open the window now" in texts and "the big ship sails" not in texts
    speak = Piper.speak
    monkeypatch.setattr(Piper, "speak", lambda voice, text, *rest: speak(voice, "open the sheep now.", *rest))
    rows = with_columns(decoys.table, {"text": ["open the window now"] * 3})
    slips = generator_of(decoys).render(Batch(rows, None, "cpu"))
    assert "misheard: a part of it sounds like a keyword" in [slip.rejected for slip in slips]


@pytest.mark.parametrize(
    ("text", "keyword", "holds"),
    [
        ("I know that", "no", True),
        ("a lexicon", "[[lˈɛksɪ]]", True),
        ("go downtown", "down", True),
        ("a commuter", "computer", False),
    ],
)
def test_a_keyword_is_found_by_its_sounds(text, keyword, holds):
    assert holds_keyword(text, [keyword], "en") == holds


def test_another_language_is_never_guarded_by_an_english_ear(spotting, tmp_path):
    with pytest.raises(SynthError, match="name a CTC speech recogniser"):
        synth.mine(spotting.model, recordings=spotting.unheard, language="de", out=tmp_path / "mined")
