"""What every stage has: options, a name, and a way to run."""

import os
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any, ClassVar

from pydantic import Field, PositiveInt

from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.file_hashes import model_digest
from synth.data.record import Record
from synth.data.storage import Location
from synth.engine.options import Options, Role
from synth.engine.processes import Processes, current
from synth.errors import SynthError
from synth.report.schema import Report


@dataclass(frozen=True)
class Run:
    """Where and with whom a stage runs."""

    out: Location | None = None
    processes: Processes = field(default_factory=current)
    step: str | None = None
    """The stage's name in a recipe, if it is part of one."""
    check_media: bool = True
    """Whether media that an earlier run left is hashed before it is reused."""

    @property
    def folder(self) -> Location:
        if self.out is None:
            raise SynthError("Say where the result goes, with --out.")
        return self.out


class Stage(Options):
    name: ClassVar[str]
    makes_dataset: ClassVar[bool] = True
    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions whose versions can change the result, and are recorded with it."""

    seed: int = 0
    """The seed of every random choice."""
    device: Annotated[str, Role.INCIDENTAL] = Field("auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    """auto, cpu, cuda or cuda:N."""
    batch_size: Annotated[PositiveInt | None, Role.INCIDENTAL] = None
    """Samples handled at once. The default suits the stage and the device."""
    workers: Annotated[PositiveInt | None, Role.INCIDENTAL] = None
    """Threads in each process. The default uses every core."""

    @abstractmethod
    def run(self, run: Run) -> Dataset | Report: ...

    def job(self) -> str:
        """Equal for two stages that make the same samples, though perhaps not as many."""
        models = [*map(model_digest, _local_paths(self.stored(Role.INCIDENTAL)))]
        return digest(self.options_digest(), models) if models else self.options_digest()

    def options_digest(self) -> str:
        return digest(self.name, self.stored(Role.INCIDENTAL, Role.AMOUNT))

    def advice(self, out: Location) -> list[str]:
        """What a user would do next with the result."""
        return []

    def new_record(self, kind: Any, **fields: Any) -> Record:
        return Record(
            kind=kind,
            stage=self.name,
            job=self.job(),
            options=self.stored(),
            seed=self.seed,
            inputs=[dataset.fingerprint for dataset in self.inputs()],
            versions={name: version(name) for name in ("synth-studio", "numpy", *self.libraries)},
            **fields,
        )


def _local_paths(stored: Any) -> Iterator[Path]:
    """Models and voices on disk are stored by their absolute paths, which stay the same when they change."""
    if isinstance(stored, dict | list):
        for value in stored.values() if isinstance(stored, dict) else stored:
            yield from _local_paths(value)
    elif isinstance(stored, str) and Path(stored).is_absolute() and os.path.exists(stored):  # noqa: PTH110
        yield Path(stored)
