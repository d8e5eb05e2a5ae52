"""Windows of sound as the verifier meets them: each ends just after a word, or after a false alarm."""

from dataclasses import dataclass

import numpy as np

from synth.data.columns import Array
from synth.spotting.frames import RunningSound, Words
from synth.training.spectrograms import HOP

KEYWORDS, PARTS = 0.62, 0.1
"""Shares of the windows of words. The rest hold other words."""
LAG_FRAMES = (2, 22)
BESIDE_TALK, OVER_TALK, GATED, QUIET_SAMPLES = 0.2, 0.2, 0.2, 4 * HOP


@dataclass(frozen=True)
class WindowCutter:
    words: Words
    running: RunningSound | None
    length: int
    unknown: int
    seed: int

    def running_block(self, ends: Array) -> tuple[Array, Array]:
        """The running sound before these samples, and its classes."""
        return np.stack([*map(self._running, ends)]), np.full(len(ends), self.unknown)

    def _running(self, end: int) -> Array:
        assert self.running
        clips, size = self.running.clips, self.running.clips.length * HOP
        first, skipped = divmod(end - self.length, size)
        numbers = np.arange(first, -(-end // size)) % len(clips.rows)
        return clips.waves(numbers).ravel()[skipped:][: self.length]

    def words_block(self, number: int, count: int) -> tuple[Array, Array]:
        """Keywords, halves of them and other words, and their classes."""
        random, words = np.random.default_rng([self.seed, 1, number]), self.words
        kinds = np.searchsorted([KEYWORDS, KEYWORDS + PARTS], random.random(count)).clip(
            0, 1 + bool(words.others)
        )
        clips = np.choose(
            kinds, [pool.draw(random, count) for pool in (words.keywords, words.located, words.others)]
        )
        windows = [
            self._window(wave, clip, kind == 1, random)
            for wave, clip, kind in zip(words.clips.waves(clips), clips, kinds, strict=True)
        ]
        return np.stack(windows), np.where(kinds == 1, self.unknown, words.classes[clips])

    def _window(self, wave: Array, clip: int, is_part: bool, random: np.random.Generator) -> Array:
        """The clip's quietest stretch goes on around it, and talk may come before, after or beneath."""
        start, end = HOP * self.words.start[clip], HOP * self.words.end[clip]
        first, last = (start, end) if random.random() < GATED else (0, len(wave))
        if is_part:
            cut = round(start + (end - start) * random.uniform(0.35, 0.6))
            first, last, start, end = (
                (first, cut, start, cut) if random.random() < 0.6 else (cut, last, cut, end)
            )
        stretches = wave[: len(wave) // QUIET_SAMPLES * QUIET_SAMPLES].reshape(-1, QUIET_SAMPLES)
        quiet = stretches[stretches.std(1).argmin()] * (first == 0 or last == len(wave))
        times = np.arange(-self.length, 0) + end + HOP * random.integers(*LAG_FRAMES)
        around = np.pad(quiet, (0, self.length), "reflect")[: self.length]
        window = np.where((times >= first) & (times < last), wave.take(times, mode="clip"), around)
        before, after, beneath = random.random(3) < (BESIDE_TALK, BESIDE_TALK, OVER_TALK)
        if not self.running or not (before or after or beneath):
            return window
        talk = self._running(HOP * self.running.draw(random, 1)[0])
        beside = ((times < start) & before | (times >= end) & after) * 10 ** random.uniform(-0.4, 0.15)
        gains = np.maximum(beside, beneath * 10 ** random.uniform(-1.25, -0.5))
        return np.asarray(window + talk * gains * np.abs(wave).max() / (np.abs(talk).max() + 1e-9))
