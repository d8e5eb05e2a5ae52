import cv2
import numpy as np
import pytest
from pictures import picture, write
from samples import tone, write_audio

import synth
from synth.curate.duplicates.copy_rule import COPY, LEAK, UNCHANGED, CopyRule
from synth.search.pairs import Pairs


def originals(result, real, column="file"):
    """Each dropped row's name to that of the real row that it copies."""
    real = synth.open(real)
    return {row[column]: real[row["duplicate_of"]][column] for row in result.rejected.to_pylist()}


def test_redrawn_mirrored_and_cut_copies_are_dropped(tmp_path):
    for seed in range(6):
        write(tmp_path / f"real/{'test' if seed == 2 else 'train'}/x/{seed}.png", picture(seed, 48, 72))
    noise = np.random.default_rng(0).integers(-8, 9, (48, 72, 3))
    made = {
        "redrawn": (cv2.blur(picture(0, 48, 72), (3, 3)) + noise).astype(np.uint8),
        "mirrored_middle": picture(1, 48, 72)[:, 12:60][:, ::-1].copy(),
        "leaked": picture(2, 48, 72),
        "new": picture(9, 48, 48),
    }
    for name, pixels in made.items():
        write(tmp_path / f"made/x/{name}.png", pixels)
    result = synth.regurgitation(
        tmp_path / "made", real=tmp_path / "real", method="hash", out=tmp_path / "out"
    )
    assert originals(result, tmp_path / "real") == {
        "x/leaked.png": "test/x/2.png",
        "x/mirrored_middle.png": "train/x/1.png",
        "x/redrawn.png": "train/x/0.png",
    }
    data = synth.info(result)["reports"]["regurgitation"]
    assert (data["rate"], data["reasons"]) == (0.75, {LEAK: 1, COPY: 2})
    assert result[0]["nearest_real"]
    assert result[0]["nearest_similarity"] < 0.9
    assert (tmp_path / "out" / "report.html").read_text().count('<div class="pair">') == 4


def test_a_set_of_nothing_but_copies_is_reported(tmp_path):
    real, made = (
        write(tmp_path / f"{name}.csv", "text\n" + "".join(f"{name} {n}\n" for n in range(40)))
        for name in "ab"
    )
    vectors = np.random.default_rng(0).normal(size=(40, 16))
    result = synth.regurgitation(made, real=real, embeddings=[vectors, vectors], out=tmp_path / "out")
    assert synth.info(result)["reports"]["regurgitation"]["rate"] == 1


def test_texts_by_words_or_by_ready_embeddings(tmp_path):
    real = write(tmp_path / "real.csv", "text\nthe cat sat down\nit rains in the hills\n")
    made = write(tmp_path / "made.csv", "text\nThe cat sat down.\nit rains in the town\nunrelated\n")
    by_words = synth.regurgitation(made, real=real, out=tmp_path / "words")
    assert originals(by_words, real, "text") == {"The cat sat down.": "the cat sat down"}
    assert by_words.table["nearest_similarity"].to_pylist() == [pytest.approx(3 / 7), None]
    vectors = [np.array([[1, 1], [0.1, 2], [-1, 0]]), np.eye(2)]
    by_cosine = synth.regurgitation(made, real=real, embeddings=vectors, out=tmp_path / "cosine")
    assert originals(by_cosine, real, "text") == {"it rains in the town": "it rains in the hills"}
    assert (
        len(synth.regurgitation(write(tmp_path / "new.csv", "text\nnew\n"), real=real, out=tmp_path / "no"))
        == 1
    )


def test_a_mix_is_its_own_training_set_but_only_its_real_rows(tmp_path):
    real = write(tmp_path / "real.csv", "text\nthe cat sat down\n")
    made = write(tmp_path / "made.csv", "text\nThe cat sat down.\nsomething new\n")
    result = synth.regurgitation(
        synth.mix(real=real, synthetic=made, out=tmp_path / "mix"), out=tmp_path / "out"
    )
    assert result.table["text"].to_pylist() == ["the cat sat down", "something new"]


def test_clips(recordings, tmp_path):
    write_audio(tmp_path / "made/yes/copy.wav", tone(413) / 3)
    write_audio(tmp_path / "made/yes/new.wav", tone(470))
    result = synth.regurgitation(tmp_path / "made", real=recordings, out=tmp_path / "out")
    assert originals(result, recordings) == {"yes/copy.wav": "yes/speaker1_nohash_0.wav"}
    with pytest.raises(synth.SynthError, match="give its training data with `real`"):
        synth.regurgitation(recordings, out=tmp_path / "none")


@pytest.mark.parametrize(
    ("parent", "other", "held_out", "reasons"),
    [
        ((0.96, 0.5), (0.3, 0), False, []),
        ((0.99, 0.95), (0.3, 0), False, [UNCHANGED]),
        ((0.96, 0.5), (0.96, 0.5), False, []),  # the parent has a twin
        ((0.7, 0), (0.96, 0.5), False, [COPY]),
        ((0.96, 0.5), (0.96, 0.5), True, [LEAK]),
    ],
)
def test_a_variation_may_resemble_its_parent(parent, other, held_out, reasons):
    pairs, own = Pairs(np.zeros(2, int), np.arange(2), np.zeros(2)), np.array([True, False])
    assert CopyRule()(pairs, np.array([parent, other]), own, ~own & held_out)[1] == reasons
