"""Audio through FFmpeg's libraries, which are given the file's bytes and may open nothing else."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import groupby
from typing import IO

import av
import numpy as np
from av.container import InputContainer
from av.stream import Disposition

from synth.data.columns import Array
from synth.data.media import CUT_SHORT, NOT_READ
from synth.errors import SynthError

DEMUXERS = {
    **{name: name for name in ("aac", "amr", "caf", "flac", "mp3", "ogg", "wav")},
    "asf": "wma",
    "matroska": "webm",
    "mov": "m4a",
}
"""Each with its usual extension. None of them is a playlist."""
OPTIONS = {"format_whitelist": ",".join(DEMUXERS), "protocol_whitelist": "none"}
BARE_FRAMES, MOST_TAGS = ("mp3", "aac"), 0.1
"""In these formats tags may lie between frames, so up to this share of the packets need not be sound."""
STATE_THEIR_END, END_SLACK_S = ("m4a", "webm"), 0.5


@dataclass(frozen=True)
class Survey:
    extension: str
    rate: int
    seconds: float


@contextmanager
def _opened(file: IO[bytes]) -> Iterator[tuple[InputContainer, av.AudioStream, str]]:
    file.seek(0)
    options = OPTIONS | ({"ignore_length": "1"} if file.read(12).endswith(b"WAVE") else {})
    file.seek(0)
    try:
        with av.open(file, "r", container_options=options) as container:
            if any(Disposition.attached_pic not in video.disposition for video in container.streams.video):
                raise SynthError(f"{NOT_READ}: it is a video")
            if not container.streams.audio or container.streams.audio[0].codec_context is None:
                raise SynthError("unreadable audio: it holds no sound in a known encoding")
            yield container, container.streams.audio[0], DEMUXERS[container.format.name.partition(",")[0]]
    except (av.FFmpegError, OSError) as error:
        raise SynthError("unreadable audio: it is damaged, or in no format that Synth reads") from error


def survey(file: IO[bytes], most_seconds: float) -> Survey:
    """Add up the packets' lengths without decoding them, and stop once they pass `most_seconds`."""
    with _opened(file) as (container, stream, extension):
        tick, ticks, end = float(stream.time_base or 0), 0, 0
        for packet in container.demux(stream):
            ticks += packet.duration or 0
            end = max(end, (packet.pts or 0) + (packet.duration or 0))
            if ticks * tick > most_seconds:
                break
        else:
            missing = (container.duration or 0) / av.time_base - end * tick
            if extension in STATE_THEIR_END and missing > END_SLACK_S:
                raise SynthError(CUT_SHORT)
        return Survey(extension, stream.codec_context.sample_rate, ticks * tick)


def blocks(file: IO[bytes], rate: int, size: int) -> Iterator[Array]:
    """float32 `[T, channels]`, about `size` samples at a time."""
    held, count = [], 0
    with _opened(file) as (container, stream, extension):
        for frame in _uniform(_decoded(container, stream, extension), rate):
            held.append(frame.to_ndarray().reshape(frame.samples, -1))
            count += frame.samples
            if count >= size:
                yield np.concatenate(held)
                held, count = [], 0
    if held:
        yield np.concatenate(held)


def _decoded(container: InputContainer, stream: av.AudioStream, extension: str) -> Iterator[av.AudioFrame]:
    packets = failed = 0
    for packet in container.demux(stream):
        packets += 1
        try:
            yield from stream.decode(packet)
        except av.InvalidDataError:
            failed += 1
    if failed > MOST_TAGS * packets * (extension in BARE_FRAMES):
        raise SynthError("damaged audio: a part of it cannot be decoded")


def _uniform(frames: Iterator[av.AudioFrame], rate: int) -> Iterator[av.AudioFrame]:
    """Interleaved floats with the first frame's channels. Joined files may change their format midway."""
    layout = None
    for _, alike in groupby(frames, lambda frame: (frame.format.name, frame.layout.name, frame.sample_rate)):
        resampler = None
        for frame in alike:
            layout = layout or frame.layout
            resampler = resampler or av.AudioResampler("flt", layout, rate)
            frame.pts = None
            yield from resampler.resample(frame)
        yield from resampler.resample(None) if resampler else ()
