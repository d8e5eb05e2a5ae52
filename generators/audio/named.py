"""An effect as a stage's option: written in a recipe, and stored, as a name and arguments."""

from typing import Annotated, Any

from pydantic import BeforeValidator, PlainSerializer, PlainValidator, SerializationInfo, ValidationInfo

from synth.errors import SynthError
from synth.loading.named import build_transform, members_of

from .effect import Effect


def _read(given: Any, info: ValidationInfo) -> Effect:
    effect = build_transform("audio", given, info.context)
    if not isinstance(effect, Effect):
        raise SynthError(
            "expected an effect, such as `{name: Gain, p: 1}`. To run your own code, use @synth.augmenter."
        )
    return effect


def _write(effect: Effect, info: SerializationInfo) -> dict[str, Any]:
    return {"name": effect.key} | effect.model_dump(mode="json", context=info.context)


NamedEffect = Annotated[Effect, PlainValidator(_read), PlainSerializer(_write)]
CHAIN = BeforeValidator(lambda given: None if given is None else members_of(given))
"""Lets a list of effects be one effect, or a `Compose`."""
