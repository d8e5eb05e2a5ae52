"""Generators that no entry point names: a user's functions and classes.

A dataset stores the hash of their source, and never the source. They are found again only among what the
running program has defined.
"""

import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any, ClassVar, Self, cast

from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.record import Record, holds_record
from synth.engine import registry
from synth.engine.functions import SampleFunction
from synth.engine.generator import Batch, CannotReplay, Generator, Rendered
from synth.engine.options import Role, Scope
from synth.engine.processes import current
from synth.engine.source_hash import source_hash
from synth.engine.stage import Run, Stage
from synth.errors import SynthError, unknown

SOURCE_HASH = "source_hash"
_before_running: dict[tuple[type[Generator], str], str] = {}
"""Code may change what it refers to, such as a cache or a counter. That does not make it other code."""


class Pinned(Generator):
    """A user's generator, with the hash of its source among its stored options."""

    written: ClassVar[type[Generator]]
    source_hash: ClassVar[str]

    @classmethod
    def restored(cls, recorded: Mapping[str, Any], scope: Scope) -> Self:
        return super().restored(without_hash(recorded), scope)

    def stored(self, *without: Role) -> dict[str, Any]:
        return super().stored(*without) | {SOURCE_HASH: self.source_hash}

    def run(self, run: Run) -> Dataset:
        with self._running():
            return super().run(run)

    def render(self, batch: Batch) -> Sequence[Rendered]:
        if not batch.stored:
            return self.written.render(self, batch)
        with self._running():
            return self.written.render(self, batch)

    @contextmanager
    def _running(self) -> Iterator[None]:
        try:
            yield
        finally:
            _before_running[self.written, _hash_now(self.written)] = self.source_hash


def without_hash(recorded: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in recorded.items() if key != SOURCE_HASH}


def _hash_now(kind: type[Generator]) -> str:
    function = getattr(kind, "sample_function", None)
    return digest(source_hash(function.function), function.traits) if function else source_hash(kind)


def _hash_of(kind: type[Generator]) -> str:
    now = _hash_now(kind)
    return _before_running.get((kind, now), now)


def _name_of(kind: type[Generator]) -> str:
    return vars(kind).get("name") or kind.__name__.lower()


@cache
def _pinned(kind: type[Generator], hashed: str) -> type[Generator]:
    members = {"__module__": __name__, "__doc__": kind.__doc__, "written": kind, "source_hash": hashed}
    return type(kind.__name__, (Pinned, kind), members | {"name": _name_of(kind)})


def generator_class(given: Any) -> type[Generator]:
    """The generator that a user gives: a name, `FILE.py:NAME`, a decorated function or a class."""
    if isinstance(given, str):
        if not names_code(given):
            return cast(type[Generator], registry.load(given, registry.GENERATORS))
        given = from_file(given, Path())
    kind = given.generator if isinstance(given, SampleFunction) else given
    if not (isinstance(kind, type) and issubclass(kind, Generator)):
        raise SynthError(
            f"{getattr(given, '__name__', type(given).__name__)} is not a generator. Decorate a function "
            "with @synth.augmenter or @synth.generator, or subclass synth.plugin.Generator."
        )
    if missing := sorted(kind.__abstractmethods__):
        raise SynthError(f"{kind.__name__} needs a method {missing[0]}.")
    point = registry.registered(registry.GENERATORS).get(_name_of(kind))
    if point and point.load() is kind:
        return cast(type[Generator], kind)
    return _pinned(kind, current().on_main(lambda: _hash_of(kind)))


def maker_class(record: Record, *groups: str) -> type[Stage]:
    """The stage that made a dataset. A packaged one is looked for in these groups of entry points."""
    hashed = record.options.get(SOURCE_HASH)
    if hashed is None:
        return cast(type[Stage], registry.load(record.stage, *groups))
    namesakes = [kind for kind in _defined(Generator) if _name_of(kind) == record.stage]
    for kind in namesakes:
        if _hash_of(kind) == hashed:
            return _pinned(kind, hashed)
    fault = "The one defined here differs, in its source or in a value that it reads." * bool(namesakes)
    advice = fault or "Define or import it in Python, and try again there."
    raise CannotReplay(
        f"It needs the function or class '{record.stage}', and datasets do not store code. {advice}"
    )


def _defined(base: type) -> Iterator[type[Generator]]:
    kinds: Sequence[type[Generator]] = base.__subclasses__()
    for kind in kinds:
        if not issubclass(kind, Pinned):
            yield from _defined(kind)
            if not kind.__module__.startswith("synth."):
                yield kind


def names_code(name: str) -> bool:
    return name.rpartition(":")[0].endswith(".py")


def from_file(reference: str, folder: Path) -> Any:
    """Run the file of `FILE.py:NAME`, and give that member. As a script can, it may import its neighbours."""
    file, _, name = reference.rpartition(":")
    path = (folder / Path(file).expanduser()).resolve()
    if not path.is_file():
        raise SynthError(f"There is no file {path}.")
    if any(map(holds_record, path.parents)):
        raise SynthError(f"{path} is inside a dataset's folder, and Synth never runs code from a dataset.")
    module = ModuleType(f"_synth_file_{digest(path)}")
    module.__file__, sys.modules[module.__name__] = str(path), module
    if str(path.parent) not in sys.path:
        sys.path.append(str(path.parent))
    exec(compile(path.read_bytes(), path, "exec"), vars(module))
    if name not in vars(module):
        raise unknown(f"name in {file}", name, (known for known in vars(module) if known[0] != "_"))
    return vars(module)[name]
