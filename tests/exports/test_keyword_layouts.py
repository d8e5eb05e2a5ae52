"""Keyword clips lie where each tool looks for them."""

import json
import re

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
        ({"format": "openwakeword"}, "--keyword, from hey you, no"),
        ({"format": "openwakeword", "keyword": "hey yo"}, "Did you mean 'hey you'"),
        ({"format": "speech-commands", "sample_rate": 8000}, "always at 16000"),
        ({"format": "folder", "keyword": "no"}, "no meaning"),
    ],
)
def test_mistakes_are_named(clips, tmp_path, options, message):
    with pytest.raises(SynthError, match=message):
        synth.export(clips, out=tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()
