"""Finding all the sound in an audio file, whatever length its header states.

libsndfile reads a file if it would reach the end. It stops where the header says, so FFmpeg reads the rest.
"""

import io
import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import IO

import soundfile

from synth.data.columns import Array
from synth.data.media import CUT_SHORT
from synth.errors import SynthError

MAX_SECONDS = 12 * 3600
TOO_LONG = f"too long: over the limit of {MAX_SECONDS // 3600} hours; cut it into pieces"
RATES = range(1000, 768_001)
UNKNOWN_FRAMES = 2**62
UNKNOWN_SIZE = 0x7FFF_0000
"""Programs that write WAV to a pipe put a size above this in its header."""
MP3_PADDING = 2880
"""The most samples that an encoder adds, and that its header tells a decoder to leave out."""
SMALL_FLAC_BYTES = 1 << 20
WAV_HEADER_BYTES, STRAY_BYTES = 44, 1024
CHUNK, CHUNK_NAME = struct.Struct("<4sI"), re.compile(rb"[\w ]{4}")
TAG = re.compile(rb"\0?(ID3|TAG|APETAGEX|LIST|id3 )")
OGG_PAGE, FIRST_PAGE = struct.Struct("<4sxB20xB"), 2
EXTENSIONS = {"WAVEX": "wav", "RF64": "wav"} | {
    name.upper(): name for name in ("wav", "flac", "ogg", "mp3", "aiff", "caf")
}


class _Sequential(soundfile.SoundFile):
    """soundfile seeks after each read, at which an MP3's decoder loses its state and prints errors."""

    def seekable(self) -> bool:
        return False


@dataclass(frozen=True)
class Track:
    """A file, or one of several that were joined end to end."""

    file: IO[bytes]
    extension: str | None
    """The usual one for its format."""
    rate: int
    seconds: float
    """As far as it is known before decoding."""
    subtype: str | None = None
    """libsndfile's name for the encoding. None if FFmpeg reads the track."""

    def blocks(self, size: int) -> Iterator[Array]:
        """float32 `[T, channels]`, about `size` samples at a time."""
        if self.subtype is None:
            from synth.data import ffmpeg

            yield from ffmpeg.blocks(self.file, self.rate, size)
            return
        self.file.seek(0)
        try:
            with _Sequential(self.file) as sound:
                while len(block := sound.read(min(size, sound.frames), dtype="float32", always_2d=True)):
                    yield block
                    if len(block) == sound.frames:
                        break
        except soundfile.LibsndfileError as error:
            cause = error.error_string.removeprefix("Error : ").rstrip(".")
            raise SynthError(f"unreadable audio: {cause}") from error


def tracks_in(file: IO[bytes]) -> list[Track]:
    size, start = file.seek(0, io.SEEK_END), _read(file, 0, 4)
    if start == b"RIFF":
        starts, understated = _wav_starts(file, size)
    else:
        starts, understated = _ogg_starts(file, size) if start == b"OggS" else [0], False
    files = [file]
    if len(starts) > 1:
        files = [io.BytesIO(_read(file, begin, end - begin)) for begin, end in pairwise([*starts, size])]
    tracks = [_track(each, understated and each is files[-1]) for each in files]
    for track in tracks:
        if track.rate not in RATES:
            raise SynthError(f"impossible sample rate: {track.rate} Hz")
    return tracks


def _track(file: IO[bytes], understated: bool) -> Track:
    stated = None if understated else _as_stated(file)
    if stated and stated.extension != "flac" and not (stated.subtype or "").startswith("MPEG"):
        return stated
    if stated and stated.extension == "flac" and _flac_ends_at(file, round(stated.seconds * stated.rate)):
        return stated
    from synth.data import ffmpeg

    try:
        found = ffmpeg.survey(file, MAX_SECONDS + 1)
    except SynthError:
        if stated:
            return stated
        raise
    if stated and (found.seconds - stated.seconds) * stated.rate < (
        1 if stated.extension == "flac" else MP3_PADDING
    ):
        return Track(file, stated.extension, stated.rate, min(stated.seconds, found.seconds), stated.subtype)
    return Track(file, found.extension, found.rate, found.seconds)


def _flac_ends_at(file: IO[bytes], samples: int) -> bool:
    """Whether a small file plainly has this length. Asking FFmpeg would take longer than decoding it.

    Only a stream's last frame may be short, and that frame's header states its number and its size.
    """
    data = _read(file, 0, SMALL_FLAC_BYTES)
    if len(data) == SMALL_FLAC_BYTES or data.rfind(b"fLaC") != 0:
        return False
    number, rest = divmod(samples, int.from_bytes(data[10:12]) or 1)
    if not rest or number >= 0xD800:  # frames are numbered in UTF-8
        return False
    code, width = (rb"[\x60-\x6f]", 1) if rest <= 256 else (rb"[\x70-\x7f]", 2)
    ending = chr(number).encode() + (rest - 1).to_bytes(width)
    return any(
        data.startswith(ending, found.end()) for found in re.finditer(rb"(?s)\xff\xf8%b." % code, data)
    )


def _as_stated(file: IO[bytes]) -> Track | None:
    """None if libsndfile does not know the format, or the length."""
    file.seek(0)
    try:
        with soundfile.SoundFile(file) as sound:
            if sound.frames >= UNKNOWN_FRAMES or (sound.format == "RF64" and not sound.frames):
                return None
            seconds = sound.frames / sound.samplerate
            return Track(file, EXTENSIONS.get(sound.format), sound.samplerate, seconds, sound.subtype)
    except soundfile.LibsndfileError:
        return None


def _wav_starts(file: IO[bytes], size: int) -> tuple[list[int], bool]:
    """Where each joined WAV starts, and whether the last one's samples go on past their stated size."""
    starts, place, previous = [0], 12, (b"", 0)
    while place + CHUNK.size <= size:
        name, length = CHUNK.unpack(_read(file, place, CHUNK.size))
        left = size - place - CHUNK.size
        if name == b"RIFF":
            starts.append(place)
            length = 4
        elif name == b"data" and left + WAV_HEADER_BYTES < length < UNKNOWN_SIZE:
            raise SynthError(CUT_SHORT)
        elif not CHUNK_NAME.fullmatch(name) or length > left:
            enough = left > STRAY_BYTES or not previous[1]
            return starts, previous[0] == b"data" and enough and _holds_samples(file, place - previous[1] % 2)
        place, previous = place + CHUNK.size + length + length % 2, (name, length)
    return starts, False


def _holds_samples(file: IO[bytes], place: int) -> bool:
    """Whether the rest of the file is more than a tag or padding."""
    if TAG.match(_read(file, place, 9)):
        return False
    return any(block.strip(b"\0") for block in iter(lambda: file.read(1 << 16), b""))


def _ogg_starts(file: IO[bytes], size: int) -> list[int]:
    """Where each link of a chain starts. Streams that play together have their first pages in a row."""
    starts, place, opening = [0], 0, True
    while place + OGG_PAGE.size <= size:
        name, flags, segments = OGG_PAGE.unpack(_read(file, place, OGG_PAGE.size))
        if name != b"OggS":
            break
        if flags & FIRST_PAGE and not opening:
            starts.append(place)
        opening = bool(flags & FIRST_PAGE)
        place += OGG_PAGE.size + segments + sum(file.read(segments))
    return starts


def _read(file: IO[bytes], place: int, count: int) -> bytes:
    file.seek(place)
    return file.read(count)
