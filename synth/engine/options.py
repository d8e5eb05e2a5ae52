"""Typed, documented options: the one declaration behind flags, recipe keys and the reference page."""

import json
import operator
import os
import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from enum import Enum, auto
from numbers import Number
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    PlainSerializer,
    PlainValidator,
    SerializationInfo,
    ValidationError,
    ValidationInfo,
    model_validator,
)
from pydantic_core import PydanticSerializationError

from synth.data.dataset import Dataset
from synth.data.leases import lease
from synth.data.mirror import mirror
from synth.data.record import holds_record
from synth.data.remote import RemotePath
from synth.data.storage import Location, locate
from synth.data.versions import open_version, split_version
from synth.data.view import DatasetView
from synth.engine import registry
from synth.engine.docstrings import field_docstrings
from synth.errors import SynthError, unknown
from synth.formats.in_memory import InMemory


class Role(Enum):
    """Marks for `Annotated` fields."""

    POSITIONAL = auto()
    """On the command line it has no flag."""
    INCIDENTAL = auto()
    """It does not affect what a sample holds, so it is not hashed into ids: a count, a path, a device."""
    AMOUNT = auto()
    """It is incidental, and a larger value extends a finished dataset in place."""
    PINNED = auto()
    """It names the parents or a model, whose ids or revision are hashed into a sample's id in its place."""
    COMPARED = auto()
    """It names a dataset that samples are checked against, and that nothing is taken from."""
    ADDED = auto()
    """At its default it is not stored, so the stage's ids and folders are what they were without it."""


def open_dataset(source: Any) -> Dataset:
    """A dataset or a version `DS@2` as it is; plain files or data in memory by way of a copy in the cache."""
    if in_memory := InMemory.of(source):
        source = registry.load("ingest", registry.COMMANDS).into_cache(in_memory)
    if not isinstance(source, Dataset | str | os.PathLike | RemotePath) or source == "":
        raise SynthError(f"Expected a dataset, a folder or a list of files, not {source!r}.")
    if not isinstance(source, Dataset):
        path, number = split_version(locate(source))
        ingest = None if holds_record(path) else registry.load("ingest", registry.COMMANDS)
        source = ingest.into_cache(path) if ingest else open_version(path.resolve(), number)
    assert isinstance(source, Dataset)
    lease(source.path, source, source.fingerprint)
    return source


def open_stored(path: Location, latest_only: bool = False) -> Dataset:
    """A dataset or a version of one, for a command that has no meaning for a plain folder."""
    folder, number = split_version(path)
    if not holds_record(folder):
        what = "is not a dataset that Synth wrote" if folder.exists() else "does not exist"
        raise SynthError(f"{folder} {what}.")
    if latest_only and number is not None:
        raise SynthError(f"This command works on a whole dataset, and not on a version. Give {folder}.")
    return open_version(folder, number)


@dataclass(frozen=True)
class Scope:
    """How options that point at something are resolved."""

    open: Callable[[Any], Any] = open_dataset
    folder: Path = Path()
    """Where relative paths start."""
    admit: Callable[[Path], object] | None = None
    """Raises for a path that may not be read. With it, no address may be."""

    def find(self, given: "str | os.PathLike[str] | Location") -> Location:
        """A path or an address as a recipe may have it: from `~`, or with Windows' backslashes."""
        found = given if isinstance(given, RemotePath) else locate(os.fspath(given).replace("\\", "/"))
        if isinstance(found, RemotePath):
            if self.admit:
                raise SynthError(f"{found} is a URL, and the studio reads local files only.")
            return found
        found = (self.folder / found).absolute()
        if self.admit:
            self.admit(Path(str(split_version(found)[0])))
        return found

    def locate(self, given: "str | os.PathLike[str] | Location") -> Path:
        """As `find`, with what lies at an address copied into the cache."""
        found = self.find(given)
        return mirror(found) if isinstance(found, RemotePath) else found


def scope_of(info: ValidationInfo) -> Scope:
    return info.context or Scope()


def _in_memory(given: Any, info: ValidationInfo) -> InMemory | None:
    """A list may name any file, so a scope that admits only some paths takes none."""
    return None if scope_of(info).admit else InMemory.of(given)


def _resolve(reference: Any, info: ValidationInfo) -> Any:
    if not isinstance(reference, Dataset | str | os.PathLike | RemotePath | dict):
        if (in_memory := _in_memory(reference, info)) is None:
            raise SynthError(f"expected a dataset, a folder or a list of files, not {reference!r}")
        reference = in_memory
    if isinstance(reference, DatasetView) and not len(reference):
        raise SynthError(f"{reference.name} has no rows.")
    return reference if isinstance(reference, Dataset) else scope_of(info).open(reference)


_hidden: ContextVar[BaseException | None] = ContextVar("hidden", default=None)


@contextmanager
def surfacing() -> Iterator[None]:
    """For a serializer that does real work: pydantic would hide a Ctrl-C or a full disk."""
    try:
        yield
    except BaseException as error:
        _hidden.set(error)
        raise


def pin(dataset: Dataset, info: SerializationInfo) -> dict[str, str]:
    """An input as it is stored. `Options.inputs` collects those that pass through here."""
    if info.context is not None:
        info.context[dataset.fingerprint] = dataset
    return {"dataset": dataset.fingerprint}


def option_key(written: str) -> str:
    return written.strip().lower().replace("-", "_").replace(" ", "_")


def _locate(path: Path, info: ValidationInfo) -> Path:
    return scope_of(info).locate(path)


def _find(given: Any, info: ValidationInfo) -> Location:
    if not isinstance(given, str | os.PathLike | RemotePath):
        raise SynthError(f"expected a path or a URL, not {InMemory.of(given) or repr(given)}")
    return scope_of(info).find(given)


def _find_stored(given: Any, info: ValidationInfo) -> Location:
    if isinstance(given, DatasetView):
        raise SynthError(f"expected a whole dataset, not {given.name}")
    return _find(given.name if isinstance(given, Dataset) else given, info)


def _as_list(value: Any) -> Any:
    return [value] if isinstance(value, str | os.PathLike | Dataset) else value


def _split_commas(value: Any) -> Any:
    items = _as_list(value)
    if not isinstance(items, list | tuple):
        return items
    pieces = [piece for item in items for piece in (item.split(",") if isinstance(item, str) else [item])]
    return [str(piece).strip() if isinstance(piece, str | Path) else piece for piece in pieces if piece != ""]


def _as_pair(value: Any) -> Any:
    items = _split_commas([value] if isinstance(value, Number) else value)
    return items * 2 if isinstance(items, list) and len(items) == 1 else items


def _sides(value: Any, order: int) -> Any:
    """`640x480` is 640 wide, whichever side an option takes first."""
    items = _as_list(value)
    written = str(items[0]) if isinstance(items, list | tuple) and len(items) == 1 else ""
    found = re.fullmatch(r"(\d+) ?[xX\u00d7] ?(\d+)", written)
    return found.groups()[::order] if found else value


def from_text(value: Any, sequence: Callable[[Any], Any] = list) -> Any:
    """A recipe's values are all text. Those that spell a number, a truth value or null become that."""
    if isinstance(value, dict):
        return {key: from_text(item, sequence) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return sequence(from_text(item, sequence) for item in value)
    if isinstance(value, str):
        for read in (int, float, lambda text: json.loads(text.lower())):
            with suppress(ValueError):
                return read(value)
    return None if isinstance(value, str) and value in ("", "~") else value


Input = Annotated[Dataset, PlainValidator(_resolve), PlainSerializer(pin)]
"""A dataset, folder or list. It is stored by fingerprint, and linked into the output that used it."""
LocalPath = Annotated[Path, AfterValidator(_locate)]
"""A file or folder to read. One in a store is first copied into the cache."""
AnyPath = Annotated[Location, PlainValidator(_find), PlainSerializer(str)]
Source = Annotated[
    Location | InMemory,
    PlainValidator(lambda given, info: _in_memory(given, info) or _find(given, info)),
    PlainSerializer(str),
]
"""What an ingest reads: a path, an address or data in memory."""
DatasetPath = Annotated[Location, PlainValidator(_find_stored), PlainSerializer(str)]
"""A dataset's own folder, for a command that works on its versions."""
Share = Annotated[float, Field(ge=0, le=1)]
ONE_OR_MANY = BeforeValidator(_as_list)
COMMAS = BeforeValidator(_split_commas)
"""Lets a list be written `a,b`."""
PAIR = BeforeValidator(_as_pair)
"""Lets one number stand for both ends of a range, or both sides of a size."""
WIDTH_FIRST = BeforeValidator(lambda value: _sides(value, 1))
HEIGHT_FIRST = BeforeValidator(lambda value: _sides(value, -1))
Loose = Annotated[Any, AfterValidator(lambda value: from_text(value))]
"""An argument of another library, which declares no type to read a recipe's text by."""


class Options(BaseModel):
    model_config = ConfigDict(
        extra="forbid",
        allow_inf_nan=False,
        arbitrary_types_allowed=True,
        coerce_numbers_to_str=True,
        defer_build=True,
        validate_by_name=True,
    )

    @classmethod
    def __pydantic_init_subclass__(cls, **options: Any) -> None:
        for name, text in field_docstrings(cls).items():
            if name in cls.model_fields:
                cls.model_fields[name].description = text

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        names = {field.alias or name: name for name, field in cls.model_fields.items()}
        checked = {}
        for key, value in given.items():
            plain = option_key(str(key))
            if plain not in names and plain not in cls.model_fields:
                raise unknown("option", key, names)
            checked[names.get(plain, plain)] = value
        return checked

    @classmethod
    def build(cls, given: Mapping[str, Any], scope: Scope | None = None) -> Self:
        """Check the options, raising a one-line error for the first that is wrong."""
        try:
            return cls.model_validate(given, context=scope)
        except ValidationError as error:
            raise SynthError(cls._explain(error)) from None

    @classmethod
    def precheck(cls, given: Mapping[str, Any], scope: Scope | None = None) -> None:
        """Find mistakes in the options without opening the datasets that they name."""
        cls.build(given, scope or Scope(open=lambda reference: reference))

    @classmethod
    def _option_name(cls, key: str) -> str:
        """An option as an error names it."""
        return key

    @classmethod
    def _explain(cls, error: ValidationError) -> str:
        first = error.errors()[0]
        aliases = {name: field.alias for name, field in cls.model_fields.items() if field.alias}
        key, *inner = [aliases.get(str(part), str(part)) for part in first["loc"]] or [""]
        is_one_of_a_list = len(inner) == 1 and inner[0].isdigit()
        where = ".".join([cls._option_name(key), *([] if is_one_of_a_list else inner)])
        if first["type"] == "missing":
            return f"The option {where} is required."
        if first["type"] == "literal_error":
            known = first["ctx"]["expected"].split("'")[1::2]
            return f"{where}: {unknown('choice', str(first['input']), known)}"
        if first["type"] == "value_error":
            return f"{'' if key == 'from' else where}: {first['ctx']['error']}".removeprefix(": ")
        return f"{where}: {first['msg']} (got {str(first['input'])[:80]!r}).".removeprefix(": ")

    def stored(self, *without: Role) -> dict[str, Any]:
        """The options as JSON, with inputs as fingerprints, less those that have one of these roles."""
        fields = type(self).model_fields
        left_out = {name for name in fields if any(role in fields[name].metadata for role in without)}
        added = (name for name in fields if Role.ADDED in fields[name].metadata)
        left_out |= {name for name in added if getattr(self, name) == fields[name].default}
        return self._dumped(by_alias=True, exclude=left_out)

    def inputs(self) -> list[Dataset]:
        """Every dataset that an option names, however deeply."""
        found: dict[str, Dataset] = {}
        self._dumped(context=found)
        return list(found.values())

    def _dumped(self, **how: Any) -> dict[str, Any]:
        _hidden.set(None)
        try:
            return self.model_dump(mode="json", **how)
        except PydanticSerializationError as error:
            raise _hidden.get() or error from None


def replace_inputs(value: Any, change: Callable[[Dataset], Dataset], every: bool = False) -> Any:
    """The value with each dataset that it takes material from changed, however deep in options and lists.

    Parents and what is only compared with change only with `every`.
    What holds no changed dataset is not copied.
    """
    if isinstance(value, Dataset):
        return change(value)
    if isinstance(value, list | tuple):
        items = [replace_inputs(item, change, every) for item in value]
        return value if all(map(operator.is_, items, value)) else type(value)(items)
    if not isinstance(value, Options):
        return value
    fields = type(value).model_fields
    old = {name: getattr(value, name) for name in fields}
    kept = {
        name for name, field in fields.items() if field.alias == "from" or Role.COMPARED in field.metadata
    }
    new = {
        name: item if name in kept and not every else replace_inputs(item, change, every)
        for name, item in old.items()
    }
    unchanged = all(new[name] is old[name] for name in fields)
    return value if unchanged else type(value).model_construct(value.model_fields_set, **new)
