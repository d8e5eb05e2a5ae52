"""Keypoint sides, mirrored borders, ignored pixels and users' own positions, under transforms."""

import json

import numpy as np
import pytest
import torch
from pictures import picture, write

import synth
from synth.data.skeletons import Skeleton
from synth.generators.image import (
    Albumentations,
    CenterCrop,
    CutMix,
    RandomAffine,
    RandomCrop,
    RandomHorizontalFlip,
)


@pytest.mark.parametrize(
    "names",
    [
        ("nose", "left_eye", "right_eye"),
        ("Neck", "LShoulder", "RShoulder"),
        ("lip", "r_ear", "l_ear"),
        ("root", "hand.L", "hand.R"),
        ("leg", "lhip", "rhip"),
        ("tail", "Front Left Paw", "Front Right Paw"),
        ("roof", "wheel_fl", "wheel_fr"),
    ],
)
def test_names_tell_left_from_right(names):
    assert Skeleton.of(3, names).flip_idx == (0, 2, 1)


def test_names_without_sides_keep_their_order():
    assert Skeleton.of(4, ("head", "left_wing", "tail", "rear")).flip_idx == ()


def face():
    """A tile whose first keypoint is on a red pixel and whose second is on a green one."""
    image = torch.zeros(3, 60, 70, dtype=torch.uint8)
    image[2, 20:40, 5:25] = 255
    image[0, 23:28, 8:13] = image[1, 23:28, 17:22] = 255
    target = {"boxes": torch.tensor([[5.0, 20, 25, 40]]), "masks": image[2:] // 255, "flip_idx": [1, 0, 2]}
    target["keypoints"] = torch.tensor([[[10.5, 25.5, 2], [19.5, 25.5, 2], [15, 35, 2]]])
    return image, target | {"class_mask": (image[2] // 255 + 1).long()}


@pytest.mark.parametrize(
    ("transform", "copies"),
    [
        (RandomHorizontalFlip(1), 1),
        (Albumentations("HorizontalFlip"), 1),
        (Albumentations("VerticalFlip"), 1),
        (Albumentations("Transpose"), 1),
        (Albumentations("D4"), 1),
        (Albumentations("Sequential", transforms=["HorizontalFlip", "VerticalFlip"]), 1),
        (Albumentations("PadIfNeeded", min_height=60, min_width=130, border_mode=4), 2),
        (Albumentations("PadIfNeeded", min_height=150, min_width=130, border_mode=2), 6),
        (Albumentations("Affine", translate_px={"x": 35, "y": 0}, rotate=[8, 8], border_mode=4), 2),
        (RandomCrop((60, 100), padding=(30, 0, 0, 0), padding_mode="reflect"), 2),
    ],
    ids=lambda value: getattr(value, "transform", type(value).__name__),
)
def test_each_copy_has_its_own_mask_and_its_keypoints_on_the_right_sides(transform, copies):
    torch.manual_seed(0)
    image, moved = transform(*face())
    assert len(moved["boxes"]) == copies
    assert ((moved["masks"].sum(0) > 0) != (image[2] > 127)).sum() <= 10 * copies
    for box, mask, points in zip(moved["boxes"], moved["masks"], moved["keypoints"], strict=True):
        rows, columns = np.nonzero(mask.numpy())
        assert np.allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=2)
        first, second, chin = points[:, :2].numpy()
        assert np.linalg.det([second - first, chin - first]) > 0
        colours = [image[:2, int(y), int(x)].argmax().item() for x, y in (first, second)]
        assert sorted(colours) == [0, 1]
        assert all(mask[int(y), int(x)] for x, y in (first, second, chin))


@pytest.mark.parametrize(
    "transform",
    [
        RandomAffine((30, 30)),
        RandomCrop((70, 80), padding=5),
        CenterCrop(90),
        Albumentations("Rotate", limit=[30, 30]),
        Albumentations("PadIfNeeded", min_height=90, min_width=90),
        Albumentations("Perspective", fit_output=True),
    ],
    ids=lambda value: getattr(value, "transform", type(value).__name__),
)
@pytest.mark.parametrize(("value", "ignored"), [(3, 255), (300, 65535)])
def test_uncovered_pixels_are_ignored(transform, value, ignored):
    torch.manual_seed(0)
    white = torch.full((3, 60, 70), 255, dtype=torch.uint8)
    image, moved = transform(white, {"class_mask": torch.full((60, 70), value)})
    assert moved["class_mask"].unique().tolist() == [value, ignored]
    assert ((moved["class_mask"] == ignored) != (image[0] < 128)).float().mean() < 0.02


def test_a_partner_without_a_mask_is_ignored():
    torch.manual_seed(1)
    images = torch.zeros(2, 1, 20, 20, dtype=torch.uint8)
    _, mixed = CutMix()(images, [{"class_mask": torch.ones(20, 20)}, {}])
    assert mixed[0]["class_mask"].unique().tolist() == [1, 255]


def test_a_users_positions_are_not_inherited_by_a_moved_image(tmp_path):
    write(tmp_path / "in/a.png", picture())
    stale = {"nose_x": "12", "y": 3, "landmarks": [1, 2, 3, 4], "bbox": "1 2 3 4", "hull": [[1, 2], [3, 4]]}
    stale |= {"faces": [{"xmin": 1, "name": "Ann"}], "box_area": 12.5}
    stale |= {
        "landmark_0": 4.5,
        "kp0": "7",
        "roof": "POLYGON ((1 2, 3 4, 1 4, 1 2))",
        "edge": "[(1, 2), (3, 4)]",
    }
    stale |= {"lane": "M 1 2 L 3 4", "regions": "cat 1 2 3 4"}
    true = {"area": "kitchen", "age": 31, "tags": [0, 1, 1, 0], "mask": "yes", "taken": "2020-01-02"}
    write(tmp_path / "in/metadata.jsonl", json.dumps({"file_name": "a.png"} | stale | true))
    flipped = synth.generate("flip", tmp_path / "in", out=tmp_path / "flipped")[0].row
    assert {name: flipped[name] for name in stale | true if name in flipped} == true
    tinted = synth.generate("colorjitter", tmp_path / "in", out=tmp_path / "tinted")[0].row
    assert {name: tinted[name] for name in stale} == stale
