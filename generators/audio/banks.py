"""Noises and rooms, decoded once into a memory-mapped file that every process shares."""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from pydantic import SerializationInfo, field_serializer

from synth.data import audio
from synth.data.cache import disk_cache
from synth.data.columns import Array
from synth.data.dataset import Dataset
from synth.data.parts import PLACE, read_all_media
from synth.engine import registry
from synth.engine.cached import cached
from synth.engine.draws import Draws
from synth.engine.options import Input, pin, surfacing
from synth.errors import SynthError
from synth.loading.transform import Plan, index_type

from .effect import Effect

DEFAULT_RATE = 16_000
_banks: dict[str, "Bank"] = {}


@dataclass(frozen=True, eq=False)
class Bank:
    """Sounds end to end. One with nothing usable in it has length zero."""

    samples: Array
    starts: Array
    lengths: Array
    positions: dict[str, int]

    @cached_property
    def ids(self) -> Array:
        return np.array(list(self.positions), object)

    @cached_property
    def usable(self) -> Array:
        return np.asarray(self.ids[self.lengths > 0])

    def find(self, ids: Array) -> Array:
        return np.array([self.positions[sound] for sound in ids.tolist()])

    def sound(self, position: int) -> Array:
        return self.samples[self.starts[position] : self.starts[position] + self.lengths[position]]


def _load(dataset: Dataset, rate: int, preprocess: Callable[[Array, int], Array], name: str) -> Bank:
    rows = dataset.training_rows
    rows = rows.subset(rows.equals("media", "audio"))
    sizes = np.zeros(len(rows), np.int64)

    def decoded() -> Iterator[Array]:
        files = (data for batch in rows.batches(PLACE) for data in read_all_media(dataset.home, batch))
        for i, data in enumerate(files):
            sound = preprocess(audio.decode(data, rate), rate)
            sizes[i] = len(sound)
            yield sound.astype(np.float32, copy=False)
        yield np.zeros(1, np.float32)  # so that a bank is never empty

    samples, lengths = disk_cache("banks", name, lambda: [decoded(), sizes])
    positions = {sound: i for i, sound in enumerate(rows["id"].to_pylist())}
    return Bank(samples, np.cumsum(lengths) - lengths, lengths, positions)


class SoundBankEffect(Effect):
    """An effect that draws one of the user's sounds or, with none given, one of a generated set."""

    positional = ("source",)
    generator: ClassVar[str]
    """The generator that makes the default sounds."""
    generated: ClassVar[int]
    """How many it makes."""
    sound_key: ClassVar[str]
    """The key, in a plan, of each clip's sound."""

    source: Input | None = None
    """A folder, list or dataset of audio files."""

    @staticmethod
    @abstractmethod
    def preprocess(sound: Array, rate: int) -> Array:
        """A decoded sound as the bank stores it. An unusable one becomes empty."""

    @cached_property
    def sounds(self) -> Dataset:
        if self.source is not None:
            return self.source
        stage = registry.build(self.generator, {"count": self.generated, "device": "cpu"})
        return cached(stage, "generated", self.generator, self.generator)

    @field_serializer("source")
    def _pinned(self, source: Any, info: SerializationInfo) -> dict[str, str]:
        with surfacing():
            return pin(self.sounds, info)

    def bank(self, rate: int) -> Bank:
        name = f"{self.generator}-{self.sounds.fingerprint}-{rate}"
        if name not in _banks:
            _banks[name] = _load(self.sounds, rate, self.preprocess, name)
        return _banks[name]

    def draw(self, draws: Draws) -> Plan:
        bank = self.bank(DEFAULT_RATE)
        if not len(bank.usable):
            raise SynthError(f"The {self.generator} folder holds no training audio, or only silence.")
        return {self.sound_key: bank.usable[draws.integers("source", len(bank.usable))]}

    def pack(self, plan: Plan) -> Plan:
        """A sound's id becomes its position in the bank."""
        bank = self.bank(DEFAULT_RATE)
        positions = bank.find(plan[self.sound_key]).astype(index_type(len(bank.positions)))
        return super().pack(plan) | {self.sound_key: positions}

    def unpack(self, packed: Plan) -> Plan:
        return super().unpack(packed) | {self.sound_key: self.bank(DEFAULT_RATE).ids[packed[self.sound_key]]}
