import json

from pictures import picture, write

import synth


def test_every_caption_is_judged_and_rewritten(tmp_path):
    texts = [
        "A dog runs in Paris today",
        "Dog",
        "A dog eats some spam here",
        "Two dogs sit in Paris together",
    ]
    write(tmp_path / "in/a.png", picture())
    items = [{"image_id": 1, "caption": text} for text in texts]
    write(tmp_path / "in/captions.json", {"images": [{"id": 1, "file_name": "a.png"}], "annotations": items})
    terms = write(tmp_path / "terms.csv", "name,term\nParis,town\n")
    options = {"min_words": 3, "blocked_words": ["spam"], "terms": terms, "name_model": "none"}
    [row] = kept = synth.filter(tmp_path / "in", out=tmp_path / "kept", **options)
    assert (len(row["captions"]), row["captions"][0]) == (2, row["text"])
    assert all("town" in text for text in row["captions"])
    synth.export(kept, format="coco", out=tmp_path / "coco")
    written = json.loads((tmp_path / "coco/annotations/captions_train.json").read_text())
    assert [item["caption"] for item in written["annotations"]] == row["captions"]
