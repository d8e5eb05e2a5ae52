"""Samples as a user's function takes and returns them: NumPy arrays and strings."""

from typing import Any

import numpy as np

from synth.data.columns import Array
from synth.errors import SynthError


def as_rgb(pixels: Array) -> Array:
    """A copy, `[H, W, 3]` even if the image is grey."""
    return pixels.copy() if pixels.ndim == 3 else np.repeat(pixels[..., None], 3, 2)


def as_pixels(value: Any, was_grey: bool = False) -> Array:
    """uint8 `[H, W, 3]` or `[H, W]`, from an array, a PIL image or a tensor `[C, H, W]`.

    An image that `was_grey`, and still is, gets one channel again.
    """
    if hasattr(value, "has_transparency_data"):
        from synth.data.transparency import flattened

        value = flattened(value.convert("RGBA")) if value.has_transparency_data else value
        value = value if value.mode in ("L", "RGB", "F", "I", "I;16") else value.convert("RGB")
    elif hasattr(value, "detach") and value.ndim == 3:
        value = value.permute(1, 2, 0)
    pixels = _as_array(value)
    if (
        pixels.dtype != np.uint8
        or pixels.shape[2:] not in ((), (1,), (3,))
        or pixels.ndim < 2
        or not pixels.size
    ):
        raise _wrong(value, "a uint8 array [H, W, 3] or [H, W], or a PIL image")
    if pixels.ndim == 3 and (pixels.shape[2] == 1 or (was_grey and (pixels == pixels[..., :1]).all())):
        pixels = pixels[..., 0]
    return np.ascontiguousarray(pixels)


def as_wave(value: Any) -> Array:
    wave = _as_array(value)
    if wave.dtype.kind != "f" or wave.ndim != 1 or not wave.size:
        raise _wrong(value, "a float array [T], with full scale at 1")
    return wave.astype(np.float32, copy=False)


def as_text(value: Any) -> str:
    if not isinstance(value, str):
        raise _wrong(value, "a string")
    return str(value)


def described(value: Any) -> str:
    shape = f" of {value.dtype} {list(value.shape)}" if hasattr(value, "dtype") else ""
    return f"{type(value).__name__}{shape}"


def _as_array(value: Any) -> Array:
    return np.asarray(value.detach().cpu() if hasattr(value, "detach") else value)


def _wrong(value: Any, expected: str) -> SynthError:
    return SynthError(f"The function must return {expected}. It returned: {described(value)}.")
