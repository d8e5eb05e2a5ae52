"""Arguments that several transforms share, in every form that torchvision or a recipe gives them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from synth.engine.options import HEIGHT_FIRST, PAIR, Role, Share
from synth.errors import SynthError

MAX_SIZE = 8000
PIL_FILTERS = {0: "nearest", 2: "bilinear", 3: "bicubic"}


def listed(value: Any) -> Any:
    """One value, several, or `a,b`, as a tuple."""
    if value is None:
        return None
    items = value if isinstance(value, list | tuple) else [value]
    return tuple(piece for item in items for piece in (item.split(",") if isinstance(item, str) else [item]))


def _ordered(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] > pair[1]:
        raise SynthError(f"a range is written low, high, not {pair[0]:g}, {pair[1]:g}")
    return pair


def _filter_name(value: Any) -> Any:
    name = PIL_FILTERS.get(value, value) if isinstance(value, int) else getattr(value, "value", value)
    return name.lower() if isinstance(name, str) else name


def _colour(value: Any) -> Any:
    items = listed(value)
    return items and (items * 3 if len(items) == 1 else items)


def around(centre: float, lowest: float = -float("inf")) -> BeforeValidator:
    """A single number is a distance on both sides of the centre."""

    def widen(value: Any) -> Any:
        items = listed(0 if value is None else value)
        if len(items) != 1:
            return items
        if (reach := float(items[0])) < 0:
            raise SynthError(f"a single number must not be negative (got {reach:g})")
        return max(centre - reach, lowest), centre + reach

    return BeforeValidator(widen)


ORDERED, LISTED = AfterValidator(_ordered), BeforeValidator(listed)
Positive = Annotated[float, Field(gt=0)]
Pixels = Annotated[int, Field(gt=0, le=MAX_SIZE)]
Size = Annotated[tuple[Pixels, Pixels], PAIR, HEIGHT_FIRST]
Range = Annotated[tuple[Positive, Positive], PAIR, ORDERED]
MinVisible = Annotated[Share, Role.ADDED]
Level = Annotated[float, Field(ge=0, le=255)]
Colour = Annotated[tuple[Level, Level, Level], BeforeValidator(_colour)]
Sampling = Annotated[Literal["nearest", "bilinear"], BeforeValidator(_filter_name)]
Resampling = Annotated[Literal["nearest", "bilinear", "bicubic"], BeforeValidator(_filter_name)]
