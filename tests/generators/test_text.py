import numpy as np
import pytest
import tiny_models
from PIL import Image
from samples import content

import synth
from synth.generators.text.edits import WORD, with_words
from synth.generators.text.rewriter import changed_fact, is_negated
from synth.generators.text.seq2seq import BackTranslate

TEXTS = {
    "The film was not good, and the 2 actors didn't help.": "bad",
    "A man walks his dog in the park.": "good",
    "I would like to book a table for dinner": "good",
}
T5 = "google/flan-t5-small"
UNCHECKED = {"min_similarity": 0, "min_confidence": 0}


@pytest.fixture
def texts(tmp_path):
    path = tmp_path / "texts.tsv"
    path.write_text("text\tlabel\n" + "".join(f"{text}\t{label}\n" for text, label in TEXTS.items()))
    return path


def with_parents(made, texts):
    return [(child, synth.open(texts)[child["parents"][0]]) for child in made]


@pytest.mark.parametrize(("operation", "growth"), [("swap", 0), ("delete", -1), ("insert", 1)])
def test_word_edits(texts, tmp_path, operation, growth):
    made = synth.generate("edits", texts, views=10, operations=operation, out=tmp_path / "out")
    assert len(made) == 30
    for child, parent in with_parents(made, texts):
        new, old = WORD.findall(child["text"]), WORD.findall(parent["text"])
        assert (new != old, len(new) - len(old), set(new) <= set(old)) == (True, growth, True)
        assert {"not", "2", "didn't"} & set(old) <= set(new)
        assert (child["label"], child["origin"], child["media"]) == (parent["label"], "augmented", "text")
    assert synth.replay(made, made[4]["id"], out=tmp_path / "again.txt")["match"] == "identical"
    assert (tmp_path / "again.txt").read_text() == made[4]["text"]


def test_a_deleted_word_leaves_no_gap():
    assert with_words("One, two three.", ["One", "", "three"]) == "One, three."
    assert with_words("One, two three.", ["", "two", ""]) == ", two."


def test_substitution_changes_one_word_whatever_the_batch(texts, tmp_path):
    made, alone = (
        synth.generate("substitute", texts, views=3, batch_size=n, out=tmp_path / str(n)) for n in (9, 1)
    )
    assert content(alone) == content(made)
    for child, parent in with_parents(made, texts):
        pairs = zip(WORD.findall(child["text"]), WORD.findall(parent["text"]), strict=True)
        [(new, old)] = [(new, old) for new, old in pairs if new != old]
        assert (new.isalpha(), new[0].isupper(), child["depth"]) == (True, old[0].isupper(), 1)


@pytest.mark.parametrize(("name", "options"), [("paraphrase", {}), ("backtranslate", {"back_model": T5})])
def test_sequence_models_rewrite_and_replay_alone(texts, tmp_path, name, options):
    made = synth.generate(name, texts, views=2, model=T5, out=tmp_path / "out", **options, **UNCHECKED)
    assert len(made) >= 3
    assert not set(made.table["text"].to_pylist()) & set(TEXTS)
    assert all(is_negated(child["text"]) == (child["label"] == "bad") for child in made)
    assert synth.replay(made, made[-1]["id"], out=tmp_path / "again.txt")["match"] == "identical"


@pytest.fixture
def pets(tmp_path):
    texts = ["A dog rolls on his back in the grass", "A puppy barks at the postman", "Dogs fetch 2 sticks"]
    texts += ["A cat sleeps on the sofa", "A kitten purrs in my lap", "Cats chase mice"]
    lines = [f"{text},{'dog' if i < 3 else 'cat'}" for i, text in enumerate(texts)]
    (tmp_path / "pets.csv").write_text("\n".join(["text,label", *lines]))
    return tmp_path / "pets.csv"


def test_edits_keep_the_words_of_the_label(pets):
    made = synth.generate("edits", pets, views=8, operations="delete", where="text ilike '%dog%'")
    assert len(made) == 16 < len(made.all_rows) and all("dog" in row["text"].lower() for row in made)


@pytest.mark.parametrize(
    ("new", "options", "reason"),
    [
        ("A dog is rolling on its back in the grass", {}, None),
        ("A hundred flips on the back in the snares", {}, "its meaning is too far from its parent's"),
        ("A cat rolls on his back in the grass", {}, "its meaning is too far from its parent's"),
        ("A cat sleeps in the grass", {"min_similarity": 0}, "the probe disputes its label"),
    ],
)
def test_rewrites_are_checked_for_meaning_and_label(pets, monkeypatch, new, options, reason):
    monkeypatch.setattr(BackTranslate, "hops", lambda self: {})
    monkeypatch.setattr(
        BackTranslate,
        "rewrite",
        lambda self, batch, texts: [new if "rolls" in t else f"{t} too" for t in texts],
    )
    assert synth.generate("backtranslate", pets, **options).all_rows["rejected"][0].as_py() == reason


def test_a_changed_number_is_a_changed_meaning():
    assert changed_fact("Send 20 euros", "Please send 200 euros") == "a number was lost or added"
    assert changed_fact("Send 20 euros", "Please send 20 euros") is None


def test_a_paraphrase_prompt_takes_columns_and_no_unknown_slot(pets, tmp_path, monkeypatch):
    options, seen = {"model": tiny_models.t5(tmp_path / "t5"), "count": 1, **UNCHECKED}, []
    with pytest.raises(synth.SynthError, match="Unknown prompt slot 'lable'"):
        synth.generate("paraphrase", pets, prompt="{lable}: {text}", **options)

    def watched(network, inputs, *_):
        seen.append(inputs["input_ids"].tolist())
        return inputs["input_ids"][:, :0]

    monkeypatch.setattr("synth.generators.text.seq2seq.generate", watched)
    pets.write_text("text,label\nworda,wordb\n")
    with pytest.raises(synth.SynthError, match="Every sample"):
        synth.generate("paraphrase", pets, prompt="{label} {text}", **options)
    assert seen[0] == [[1, 7, 6, 2]]


def test_captions_keep_the_image_and_can_be_edited(tmp_path):
    (tmp_path / "photos").mkdir()
    Image.new("RGB", (30, 20), "red").save(tmp_path / "photos" / "a.jpg")
    options = {"model": tiny_models.captioner(tmp_path / "model"), "prompt": "worda wordb", "max_tokens": 6}
    made = synth.generate(
        "caption", tmp_path / "photos", views=3, temperature=1, out=tmp_path / "out", **options
    )
    assert len({s["text"] for s in made if s["text"].startswith("worda wordb word")}) >= 2
    assert synth.verify(made)["identical"] == 3
    edited = synth.generate("edits", made, out=tmp_path / "edited")
    assert {(s.data, s["width"], s["depth"]) for s in edited} == {
        ((tmp_path / "photos" / "a.jpg").read_bytes(), 30, 1)
    }


@pytest.mark.parametrize("kind", ["vits", "speecht5"])
def test_transformers_speech_models_are_an_engine(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(
        "synth.generators.speech.synthesis.screen", lambda wave, *_: (wave, None)
    )  # random weights hiss
    if kind == "vits":
        options = {"tts_models": tiny_models.vits(tmp_path / kind)}
    else:
        np.save(tmp_path / "speakers.npy", np.eye(4)[:3])
        model, vocoder = tiny_models.speecht5(tmp_path / kind)
        options = {"tts_models": model, "vocoder": vocoder, "speaker_embeddings": tmp_path / "speakers.npy"}
    made = synth.generate(
        "tts", words=["yes"], count=10, engines="transformers", check=False, out=tmp_path / "out", **options
    )
    assert set(made.table["voice"].to_pylist()) == {f"{kind}#{speaker}" for speaker in range(3)}
    assert len(set(made.table["sha256"].to_pylist())) == 10
    assert synth.verify(made, sample=3)["identical"] == 3


@synth.augmenter("text")
def without_first_word(text):
    return text.partition(" ")[2]


@pytest.mark.parametrize("generator", ["edits", without_first_word])
def test_a_rewrite_does_not_inherit_the_old_texts_tokens_and_tags(generator):
    row = {
        "text": "Ann walks her dog in Ely",
        "tokens": ["Ann", "walks"],
        "ner_tags": [1, 0],
        "topic": "pets",
    }
    made = synth.generate(generator, [row], views=1)
    assert {"tokens", "ner_tags", "topic"} & {*made.table.column_names} == {"topic"}
    assert "tokens and ner_tags" in " ".join(made.record.notes).replace(", ", " and ")
