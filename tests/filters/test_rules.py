import json

import cv2
import numpy as np
import pyarrow as pa
import pytest
import torch
import transformers
from measure.made_up import write_rows
from pictures import picture, write
from samples import tone, write_audio

import synth
from synth import SynthError
from synth.curate.filters import text_rules
from synth.measure.words import Words


def reasons(dataset, column="file"):
    return {row[column]: row["rejected"] for row in dataset.rejected.to_pylist()}


def texts(folder, *lines, **columns):
    return write_rows(folder, [{"text": line} | columns for line in lines])


@pytest.fixture
def photos(tmp_path):
    sharp = np.random.default_rng(0).integers(256, size=(120, 160, 3), dtype=np.uint8)
    files = {
        "sharp.jpg": sharp,
        "dim.png": sharp // 8,
        "small.png": sharp[:20, :24],
        "narrow.png": sharp[:40],
        "blurred.jpg": cv2.GaussianBlur(cv2.resize(sharp[:4, :5], (640, 480)), (0, 0), 20),
        "blank.png": np.full((64, 64, 3), 250, np.uint8),
        "dot.png": sharp[:1, :1],
    }
    for name, pixels in files.items():
        write(tmp_path / "photos" / name, pixels)
    return tmp_path / "photos"


def test_by_default_only_broken_images_go(photos, tmp_path):
    kept = synth.filter(photos, out=tmp_path / "kept")
    assert reasons(kept) == {
        "blank.png": "flat image",
        "dot.png": "flat image",
        "blurred.jpg": "blurred image",
    }
    blur = dict(zip(*(kept.all_rows[name].to_pylist() for name in ("file", "blur")), strict=True))
    assert blur["dim.png"] == pytest.approx(blur["sharp.jpg"], abs=0.02)


def test_each_step_sees_what_the_last_one_left(photos, tmp_path, cli):
    flags = ["--formats", "PNG", "--min-side", 32, "--max-side", 999, "--max-aspect", 2, "--json"]
    status, out, _ = cli("filter", photos, "--out", tmp_path / "kept", *flags)
    funnel = json.loads(out)["reports"]["filter"]["funnel"]
    assert (status, [(step["rows"], step["removed"]) for step in funnel]) == (
        0,
        [(7, 2), (5, 2), (3, 0), (3, 1)],
    )
    narrow = synth.open(tmp_path / "kept").rejected.filter(pa.compute.field("file") == "narrow.png")
    assert narrow.select(["rejected", "aspect"]).to_pylist() == [
        {"rejected": "image too narrow", "aspect": 4}
    ]


def test_sounds(tmp_path):
    waves = {
        "good": tone(300),
        "pause": np.r_[tone(300, 0.2), np.zeros(9000)],
        "silent": np.full(8000, 0.2),
        "clipped": np.clip(tone(300) * 8, -1, 1),
        "clipped-then-quieter": np.clip(tone(300) * 8, -1, 1) / 2,
        "short": tone(300, 0.005),
    }
    for name, wave in waves.items():
        write_audio(tmp_path / "sounds" / f"{name}.wav", wave)
    kept = synth.filter(tmp_path / "sounds", preset="basic", min_duration=0.1, out=tmp_path / "kept")
    assert reasons(kept) == {
        "silent.wav": "silent clip",
        "clipped.wav": "clipped audio",
        "clipped-then-quieter.wav": "clipped audio",
        "short.wav": "clip too short",
    }


def test_captions(tmp_path):
    bad = {
        "Nice": "too few words",
        "A red barn - Stock Photo": "boilerplate",
        "see IMG_2041.JPG for more": "boilerplate",
        "a day at the beach #summer": "hashtags",
        "what the FUCK is this": "profanity",
        "shoes cheap shoes cheap shoes buy cheap shoes": "repetitive text",
        "a man with a Water-Pistol": "blocked word",
        "le café est fermé": "blocked word",
    }
    good = [
        "a man in a hat and a woman in a dress",
        "player #23 cooks shiitake in Scunthorpe",
        "a blue tit beside two gay men",
        "water beside a pistol of cafés",
    ]
    blocklist = write(tmp_path / "blocked.txt", "\ufeffCAFÉ\r\n\r\n")
    options = {
        "preset": "captions",
        "generalise": False,
        "blocked_words": "water pistol",
        "blocklist": blocklist,
    }
    kept = synth.filter(texts(tmp_path / "texts", *bad, *good), out=tmp_path / "kept", **options)
    assert reasons(kept, "text") == bad
    write(blocklist, "barn")
    assert synth.update(kept).record.version == 2


def test_repetition_finds_loops_and_spares_long_prose():
    sentence = " ".join(f"w{i}" for i in range(12))
    prose = " ".join(f"w{i}" for i in np.random.default_rng(0).integers(200, size=2000))
    found = text_rules.repetition(
        Words.of(pa.array(["go Go go!", f"{sentence} " * 5, prose, "", None, "go"]))
    )
    assert found == pytest.approx([2 / 3, 46 / 60, 0.04, 0, 0, 0], abs=0.015)


def test_perplexity_is_the_models_own_whatever_the_batch(tmp_path):
    torch.manual_seed(0)
    vocabulary = {token: number for number, token in enumerate(["<|endoftext|>", "Ġ", *"abc"])}
    tokenizer = transformers.GPT2Tokenizer(vocab=vocabulary, merges=[])
    config = transformers.GPT2Config(
        vocab_size=5, n_embd=8, n_layer=1, n_head=1, n_positions=16, initializer_range=1.0
    )
    network = transformers.GPT2LMHeadModel(config).eval()
    for part in (tokenizer, network):
        part.save_pretrained(tmp_path / "model")
    lines = ["a", "ab ca", "cc cb abc", "abc " * 9 + "a"]
    tokens = [torch.tensor([[0, *tokenizer(line)["input_ids"][:15]]]) for line in lines]
    expected = [network(ids, labels=ids).loss.exp().item() for ids in tokens]
    options = {"language_model": tmp_path / "model", "max_perplexity": np.median(expected)}
    kept = synth.filter(texts(tmp_path / "texts", *lines), out=tmp_path / "kept", **options)
    assert kept.all_rows["perplexity"].to_pylist() == pytest.approx(expected, rel=1e-4)
    assert len(kept) == 2
    assert [model.name for model in kept.record.models] == [str(tmp_path / "model")]


def test_held_out_rows_pass_unless_asked(tmp_path):
    rows = [{"text": "one two"}, {"text": "one", "label": "x"}, {"text": "two", "split": "test"}]
    source = write_rows(tmp_path / "rows", rows)
    kept = synth.filter(source, min_words=2, out=tmp_path / "a")
    assert kept.table["text"].to_pylist() == ["one two", "two"]
    assert "The filter dropped every row with these labels: x." in kept.notes
    assert len(synth.filter(source, min_words=2, all_splits=True, out=tmp_path / "b")) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_silence": 0.5}, "`max_silence` is a rule for audio"),
        ({"min_side": 5000}, "every row, 1 of 1 at this step: image too small"),
        ({"formats": "jpge"}, "Did you mean"),
        ({"wanted": "a cat"}, "needs `unwanted`"),
        ({"generalise": True}, "no captions"),
    ],
)
def test_mistakes_are_named(tmp_path, options, message):
    write(tmp_path / "photos" / "a.png", picture())
    with pytest.raises(SynthError, match=message):
        synth.filter(tmp_path / "photos", out=tmp_path / "kept", **options)


def test_batches_do_not_change_the_result(tmp_path, monkeypatch):
    lines = [
        "a dog in Paris in 1999",
        "go go go go go",
        "one",
        "spam is for sale",
        "Paris in 2001",
        "a cat sits",
    ]
    source = texts(tmp_path / "texts", *(f"{line}{'.' * count}" for count in range(3) for line in lines))
    options = {
        "min_words": 3,
        "max_words": 9,
        "max_repetition": 0.5,
        "blocked_words": "spam",
        "hashtags": True,
    }
    options |= {"terms": write(tmp_path / "terms.csv", "name,term\nParis,town\n"), "name_model": "none"}
    whole = synth.filter(source, out=tmp_path / "whole", **options)
    monkeypatch.setattr("synth.curate.filters.funnel.LARGE_BATCH_ROWS", 2)
    monkeypatch.setattr("synth.data.rows.BATCH_ROWS", 5)
    with monkeypatch.context() as streaming:
        streaming.delattr("synth.data.dataset.Dataset.table")
        batched = synth.filter(source, out=tmp_path / "batched", **options)
    assert batched.all_rows.equals(whole.all_rows)
    assert whole.table["text"].to_pylist()[:2] == ["a dog in town", "a cat sits"]
    assert len({*reasons(whole, "text").values()}) == 4
