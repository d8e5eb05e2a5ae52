import io
import struct
import zlib

import cv2
import numpy as np
import pillow_heif
import pytest
from pictures import encoded, picture, write
from PIL import Image, ImageOps

import synth
from synth import SynthError
from synth.data import image
from synth.data.media import inspect


def png(width, height, depth, colour_type, rows=b"", **chunks):
    chunks = {"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour_type, 0, 0, 0), **chunks}
    chunks |= {"IDAT": zlib.compress(rows), "IEND": b""}
    parts = [(name.encode() + data) for name, data in chunks.items()]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(p) - 4) + p + struct.pack(">I", zlib.crc32(p)) for p in parts
    )


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "BMP"])
def test_each_format_whatever_its_ending(format):
    options = {"JPEG": {"quality": 100, "subsampling": 0}, "WEBP": {"lossless": True}}.get(format, {})
    media = image.inspect(encoded(picture(), format, **options), "jpg")
    assert media.measured == {"width": 52, "height": 40}
    assert Image.registered_extensions()[f".{media.extension}"] == format
    assert abs(image.decode(media.data).astype(int) - picture()).max() <= (4 if format == "JPEG" else 0)


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_exif_rotation_is_applied(format, orientation):
    pillow_heif.register_heif_opener()  # to write one
    stored = Image.fromarray(picture())
    stored.getexif()[274] = orientation
    data = (
        encoded(stored, format, exif=stored.getexif(), quality=100)
        if format != "TIFF"
        else encoded(stored, format, exif=stored.getexif())
    )
    shown = np.asarray(ImageOps.exif_transpose(stored))
    assert abs(image.decode(data).astype(int) - shown).mean() < 8
    assert image.inspect(data, "jpg").measured == {"height": shown.shape[0], "width": shown.shape[1]}


@pytest.mark.parametrize(
    ("data", "pixels"),
    [
        (png(3, 1, 16, 0, b"\0\x00\x00\x80\x80\xff\xff"), [0, 128, 255]),
        (png(2, 1, 16, 0, b"\0\x10\x10\x20\x20", tRNS=b"\x10\x10"), [255, 32]),
        (png(2, 1, 4, 0, b"\0\x35", tRNS=b"\x00\x03"), [255, 85]),
        (png(2, 1, 1, 0, b"\0\x40"), [0, 255]),
        (png(2, 1, 8, 4, b"\0\x00\x00\x00\x80"), [255, 127]),
        (png(2, 1, 8, 6, b"\0\x09\x09\x09\x00\xff\x00\x00\x80"), [[255, 255, 255], [255, 127, 127]]),
        (png(2, 1, 8, 3, b"\0\x00\x01", PLTE=b"\1\2\3\4\5\6", tRNS=b"\0"), [[255, 255, 255], [4, 5, 6]]),
        (png(1, 1, 16, 2, b"\0" + b"\0\0\0\0\xff\xff", tRNS=b"\0\0\0\0\xff\xff"), [[255, 255, 255]]),
        (encoded(np.array([[0, 0.5, 1]], np.float32), "TIFF"), [0, 128, 255]),
        (encoded(np.array([[-5, 0, 10]], np.int32), "TIFF"), [0, 85, 255]),
        (encoded(Image.new("CMYK", (1, 1), (0, 255, 255, 0)), "TIFF"), [[255, 0, 0]]),
    ],
    ids=range(11),
)
def test_depth_and_transparency(data, pixels):
    assert image.decode(data).tolist() == [pixels]


def test_grey_and_cmyk_jpeg():
    assert image.decode(encoded(picture()[..., 0], "JPEG")).shape == (40, 52)
    red = image.decode(encoded(Image.new("CMYK", (8, 8), (0, 255, 255, 0)), "JPEG"))
    assert np.allclose(red, [255, 0, 0], atol=3)


@pytest.mark.parametrize("pixels", [picture(), picture()[..., 0]], ids=["rgb", "grey"])
def test_encoding_loses_nothing(pixels):
    assert np.array_equal(image.decode(image.encode(pixels).data), pixels)


@pytest.mark.filterwarnings("ignore:Image size")
@pytest.mark.parametrize("size", [(9000, 9000), (12_000, 12_000), (60_000, 60_000), (40_000, 1)])
def test_a_huge_image_is_refused_from_its_header_and_named(size, tmp_path):
    with pytest.raises(SynthError, match=r"huge\.png: too large.*64 megapixels"):
        synth.open(write(tmp_path / "huge.png", png(*size, 8, 2)))


def test_bad_files_are_counted_and_clutter_is_not(tmp_path):
    whole = encoded(picture(), "JPEG")
    files = {
        "good.JPEG": whole,
        "cut.jpg": whole[:-300],
        "cut.png": encoded(picture())[:-900],
        "empty.png": b"",
    }
    files |= {
        "page.jpg": b"<html>",
        "film.mp4": b"x",
        "._good.JPEG": b"x",
        ".DS_Store": b"x",
        "Thumbs.db": b"x",
    }
    for name, data in files.items():
        write(tmp_path / "cat" / name, data)
    write(tmp_path / "LICENSE.txt", "free")
    dataset = synth.open(tmp_path)
    assert [(s["file"], s["label"], s.data) for s in dataset] == [("cat/good.JPEG", "cat", whole)]
    assert {r["file"][4:]: r["rejected"].split(":")[0] for r in dataset.rejected.to_pylist()} == {
        "cut.jpg": "damaged image",
        "cut.png": "damaged image",
        "empty.png": "empty file",
        "page.jpg": "unreadable image",
        "film.mp4": "not a kind of file that Synth reads",
    }


@pytest.mark.parametrize(("format", "extension"), [("HEIF", "heic"), ("AVIF", "avif")])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_phone_photo_is_turned_once(format, extension, orientation):
    pillow_heif.register_heif_opener()  # to write one
    stored = Image.fromarray(picture())
    stored.getexif()[274] = orientation
    shown = np.asarray(ImageOps.exif_transpose(stored))
    media = inspect(encoded(stored, format, exif=stored.getexif().tobytes(), quality=95), None)
    assert (media.extension, media.measured["width"]) == (extension, shown.shape[1])
    assert abs(image.decode(media.data).astype(int) - shown).mean() < 10
    assert image.orientation(media.data) == orientation
    assert np.array_equal(
        Image.open(io.BytesIO(image.portable(media).data), formats=["PNG"]), image.decode(media.data)
    )
    with pytest.raises(SynthError, match=r"^(damaged|unreadable) image"):
        image.inspect(media.data[:-400], extension)


def test_an_animation_gives_its_first_frame_that_shows_something():
    drawing = Image.fromarray(picture()).quantize().convert("RGB")
    frames = [drawing, ImageOps.mirror(drawing)]
    data = encoded(Image.new("RGB", drawing.size), "GIF", save_all=True, append_images=frames)
    assert image.inspect(data, "png").extension == "gif"
    assert abs(image.decode(data).astype(int) - drawing).mean() < 1


@pytest.mark.parametrize("ending", [".png", ".tif"])
@pytest.mark.parametrize("channels", [1, 3, 4])
@pytest.mark.parametrize("bits", [8, 10, 12, 14, 16])
def test_fewer_bits_in_a_sixteen_bit_file(bits, channels, ending):
    shown = picture()[..., 0] if channels == 1 else picture()
    stored = shown if channels == 1 else np.dstack([shown[..., ::-1], np.full((40, 52), 255)])[..., :channels]
    data = cv2.imencode(ending, np.rint(stored / 255 * (2**bits - 1)).astype(np.uint16))[1].tobytes()
    assert abs(image.decode(data).astype(int) - shown).max() <= 1


@pytest.mark.parametrize("orientation", [3, 6])
def test_twelve_bit_colour_is_turned_once(orientation):
    exif = Image.Exif()
    exif[274] = orientation
    rows = b"".join(b"\0" + row.tobytes() for row in (picture().astype(int) * 16).astype(">u2"))
    shown = np.rot90(picture(), {3: 2, 6: -1}[orientation])
    assert abs(image.decode(png(52, 40, 16, 2, rows, eXIf=exif.tobytes()[6:])).astype(int) - shown).max() <= 1


def test_a_dark_picture_stays_dark_and_a_narrow_range_is_stretched():
    grey = picture()[..., 0]
    assert np.array_equal(image.decode(encoded((grey // 8).astype(np.uint16) * 257)), grey // 8)
    for values in (grey.astype(np.uint16) + 29_000, grey.astype(np.float32) / 1e6):
        assert np.ptp(image.decode(encoded(values, "TIFF"))) == 255


def square(inside, outside):
    pixels = np.full((20, 20, 4), outside, np.uint8)
    pixels[5:15, 5:15] = inside
    return pixels


@pytest.mark.parametrize(
    ("inside", "outside", "shown"),
    [
        ((255, 255, 255, 255), (0, 0, 0, 0), (255, 0)),
        ((250, 250, 250, 255), (250, 250, 250, 0), (250, 0)),
        ((255, 255, 255, 0), (255, 255, 255, 255), (0, 255)),
        ((0, 0, 0, 255), (0, 0, 0, 0), (0, 255)),
        ((0, 0, 0, 1), (0, 0, 0, 0), (0, 255)),
        ((90, 90, 90, 0), (10, 10, 10, 0), (90, 10)),
        ((90, 90, 90, 255), (10, 10, 10, 0), (90, 255)),
    ],
)
def test_flattening_keeps_the_picture(inside, outside, shown):
    pixels = image.decode(encoded(square(inside, outside)))
    assert (pixels[10, 10, 0], pixels[0, 0, 0]) == shown


def test_a_white_shape_stays_on_white_only_if_it_has_an_outline():
    dotted, outlined = square(255, 0), square((0, 0, 0, 255), 0)
    dotted[10, 10, :3], outlined[6:14, 6:14] = 0, 255
    assert image.decode(encoded(dotted))[[0, 6, 10], 10, 0].tolist() == [128, 255, 0]
    assert image.decode(encoded(outlined))[[0, 5, 10], 10, 0].tolist() == [255, 0, 255]


def test_a_hot_pixel_does_not_darken_twelve_bit_data(tmp_path):
    values = (np.indices((40, 40)).sum(0) * 52).astype(np.uint16)
    clean = synth.open(write(tmp_path / "clean.png", values))[0].decode()
    values[0, 0] = 65535
    hot = synth.open(write(tmp_path / "hot.png", values))[0].decode()
    assert (hot[0, 0], clean[20, 20]) == (255, 130) and (hot[1:] == clean[1:]).all()
