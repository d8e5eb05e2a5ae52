"""What is decoded, at which size, and in which format views are stored."""

import json
import subprocess
import sys

import numpy as np
import pytest
import torch
from pictures import encoded, picture, write, write_photos
from PIL import Image
from torch.nn.functional import interpolate

import synth
from synth.data import image, jpeg
from synth.generators.image import Fit, RandomHorizontalFlip, RandomResizedCrop
from synth.generators.image.cpu_resize import resize


def turned(orientation=6):
    exif = Image.Exif()
    exif[0x0112] = orientation
    return exif


@pytest.fixture
def decoded(monkeypatch):
    """The shape of each picture that is decoded."""
    shapes, decode = [], image.decode
    monkeypatch.setattr(image, "decode", lambda *given: shapes.append((p := decode(*given)).shape) or p)
    return shapes


@pytest.mark.parametrize(
    ("name", "options", "stored", "quality"),
    [
        ("a.jpg", {"quality": 60}, "jpg", 90),
        ("a.jpg", {"quality": 93}, "jpg", 93),
        ("a.jpg", {"quality": 100}, "jpg", 95),
        ("a.webp", {"exif": turned()}, "jpg", 95),
        ("a.avif", {}, "jpg", 95),
        ("a.webp", {"lossless": True, "exif": turned()}, "png", None),
        ("a.png", {}, "png", None),
        ("a.bmp", {}, "png", None),
    ],
)
def test_views_are_lossy_only_if_their_parent_is(tmp_path, name, options, stored, quality):
    write(tmp_path / "in" / name, encoded(picture(), name[2:].replace("jpg", "jpeg"), **options))
    [view] = synth.generate("flip", tmp_path / "in", out=tmp_path / "out")
    difference = np.abs(view.decode()[:, ::-1].astype(int) - synth.open(tmp_path / "in")[0].decode()).mean()
    assert view["extension"] == stored
    assert (jpeg.quality(view.data) == quality and difference < 8) if quality else difference == 0


def test_a_mix_is_lossless_if_either_parent_is(tmp_path):
    for name in ("a.jpg", "b.png"):
        write(tmp_path / "in" / name, picture(len(name)))
    assert [s["extension"] for s in synth.generate("mixup", tmp_path / "in", out=tmp_path / "o")] == [
        "png"
    ] * 2


def test_a_parent_is_decoded_once_and_ingest_decodes_none(tmp_path, decoded):
    for number in range(3):
        write(tmp_path / "in" / f"{number}.jpg", picture(number, 480, 640))
    assert len(synth.generate("flip", tmp_path / "in", out=tmp_path / "out", views=5)) == 15
    assert decoded == [(480, 640, 3)] * 3


def test_large_photos_are_decoded_smaller_and_give_the_same_views(tmp_path, decoded):
    for number in range(2):
        write(
            tmp_path / "in" / f"{number}.jpg",
            encoded(picture(number, 603, 901), "JPEG", exif=turned(number * 5 + 1)),
        )
    photos = synth.open(tmp_path / "in")

    def loaded(*transforms):
        decoded.clear()
        [batch] = synth.loader(photos, 2, transform=transforms, workers=0, device="cpu")
        return batch["image"].int(), max(max(shape) for shape in decoded)

    for crop, side in ((RandomResizedCrop(32), 226), (Fit(32), 113), (Fit(32, "nearest"), 901)):
        (reduced, seen), (whole, full) = loaded(crop), loaded(RandomHorizontalFlip(0), crop)
        assert (seen, full) == (side, 901)
        assert (reduced - whole).abs().float().mean() < 1.5
    decoded.clear()
    made = synth.generate("crop", photos, out=tmp_path / "a", size=32, views=3)
    assert sorted(decoded) == [(151, 226, 3), (226, 151, 3)]
    exact = synth.generate("crop", photos, out=tmp_path / "b", size=32, views=3, format="png")
    assert max(decoded) == (901, 603, 3)
    assert all(
        np.abs(a.decode().astype(int) - b.decode()).mean() < 4 for a, b in zip(made, exact, strict=True)
    )
    assert synth.verify(made)["identical"] == 6


@pytest.mark.parametrize("options", [{}, {"progressive": True}, {"restart_marker_rows": 1, "exif": turned()}])
def test_a_jpeg_is_checked_without_being_decoded(options):
    data = encoded(picture(), "JPEG", **options)
    assert [*image.inspect(data + b"a trailer", "jpg").measured.values()] == [
        *image.decode(data).shape[1::-1]
    ]
    table = data.index(b"\xff\xc4") + 5
    for damaged in (data[:-200], data[:table] + b"\xff" * 4 + data[table + 4 :]):
        with pytest.raises(synth.SynthError, match="damaged image"):
            image.inspect(damaged, "jpg")


@pytest.mark.parametrize("antialias", [True, False])
@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_resizing_gives_torchs_values(interpolation, antialias):
    random = np.random.default_rng(0)
    for height, width, *size in [(700, 400, 31, 400), *random.integers(2, 90, (20, 4)).tolist()]:
        interleaved = random.integers(0, 256, (height, width, 3), np.uint8).transpose(2, 0, 1)
        planes, smooth = interleaved.copy(), antialias and interpolation != "nearest"
        [expected] = interpolate(torch.from_numpy(planes)[None], size, mode=interpolation, antialias=smooth)
        for source in (interleaved, planes):
            assert np.array_equal(resize(source, size, interpolation, antialias), expected)


def test_image_stages_and_their_replay_import_no_torch(tmp_path):
    photos, out = str(write_photos(tmp_path / "in", mixed=True)), str(tmp_path / "out")
    chain = [{"name": "RandomCrop", "size": 20, "padding": 3}, {"name": "crop", "size": 16}, "randaugment"]
    chain += ["cutout", {"name": "erase", "value": "random"}, "colorjitter", "cutmix"]
    commands = [
        ["generate", "image", "--from", photos, "--transforms", json.dumps(chain), "--out", out],
        ["generate", "mixup", "--from", photos, "--out", f"{out}2"],
        ["verify", out],
        ["mix", "--real", photos, "--synthetic", out, "--out", f"{out}3"],
    ]
    code = f"""
import sys
from synth.cli.main import main
print([main([*command, "--device", "cpu"]) for command in {commands!r}], "torch" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", code], text=True).endswith("[0, 0, 0, 0] False\n")
