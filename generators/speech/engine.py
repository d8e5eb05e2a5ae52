"""The interface of a text-to-speech engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

from synth.data.columns import Array, Columns
from synth.data.record import Model
from synth.engine.draws import Draws
from synth.parallel import Once, thread_map

Pin = dict[str, Any]
"""What an engine needs to load the very same voice again. It is stored in the dataset's record."""
FAST_VOCODER = {"vocoder": "fast"}
"""In a pin. A voice without it is decoded by ONNX Runtime, whose samples differ slightly."""


@dataclass(frozen=True)
class FoundVoices:
    """A voice that is available, with the models behind it."""

    pin: Pin
    models: list[Model]
    share: float = 1
    """Of its engine's utterances, relative to the engine's other voices."""
    notes: list[str] = field(default_factory=list)
    """What a user should know before relying on it."""


@dataclass(frozen=True)
class Utterances:
    """The utterances that a voice draws settings for."""

    texts: list[str]
    draws: Draws
    speakers: Draws
    """Equal for the nth utterance of every label, so that no speaker gives a label away."""
    accents: list[str]
    """Those in which the keywords stay apart."""


class Request(NamedTuple):
    """The arguments of `Voice.speak`."""

    text: str
    delivery: dict[str, Any]
    draws: Draws


@dataclass(frozen=True)
class Spoken:
    wave: Array
    rate: int
    phonemes: str


class Voice(ABC):
    """One model, with one speaker or many."""

    reads_phonemes = True

    def __init__(self, pin: Pin) -> None:
        self.pin = pin
        self.once = Once()

    @property
    def is_fast(self) -> bool:
        return FAST_VOCODER.items() <= self.pin.items()

    @abstractmethod
    def draw(self, utterances: Utterances) -> Columns:
        """Each utterance's settings. `voice` names its speaker; other keys go into the column `delivery`."""

    @abstractmethod
    def speak(self, text: str, delivery: dict[str, Any], draws: Draws, device: str) -> Spoken:
        """`delivery` holds what `draw` gave, and `tempo`. `draws` has this utterance's row alone."""

    def speak_batch(self, requests: Sequence[Request], device: str) -> list[Spoken]:
        return [self.speak(*request, device) for request in requests]


class Encoded(NamedTuple):
    inputs: Any
    """For the vocoder."""
    finish: Callable[[Array], Spoken]
    """Takes the vocoder's wave."""


class VocodedVoice(Voice):
    """A voice whose vocoder takes batches on a GPU.

    Timing and pitch are always computed on the CPU, since their last digits move the whole wave.
    """

    @abstractmethod
    def encode(self, request: Request, device: str) -> Encoded: ...

    @abstractmethod
    def decode(self, inputs: Sequence[Any], device: str) -> list[Array]: ...

    def speak(self, text: str, delivery: dict[str, Any], draws: Draws, device: str) -> Spoken:
        return self.speak_batch([Request(text, delivery, draws)], device)[0]

    def speak_batch(self, requests: Sequence[Request], device: str) -> list[Spoken]:
        if device == "cpu" and len(requests) > 1:
            return super().speak_batch(requests, device)
        encode = partial(self.encode, device=device)
        encoded = [*(map(encode, requests) if device == "cpu" else thread_map(encode, requests))]
        waves = self.decode([each.inputs for each in encoded], device)
        return [each.finish(wave) for each, wave in zip(encoded, waves, strict=True)]


def draw_speakers(pin: Pin, draws: Draws) -> Columns:
    name, speakers = pin["name"], pin["speakers"]
    chosen = draws.integers("speaker", speakers)
    return {"voice": [f"{name}#{speaker}" if speakers > 1 else name for speaker in chosen], "speaker": chosen}
