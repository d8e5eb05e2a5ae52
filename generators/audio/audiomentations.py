"""Any audiomentations transform as an effect."""

import inspect
from collections.abc import Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np
from pydantic import model_validator

from synth.data.cache_entries import cache_entry
from synth.data.storage import write_whole
from synth.engine.global_random import borrowed_generators
from synth.engine.options import Input, Loose
from synth.errors import SynthError
from synth.loading.transform import LibraryTransform, Plan

from .backends import Clips, Values
from .effect import TimeDomainEffect

FILE_ARGUMENTS = ("sounds_path", "ir_path")


class Audiomentations(LibraryTransform, TimeDomainEffect):
    """A transform of the audiomentations library, seeded for each clip. It runs on the CPU."""

    positional = ("transform",)

    transform: str
    """The transform's name in audiomentations, such as TimeMask."""
    arguments: dict[str, Loose] = {}
    """The transform's arguments, other than `p` and file paths. They can also be given as keywords."""
    source: Input | None = None
    """The audio files for the transform's `sounds_path` or `ir_path`."""

    @staticmethod
    def classes() -> dict[str, Any]:
        import audiomentations
        from audiomentations.core.transforms_interface import BaseWaveformTransform

        classes = inspect.getmembers(audiomentations, inspect.isclass)
        return {name: kind for name, kind in classes if issubclass(kind, BaseWaveformTransform)}

    @model_validator(mode="before")
    @classmethod
    def _files_are_the_source(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {"source" if name in FILE_ARGUMENTS else name: value for name, value in given.items()}

    @model_validator(mode="after")
    def _check_arguments(self) -> Self:
        self._class()
        return self

    def _class(self) -> Any:
        return self.find(self.transform, self.arguments, reserved=("p", *FILE_ARGUMENTS))

    @cached_property
    def _built(self) -> Any:
        accepted = inspect.signature(self._class()).parameters
        files = {name: self._files() for name in FILE_ARGUMENTS if name in accepted}
        return self._class()(**self.arguments, **files, p=1)

    def _files(self) -> list[str]:
        if self.source is None:
            raise SynthError("it needs a folder of sounds")
        folder, paths = cache_entry("files", self.source.fingerprint), []
        for sample in (sample for sample in self.source if sample["split"] == "train"):
            paths.append(folder / f"{sample['id']}.{sample['extension']}")
            if not paths[-1].exists() or paths[-1].read_bytes() != sample.data:
                write_whole(paths[-1], sample.data or b"")
        return [str(path) for path in paths]

    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        results = np.zeros((len(waves), clips.length), np.float32)
        for result, wave, seed in zip(results, clips.on.get(waves), plan["seed"].tolist(), strict=True):
            try:
                with borrowed_generators() as reseed:
                    reseed(seed)
                    changed = self._built(wave.copy(), clips.rate)[: clips.length]
            except (AssertionError, ImportError, TypeError, ValueError) as error:
                raise SynthError(
                    f"audiomentations' {self.transform} failed: {error or repr(error)}"
                ) from error
            result[: len(changed)] = changed
        return clips.on.put(results)
