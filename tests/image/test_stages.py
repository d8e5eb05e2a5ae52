import subprocess
import sys

import numpy as np
import pytest
import torch
from pictures import batch, write, write_photos, write_scenes
from samples import content
from torchvision import tv_tensors
from torchvision.transforms.v2 import functional as F

import synth
from synth.data.objects import Objects
from synth.engine.draws import Draws
from synth.generators.image import CutMix, RandomAffine, RandomHorizontalFlip
from synth.loading.examples import Examples

CHAIN = [{"name": "crop", "size": 20}, "flip", "randaugment", "cutmix", "albumentations.GaussNoise"]
STAGES = {
    name: {} for name in ("randaugment", "trivialaugment", "autoaugment", "flip", "affine", "colorjitter")
}
STAGES |= {"cutout": {}, "erase": {"value": "random"}, "mixup": {}, "cutmix": {}, "crop": {"size": 16}}
STAGES |= {"mosaic": {"size": 16}}
STAGES |= {"albumentations": {"transform": "ElasticTransform"}, "image": {"transforms": CHAIN}}


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return synth.open(write_photos(tmp_path_factory.mktemp("photos"), mixed=True))


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    return synth.open(write_scenes(tmp_path_factory.mktemp("scenes")))


@pytest.mark.parametrize("name", STAGES)
def test_a_stage_replays_and_ignores_batch_size_and_threads(name, photos, tmp_path):
    made = synth.generate(name, photos, out=tmp_path / "a", views=6, workers=2, **STAGES[name])
    again = synth.generate(name, photos, out=tmp_path / "b", views=6, batch_size=1, workers=1, **STAGES[name])
    assert len(made) == 72
    assert content(made) == content(again)
    assert len(set(made.table["sha256"].to_pylist())) >= (12 if name == "flip" else 36)
    assert synth.verify(made, sample=20).data["identical"] == 20


def test_stored_cutmix_rows_carry_the_area_really_pasted(tmp_path):
    for label, level in (("black", 0), ("white", 255)):
        write(tmp_path / "flat" / label / "0.png", np.full((20 + level // 20, 30), level, np.uint8))
    mixed = synth.generate("cutmix", tmp_path / "flat", out=tmp_path / "mixed", views=10)
    flipped = synth.generate("flip", mixed, out=tmp_path / "flipped")
    for sample in [*mixed, *flipped]:
        shares = dict(zip(sample["soft_labels"], sample["soft_weights"], strict=True))
        assert shares.get("white", 0) == pytest.approx(sample.decode().mean() / 255)
        assert shares[sample["label"]] >= 0.5
    assert all(len(set(parents)) == 2 for parents in mixed.table["parents"].to_pylist())


@pytest.mark.parametrize(
    "transforms",
    [
        ["flip", "RandomVerticalFlip"],
        [{"name": "crop", "size": [50, 70]}],
        [{"name": "affine", "degrees": 50, "translate": 0.4, "scale": [0.7, 1.3], "shear": 10}],
        [{"name": "RandomCrop", "size": 40, "padding": 9}, "cutmix"],
        ["cutmix"],
        ["flip", {"name": "mosaic", "size": [80, 100], "min_visible": 0}],
        [{"name": "albumentations.Rotate", "limit": ["-60", "60"]}, "albumentations.HorizontalFlip"],
        [{"name": "albumentations.RandomCrop", "height": "25", "width": "30"}],
    ],
    ids=str,
)
def test_boxes_masks_and_keypoints_follow_the_pixels(transforms, scenes, tmp_path):
    made, seen = synth.generate("image", scenes, out=tmp_path / "out", views=8, transforms=transforms), 0
    for sample in made:
        objects, pixels = Objects.from_row(sample.row), sample.decode()
        for channel, label in enumerate(("red", "green")):
            marked = objects.masks[objects.labels == label].any(0)
            assert (marked != (pixels[..., channel] > 127)).sum() <= 12 + 0.04 * marked.sum()
        for box, mask, [point] in zip(objects.boxes, objects.masks, objects.keypoints, strict=True):
            rows, columns = np.nonzero(mask)
            assert np.allclose(box, [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1], atol=3.5)
            if point[2]:
                seen += mask[min(int(point[1]), len(mask) - 1), min(int(point[0]), mask.shape[1] - 1)]
    assert seen == sum(points[2] > 0 for row in made.table["keypoints"].to_pylist() for points in row) > 3
    assert synth.verify(made).ok


def test_boxes_without_masks_move_as_torchvisions_do():
    transform, boxes = RandomAffine(40, (0.1, 0.1), (0.8, 1.2), 10), np.array([[10.0, 8, 30, 25]])
    examples = Examples(batch(), objects=[Objects(boxes, np.array([1]))] * 6)
    plan = transform.plan(Draws(np.arange(6)), examples.sizes)
    for i, moved in enumerate(transform.render(examples, plan).objects):
        given = tv_tensors.BoundingBoxes(boxes, format="XYXY", canvas_size=(40, 52), clamping_mode="hard")
        expected = F.affine(given, *(plan[name][i].tolist() for name in ("angle", "shift", "scale", "shear")))
        assert np.allclose(moved.boxes, expected, atol=1e-3)


def test_annotations_as_dicts_of_tensors():
    classes = torch.arange(52).expand(40, 52)
    target = {"boxes": torch.tensor([[2.0, 3, 12, 13]]), "labels": torch.tensor([7]), "class_mask": classes}
    target |= {"keypoints": torch.tensor([[[4.0, 5, 2], [9, 5, 1]]]), "image_id": 3}
    _, moved = RandomHorizontalFlip(1, keypoint_order=(1, 0))(batch()[0], target)
    assert moved["boxes"].tolist() == [[40, 3, 50, 13]]
    assert moved["keypoints"].tolist() == [[[43, 5, 1], [48, 5, 2]]]
    assert torch.equal(moved["class_mask"], classes.flip(1))
    assert (moved["labels"].item(), moved["image_id"]) == (7, 3)
    images = torch.arange(8, dtype=torch.uint8)[:, None, None, None].expand(8, 1, 20, 20)
    mixed, targets = CutMix()(images, [{"class_mask": image[0]} for image in images])
    assert torch.equal(torch.stack([each["class_mask"] for each in targets]), mixed[:, 0].long())


def test_a_recipe_names_albumentations_transforms(photos, tmp_path, cli):
    chain = "[{name: albumentations.OneOf, transforms: [{name: Blur, blur_limit: [3, 5]}, InvertImg]}]"
    status, _, error = cli(
        "generate", "image", "--from", photos.path, "--transforms", chain, "--out", tmp_path / "o"
    )
    assert status == 0, error
    made = synth.open(tmp_path / "o")
    assert "albumentations" in made.record.versions
    assert synth.replay(made, made[3]["id"], out=tmp_path / "one.png").data["match"] == "identical"


@pytest.mark.parametrize(
    ("transforms", "message"),
    [
        (["cutmix", "mixup"], "one MixUp, CutMix or Mosaic"),
        (["Normalize"], "uint8"),
        (["albumentations.Transpose", "cutout"], "needs the image's size"),
    ],
)
def test_a_chain_that_cannot_be_stored_is_refused_at_once(transforms, message, photos, tmp_path):
    with pytest.raises(synth.SynthError, match=message):
        synth.generate("image", photos, out=tmp_path / "out", transforms=transforms)
    assert not (tmp_path / "out").exists()


def test_listing_the_stages_loads_nothing_heavy():
    code = "import sys, synth.generators.image.stages; print({'torch', 'numba', 'cv2'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
