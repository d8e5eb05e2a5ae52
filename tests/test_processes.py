"""Two real processes, started by torchrun and joined by gloo."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from measure.made_up import blobs
from pictures import write, write_photos
from samples import content

import synth

TWO = [
    sys.executable,
    "-m",
    "torch.distributed.run",
    "--nproc-per-node=2",
    "--standalone",
    "--local-addr=127.0.0.1",
]
KILLED_AFTER_A_PART = """
import os, signal, sys
from synth.cli.main import main
from synth.data.parts import PartWriter

finish = PartWriter.finish
PartWriter.finish = lambda *given: (finish(*given), os.kill(os.getpid(), signal.SIGKILL))
main(sys.argv[1:])
"""
TRAINING = """
import json, sys, torch, synth
from accelerate import Accelerator

accelerator = Accelerator(cpu=True)
model = torch.nn.Linear(3 * 8 * 8, 3)
options = {"size": 8, "transform": ["mixup", "Normalize"], "workers": 1, "echo": "auto", "device": "cpu"}
loader = synth.loader(sys.argv[1], 4, **options)
model, optimizer, loader = accelerator.prepare(model, torch.optim.SGD(model.parameters(), 0.1), loader)
seen = []
for batch in loader:
    accelerator.backward(torch.nn.functional.cross_entropy(model(batch["image"].flatten(1)), batch["target"]))
    optimizer.step()
    seen.append(batch["id"])
    if len(seen) == 2:
        accelerator.save_state(sys.argv[2] + "/state")
        accelerator.wait_for_everyone()
echo = loader.echo
accelerator.load_state(sys.argv[2] + "/state")
with open(f"{sys.argv[2]}/{accelerator.process_index}.json", "w") as file:
    json.dump({"seen": seen, "echo": echo, "resumed": [batch["id"] for batch in loader]}, file)
accelerator.end_training()
"""


def run(*command):
    environment = os.environ | {"CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"}
    return subprocess.run(
        list(map(str, command)), env=environment, capture_output=True, text=True, timeout=300
    )


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return write_photos(tmp_path_factory.mktemp("photos"), each=11, mixed=True)


@pytest.fixture(scope="module")
def alone(photos, tmp_path_factory):
    return synth.generate("mixup", photos, out=tmp_path_factory.mktemp("alone"), count=401, device="cpu")


def command(photos, out):
    return "generate", "mixup", "--from", photos, "--count", 401, "--workers", 1, "--out", out, "--json"


def parts_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.glob("rows/*.parquet")}


def test_two_processes_make_what_one_makes(photos, alone, tmp_path):
    done = run(*TWO, "-m", "synth", *command(photos, tmp_path))
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout)["rows"] == 401
    assert synth.open(tmp_path).table.equals(alone.table)
    assert synth.open(tmp_path).fingerprint == alone.fingerprint


@pytest.mark.parametrize(
    ("first", "second"), [(TWO, None), ([sys.executable], TWO)], ids=["2 then 1", "1 then 2"]
)
def test_a_killed_run_resumes_with_another_count(first, second, photos, alone, tmp_path, cli):
    out = tmp_path / "out"
    killed = run(*first, write(tmp_path / "killed.py", KILLED_AFTER_A_PART), *command(photos, out))
    written = parts_in(out)
    assert killed.returncode in (1, -signal.SIGKILL)
    assert 0 < len(written) < len(alone.record.parts), killed.stderr
    with pytest.raises(synth.SynthError, match="unfinished"):
        synth.open(out)
    status = (
        run(*second, "-m", "synth", *command(photos, out)).returncode
        if second
        else cli(*command(photos, out))[0]
    )
    assert status == 0
    assert content(synth.open(out)) == content(alone)
    assert written.items() <= parts_in(out).items()


def test_a_prepared_loader_gives_each_sample_once_and_resumes_from_a_checkpoint(photos, tmp_path):
    done = run(*TWO, write(tmp_path / "train.py", TRAINING), photos, tmp_path)
    assert done.returncode == 0, done.stderr
    ranks = [json.loads((tmp_path / f"{rank}.json").read_text()) for rank in range(2)]
    ids = [sample for rank in ranks for batch in rank["seen"] for sample in batch]
    assert sorted(ids) == sorted(synth.open(photos).table["id"].to_pylist())
    assert all(rank["resumed"] == rank["seen"][2:] for rank in ranks)
    assert ranks[0]["echo"] == ranks[1]["echo"]


def test_two_processes_share_one_search(tmp_path):
    counts = dict.fromkeys("ab", 8)
    real, made = blobs(tmp_path / "real", counts), blobs(tmp_path / "made", counts, "synthetic")
    options = [
        "--model",
        "probe",
        "--embedder",
        "column:vector",
        "--steps",
        "5",
        "--trials",
        "4",
        "--workers",
        "1",
        "--json",
    ]
    done = run(
        *TWO, "-m", "synth", "tune", real.path, "--synthetic", made.path, *options, "--out", tmp_path / "out"
    )
    assert done.returncode == 0, done.stderr
    candidates = json.loads(done.stdout)["reports"]["tune"]["candidates"]
    assert len({each["description"] for each in candidates}) == len(candidates) == 5


def test_the_example_trains(tmp_path):
    for split, mixed in (("train", True), ("test", False)):
        write_photos(tmp_path / split, each=5 if mixed else 2, mixed=mixed)
    done = run(sys.executable, Path(__file__).parents[1] / "examples/train.py", tmp_path, "--epochs", 2)
    assert "epoch 2: test accuracy" in done.stdout, done.stderr
