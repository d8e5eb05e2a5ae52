"""The image codec: JPEG, PNG, WebP, TIFF and BMP in, as 8-bit grey or RGB the right way up; PNG out."""

import io
import struct
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError

from synth.data.columns import Array
from synth.data.media import Media
from synth.errors import SynthError

MAX_PIXELS = 64_000_000
MAX_SIDE = 32_000
TOO_LARGE = f"too large: over the limit of {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE:,} pixels a side"
EXTENSIONS = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png", "WEBP": "webp", "TIFF": "tif", "BMP": "bmp"}
READ = ("JPEG", "PNG", "WEBP", "TIFF", "BMP")
JPEG_START, PNG_START = b"\xff\xd8\xff", b"\x89PNG"
PNG_BIT_DEPTH, PNG_COLOUR_TYPE = 24, 25
"""Offsets in a PNG file."""
QUALITY = {"png": [], "jpg": [cv2.IMWRITE_JPEG_QUALITY, 95], "webp": [cv2.IMWRITE_WEBP_QUALITY, 95]}

# Such images are refused here, by a lower limit than Pillow's.
warnings.filterwarnings("ignore", category=Image.DecompressionBombWarning)


@contextmanager
def _opened(data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=READ) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise SynthError(TOO_LARGE)
            yield image
    except SynthError:
        raise
    except Image.DecompressionBombError as error:
        raise SynthError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise SynthError("unreadable image: not JPEG, PNG, WebP, TIFF or BMP") from error
    except (OSError, ValueError, SyntaxError, EOFError, struct.error) as error:
        raise SynthError(f"damaged image: {str(error).partition(' (')[0]}") from error


def inspect(data: bytes, extension: str) -> Media:
    """The extension becomes that of the format that the file really has."""
    with _opened(data) as image:
        extension = EXTENSIONS[image.format or ""]
        image.load()  # OpenCV would fill in what a truncated JPEG lacks
        height, width = (decode(data) if extension == "jpg" else _as_shown(image, data)).shape[:2]
    return Media(data, extension, {"width": width, "height": height})


def orientation(data: bytes) -> int:
    """The EXIF orientation, from 1 to 8."""
    with _opened(data) as image:
        found = image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(found) if found in range(1, 9) else 1


def decode(data: bytes) -> Array:
    """uint8 `[H, W, 3]`, or `[H, W]` if grey. EXIF rotation is applied; what is transparent becomes white."""
    if data.startswith(JPEG_START):
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR)
        if pixels is None:
            raise SynthError("damaged image: its JPEG data cannot be decoded")
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    with _opened(data) as image:
        return _as_shown(image, data)


def _as_shown(image: Image.Image, data: bytes) -> Array:
    ImageOps.exif_transpose(image, in_place=True)
    clear = image.info.get("transparency")
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        grey = _to_eight_bits(values)
        return grey if clear is None else np.where(values == clear, np.uint8(255), grey)
    grey_file = image.mode in ("1", "L", "LA") or (data.startswith(PNG_START) and data[PNG_COLOUR_TYPE] == 4)
    if clear is not None and image.mode == "RGB" and data[PNG_BIT_DEPTH] == 16:
        # Pillow keeps each pixel's high byte, and leaves the transparent colour as the file has it.
        image.info["transparency"] = tuple(value >> 8 for value in clear)
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    mode = "L" if grey_file else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _to_eight_bits(values: Array) -> Array:
    """Sixteen bits and floats from 0 to 1 have a known white. Other values are stretched over the range."""
    low, high = 0.0, 65535.0 if values.dtype.itemsize == 2 else 1.0
    values = np.nan_to_num(values.astype(np.float32), posinf=0, neginf=0)
    if values.min() < low or values.max() > high:
        low, high = float(values.min()), float(values.max())
    return np.asarray(np.rint((values - low) * (255 / ((high - low) or 1))).astype(np.uint8))


def decode_mask(data: bytes) -> Array:
    """Class numbers, `[H, W]`. A palette image gives its indices, not its colours."""
    with _opened(data) as image:
        values = np.array(ImageOps.exif_transpose(image))
    if values.ndim == 3:
        if values.shape[2] > 2 and (values[..., :3] != values[..., :1]).any():
            raise SynthError("the mask holds colours: save it as a grey or palette image of class numbers")
        values = values[..., 0]
    return values.astype(np.uint8 if values.max() < 256 else np.uint16)


def within(pixels: Array, side: int) -> Array:
    """The picture, made smaller if it does not fit in a square of this side."""
    scale = min(side / max(pixels.shape[:2]), 1)
    size = [max(round(length * scale), 1) for length in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def encode(pixels: Array, extension: str = "png") -> Media:
    """`[H, W]`, `[H, W, 1]` or RGB `[H, W, 3]` as png, or as jpg or webp at quality 95."""
    colour = pixels.ndim == 3 and pixels.shape[2] == 3
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if colour else pixels
    data = cv2.imencode(f".{extension}", ordered, QUALITY[extension])[1].tobytes()
    return Media(data, extension, {"width": pixels.shape[1], "height": pixels.shape[0]})
