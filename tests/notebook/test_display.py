"""What a notebook shows, and the example notebook."""

import ast
import json
import re
from pathlib import Path

import datasets
from pictures import picture, write_scenes
from PIL import Image
from samples import tone

import synth

NOTEBOOK = Path(__file__).parents[2] / "examples" / "notebook.ipynb"
MARKUP = "<script>alert(1)</script>"


def test_a_dataset_shows_boxes_and_players_and_fetches_nothing(tmp_path):
    scenes = synth.open(write_scenes(tmp_path / "scenes", 3))[:2]._repr_html_()
    assert (scenes.count('src="data:image/'), scenes.count("<rect ")) == (2, 4)
    clips = synth.open({"audio": [tone(300, 0.1), tone(300, 11)], "sample_rate": 16000})._repr_html_()
    assert clips.count('<audio controls src="data:audio/wav') == 2 and "10 of 11.00 s" in clips
    assert not re.search(r'(src|href)="(?!data:)|<script|<button', scenes + clips)


def test_text_stays_text_and_a_sample_stands_beside_its_parent():
    texts = synth.open({"text": [f"{MARKUP} said number {n}" for n in range(60)], "label": MARKUP})
    assert "24 of 60 samples" in texts._repr_html_()
    child = synth.generate("edits", texts[:1])[0]
    assert re.search("Parent.*said number 0.*This sample", child._repr_html_(), re.DOTALL)
    for shown in (each._repr_html_() for each in (texts, child, texts.describe())):
        assert "<script" not in shown and "&lt;script&gt;" in shown


def test_a_report_prints_what_the_command_prints(cli, tmp_path):
    scenes = synth.ingest(write_scenes(tmp_path / "scenes", 2), out=tmp_path / "ds")
    assert f"{synth.info(scenes)}\n" == cli("info", scenes.path)[1]


def test_the_example_notebook_runs_in_under_twenty_lines(monkeypatch, capsys):
    def split(seeds):
        photos = {"image": [Image.fromarray(picture(seed, 32, 32)) for seed in seeds]}
        rows = datasets.Dataset.from_dict(photos | {"labels": [seed % 2 for seed in seeds]})
        return rows.cast_column("labels", datasets.ClassLabel(names=["rust", "healthy"]))

    small = datasets.DatasetDict(train=split(range(20)), test=split(range(20, 24)))
    monkeypatch.setattr(datasets, "load_dataset", lambda name: small)
    cells = json.loads(NOTEBOOK.read_text("utf-8"))["cells"]
    sources = ["".join(cell["source"]) for cell in cells if cell["cell_type"] == "code"]
    assert sum(len(source.splitlines()) for source in sources) < 20
    program, values = {}, []
    for source in sources:
        *body, last = ast.parse(source.replace("size=160", "size=32, workers=0")).body
        exec(ast.unparse(body), program)
        values.append(eval(ast.unparse(last), program))
    mix, gap, _ = values
    assert mix.describe()["origins"] == {"augmented": 9, "real": 24}
    assert mix._repr_html_().count("<img") == 33 and "data:image/svg+xml" in gap._repr_html_()
    assert program["train"].classes == ["healthy", "rust"] and len(program["hits"]) == 4
    assert "Test accuracy" in capsys.readouterr().out
