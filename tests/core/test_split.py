import re
import shutil
from collections import Counter

import pytest
from measure.made_up import points, tally, write_rows
from samples import tone, write_audio, write_recordings

import synth


def groups(dataset, split):
    return {row["group"] for row in dataset.table.to_pylist() if row["split"] == split}


def test_whole_groups_are_held_out_in_balance(tmp_path):
    source = write_recordings(tmp_path / "in", speakers=10)
    split = synth.split(source, test=0.3, validation=0.1, out=tmp_path / "out")
    counts = Counter((row["label"], row["split"]) for row in split.table.to_pylist())
    assert [counts[word, name] for word in ("yes", "no") for name in ("train", "validation", "test")] == [
        12,
        2,
        6,
    ] * 2
    assert sum(len(groups(split, name)) for name in ("train", "validation", "test")) == 10
    assert groups(synth.split(source, test=0.3, seed=1, out=tmp_path / "other"), "test") != groups(
        split, "test"
    )


def test_a_rare_class_is_on_both_sides(tmp_path):
    for i in range(42):
        write_audio(tmp_path / "in" / ("rare" if i < 2 else "common") / f"{i}.wav", tone(100 + i))
    rows = synth.split(tmp_path / "in", test=0.2, out=tmp_path / "out").table.to_pylist()
    assert Counter(row["label"] for row in rows if row["split"] == "test") == {"common": 8, "rare": 1}


@pytest.mark.parametrize("seed", range(4))
def test_copies_under_other_speakers_stay_together(recordings, tmp_path, seed):
    shutil.copy(recordings / "yes/speaker0_nohash_0.wav", recordings / "yes/speaker1_nohash_9.wav")
    held = groups(synth.split(recordings, test=0.5, seed=seed, out=tmp_path / "out"), "test")
    assert ("speaker0" in held) == ("speaker1" in held)


def test_holding_out_a_group_drops_its_descendants(recordings, tmp_path):
    children = synth.generate("audio", recordings, out=tmp_path / "children", effects=["Gain"])
    both = synth.mix(real=recordings, synthetic=children, out=tmp_path / "both")
    split = synth.split(both, test=0.4, out=tmp_path / "out")
    assert synth.info(split)["splits"] == {"test": 8, "train": 24}
    assert {row["origin"] for row in split.table.to_pylist() if row["split"] == "test"} == {"real"}
    assert not groups(split, "train") & groups(split, "test")
    assert split.rejected["rejected"].to_pylist() == ["descends from a held-out group"] * 8


def test_one_speaker_cannot_be_split(tmp_path):
    with pytest.raises(synth.SynthError, match="1 group"):
        synth.split(write_recordings(tmp_path / "in", speakers=1), out=tmp_path / "out")


def test_balance_drops_generated_rows_and_never_real_ones(recordings, tmp_path):
    children = synth.generate("audio", recordings, out=tmp_path / "children", effects=["Gain"])
    both = synth.mix(real=recordings, synthetic=children, out=tmp_path / "both")
    assert synth.info(synth.balance(both, per_class=13, out=tmp_path / "a"))["origins"] == {
        "augmented": 6,
        "real": 20,
    }
    assert synth.info(synth.balance(both, per_class=3, out=tmp_path / "b"))["origins"] == {"real": 20}


def test_unlabelled_rows_are_no_class_to_balance(tmp_path):
    rows = points("real", {"a": 2, "b": 2, None: 1}) + points("made", {"a": 3, "b": 5}, "synthetic")
    even = synth.balance(write_rows(tmp_path / "rows", rows), out=tmp_path / "even")
    assert tally(even, "label") == {"a": 5, "b": 5, None: 1}


def write_table(path, rows):
    path.write_text("\n".join(rows))
    return path


@pytest.mark.parametrize(
    ("each", "share", "held"), [(2, 0.05, 10), (3, 0.2, 60), (7, 0.2, 140), (10, 0.2, 200)]
)
def test_small_classes_take_turns_to_meet_the_share(tmp_path, each, share, held):
    lines = [f"text {label} {i},{label}" for label in range(100) for i in range(each)]
    split = synth.split(
        write_table(tmp_path / "a.csv", ["text,label", *lines]), test=share, out=tmp_path / "o"
    )
    counts = Counter(row["label"] for row in split.table.to_pylist() if row["split"] == "test")
    assert (counts.total(), max(counts.values()) - min(counts.values()) <= 1) == (held, True)


def test_split_says_its_sizes_and_its_groups(cli, recordings, tmp_path):
    printed = cli("split", recordings, "--test", 0.2, "--validation", 0.2, "--out", tmp_path / "out")[1]
    assert "Real rows: 12 train (60.0%), 4 validation (20.0%), 4 test (20.0%)." in printed
    assert re.search("Grouped by .*: 5 groups", printed)
    assert synth.info(tmp_path / "out")["splits"] == {"test": 4, "train": 12, "validation": 4}


def test_split_and_validate_say_when_every_file_was_its_own_group(cli, tmp_path):
    for i in range(8):
        write_audio(tmp_path / "in" / "ab"[i % 2] / f"{i}.wav", tone(100 + 50 * i))
    assert "Every file was its own group" in cli("split", tmp_path / "in", "--out", tmp_path / "out")[1]
    assert "Every file was its own group" in cli("validate", tmp_path / "out", "--steps", 1, "--seeds", 1)[1]


@pytest.mark.parametrize("column", ["Ward Name", "patient_id"])
def test_split_takes_a_group_column(cli, tmp_path, column):
    lines = [f"note {i},{'ab'[i % 2]},w{i // 8}" for i in range(40)]
    table = write_table(tmp_path / "notes.csv", [f"text,label,{column}", *lines])
    status, printed, _ = cli("split", table, "--group-column", column.lower(), "--out", tmp_path / "out")
    assert status == 0 and f"Grouped by the column {column.lower()}: 5 groups." in printed
    split = synth.open(tmp_path / "out")
    assert (len(groups(split, "train")), len(groups(split, "test") - groups(split, "train"))) == (4, 1)
    assert "Unknown group column" in cli("split", table, "--group-column", "bed", "--out", tmp_path / "no")[2]
