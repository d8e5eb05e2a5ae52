import shutil

import pytest
from samples import content

import synth
from synth.engine.recipe_file import parse_inline

RECIPE = """\
stages:
  - stage: ingest
    from: recordings
  - stage: split
    test: 0.2
  - name: louder
    stage: audio
    views: 2
    effects:
      - {name: Gain, p: 1, min_gain_db: 3}
"""


@pytest.fixture
def recipe(recordings):
    path = recordings.parent / "recipe.yaml"
    path.write_text(RECIPE)
    return path


def written(out):
    return {path: path.stat().st_mtime_ns for path in out.glob("stages/*-*/rows/*")}


def test_a_recipe_gives_what_its_commands_give(recipe, recordings, tmp_path):
    split = synth.split(recordings, test=0.2, out=tmp_path / "split")
    effects = [{"name": "Gain", "p": 1, "min_gain_db": 3}]
    by_hand = synth.generate("audio", split, views=2, effects=effects, out=tmp_path / "by-hand")
    made = synth.run(recipe, out=tmp_path / "out")
    assert content(made) == content(by_hand)
    shutil.rmtree(tmp_path / "out" / "stages")
    assert synth.verify(tmp_path / "out").ok


def test_unchanged_stages_are_reused_and_changed_ones_are_kept(recipe, tmp_path):
    out = tmp_path / "out"
    first, parts = content(synth.run(recipe, out=out)), written(out)
    recipe.write_text(RECIPE.replace("min_gain_db: 3", "min_gain_db: 6"))
    assert content(synth.run(recipe, out=out)) != first
    assert len(written(out).items() - parts.items()) == 1
    parts = written(out)
    recipe.write_text(RECIPE)
    assert content(synth.run(recipe, out=out)) == first
    assert written(out) == parts
    assert synth.verify(out).ok


def test_a_changed_input_runs_again(recipe, recordings, tmp_path):
    synth.run(recipe, out=tmp_path / "out")
    shutil.rmtree(recordings / "no")
    assert synth.info(synth.run(recipe, out=tmp_path / "out"))["labels"] == {"yes": 16}


def test_the_saved_recipe_makes_the_same_data(recipe, tmp_path):
    made = synth.run(recipe, out=tmp_path / "out", seed=7)
    assert synth.run(tmp_path / "out" / "recipe.yaml", out=tmp_path / "again").fingerprint == made.fingerprint


def test_another_recipe_may_not_take_the_folder(recipe, tmp_path):
    synth.run(recipe, out=tmp_path / "out")
    assert synth.run(recipe, out=tmp_path / "out", seed=1).record.version == 2
    with pytest.raises(synth.SynthError, match="made by the recipe 'recipe'"):
        synth.run(recipe.rename(tmp_path / "other.yaml"), out=tmp_path / "out")


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("views", "veiws", "Stage 'louder': Unknown option 'veiws'. Did you mean 'views'"),
        ("stages", "stage", "Did you mean 'stages'"),
        ("stage: audio", "stage: adio", "Did you mean 'audio'"),
        ("Gain", "Gian", "Did you mean 'Gain'"),
        ("min_gain_db", "min_gain", "Did you mean 'min_gain_db'"),
        ("views: 2", "from: spilt", "Did you mean 'split'"),
        ("views: 2", "views: two", "views: Input should be a valid integer"),
        ("views: 2", "views: 2\n    views: 3", "line 9: this key is given twice"),
        ("test: 0.2", "test: [0.2", "not valid YAML"),
        ("test: 0.2", "test: " + "[" * 40 + "]" * 40, "32 levels deep"),
    ],
)
def test_mistakes_are_named_before_anything_runs(recipe, tmp_path, right, wrong, message):
    recipe.write_text(RECIPE.replace(right, wrong))
    with pytest.raises(synth.SynthError, match=message):
        synth.run(recipe, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_set_changes_one_option_of_one_stage(recipe, tmp_path):
    made = synth.run(recipe, out=tmp_path / "out", set="louder.views=3")
    assert made.record.recipe["stages"][2]["views"] == "3"
    assert len(synth.open(made.path / "stages" / "louder")) % 3 == 0
    for change, message in (("lauder.views=3", "Did you mean 'louder'"), ("views=3", "STAGE.OPTION=VALUE")):
        with pytest.raises(synth.SynthError, match=message):
            synth.run(recipe, out=tmp_path / "out", set=change)


def test_a_ready_recipe_reads_the_working_folder_as_its_copy_does(recordings, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    recordings.rename("files")
    assert cli("recipe", "filter", "--out", "filter.yaml")[0] == 0
    assert synth.run("filter", out="ready").fingerprint == synth.run("filter.yaml", out="copy").fingerprint
    assert parse_inline(cli("recipe", "filter")[1]) == parse_inline((tmp_path / "filter.yaml").read_text())
    assert "holds something else" in cli("recipe", "dedup", "--out", "filter.yaml")[2]


def test_words_stay_text():
    assert parse_inline("[yes, no, on, off, 007, null, 1e3]") == [
        "yes",
        "no",
        "on",
        "off",
        "007",
        "null",
        "1e3",
    ]


def test_a_recipe_saved_on_windows_is_the_same_recipe(recipe, tmp_path):
    usual = synth.run(recipe, out=tmp_path / "usual")
    recipe.write_text(
        RECIPE.replace("from: recordings", "From:\u00a0.\\recordings"), encoding="utf-8-sig", newline="\r\n"
    )
    assert synth.run(recipe, out=tmp_path / "windows").fingerprint == usual.fingerprint
