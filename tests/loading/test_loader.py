from collections import Counter
from itertools import islice
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pictures import picture, write, write_photos, write_scenes

import synth
from synth import SynthError
from synth.engine.draws import Draws
from synth.generators.image import CutMix, Normalize, RandAugment, RandomResizedCrop
from synth.loading import reading, work
from synth.loading.echo import Timings
from synth.loading.order import batch_edges, shuffled

CHAIN = [RandomResizedCrop(16), "flip", {"name": "RandAugment", "magnitude": 15}]


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return synth.open(write_photos(tmp_path_factory.mktemp("photos"), each=11, mixed=True))


def load(source, batch_size=8, **options):
    return synth.loader(source, batch_size, **{"transform": CHAIN, "workers": 0, "device": "cpu"} | options)


def views(batches):
    return [
        (i, image.numpy().tobytes()) for b in batches for i, image in zip(b["id"], b["image"], strict=True)
    ]


def test_a_batch(photos):
    loader = load(photos, transform=[*CHAIN, Normalize()], columns=["file", "width"])
    batch = next(iter(loader))
    assert isinstance(loader, torch.utils.data.DataLoader)
    assert (len(loader), loader.classes) == (5, ["cat", "dog", "owl"])
    assert (batch["image"].shape, batch["image"].dtype) == ((8, 3, 16, 16), torch.float32)
    assert [loader.classes[n] for n in batch["label"]] == [file.split("/")[0] for file in batch["file"]]
    assert torch.equal(batch["target"], torch.eye(3)[batch["label"]])
    assert batch["id"] == loader.rows["id"].take(batch["index"].numpy()).to_pylist()
    assert batch["width"].tolist() == [photos[i]["width"] for i in batch["id"]]


@pytest.mark.parametrize(("workers", "processes", "size"), [(2, 1, 8), (0, 2, 8), (1, 3, 5), (0, 4, 1)])
def test_each_sample_comes_once_and_alike_however_the_work_is_shared(photos, workers, processes, size):
    loaders = [load(photos, size, workers=workers, shard=(rank, processes)) for rank in range(processes)]
    alone = load(photos)
    for _ in range(2):
        shares = [list(loader) for loader in loaders]
        assert {len(share) for share in shares} == {len(loaders[0])}
        seen = [view for share in shares for view in views(share)]
        assert sorted(i for i, _ in seen) == sorted(photos.table["id"].to_pylist())
        assert sorted(seen) == sorted(views(alone))


def test_each_epoch_and_seed_draws_afresh(photos):
    loader = load(photos, workers=2)
    first, second, other = views(loader), views(loader), views(load(photos, seed=1))
    assert [i for i, _ in first] != [i for i, _ in second]
    assert not {*first} & {*second, *other}
    assert views(islice(loader, 1)) != views(islice(loader, 1))
    loader.set_epoch(0)
    assert views(loader) == first


@pytest.mark.parametrize(("echo", "stop"), [(1, 2), (1, 5), (3, 7)])
def test_it_resumes_where_it_stopped(photos, echo, stop):
    options = {"transform": [*CHAIN, CutMix()], "echo": echo}
    whole, stopped, resumed = (
        load(photos, **options),
        load(photos, workers=2, **options),
        load(photos, **options),
    )
    expected = views([*whole, *whole])
    seen = views(islice(stopped, stop))
    resumed.load_state_dict(stopped.state_dict())
    for epoch in range(resumed.epoch, 2):
        resumed.set_epoch(epoch)
        seen += views(resumed)
    assert seen == expected


def test_a_state_from_another_order_is_refused(photos):
    loader = load(photos)
    next(iter(loader))
    with pytest.raises(SynthError, match="batch size"):
        load(photos, 4).load_state_dict(loader.state_dict())
    reverse = SimpleNamespace(epoch=lambda rows, epoch, draws: range(len(rows))[::-1])
    with pytest.raises(SynthError, match="other data, order, sampler"):
        load(photos, sampler=reverse).load_state_dict(loader.state_dict())


def test_echoes_share_a_decoding_and_nothing_else(photos, monkeypatch):
    reads, read = [], photos.read
    monkeypatch.setattr(photos, "read", lambda rows: reads.append(len(rows)) or read(rows))
    loader = load(photos, echo=3)
    seen = views(loader)
    assert (len(loader), sum(reads), len({*seen})) == (15, 33, 99)
    assert {*Counter(i for i, _ in seen).values()} == {3}


@pytest.mark.parametrize(
    ("decode", "transform", "step", "workers", "echo"),
    [(1, 0, 5, 2, 1), (6, 0, 1, 2, 3), (99, 0, 1, 2, 4), (4, 1, 1, 0, 2), (2, 9, 1, 2, 1)],
)
def test_the_echo_factor_follows_from_the_timings(decode, transform, step, workers, echo):
    assert Timings([decode] * 3, [999, transform, transform], [step] * 3).best_echo(workers) == echo


def test_auto_echo_takes_effect_at_the_next_epoch(photos, monkeypatch):
    monkeypatch.setattr(
        Timings, "best_echo", lambda self, workers: 2 if self.decoding and self.stepping else 0
    )
    loader = load(photos, echo="auto")
    assert (len(list(loader)), loader.echo, len(loader), len(list(loader))) == (5, 2, 10, 10)


def test_two_views(photos):
    twins = next(iter(load(photos, views=2)))
    assert not any(map(torch.equal, *twins["views"]))
    weak, strong = next(iter(load(photos, transform=None, size=16, views=[None, lambda x: 255 - x])))["views"]
    assert torch.equal(weak, 255 - strong)


def test_where_and_in_what_pieces_transforms_run_changes_nothing(photos, monkeypatch):
    chain = [*CHAIN, CutMix(), "erase"]
    expected = list(load(photos, transform=chain))
    monkeypatch.setattr(work, "MAX_PIXELS_DECODED", 4000)
    as_for_a_gpu = load(photos, transform=chain)
    as_for_a_gpu.dataset.work.all_in_workers = False
    assert as_for_a_gpu.dataset.work.early[0].names == ("crop",)
    made = list(as_for_a_gpu)
    assert views(made) == views(expected)
    assert all(torch.equal(a["target"], b["target"]) for a, b in zip(made, expected, strict=True))


def test_soft_targets_and_weights_match_the_pixels(tmp_path):
    for name, level in (("a", 0), ("b", 255)):
        write(tmp_path / f"{name}.png", np.full((20, 20), level, np.uint8))
    listed = write(tmp_path / "list.csv", "file,label,weight\na.png,black,1\nb.png,white,3\n")
    stored = synth.generate("cutmix", listed, out=tmp_path / "mixed", views=12)
    for batch in load(stored, transform=CutMix(), channels=1):
        assert batch["image"].shape[1] == 1
        assert torch.allclose(batch["weight"], 1 + 2 * batch["target"][:, 1])
    for batch in load(stored, transform=None):
        white = batch["image"].float().mean((1, 2, 3)) / 255
        assert torch.allclose(batch["target"], torch.stack([1 - white, white], 1), atol=1e-6)


def test_unlabelled_rows_numbered_classes_and_splits(tmp_path):
    write_photos(tmp_path, each=4, classes=["x"])
    rows = "file,label,split\nx/0.png,10,train\nx/1.png,,train\nx/2.png,2,test\nx/3.png,10,test\n"
    listed = write(tmp_path / "list.csv", rows)
    [train], [test] = load(listed, shuffle=False), load(listed, split="test")
    assert (train["label"].tolist(), train["target"].tolist()) == ([1, -1], [[0, 1], [0, 0]])
    assert test["label"].tolist() == [0, 1]


def test_objects_come_with_their_images(tmp_path):
    loader = load(write_scenes(tmp_path), transform=[{"name": "flip", "p": 1}], workers=1)
    [batch] = loader
    for image, objects in zip(batch["image"], batch["objects"], strict=True):
        red = objects["labels"] == loader.box_classes.index("red")
        assert torch.equal(objects["masks"][red][0], image[0] // 255)


def test_audio_and_text(recordings, tmp_path):
    def noisy(wave, sample_rate):
        return wave + torch.rand(1) * sample_rate

    options = {"transform": noisy, "sample_rate": 8000, "seconds": 0.75, "shuffle": False}
    loader, before = load(recordings, 20, **options), torch.get_rng_state()
    [first], [second], [again] = loader, loader, load(recordings, 20, workers=1, **options)
    assert (first["audio"].shape, first["length"].unique().item()) == ((20, 6000), 4000)
    assert torch.equal(first["audio"], again["audio"])
    assert not torch.equal(first["audio"], second["audio"])
    assert torch.equal(before, torch.get_rng_state())
    [texts] = load(write(tmp_path / "t.csv", "text\nb\na\n"), transform=[str.upper, synth.per_batch(sorted)])
    assert texts["text"] == ["A", "B"]


def test_a_sampler_chooses_the_rows_and_repeats_get_their_own_draws(photos):
    class FirstRows:
        def epoch(self, rows, epoch, draws):
            assert len(draws) == len(rows)
            return np.repeat(np.arange(epoch + 1), 10)

    loader = load(photos, sampler=FirstRows())
    assert (len(loader), len({*views(loader)}), len(loader)) == (2, 10, 3)
    assert Counter(n for batch in loader for n in batch["index"].tolist()) == {0: 10, 1: 10}


@given(st.integers(1, 400), st.integers(1, 9), st.integers(1, 8))
def test_batches_cover_the_rows_and_every_process_steps_alike(spare, size, processes):
    edges = batch_edges(count := processes - 1 + spare, size, processes, False)
    assert (edges[0], edges[-1], (len(edges) - 1) % processes) == (0, count, 0)
    assert 1 <= np.diff(edges).min() <= np.diff(edges).max() <= max(size, 2)


def test_a_shuffle_buffer_keeps_reads_together_and_still_mixes():
    order = shuffled(np.arange(12_800), Draws([0]), 1280)
    assert sorted(order) == list(range(12_800))
    assert len({*order[:1280] // 64}) == 20
    assert len({*order[:64] // 1280}) > 5


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": None}, "differ in size"),
        ({"transform": [Normalize(), RandAugment()], "size": 8, "workers": 1}, "^RandAugment takes uint8"),
        ({"split": "test"}, "no test rows"),
        ({"classes": ["cat"]}, "dog, owl"),
        ({"columns": "fil"}, "Did you mean 'file'"),
        ({"ecko": 2}, "Did you mean 'echo'"),
        ({"views": 2, "transform": "mixup"}, "share one target"),
        ({"shard": (0, 40)}, "too few"),
    ],
)
def test_mistakes_are_named(photos, options, message):
    with pytest.raises(SynthError, match=message):
        list(load(photos, **options))


def test_a_column_of_positions_is_not_handed_over_with_a_moved_image(tmp_path):
    write(tmp_path / "a.png", picture())
    write(tmp_path / "metadata.csv", "file_name,nose_x,shop\na.png,12,north")
    options = {"workers": 0, "columns": ["nose_x", "shop"]}
    assert next(iter(synth.loader(tmp_path, transform="ColorJitter", **options)))["nose_x"] == ["12"]
    with pytest.raises(synth.SynthError, match=r"would not update: nose_x\."):
        synth.loader(tmp_path, transform="flip", **options)


def test_a_small_dataset_is_decoded_once_and_gives_the_same_batches(photos, monkeypatch):
    decoded, decode = [], reading.decode_image
    monkeypatch.setattr(reading, "decode_image", lambda *given: decoded.append(1) or decode(*given))

    def two_epochs():
        decoded.clear()
        loader = load(photos, transform=[lambda image: image.add_(1), *CHAIN])
        return torch.cat([batch["image"] for _ in range(2) for batch in loader]), len(decoded)

    kept, once = two_epochs()
    monkeypatch.setattr(reading, "KEPT_BYTES", 0)
    fresh, twice = two_epochs()
    assert torch.equal(kept, fresh) and (once, twice) == (len(photos), 2 * len(photos))
