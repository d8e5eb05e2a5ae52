import json
import shutil

import cv2
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import encoded, write
from samples import RATE, write_audio

import synth
from synth.curate.duplicates.fingerprints import MediaComparer
from synth.curate.duplicates.matching import Matcher

WORDS = [f"word{number}" for number in range(100)]


def photo(seed, side=96):
    random = np.random.default_rng(seed)
    layers = (cv2.resize(random.uniform(0, top, (n, n, 3)), (side, side)) for n, top in ((3, 160), (12, 90)))
    return sum(layers).astype(np.uint8)


def shrunk(pixels):
    return cv2.resize(pixels, (60, 60), interpolation=cv2.INTER_AREA)


def folder(path, files):
    for name, content in files.items():
        write(path / name, content)
    return path


def table(path, **columns):
    pq.write_table(pa.table(columns), path.with_suffix(".parquet"))
    return path.with_suffix(".parquet")


def dropped(result, column="file"):
    """Each dropped row's name to its match's."""
    names = {row["id"]: row.get(column) for member in result.lineage for row in member.all_rows.to_pylist()}
    return {row.get(column): names[row["duplicate_of"]] for row in result.rejected.to_pylist()}


def report(result):
    return result.record.reports["dedup"]["data"]


def test_copies_of_a_photo_go_and_the_best_stays(tmp_path, cli):
    files = {f"x/other{seed}.png": photo(seed) for seed in range(1, 6)} | {"x/whole.png": photo(0)}
    copies = {
        "x/a_small.png": shrunk(photo(0)),
        "x/b_rough.jpg": encoded(photo(0), "JPEG", quality=50),
        "x/c_cropped.png": photo(0)[7:, 2:-6],
        "x/z_same.png": photo(0),
    }
    source = folder(tmp_path / "photos", files | copies)
    status, printed, _ = cli("dedup", source, "--method", "hash", "--out", tmp_path / "out", "--json")
    result = synth.open(tmp_path / "out")
    assert (status, dropped(result)) == (0, dict.fromkeys(copies, "x/whole.png"))
    assert min(result.rejected["similarity"].to_pylist()) >= 0.8
    assert json.loads(printed)["reports"]["dedup"]["reasons"]["exact"] == 1
    assert (tmp_path / "out" / "report.html").read_text().count('<div class="pair">') >= 4
    assert dropped(synth.dedup(source, method="exact", out=tmp_path / "exact")).keys() == {"x/z_same.png"}


def test_a_second_run_decodes_new_rows_and_their_matches_and_equals_a_fresh_one(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    files = {f"x/{seed}.png": photo(seed) for seed in range(30)} | {"x/small.png": shrunk(photo(0))}
    synth.dedup(folder(tmp_path / "photos", files), method="hash", out=tmp_path / "first")
    source, decoded = folder(tmp_path / "photos", {"x/new.png": shrunk(photo(1))}), set()
    decode = MediaComparer._decoded
    monkeypatch.setattr(MediaComparer, "_decoded", lambda self, n: decoded.add(n) or decode(self, n))
    second = synth.dedup(source, method="hash", out=tmp_path / "second")
    assert 2 <= len(decoded) <= 9 and dropped(second) == {"x/small.png": "x/0.png", "x/new.png": "x/1.png"}
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "empty"))
    fresh = synth.dedup(source, method="hash", out=tmp_path / "fresh")
    assert fresh.fingerprint == second.fingerprint and report(fresh) == report(second)


def test_pictures_that_only_look_alike_stay(tmp_path):
    burst, plain = photo(0), np.full((96, 96, 3), 255, np.uint8)
    burst[40:56, 40:56] = photo(0)[44:60, 46:62]
    files = {"first.png": photo(0), "burst.png": burst, "mirrored.png": photo(0)[:, ::-1].copy()}
    files |= {f"blank{level}.png": np.full((96, 96, 3), level, np.uint8) for level in (0, 128, 140, 255)}
    for place in (40, 46):
        files[f"dot{place}.png"] = cv2.circle(plain.copy(), (place, place), 20, (200, 0, 0), -1)
    for total in (13, 18):
        files[f"form{total}.png"] = cv2.putText(plain.copy(), f"due {total}", (4, 50), 0, 0.6, (0, 0, 0))
    source = folder(tmp_path / "photos" / "x", files | {"small_blank.png": plain[:40, :40]}).parent
    result = synth.dedup(source, method="hash", out=tmp_path / "out")
    assert dropped(result) == {"x/small_blank.png": "x/blank255.png"}


def test_an_embedder_only_proposes_images(tmp_path):
    import tiny_models

    files = {"x/a.png": photo(0), "x/b.png": shrunk(photo(0)), "x/c.png": photo(1), "x/d.png": photo(2)}
    embedder = tiny_models.clip(tmp_path / "model")
    result = synth.dedup(folder(tmp_path / "photos", files), embedder=embedder, out=tmp_path / "out")
    assert dropped(result) == {"x/b.png": "x/a.png"}
    assert [model.name for model in result.record.models] == [str(embedder)]


def test_a_recording_matches_its_copies_but_not_other_takes(recordings, tmp_path):
    random = np.random.default_rng(0)
    take, hum = (np.convolve(random.normal(0, 0.03, RATE), np.ones(4), "same") for _ in range(2))
    write_audio(recordings / "yes/take.wav", np.pad(take, (999, 2000)))
    write_audio(recordings / "yes/quiet.ogg", take / 2)
    write_audio(recordings / "yes/hum.wav", hum)
    write_audio(recordings / "yes/word_over_hum.wav", hum + np.r_[np.zeros(RATE - 2000), take[:2000]])
    write_audio(recordings / "yes/silent.wav", np.zeros(RATE))
    assert dropped(synth.dedup(recordings, out=tmp_path / "out")) == {"yes/quiet.ogg": "yes/take.wav"}


def test_texts_match_by_their_words(tmp_path):
    long, edited = " ".join(WORDS), " ".join([*WORDS[:50], "new", *WORDS[51:]])
    distinct = ["A dog runs on the sand.", "A dog never runs on the sand.", "x < 5", "x > 5", "-5", "5"]
    distinct += ["3.5", "3 5", ":)", ":(", "...", "?", "我喜欢猫", "我喜欢狗", long]
    copies = {"a dog  runs on the SAND": distinct[0], edited: long, "我喜欢猫。": "我喜欢猫"}
    result = synth.dedup(table(tmp_path / "texts", text=[*distinct, *copies]), out=tmp_path / "out")
    assert dropped(result, "text") == copies
    assert sorted(result.rejected["similarity"].to_pylist()) == pytest.approx([97 / 103, 1, 1])
    assert report(result)["search"]["recall"] == 1


def turned(degrees):
    return np.c_[np.cos(np.radians(degrees)), np.sin(np.radians(degrees))]


def test_texts_with_one_python_hash_are_not_copies(tmp_path):
    source = table(tmp_path / "texts", text=["up", "灵"])
    assert len(synth.dedup(source, method="minhash", out=tmp_path / "out")) == 2


def test_a_chain_does_not_merge_its_ends_and_thresholds_reuse_the_search(tmp_path, monkeypatch):
    source, options = table(tmp_path / "rows", text=[*"abcd"]), {"embeddings": [turned([0, 15, 30, 90])]}
    assert dropped(synth.dedup(source, out=tmp_path / "usual", **options), "text") == {"b": "a"}
    monkeypatch.delattr(Matcher, "find")
    assert len(synth.dedup(source, threshold=0.99, out=tmp_path / "strict", **options)) == 4
    assert len(synth.dedup(source, threshold=0.91, out=tmp_path / "loose", **options)) == 3


def test_a_crowd_larger_than_the_search_keeps_comes_down_to_one(tmp_path):
    vectors = 1 + np.random.default_rng(0).normal(0, 0.02, (400, 16))
    source = table(tmp_path / "rows", text=[*map(str, range(400))], vector=vectors.tolist())
    assert synth.dedup(source, embedder="column:vector", out=tmp_path / "out").table["text"].to_pylist() == [
        "0"
    ]


@pytest.mark.parametrize(("conflicts", "kept"), [("keep", "ab"), ("best", "a"), ("drop", "")])
def test_conflicting_labels_are_reported(tmp_path, conflicts, kept):
    source = table(tmp_path / "rows", text=["x", "X.", "X.", "x", "y"], label=["a", "b", "b", None, "c"])
    result = synth.dedup(source, conflicts=conflicts, out=tmp_path / "out")
    assert result.table["label"].to_pylist() == [*kept, "c"]
    rows = result.all_rows.to_pylist()
    assert (rows[0]["conflicts_with"], rows[1]["conflicts_with"]) == (rows[1]["id"], rows[0]["id"])
    assert report(result)["conflicts"] >= 1


def test_one_image_keeps_its_several_captions(tmp_path):
    listed = "file_name,text\na.png,a cat\nb.png,a pet\nc.png,a cat\n"
    source = folder(tmp_path / "photos", dict.fromkeys(["a.png", "b.png", "c.png"], photo(0)))
    write(source / "metadata.csv", listed)
    assert dropped(synth.dedup(source, method="exact", out=tmp_path / "out")) == {"c.png": "a.png"}


def test_held_out_rows_outrank_training_rows_whatever_their_labels(tmp_path):
    files = {"train/a/large.png": photo(0), "test/b/small.png": shrunk(photo(0)), "train/a/x.png": photo(1)}
    source = synth.open(folder(tmp_path / "photos", files))
    children = synth.generate("flip", source, p=1, out=tmp_path / "children")
    mixed = synth.mix(real=source, synthetic=children, out=tmp_path / "mixed")
    result = synth.dedup(mixed, method="hash", out=tmp_path / "out")
    assert [(row["origin"], row["rejected"][:14]) for row in result.rejected.to_pylist()] == [
        ("real", "copy of a held"),
        ("augmented", "descends from "),
    ]
    assert set(dropped(result).values()) == {"test/b/small.png"}
    alone = synth.dedup(children, against=source, method="hash", out=tmp_path / "alone")
    assert (len(alone), [*dropped(alone).values()]) == (1, ["test/b/small.png"])


def test_against_takes_training_rows_and_spares_held_out_ones(tmp_path):
    source = table(tmp_path / "rows", text=["a", "b", "c", "C."], split=["train", "test", "train", "train"])
    against = table(tmp_path / "benchmark", text=["A!", "B!", "z", "Z."])
    result = synth.dedup(source, against=against, out=tmp_path / "both")
    assert dropped(result, "text") == {"a": "A!", "C.": "c"}
    only = synth.dedup(source, against=against, within=False, out=tmp_path / "only")
    assert dropped(only, "text") == {"a": "A!"}


def test_children_are_not_copies_of_their_parent_and_follow_the_copy_that_stays(tmp_path):
    source = synth.open(folder(tmp_path / "photos", {"x/a.png": photo(0), "x/b.png": shrunk(photo(0))}))
    same = synth.generate("flip", source, p=0, out=tmp_path / "same")
    mirrored = synth.generate("flip", source, p=1, out=tmp_path / "mirrored")
    mixed = synth.mix(real=source, synthetic=[same, mirrored], out=tmp_path / "mixed")
    result = synth.dedup(mixed, method="hash", out=tmp_path / "out")
    assert [row["parents"] for row in result] == [[], [source[0]["id"]], [source[0]["id"]]]
    assert set(result.all_rows["group"].to_pylist()[2:]) == {source[0]["group"]}


def test_a_users_own_similarity_column_survives(tmp_path):
    for name, values in (("similarity", [0.25, 0.5]), ("source_similarity", ["low", "high"])):
        result = synth.dedup(table(tmp_path / name, text=["a", "a"], similarity=values), out=tmp_path / name)
        assert (result[0][name], result.rejected["similarity"][0].as_py()) == (values[0], 1)


def test_the_ready_recipe(tmp_path):
    source = table(tmp_path / "texts", text=[*WORDS[:10], "Word1!"])
    result = synth.run("dedup", source=source, out=tmp_path / "out")
    shutil.rmtree(tmp_path / "out" / "stages")
    assert (synth.info(result)["splits"], report(result)["dropped"]) == ({"test": 2, "train": 8}, 1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"within": False}, "`within=False` .* Give `against`"),
        ({"must_agree": "lable"}, "Did you mean 'label'"),
        ({"method": "minhash"}, "have no text"),
        ({"embeddings": [np.ones((3, 2))]}, "one array for each dataset"),
    ],
)
def test_mistakes_are_named(recordings, tmp_path, options, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.dedup(recordings, out=tmp_path / "out", **options)
