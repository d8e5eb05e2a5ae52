"""Data in memory, read as the same rows in files would be."""

import shutil

import datasets
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import soundfile
import torch
from pictures import picture, write, write_photos
from PIL import Image
from samples import tone, write_audio
from torchvision.datasets import ImageFolder
from torchvision.transforms import v2

import synth
from synth.measure.gap import Gap

REVIEWS = {
    "review": ["good film", "bad film", "fine film", "dull film", "good film"],
    "mood": ["up", "down", "up", "down", "up"],
    "user_id": ["a", "b", "c", "d", "e"],
    "split": ["train", "train", "train", "test", "test"],
}
PIXELS, LABELS = np.stack([picture(seed, 12, 16) for seed in range(6)]), np.array([0, 1] * 3)


def cells(dataset, *names):
    return [tuple(row.values()) for row in dataset.table.select(names).to_pylist()]


def hub_photos():
    features = datasets.Features({"img": datasets.Image(), "kind": datasets.ClassLabel(names=["owl", "cat"])})
    return datasets.Dataset.from_dict({"img": [*map(Image.fromarray, PIXELS)], "kind": LABELS}, features)


def test_every_kind_of_table_gives_the_rows_of_the_same_csv_file(tmp_path):
    pd.DataFrame(REVIEWS).to_csv(tmp_path / "rows.csv", index=False)
    datasets.Dataset.from_dict(REVIEWS).save_to_disk(tmp_path / "saved")
    tables = [
        *(make(REVIEWS) for make in (dict, pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table)),
        pd.DataFrame(REVIEWS).set_index("user_id"),
        pa.table(REVIEWS).to_reader(),
        pa.table(REVIEWS).to_pylist(),
        datasets.Dataset.from_dict(REVIEWS),
        datasets.Dataset.from_dict(REVIEWS).to_iterable_dataset(),
        tmp_path / "saved",
    ]
    on_disk, *read = (
        synth.ingest(table, text_column="review", label_column="mood")
        for table in (tmp_path / "rows.csv", *tables)
    )
    columns = ("text", "label", "group", "split")
    assert cells(on_disk, *columns)[0] == ("bad film", "down", "b", "train")
    assert on_disk.rejected["rejected"].to_pylist() == ["leak: its group or content is also held out"]
    assert all(cells(dataset, *columns) == cells(on_disk, *columns) for dataset in read)
    assert len({tuple(cells(dataset, "id")) for dataset in read}) == 1


def test_a_chosen_text_column_goes_before_usual_headings_and_a_mistyped_one_is_named(tmp_path):
    table = write(tmp_path / "code.csv", "path,text,body\nsrc/a.py,short,long enough\n")
    assert cells(synth.ingest(table, text_column="Body"), "text", "source_text") == [("long enough", "short")]
    for source in (table, pd.read_csv(table)):
        with pytest.raises(synth.SynthError, match="Did you mean 'body'"):
            synth.ingest(source, text_column="bdy")


def test_the_same_pixels_give_the_same_ids_in_any_container_and_any_order():
    tensors = torch.from_numpy(PIXELS).permute(0, 3, 1, 2) / 255
    sources = [
        (PIXELS, LABELS),
        (tensors, torch.eye(2)[LABELS]),
        torch.utils.data.TensorDataset(tensors, torch.from_numpy(LABELS)),
        [(Image.fromarray(pixels), label) for pixels, label in zip(PIXELS, LABELS, strict=True)][::-1],
        pd.DataFrame({"image": [*PIXELS], "label": LABELS}).sample(frac=1, random_state=0),
    ]
    first, *others = map(synth.open, sources)
    assert np.array_equal([sample.decode() for sample in first], PIXELS)
    assert cells(first, "label") == [("0",), ("1",)] * 3
    assert all({*cells(other, "id", "label")} == {*cells(first, "id", "label")} for other in others)


def test_a_dataset_dict_gives_splits_and_class_names_and_a_copy_of_a_test_image_is_rejected(tmp_path):
    photos = hub_photos()
    splits = datasets.DatasetDict(test=photos.select([4, 5]), train=photos.select([3, 0, 1, 4]))
    splits.save_to_disk(tmp_path / "saved")
    dataset = synth.open(splits)
    assert cells(dataset, "label", "split") == [
        *(("cat", "train"), ("owl", "train"), ("cat", "train"), ("owl", "test"), ("cat", "test"))
    ]
    assert dataset.rejected["file"].to_pylist() == ["rows/3"]
    assert synth.open(tmp_path / "saved").fingerprint == dataset.fingerprint
    assert cells(synth.open(splits["train"]), "id")[:3] == cells(dataset, "id")[:3]
    with pytest.raises(synth.SynthError, match=r"kin|held.out|leak"):
        synth.mix(real=splits, synthetic=synth.generate("flip", photos))
    with pytest.raises(synth.SynthError, match="unseen could be training rows or held-out"):
        synth.open({"train": photos, "unseen": photos})


@pytest.mark.parametrize("kind", ["image", "audio"])
def test_an_array_and_the_file_that_it_was_decoded_from_stay_on_one_side(tmp_path, kind):
    folder = tmp_path / "files" / "a"
    if kind == "image":
        files = [write(folder / f"{i}.jpg", PIXELS[i]) for i in range(2)]
        decoded = {"image": np.stack([np.asarray(Image.open(files[0])), PIXELS[5]])}
    else:
        files = [write_audio(folder / f"{i}.flac", tone(300 + 100 * i, 0.1)) for i in range(2)]
        waves = np.stack([soundfile.read(files[0], dtype="float32")[0], tone(900, 0.1)])
        decoded = {"audio": waves, "sample_rate": 16000}
    arrays, stored = synth.open(decoded | {"label": ["a", "a"]}), synth.open(folder.parent)
    for real, test, leaked in ((arrays, stored, "rows/0"), (stored, arrays, f"a/{files[0].name}")):
        assert synth.mix(real=real, test=test, drop_leaks=True).rejected["file"].to_pylist() == [leaked]


def test_a_result_needs_neither_the_data_nor_the_cache_and_follows_a_change(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    pixels = PIXELS.copy()
    before = synth.generate("flip", (pixels, LABELS), out=tmp_path / "more")
    pixels[0] = picture(9, 12, 16)
    after = synth.generate("flip", (pixels, LABELS), out=tmp_path / "more")
    assert synth.diff(before, after)["added"] == 1
    mix = synth.mix(real=(pixels, LABELS), synthetic=after, out=tmp_path / "mix")
    shutil.rmtree(tmp_path / "cache")
    shutil.rmtree(tmp_path / "more")
    assert len(mix) == 12 and synth.verify(tmp_path / "mix").ok
    with pytest.raises(synth.SynthError, match="made from data in memory"):
        synth.update(mix)


def test_paths_are_read_as_their_folder_is_and_files_keep_their_bytes(tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "photos", each=2)
    paths, folder = sorted(photos.glob("*/*.png")), synth.open(photos)
    assert cells(synth.open(photos.glob("*/*.png")), "id", "label") == cells(folder, "id", "label")
    assert cells(synth.mix(real=[*map(str, paths)]), "id", "label") == cells(folder, "id", "label")
    frame = pd.DataFrame({"path": paths, "label": [path.parent.name for path in paths]})
    subset = torch.utils.data.Subset(ImageFolder(photos), range(6))
    for source in (frame, (paths, frame["label"]), subset):
        assert cells(synth.open(source), "sha256", "label") == cells(folder, "sha256", "label")
    ids = cells(synth.open(frame), "id")
    monkeypatch.chdir(photos)
    assert cells(synth.open(frame), "id") == ids
    assert synth.open([*paths, photos / "cat" / "gone.png"]).rejected["rejected"].to_pylist() == [
        "missing file"
    ]


def test_waves_keep_their_samples_and_detection_targets_their_boxes_and_masks():
    waves = np.stack([tone(300, 0.1), tone(500, 0.1)]).astype(np.float32)
    clips = synth.open({"audio": waves, "sample_rate": 16000, "label": ["low", "high"]})
    assert np.array_equal([sample.decode() for sample in clips], waves)
    pairs = [(torch.from_numpy(wave)[None], 16000, "word") for wave in waves]
    assert cells(synth.open(pairs), "sha256", "sample_rate") == cells(clips, "sha256", "sample_rate")
    mask = torch.zeros(1, 12, 16, dtype=torch.uint8)
    mask[0, 2:8, 1:5] = 1
    target = {"boxes": torch.tensor([[1.0, 2, 5, 8]]), "labels": torch.tensor([3]), "masks": mask}
    [found] = synth.open([(PIXELS[0], target)])
    assert (found["boxes"], found["box_labels"], sum(found["masks"][0][1::2])) == ([[1, 2, 5, 8]], ["3"], 24)
    assert synth.open((PIXELS[:1], mask))[0]["class_mask"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ((PIXELS, LABELS[:2]), "samples has 6, labels has 2"),
        ((PIXELS / 100 - 1, LABELS), "row 0, image: .* without Normalize"),
        ((np.zeros((2, 784)), [0, 1]), "needs its rate"),
        (pd.DataFrame({"review": ["a"]}), "It has: review.*text.column"),
        (pd.DataFrame({"text": []}), "has no rows"),
        (torch.utils.data.DataLoader([1]), "loader.dataset"),
        ([1, 2], "must be an image, a wave, a text or a path"),
    ],
)
def test_bad_input_is_named(source, cause):
    with pytest.raises(synth.SynthError, match=cause):
        synth.open(source)


def test_a_torch_dataset_with_random_transforms_is_refused(tmp_path):
    torch.manual_seed(0)
    with pytest.raises(synth.SynthError, match="random transforms"):
        synth.open(ImageFolder(write_photos(tmp_path), v2.RandomCrop(8)))


def test_gap_tells_images_from_embeddings():
    assert len(Gap.build_checked({"real": PIXELS, "other": (PIXELS[:4], LABELS[:4])}).inputs()) == 2
    vectors = PIXELS.reshape(6, -1)
    assert Gap.build_checked({"real": pd.DataFrame(vectors), "other": vectors.tolist()}).inputs() == []
