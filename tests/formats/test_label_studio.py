"""Label Studio's JSON, JSON-MIN and CSV exports."""

import csv
import json

import pytest
from pictures import write
from sources import make, put, read, told

SIZE = {"original_width": 52, "original_height": 40}
CAT = {"x": 25, "y": 10, "width": 50, "height": 25, "rotation": 0, "rectanglelabels": ["cat"]}
forms = pytest.mark.parametrize("form", ["full.json", "min.json", "project.csv"])


def export(path, tasks, control="label", key="image"):
    """Each task is its file, and then each annotator's values."""
    if path.name == "full.json":
        ends = {"from_name": control, "to_name": key} | SIZE
        annotated = (
            [{"result": [ends | {"value": value} for value in own]} for own in done] for _, *done in tasks
        )
        pairs = zip(tasks, annotated, strict=True)
        return write(path, [{"data": {key: task[0]}, "annotations": done} for task, done in pairs])
    rows = []
    for number, (file, *done) in enumerate(tasks, 1):
        for values in done:
            cell = [value | SIZE for value in values] or None
            if choices := values and values[0].get("choices"):
                cell = values[0] if choices[1:] else choices[0]
            cell = json.dumps(cell) if path.suffix == ".csv" and isinstance(cell, list | dict) else cell
            rows.append({key: file, "id": number, control: cell, "annotation_id": number, "lead_time": 2.5})
    if path.suffix == ".json":
        return write(path, rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, sorted(rows[0]))
        writer.writeheader()
        writer.writerows(rows)
    return path


@forms
def test_shapes_are_in_percent(form, tmp_path):
    tasks = [
        ("/data/upload/1/0a1b2c3d-my_cat_1.png", [CAT]),
        ("/data/local-files/?d=set/images/b.png", [CAT | {"rotation": 90}]),
        ("s3://bucket/c.png", [{"points": [[0, 0], [50, 0], [50, 50]], "polygonlabels": ["dog"]}]),
        ("https://host.example/d.png?key=1", []),
        ("e.png", [{"x": 5, "y": 5, "width": 1, "keypointlabels": ["nose"]}]),
    ]
    put(tmp_path / "images", dict.fromkeys(f"{name}.png" for name in ("my cat (1)", *"bcde")))
    path = export(tmp_path / form, tasks)
    found = read(tmp_path)
    assert found == read(path)
    assert "no box, polygon" in found.pop("images/e.png")
    assert found == {
        "images/my cat (1).png": [[13, 4, 39, 14]],
        "images/b.png": [[3, 4, 13, 30]],
        "images/c.png": [[0, 0, 26, 20]],
        "images/d.png": [],
    }
    assert (read(path, "box_labels")["images/c.png"], read(path, "label")["images/c.png"]) == (["dog"], None)


@forms
@pytest.mark.parametrize(("key", "ending"), [("image", "jpg"), ("audio", "wav")])
def test_choices_are_labels(form, key, ending, tmp_path):
    cat, dog, both = ([{"choices": names}] for names in (["cat"], ["dog"], ["cat", "dog"]))
    tasks = [(f"{n}.{ending}", *done) for n, done in enumerate([[cat], [dog, dog], [cat, dog], [both]])]
    make(tmp_path, " ".join(f"files/{task[0]}" for task in tasks))
    export(tmp_path / form, tasks, "animal", key)
    assert told(tmp_path, "label", "labels") == "cat/- dog/- ! -/['cat', 'dog']"


def test_texts_and_cancelled_annotations(tmp_path):
    path = export(
        tmp_path / "full.json", [("Fine.", [{"choices": ["glad"]}], [{"choices": ["sad"]}])], key="text"
    )
    tasks = json.loads(path.read_text())
    tasks[0]["annotations"][1]["was_cancelled"] = True
    assert told(write(path, tasks), "text", "label") == told(tmp_path, "text", "label") == "Fine./glad"


def test_two_uploads_do_not_share_a_file(tmp_path):
    tasks = [(f"/data/upload/1/0a1b2c3{n}-a.png", [{"choices": [f"c{n}"]}]) for n in range(2)]
    assert told(export(make(tmp_path, "a.png") / "min.json", tasks), "label") == "! !"
