"""What an audio effect is: a draw for each clip, and a pure function of the clip and its draw."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import Annotated, Any, ClassVar, Self, TypeVar

from pydantic import Field, model_validator

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.engine.options import Options
from synth.errors import SynthError

from .backends import Backend, Values

Drawn = dict[str, Array]
Waves = TypeVar("Waves")
Decibels = Annotated[float, Field(ge=-120, le=120)]
LEAST_AFTER_A_CUT = 0.05
"""`least_kept` of an effect that can push sound over a clip's ends and leave only its background."""


@dataclass(frozen=True)
class Clips:
    """What the clips of a batch have in common."""

    on: Backend
    rate: int
    length: int


class Effect(Options):
    positional: ClassVar[str] = "p"
    """The option that may be given without its name."""
    least_kept: ClassVar[float] = 1e-4
    """With a smaller share of its power left, a clip has lost its sound. 0 for an effect that cannot."""

    p: float = Field(0.5, ge=0, le=1)
    """The chance that a clip gets the effect."""

    def __init__(self, first: Any = None, /, **options: Any) -> None:
        super().__init__(**options, **({} if first is None else {self.positional: first}))

    __init__.__pydantic_base_init__ = True  # type: ignore[attr-defined]  # keeps the validation context

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> Self:
        for low in (name for name in type(self).model_fields if name.startswith("min_")):
            high = low.replace("min_", "max_", 1)
            if getattr(self, low) > getattr(self, high):
                raise SynthError(f"{low} ({getattr(self, low):g}) is above {high} ({getattr(self, high):g}).")
        return self

    @abstractmethod
    def draw(self, draws: Draws) -> Drawn: ...

    def fitted(self, drawn: Drawn, seconds: Array) -> Drawn:
        """The draws, made to suit clips of these lengths."""
        return drawn

    def __call__(self, waves: Waves, sample_rate: int = 16_000) -> Waves:
        from .compose import Compose

        return Compose([self])(waves, sample_rate)


class Direct(Effect):
    """An effect that works on the samples."""

    @abstractmethod
    def apply(self, waves: Values, drawn: Drawn, clips: Clips) -> Values:
        """New waves of the same shape. The input is left as it is."""


class Linear(Effect):
    """An effect that multiplies the spectrum. Neighbours in a chain share one FFT."""

    @abstractmethod
    def response(self, drawn: Drawn, clips: Clips, size: int) -> Values:
        """Each clip's gain at every bin of a real FFT of this size."""

    def tail(self, clips: Clips) -> int:
        """How many samples the effect rings on for."""
        return clips.rate // 32
