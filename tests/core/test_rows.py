"""A lazy table gives what the same table gives in memory, however it is cut into parts and shards."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pictures import write
from samples import content

import synth
from synth.data import manifest, shards, spill
from synth.data import rows as lazy
from synth.data.columns import concatenate, reject, with_columns
from synth.data.digest import digest
from synth.data.keys import IdIndex, KeySet
from synth.data.rows import Rows


def table(count, start=0, **more):
    numbers = range(start, start + count)
    columns = {"id": pa.array([digest(i) for i in numbers], pa.string()), "n": pa.array(numbers, pa.int64())}
    return pa.table(columns | {name: pa.array([value] * count, pa.string()) for name, value in more.items()})


@given(st.integers(0, 9), st.integers(0, 9), st.integers(0, 99))
def test_a_lazy_table_is_the_table(first, second, seed):
    random, pieces = np.random.default_rng(seed), [table(first, label="a"), table(second, first, text="b")]
    rows, expected = Rows.stack(pieces), concatenate(pieces)
    keep = random.random(len(rows)) < 0.7
    rows, expected = rows.subset(keep), expected.filter(keep)
    for reason in ("one", "two"):
        which = random.random(len(rows)) < 0.4
        rows, expected = rows.reject(which, reason), reject(expected, which, reason)
    rows = rows.with_columns({"split": pa.scalar("test")})
    rows = rows.map(lambda batch: pa.table({"n": pc.negate(batch["n"])}), "n")
    expected = with_columns(expected, {"split": ["test"] * len(expected), "n": pc.negate(expected["n"])})
    assert rows.load().equals(expected)
    assert pa.concat_tables(rows.batches(size=2)).equals(expected)
    positions = random.integers(0, len(rows), 12) if len(rows) else np.zeros(0, int)
    assert rows.take(positions, ["text", "absent", "id"]).equals(
        expected.take(positions).select(["text", "id"])
    )
    assert rows.find([*expected["id"].take(positions).to_pylist(), "other"]).tolist() == [*positions, -1]


def test_ids_that_share_their_first_64_bits_are_told_apart():
    ids = [f"{'a' * 16}000{last}" for last in "3120"]
    assert IdIndex([pa.array(ids[:3])]).find(pa.array(ids[::-1])).tolist() == [-1, 2, 1, 0]
    assert KeySet([np.array([7, 3, 7], np.uint64)]).contains(np.array([9, 7, 1], np.uint64)).tolist() == [
        0,
        1,
        0,
    ]


@pytest.fixture
def notes(tmp_path):
    lines = [f"note number {i} of many,{'abc'[i % 3]},p{i // 7}" for i in range(700)]
    return write(tmp_path / "notes.csv", "\n".join(["text,label,patient", *lines]))


def test_results_do_not_depend_on_batches_shards_or_parts(notes, tmp_path, monkeypatch):
    def job(out):
        everything = synth.generate("edits", notes, out=out / "everything")
        split = synth.split(synth.mix(real=notes, synthetic=everything, out=out / "both"), out=out / "split")
        views = synth.generate("edits", split, per_class=150, seed=1, out=out / "views")
        mixed = synth.mix(real=split, synthetic=views, fraction=0.5, by_class=True, out=out / "mix")
        synth.export(mixed, out=out / "export")
        synth.export(mixed, format="webdataset", shard_mb=0.1, out=out / "shards")
        loader = synth.loader(mixed, 50, shuffle_buffer=300, workers=1, sampler="constant", columns="group")
        batches = [(batch["text"], batch["group"], batch["index"].tolist()) for batch in loader]
        return (
            mixed,
            batches,
            (out / "shards/index/train.jsonl").read_text(),
            (out / "export/train/data.jsonl").read_text(),
        )

    whole, *outputs = job(tmp_path / "whole")
    for module in (lazy, shards):
        monkeypatch.setattr(module, "BATCH_ROWS", 97)
    monkeypatch.setattr(shards, "CACHE_BYTES", 10_000)
    monkeypatch.setattr(shards, "WHOLE_SHARD_BYTES", 0)
    monkeypatch.setattr(spill, "MOST_BYTES_HELD", 0)
    monkeypatch.setattr(spill, "BLOCKS_AT_ONCE", 3)
    monkeypatch.setattr(manifest, "PART_ROWS", 300)
    pieces, *again = job(tmp_path / "pieces")
    assert len(pieces.record.parts) > 4 and pieces.all_rows.equals(whole.all_rows) and again == outputs
    assert content(synth.open(pieces.path)) == content(whole) and synth.verify(pieces).ok


def test_the_main_stages_hold_no_table_whole(notes, tmp_path, monkeypatch):
    monkeypatch.delattr(Rows, "load")
    split = synth.split(notes, out=tmp_path / "split")
    views = synth.generate("edits", split, out=tmp_path / "views")
    mixed = synth.balance(synth.mix(real=split, synthetic=views, out=tmp_path / "mix"), out=tmp_path / "even")
    assert synth.info(mixed)["rows"] == len(mixed) > 1200 and synth.verify(mixed).ok
    monkeypatch.setattr(spill, "MOST_BYTES_HELD", 0)
    assert sum(
        len(batch["id"]) for batch in synth.loader(mixed, split="all", shuffle=True, workers=0)
    ) == len(mixed)
    for layout in ("folder", "parquet", "webdataset"):
        assert synth.export(mixed, format=layout, out=tmp_path / layout)["rows"] == len(mixed)
    assert synth.trace(mixed, mixed[-1]["id"])["parents"][0]["origin"] == "real"
