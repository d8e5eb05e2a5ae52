"""What every stage has: options, a name, and a way to run."""

import json
import os
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import Annotated, Any, ClassVar, Self, cast

from pydantic import Field, PositiveInt

from synth.data.condition import Condition
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.file_hashes import model_digest
from synth.data.outputs import output_folder
from synth.data.record import PLACEMENT, Record
from synth.data.storage import Location
from synth.data.tombstones import tombstones_in
from synth.devices import DEVICE_PATTERN
from synth.engine.fields import Option
from synth.engine.options import Options, Role, Scope, replace_inputs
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
    earlier: Dataset | None = None
    """What the stage made last time, if that is not the latest version in `out`."""
    forgotten: frozenset[str] = frozenset()
    """The tombstones of the dataset that this run is a step towards."""
    admit: Callable[[Path], object] | None = None
    """As `Scope.admit`, for the stages that a recipe or an update builds."""

    @property
    def folder(self) -> Location:
        if self.out is None:
            raise SynthError("Say where the result goes, with --out.")
        return self.out

    def into(self, out: Location) -> "Run":
        return replace(self, out=out)

    def tombstones(self, latest: Record | None) -> set[str]:
        """Those of every row that must not come back, given the record of the latest version in `out`."""
        own = Dataset(self.folder, record=latest) if latest else None
        return tombstones_in([self.earlier, own]) | self.forgotten

    def earlier_or(self, latest: Record | None) -> Dataset | None:
        """What the stage made last time, given the record of the latest version in `out`."""
        return Dataset(self.folder, record=latest) if self.earlier is None and latest else self.earlier


class Stage(Options):
    name: ClassVar[str]
    makes_dataset: ClassVar[bool] = True
    applies_where: ClassVar[bool] = False
    """Whether the stage applies `where` itself. If not, it is given inputs that are filtered already."""
    libraries: ClassVar[tuple[str, ...]] = ()
    """Distributions whose versions can change the result, and are recorded with it."""

    seed: int = 0
    """The random seed. The same seed gives the same result."""
    device: Annotated[str, Role.INCIDENTAL] = Field("auto", pattern=DEVICE_PATTERN)
    """The device to run on: auto, cpu, cuda, cuda:N, or mps for Apple's GPU."""
    batch_size: Annotated[PositiveInt | None, Role.INCIDENTAL] = None
    """The number of samples processed at once. The default depends on the command and the device."""
    workers: Annotated[PositiveInt | None, Role.INCIDENTAL] = None
    """The number of threads in each process. By default, one for each core."""
    where: str | None = Field(None, exclude=True)
    """A SQL condition on the columns, such as "label = 'cat' and width > 200". Only those rows are read."""

    @classmethod
    def build(cls, given: Mapping[str, Any], scope: Scope | None = None) -> Self:
        stage = super().build(given, scope)
        condition = None if stage.where is None else Condition(stage.where)
        return stage._narrowed(condition) if condition and not cls.applies_where else stage

    @classmethod
    def build_checked(cls, given: Mapping[str, Any]) -> Self:
        """The stage with these options. Mistakes in them are found before any input is opened."""
        cls.precheck(given)
        return cls.build(given)

    @classmethod
    def declared_options(cls) -> list[Option]:
        return [Option(name, field) for name, field in cls.model_fields.items()]

    @classmethod
    def declared_choices(cls) -> list[str]:
        return [choice for option in cls.declared_options() for choice in option.choices]

    @classmethod
    def _option_name(cls, key: str) -> str:
        return key and f"--{key.replace('_', '-')}"

    @classmethod
    def restored(cls, recorded: Mapping[str, Any], scope: Scope) -> Self:
        """The stage of a record. Its inputs have `where` applied already, unless it applies that itself."""
        stage = cls.build({**recorded, "where": None}, scope)
        stage.where = recorded.get("where")
        return stage

    @classmethod
    def reads_datasets(cls) -> bool:
        return cls.applies_where or any(Dataset in option.kinds for option in cls.declared_options())

    def _narrowed(self, condition: Condition) -> Self:
        """The condition applies to the source or, where there is none, to every dataset."""
        if not self.reads_datasets():
            raise SynthError(f"'{self.name}' reads no dataset, so --where has nothing to filter.")
        names = ["source"] if "source" in type(self).model_fields else [*type(self).model_fields]
        found: dict[str, Dataset] = {}
        values = {name: getattr(self, name) for name in names}
        replace_inputs([*values.values()], lambda dataset: found.setdefault(dataset.fingerprint, dataset))
        if "source" in values and values["source"] is None:
            raise SynthError("--where filters the rows of --from, and none is given.")
        views = dict(zip(found, condition.views([*found.values()]), strict=True))
        changed = {
            name: replace_inputs(value, lambda d: views[d.fingerprint]) for name, value in values.items()
        }
        narrowed: Any = type(self).model_construct(self.model_fields_set, **(dict(self) | changed))
        return cast(Self, narrowed)

    @abstractmethod
    def run(self, run: Run) -> Dataset | Report: ...

    def job(self) -> str:
        """Equal for two stages that make the same samples, though perhaps not as many."""
        models = [*map(model_digest, local_paths(self.stored(Role.INCIDENTAL)))]
        return digest(self.options_digest(), models) if models else self.options_digest()

    def options_digest(self) -> str:
        return digest(self.name, self.stored(Role.INCIDENTAL, Role.AMOUNT))

    def is_in(self, record: Record) -> bool:
        """Whether a finished record is that of this job, and asks for as much."""
        fields = type(self).model_fields
        amounts = [field.alias or name for name, field in fields.items() if Role.AMOUNT in field.metadata]
        own = self.stored()
        return record.job == self.job() and all(record.options.get(name) == own.get(name) for name in amounts)

    def default_out(self) -> Location | None:
        """Where the result goes if Python gives no `out`.

        Inputs count by their places, so one that has changed gives the folder's next version.
        """
        if not self.makes_dataset:
            return None
        options = {name: value for name, value in self.recorded().items() if name not in PLACEMENT}
        key = json.dumps(options, sort_keys=True)
        for dataset in self.inputs():
            key = key.replace(dataset.fingerprint, digest(dataset.path, dataset.name))
        return output_folder(self.name, key)

    def advice(self, out: Location) -> list[str]:
        """What a user would do next with the result."""
        return []

    def recorded(self) -> dict[str, Any]:
        """The options as a record shows them."""
        return self.stored() | ({"where": self.where} if self.where else {})

    def new_record(self, kind: Any, **fields: Any) -> Record:
        return Record(
            kind=kind,
            stage=self.name,
            job=self.job(),
            options=self.recorded(),
            seed=self.seed,
            inputs=[dataset.fingerprint for dataset in self.inputs()],
            versions={name: self._version(name) for name in ("synth-studio", "numpy", *self.libraries)},
            **fields,
        )

    def _version(self, library: str) -> str:
        try:
            return version(library)
        except PackageNotFoundError:
            raise SynthError(f"'{self.name}' needs the package {library}, which is not installed.") from None


def local_paths(stored: Any) -> Iterator[Path]:
    """Models and voices on disk are stored by their absolute paths, which stay the same when they change."""
    if isinstance(stored, dict | list):
        for value in stored.values() if isinstance(stored, dict) else stored:
            yield from local_paths(value)
    elif isinstance(stored, str) and Path(stored).is_absolute() and os.path.exists(stored):  # noqa: PTH110
        yield Path(stored)
