"""The image codec: photos and drawings in, as 8-bit grey or RGB the right way up; PNG, JPEG or WebP out.

OpenCV is imported where it is used, since ingesting a folder of JPEG files needs none.
"""

import io
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache

import numpy as np
from PIL import ExifTags, Image, ImageOps, UnidentifiedImageError
from PIL.TiffImagePlugin import TiffImageFile

from synth.data import jpeg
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
PNG_START = b"\x89PNG"
PNG_BIT_DEPTH, PNG_COLOUR_TYPE = 24, 25
"""Offsets in a PNG file."""
QUALITY, LEAST_QUALITY = 95, 90
PLAIN_CONTRAST = 0.05
"""A picture whose every 32nd row varies more than this is far from blank."""
LOSSY = ("jpg", "heic", "avif")
REDUCTIONS = (1, 2, 4, 8)
"""A JPEG can be decoded with its sides divided by one of these."""


def _identified(data: bytes) -> Image.Image:
    """HEIC is opened without registering its plug-in, which would change Pillow for the whole process."""
    try:
        return Image.open(io.BytesIO(data), formats=PILLOW_FORMATS)
    except UnidentifiedImageError:
        import pillow_heif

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
        if extension == "jpg":
            width, height = _checked_jpeg_size(image, data)
        else:
            image.load()
            height, width = _as_shown(image, data).shape[:2]
    return Media(data, extension, {"width": width, "height": height})


def _checked_jpeg_size(image: Image.Image, data: bytes) -> tuple[int, int]:
    """Pillow checks the file, since OpenCV would fill in what a truncated one lacks.

    The two read damaged EXIF data differently, so OpenCV is given it with a small picture, and may turn that.
    """
    width, height = image.size
    if tables := jpeg.tables_alone(data):
        _check_tables(tables)
    else:
        image.draft(None, (1, 1))
        image.load()
    if exif := jpeg.exif_segments(data):
        wide = encode(np.zeros((1, 2), np.uint8), "jpg").data
        if len(decode(wide[:2] + exif + wide[2:])) == 2:
            return height, width
    return width, height


@lru_cache(8)
def _check_tables(tables: bytes) -> None:
    """The files of one encoder have the same."""
    _identified(tables).load()


def orientation(data: bytes) -> int:
    """The EXIF orientation, from 1 to 8."""
    with opened(data) as image:
        # A HEIC is turned as it is opened, and its EXIF value is moved aside.
        found = image.info.get("original_orientation") or image.getexif().get(ExifTags.Base.Orientation, 1)
    return int(found) if found in range(1, 9) else 1


def decode(data: bytes, reduction: float = 1) -> Array:
    """uint8 `[H, W, 3]`, or `[H, W]` if grey. Rotation is applied, and transparency is flattened.

    Args:
        data: The file.
        reduction: By how much the sides may be divided, where that saves time.
    """
    if data.startswith(jpeg.START):
        import cv2

        flags = (
            0,
            cv2.IMREAD_REDUCED_GRAYSCALE_2,
            cv2.IMREAD_REDUCED_GRAYSCALE_4,
            cv2.IMREAD_REDUCED_GRAYSCALE_8,
        )
        reduced = flags[bisect_right(REDUCTIONS, max(reduction, 1)) - 1]
        pixels = cv2.imdecode(np.frombuffer(data, np.uint8), cv2.IMREAD_ANYCOLOR | reduced)
        if pixels is None:
            raise SynthError("damaged image: its JPEG data cannot be decoded")
        return pixels if pixels.ndim == 2 else cv2.cvtColor(pixels, cv2.COLOR_BGR2RGB, dst=pixels)
    with opened(data) as image:
        return _as_shown(image, data)


def decode_planes(data: bytes, reduction: float = 1) -> Array:
    """As `decode`, but `[C, H, W]`, and contiguous."""
    import cv2

    if (pixels := decode(data, reduction)).ndim == 2:
        return pixels[None]
    planes = np.empty((3, *pixels.shape[:2]), np.uint8)
    cv2.split(pixels, [*planes])
    return planes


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
    import cv2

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
    import cv2

    scale = min(side / max(pixels.shape[:2]), 1)
    size = [max(round(length * scale), 1) for length in pixels.shape[1::-1]]
    return np.asarray(cv2.resize(pixels, size, interpolation=cv2.INTER_AREA))


def contrast(values: Array) -> float:
    """The standard deviation of the channel that varies most."""
    import cv2

    return float(np.max(cv2.meanStdDev(values)[1])) / 255


def format_like(data: bytes, extension: str) -> tuple[str, int]:
    """The extension and quality for what is made from this file: JPEG if it is lossy, and otherwise PNG."""
    if data.startswith(jpeg.START):
        return "jpg", min(max(jpeg.quality(data), LEAST_QUALITY), QUALITY)
    is_lossy = extension in LOSSY or (extension == "webp" and _is_lossy_webp(data))
    return "jpg" if is_lossy else "png", QUALITY


def _is_lossy_webp(data: bytes) -> bool:
    """An animation counts as lossless."""
    start = 12
    while (kind := data[start : start + 4]) not in (b"VP8 ", b"VP8L", b""):
        start += 8 + (int.from_bytes(data[start + 4 : start + 8], "little") + 1) // 2 * 2
    return kind == b"VP8 "


def encode(pixels: Array, extension: str = "png", quality: int = QUALITY) -> Media:
    """`[H, W]`, `[H, W, 1]` or RGB `[H, W, 3]` as png, or as jpg or webp at this quality."""
    import cv2

    if pixels.ndim == 2 or pixels.shape[2] != 3:
        ordered = pixels
    elif pixels[..., 0].flags.c_contiguous:  # a view of planes, which NumPy would interleave slowly
        ordered = cv2.merge([pixels[..., channel] for channel in (2, 1, 0)])
    else:
        ordered = cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR)
    settings = {"jpg": [cv2.IMWRITE_JPEG_QUALITY, quality], "webp": [cv2.IMWRITE_WEBP_QUALITY, quality]}
    data = cv2.imencode(f".{extension}", ordered, settings.get(extension, []))[1].tobytes()
    sampled = contrast(ordered[::32])
    size = {"width": pixels.shape[1], "height": pixels.shape[0]}
    return Media(data, extension, size, sampled if sampled > PLAIN_CONTRAST else contrast(ordered))
