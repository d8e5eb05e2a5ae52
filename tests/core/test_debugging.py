"""The log, `--debug`, and what importing Synth leaves alone."""

import logging
import subprocess
import sys

from pictures import write_photos

from synth import progress


def test_debug_shows_the_log_and_tracebacks_for_one_command(cli, tmp_path):
    photos = write_photos(tmp_path / "photos", each=1)
    command = "generate", "flip", "--from", photos, "--out", tmp_path / "out"
    assert "synth.engine" not in cli(*command)[2]
    status, _, said = cli(*command, "--debug")
    assert status == 0 and "Claimed" in said and "already holds this result" in said
    status, _, said = cli("info", "--debug", tmp_path / "nothing")
    assert status == 2 and "Traceback" in said and said.splitlines()[-1].startswith("synth: ")
    assert len(cli("info", tmp_path / "nothing")[2].splitlines()) == 1
    assert not logging.getLogger("synth").handlers


def test_a_users_program_keeps_its_logging_warnings_and_pillow(tmp_path):
    program = """
import logging, sys, warnings, synth
from PIL import Image
list(synth.open(sys.argv[1]))
assert not logging.getLogger().handlers and "HEIF" not in Image.OPEN
assert Image.DecompressionBombWarning not in [entry[2] for entry in warnings.filters]
"""
    subprocess.run([sys.executable, "-c", program, write_photos(tmp_path, each=1)], check=True)


def test_a_log_file_shows_progress_before_the_end(monkeypatch, capsys):
    monkeypatch.setattr(progress, "LOG_SECONDS", -1)
    with progress.bar("speech", 10) as advance:
        advance(4)
        assert "4/10" in capsys.readouterr().err
