"""A torch module as an option: stored as the hash of its weights, and found again while it is alive."""

import hashlib
from dataclasses import dataclass
from typing import Annotated, Any
from weakref import WeakValueDictionary

from pydantic import PlainSerializer, PlainValidator, ValidationInfo

from synth.engine.generator import CannotReplay
from synth.errors import SynthError
from synth.models.pins import locate

PROBE = "probe"
_alive: WeakValueDictionary[str, Any] = WeakValueDictionary()


@dataclass(frozen=True)
class Module:
    name: str
    revision: str
    given: Any = None

    def get(self) -> Any:
        module = _alive.get(self.revision)
        if module is None or _hash(module) != self.revision:
            raise CannotReplay(f"Its teacher was a {self.name} passed in from Python, and is not loaded now.")
        return module


def _hash(module: Any) -> str:
    import torch

    hashed = hashlib.sha256(repr(module).encode())
    for values in module.state_dict().values():
        hashed.update(values.detach().cpu().contiguous().reshape(-1).view(torch.uint8).numpy())
    return hashed.hexdigest()


def _read(given: Any, info: ValidationInfo) -> str | Module:
    if hasattr(given, "state_dict"):
        _alive[revision := _hash(given)] = given
        return Module(type(given).__name__, revision, given)
    if isinstance(given, dict) and set(given) == {"module", "revision"}:
        return Module(given["module"], given["revision"])
    name = given if given == PROBE else locate(given, info)
    if not isinstance(name, str):
        raise SynthError(f"expected a model's name or a torch module, not {given!r}")
    return name


def _write(model: str | Module) -> Any:
    return {"module": model.name, "revision": model.revision} if isinstance(model, Module) else model


TeacherName = Annotated[Any, PlainValidator(_read), PlainSerializer(_write)]
