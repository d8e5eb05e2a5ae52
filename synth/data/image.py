"""The image codec: photos and drawings in, as 8-bit grey or RGB the right way up; PNG out."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager

import cv2
import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from synth.data.bit_depth import FEW_SHADES, WHITES, shown_range, to_eight_bits
from synth.data.columns import Array
from synth.data.media import Media
from synth.data.transparency import flattened
from synth.errors import SynthError

MAX_PIXELS = 64_000_000
MAX_SIDE = 32_000
TOO_LARGE = f"too large: over the limit of {MAX_PIXELS // 10**6} megapixels or {MAX_SIDE:,} pixels a side"
EXTENSIONS = {"JPEG": "jpg", "MPO": "jpg", "PNG": "png", "WEBP": "webp", "TIFF": "tif", "BMP": "bmp"}
CONVERTED = {"GIF": "gif", "AVIF": "avif", "HEIF": "heic"}
"""Formats that many loaders cannot read, or pass over."""
PILLOW_FORMATS = ("JPEG", "PNG", "WEBP", "TIFF", "BMP", "GIF", "AVIF")
ANIMATED, MOST_BLANK_FRAMES = ("GIF", "PNG", "WEBP"), 30
JPEG_START, PNG_START = b"\xff\xd8\xff", b"\x89PNG"
PNG_BIT_DEPTH, PNG_COLOUR_TYPE = 24, 25
"""Offsets in a PNG file."""
QUALITY = {"png": [], "jpg": [cv2.IMWRITE_JPEG_QUALITY, 95], "webp": [cv2.IMWRITE_WEBP_QUALITY, 95]}


def _identified(data: bytes) -> Image.Image:
    """HEIC is opened without registering its plug-in, which would change Pillow for the whole process."""
    try:
        return Image.open(io.BytesIO(data), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        if pillow_heif.is_supported(data):
            return pillow_heif.HeifImageFile(io.BytesIO(data))
        raise


@contextmanager
def opened(data: bytes) -> Iterator[Image.Image]:
    """The image as Pillow opens it. Any failure within the block becomes one line."""
    try:
        with _identified(data) as image:
            if image.width * image.height > MAX_PIXELS or max(image.size) > MAX_SIDE:
                raise SynthError(TOO_LARGE)
            yield image
    except SynthError:
        raise
    except (Image.DecompressionBombError, Image.DecompressionBombWarning) as error:
        raise SynthError(TOO_LARGE) from error
    except UnidentifiedImageError as error:
        raise SynthError("unreadable image: not JPEG, PNG, WebP, TIFF, BMP, GIF, AVIF or HEIC") from error
    except (OSError, ValueError, SyntaxError, EOFError, RuntimeError, struct.error) as error:
        raise SynthError(f"damaged image: {' '.join(str(error).partition(' (')[0].split())}") from error


def inspect(data: bytes, extension: str) -> Media:
    """Check that an image decodes, and give its size and the extension of its real format."""
    with opened(data) as image:
        extension = (EXTENSIONS | CONVERTED)[image.format or ""]
        image.load()  # OpenCV would fill in what a truncated JPEG lacks
        height, width = (decode(data) if extension == "jpg" else _as_shown(image, data)).shape[:2]
    return Media(data, extension, {"width": width, "height": height})


def orientation(data: bytes) -> int:
    """The EXIF orientation, from 1 to 8."""
    with opened(data) as image:
        # A HEIC is turned as it is opened, and its EXIF value is moved aside.
        found = image.info.get("original_orientation") or image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(found) if found in range(1, 9) else 1


def decode(data: bytes) -> Array:
    """uint8 `[H, W, 3]`, or `[H, W]` if grey. Rotation is applied, and transparency is flattened."""
    if data.startswith(JPEG_START):
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR)
        if pixels is None:
            raise SynthError("damaged image: its JPEG data cannot be decoded")
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    with opened(data) as image:
        return _as_shown(image, data)


def portable(media: Media) -> Media:
    return encode(decode(media.data)) if media.extension in CONVERTED.values() else media


def _as_shown(image: Image.Image, data: bytes) -> Array:
    """The pixels. For an animation, those of the first frame that is not one flat colour."""
    first = pixels = _frame(image, data)
    if image.format in ANIMATED and getattr(image, "is_animated", False):
        for number in range(1, min(getattr(image, "n_frames", 1), MOST_BLANK_FRAMES)):
            if (pixels == pixels[0, 0]).all():
                image.seek(number)
                pixels = _frame(image, data)
        return first if (pixels == pixels[0, 0]).all() else pixels
    return first


def _frame(image: Image.Image, data: bytes) -> Array:
    ImageOps.exif_transpose(image, in_place=True)
    clear = image.info.get("transparency")
    if image.mode.startswith(("I", "F")):
        values = np.asarray(image)
        grey = to_eight_bits(values)
        return grey if clear is None else np.where(values == clear, np.uint8(255), grey)
    grey_file = image.mode in ("1", "L", "LA") or (data.startswith(PNG_START) and data[PNG_COLOUR_TYPE] == 4)
    if image.mode in ("RGB", "RGBA") and _has_sixteen_bits(image, data):
        image = _from_sixteen_bits(image, data)
    if image.has_transparency_data:
        image = flattened(image.convert("RGBA"))
    mode = "L" if grey_file else "RGB"
    return np.array(image if image.mode == mode else image.convert(mode))


def _has_sixteen_bits(image: Image.Image, data: bytes) -> bool:
    if isinstance(image, TiffImageFile):
        return 16 in image.tag_v2.get(ExifTags.Base.BitsPerSample, ())
    return data.startswith(PNG_START) and data[PNG_BIT_DEPTH] == 16


def _from_sixteen_bits(image: Image.Image, data: bytes) -> Image.Image:
    """Pillow keeps only the high byte of a colour, so OpenCV reads a picture that has little in it."""
    if clear := image.info.get("transparency"):
        image.info["transparency"] = tuple(value >> 8 for value in clear)
    high = np.asarray(image)[..., :3]
    if high.max() > WHITES[-2] >> 8 and np.ptp(high) > FEW_SHADES:
        return image
    values = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_COLOR | cv2.IMREAD_ANYDEPTH)
    if values is None or values.shape != high.shape or shown_range(values) == (0, WHITES[-1]):
        return image
    whole = Image.fromarray(to_eight_bits(values[..., ::-1]))  # IMREAD_COLOR_RGB misreads TIFF before 5.1
    if image.mode == "RGBA":
        alpha = np.asarray(image.getchannel("A"))
        whole.putalpha(Image.fromarray(np.rint(alpha * (255 / max(alpha.max(), 1))).astype(np.uint8)))
    elif clear:
        whole.putalpha(Image.fromarray((values != clear).any(2)))
    return whole


def decode_mask(data: bytes) -> Array:
    """Class numbers, `[H, W]`. A palette image gives its indices, not its colours."""
    with opened(data) as image:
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


def contrast(values: Array) -> float:
    """The standard deviation of the channel that varies most."""
    return float(np.max(cv2.meanStdDev(values)[1])) / 255


def encode(pixels: Array, extension: str = "png") -> Media:
    """`[H, W]`, `[H, W, 1]` or RGB `[H, W, 3]` as png, or as jpg or webp at quality 95."""
    colour = pixels.ndim == 3 and pixels.shape[2] == 3
    ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR) if colour else pixels
    data = cv2.imencode(f".{extension}", ordered, QUALITY[extension])[1].tobytes()
    return Media(data, extension, {"width": pixels.shape[1], "height": pixels.shape[0]}, contrast(ordered))
