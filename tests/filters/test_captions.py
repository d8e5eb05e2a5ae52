import zlib
from importlib.resources import files

import numpy as np
import pytest
import tiny_models
import torch
import transformers
import yaml
from measure.made_up import write_rows
from pictures import encoded, picture, write

import synth
from synth import SynthError
from synth.curate.filters.general_terms import Rewriter, plain_start
from synth.data.digest import sha256
from synth.models.image_text import ImageText
from synth.models.pretrained import Pretrained

CAPTIONS = ['a "red" barn, image, text', "NA", "a dog on a café chair"]
ADDRESSES = [f"https://example.org/{name}.jpg?size=2" for name in ("barn", "na", "my%20dog")]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("A parade on Monday, May 5th, 2014 at 3:30 pm.", "A parade."),
        ("3 dogs (12/05/2019) may run in March", "dogs may run"),
        ("An 8-year-old boy and a 1967 orange car", "A boy and an orange car"),
        ("Two soldiers march by a B-52 with 3D glasses", "Two soldiers march by a B-52 with 3D glasses"),
        ("A bridge, built in 1932, costs $1,200.50.", "A bridge, built, costs $1,200.50."),
        ("Number 97 wears a # 4 and the 58 on it", "Number 97 wears a # 4 and the 58 on it"),
        ("A war from 1915 to 1923, in 6 feet of snow (2)", "A war, in 6 feet of snow"),
        ("Rex the dog meets a Kew-Gardens visitor", "Pet the dog meets a park visitor"),
    ],
)
def test_dates_numbers_and_listed_names(text, expected):
    assert Rewriter({"rex": "pet", "kew": "town", "kew gardens": "park"})(text) == expected


def test_tagged_names():
    text = "Ann Kew and Bo at a Dutch fair in Ely, Utah with a Nexo van"
    tags = {"Ann Kew": "PER", "Bo": "PER", "Dutch": "MISC", "Ely": "LOC", "Utah": "LOC", "Nexo": "ORG"}
    spans = [(text.index(name), text.index(name) + len(name), tag) for name, tag in tags.items()]
    assert Rewriter({"kew": "park"})(text, spans) == "People at a Dutch fair in place with a van"
    breed = "A small Jack Russell stands by Jack Russell"
    assert Rewriter({})(breed, [(8, 20, "PER"), (31, 43, "PER")]) == "A small Jack Russell stands by person"
    starts = [
        plain_start(start, "Brown".__eq__) for start in ("Brown dog", "Brown Smith", "Ann runs", "A Nexo van")
    ]
    assert starts == ["brown dog", "Brown Smith", "Ann runs", "a Nexo van"]


def tagger(folder):
    """BERT with no layers, whose weights make a few word pieces names."""
    pieces = {"Ann": 1, "Le": 2, "##e": 0, "Ely": 3, "in": 0, "sits": 0}
    vocabulary = [*pieces, "[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    labels = dict(enumerate(["O", "B-PER", "I-PER", "B-LOC"]))
    sizes = {
        "hidden_size": 4,
        "num_hidden_layers": 0,
        "num_attention_heads": 1,
        "vocab_size": len(vocabulary),
    }
    network = transformers.BertForTokenClassification(transformers.BertConfig(id2label=labels, **sizes))
    network.bert.embeddings.word_embeddings.weight.data = torch.eye(4)[[*pieces.values(), *[0] * 5]]
    network.classifier.weight.data = 5 * torch.eye(4)
    network.save_pretrained(folder)
    numbered = {piece: number for number, piece in enumerate(vocabulary)}
    transformers.BertTokenizer(vocab=numbered, do_lower_case=False, model_max_length=16).save_pretrained(
        folder
    )
    return folder


def test_rewriting_keeps_the_original(tmp_path):
    lines = ["Ann Lee sits in Ely", "sits " * 30 + "in Ely", "Rex sits", "sits", "May 2019"]
    source = write_rows(tmp_path / "rows", [{"text": line} for line in lines])
    terms = write(tmp_path / "terms.csv", "Name;Term\nREX;dog\n")
    kept = synth.filter(source, terms=terms, name_model=tagger(tmp_path / "ner"), out=tmp_path / "kept")
    rows = kept.table.to_pylist()
    assert [row["text"] for row in rows] == [
        "Person sits in place",
        "sits " * 30 + "in place",
        "Dog sits",
        "sits",
    ]
    assert [row["original_text"] for row in rows] == lines[:4]
    assert all(row["sha256"] == sha256(row["text"].encode()) for row in rows)
    assert synth.verify(kept).ok
    audits = [synth.audit(source, kept, keywords="ely", rewritten=flag) for flag in (False, True)]
    assert [audit["keywords"]["ely"]["count_after"] for audit in audits] == [2, 0]


def conceptual(folder, names, file="Train_GCC-training.tsv"):
    for seed, name in enumerate(names):
        if name:
            write(folder / name, encoded(picture(seed), "JPEG"))
    return write(folder / file, "".join(f"{c}\t{a}\r\n" for c, a in zip(CAPTIONS, ADDRESSES, strict=True)))


@pytest.mark.parametrize(
    "names",
    [
        ["images/barn.jpg", None, "images/my dog.jpg"],
        [f"training/{i}_{zlib.crc32(ADDRESSES[i].encode())}" if i != 1 else None for i in range(3)],
        ["00000/000000000.jpg", None, "00000/000000002.jpg"],
        ["1.jpg", None, "3.jpg"],
    ],
)
def test_the_tsv_layout_finds_each_rows_image(tmp_path, names):
    for source in (conceptual(tmp_path / "cc", names), tmp_path / "cc"):
        dataset = synth.open(source)
        found = [(row["file"], row["text"], row["url"]) for row in dataset.table.to_pylist()]
        assert found == [*zip(names, CAPTIONS, ADDRESSES, strict=True)][::2]
        assert dataset.rejected["rejected"].to_pylist() == ["its image was not downloaded"]


def test_the_tsv_layout_without_images_and_with_doubtful_numbers(tmp_path):
    assert synth.open(conceptual(tmp_path / "text", [])).table["text"].to_pylist() == CAPTIONS
    with pytest.raises(SynthError, match="either of two rows"):
        synth.open(conceptual(tmp_path / "doubt", ["1.jpg", "2.jpg"]))


@pytest.mark.parametrize("credit", ["barn.jpg\thttps://example.org/barn.jpg", "Ann\thttps://example.org/ann"])
def test_a_list_of_credits_is_not_that_layout(tmp_path, credit):
    write(tmp_path / "farm" / "barn.jpg", picture())
    write(tmp_path / "credits.tsv", credit)
    assert synth.open(tmp_path).table["label"].to_pylist() == ["farm"]


def test_each_split_has_its_own_numbers(tmp_path):
    conceptual(tmp_path, ["training/0.jpg"])
    conceptual(tmp_path, [None, "validation/0.jpg"], "Validation_GCC-1.1.0-Validation.tsv")
    rows = synth.open(tmp_path).table.to_pylist()
    assert [(row["file"], row["split"]) for row in rows] == [
        ("training/0.jpg", "train"),
        ("validation/0.jpg", "validation"),
    ]


def test_the_captions_recipe(tmp_path):
    sizes = [(401, 401)] * 6 + [(400, 500), (401, 803)]
    captions = [f"a {['cat', 'dog'][i % 2]} sits in Ely {'abcdefgh'[i]}" for i in range(8)]
    for i, size in enumerate(sizes):
        write(tmp_path / "cc" / f"{i}.jpg", picture(i, *size))
    write(tmp_path / "cc" / "train.tsv", "".join(f"{c}\thttp://x/{i}?\n" for i, c in enumerate(captions)))
    clip = tiny_models.clip(tmp_path / "clip")
    images = [sample.decode() for sample in synth.open(tmp_path / "cc")][:6]
    scores = ImageText(Pretrained.find(clip), "cpu").scores(images, captions[:6])
    recipe = yaml.safe_load((files("synth.configs") / "captions.yaml").read_text())
    limit = float(np.sort(scores)[:2].mean())
    recipe["stages"][1] |= {
        "image_text_model": clip,
        "min_agreement": limit,
        "name_model": str(tagger(tmp_path / "ner")),
    }
    recipe["stages"][2]["embedder"] = clip
    kept = synth.run(write(tmp_path / "my.yaml", recipe), source=tmp_path / "cc", out=tmp_path / "out")
    reports = synth.info(kept)["reports"]
    assert [step["removed"] for step in reports["filter"]["funnel"]] == [0, 1, 1, 0, 0, 0, 0, 0, 1, 0]
    assert kept.table["agreement"].to_pylist() == pytest.approx(scores[scores > limit], abs=0.02)
    assert all("in place" in text for text in kept.table["text"].to_pylist())
    assert reports["reweight"]["by"] == ["embedding", "words"]
    assert reports["audit"]["rows"] == {"before": 8, "after": 5}
