"""A user's own functions and classes as generators."""

import random as global_random
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from pictures import write, write_photos, write_scenes
from samples import content

import synth
from synth.engine.source_hash import source_hash
from synth.generators import audio as fx
from synth.generators import image as tf
from synth.plugin import Generator, Rendered

CODE = """\
import synth

ENDINGS = {"!", "?", "."}

def ending(random):
    return random.choice(sorted(ENDINGS))

@synth.augmenter("text")
def Louder(text, random, times=1):
    return text.upper() + ending(random) * times
"""


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    return synth.open(write_photos(tmp_path_factory.mktemp("photos"), each=3))


@pytest.fixture
def notes(tmp_path):
    return write(tmp_path / "notes.csv", "text,label\none,a\ntwo,b\nthree,a\n")


def test_the_page(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_photos(tmp_path / "photos", each=2)
    page, program = (Path(__file__).parents[2] / "docs" / "functions.md").read_text("utf-8"), {}
    exec(
        re.search(r"```python\n(.*?)```", page, re.DOTALL)[1].replace("size=32", "size=32, workers=0"),
        program,
    )
    views, beeps, photos = program["views"], program["beeps"], synth.open("photos")
    gains = [view.decode().mean() / photos[view["parents"][0]].decode().mean() for view in views]
    assert len({*gains}) == 12 and 0.28 < min(gains) < 0.5 < max(gains) < 0.9
    assert {(view["generator"], view["origin"]) for view in views} == {("darker", "augmented")}
    for beep in beeps:
        assert (abs(np.fft.rfft(beep.decode())).argmax() > 600) == (beep["label"] == "high")
    assert (synth.verify(views)["identical"], synth.verify(beeps)["identical"]) == (12, 16)
    [darker], [plain] = program["loader"], synth.loader("photos", size=32, workers=0)
    assert (
        len((darker["image"].sum((1, 2, 3)) / plain["image"].sum((1, 2, 3))).round(decimals=2).unique()) > 3
    )


def test_a_stopped_run_resumes_with_the_same_samples(tmp_path):
    calls = []

    @synth.generator("image")
    def noise(random):
        calls.append(1)
        if len(calls) == 200:
            raise KeyError("once")
        return random.integers(256, size=(4, 4), dtype="uint8")

    with pytest.raises(KeyError, match="once"):
        synth.generate(noise, count=250, workers=1, out=tmp_path / "out")
    resumed = synth.generate(noise, count=250, workers=1, out=tmp_path / "out")
    assert len(calls) == 200 + 250 - 128
    assert content(resumed) == content(synth.generate(noise, count=250, workers=3, batch_size=7))
    assert synth.replay(resumed, resumed[9]["id"], out=tmp_path / "again.png")["match"] == "identical"


def test_the_global_generators_are_seeded_for_each_sample(photos):
    @synth.augmenter("image")
    def careless(image):
        image[:] = np.random.randint(256, size=image.shape) // global_random.randint(1, 4)
        return torch.from_numpy(image).permute(2, 0, 1).roll(int(torch.randint(9, ())), 1)

    made = synth.generate(careless, photos, views=30, workers=3)
    assert len({sample.data for sample in made}) == 270
    assert synth.verify(made, sample=40)["identical"] == 40


def test_a_change_to_what_it_reads_makes_new_samples(notes, tmp_path):
    words = ["yes"]

    @synth.augmenter("text")
    def agree(text, row, label):
        return None if text == "two" else (f"{text} {words[0]}", {"label": f"not {label}", "of": row["id"]})

    first = synth.generate(agree, notes, out=tmp_path / "out")
    assert [(s["text"], s["label"], [s["of"]] == s["parents"]) for s in first][1] == (
        "three yes",
        "not a",
        True,
    )
    assert {*first.rejected["rejected"].to_pylist()} == {"the function returned None"}
    words[0] = "no"
    assert "differs" in synth.verify(first).notes[-1]
    second = synth.generate(agree, notes, out=tmp_path / "out")
    assert (second[0]["text"], second.record.version) == ("one no", 2) and second[0]["id"] != first[0]["id"]
    write(notes, notes.read_text() + "four,b\n")
    assert synth.update(second)[2]["text"] == "four no"


def defined(path, source):
    program = {"__name__": "__main__"}
    exec(compile(write(path, source).read_text(), path, "exec"), program)
    return program["Louder"].function


def test_the_hash_follows_code_and_values_but_not_comments_or_paths(tmp_path):
    function = defined(tmp_path / "a.py", CODE)
    first = source_hash(function)
    assert source_hash(defined(tmp_path / "b.py", "# mine\n" + CODE.replace(" * ", "*"))) == first
    for number, (old, new) in enumerate([("upper", "lower"), ("sorted", "list"), ('"?"', '";"')]):
        assert source_hash(defined(tmp_path / f"{number}.py", CODE.replace(old, new))) != first
    edited = source_hash(defined(tmp_path / "a.py", CODE.replace(" * ", " and ")))
    assert source_hash(function) != edited  # its file has changed, and it has not
    model = torch.nn.Linear(2, 2)
    before = source_hash(use := lambda x: model(x))
    assert source_hash(use) == before
    model.bias.data += 1
    assert source_hash(use) != before


def test_a_file_is_run_only_when_the_user_names_it(cli, notes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write(tmp_path / "mine.py", CODE + "open('ran', 'w').close()\n")
    recipe = write(tmp_path / "r.yaml", "stages: [{stage: 'mine.py:Louder', from: notes.csv, times: 2}]")
    assert cli("generate", "mine.py:Louder", "--from", notes, "--times", 2, "--out", "typed")[0] == 0
    made = synth.run(recipe, out="out")
    assert content(made) == content(synth.open("typed")) and re.fullmatch(r"ONE([!?.])\1", made[0]["text"])
    Path("ran").unlink()
    assert "only when you name the recipe" in cli("update", "out")[2]
    outer = write(tmp_path / "outer.yaml", "stages: [{stage: run, recipe: r.yaml}]")
    assert "only when you name the recipe" in cli("run", outer, "--out", "outer")[2]
    write(tmp_path / "out" / "mine.py", Path("mine.py").read_text())
    assert "never runs code from a dataset" in cli("run", "out/recipe.yaml", "--out", "again")[2]
    script = (
        "import synth\nprint(synth.verify('out').notes[-1])\nimport os\nassert not os.path.exists('ran')\n"
    )
    script += "import mine\nprint(synth.verify('out').notes[-1])"
    without, with_it = subprocess.check_output([sys.executable, "-c", script], text=True).splitlines()
    assert "needs the function or class 'Louder'" in without and "3 identical" in with_it


def test_a_class_needs_no_package():
    class Dice(Generator):
        sides: int = 6

        def plan(self, draws, bases):
            return {"roll": draws.integers("roll", self.sides) + 1}

        def render(self, batch):
            return [Rendered(text=f"a {roll}") for roll in batch["roll"]]

    made = synth.generate(Dice, count=20, sides=2)
    assert {(sample["text"], sample["generator"]) for sample in made} == {("a 1", "dice"), ("a 2", "dice")}
    assert synth.verify(made)["identical"] == 16
    Dice.render = lambda self, batch: [Rendered(text="none")] * len(batch)
    assert synth.generate(Dice, count=20, sides=2, out=made.path)[0]["text"] == "none"


def test_boxes_are_kept_only_on_the_users_word(tmp_path):
    scenes = synth.open(write_scenes(tmp_path))

    def inverted(function=lambda image: 255 - image, **said):
        return synth.generate(synth.augmenter("image", **said)(function), scenes)

    assert inverted(keeps_positions=True)[0]["boxes"] == scenes[0]["boxes"]
    assert "boxes" not in inverted(keeps_positions=False)[0].row
    with pytest.raises(synth.SynthError, match="keeps_positions=True to keep them"):
        inverted()
    with pytest.raises(synth.SynthError, match="changed an image's size"):
        inverted(lambda image: image[1:], keeps_positions=True)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: lambda image: image, "Decorate a function"),
        (lambda: synth.augmenter(lambda image: image), "Name the kind of media"),
        (lambda: synth.augmenter("image")(lambda image, rng: image), "'rng' with no default.*random"),
        (lambda: synth.augmenter("image")(lambda image, seed=0: image), "Rename the parameter 'seed'"),
        (lambda: synth.augmenter("image")(lambda image: image / 2), r"uint8 .* returned: ndarray of float64"),
        (
            lambda: synth.augmenter("image")(lambda image: (image, {"split": "test"})),
            "fills in itself: split",
        ),
        (lambda: synth.augmenter("audio")(lambda clip: clip), "works on audio"),
    ],
)
def test_mistakes_are_named(photos, make, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.generate(make(), photos)


def test_stored_chains_take_transform_objects(photos, recordings):
    chain = [
        tf.RandomResizedCrop((8, 12)),
        tf.Compose([tf.Affine(10, shear=5), tf.Albumentations("Blur", p=1)]),
    ]
    named = [{"name": "crop", "size": "12x8"}, {"name": "affine", "degrees": 10, "shear": 5}, "Blur"]
    made, expected = (synth.generate("image", photos, transforms=each) for each in (chain, named))
    assert [sample.data for sample in made] == [sample.data for sample in expected]
    assert synth.verify(made)["identical"] == 9
    one, other = (synth.generate("audio", recordings, effects=e) for e in (fx.Compose([fx.Gain()]), "Gain"))
    assert content(one) == content(other)
    with pytest.raises(synth.SynthError, match=r"@synth\.augmenter"):
        synth.generate("image", photos, transforms=[tf.Flip(), torch.nn.Identity()])
