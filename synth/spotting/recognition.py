"""What a speech recogniser hears in a long recording. It is the same for every keyword, and is cached."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from synth.data.cache import Arrays, disk_cache
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.models.recogniser import MARGIN, RATE, STEP, Heard, Recogniser
from synth.parallel import thread_map
from synth.spotting.recordings import Row, blocks

CHUNK, CONTEXT = 10 * RATE, RATE // 2
"""A chunk is heard with this much of its neighbours, so that a word at its edge is heard whole."""


@dataclass(frozen=True)
class Recognition:
    heard: Heard
    """Of the whole recording. The odds are a memory map."""
    times: Array
    """The sample at the middle of each frame."""

    def between(self, start: int, end: int) -> Heard:
        """The frames from one sample to another."""
        first, last = np.searchsorted(self.times, np.array([start, end], self.times.dtype))
        return replace(self.heard, odds=self.heard.odds[first:last].astype(np.float32))


def recognise(
    recogniser: Recogniser,
    revision: str,
    dataset: Dataset,
    row: Row,
    workers: int,
    advance: Callable[[int], None],
) -> Recognition:
    """Hear a recording a chunk at a time, or read what was heard before.

    Args:
        recogniser: A CTC model.
        revision: Its revision, which the cache goes by.
        dataset: The dataset that stores the recording.
        row: The recording's place and hash.
        workers: Chunks to hear at once.
        advance: Called with the seconds that have been heard.
    """
    seconds = round(row["duration"])

    def hear(chunk: tuple[int, int, Array]) -> tuple[Array, Array]:
        start, end, wave = chunk
        odds = recogniser.hear(wave).odds
        padded = len(wave) + 2 * MARGIN + -(len(wave) + 2 * MARGIN) % STEP
        times = max(start - CONTEXT, 0) - MARGIN + (np.arange(len(odds)) + 0.5) * padded / len(odds)
        own = (times >= start) & (times < end)
        return odds[own].astype(np.float16), times[own].astype(np.int32)

    def compute() -> Arrays:
        times = []

        def odds() -> Iterator[Array]:
            nonlocal seconds
            for own, when in thread_map(hear, _chunks(blocks(dataset, row)), workers):
                times.append(when)
                advance(done := min(CHUNK // RATE, seconds))
                seconds -= done
                yield own

        yield odds()
        yield np.concatenate(times)

    odds, times = disk_cache(
        "scores", digest("recognition", revision, row["sha256"], CHUNK, CONTEXT), compute
    )
    advance(seconds)
    return Recognition(Heard(odds, recogniser.symbols, recogniser.blank), times)


def _chunks(pieces: Iterable[Array]) -> Iterator[tuple[int, int, Array]]:
    """Where each chunk starts and ends, and its samples with their context."""
    start, held = 0, np.zeros(0, np.float32)
    for piece in pieces:
        held = np.concatenate([held, piece])
        while len(held) >= (size := min(start, CONTEXT) + CHUNK + CONTEXT):
            yield start, start + CHUNK, held[:size]
            start, held = start + CHUNK, held[size - 2 * CONTEXT :]
    yield start, max(start - CONTEXT, 0) + len(held) + MARGIN, held
