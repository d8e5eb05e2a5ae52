"""The audio codec: what libsndfile or FFmpeg reads in, as mono floats; 16-bit WAV out."""

import io
import struct
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
import soxr

from synth.data.audio_tracks import MAX_SECONDS as MAX_SECONDS
from synth.data.audio_tracks import RATES as RATES
from synth.data.audio_tracks import TOO_LONG as TOO_LONG
from synth.data.audio_tracks import Track, tracks_in
from synth.data.columns import Array
from synth.data.downmix import channel_weights, mixed
from synth.data.media import NOT_READ, Media
from synth.errors import SynthError

FULL_SCALE = 32768
WAV_HEADER = struct.Struct("<4sI8sIHHIIHH4sI")
BLOCK = 1 << 18
LONG_S = 60
"""Longer audio is handled a block at a time."""
MAX_WAV_SAMPLES = 10**9
"""Those of a WAV that stays under the limit of 2 GiB a file."""
MAX_MADE_SECONDS = 3600
"""The longest clip that an option may ask for."""
SPELLINGS = {"oga": "ogg", "opus": "ogg", "aif": "aiff"}
MOSTLY_VIDEO = ("mp4", "3gp")
WIDELY_READ = ("wav", "flac", "ogg", "mp3", "aiff", None)


def inspect(data: bytes, extension: str) -> Media:
    """An extension that is not one of the file's real format is corrected."""
    try:
        tracks = tracks_in(io.BytesIO(data))
    except SynthError as error:
        if extension in MOSTLY_VIDEO and str(error).startswith("unreadable"):
            raise SynthError(f"{NOT_READ}: no sound was found in it") from error
        raise
    if sum(track.seconds for track in tracks) > MAX_SECONDS + 1:
        raise SynthError(TOO_LONG)
    seconds = 0.0
    for track in tracks:
        frames = 0
        for block in track.blocks(BLOCK):
            frames += len(block)
            if seconds + frames / track.rate > MAX_SECONDS:
                raise SynthError(TOO_LONG)
            if not np.isfinite(block).all():
                raise SynthError("damaged audio: it holds NaN or infinite samples")
        seconds += frames / track.rate
    if not seconds:
        raise SynthError("empty audio: it holds no samples")
    real = tracks[0].extension
    if real and real != SPELLINGS.get(extension, extension):
        extension = real
    return Media(data, extension, {"sample_rate": tracks[0].rate, "duration": seconds})


def decode(data: bytes, sample_rate: int | None = None) -> Array:
    """Mono float32 samples, at the file's own rate unless another is given."""
    tracks, waves = tracks_in(io.BytesIO(data)), []
    if sum(track.seconds for track in tracks) > LONG_S:
        samples = io.BytesIO()
        samples.writelines(block.data for block in _stream(tracks, sample_rate or tracks[0].rate))
        return np.frombuffer(samples.getbuffer(), np.float32)
    for track in tracks:
        blocks = list(track.blocks(BLOCK))
        weights = channel_weights(blocks, track.subtype)
        wave = _joined([mixed(block, weights) for block in blocks])
        waves.append(resample(wave, track.rate, sample_rate or tracks[0].rate))
    return _joined(waves)


def _joined(waves: list[Array]) -> Array:
    return waves[0] if len(waves) == 1 else np.concatenate([np.zeros(0, np.float32), *waves])


def is_plain(file: IO[bytes]) -> bool:
    """Whether the mean of the channels that libsndfile reads, from any place on, is what `decode` gives."""
    tracks = tracks_in(file)
    is_seekable = _is_widely_read(tracks) and tracks[0].extension != "mp3"
    return is_seekable and channel_weights(tracks[0].blocks(BLOCK), tracks[0].subtype) is None


def stream(file: IO[bytes], sample_rate: int) -> Iterator[Array]:
    """As `decode`, a block at a time. The file is read twice, unless it is mono PCM."""
    yield from _stream(tracks_in(file), sample_rate)


def _stream(tracks: list[Track], sample_rate: int) -> Iterator[Array]:
    for track in tracks:
        weights = channel_weights(track.blocks(BLOCK), track.subtype)
        resampler = soxr.ResampleStream(track.rate, sample_rate, 1)
        for block in track.blocks(BLOCK):
            yield resampler.resample_chunk(np.ascontiguousarray(mixed(block, weights)))
        yield resampler.resample_chunk(np.zeros(0, np.float32), last=True)


def portable(media: Media) -> Media:
    tracks = tracks_in(io.BytesIO(media.data))
    return media if _is_widely_read(tracks) else encode(decode(media.data), tracks[0].rate)


def _is_widely_read(tracks: list[Track]) -> bool:
    return len(tracks) == 1 and tracks[0].subtype is not None and tracks[0].extension in WIDELY_READ


def resample(wave: Array, rate: int, new_rate: int) -> Array:
    return wave if rate == new_rate else np.asarray(soxr.resample(wave, rate, new_rate))


def contrast(values: Array) -> float:
    return float(np.ptp(values)) / 2 if len(values) else 0


def encode(wave: Array, sample_rate: int) -> Media:
    """Mono 16-bit WAV. A wave past full scale is turned down, not clipped."""
    return encode_blocks([wave], len(wave), max(float(wave.max()), -float(wave.min())), sample_rate)


def encode_blocks(blocks: Iterable[Array], length: int, peak: float, sample_rate: int) -> Media:
    """`encode` for a wave that comes in blocks, given its length and its peak."""
    if length > MAX_WAV_SAMPLES:
        raise SynthError(
            f"{length / sample_rate / 3600:.1f} hours at {sample_rate} Hz are too much for one WAV file. "
            "Lower the sample rate, or cut the recording into pieces."
        )
    gain = np.float32(min(FULL_SCALE, (FULL_SCALE - 1) / max(peak, 1 / FULL_SCALE)))
    layout, file = (16, 1, 1, sample_rate, 2 * sample_rate, 2, 16), io.BytesIO()
    file.write(WAV_HEADER.pack(b"RIFF", 36 + 2 * length, b"WAVEfmt ", *layout, b"data", 2 * length))
    lowest, highest = FULL_SCALE, -FULL_SCALE
    for block in blocks:
        file.write((samples := np.rint(block * gain).astype("<i2")).data)
        lowest, highest = min(lowest, int(samples.min())), max(highest, int(samples.max()))
    measured = {"sample_rate": sample_rate, "duration": length / sample_rate}
    return Media(file.getvalue(), "wav", measured, (highest - lowest) / (2 * FULL_SCALE))
