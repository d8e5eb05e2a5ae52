"""Other libraries' transforms in the loader, and annotated images at one size."""

import random

import numpy as np
import pytest
import torch
from pictures import picture, write, write_scenes
from torchvision import transforms
from torchvision.transforms import v2

import synth
from synth.generators.image import Compose, Letterbox, RandomHorizontalFlip


@pytest.fixture(scope="module")
def alike(tmp_path_factory):
    """Twelve images that differ in one pixel."""
    folder = tmp_path_factory.mktemp("alike")
    for number in range(12):
        pixels = picture(0, 40, 40).copy()
        pixels[0, 0] = number
        write(folder / "cat" / f"{number}.png", pixels)
    return synth.open(folder)


def images(source, transform, batch_size=12, **options):
    loader = synth.loader(source, batch_size, transform=transform, workers=0, device="cpu", **options)
    return torch.cat([batch["image"] for batch in loader])


def from_timm():
    from timm.data import create_transform

    return create_transform(16, is_training=True, auto_augment="rand-m9-mstd0.5", re_prob=0.5)


def from_albumentations():
    library = synth.generators.image.Albumentations.classes()
    return library["Compose"]([library["RandomCrop"](16, 16)])


def by_hand(image):
    top, left = random.randrange(24), np.random.randint(24)
    image += 1
    return image[:, top : top + 16, left : left + 16]


@pytest.mark.parametrize(
    "make",
    [
        lambda: v2.RandomCrop(16),
        lambda: transforms.Compose([transforms.RandomCrop(16), transforms.ToTensor()]),
        lambda: [v2.ToPILImage(), lambda image: image.rotate(random.uniform(0, 360)).resize((16, 16))],
        from_timm,
        from_albumentations,
        lambda: by_hand,
    ],
)
def test_each_sample_has_its_own_draws_whatever_the_batch(alike, make):
    transform = make()
    before = random.getstate(), torch.get_rng_state()
    made = images(alike, transform)
    assert made.shape == (12, 3, 16, 16)
    assert len({image.numpy().tobytes() for image in made}) > 9
    assert torch.equal(made, images(alike, transform, 5))
    assert torch.equal(made, images(alike, transform, views=2))
    assert before[0] == random.getstate() and torch.equal(before[1], torch.get_rng_state())


def test_a_pipeline_for_pil_gives_what_it_gives_by_itself(alike):
    from PIL import Image
    from timm.data import create_transform

    transform = create_transform(32)
    expected = [transform(Image.fromarray(sample.decode())) for sample in alike]
    assert torch.equal(images(alike, transform, shuffle=False), torch.stack(expected))


def test_audiomentations_draws_for_each_clip(recordings):
    from audiomentations import Gain

    [plain], [louder] = (synth.loader(recordings, 20, transform=t, workers=0) for t in (None, Gain(p=1)))
    assert len((louder["audio"].amax(1) / plain["audio"].amax(1)).round(decimals=3).unique()) > 15


def test_a_callable_for_batches_must_say_so(alike):
    def last(batch):
        return batch.permute(0, 2, 3, 1)

    assert images(alike, synth.per_batch(last)).shape == (12, 40, 40, 3)
    with pytest.raises(RuntimeError, match=r"last was given: Tensor of torch.uint8 \[3, 40, 40\].*per_batch"):
        images(alike, last)
    with pytest.raises(synth.SynthError, match="returned: tuple"):
        images(alike, lambda image: (image, image))


def test_objects_are_never_left_behind(tmp_path, capsys):
    scenes = write_scenes(tmp_path)
    [kept], [moved] = (
        synth.loader(scenes, size=32, transform=t, workers=0) for t in (v2.ColorJitter(0.2), v2.RandomCrop(9))
    )
    assert "objects" in kept and "objects" not in moved
    assert "no 'objects'" in capsys.readouterr().err
    with pytest.raises(synth.SynthError, match="but not the boxes"):
        list(synth.loader(scenes, transform=lambda image: image[:, 1:], workers=0))
    with pytest.raises(synth.SynthError, match="but not the boxes"):
        Compose([RandomHorizontalFlip(), v2.RandomVerticalFlip()])(kept["image"], kept["objects"])


def test_size_keeps_every_object(tmp_path):
    scenes = write_scenes(tmp_path)
    [whole], [boxed] = (synth.loader(scenes, size=size, workers=0) for size in (None, (200, 40)))
    assert boxed["image"].shape[2:] == (200, 40) and (boxed["image"][..., [0, -1], :] == 114).all()
    for image, before, after in zip(whole["image"], whole["objects"], boxed["objects"], strict=True):
        scale = 40 / image.shape[2]
        top = (200 - image.shape[1] * scale) / 2
        assert torch.allclose(after["boxes"], before["boxes"] * scale + torch.tensor([0, top] * 2), atol=0.6)


def test_a_letterbox_keeps_an_object_too_small_for_its_mask():
    masks = torch.zeros(1, 100, 200, dtype=torch.uint8)
    masks[0, 0, 0] = 1
    target = {"boxes": [[0, 0, 1, 1]], "masks": masks, "class_mask": masks[0]}
    _, moved = Letterbox(20)(torch.zeros(3, 100, 200, dtype=torch.uint8), target)
    assert torch.allclose(moved["boxes"], torch.tensor([[0, 5, 0.1, 5.1]]))
    assert moved["class_mask"][:, 0].tolist() == [255] * 5 + [0] * 10 + [255] * 5
