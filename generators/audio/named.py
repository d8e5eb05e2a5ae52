"""An effect as a stage's option: written in a recipe, and stored, as a name and arguments."""

from typing import Annotated, Any

from pydantic import PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from synth.errors import SynthError
from synth.loading.named import build_transform

from .effect import Effect


def _read(given: Any, info: ValidationInfo) -> Effect:
    effect = build_transform("audio", given, info.context)
    if not isinstance(effect, Effect):
        raise SynthError("an effect needs a name, as in `{name: Gain, p: 1}`.")
    return effect


def _write(effect: Effect, info: SerializationInfo) -> dict[str, Any]:
    return {"name": effect.key} | effect.model_dump(mode="json", context=info.context)


NamedEffect = Annotated[Effect, PlainValidator(_read), PlainSerializer(_write)]
