"""Keyword clips lie where each tool looks for them."""

import json
import re
from collections import Counter

import mlcroissant
import pytest
import soundfile
import torch
import torchaudio
from samples import tone, write_audio, write_recordings

import synth
from synth import SynthError


@pytest.fixture(scope="module")
def clips(tmp_path_factory):
    folder = tmp_path_factory.mktemp("keywords")
    files = write_recordings(folder / "files", ("hey you", "no", "_silence_"), speakers=12)
    write_audio(files / "no" / "Ann Lee_nohash_0.flac", tone(900, rate=44_100), 44_100)
    return synth.split(files, test=0.2, out=folder / "split")


def listed(folder):
    return [json.loads(line) for line in (folder / "metadata.jsonl").read_text().splitlines()]


def test_torchaudio_reads_the_speech_commands_layout(clips, tmp_path, monkeypatch):
    def load(path):  # torchaudio's own needs TorchCodec and FFmpeg
        wave, rate = soundfile.read(path, dtype="float32")
        return torch.from_numpy(wave)[None], rate

    monkeypatch.setattr(torchaudio, "load", load)
    synth.export(clips, format="speech-commands", out=tmp_path / "out")
    speakers = {}
    for subset, split in (("training", "train"), ("validation", "validation"), ("testing", "test")):
        loaded = [*torchaudio.datasets.SPEECHCOMMANDS(tmp_path / "out", "", "", subset=subset)]
        labels = [row["label"] for row in clips.table.to_pylist() if row["split"] == split]
        assert sorted(label for _, _, label, _, _ in loaded) == sorted(labels)
        assert all(wave.shape == (1, 8000) for wave, *_ in loaded)
        speakers[split] = {speaker for *_, speaker, _ in loaded}
    assert speakers["test"] and not speakers["test"] & speakers["train"]
    kept = ["label", "split", "group", "origin"]
    again, before = (ds.table.select(kept).to_pylist() for ds in (synth.open(tmp_path / "out"), clips))
    assert sorted(again, key=str) == sorted(before, key=str)
    assert len([*mlcroissant.Dataset(tmp_path / "out" / "croissant.json").records("clips")]) == len(clips)


@pytest.mark.parametrize(
    ("layout", "folders", "silence"),
    [
        ("openwakeword", ("{}_train", "{}_test", "held_out/{}"), "negative"),
        ("livekit-wakeword", ("{}_train", "{}_test", "held_out/{}"), "background"),
        ("microwakeword", ("{}/training", "{}/validation", "{}/testing"), "negative"),
    ],
)
def test_a_trainer_validates_on_other_speakers_and_never_on_test_rows(
    clips, tmp_path, layout, folders, silence
):
    out, kinds = tmp_path / "out", {"hey you": "positive", "no": "negative", "_silence_": silence}
    synth.export(clips, format=layout, keyword="hey you", out=out)
    speakers = [set(), set(), set()]
    for row in listed(out):
        folder, name = row["file_name"].rsplit("/", 1)
        part = [pattern.format(kinds[row["label"]]) for pattern in folders].index(folder)
        speakers[part].add(row["group"])
        assert (part == 2) == (row["split"] == "test") and re.fullmatch(r"clip_\d{6}\.wav", name)
        info = soundfile.info(out / row["file_name"])
        assert (info.samplerate, info.channels, info.subtype) == (16_000, 1, "PCM_16")
    assert all(speakers) and sum(map(len, speakers)) == 13
    assert len([*out.rglob("*.wav")]) == len(clips)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"format": "openwakeword"}, "`keyword`, from hey you, no"),
        ({"format": "openwakeword", "keyword": "hey yo"}, "Did you mean 'hey you'"),
        ({"format": "speech-commands", "sample_rate": 8000}, "always at 16000"),
        ({"format": "folder", "keyword": "no"}, "no meaning"),
    ],
)
def test_mistakes_are_named(clips, tmp_path, options, message):
    with pytest.raises(SynthError, match=message):
        synth.export(clips, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def exported(source, out, **options):
    report = synth.export(source, format="livekit-wakeword", out=out, **options)
    rows = listed(out)
    assert report["rows"] == len(rows) and f"{len(rows)} audio samples" in (out / "README.md").read_text()
    return rows, " ".join(report.notes)


def test_livekit_gets_clips_so_long_that_its_padding_gives_no_label_away(clips, tmp_path):
    rows, _ = exported(clips, tmp_path / "out", keyword="no")
    for row in rows:
        wave, _ = soundfile.read(tmp_path / "out" / row["file_name"])
        assert 25_600 < len(wave) <= 32_000 and not wave[:8000].any() and wave[-100:].any()


def test_a_trainer_gets_no_digital_silence_and_no_negative_with_the_keyword(tmp_path):
    files = write_recordings(tmp_path / "files", ("you", "hey you", "young", "_silence_"), 10, takes=1)
    write_audio(files / "_silence_" / "muted.wav", tone(100) * 0)
    blanks = synth.generate("silence", count=3, out=tmp_path / "blanks")
    mixed = synth.mix(real=files, synthetic=blanks, out=tmp_path / "mixed")
    rows, notes = exported(mixed, tmp_path / "out", keyword="you")
    assert Counter(row["label"] for row in rows) == {"you": 10, "young": 10, "_silence_": 10}
    assert all(soundfile.read(tmp_path / "out" / row["file_name"])[0].any() for row in rows)
    assert "4 clips that are digital silence" in notes and "10 clips that are of another" in notes


def test_a_trainer_gets_no_clip_that_was_cut_in_mid_word_at_any_stage(clips, tmp_path):
    effects = [{"name": "Truncate", "p": 0.3}]
    cut = synth.generate("audio", source=clips, effects=effects, views=1, out=tmp_path / "cut")
    louder = synth.generate("audio", source=cut, effects="Gain", views=1, out=tmp_path / "louder")
    whole = {row["id"] for row in cut.table.to_pylist() if row["Truncate"] is None}
    assert 0 < len(whole) < len(cut)
    for source, column in ((cut, "id"), (louder, "parents")):
        rows, notes = exported(source, tmp_path / f"{column}-out", keyword="no")
        assert {row[column] for row in rows} == whole and "stop in mid-word" in notes
