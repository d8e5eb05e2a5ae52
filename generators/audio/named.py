"""Effects as they are written in a recipe: a name and options."""

import sys
from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from synth.engine.options import scope_of
from synth.errors import SynthError, unknown
from synth.loading.named import name_and_options

from .audiomentations import FILE_ARGUMENTS, Audiomentations, foreign_transforms
from .effect import Effect

FOREIGN = "audiomentations."


def our_effects() -> dict[str, type[Effect]]:
    exported = vars(sys.modules[__package__]).items()
    return {name: kind for name, kind in exported if isinstance(kind, type) and issubclass(kind, Effect)}


def _read(written: Any, info: ValidationInfo) -> Effect:
    """`Gain`, `{name: Gain, p: 1}` or `{Gain: {p: 1}}`. A name that is not ours is audiomentations'."""
    if isinstance(written, Effect):
        return written
    if not isinstance(written, str | dict):
        raise SynthError("an effect needs a name, as in `{name: Gain, p: 1}`.")
    name, given = name_and_options(written)
    options = {key: value for key, value in given.items() if value is not None}
    for ours, kind in our_effects().items():
        if name.replace("_", "").lower() == ours.lower():
            return kind.build(options, scope_of(info))
    if not name.startswith(FOREIGN) and name not in foreign_transforms():
        raise unknown("effect", name, [*our_effects(), *foreign_transforms()])
    own = {
        ("p" if key == "p" else "source"): options.pop(key)
        for key in ("p", *FILE_ARGUMENTS)
        if key in options
    }
    foreign = {"transform": name.removeprefix(FOREIGN), "arguments": options}
    return Audiomentations.build(foreign | own, scope_of(info))


def _write(effect: Effect, info: SerializationInfo) -> dict[str, Any]:
    return {"name": type(effect).__name__} | effect.model_dump(mode="json", context=info.context)


NamedEffect = Annotated[Effect, PlainValidator(_read), PlainSerializer(_write)]
