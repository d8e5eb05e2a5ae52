"""Updates give what a fresh build gives, for the cost of what changed."""

import shutil

import pytest
from lineages import add_photo, build, by_file, decide, ids, rows_of, write_album, write_cutouts
from pictures import picture, write
from samples import tone, write_audio

import synth
from synth.curate.filters import signals
from synth.data.leakage import leaking


def test_an_update_renders_only_the_new_rows(photos, tmp_path, rendered):
    old = build(photos, tmp_path, "randaugment")
    for number in range(100, 108):
        add_photo(photos, "cat", number)
    rendered.clear()
    new = synth.update(old)
    assert {*rendered} == ids(new, origin="augmented") - ids(old) and len(rendered) == 12
    assert ids(old, split="test") < ids(new, split="test") and ids(old, split="train") < ids(
        new, split="train"
    )
    assert (
        new.record.version == 2 and synth.verify(new, sample=100).ok and not (new.path / "updating").exists()
    )
    assert synth.update(new).record == new.record and len(synth.open(tmp_path / "real")) == 20


@pytest.mark.parametrize(("generator", "most"), [("flip", 4), ("cutmix", 16), ("mixup", 16)])
def test_a_plain_folders_second_run_is_the_fresh_result(photos, tmp_path, rendered, generator, most):
    synth.generate(generator, photos, views=2, out=tmp_path / "out")
    add_photo(photos, "cat", 99)
    (photos / "dog" / "1.png").rename(photos / "cat" / "1.png")
    rendered.clear()
    second = synth.generate(generator, photos, views=2, out=tmp_path / "out")
    assert 4 <= len(rendered) <= most
    fresh = synth.generate(generator, photos, views=2, out=tmp_path / "fresh")
    assert rows_of(second) == rows_of(fresh) and second.fingerprint == fresh.fingerprint
    assert [sample.data for sample in second] == [sample.data for sample in fresh]


def test_scenes_mostly_stay_when_a_cut_out_is_added(tmp_path, rendered):
    options = {"size": 64, "objects": (2, 2), "out": tmp_path / "out"}
    synth.generate("scenes", write_cutouts(tmp_path / "things", 10), **options)
    rendered.clear()
    assert len(synth.generate("scenes", write_cutouts(tmp_path / "things", 11), **options)) == 11
    assert len(rendered) < 6


@pytest.mark.parametrize("generator", ["flip", "cutmix"])
def test_reused_rows_inherit_what_their_parents_have_now(photos, tmp_path, rendered, generator):
    def listed(headings, cells):
        lines = (
            f"{file.relative_to(tmp_path)},{cells(i)}" for i, file in enumerate(sorted(photos.rglob("*.png")))
        )
        return write(tmp_path / "list.csv", "\n".join([f"file,{headings}", *lines]))

    synth.generate(generator, listed("label,weight,old,note", lambda i: f"a,1,x,{i}"), out=tmp_path / "out")
    table = listed("label,weight,note,new", lambda i: f"{'ab'[i == 3]},{1 + (i == 5)},n{i},y")
    rendered.clear()
    second = synth.generate(generator, table, out=tmp_path / "out")
    assert len(rendered) == 1 if generator == "flip" else len(rendered) < 10
    assert rows_of(second) == rows_of(synth.generate(generator, table, out=tmp_path / "fresh"))


def test_lines_that_come_and_go_leave_the_other_texts_alone(tmp_path, rendered):
    lines = [f"the quick fox number {i % 30} jumps over a dog,{'ab'[i % 2]}" for i in range(40)]
    table = write(tmp_path / "notes.csv", "\n".join(["text,label", *lines]))
    old = build(table, tmp_path, "edits")
    write(table, "\n".join(["text,label", "a line that is new at the top,a", *lines[:15], *lines[16:]]))
    rendered.clear()
    new = synth.update(old)
    assert len(ids(new, origin="real") ^ ids(old, origin="real")) == 2 and not {*rendered} & ids(old)
    assert ids(old, split="test") & ids(new) <= ids(new, split="test") and len(ids(old, origin="real")) == 40


def test_a_recipes_second_run_and_its_update_reuse_rows(photos, tmp_path, rendered):
    stages = "[{stage: ingest, from: photos}, {stage: split}, {stage: flip}, "
    stages += "{stage: mix, real: split, synthetic: flip}]"
    recipe = write(tmp_path / "recipe.yaml", f"stages: {stages}")
    held = ids(synth.run(recipe, out=tmp_path / "out"), split="test")
    for number, again in enumerate([lambda out: synth.run(recipe, out=out), synth.update, synth.update], 2):
        add_photo(photos, "cat", 100 + number)
        shutil.rmtree(tmp_path / "out" / "stages") if number == 4 else None
        rendered.clear()
        made = again(tmp_path / "out")
        assert len(rendered) <= 1 and made.record.version == number and held <= ids(made, split="test")
    assert synth.verify(made).ok and len(synth.open(tmp_path / "out@1")) == 36


def test_a_held_out_photo_stays_so_when_it_is_edited_moved_or_away_for_a_while(photos, tmp_path):
    def held():
        rows = synth.split(photos, test=0.3, out=tmp_path / "out").table.to_pylist()
        return {row["file"] for row in rows if row["split"] == "test"}

    edited, moved, away, *_ = sorted(first := held())
    write(photos / edited, picture(77, 16, 16))
    (photos / moved).rename(photos / "dog" / "moved.png")
    (photos / away).rename(tmp_path / "away.png")
    assert held() >= first - {moved, away} | {"dog/moved.png"}
    add_photo(photos, "dog", 101)
    held()
    (tmp_path / "away.png").rename(photos / "cat" / "back.png")
    assert "cat/back.png" in held()


def test_the_user_may_ask_for_another_split(photos, tmp_path):
    def held(**options):
        return ids(synth.split(photos, out=tmp_path / "out", **options), split="test")

    first, more, fewer = held(test=0.2), held(test=0.4), held(test=0.1)
    assert (len(more), len(fewer)) == (8, 2) and first < more and fewer < more
    assert held(test=0.2, seed=1) == ids(synth.split(photos, seed=1, out=tmp_path / "fresh"), split="test")


def test_groups_that_would_swallow_the_training_rows_are_refused(photos, tmp_path):
    files = [file.relative_to(tmp_path) for file in sorted(photos.rglob("*.png"))]
    table = write(tmp_path / "list.csv", "\n".join(["file,label", *(f"{file},a" for file in files)]))
    first = synth.split(table, test=0.4, out=tmp_path / "out")
    write(table, "\n".join(["file,label,speaker", *(f"{file},a,s{i % 3}" for i, file in enumerate(files))]))
    with pytest.raises(synth.SynthError, match="give another `seed`"):
        synth.update(first)
    assert synth.open(first.path).record == first.record


def test_an_update_reads_decisions_again_and_keeps_a_where(photos, tmp_path):
    real = synth.ingest(photos, out=tmp_path / "real")
    first, second = (by_file(real, name)["id"] for name in ("cat/0.png", "cat/2.png"))
    reviewed = synth.review(
        real, decisions=decide(tmp_path / "d.jsonl", (first, "reject")), out=tmp_path / "r"
    )
    views = synth.generate("flip", reviewed, where="label = 'cat'", out=tmp_path / "views")
    decide(tmp_path / "d.jsonl", (first, "reject"), (second, "relabel", "dog"))
    add_photo(photos, "dog", 99)
    assert (len(views), synth.info(synth.update(views))["labels"]) == (9, {"cat": 8})


def test_a_held_out_clip_never_becomes_noise_in_an_update(recordings, tmp_path):
    split = synth.split(recordings, out=tmp_path / "split")
    effects = [{"name": "BackgroundNoise", "source": recordings, "p": 1}]
    views = synth.generate("audio", split, effects=effects, out=tmp_path / "views")
    mixed = synth.mix(real=split, synthetic=views, out=tmp_path / "mix")
    assert synth.update(mixed).record.version == 1
    for speaker in range(5, 10):
        write_audio(recordings / "yes" / f"speaker{speaker}_nohash_0.wav", tone(300 + speaker))
    updated = synth.update(mixed)
    noises = {n["id"] for i in ids(updated, origin="augmented") for n in synth.trace(updated, i)["mixed_in"]}
    assert noises and not noises & ids(updated, split="test") and synth.verify(updated).ok


def test_sources_that_are_gone(photos, tmp_path, cli):
    more = shutil.copytree(photos / "cat", tmp_path / "more" / "owl").parent
    mixed = synth.mix(real=[photos, more], out=tmp_path / "mix")
    shutil.rmtree(more)
    add_photo(photos, "cat", 99)
    assert (
        "more is gone, so its rows stay" in cli("update", mixed.path)[2] and len(synth.open(mixed.path)) == 31
    )
    shutil.rmtree(photos)
    with pytest.raises(synth.SynthError, match="nothing to update"):
        synth.update(mixed)
    with pytest.raises(synth.SynthError, match="not a dataset that Synth wrote"):
        synth.update(tmp_path)


def test_a_filter_measures_only_the_new_files(photos, tmp_path, monkeypatch):
    first, measured = synth.filter(photos, max_blur=0.99, out=tmp_path / "out"), []
    monkeypatch.setattr(signals, "_blur", lambda grey: measured.append(grey) or 0.5)
    add_photo(photos, "cat", 99)
    assert len(synth.update(first)) == len(first) + 1 and len(measured) == 1


def test_what_an_update_held_out_stays_so_when_the_commands_are_run_again(photos, tmp_path):
    mixed, numbers = build(photos, tmp_path), iter(range(100, 200))
    for _ in range(8):
        add_photo(photos, "cat", next(numbers))
    held = ids(synth.update(mixed), split="test")
    for _ in range(40):
        add_photo(photos, "cat", next(numbers))
    again = build(photos, tmp_path)
    assert not held <= ids(synth.open(tmp_path / "split"), split="test")
    assert held <= ids(again, split="test") and not leaking(again.rows, [again]).any()


def test_two_versions_of_one_split_become_one(photos, tmp_path):
    build(photos, tmp_path)
    for number in range(100, 120):
        add_photo(photos, "cat", number)
        if number == 107:
            split = synth.split(
                synth.ingest(photos, out=tmp_path / "real"), test=0.25, out=tmp_path / "split"
            )
            mixed = synth.mix(real=split, synthetic=tmp_path / "views", out=tmp_path / "mix")
    assert synth.info(synth.update(mixed))["stages"] == ["ingest", "split", "flip", "mix"]


def test_a_held_out_text_stays_so_when_it_is_edited_and_takes_no_neighbour_along(tmp_path):
    def split(texts):
        table = write(tmp_path / "t.csv", "\n".join(["text,label", *(f"{text},a" for text in texts)]))
        rows = synth.split(table, out=tmp_path / "out").table.to_pylist()
        return {row["text"] for row in rows if row["split"] == "test"}

    held = split(texts := [f"text {number}" for number in range(50)])
    assert split(texts := [text + "." * (text in held) for text in texts]) == {f"{text}." for text in held}
    assert split(text for text in texts if text != f"{min(held)}.") == {
        f"{text}." for text in held - {min(held)}
    }


def test_a_copied_project_reads_its_own_sources(tmp_path):
    build(write_album(tmp_path / "old" / "photos"), tmp_path / "old")
    new = shutil.copytree(tmp_path / "old", tmp_path / "new")
    for number in (98, 99):
        add_photo(new / "photos", "cat", number)
        assert len(ids(synth.update(new / "mix"), origin="real")) == number - 77
