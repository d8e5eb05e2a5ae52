import io
import struct
from types import SimpleNamespace

import av
import numpy as np
import pytest
import soundfile
from pictures import write
from samples import RATE, tone, write_audio

import synth
from synth import SynthError
from synth.data import audio
from synth.data.media import inspect
from synth.spotting import recordings

WAVE = np.concatenate([np.random.default_rng(0).normal(0, 0.2, RATE // 2).astype("f4"), tone(440, 2.5)])
FRAGMENTED = {"movflags": "empty_moov", "frag_duration": "500000"}


def saved(wave, format="WAV", rate=RATE, **options):
    file = io.BytesIO()
    soundfile.write(file, wave, rate, format=format, **options)
    return file.getvalue()


def muxed(format, codec, piped=False, video=False, **options):
    """A program that writes to a pipe cannot go back and state the length."""
    file = io.BytesIO()
    with av.open(SimpleNamespace(write=file.write) if piped else file, "w", format, options) as container:
        stream = container.add_stream(codec, RATE, layout="mono", bit_rate=32_000)
        if video:
            film = container.add_stream("mpeg4", 1, width=16, height=16)
            container.mux(film.encode(av.VideoFrame(16, 16, "yuv420p")) + film.encode(None))
        frame = av.AudioFrame.from_ndarray(WAVE[None], format="flt", layout="mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux(stream.encode(frame) + stream.encode(None))
    return file.getvalue()


def mp3_without_header():
    data = saved(WAVE, "MP3", bitrate_mode="VARIABLE", compression_level=0.1)
    return data[data.index(data[:2], 40) :]


def wav_stating(size):
    data = saved(WAVE)
    return data[:4] + struct.pack("<I", 36 + size) + data[8:40] + struct.pack("<I", size) + data[44:]


def flac_stating(frames):
    data = saved(WAVE, "FLAC")
    return data[:22] + struct.pack(">I", frames) + data[26:]


FILES = {
    "m4a": (lambda: muxed("ipod", "aac"), "m4a", 3),
    "alac": (lambda: muxed("ipod", "alac"), "m4a", 3),
    "3gp": (lambda: muxed("3gp", "aac"), "m4a", 3),
    "fragmented": (lambda: muxed("mp4", "aac", piped=True, **FRAGMENTED), "m4a", 3),
    "aac": (lambda: muxed("adts", "aac"), "aac", 3),
    "recorder": (lambda: muxed("webm", "libopus", piped=True, live="1"), "webm", 3),
    "wma": (lambda: muxed("asf", "wmav2"), "wma", 3),
    "caf": (lambda: saved(WAVE, "CAF"), "caf", 3),
    "headerless mp3": (mp3_without_header, "mp3", 3),
    "joined mp3": (lambda: muxed("mp3", "libmp3lame") * 2, "mp3", 6),
    "mp3 of two rates": (lambda: saved(WAVE, "MP3") + saved(tone(440, 1, 8000), "MP3", 8000), "mp3", 4),
    "chained ogg": (lambda: saved(WAVE, "OGG") + saved(tone(440, 1, 8000), "OGG", 8000), "ogg", 4),
    "joined wav": (lambda: saved(WAVE) * 2, "wav", 6),
    "wav of size 0": (lambda: wav_stating(0), "wav", 3),
    "wav of a stale size": (lambda: wav_stating(4000), "wav", 3),
    "piped flac": (lambda: flac_stating(0), "flac", 3),
    "flac of a stale size": (lambda: flac_stating(4000), "flac", 3),
}


@pytest.mark.parametrize(("make", "extension", "seconds"), FILES.values(), ids=FILES)
def test_all_the_sound_is_read_whatever_the_header_or_the_ending(make, extension, seconds):
    media = inspect(make(), "aif")
    assert (media.extension, media.measured) == (extension, inspect(media.data, None).measured)
    assert media.measured["duration"] == pytest.approx(seconds, abs=0.3)
    wave = audio.decode(media.data, RATE)
    assert len(wave) == pytest.approx(media.measured["duration"] * RATE, abs=2)
    assert np.abs(np.fft.rfft(wave[-RATE:])).argmax() == 440
    assert wave[-RATE : -RATE // 2].std() == pytest.approx(0.3 / 2**0.5, rel=0.1)
    assert soundfile.info(io.BytesIO(audio.portable(media).data)).duration == media.measured["duration"]


def test_amr():
    assert inspect(b"#!AMR\n" + (b"\x3c" + bytes(31)) * 50, None).measured == {
        "sample_rate": 8000,
        "duration": 1,
    }


@pytest.mark.parametrize("format", ["WAV", "FLAC", "OGG", "MP3", "AIFF"])
@pytest.mark.parametrize("tail", [b"", bytes(4000), b"TAG" + b"x" * 125])
def test_an_ordinary_file_is_the_mean_of_what_libsndfile_reads(format, tail):
    data = saved(np.column_stack([WAVE, tone(300, 3, level=0.05)]), format)
    with soundfile.SoundFile(io.BytesIO(data)) as file:
        expected = file.read(dtype="float32").mean(1)
    assert np.array_equal(audio.decode(data + tail), expected)
    assert audio.portable(inspect(data, None)).data == data


@pytest.mark.parametrize(
    ("gains", "level"),
    [([1, -1], 1), ([1, -0.8], 0.9), ([0, 1], 1), ([1, 1e-4], 1), ([1, -1, 0, 0, -1, 1], 1), ([0, 0], 0)],
)
def test_channels_neither_cancel_nor_dilute_each_other(gains, level):
    assert np.allclose(audio.decode(saved(WAVE[:, None] * gains)), WAVE * level, atol=1e-4)


@pytest.mark.parametrize(("scale", "level"), [(2**15, 1), (2**23, 1), (2**31, 1), (3, 3)])
def test_floats_at_an_integer_scale(scale, level):
    assert np.allclose(audio.decode(saved(WAVE * scale, subtype="FLOAT")), WAVE * level)


def test_sixteen_bit_values_saved_as_32_bit_integers():
    assert np.allclose(audio.decode(saved((WAVE * 2**15).astype("i4"), subtype="PCM_32")), WAVE, atol=1e-4)


def test_what_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(audio, "MAX_SECONDS", 3600)
    other = write(tmp_path / "other.wav", saved(WAVE))
    for data, cause in [
        (muxed("webm", "libopus")[:-5000], "cut short"),
        (muxed("ipod", "aac")[:-5000], "unreadable audio"),
        (flac_stating(0)[:-5000], "damaged audio"),
        (muxed("mp4", "aac", video=True), "it is a video"),
        (f"ffconcat version 1.0\nfile '{other}'\n".encode(), "unreadable audio"),
        (f"#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{other}\n#EXT-X-ENDLIST\n".encode(), "unreadable"),
        (saved(np.zeros(8000 * 61), "MP3", 8000) * 60, "too long"),
    ]:
        with pytest.raises(SynthError, match=cause):
            inspect(data, "m4a")


def test_long_recordings_are_scanned_as_they_are_decoded(tmp_path):
    write(tmp_path / "a.m4a", muxed("ipod", "aac"))
    write(tmp_path / "b.wav", saved(np.column_stack([WAVE, -WAVE])))
    write(tmp_path / "c.mp3", mp3_without_header())
    write(tmp_path / "d.mp3", saved(WAVE, "MP3"))
    dataset = synth.open(tmp_path)
    assert len(dataset) == 4
    for sample in dataset:
        wave = sample.decode()
        assert np.allclose(np.concatenate([*recordings.blocks(dataset, sample.row)]), wave, atol=1e-5)
        assert np.allclose(recordings.excerpt(dataset, sample.row, 1, 1), wave[RATE : 2 * RATE], atol=1e-5)


def test_an_export_holds_only_files_that_other_loaders_read_in_full(tmp_path):
    write(tmp_path / "clips/a.mp3", mp3_without_header())
    write(tmp_path / "clips/b.mp3", saved(WAVE, "MP3"))
    write(tmp_path / "clips/c.m4a", muxed("ipod", "aac"))
    synth.export(tmp_path / "clips", format="folder", out=tmp_path / "out")
    files = [file for file in (tmp_path / "out").rglob("*") if file.suffix in (".wav", ".mp3", ".m4a")]
    assert [round(soundfile.info(file).duration) for file in files] == [3, 3, 3]


def test_a_click_does_not_make_a_float_recording_quiet(tmp_path):
    wave = tone(440)
    wave[5] = 20
    assert (synth.open(write_audio(tmp_path / "a.wav", wave, subtype="FLOAT"))[0].decode() == wave).all()


def test_an_mp3_gives_the_same_samples_in_blocks_as_at_once(monkeypatch, capfd):
    data = saved(WAVE, "MP3")
    monkeypatch.setattr(audio, "BLOCK", 3000)
    in_blocks = np.concatenate([*audio.stream(io.BytesIO(data), RATE)])
    np.testing.assert_allclose(in_blocks, soundfile.read(io.BytesIO(data), dtype="float32")[0], atol=1e-6)
    assert not capfd.readouterr().err
