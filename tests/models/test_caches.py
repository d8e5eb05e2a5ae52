"""The disk cache, the vector cache on top of it, and embedding in several processes."""

import errno
import os
import re
import subprocess
import sys

import numpy as np
import pyarrow as pa
import pytest

from synth.data import cache
from synth.models import vector_cache

SHARES = """
import logging, os, sys
import numpy as np, pyarrow as pa
from synth.engine.processes import current
from synth.models import embedder, shared_vectors
from synth.models.vector_cache import VectorCache
from pathlib import Path

processes, shared_vectors.BLOCK_BYTES = current(), 3 * 4 * 2
logging.basicConfig(level="DEBUG", format="%(message)s")
rows = pa.table({"media": ["image"] * 11, "sha256": [str(i) for i in range(11)]})


class Counting(embedder.Embedder):
    def __init__(self, folder):
        folder.mkdir(parents=True, exist_ok=True)
        self.kind, self.cache = "image", VectorCache(folder)

    def _compute(self, dataset, rows, keys, *_):
        self.cache.add(keys, np.float32([[int(key), -int(key)] for key in keys.to_pylist()]))


for name in ("shared", "apart", "apart"):
    model = Counting(Path(sys.argv[1], name, str(processes.rank * (name == "apart"))))
    if processes.rank and name == "apart" and not any(model.cache.folder.iterdir()):
        model.cache.add(pa.array(["0", "1"]), np.float32([[0, 0], [1.001, -1]]))
    vectors = model.embed(None, rows, processes=processes)
    assert vectors.tolist() == [[i, -i] for i in range(11)] and isinstance(vectors.base, np.memmap)
    processes.on_main(lambda: print(f"done {name}", file=sys.stderr))
"""


def test_arrays_come_back_as_they_were_and_are_computed_once(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path))
    given = [np.arange(6.0).reshape(2, 3).T, np.int64(7), np.empty((0, 4), np.int8), np.array([True])]
    blocks = (np.full((rows, 2), rows, np.float32) for rows in (1, 0, 2))
    for compute in (lambda: [*given, blocks], pytest.fail):
        *found, joined = cache.disk_cache("scores", "key", compute)
        for ours, theirs in zip(found, given, strict=True):
            np.testing.assert_array_equal(ours, theirs, strict=True)
        assert joined.tolist() == [[1, 1], [2, 2], [2, 2]]
        joined[:] = 0  # a caller's change does not reach the file


def test_a_shard_that_cannot_be_opened_is_skipped_and_kept(tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(errno.EMFILE, "Too many open files")

    vectors, keys = vector_cache.VectorCache(tmp_path), pa.array(["a"])
    vectors.add(keys, np.ones((1, 2), np.float32))
    for module, name in ((pa, "memory_map"), (vector_cache, "is_intact")):
        with monkeypatch.context() as patched:
            patched.setattr(module, name, refuse)
            assert not vectors.has(keys).any()
        assert vectors.has(keys).all()


def test_processes_map_one_array_and_receive_only_what_their_cache_lacks(tmp_path):
    (tmp_path / "shares.py").write_text(SHARES)
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--standalone", "--local-addr=127.0.0.1"]
    done = subprocess.run(
        [sys.executable, *launch, tmp_path / "shares.py", tmp_path],
        env=os.environ | {"CUDA_VISIBLE_DEVICES": ""},
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert done.returncode == 0, done.stderr
    runs = [[*map(int, re.findall(r"Received (\d+)", run))] for run in done.stderr.split("done ")[:3]]
    assert [sum(run) for run in runs] == [0, 10, 1]  # the last is a vector that one cache rounded otherwise
    assert max(runs[1]) == 3
    assert {file.suffix for file in tmp_path.glob("*/*/*")} == {".arrow"}
