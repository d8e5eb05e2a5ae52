"""The bases of audio transforms. An effect is a draw for each clip, and a pure function of clip and draw."""

from abc import abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Annotated, Any, ClassVar, Self, TypeVar

import numpy as np
from pydantic import Field, model_validator

from synth.data.columns import Array
from synth.engine.draws import Draws
from synth.errors import SynthError
from synth.loading.chain import Chain
from synth.loading.examples import Examples
from synth.loading.transform import Fusable, Plan, Transform

from .backends import Clips, Values
from .recording import Recording
from .rendering import APPLIED, Step, render_tensor, steps_of

Waves = TypeVar("Waves")
Decibels = Annotated[float, Field(ge=-120, le=120)]
ENERGY_FLOOR_AFTER_CUT = 0.05
"""`energy_floor` of an effect that can push sound past a clip's ends and leave only its background."""


class AudioTransform(Transform):
    kind = "audio"

    def __call__(self, waves: Waves, sample_rate: int = 16_000) -> Waves:
        """Transform each clip with its own random parameters, seeded from torch's global generator.

        Args:
            waves: A float tensor or NumPy array `[..., T]`, with full scale at 1. Each row is a clip.
            sample_rate: In hertz.

        Returns:
            New waves of the same type, shape and device.
        """
        import torch

        given: Any = torch.tensor(np.ascontiguousarray(waves)) if isinstance(waves, np.ndarray) else waves
        _check_floats(given)
        if not given.numel():
            return waves
        examples = Examples(given.reshape(-1, given.shape[-1]), sample_rate=sample_rate)
        rows = self.apply(examples, Draws.from_torch(len(examples))).media
        shaped = rows.reshape(*given.shape[:-1], *rows.shape[1:])
        result: Waves = shaped.numpy() if isinstance(waves, np.ndarray) else shaped
        return result


def _check_floats(waves: Any) -> None:
    import torch

    if not (isinstance(waves, torch.Tensor) and waves.is_floating_point() and waves.ndim):
        raise SynthError("Audio must be a float tensor or array [N, T], with full scale at 1.")


class AudioChain(Chain, AudioTransform):
    """Apply effects in order, with a fresh draw for every clip.

    Args:
        transforms: Effects, other callables, names, or dicts of a `name` and arguments.
    """


class Effect(Fusable, AudioTransform):
    """The base class of audio effects. Options `min_x` and `max_x` give the range that `x` is drawn from."""

    positional = ("p",)
    energy_floor: ClassVar[float] = 1e-4
    """A clip that keeps a smaller share of its energy has lost its sound. 0 skips the check."""
    log_uniform: ClassVar[tuple[str, ...]] = ()
    """The ranges that are drawn from on a logarithmic scale."""
    shares_fft: ClassVar[bool] = False
    sorted_by: ClassVar[str | None] = None
    """The drawn value that sets the size of a clip's FFT. Several FFTs of one size run faster together."""

    p: float = Field(0.5, ge=0, le=1)
    """The probability that a clip gets the effect."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.key = cls.__name__

    @model_validator(mode="before")
    @classmethod
    def _null_means_default(cls, given: Any) -> Any:
        if not isinstance(given, Mapping):
            return given
        return {name: value for name, value in given.items() if value is not None}

    @model_validator(mode="after")
    def _ranges_are_in_order(self) -> Self:
        for name, (low, high) in self._ranges().items():
            if low > high:
                raise SynthError(f"min_{name} ({low:g}) is above max_{name} ({high:g}).")
        return self

    def _ranges(self) -> dict[str, tuple[float, float]]:
        names = (name.removeprefix("min_") for name in type(self).model_fields if name.startswith("min_"))
        return {name: (getattr(self, f"min_{name}"), getattr(self, f"max_{name}")) for name in names}

    def draw(self, draws: Draws) -> Plan:
        """Each clip's parameters, whether or not it gets the effect. By default, one from each range."""
        return {
            name: (draws.log_uniform if name in self.log_uniform else draws.uniform)(name, low, high)
            for name, (low, high) in self._ranges().items()
        }

    def plan(self, draws: Draws, sizes: Array) -> Plan:
        return {APPLIED: draws.chance("p", self.p)} | self.draw(draws)

    def apply(self, examples: Examples, draws: Draws) -> Examples:
        """Alone, an effect draws as it does in a chain."""
        return super().apply(examples, draws.child(self.key))

    def pack(self, plan: Plan) -> Plan:
        return _with_floats_as(np.float32, plan)

    def unpack(self, packed: Plan) -> Plan:
        return _with_floats_as(np.float64, packed)

    @staticmethod
    def render_fused(planned: Sequence[Step], examples: Examples) -> Examples:
        waves = examples.media
        _check_floats(waves)
        assert examples.sample_rate
        rows = waves.detach().reshape(-1, waves.shape[-1]).float().contiguous()
        if len(rows) != len(waves):  # a callable has made channels, which share their clip's draws
            planned = steps_of(planned, np.arange(len(waves)).repeat(len(rows) // len(waves)))
        result = render_tensor(planned, rows, examples.sample_rate)
        return replace(examples, media=result.reshape(waves.shape).to(waves.dtype))


class TimeDomainEffect(Effect):
    """An effect that works on the samples."""

    piecewise: ClassVar[bool] = False
    """Whether `process` takes a long clip in pieces. Otherwise the whole clip is held in memory."""

    @abstractmethod
    def process(self, waves: Values, plan: Plan, clips: Clips) -> Values:
        """New waves `[N, T]`, on the backend `clips.on`. The input is not modified."""

    def pace(self, plan: Plan, clips: Clips) -> float:
        """By how much `process` multiplies the pace of a plan's only clip, about its middle."""
        return 1

    def process_long(self, recording: Recording, plan: Plan) -> Recording:
        """`process` for one long clip."""

        def process(waves: Values, clips: Clips) -> Values:
            return self.process(waves, plan, clips)

        if not self.piecewise:
            return recording.at_once(process)
        return recording.in_pieces(process, pace=lambda clips: self.pace(plan, clips))


class LinearFilter(Effect):
    """An effect that multiplies the spectrum. Neighbours in a chain share one FFT."""

    shares_fft = True

    @abstractmethod
    def response(self, plan: Plan, clips: Clips, size: int) -> Values:
        """Each clip's frequency response at the bins of a real FFT of this size."""

    def tail(self, clips: Clips) -> int:
        """The length of the impulse response, in samples."""
        return clips.rate // 32


def _with_floats_as(dtype: type, plan: Plan) -> Plan:
    return {
        name: values.astype(dtype) if values.dtype.kind == "f" else values for name, values in plan.items()
    }
