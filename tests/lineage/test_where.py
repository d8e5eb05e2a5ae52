"""`--where` filters rows, and can do nothing else."""

import shutil

import pytest
from lineages import build, ids
from pictures import write

import synth


@pytest.fixture
def notes(tmp_path):
    lines = ["it's a group,a,ann,1,", "two,b,ann,5,x", "three,b,bob,9,", "vier \u00e4,a,cy,12,y"]
    return write(tmp_path / "notes.csv", "\n".join(["text,label,speaker,order,My Note", *lines]))


@pytest.mark.parametrize(
    ("condition", "count"),
    [
        ("group = 'ann'", 2),
        ("\"group\" IN ('ann', 'cy') AND Label <> 'b'", 2),
        ("text = 'it''s a group' or text like '%\u00e4' and group = 'cy'", 2),
        ("order between 2 and 9", 2),
        ("length(text) > 3 -- a remark", 3),
        ("regexp_matches(lower(text), '^t') and len(parents) = 0", 2),
        ("case when label = 'a' then true else order > 8 end", 3),
        ("label is distinct from 'a'", 2),
        ("order % 2 = 1 and order > -1.5 and label in ('a', 'b', null)", 3),
        ("true", 4),
    ],
)
def test_conditions_as_people_type_them(notes, condition, count):
    assert synth.info(notes, where=condition)["rows"] == len(synth.open(notes, condition)) == count


@pytest.mark.parametrize(
    ("condition", "cause"),
    [
        ("lable = 'a'", "Did you mean 'label'"),
        ('label = "b"', "single quotes"),
        ("label = \u2018b\u2019", "single quotes"),
        ("label =", "syntax error"),
        ("", "syntax error"),
        ("label = 'z'", "No row of"),
        ("label > 3", "compares label with a number"),
        ("true; copy (select 1) to '{file}'", "`where`"),
        ("true union select 1", "no query"),
        ("true limit 1", "`where`"),
        ("text in (select content from read_text('{secret}'))", "`where`"),
        ("exists (select 1)", "no query"),
        ("read_text('{secret}') is not null", "cannot call read_text"),
        ("current_setting('home_directory') = ''", "cannot call"),
        ("random() < 0.5", "cannot call"),
        ("current_date is not null", "cannot use"),
        ("x" * 200_000, "over the limit"),
    ],
    ids=lambda value: value[:30],
)
def test_anything_else_is_refused(notes, tmp_path, condition, cause):
    places = {"file": tmp_path / "written", "secret": write(tmp_path / "secret", "two")}
    with pytest.raises(synth.SynthError, match=cause):
        synth.info(notes, where=condition.format(**places))
    assert not places["file"].exists()


def test_it_is_a_step_of_the_lineage(photos, tmp_path, cli):
    assert (
        cli("generate", "flip", "--from", photos, "--where", "label = 'cat'", "--out", tmp_path / "out")[0]
        == 0
    )
    cats = synth.open(tmp_path / "out")
    assert ids(cats) == ids(synth.generate("flip", photos, out=tmp_path / "all"), label="cat")
    shutil.rmtree(photos)
    shutil.rmtree(tmp_path / "cache")
    report = synth.info(cats)
    assert (
        report["stages"] == ["ingest", "where", "flip"]
        and "Only the rows where label = 'cat'." in report["notes"]
    )
    assert cats.record.options["where"] == "label = 'cat'" and synth.verify(cats).ok


def test_every_face_takes_it(photos, tmp_path):
    mixed, cats = build(photos, tmp_path), "label = 'cat'"
    count = len(ids(mixed, label="cat"))
    assert synth.export(mixed, where=cats, out=tmp_path / "files")["rows"] == count
    both = synth.mix(real=tmp_path / "split", synthetic=tmp_path / "views", where=cats, out=tmp_path / "cats")
    recipe = write(tmp_path / "recipe.yaml", f"stages:\n- stage: balance\n  from: mix\n  where: {cats}")
    assert len(both) == len(synth.run(recipe, out=tmp_path / "run")) == count
    loaded = {sample for batch in synth.loader(mixed, 8, where=cats, workers=0) for sample in batch["id"]}
    assert loaded == ids(mixed, label="cat", split="train")
    with pytest.raises(synth.SynthError, match="reads no dataset"):
        synth.generate("silence", count=1, where=cats, out=tmp_path / "none")


def test_filtering_away_the_test_rows_does_not_let_them_in_as_noise(recordings, tmp_path):
    split = synth.split(recordings, out=tmp_path / "split")
    effects = [{"name": "BackgroundNoise", "source": recordings, "p": 1}]
    views = synth.generate(
        "audio", split, views=3, effects=effects, where="split = 'train'", out=tmp_path / "out"
    )
    noises = {each["id"] for sample in ids(views) for each in synth.trace(views, sample)["mixed_in"]}
    assert noises and not noises & ids(split, split="test")
