"""Transforms and samplers by name, from the registry."""

from collections.abc import Mapping
from typing import Any

from synth.engine import registry
from synth.engine.options import Scope
from synth.errors import SynthError, unknown
from synth.loading.transform import LibraryTransform, Transform

TRANSFORMS, SAMPLERS = "synth.transforms", "synth.samplers"
Transforms = list[dict[str, Any]]
"""A chain, as names and arguments."""


def name_and_options(given: str | Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """`Flip`, `{"name": "Flip", "p": 1}` or `{"Flip": {"p": 1}}`."""
    if isinstance(given, str):
        return given, {}
    if "name" in given:
        return str(given["name"]), {key: value for key, value in given.items() if key != "name"}
    if len(given) == 1 and isinstance(options := next(iter(given.values())) or {}, Mapping):
        return next(iter(given)), dict(options)
    raise SynthError(f"{dict(given)} needs a name, as in `{{name: NAME, p: 1}}`.")


def transforms_of(kind: str) -> dict[str, Any]:
    """The public transform classes of a kind of media, by name."""
    module = registry.load(kind, TRANSFORMS)
    return {name: getattr(module, name) for name in module.__all__}


def build_transform(kind: str, given: Any, scope: Scope | None = None) -> Any:
    """A transform from its name and arguments.

    Args:
        kind: The kind of media.
        given: What `name_and_options` takes, or a transform or callable, which is returned as it is. Ours
            are named in any letter case. Another library's is `albumentations.CLAHE`, or just `CLAHE`.
        scope: How paths among the arguments are resolved.
    """
    if callable(given) or isinstance(given, Transform):
        return given
    if not isinstance(given, str | Mapping):
        raise SynthError(f"Expected a transform, a callable or a name, not {given!r}.")
    name, options = name_and_options(given)
    ours = transforms_of(kind)
    library = next((found for found in ours.values() if issubclass(found, LibraryTransform)), None)
    by_lower = {public.lower(): found for public, found in ours.items()}
    prefix, _, member = name.partition(".")
    found = by_lower.get(prefix.lower().replace("_", "").replace("-", ""))
    if found and not member:
        return found.build(options, scope)
    if library is None or (found is not library and name not in library.classes()):
        raise unknown(f"{kind} transform", name, [*(library.classes() if library else ()), *ours])
    return library.build({"transform": member or name} | options, scope)


def as_list(given: Any) -> list[Any]:
    """No transform, one or several, as a list."""
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def members_of(given: Any) -> list[Any]:
    """One transform or several, as a list in which each `Compose` has given way to its members."""
    if isinstance(given, Transform) and given.key == "chain":
        given = vars(given)["transforms"]
    if not isinstance(given, list | tuple):
        return [given]
    return [member for item in given for member in members_of(item)]


def as_written(kind: str, given: Any) -> Any:
    """A member of a stored chain as a recipe has it: a transform becomes its name and arguments."""
    if isinstance(given, str | Mapping):
        return given
    if type(given) not in transforms_of(kind).values():
        raise SynthError(
            f"a stored chain holds Synth's own {kind} transforms, by name or as objects, and not "
            f"{type(given).__name__}. For other code, decorate a function with @synth.augmenter"
        )
    return {"name": type(given).__name__} | given.model_dump(mode="json", exclude_unset=True)


def build_sampler(given: Any) -> Any:
    if not isinstance(given, str | Mapping):
        if given is not None and not hasattr(given, "epoch"):
            raise SynthError("A sampler is a name, or an object with the method epoch(rows, epoch, draws).")
        return given
    name, options = name_and_options(given)
    return registry.load(name, SAMPLERS).build(options)
