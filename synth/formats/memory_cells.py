"""Python objects in a table's cells: images and waves become files, and the rest plain values."""

import datetime
import decimal
import io
import math
import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from synth.data import audio
from synth.data.columns import Array
from synth.errors import SynthError
from synth.formats.cell_table import is_vector
from synth.formats.embedded import BINARY_NAMES, MASKS
from synth.formats.in_memory import is_a, is_array

IMAGE_NAMES = ("image", "images", "img", "picture", "photo", "pixels", "pixel_values")
AUDIO_NAMES = ("audio", "wave", "waveform", "speech")
"""An array is media under these headings. Under others it is a list of numbers, such as an embedding."""
RATE_NAMES = ("sample_rate", "sampling_rate", "sr")
PNG_MODES = ("1", "L", "LA", "P", "RGB", "RGBA", "I;16")
STORABLE = (bool, int, bytes, datetime.date, datetime.time, datetime.timedelta, decimal.Decimal)
ROUNDING = 1e-3


def as_array(value: Any) -> Array:
    if is_a(value, "torch", "Tensor"):
        value = value.detach().cpu()
        return np.asarray((value.float() if value.is_floating_point() else value).numpy())
    return np.asarray(value)


def as_file(cell: Any, heading: str, rate: Any) -> dict[str, Any] | None:
    """The cell as Hugging Face stores media, with `bytes` and a `path`. None if it is not media."""
    if isinstance(cell, Mapping):
        if "array" in cell and "sampling_rate" in cell:
            return _file(_wav(as_array(cell["array"]), cell["sampling_rate"]))
        return {"path": None, **cell} if "bytes" in cell else None
    if isinstance(cell, bytes):
        return _file(cell) if heading in BINARY_NAMES else None
    if is_a(cell, "PIL", "Image"):
        return _file(_from_pillow(cell))
    if not is_array(cell) and not (
        isinstance(cell, list) and cell and isinstance(cell[0], list | int | float)
    ):
        return None
    if heading in AUDIO_NAMES:
        return _file(_wav(as_array(cell), rate))
    if heading in MASKS and is_array(cell) and cell.ndim > 1:
        return _file(_png(_class_numbers(as_array(cell))))
    if heading in IMAGE_NAMES:
        return _file(_png(_pixels(as_array(cell), channels_first=is_a(cell, "torch", "Tensor"))))
    return None


def _file(data: bytes) -> dict[str, Any]:
    return {"bytes": data, "path": None}


def _from_pillow(picture: Any) -> bytes:
    """Losslessly, so that equal pixels give equal bytes. A photo that was just opened is turned upright."""
    from PIL import ImageOps

    picture = ImageOps.exif_transpose(picture)
    if picture.mode in ("L", "RGB"):
        return _png(np.asarray(picture))
    file, is_deep = io.BytesIO(), picture.mode.startswith(("I", "F"))
    picture = picture if picture.mode in PNG_MODES or is_deep else picture.convert("RGB")
    picture.save(file, "PNG" if picture.mode in PNG_MODES else "TIFF")
    return file.getvalue()


def _png(pixels: Array) -> bytes:
    from PIL import Image

    from synth.data import image

    if pixels.ndim == 3 and pixels.shape[2] in (2, 4):
        return _from_pillow(Image.fromarray(pixels))
    return image.encode(np.ascontiguousarray(pixels)).data


def _pixels(values: Array, channels_first: bool) -> Array:
    """`[H, W]` or `[H, W, C]` in 8 bits, or in 16 if they were. The shape tells where the channels are."""
    places = [
        axis
        for axis in ((0, 2) if channels_first else (2, 0))
        if values.ndim == 3 and values.shape[axis] <= 4
    ]
    if (values.ndim != 2 and not places) or not values.size or values.dtype.kind not in "buif":
        raise SynthError(
            f"an image must be [H, W], [H, W, C] or [C, H, W], not {values.dtype} {[*values.shape]}"
        )
    values = np.moveaxis(values, places[0], 2) if places else values
    if values.dtype == np.uint8 or (values.dtype == np.uint16 and values.shape[2:] in ((), (1,), (3,))):
        return values
    white = 255 if values.dtype.kind in "iu" else 1
    if not -ROUNDING <= values.min() <= values.max() <= white + ROUNDING:
        raise SynthError(
            f"its {values.dtype} pixels run from {values.min():.3g} to {values.max():.3g}, and not from 0 to "
            f"{white}. Give uint8, or floats from 0 to 1, without Normalize"
        )
    return np.asarray(np.rint(values * np.float32(255 / white)).clip(0, 255), np.uint8)


def _class_numbers(mask: Array) -> Array:
    mask = mask.reshape([side for side in mask.shape if side > 1]) if mask.ndim > 2 else mask
    if mask.ndim != 2 or not np.array_equal(numbers := mask.astype(np.uint16), mask):
        raise SynthError(f"a mask must be [H, W] class numbers from 0 up, not {mask.dtype} {[*mask.shape]}")
    return numbers if numbers.max() > np.iinfo(np.uint8).max else numbers.astype(np.uint8)


def _wav(wave: Array, rate: Any) -> bytes:
    """Floats are stored as floats, unless 16 bits hold them exactly. Either axis may be the channels."""
    import soundfile

    if rate is None:
        raise SynthError(
            "a row of numbers is read as audio, which needs its rate. Give {'audio': waves, 'sample_rate': "
            "16000, 'label': labels}, or if they are images, reshape them to [N, H, W]"
        )
    if wave.ndim not in (1, 2) or (wave.dtype.kind != "f" and wave.dtype not in (np.int16, np.int32)):
        raise SynthError(
            f"a waveform must be 1-D or 2-D floats, int16 or int32, not {wave.dtype} {[*wave.shape]}"
        )
    if int(rate) not in audio.RATES:
        raise SynthError(
            f"its sample rate, {rate}, is not from {audio.RATES.start:,} to {audio.RATES.stop - 1:,}"
        )
    wave = wave.T if wave.ndim == 2 and wave.shape[0] < wave.shape[1] else wave
    wave = (wave / (1 if wave.dtype.kind == "f" else -float(np.iinfo(wave.dtype).min))).astype(np.float32)
    steps = (
        np.nan_to_num(wave * audio.FULL_SCALE).clip(-audio.FULL_SCALE, audio.FULL_SCALE - 1).astype(np.int16)
    )
    file, is_exact = io.BytesIO(), np.array_equal(steps, wave * audio.FULL_SCALE)
    if is_exact:
        soundfile.write(file, steps, int(rate), "PCM_16", format="WAV")
    else:
        from scipy.io import wavfile  # libsndfile writes the time into a file of floats

        wavfile.write(file, int(rate), wave)
    return file.getvalue()


def plain(cell: Any) -> Any:
    """The cell as a value that Parquet or JSON can hold."""
    if is_array(cell) or isinstance(cell, np.generic):
        cell = as_array(cell).tolist()
    if isinstance(cell, float):
        return None if math.isnan(cell) else cell
    if isinstance(cell, Mapping):
        return {str(name): plain(item) for name, item in cell.items()}
    if isinstance(cell, list | tuple):
        return [*cell] if is_vector(cell) and not math.isnan(sum(cell)) else [*map(plain, cell)]
    if isinstance(cell, os.PathLike):
        return os.fspath(cell)
    return cell if cell is None or isinstance(cell, STORABLE) else str(cell)
