"""One class has one name and one number, wherever two sources meet."""

import gc
import unicodedata
from urllib.parse import unquote

import pytest
from pictures import picture, write
from samples import tone, write_audio

import synth
from synth.data.labels import respellings
from synth.formats.folder_names import folder_names

pytestmark = pytest.mark.usefixtures("no_loaders")
seeds = iter(range(10**6))


@pytest.fixture
def no_loaders():
    gc.collect()


def write_classes(folder, *classes):
    for name in classes:
        for i in range(2):
            write(folder / name / f"{i}.png", picture(next(seeds), 16, 16))
    return folder


def numbers(loader):
    return {
        loader.rows["label"][i].as_py(): n
        for b in loader
        for i, n in zip(b["index"], b["label"].tolist(), strict=True)
    }


@pytest.mark.parametrize(
    ("sources", "changes"),
    [
        ([["daisy"], ["Daisy", "rose"]], {"Daisy": "daisy"}),
        ([["golden_retriever"], ["Golden Retriever"]], {"Golden Retriever": "golden_retriever"}),
        ([["caf\u00e9"], ["cafe\u0301", "cafe"]], {"cafe\u0301": "caf\u00e9"}),
        ([["Polish", "polish"], ["polish"]], {}),
        ([["A", "B"], ["a", "b"]], {}),
        ([["_unknown_", "grade-1"], ["unknown", "grade 1"]], {}),
    ],
)
def test_which_spellings_are_one_class(sources, changes):
    assert respellings(sources) == [{}, changes]


def test_a_spelling_that_fits_two_classes_is_refused():
    with pytest.raises(synth.SynthError, match=r"Polish, polish .* POLISH"):
        respellings([["Polish", "polish"], ["POLISH"]])


def test_a_mix_joins_spellings_in_labels_and_soft_targets(tmp_path):
    real = write_classes(tmp_path / "real", "daisy", "rose")
    views = synth.generate("mixup", write_classes(tmp_path / "more", "Daisy", "ROSE"), out=tmp_path / "views")
    mixed = synth.mix(real=real, synthetic=views, out=tmp_path / "mix")
    assert ([*synth.info(mixed)["labels"]], len(mixed)) == (["daisy", "rose"], 8)
    assert synth.loader(mixed, workers=0).classes == ["daisy", "rose"]
    assert (
        "Labels that differ only in spelling were merged: 'Daisy' as 'daisy', 'ROSE' as 'rose'."
        in mixed.notes
    )


def test_splits_of_one_folder_share_their_classes(tmp_path):
    write_classes(tmp_path / "in", "train/daisy", "train/rose", "test/Daisy")
    assert synth.info(tmp_path / "in")["labels"] == {"daisy": 4, "rose": 2}


def test_validate_knows_a_test_set_spelled_otherwise(tmp_path):
    train, test = (
        write_classes(tmp_path / "a", "daisy", "rose"),
        write_classes(tmp_path / "b", "Daisy", "rose"),
    )
    report = synth.validate(train, test=test, steps=1, seeds=1)
    assert [*report["arms"]["real"]["slices"]["label"]] == ["daisy", "rose"]
    assert not any("cannot be predicted" in note for note in report.notes)


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train", "test"),
        ("training_set", "val"),
        ("seg_train/seg_train", "seg_test/seg_test"),
        ("train/images", "test/images"),
        ("pets_train", "pets_test"),
    ],
)
def test_a_test_folder_is_numbered_as_the_training_folder_beside_it(tmp_path, train, test):
    write_classes(tmp_path / train, "ant", "bee", "cat")
    write_classes(tmp_path / "other_train", "aardvark", "cat") if train == "pets_train" else None
    write_classes(tmp_path / test, "Bee", "cat", "asp")
    for source in (tmp_path / test, synth.ingest(tmp_path / test, out=tmp_path / "data" / "held")):
        loader = synth.loader(source, workers=0)
        assert (loader.classes, numbers(loader)) == (
            ["ant", "bee", "cat", "asp"],
            {"bee": 1, "cat": 2, "asp": 3},
        )
    assert synth.loader(tmp_path / train, workers=0).classes == ["ant", "bee", "cat"]


def test_a_test_table_is_numbered_as_the_training_table_beside_it(tmp_path):
    write(tmp_path / "train.csv", "text,label\nawful,bad\nfine,fair\ngreat,good")
    write(tmp_path / "test.csv", "text,label\nlovely,good")
    assert numbers(synth.loader(tmp_path / "test.csv", workers=0, split="all")) == {"good": 2}


def test_held_out_data_is_numbered_as_a_training_loader_that_is_in_use(tmp_path, capsys):
    training = synth.loader(write_classes(tmp_path / "a" / "photos", "ant", "bee", "cat"), workers=0)
    named, unnamed = (write_classes(tmp_path / "b" / name, "ant", "cat") for name in ("holdout", "recent"))
    assert synth.loader(named, workers=0).classes == training.classes
    assert synth.loader(unnamed, workers=0, shuffle=False).classes == training.classes
    assert synth.loader(unnamed, workers=0, classes=["Cat", "ant"]).classes == ["Cat", "ant"]
    capsys.readouterr()
    assert synth.loader(unnamed, workers=0).classes == ["ant", "cat"]
    assert "numbers its classes differently" in capsys.readouterr().err
    del training
    assert synth.loader(named, workers=0).classes == ["ant", "cat"]


AWKWARD = [
    *("metadata.jsonl", "Metadata.CSV", "README.md", "croissant.json", "testing_list.txt", "__MACOSX"),
    *("CON", "nul.dat", "com1", "Cat", "cat", "CAT", "\u00c9t\u00e9", "\u00e9t\u00e9", "a.", "%43at", "dog"),
]


def test_folder_names_are_portable_and_can_be_read_back():
    names = folder_names([*AWKWARD, "e\u0301te\u0301"])
    assert len({unicodedata.normalize("NFD", name).casefold() for name in names.values()}) == len(names)
    assert all(unquote(name) == label for label, name in names.items())
    assert [names[label] for label in ("CON", "nul.dat", "Cat", "cat", "dog", "metadata.jsonl")] == [
        *("%43ON", "%6Eul.dat", "%43at", "cat", "dog", "metadata%2Ejsonl")
    ]


@pytest.mark.parametrize("layout", ["folder", "speech-commands"])
def test_awkward_labels_are_exported_and_come_back(tmp_path, layout):
    for i in range(len(AWKWARD)):
        write_audio(tmp_path / "in" / f"{i}.wav", tone(200 + 10 * i, 0.05))
    write(
        tmp_path / "in/metadata.csv",
        "\n".join(["file_name,label", *(f"{i}.wav,{n}" for i, n in enumerate(AWKWARD))]),
    )
    synth.export(tmp_path / "in", format=layout, out=tmp_path / "export")
    assert sorted(synth.open(tmp_path / "export").table["label"].to_pylist()) == sorted(AWKWARD)
