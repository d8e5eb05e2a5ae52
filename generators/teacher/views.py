"""Views of each kind of media: drawn into a few bytes, and rendered from those bytes alone."""

from abc import ABC, abstractmethod
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch

from synth.data import audio
from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.examples import Examples
from synth.loading.named import name_and_options
from synth.loading.reading import Reader

from ..audio import chain
from ..audio.backends import backend_for
from ..audio.banks import USUAL_RATE, FromSounds
from ..audio.effect import Effect
from ..audio.stage import centred
from ..image.compose import Compose, Paired
from ..image.stored import sizes_of
from .storage import index_type

TAKE_A_SIZE = ("crop", "randomresizedcrop", "randomcrop", "centercrop", "fit")


class Views(ABC):
    """`positions` are places in the reader's rows, one for each view."""

    mixes = False

    def __init__(self, reader: Reader) -> None:
        self.reader = reader

    @abstractmethod
    def draw(self, draws: Draws, positions: Array) -> dict[str, Array]: ...

    @abstractmethod
    def render(self, positions: Array, records: Array, device: str) -> Examples: ...

    def _read(self, positions: Array, device: str) -> Examples:
        """A sample is decoded once, however many of its views are wanted."""
        distinct, which = np.unique(positions, return_inverse=True)
        if len(distinct) == len(positions):
            return self._decode(self.reader.rows.take(positions)).to(device)
        examples = self._decode(self.reader.rows.take(distinct)).to(device)
        media = [examples.media[i] for i in which] if examples.is_ragged else examples.media[which]
        return replace(examples, media=None).map_tensors(lambda values: values[which]).with_media(media)

    def _decode(self, rows: pa.Table) -> Examples:
        return self.reader.read(rows)[0]


class Unchanged(Views):
    def draw(self, draws: Draws, positions: Array) -> dict[str, Array]:
        return {}

    def render(self, positions: Array, records: Array, device: str) -> Examples:
        return self._read(positions, device)


class ImageViews(Views):
    def __init__(self, reader: Reader, transforms: list[Any], size: int) -> None:
        super().__init__(reader)
        named = [name_and_options(transform) for transform in transforms]
        sized = [n.lower().replace("_", "") in TAKE_A_SIZE for n, _ in named]
        members = [
            {"name": n} | ({"size": size} if s else {}) | o for (n, o), s in zip(named, sized, strict=True)
        ]
        self.chain = Compose(transforms=members if any(sized) else [{"name": "Fit", "size": size}, *members])
        if "normalize" in self.chain.names:
            raise SynthError(
                "A teacher normalises its own input. Give the student's Normalize to the loader."
            )
        self.mixes = self.chain.mixes
        self.paired = Paired(self.chain) if self.mixes else None
        self._sizes = sizes_of(reader.rows)

    def draw(self, draws: Draws, positions: Array) -> dict[str, Array]:
        if not self.paired:
            return self.chain.plan(draws, self._sizes[positions])
        count = len(self._sizes)
        partners = self.paired.partners(draws, positions, count)
        plan = self.paired.plan(draws, self._sizes[positions], self._sizes[partners])
        return plan | {"partner": partners.astype(index_type(count))}

    def render(self, positions: Array, records: Array, device: str) -> Examples:
        plan = {name: np.ascontiguousarray(records[name]) for name in records.dtype.names or ()}
        examples = self._read(positions, device)
        if not self.paired:
            return self.chain.render(examples, plan)
        return self.paired.render(examples, plan, self._read(plan["partner"].astype(np.int64), device))


class AudioViews(Views):
    """A record holds floats as float32, and a noise or room as its number."""

    def __init__(self, reader: Reader, effects: list[Effect]) -> None:
        super().__init__(reader)
        self.effects = dict(zip(chain.names_of(effects), effects, strict=True))
        self._keys = {name: effect.draw(Draws([0])) for name, effect in self.effects.items()}

    def draw(self, draws: Draws, positions: Array) -> dict[str, Array]:
        drawn = {}
        for name, step in zip(self.effects, chain.plan(list(self.effects.values()), draws), strict=True):
            drawn[name] = step.chosen
            for key, values in step.drawn.items():
                if values.dtype == object:
                    bank = step.effect.bank(USUAL_RATE)
                    values = bank.find(values).astype(index_type(len(bank.positions)))
                drawn[f"{name}_{key}"] = values.astype(np.float32) if values.dtype.kind == "f" else values
        return drawn

    def render(self, positions: Array, records: Array, device: str) -> Examples:
        steps = [
            chain.Planned(e, records[name], self._drawn(name, e, records)) for name, e in self.effects.items()
        ]
        examples, on = self._read(positions, device), backend_for(device)
        waves = examples.media.numpy() if device == "cpu" else examples.media
        return replace(
            examples, media=torch.as_tensor(chain.render(steps, waves, self.reader.sample_rate, on))
        )

    def _drawn(self, name: str, effect: Effect, records: Array) -> dict[str, Array]:
        drawn = {}
        for key, example in self._keys[name].items():
            values = records[f"{name}_{key}"]
            if isinstance(effect, FromSounds) and example.dtype == object:
                values = effect.bank(USUAL_RATE).ids[values]
            drawn[key] = values.astype(example.dtype)
        return drawn

    def _decode(self, rows: pa.Table) -> Examples:
        reader = self.reader
        waves = [
            centred(audio.decode(data, reader.sample_rate), reader.samples or 1)
            for data in reader.dataset.read(rows)
        ]
        return replace(reader.labelled(rows), media=torch.from_numpy(np.stack(waves)))
