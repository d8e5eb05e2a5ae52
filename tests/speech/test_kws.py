import json
import shutil
from collections import Counter
from pathlib import Path

import pytest
import soundfile
from samples import content, tone, write_audio, write_recordings

import synth
from synth.engine.recipe_file import locate, parse_inline, read_yaml
from synth.generators.speech.kws import Kws
from synth.generators.speech.sentences import Sentences
from synth.generators.speech.vocabulary import common_words
from synth.spotting.background import is_talk

QUICK = ("--engines", "piper", "--voices", "en_US-ljspeech-medium", "--no-check")
CLASSES = ("_silence_", "_unknown_", "no", "yes")


@pytest.fixture(autouse=True)
def short_training(monkeypatch):
    monkeypatch.setattr("synth.measure.experiment.MOST_STEPS", 10)


def test_typed_words_become_a_balanced_traceable_set(cli, tmp_path):
    out = tmp_path / "yes no"
    status, said, err = cli("kws", "yes", "no", "--per-word", 20, "--out", out, *QUICK)
    assert (status, "Language: en" in err, f"synth export '{out}'" in said) == (0, True, True)
    made = synth.open(out)
    assert Counter(made.table["label"].to_pylist()) == dict.fromkeys(CLASSES, 20)
    utterance = synth.trace(made, made[0]["id"])["parents"][0]
    assert (utterance["text"], utterance["drawn"]["voice"]) == ("yes", "en_US-ljspeech-medium")
    assert synth.verify(made, sample=2).ok

    synth.export(made, out=tmp_path / "files")
    infos = [soundfile.info(path) for path in tmp_path.glob("files/train/*/*.wav")]
    assert [(i.samplerate, i.frames, i.channels, i.subtype) for i in infos] == [
        (16_000, 16_000, 1, "PCM_16")
    ] * 80

    before = content(made)
    assert cli("kws", "yes", "no", "--per-word", 35, "--out", out, *QUICK)[0] == 0
    assert [row for row in content(synth.open(out)) if row in before] == before
    status, _, err = cli("generate", "silence", "--count", 1, "--out", out)
    assert (status, "made by the recipe 'kws'" in err) == (2, True)


def test_the_ready_recipe_is_what_the_command_runs():
    command = parse_inline(json.dumps(Kws(words=["yes", "no"]).recipe().stages))
    assert read_yaml(locate(Path("kws")))["stages"] == command


def test_the_clip_grows_to_fit_a_phrase(tmp_path):
    options = {"per_word": 2, "engines": "piper", "voices": "en_US-ljspeech-medium", "check": False}
    made = synth.kws(["turn on the kitchen lights"], out=tmp_path / "out", **options)
    assert made.table["duration"].to_pylist() == [2.0] * 6


def test_real_recordings_are_mixed_in_and_held_out_speakers_are_scored(cli, tmp_path):
    real = write_recordings(tmp_path / "real", ("yes", "No", "cat"), speakers=4)
    (real / "yes" / "broken.wav").write_bytes(b"RIFF")
    status, said, _ = cli(
        "kws", "yes", "no", "--per-word", 30, "--real", real, "--out", tmp_path / "out", "--json", *QUICK
    )
    summary, rows = json.loads(said), synth.open(tmp_path / "out").table.to_pylist()
    training, test = ([row for row in rows if row["split"] == split] for split in ("train", "test"))
    assert status == 0
    assert Counter(row["label"] for row in training) == dict.fromkeys(CLASSES, 30)
    assert Counter(row["origin"] for row in training if row["label"] == "no") == {
        "real": 6,
        "augmented": 12,
        "synthetic": 12,
    }
    assert [row["origin"] for row in test] == ["real"] * 6
    assert not {row["group"] for row in test} & {row["group"] for row in training}
    assert {"real", "synthetic", "both"} <= set(summary["reports"]["validate"]["arms"])
    assert ["yes/broken.wav"] in [entry["samples"] for entry in summary["rejected"]]


def test_own_negatives_join_the_unknown_class_and_a_test_set_is_scored(tmp_path):
    clips = write_recordings(tmp_path / "clips", ("radio", "yes"), speakers=1, takes=1)
    test = tmp_path / "test"
    for number, word in enumerate(("yes", "cat")):
        write_audio(test / word / f"stranger_nohash_{number}.wav", tone(310 + 200 * number, 1))
    options = {"engines": "piper", "voices": "en_US-ljspeech-medium", "check": False, "views": 4}
    made = synth.kws(
        ["yes"],
        per_word=20,
        negatives="guess who",
        negative_clips=clips,
        test=test,
        out=tmp_path / "out",
        **options,
    )
    unknown = [s for s in made if s["label"] == "_unknown_" and s["split"] == "train"]
    assert Counter(sample["origin"] for sample in unknown) == {"synthetic": 12, "augmented": 8}
    assert "guess who" in {sample["text"] for sample in unknown}
    assert "synthetic" in made.record.reports["validate"]["data"]["arms"]


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_a_wake_word_gets_running_speech_that_is_spoken_once_for_a_machine(tmp_path, monkeypatch):
    options = {"per_word": 24, "views": 12, "sentences": 6, "engines": "espeak", "check": False}
    made = synth.kws(["kettle"], out=tmp_path / "kettle", **options)
    sentences = synth.open(tmp_path / "kettle" / "stages" / "sentences").table
    talk = made.table.filter(is_talk(made.table))
    assert len(talk) == 4 * (6 + 1) and len(made) == 3 * 24 + len(talk)
    assert {*talk["label"].to_pylist()} == {"_unknown_"} and {*made.table["duration"].to_pylist()} == {1}
    assert synth.verify(made, sample=8).ok

    monkeypatch.setattr(Sentences, "render", None)
    word = max(" ".join(sentences["text"].to_pylist()).replace(",", "").split(), key=len)
    synth.kws([word], out=tmp_path / "other", seed=5, **options)
    kept = synth.open(tmp_path / "other" / "stages" / "talk").table["text"].to_pylist()
    assert {*kept} == {text for text in sentences["text"].to_pylist() if word not in text}
    stages = Kws(words=["kettle"], sentences=0).recipe().stages
    assert [step["stage"] for step in stages] == ["tts", "silence", "mix", "audio"]


@pytest.mark.parametrize("language", ["en", "de", "ru", "zh", "cy"])
def test_every_language_has_words_for_sentences(language):
    words, weights = common_words(language)
    assert len(words) == len(weights) > 500 and all(map(str.isalnum, "".join(words).replace("'", "")))
    assert not {"fuck", "fucking", "porn"} & {*words}
