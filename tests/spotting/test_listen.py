import json
import sys
from importlib.abc import MetaPathFinder
from types import SimpleNamespace

import numpy as np
import pytest
import soundfile
from samples import write_audio

import synth
from synth import SynthError

DEVICE_RATE = 44_100


@pytest.fixture
def talk(spotting):
    """The keyword at 1 and 5 seconds, and another word between them."""
    up, down = (spotting.whistle(*ends, rate=DEVICE_RATE) for ends in ((560, 2800), (2800, 560)))
    return spotting.recording(7, {1: up, 3: down, 5: up}, DEVICE_RATE)


def times(report):
    return [(each["keyword"], int(each["end_s"])) for each in report["detections"]]


def test_a_file_is_heard_in_any_layout(spotting, talk, tmp_path, cli):
    file = write_audio(tmp_path / "talk.flac", np.column_stack([talk, -talk]), DEVICE_RATE)
    status, out, _ = cli("listen", spotting.model, file, "--json")
    assert (status, times(json.loads(out))) == (0, [("up", 1), ("up", 5)])
    assert "Detections in 0:00:07.0" in cli("listen", spotting.model, file)[1]
    early = synth.listen(spotting.model, file, seconds=3, out=tmp_path / "heard")
    assert (times(early), early["seconds"]) == ([("up", 1)], 3)
    assert not synth.listen(spotting.model, file, threshold=1)["detections"]
    write_audio(file, talk[2 * DEVICE_RATE :], DEVICE_RATE)
    assert (
        synth.listen(spotting.model, file, seconds=3, out=tmp_path / "heard")["detections"]
        != early["detections"]
    )


def test_a_file_that_cannot_be_heard_is_named(spotting, tmp_path):
    (tmp_path / "text.wav").write_text("hello")
    soundfile.write(tmp_path / "nan.wav", np.full(4000, np.nan), 16_000, "FLOAT")
    causes = {
        "text.wav": "text.wav: unreadable",
        "nan.wav": "NaN",
        "gone.wav": "no audio file",
        "": "a folder",
    }
    for name, cause in causes.items():
        with pytest.raises(SynthError, match=cause):
            synth.listen(spotting.model, tmp_path / name)
    with pytest.raises(SynthError, match="not both"):
        synth.listen(spotting.model, tmp_path / "nan.wav", microphone="usb")


class FakeStream:
    """Plays a wave, and then Ctrl-C is pressed."""

    def __init__(self, wave):
        self.wave, self.is_open = wave[:, None], False

    def __enter__(self):
        self.is_open = True
        return self

    def __exit__(self, *error):
        self.is_open = False

    def read(self, frames):
        block, self.wave = self.wave[:frames], self.wave[frames:]
        if not len(block):
            raise KeyboardInterrupt
        return block, False


def connect(monkeypatch, wave, channels=1):
    device = {"index": 0, "name": "USB", "max_input_channels": channels, "default_samplerate": DEVICE_RATE}

    def query_devices(name=None, kind=None):
        if name not in (None, 0, "USB"):
            raise ValueError(name)
        return device if kind else [device]

    stream = FakeStream(wave)
    library = SimpleNamespace(
        query_devices=query_devices, InputStream=lambda *_, **__: stream, PortAudioError=RuntimeError
    )
    monkeypatch.setitem(sys.modules, "sounddevice", library)
    return stream


def test_a_microphone_is_heard_until_ctrl_c(spotting, talk, monkeypatch, cli, tmp_path):
    stream = connect(monkeypatch, talk)
    status, out, said = cli("listen", spotting.model, "--microphone", "0", "--json")
    assert (status, times(json.loads(out)), said.count("  up  ")) == (0, [("up", 1), ("up", 5)], 2)
    assert not stream.is_open
    stream = connect(monkeypatch, talk)
    assert times(synth.listen(spotting.model, seconds=2, out=tmp_path / "heard")) == [("up", 1)]
    assert not stream.is_open
    connect(monkeypatch, 0 * talk)
    assert "muted" in synth.listen(spotting.model, seconds=2, out=tmp_path / "heard").notes[0]


def test_a_missing_microphone_is_named(spotting, talk, monkeypatch):
    connect(monkeypatch, talk)
    with pytest.raises(SynthError, match=r"one of: 0 \(USB\)"):
        synth.listen(spotting.model, microphone="headset")
    connect(monkeypatch, talk, channels=0)
    with pytest.raises(SynthError, match="has no microphone"):
        synth.listen(spotting.model)

    class NoPortAudio(MetaPathFinder):
        def find_spec(self, name, *_):
            if name == "sounddevice":
                raise OSError("PortAudio library not found")

    monkeypatch.delitem(sys.modules, "sounddevice")
    monkeypatch.setattr(sys, "meta_path", [NoPortAudio(), *sys.meta_path])
    with pytest.raises(SynthError, match="libportaudio2"):
        synth.listen(spotting.model)
