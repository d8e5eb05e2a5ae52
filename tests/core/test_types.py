"""What an editor sees of the options that `**options` stands for."""

import re
import runpy
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
PROGRAM = """\
import synth

synth.kws(["yes"], per_word=5, engines=["piper"], seed=1)
synth.generate("crop", "photos", size=224, scale=(0.5, 1), views=2)
synth.generate(lambda image: image, "photos", its_own=1)
synth.gap("real", "other", out="report")
synth.loader("photos", 8, split="test", workers=0)
synth.kws(["yes"], per_wrod=5)  # wrong
synth.dedup("photos", threshold="high")  # wrong
synth.select("photos", method="herd")  # wrong
synth.generate("crop", "photos", magnitude=9)  # wrong
synth.generate("randaugment", "photos", magnitude="9")  # wrong
synth.loader("photos", 8, split="tset")  # wrong
"""


def test_the_stub_is_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["STUB"].read_text("utf-8") == script["stub"](), "Run python docs/make_reference.py"


def test_a_type_checker_catches_wrong_keywords_and_types(tmp_path):
    """Only the two public files are read: following their imports into torch would take a minute."""
    (tmp_path / "program.py").write_text(PROGRAM)
    files = [tmp_path / "program.py", "synth/__init__.pyi", "synth/api.py"]
    alone = ["--config-file=", "--follow-imports=skip", "--no-site-packages", "--ignore-missing-imports"]
    command = [sys.executable, "-m", "mypy", *alone, f"--cache-dir={tmp_path / 'cache'}", *files]
    said = subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout
    wrong = {number for number, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# wrong")}
    assert {*map(int, re.findall(r"program\.py:(\d+): error", said))} == wrong


def test_a_notebook_sees_the_options():
    program = "import inspect, sys; sys.modules['IPython'] = sys; import synth\n"
    program += "print(*map(inspect.signature, (synth.dedup, synth.generate)))"
    shown = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert "threshold: 'float | None' = None" in shown and "magnitude" in shown
