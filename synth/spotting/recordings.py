"""Stored recordings, read a block at a time, so that memory does not follow their length."""

import hashlib
import io
import weakref
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import IO, Any

import numpy as np
import soundfile
import soxr

from synth.data import audio
from synth.data.cache import discard
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.parts import broken, local_pack
from synth.training.spectrograms import RATE

BLOCK_SECONDS = 20
Row = dict[str, Any]


def blocks(dataset: Dataset, row: Row) -> Iterator[Array]:
    """The whole recording as mono samples at the model's rate."""
    with _opened(dataset, row) as file:
        resampler = soxr.ResampleStream(file.samplerate, RATE, 1)
        while len(block := _mono(file, BLOCK_SECONDS * file.samplerate)):
            yield resampler.resample_chunk(block)
        yield resampler.resample_chunk(block, last=True)


def excerpt(dataset: Dataset, row: Row, start_s: float, seconds: float) -> Array:
    with _opened(dataset, row) as file:
        file.seek(round(start_s * file.samplerate))
        return audio.resample(_mono(file, round(seconds * file.samplerate)), file.samplerate, RATE)


def clips_at(dataset: Dataset, row: Row, starts: Iterable[int], length: int) -> Iterator[Array]:
    """Excerpts by their first samples, at the model's rate. Those that follow one another join exactly."""
    copy = _decoded(*_place(dataset, row))
    with soundfile.SoundFile(copy.name) as file:
        for start in starts:
            file.seek(min(start, file.frames))
            yield file.read(length, dtype="float32", fill_value=0)


def _mono(file: soundfile.SoundFile, frames: int) -> Array:
    return np.asarray(file.read(frames, dtype="float32", always_2d=True).mean(1))


def _place(dataset: Dataset, row: Row) -> tuple[Path, int, int]:
    path, place = local_pack(dataset.home, row["pack"]), (row["pack_offset"], row["pack_bytes"])
    if not path.is_file() or _hash(path, *place, path.stat().st_mtime_ns) != row["sha256"]:
        raise broken(path, "missing or damaged")
    return path, *place


@contextmanager
def _opened(dataset: Dataset, row: Row) -> Iterator[soundfile.SoundFile]:
    place = _place(dataset, row)
    if not _is_plain(*place):
        copy = _decoded(*place)
        with soundfile.SoundFile(copy.name) as file:
            yield file
        return
    with _FileSlice(*place) as stored, soundfile.SoundFile(stored) as file:
        yield file


@lru_cache(1024)
def _is_plain(path: Path, offset: int, size: int) -> bool:
    with io.BufferedReader(_FileSlice(path, offset, size)) as stored:
        return audio.is_plain(stored)


@lru_cache(4)
def _decoded(path: Path, offset: int, size: int) -> IO[bytes]:
    """A temporary copy in which libsndfile can seek. It is deleted when nothing holds it any more."""
    with NamedTemporaryFile(delete=False) as copy:  # closed at once, since Windows opens it only then
        weakref.finalize(copy, discard, Path(copy.name))
    with (
        io.BufferedReader(_FileSlice(path, offset, size)) as stored,
        soundfile.SoundFile(copy.name, "w", RATE, 1, "FLOAT", format="WAV") as file,
    ):
        for block in audio.stream(stored, RATE):
            file.write(block)
    return copy


@lru_cache(1024)
def _hash(path: Path, offset: int, size: int, changed: int) -> str:
    with _FileSlice(path, offset, size) as stored:
        return hashlib.file_digest(stored, "sha256").hexdigest()


class _FileSlice(io.RawIOBase):
    """A part of a pack, as a file of its own."""

    def __init__(self, path: Path, offset: int, size: int) -> None:
        self._pack, self._start, self._end = path.open("rb"), offset, offset + size
        self._pack.seek(offset)

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self._pack.readinto(memoryview(buffer)[: max(self._end - self._pack.tell(), 0)])

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        return self._pack.seek((self._start, self._pack.tell(), self._end)[whence] + offset) - self._start

    def close(self) -> None:
        self._pack.close()
        super().close()
