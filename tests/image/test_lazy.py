"""A lazy dataset stores no pixels, and serves every use as the stored one does."""

import hashlib
import json
import pickle
import shutil

import pytest
import torch
from pictures import picture, write, write_photos, write_scenes

import synth
from synth.engine import lazy
from synth.engine.rendering import Rendered
from synth.ui.cards import stored_card

DIFFERENT = {"id", "sha256", "pack", "pack_offset", "pack_bytes"}
CROP = {"name": "crop", "size": [16, 20]}


def described(dataset):
    return [(s.data, {name: s[name] for name in s.row if name not in DIFFERENT}) for s in dataset]


@pytest.fixture
def photos(tmp_path):
    for number in range(6):
        write(
            tmp_path / "photos" / ("cat", "dog")[number % 2] / f"{number}.jpg", picture(number, 30 + number)
        )
    return write_photos(tmp_path / "photos", each=1, classes=["owl"])


def both(tmp_path, source, transforms=(CROP, "randaugment"), **options):
    options = {"transforms": [*transforms], "views": 3} | options
    return [
        synth.generate("image", source, out=tmp_path / f"lazy-{on}", lazy=on, **options)
        for on in (True, False)
    ]


@pytest.mark.parametrize(
    ("source", "transforms", "options"),
    [
        ("photos", [CROP, "randaugment"], {}),
        ("photos", ["flip", "cutmix"], {}),
        ("photos", [{"name": "Resize", "size": 20}], {"format": "webp"}),
        ("photos", ["albumentations.Transpose"], {}),
        ("scenes", [{"name": "affine", "degrees": 30}, "mixup"], {}),
    ],
    ids=str,
)
def test_it_reads_as_the_stored_dataset(photos, tmp_path, source, transforms, options):
    source = photos if source == "photos" else write_scenes(tmp_path / "scenes")
    unstored, stored = both(tmp_path, source, transforms, **options)
    assert (unstored.packs, described(unstored)) == ([], described(stored))
    assert unstored[unstored[4]["id"]].data == stored[4].data
    assert synth.verify(unstored).ok


def test_nothing_is_rendered_and_a_view_takes_few_bytes(photos, tmp_path, monkeypatch):
    monkeypatch.delattr("synth.data.image.decode")
    (photos / "owl" / "0.png").unlink()
    made = synth.generate("randaugment", photos, out=tmp_path / "out", views=100, lazy=True)
    assert sum(file.stat().st_size for file in made.path.glob("rows/*")) < 200 * len(made) == 120_000


def test_it_is_mixed_moved_trained_on_browsed_and_exported(photos, tmp_path):
    mixes = [
        synth.mix(real=photos, synthetic=views, out=f"{views.path}-mix") for views in both(tmp_path, photos)
    ]
    for folder in (photos, tmp_path / "lazy-True"):
        shutil.rmtree(folder)
    mixed = synth.open(mixes[0].path.rename(tmp_path / "moved"))
    options = {"size": 12, "shuffle": False, "workers": 0, "device": "cpu"}
    [first], [second] = (synth.loader(each, 28, **options) for each in (mixed, mixes[1]))
    assert torch.equal(first["image"], second["image"])
    assert pickle.loads(pickle.dumps(synth.open(mixed.path)))[-1].data == mixes[1][-1].data
    assert stored_card(mixed, mixed[-1].row).picture
    synth.export(mixed, out=tmp_path / "files")
    for row in map(json.loads, (tmp_path / "files/train/metadata.jsonl").read_text().splitlines()):
        data = (tmp_path / "files/train" / row["file_name"]).read_bytes()
        assert (data, row["sha256"]) == (mixed[row["id"]].data, hashlib.sha256(data).hexdigest())
    assert synth.replay(mixed, mixed[-2]["id"], out=tmp_path / f"a.{mixed[-2]['extension']}").ok


def test_views_of_lazy_views_and_their_copies(photos, tmp_path):
    unstored, stored = both(tmp_path, photos, [{"name": "flip", "p": 1}])
    assert len(synth.dedup(unstored, method="exact", out=tmp_path / "distinct")) == 7
    again = [synth.generate("flip", each, lazy=True, out=f"{each.path}-2") for each in (unstored, stored)]
    assert [sample.data for sample in again[0]] == [sample.data for sample in again[1]]


def test_it_is_updated_and_forgotten_from(photos, tmp_path):
    datasets = both(tmp_path, photos, ["cutmix"])
    erased = (photos / "dog" / "1.jpg").read_bytes()
    write(photos / "cat" / "0.jpg", picture(99))
    write(photos / "cat" / "new.jpg", picture(98))
    updated = [*map(synth.update, datasets)]
    assert len(updated[0]) == 24 and described(updated[0]) == described(updated[1])
    synth.forget([each.path for each in updated], where="file = 'dog/1.jpg'", yes=True)
    left = [synth.open(each.path) for each in updated]
    assert 0 < len(left[0]) <= 21 and described(left[0]) == described(left[1])
    assert not any(erased in pack.read_bytes() for pack in left[0].path.rglob("*.pack"))
    assert synth.verify(left[0]).ok and synth.verify(f"{left[0].path}@1").ok


def test_a_view_that_renders_otherwise_is_refused(photos, tmp_path, monkeypatch):
    made = synth.generate("flip", photos, out=tmp_path / "out", lazy=True)
    monkeypatch.setattr(type(lazy.generator_of(made)), "render", lambda self, batch: [Rendered()])
    with pytest.raises(synth.SynthError, match="no longer renders as it did"):
        made[0]
