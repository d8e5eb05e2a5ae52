"""The loader gives on a GPU what it gives on the CPU."""

import numpy as np
import pytest
import torch
from pictures import encoded, picture, write
from PIL import ExifTags, Image
from stand_in import on_cuda

import synth
from synth.loading import gpu_decoding

CROP = {"name": "crop", "size": 24}


def first_batches(source, device, on_gpu=None, **options):
    """On the CPU, and on the device."""
    return [
        next(iter(synth.loader(source, 6, **{"workers": 0, "device": "cpu"} | options | own)))
        for own in ({}, {"device": device} | (on_gpu or {}))
    ]


def assert_alike(batches, device, media="image", tolerance=1.0):
    ours, theirs = batches
    assert {value.device.type for value in theirs.values() if isinstance(value, torch.Tensor)} == {device}
    assert (theirs[media].cpu().float() - ours[media]).abs().flatten(1).mean(1).max() < tolerance
    for name in ("target", "weight"):
        assert theirs[name].cpu().allclose(ours[name], atol=1e-6)


def test_photos_are_cropped_in_a_worker_and_mixed_on_the_gpu(inputs, gpu):
    options = {"transform": [CROP, "randaugment", "cutmix"], "workers": 1, "columns": ["weight", "width"]}
    assert_alike(first_batches(inputs["photos"], gpu, **options), gpu)


def test_clips(inputs, gpu):
    assert_alike(first_batches(inputs["clips"], gpu, transform=["Equalizer", "Gain"]), gpu, "audio", 1e-4)


@on_cuda
@pytest.mark.parametrize(
    ("source", "options", "steps_in_workers"),
    [
        ("photos", {"transforms": [CROP, "flip", "randaugment"]}, 1),
        ("photos", {"transforms": [CROP, "colorjitter", "cutmix", "flip"]}, 1),
        ("photos", {"transforms": [CROP, "mixup", "Blur"]}, None),
        ("clips", {"effects": ["Equalizer", "Gain"]}, 0),
    ],
)
def test_a_students_views_are_finished_on_the_gpu(inputs, gpu, tmp_path, source, options, steps_in_workers):
    model, media, tolerance = ("resnet", "image", 1) if source == "photos" else ("sounds", "audio", 1e-4)
    options = options | {"model": inputs[model], "views": 1, "device": "cpu", "out": tmp_path / "cache"}
    cache = synth.generate("teacher", inputs[source], **options)
    assert synth.loader(cache, 6, device=gpu).dataset.work.steps_in_workers == steps_in_workers
    assert_alike(first_batches(cache, gpu), gpu, media, tolerance)


@on_cuda
@pytest.mark.parametrize("channels", [1, 3])
def test_plain_jpegs_are_decoded_on_the_gpu_and_other_images_in_the_worker(
    gpu, tmp_path, monkeypatch, channels
):
    pytest.importorskip("torchcodec")
    turned = Image.Exif()
    turned[ExifTags.Base.Orientation] = 6
    smooth = [np.array(Image.fromarray(picture(i, 4, 4)).resize((60 + i, 48))) for i in range(6)]
    files = [smooth[0], smooth[1], smooth[2][..., 0], Image.fromarray(smooth[3]).convert("CMYK")]
    for i, content in enumerate([*files, encoded(smooth[4], "JPEG", exif=turned)]):
        write(tmp_path / "a" / f"{i}.jpg", content)
    write(tmp_path / "a" / "5.png", smooth[5])
    counts, decode = [], gpu_decoding.decode_jpegs
    monkeypatch.setattr(
        gpu_decoding, "decode_jpegs", lambda files, *rest: counts.append(len(files)) or decode(files, *rest)
    )
    options = {"transform": [CROP, "flip"], "views": 2, "channels": channels}
    assert_alike(first_batches(tmp_path, gpu, {"decode": "gpu"}, **options), gpu, tolerance=3)
    assert counts == [3]


@on_cuda
def test_decoding_on_the_gpu_needs_a_gpu_and_its_transforms(inputs, gpu):
    with pytest.raises(synth.SynthError, match="not for image on cpu"):
        synth.loader(inputs["photos"], 2, decode="gpu", device="cpu")
    with pytest.raises(synth.SynthError, match="Albumentations runs on the CPU"):
        synth.loader(inputs["photos"], 2, decode="gpu", device=gpu, transform="Blur")
