"""Mosaic, and the least share of a box that must stay visible."""

import numpy as np
import pytest
import torch
from pictures import write, write_scenes

import synth
from synth.data.objects import Objects
from synth.generators.image import (
    CenterCrop,
    CutMix,
    Fit,
    Mosaic,
    RandomAffine,
    RandomCrop,
    RandomResizedCrop,
)
from synth.loading.examples import Examples


@pytest.mark.parametrize("p", [1, 0])
def test_labels_and_class_masks_are_shared_as_the_pixels_are(p):
    images = [torch.full((1 + 2 * (i > 0), 20 + i, 30), i, dtype=torch.uint8) for i in range(5)]
    masks = [{"class_mask": image[0]} for image in images]
    tiled, targets, objects = Mosaic((24, 32), num_classes=5, p=p)(images, torch.arange(5), masks)
    for i, (image, target, found) in enumerate(zip(tiled, targets, objects, strict=True)):
        assert torch.allclose(target, image[0].flatten().bincount(minlength=5) / (24 * 32))
        assert (image[0, 0, 0], target.count_nonzero()) == (i, 4 if p else 1)
        assert (found["class_mask"] == image).all()


def test_a_stored_mosaic_names_four_parents_and_their_shares(tmp_path):
    for label, level in (("black", 0), ("white", 255)):
        write(tmp_path / "flat" / label / "0.png", np.full((20 + level // 20, 30), level, np.uint8))
    for sample in synth.generate("mosaic", tmp_path / "flat", size=20, views=3, out=tmp_path / "out"):
        shares = dict(zip(sample["soft_labels"], sample["soft_weights"], strict=True))
        assert (len(sample["parents"]), shares["white"]) == (4, pytest.approx(sample.decode().mean() / 255))


def test_the_loader_tiles_images_of_mixed_sizes(tmp_path):
    [batch] = synth.loader(write_scenes(tmp_path), 4, transform=Mosaic(64, zoom=1), workers=0)
    for image, found in zip(batch["image"], batch["objects"], strict=True):
        assert (
            len(found["boxes"]) >= 4
            and ((image.amax(0) > 127) != found["masks"].any(0)).float().mean() < 0.05
        )


@pytest.mark.parametrize(
    ("kind", "arguments", "plan"),
    [
        (RandomResizedCrop, [16], {"box": [10, 0, 30, 20]}),
        (RandomCrop, [20], {"corner": [0, 10]}),
        (RandomCrop, [(21, 20), 1, False, 0, "reflect"], {"corner": [-1, 10]}),
        (CenterCrop, [20], {}),
        (Fit, [10], {}),
        (RandomAffine, [0], {"angle": 0, "shift": [-10, 0], "scale": 1, "shear": [0, 0]}),
        (CutMix, [], {"box": [0, 0, 10, 20]}),
    ],
)
def test_a_box_of_which_too_little_is_left_is_dropped(kind, arguments, plan):
    """Each takes away the ten columns on the left, which leaves a fifth, a half and all of the boxes."""
    boxes = np.array([[2.0, 5, 12, 9], [5, 10, 15, 14], [12.3, 5, 20.1, 9]])
    images, plan = torch.zeros(1, 3, 20, 40, dtype=torch.uint8), {k: np.array([v]) for k, v in plan.items()}
    given, partners = (
        Examples(images, objects=[Objects(boxes, np.arange(3))]),
        [Examples(images)] * (kind is CutMix),
    )
    kept = [
        kind(*arguments, min_visible=share).render(given, plan, *partners).objects[0].labels.tolist()
        for share in (0, 0.3, 1)
    ]
    assert kept == [[0, 1, 2], [1, 2], [2]]
