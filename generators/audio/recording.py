"""A long clip, kept in a temporary file so that memory does not follow its length."""

import math
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from tempfile import TemporaryFile

import numpy as np

from synth.data.audio import BLOCK
from synth.data.columns import Array
from synth.data.leases import scratch_folder
from synth.parallel import thread_map

from .backends import NUMPY, Backend, Clips, Values, Whole

PIECE_S, MARGIN_S, FADE_S = 20, 0.5, 0.05
Process = Callable[[Values, Clips], Values]


class Recording:
    """Mono float32 samples, with their `length`, `energy` and `peak`. Several threads may read them.

    Args:
        blocks: The samples, in order.
        rate: The sample rate, in hertz.
        on: The backend on which effects get them.
        workers: The threads that work on pieces. By default, one for each core.
    """

    def __init__(
        self, blocks: Iterable[Array], rate: int, on: Backend = NUMPY, workers: int | None = None
    ) -> None:
        self.rate, self.on, self.workers = rate, on, workers
        self.length, self.energy, self.peak = 0, 0.0, 0.0
        self._file, self._reading = TemporaryFile(dir=scratch_folder()), threading.Lock()  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        for block in blocks:
            self._file.write(np.ascontiguousarray(block, np.float32).data)
            self.length += len(block)
            self.energy += float(np.square(block).sum())
            self.peak = max(self.peak, float(block.max(initial=0)), -float(block.min(initial=0)))

    def like(self, blocks: Iterable[Array]) -> "Recording":
        return Recording(blocks, self.rate, self.on, self.workers)

    def read(self, start: int, size: int) -> Array:
        """Beyond its ends a recording is silent."""
        samples = np.zeros(size, np.float32)
        with self._reading:
            self._file.seek(samples.itemsize * max(start, 0))
            self._file.readinto(samples[max(-start, 0) :].data)
        return samples

    def blocks(self, start: int = 0, stop: int | None = None) -> Iterator[Array]:
        stop = self.length if stop is None else stop
        return (self.read(first, min(BLOCK, stop - first)) for first in range(start, stop, BLOCK))

    def at_once(self, process: Process) -> "Recording":
        """The result of an effect that needs the whole clip in memory."""
        waves = self.on.put(self.read(0, self.length)[None])
        return self.like(self.on.get(process(waves, Clips(self.on, self.rate, self.length))))

    def in_pieces(
        self,
        process: Process,
        tail: Callable[[Clips], int] = lambda clips: 0,
        pace: Callable[[Clips], float] = lambda clips: 1,
    ) -> "Recording":
        """The result of an effect on overlapping pieces, each of which fades into the next.

        Args:
            process: The effect.
            tail: For how many samples it rings on.
            pace: By how much it multiplies the pace, about a clip's middle.
        """
        on, rate, usable = self.on, self.rate, PIECE_S * self.rate
        size = usable + 2 * (round(MARGIN_S * rate) + tail(Clips(on, rate, usable)))
        speed, fade = pace(Clips(on, rate, size)), round(FADE_S * rate)
        kept = int(usable / max(speed, 1)) // 2 * 2
        rms = math.sqrt(self.energy / self.length)

        def piece(start: int) -> Array:
            middle = self.length / 2 + (start + kept / 2 - self.length / 2) * speed
            first = round(middle - size / 2)
            clips = Clips(on, rate, size, Whole(first, self.length, rms, self.peak))
            [wave] = on.get(process(on.put(self.read(first, size)[None]), clips))
            return np.array(wave[(size - kept) // 2 :][:kept])

        def joined() -> Iterator[Array]:
            starts, rising = range(0, self.length, kept - fade), np.linspace(0, 1, fade, dtype=np.float32)
            pieces, overlap = thread_map(piece, starts, self.workers if on is NUMPY else 1), None
            for start, wave in zip(starts, pieces, strict=True):
                if overlap is not None:
                    wave[:fade] = overlap + (wave[:fade] - overlap) * rising
                overlap = wave[-fade:]
                yield wave[: min(kept - fade, self.length - start)]

        return self.like(joined())
