"""What a table states under unusual headings is used, and no guess makes an ordinary list fail."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pictures import picture, write
from samples import tone, write_audio

import synth
from synth import SynthError


def column(dataset, name):
    return dataset.table[name].to_pylist()


@pytest.mark.parametrize(
    "table",
    [
        'image_id,diagnosis,split,notes\na0,x,train,"arm, left"\na1,y,test,"leg, left"\n',
        'image_id,notes,diagnosis,split\na0,"arm\nleft",x,train\na1,leg,y,test\n',
        "image_id,diagnosis,split,notes\na0,x,train\na1,y,test,leg\n",
        "image_id,diagnosis,split\n\na0,x,train\na1,y,test\n",
        "image_id,diagnosis,split,\na0,x,train,\na1,y,test,\n",
        ",diagnosis,split\na0,x,train\na1,y,test\n",
    ],
)
def test_a_header_is_never_taken_for_a_title(table, tmp_path):
    for number in range(2):
        write(tmp_path / f"images/a{number}.png", picture(number))
    write(tmp_path / "labels.csv", table)
    dataset = synth.open(tmp_path)
    assert (column(dataset, "label"), column(dataset, "split")) == (["x", "y"], ["train", "test"])


@pytest.mark.parametrize(
    ("heading", "cells", "expected"),
    [
        *(
            (h, "train test", "train test")
            for h in ("train_test", "split_name", "Split Type", "type", "mode")
        ),
        *((h, "1 0", "train test") for h in ("is_training_img", "isTrain", "use_for_training")),
        *((h, "no yes", "train test") for h in ("in_test_set", "holdout")),
        ("subset", "train train unlabeled test test_hard", "train train train test test"),
        ("type", "train bus", "train train"),
        ("stage", "testing development design", "train train train"),
        ("test", "1 0", "train train"),
        ("original_split", "train test", "train train"),
    ],
)
def test_splits_under_other_headings(heading, cells, expected, tmp_path):
    rows = "".join(f"note {number},{cell}\n" for number, cell in enumerate(cells.split()))
    dataset = synth.open(write(tmp_path / "a.csv", f"text,{heading}\n{rows}"))
    assert column(dataset, "split") == expected.split()
    assert ("unlabeled" in cells) == any(
        "unlabeled names no split" in line for line in dataset.record.summary
    )


@pytest.mark.parametrize(
    "rows", ["a,bob,train b,bob,test", "a,bob, b,bob,", "a,al,train b,bo, c,al,test d,bo,test"]
)
def test_a_guessed_group_that_would_leave_nothing(rows, tmp_path):
    table = write(tmp_path / "a.csv", "\n".join(["text,user,split", *rows.split()]))
    dataset = synth.open(table)
    assert len({*column(dataset, "group")}) == len(rows.split())
    assert "not grouped by the column user" in dataset.record.summary[-1]
    if "test" in rows:
        with pytest.raises(SynthError, match="Every training row"):
            synth.ingest(table, group_column="user", out=tmp_path / "out")


CARD = """---
dataset_info:
- config_name: other
  features:
  - {name: topic, dtype: {class_label: {names: [x, y]}}}
- config_name: moods
  features:
  - {name: text, dtype: string}
  - {name: topic, dtype: {class_label: {names: {'0': neg, '1': pos}}}}
configs:
- config_name: moods
  data_files:
  - {split: train, path: data/*}
---
"""


@pytest.mark.parametrize("name", ["data/a.parquet", "data/a.csv"])
def test_class_names_in_a_dataset_card(name, tmp_path):
    write(tmp_path / "README.md", CARD)
    write(tmp_path / name, "text,topic\na,1\nb,0\n")
    if name.endswith("parquet"):
        pq.write_table(pa.table({"text": ["a", "b"], "topic": [1, 0]}), tmp_path / name)
    for source in (tmp_path, tmp_path / name):
        assert column(synth.open(source), "label") == ["pos", "neg"]


@pytest.fixture
def recordings(tmp_path):
    for number in range(4):
        rising = [tone(300 + 100 * number + 17 * step, 0.1) for step in range(30)]
        write_audio(tmp_path / f"wavs/{number}.wav", [sample for wave in rising for sample in wave])
    return tmp_path


def manifest(path, *clips):
    names = ("audio_filepath", "offset", "duration", "speaker")
    rows = (dict(zip(names, (f"wavs/{n}.wav", *rest), strict=False), label="a") for n, *rest in clips)
    return write(path, "\n".join(map(json.dumps, rows)))


@pytest.mark.parametrize(
    ("headings", "scale"),
    [("onset,offset", 1), ("Begin Time (s),End Time (s)", 1), ("start_ms,end_ms", 1000)],
)
def test_events_are_cut_from_their_recordings(headings, scale, recordings):
    events = [(0, 0.2, "dog"), (0, 0.5, "car"), (1, 1.3, "dog")]
    rows = "".join(f"wavs/0.wav,{start * scale},{end * scale},{label}\n" for start, end, label in events)
    dataset = synth.open(write(recordings / "a.csv", f"filename,{headings},event_label\n{rows}"))
    assert column(dataset, "duration") == pytest.approx([0.2, 0.5, 0.3])
    assert column(dataset, "label") == ["dog", "car", "dog"]


def test_a_held_out_clip_s_recording_is_no_noise(recordings):
    clips = manifest(recordings / "a.jsonl", *((n, offset, 0.2) for n in range(4) for offset in (0, 1)))
    split = synth.split(clips, test=0.5, out=recordings / "split")
    tested = {row["file"][5:10] for row in split if row["split"] == "test"}
    effects = [{"name": "BackgroundNoise", "p": 1}]
    views = synth.generate(
        "audio", split, views=6, effects=effects, noise=recordings / "wavs", out=recordings / "g"
    )
    used = {
        row["file"] for row in synth.open(recordings / "wavs") if row["id"] in str(views.table.to_pylist())
    }
    assert used
    assert used.isdisjoint(tested)


@pytest.mark.parametrize("speakers", [(["A"], []), (["A"], ["B"]), ([], [])])
def test_only_clips_that_overlap_a_held_out_one_leak(speakers, recordings):
    first, second = speakers
    manifest(recordings / "train.jsonl", (0, 0.1, 0.3, *first), (0, 0.6, 0.2, *first))
    manifest(recordings / "test.jsonl", (0, 0.3, 0.3, *second))
    rows = synth.open(recordings)
    kept = {row["file"]: row["split"] for row in rows if "#" in row["file"]}
    assert kept == {"wavs/0.wav#t=0.6": "train", "wavs/0.wav#t=0.3": "test"}


def test_two_speakers_of_one_recording_can_be_parted(recordings):
    clips = manifest(recordings / "a.jsonl", (0, 0, 1.5, "A"), (0, 1.5, 1.5, "B"))
    assert sorted(column(synth.split(clips, test=0.5, out=recordings / "out"), "split")) == ["test", "train"]
