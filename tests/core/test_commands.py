import json
import resource
import signal
import subprocess
import sys
import time

import pytest
from samples import content

import synth
from synth.engine import registry

SYNTH = [sys.executable, "-m", "synth"]


@pytest.fixture
def made(recordings, tmp_path):
    return synth.generate("audio", recordings, out=tmp_path / "made", views=2)


def damage(path):
    data = bytearray(path.read_bytes())
    data[len(data) // 2] ^= 0xFF
    path.write_bytes(data)


def test_results_go_to_standard_output_and_progress_to_standard_error(cli, recordings, tmp_path):
    effects = "[{name: Gain, p: 1}]"
    status, out, err = cli(
        "generate", "audio", "--from", recordings, "--effects", effects, "--out", tmp_path / "o", "--json"
    )
    assert (status, json.loads(out)["labels"]) == (0, {"no": 10, "yes": 10})
    assert "20/20" in err


def test_trace_reaches_the_recording(cli, made):
    status, out, _ = cli("trace", made.path, made[0]["id"][:8])
    assert status == 0
    assert "file: no/speaker0_nohash_0.wav" in out
    assert f"snr_db {made[0]['BackgroundNoise']['snr_db']:.4g}" in out


def test_replay_makes_the_same_bytes_and_overwrites_nothing(cli, made, tmp_path):
    assert cli("replay", made.path, made[3]["id"], "--out", tmp_path / "a.wav")[0] == 0
    assert cli("replay", made.path, made[4]["id"], "--out", tmp_path / "a.wav")[0] == 2
    assert (tmp_path / "a.wav").read_bytes() == made[3].data


@pytest.mark.parametrize("kind", ["media", "rows"])
def test_a_damaged_part_is_found_never_read_and_made_again(cli, made, recordings, kind):
    expected = content(made)
    part = (
        made.path
        / kind
        / (f"{made[0]['pack']}.pack" if kind == "media" else f"{next(iter(made.record.parts))}.parquet")
    )
    damage(part)
    status, out, _ = cli("verify", made.path)
    assert (status, f"{part} is damaged" in out) == (1, True)
    with pytest.raises(synth.SynthError, match="is damaged"):
        list(synth.open(made.path))
    assert content(synth.generate("audio", recordings, out=made.path, views=2)) == expected
    assert cli("verify", made.path)[0] == 0


def test_verify_notices_a_generator_that_has_changed(made, monkeypatch):
    monkeypatch.setattr(
        "synth.generators.audio.levels.Gain.process", lambda self, waves, drawn, clips: waves / 9
    )
    report = synth.verify(made, sample=5)
    assert (report.ok, report["different"]) == (False, 5)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["ingset"], "Did you mean 'ingest'?"),
        (["generate", "adio"], "Did you mean 'audio'?"),
        (["kws", "yes", "--per-wrod", "3"], "Did you mean '--per-word'?"),
        (["kws", "yes", "--engines", "piper,kokro"], "Did you mean 'kokoro'?"),
        (["kws", "yes", "--per-word", "0"], "--per-word: Input should be greater than 0"),
        (["kws", "yes"], "--out"),
        (["info", "nowhere"], "nowhere does not exist"),
        (["split"], "required: SOURCE"),
    ],
)
def test_a_mistake_gets_one_line(cli, arguments, message):
    status, out, err = cli(*arguments)
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert message in err


def test_every_command_has_help_and_a_python_function(cli, capsys):
    for name in registry.registered(registry.COMMANDS):
        assert getattr(synth, name.replace("-", "_")).__doc__
    for prefix, group in (([], registry.COMMANDS), (["generate"], registry.GENERATORS)):
        for name in registry.registered(group):
            assert registry.stage_class(name).name == name
            with pytest.raises(SystemExit, match="0"):
                cli(*prefix, name, "--help")
            assert "--seed" in capsys.readouterr().out


@pytest.mark.parametrize(("command", "heavy"), [("", "numpy"), ("kws", "torch"), ("generate", "torch")])
def test_help_loads_no_heavy_library(command, heavy):
    run = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "synth", *command.split(), "--help"],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0
    assert heavy not in {line.rpartition("|")[2].strip() for line in run.stderr.splitlines()}


def long_command(recordings, out):
    options = ["--views", "100", "--device", "cpu", "--effects", "[PitchShift, Gain]"]
    return [*SYNTH, "generate", "audio", "--from", str(recordings), "--out", str(out), *options]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_run_resumes(recordings, tmp_path, how):
    out = tmp_path / "out"
    with subprocess.Popen(
        [*long_command(recordings, out), "--workers", "1"],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        while process.poll() is None and not list(out.glob("rows/*.parquet")):
            time.sleep(0.005)
        process.send_signal(how)
        err = process.communicate()[1]
    if how == signal.SIGINT:
        assert (process.returncode, "Traceback" in err) == (130, False)
        assert err.splitlines()[-1] == "synth: Stopped. Run the same command again to resume."
    with pytest.raises(synth.SynthError, match="unfinished"):
        synth.open(out)
    options = {"views": 100, "effects": ["PitchShift", "Gain"]}
    resumed, whole = (
        synth.generate("audio", recordings, out=o, **options) for o in (out, tmp_path / "whole")
    )
    assert resumed.fingerprint == whole.fingerprint
    assert not list(out.rglob(".draft*"))


def test_a_full_disk_gets_one_line_and_the_run_resumes(recordings, tmp_path):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    command = long_command(recordings, tmp_path / "out")
    full = subprocess.run(command, capture_output=True, text=True, preexec_fn=limit_file_size)
    assert (full.returncode, "Traceback" in full.stderr) == (1, False)
    assert full.stderr.splitlines()[-1].startswith("synth: The disk is full")
    assert subprocess.run(command, capture_output=True).returncode == 0
    assert len(synth.open(tmp_path / "out")) == 2000
