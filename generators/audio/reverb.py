"""Reverberation by convolution with a room's impulse response."""

from collections.abc import Iterable
from functools import lru_cache

import numpy as np

from synth.data.columns import Array
from synth.loading.transform import Plan

from .backends import Backend, Clips, Values
from .banks import Bank, SoundBankEffect
from .effect import LinearFilter

MAX_SECONDS, ONSET, LEFT_OVER = 5, 0.1, 1e-6
MAX_CACHED_BINS = 1 << 24
MIN_ROWS_TO_CACHE = 4
"""Clips of many lengths come a few at a time, and would each fill the cache anew."""


class Reverb(SoundBankEffect, LinearFilter):
    """Add reverberation, by convolution with one of your room impulse responses or else a simulated one."""

    generator, generated, sound_key = "rooms", 160, "room"

    @staticmethod
    def preprocess(sound: Array, rate: int) -> Array:
        """From the direct sound until 60 dB of the energy is gone, at unit energy: no delay and no gain."""
        if not sound.any():
            return sound[:0]
        sound = sound[np.argmax(np.abs(sound) >= ONSET * np.abs(sound).max()) :][: MAX_SECONDS * rate]
        left = np.cumsum(np.square(sound[::-1], dtype=np.float64))[::-1]
        return np.asarray(sound[left >= LEFT_OVER * left[0]] / np.sqrt(left[0]))

    def tail(self, clips: Clips) -> int:
        return min(int(self.bank(clips.rate).lengths.max()), clips.length)

    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        bank, taps = self.bank(clips.rate), self.tail(clips)
        rooms = bank.find(plan["room"])
        if len(rooms) < MIN_ROWS_TO_CACHE or len(bank.lengths) * size // 2 > MAX_CACHED_BINS:
            return _spectra(bank, rooms, clips.on, taps, size)
        return _all_spectra(bank, clips.on, taps, size)[clips.on.put(rooms)]


def _spectra(bank: Bank, rooms: Iterable[int], on: Backend, taps: int, size: int) -> Values:
    sounds = [bank.sound(room)[:taps] for room in rooms]
    responses = np.zeros((len(sounds), taps), np.float32)
    for response, sound in zip(responses, sounds, strict=True):
        response[: len(sound)] = sound
    return on.fft.rfft(on.put(responses), size)


@lru_cache(2)
def _all_spectra(bank: Bank, on: Backend, taps: int, size: int) -> Values:
    return _spectra(bank, range(len(bank.lengths)), on, taps, size)
