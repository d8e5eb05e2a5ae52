"""A table is read in batches, and where they are cut changes nothing."""

import json
import tracemalloc

import pytest
from pictures import write

import synth
from synth import SynthError
from synth.commands.ingest import Ingest
from synth.data.digest import digest, digest_text, sha256
from synth.formats import cell_table, delimited, tables
from synth.formats.cell_table import rows_of
from synth.formats.tables import read_batches, read_table

REGULAR = "".join(f"row {number},00{number % 3}\n" for number in range(40))
LINES = "".join(json.dumps({"text": f"row {number}", "n": number}) + "\n" for number in range(40))


@pytest.fixture(autouse=True)
def small_batches(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_BYTES", 64)
    monkeypatch.setattr(cell_table, "MOST_BYTES_HELD", 64)
    for module in (cell_table, delimited, tables):
        monkeypatch.setattr(module, "BATCH_ROWS", 4)


@pytest.mark.parametrize(
    "late",
    [
        "short",
        "wide,x,,",
        'spaced, "x, y"',
        'a, "x"',
        '"two\r\nlines",x',
        "text,label",
        ",",
        " e\u0301 ,NA",
        "x" * 99,
    ],
)
def test_an_untidy_row_after_many_regular_ones(late, tmp_path):
    path = write(tmp_path / "a.csv", f"\ufeffTitle\n\ntext,label\n{REGULAR}{late}\n{REGULAR}".encode())
    batched = [row for batch in read_batches(path, ["text"], print) for row in rows_of(batch)]
    assert batched == [row for _, row in read_table(path, ["text"])]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", f"text,label\n{REGULAR}a,b,c\n", "line 42 has 3 cells"),
        ("a.csv", f'text,label\n{REGULAR}a,"b\nc,d\n', "line 42 opens a quote"),
        ("a.csv", f'text,label\n{REGULAR}a,"b\nc,d', "line 42 opens a quote"),
        ("a.csv", f"text,weight\n\n{REGULAR}a,heavy\n", "line 43: the weight 'heavy'"),
        ("a.csv", f"text,label\n{REGULAR * 30}a,é\n".encode("cp1252"), "not UTF-8"),
        ("a.jsonl", f'{LINES}{{"text": "a", "n": 1}}\n{{"text": "\\udc00", "n": 1}}\n', "line 42 holds"),
        ("a.jsonl", f'{LINES}{{"text": "a", "n": 1}}\nnull\n', "line 42 is not a JSON object"),
    ],
    ids=range(7),
)
def test_a_late_fault_is_told_with_its_place(name, content, message, tmp_path):
    with pytest.raises(SynthError, match=message):
        synth.open(write(tmp_path / name, content))


@pytest.mark.parametrize(
    ("late", "first", "last"),
    [(1.5, 0.0, 1.5), ("007", "0", "007"), (2**70, "0", str(2**70)), (None, 0, None)],
)
def test_a_type_that_changes_late(late, first, last, tmp_path):
    path = write(tmp_path / "a.jsonl", LINES + json.dumps({"text": "late", "n": late}))
    cells = synth.open(path).table["n"].to_pylist()
    assert repr((cells[0], cells[-1])) == repr((first, last))


def test_ids_and_identity_are_digests_of_the_rows(tmp_path):
    rows = [{"text": f"é {n}", "5%": n} for n in range(9)] + [{"5%": None, "more": [{"b": 1, "a": 2}]}]
    path = write(tmp_path / 'a "b".jsonl', "".join(f"{json.dumps(row)}\n" for row in rows))
    named = [(f"{path.name}/{number}", row) for number, row in enumerate(rows)]
    hashes = [sha256(row["text"].encode()) if "text" in row else None for row in rows]
    ids = [digest_text("\0".join([path.name, str(hashed), "0"])) for hashed in hashes]
    assert synth.open(path).all_rows["id"].to_pylist() == ids
    assert Ingest(source=path)._identity == digest(named)


def test_shards_are_judged_together(tmp_path):
    write(tmp_path / "train.csv", f"text,label\n{REGULAR}late,Cat\nshared,Cat\n")
    write(
        tmp_path / "test.jsonl",
        '{"text": "shared", "label": "cat", "soft_labels": ["cat"], "soft_weights": [1]}',
    )
    dataset = synth.open(tmp_path)
    assert [dataset[0][name] for name in ("label", "split", "soft_weights")] == ["Cat", "test", [1.0]]
    assert dataset.rejected["file"].to_pylist() == ["train.csv/41"]


def test_listing_a_table_holds_no_object_for_each_row(tmp_path, monkeypatch):
    monkeypatch.undo()
    monkeypatch.setattr(cell_table, "MOST_BYTES_HELD", 1 << 16)
    rows = "".join(f"{number},row {number},p{number},answer {number}\n" for number in range(30_000))
    stage = Ingest(source=write(tmp_path / "a.csv", f"id,text,patient_id,target\n{rows}"))
    tracemalloc.start()
    try:
        stage.job()
        assert tracemalloc.get_traced_memory()[1] < 100 * 30_000
    finally:
        tracemalloc.stop()
