"""Transforms and samplers by name, from the registry."""

from collections.abc import Mapping
from typing import Any

from synth.engine import registry
from synth.errors import SynthError, unknown

TRANSFORMS, SAMPLERS = "synth.transforms", "synth.samplers"


def name_and_options(given: str | Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """`Flip`, `{"name": "Flip", "p": 1}` or `{"Flip": {"p": 1}}`."""
    if isinstance(given, str):
        return given, {}
    if "name" in given:
        return str(given["name"]), {key: value for key, value in given.items() if key != "name"}
    if len(given) == 1 and isinstance(options := next(iter(given.values())) or {}, Mapping):
        return next(iter(given)), dict(options)
    raise SynthError(f"{dict(given)} needs a name, as in `{{name: NAME, p: 1}}`.")


def build_transform(kind: str, given: Any) -> Any:
    """A callable is kept. What follows a dot, as in `albumentations.CLAHE`, is the first argument."""
    if callable(given):
        return given
    if not isinstance(given, str | Mapping):
        raise SynthError(f"Expected a transform, a callable or a name, not {given!r}.")
    name, options = name_and_options(given)
    family, *member = name.split(".", 1)
    module = registry.load(kind, TRANSFORMS)
    known = {public.lower(): public for public in getattr(module, "__all__", dir(module))}
    plain = family.lower().replace("_", "").replace("-", "")
    if plain not in known:
        raise unknown(f"{kind} transform", name, known.values())
    return getattr(module, known[plain])(*member, **options)


def build_sampler(given: Any) -> Any:
    if not isinstance(given, str | Mapping):
        if given is not None and not hasattr(given, "epoch"):
            raise SynthError("A sampler is a name, or an object with the method epoch(rows, epoch, draws).")
        return given
    name, options = name_and_options(given)
    return registry.load(name, SAMPLERS).build(options)
