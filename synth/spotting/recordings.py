"""Stored recordings, read a block at a time, so that memory does not follow their length."""

import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import soundfile

from synth.data import audio
from synth.data.cache import discard
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.media_file import MediaFile
from synth.training.spectrograms import RATE

Row = dict[str, Any]


def blocks(dataset: Dataset, row: Row) -> Iterator[Array]:
    """The whole recording as mono samples at the model's rate."""
    with MediaFile.of(dataset.home, row).open() as stored:
        yield from audio.stream(stored, RATE)


def excerpt(dataset: Dataset, row: Row, start_s: float, seconds: float) -> Array:
    with _opened(dataset, row) as file:
        file.seek(round(start_s * file.samplerate))
        channels = file.read(round(seconds * file.samplerate), dtype="float32", always_2d=True)
        return audio.resample(channels.mean(1), file.samplerate, RATE)


def clips_at(dataset: Dataset, row: Row, starts: Iterable[int], length: int) -> Iterator[Array]:
    """Excerpts by their first samples, at the model's rate. Those that follow one another join exactly."""
    copy = _decoded(MediaFile.of(dataset.home, row))
    with soundfile.SoundFile(copy.name) as file:
        for start in starts:
            file.seek(min(start, file.frames))
            yield file.read(length, dtype="float32", fill_value=0)


@contextmanager
def _opened(dataset: Dataset, row: Row) -> Iterator[soundfile.SoundFile]:
    media = MediaFile.of(dataset.home, row)
    if not _is_plain(media):
        copy = _decoded(media)
        with soundfile.SoundFile(copy.name) as file:
            yield file
        return
    with media.open() as stored, soundfile.SoundFile(stored) as file:
        yield file


@lru_cache(1024)
def _is_plain(media: MediaFile) -> bool:
    with media.open() as stored:
        return audio.is_plain(stored)


@lru_cache(4)
def _decoded(media: MediaFile) -> IO[bytes]:
    """A temporary copy in which libsndfile can seek. It is deleted when nothing holds it any more."""
    with NamedTemporaryFile(delete=False) as copy:  # closed at once, since Windows opens it only then
        weakref.finalize(copy, discard, Path(copy.name))
    with (
        media.open() as stored,
        soundfile.SoundFile(copy.name, "w", RATE, 1, "FLOAT", format="WAV") as file,
    ):
        for block in audio.stream(stored, RATE):
            file.write(block)
    return copy
