import pickle

import numpy as np
import pytest
import torch
from pictures import batch

from synth import SynthError
from synth.engine.draws import Draws
from synth.generators.image import (
    Albumentations,
    AutoAugment,
    ColorJitter,
    Compose,
    CutMix,
    Cutout,
    Fit,
    MixUp,
    RandAugment,
    RandomAffine,
    RandomCrop,
    RandomErasing,
    RandomHorizontalFlip,
    RandomResizedCrop,
    TrivialAugmentWide,
)
from synth.generators.image.compose import PairedChain
from synth.loading.examples import Examples
from synth.loading.named import transforms_of
from synth.loading.transform import rows_of

RANDOM = [
    RandAugment(),
    TrivialAugmentWide(),
    AutoAugment(),
    RandomResizedCrop(16),
    RandomCrop(30, 4),
    RandomAffine(30),
    ColorJitter(0.4, 0.4, 0.4, 0.1),
    Cutout(),
    RandomErasing(1, value="random"),
    Albumentations("GaussNoise"),
    Compose(["flip", {"name": "crop", "size": 20}, "randaugment", "erase"]),
]
each_transform = pytest.mark.parametrize("transform", RANDOM, ids=lambda t: type(t).__name__)


@each_transform
@pytest.mark.parametrize("channels", [1, 3])
def test_each_image_has_its_own_draw_and_the_seed_decides(transform, channels):
    images = batch(1, channels).repeat(24, 1, 1, 1)
    torch.manual_seed(1)
    first, second = transform(images), transform(images)
    torch.manual_seed(1)
    assert torch.equal(pickle.loads(pickle.dumps(transform))(images), first)
    assert not torch.equal(first, second)
    assert len(first.unique(dim=0)) > 8
    assert torch.equal(images[5], batch(1, channels)[0])


@each_transform
def test_a_view_can_be_made_again_alone_from_its_plan(transform):
    images = batch(10)
    plan = transform.plan(Draws(np.arange(10)), Examples(images).sizes)
    views = transform.render(Examples(images), plan).media
    assert torch.equal(views, transform.apply(Examples(images), Draws(np.arange(10))).media)
    assert all(map(torch.equal, views, transform.render(Examples(list(images)), plan).media))
    for i in range(10):
        assert torch.equal(views[[i]], transform.render(Examples(images[[i]]), rows_of(plan, [i])).media)


def test_a_plan_is_a_few_bytes():
    chain = Compose([RandomResizedCrop(224), RandomHorizontalFlip(), RandAugment()])
    assert sum(values.nbytes for values in chain.plan(Draws([1]), np.array([[375, 500]])).values()) == 13


def test_one_image_a_list_and_an_empty_batch_come_back_as_given():
    mixed = [batch(1)[0], batch(1, 1, 20, 25)[0]]
    assert RandAugment()(mixed[0]).shape == (3, 40, 52)
    assert [view.shape for view in RandAugment()(mixed)] == [(3, 40, 52), (1, 20, 25)]
    assert Fit(8)([mixed[0], batch(1, 3, 9, 30)[0]]).shape == (2, 3, 8, 8)
    assert RandAugment()(batch()[:0]).shape == (0, 3, 40, 52)
    assert torch.equal(RandAugment(0)(batch()), batch())


@pytest.mark.parametrize("kind", [CutMix, MixUp])
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_labels_are_shared_as_the_pixels_are(kind, dtype):
    labels = torch.arange(32) % 2
    images = (labels * 250)[:, None, None, None].expand(32, 3, 21, 33).to(dtype)
    mixed, targets = kind(0.7, num_classes=3)(images, labels)
    exact = kind is CutMix or dtype.is_floating_point
    assert torch.allclose(mixed.float().mean((1, 2, 3)) / 250, targets[:, 1], atol=1e-5 if exact else 0.0021)
    assert torch.allclose(targets.sum(1), torch.ones(32))
    assert len(targets[:, 0].unique()) > 20
    assert mixed.dtype == dtype


def test_alpha_and_p_shape_the_shares():
    draws = Draws(np.arange(20_000))
    assert MixUp(0.2).draw_shares(draws).var() == pytest.approx(1 / (4 * 1.4), rel=0.03)
    assert (MixUp(p=0.25).draw_shares(draws) == 1).mean() == pytest.approx(0.75, abs=0.01)


def test_a_paired_view_depends_on_its_own_two_images_alone():
    paired = PairedChain(Compose([RandomResizedCrop(16), RandAugment(), CutMix(), RandomHorizontalFlip()]))
    own, others = Examples(batch(6)), Examples(batch(6, height=30).flip(0))
    plan = paired.plan(Draws(np.arange(6)), own.sizes, others.sizes)
    views = paired.render(own, plan, others).media
    alone = paired.render(Examples(own.media[[4]]), rows_of(plan, [4]), Examples(others.media[[4]])).media
    assert torch.equal(views[[4]], alone)


def test_erasing_changes_its_box_alone():
    images, eraser = batch(), Cutout(10, value=(1, 2, 3))
    plan = eraser.plan(Draws(np.arange(6)), Examples(images).sizes)
    views = eraser.render(Examples(images), plan).media
    for image, (left, top, right, bottom) in zip(images, plan["box"].tolist(), strict=True):
        assert 5 <= right - left <= 10
        image[:, top:bottom, left:right] = torch.tensor([1, 2, 3])[:, None, None]
    assert torch.equal(views, images)
    noise = RandomErasing(1, value="random")(torch.zeros(30, 3, 40, 40))
    assert noise[noise != 0].std() == pytest.approx(1, abs=0.05)


def test_albumentations_gives_grey_images_colour_only_if_it_must():
    assert Albumentations("Blur")(batch(2, 1)).shape[1] == 1
    assert Albumentations("ISONoise")(batch(2, 1)).shape[1] == 3


def test_any_callable_joins_a_chain():
    images = batch()
    assert torch.equal(Compose([RandomHorizontalFlip(1), lambda x: 255 - x])(images), 255 - images.flip(-1))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: RandAugment(magnitude=31), "from 0 to 30"),
        (lambda: RandAugment(magnitud=3), "Did you mean 'magnitude'"),
        (lambda: RandAugment()(batch() / 255), "uint8"),
        (lambda: RandAugment()(batch().permute(0, 2, 3, 1)), r"\[N, C, H, W\]"),
        (lambda: RandAugment()(batch().numpy()), "torch tensors"),
        (lambda: RandomResizedCrop(8, (1, 0.5)), "low, high"),
        (lambda: RandomResizedCrop(100_000), "8000"),
        (lambda: RandomCrop(99)(batch()), "pad_if_needed"),
        (lambda: ColorJitter(hue=0.7), "hue"),
        (lambda: CutMix()(batch(), torch.arange(6)), "num_classes"),
        (lambda: CutMix(num_classes=3)(batch(), torch.arange(6)), "from 0 to 2"),
        (lambda: Compose(["randaugmnt"]), "Did you mean 'RandAugment'"),
        (lambda: Albumentations("Clahe"), "Did you mean 'CLAHE'"),
        (lambda: Albumentations("CLAHE", clip_limt=2), "Did you mean 'clip_limit'"),
        (lambda: Albumentations("Blur", blur_limit="soft"), "blur_limit"),
    ],
)
def test_mistakes_are_named_in_one_line(mistake, message):
    with pytest.raises(SynthError, match=message) as error:
        mistake()
    assert "\n" not in str(error.value)


def test_a_name_that_is_not_ours_is_the_librarys():
    named = Compose(["albumentations.Blur", {"name": "Blur"}, Albumentations("Blur")])
    assert named.transforms == (Albumentations("Blur"),) * 3


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_every_parameter_is_documented(kind):
    for transform in transforms_of(kind).values():
        fields = transform.model_fields
        for name, field in fields.items():
            ends_a_range = name.startswith("max_") and name.replace("max_", "min_", 1) in fields
            assert field.description or ends_a_range, f"{transform.__name__}.{name}"
