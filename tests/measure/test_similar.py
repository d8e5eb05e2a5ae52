import numpy as np
import pyarrow as pa
import pytest

import synth


def test_the_nearest_rows_come_first_across_batches(monkeypatch):
    monkeypatch.setattr("synth.data.rows.BATCH_ROWS", 4)
    angles = np.arange(10) ** 2 / 40
    vectors = (np.c_[np.cos(angles), np.sin(angles)] * np.arange(1, 11)[:, None]).tolist()
    rows = synth.open(pa.table({"text": [*"abcdefghij"], "vector": vectors}))
    report = synth.similar(rows, rows[4]["id"][:8], count=3, embedder="column:vector")
    assert [rows[found["id"]]["text"] for found in report["nearest"]] == [*"dfc"]
    assert report["nearest"][0]["cosine"] == pytest.approx(np.cos(7 / 40))
    with pytest.raises(synth.SynthError, match="not a row of"):
        synth.similar(rows.where("text <> 'e'"), rows[4]["id"], embedder="column:vector")
