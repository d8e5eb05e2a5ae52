import re
import runpy
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from pictures import picture, write, write_photos
from samples import tone, write_audio, write_recordings

import synth
from synth.cli.flags import parse
from synth.engine import registry
from synth.engine.options import Scope

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]


def test_the_references_are_up_to_date():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    for page, text in script["PAGES"].items():
        assert page.read_text(encoding="utf-8") == text(), "Run python docs/make_reference.py"


def test_the_readme_links_to_every_page_and_to_nothing_else():
    """`mkdocs build --strict` checks the links between the pages."""
    links = {ROOT / link for link in re.findall(r"\]\(([\w./-]+)[#)]", PAGES[0].read_text("utf-8"))}
    assert links >= {*PAGES[1:]} and all(link.exists() for link in links)


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text("utf-8"), re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("synth ")]


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_every_command_has_valid_options(page, tmp_path):
    for model in ("wake", "first", "second"):
        (tmp_path / "models" / model).mkdir(parents=True)
        (tmp_path / "models" / model / "model.onnx").touch()
    for arguments in commands(page):
        name, *rest = arguments[arguments[0] == "generate" :]
        if name not in ("gan", "tabletop") and "real.npy" not in rest:  # plug-ins; arrays are read at once
            options = parse(name, registry.stage_class(name), rest)
            del options["out"], options["json"]
            registry.stage_class(name).precheck(
                options, Scope(open=lambda reference: reference, folder=tmp_path)
            )


VOICE = "--engines piper --voices en_US-ljspeech-medium"
SMALLER = {
    "kws": f"{VOICE} --no-check --per-word 16 --views 4 --rooms kitchen-sounds",
    "spotter": "--steps 2",
    "mine": f"{VOICE} --recogniser none --neighbours 2 --min-score 1e-12 --count 4",
    "validate": "--steps 2 --seeds 1",
    "filter": "--no-generalise --min-agreement -1",
    "reweight": "--by words",
}
"""Flags that keep a page's commands quick."""


@pytest.fixture
def follow(cli, tmp_path, monkeypatch):
    """Runs a page's commands in order, as they are written."""
    monkeypatch.chdir(tmp_path)
    write_audio(tmp_path / "kitchen-sounds" / "hiss.wav", np.random.default_rng(0).normal(0, 0.1, 4000))

    def run(page):
        for arguments in commands(ROOT / page):
            if "ID" in arguments:
                arguments[arguments.index("ID")] = synth.open(arguments[1])[0]["id"]
            if arguments[0] != "ui":
                status, _, said = cli(*arguments, *SMALLER.get(arguments[0], "").split())
                assert status == 0, (arguments, said)

    return run


def test_the_readme(follow, tmp_path):
    write_recordings(tmp_path / "recordings", speakers=2, takes=1)
    follow("README.md")
    assert len([*tmp_path.glob("data/wav/train/yes/*.wav")]) == 16


def test_getting_started(follow, tmp_path):
    write_photos(tmp_path / "photos", each=5, classes=("cat", "dog"))
    follow("docs/index.md")
    assert len([*tmp_path.glob("files/train/*/*.png")]) == 8 * 5


def test_the_text_job(follow, tmp_path, monkeypatch):
    lines = [f"my {thing} came late on day {day},{thing}" for thing in ("card", "parcel") for day in range(7)]
    write(tmp_path / "tickets.csv", "\n".join(["text,label", *lines]))
    monkeypatch.setitem(SMALLER, "generate", "--min-similarity 0 --min-confidence 0")
    follow("docs/text-set.md")
    assert len((tmp_path / "tickets-mixed" / "test.jsonl").read_text().splitlines()) == 4


def test_the_wake_word_job(follow, tmp_path, monkeypatch):
    for number, folder in enumerate(("said", "radio-test", "radio-train")):
        write_audio(tmp_path / folder / "0.wav", tone(300 + 90 * number, 4) * tone(2, 4, level=1))
    monkeypatch.setitem(SMALLER, "kws", f"{SMALLER['kws']} --guard none")
    follow("docs/wake-word.md")
    program = {}
    exec(blocks(ROOT / "docs" / "wake-word.md", "python")[0], program)
    assert len(program["scores"]) > 50 and 0 < program["scores"].max() <= 1


def test_the_photo_job(follow, tmp_path, monkeypatch):
    photos = write_photos(tmp_path / "my-photos", each=8, classes=("cat", "dog"))
    shutil.copy(photos / "cat" / "0.png", photos / "cat" / "again.png")
    recipe = (ROOT / "configs" / "photos.yaml").read_text().replace("200", "9").replace("224", "32")
    (tmp_path / "photos").write_text(recipe.replace("views: 4", "views: 1"))
    follow("docs/photo-set.md")
    program = {}
    exec(blocks(ROOT / "docs" / "photo-set.md", "python")[0], program)
    assert (np.bincount(program["train"].targets).tolist(), program["test"].classes) == (
        [9, 9],
        ["cat", "dog"],
    )


def test_the_captions_job(follow, tmp_path):
    captions = [f"a {who} walks past house {chr(97 + i)}" for i in range(6) for who in ("woman", "man")]
    lines = [f"{i}.jpg,{caption}" for i, caption in enumerate([*captions, "a man at home #blessed"])]
    write(tmp_path / "my-photos" / "metadata.csv", "\n".join(["file_name,caption", *lines]))
    for i in range(len(lines)):
        write(tmp_path / "my-photos" / f"{i}.jpg", picture(i, 401, 401))
    recipe = (
        (ROOT / "configs" / "captions.yaml").read_text().replace("# terms: my-terms.csv", "generalise: no")
    )
    recipe = recipe.replace("# min_side: 224", "min_agreement: -1").replace(
        "reweight\n", "reweight\n    by: words\n", 1
    )
    (tmp_path / "captions").write_text(recipe)
    follow("docs/captioned-set.md")
    assert len(synth.open("data/captioned")) == len(synth.open("data/weighted")) == 12
