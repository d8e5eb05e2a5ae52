"""Nothing in training shares a group, a picture, a sound or an ancestor with a held-out row, by any route."""

import json
import shutil

import numpy as np
import pytest
from pictures import picture, write, write_photos
from samples import content, tone, write_audio, write_recordings

import synth
from synth.generators.audio import BackgroundNoise, Compose


def rows_of(dataset, split):
    return [row for row in dataset.table.to_pylist() if row["split"] == split]


def ids_of(dataset, split):
    return {row["id"] for row in rows_of(dataset, split)}


def write_scene(path, seed, **options):
    from PIL import Image

    coarse = np.random.default_rng(seed).integers(0, 256, (6, 6, 3), np.uint8)
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(coarse).resize((96, 96), Image.Resampling.BICUBIC).save(path, **options)


@pytest.mark.parametrize("differs_in", ["label", "caption"])
def test_copies_that_dedup_keeps_stay_on_one_side(tmp_path, differs_in):
    lines = [f"file_name,{differs_in}"]
    for i in range(12):
        for copy, quality in (("a", 95), ("b", 80), ("c", 70)):
            write_scene(tmp_path / "in" / f"{i}{copy}.jpg", i, quality=quality)
            lines.append(f"{i}{copy}.jpg,kind {copy}")
    write(tmp_path / "in" / "metadata.csv", "\n".join(lines))
    distinct = synth.dedup(tmp_path / "in", method="hash", out=tmp_path / "distinct")
    groups = {(row["file"][:-5], row["group"]) for row in distinct.table.to_pylist()}
    assert (len(distinct), len(groups), len({group for _, group in groups})) == (36, 12, 12)
    split = synth.split(distinct, test=0.25, out=tmp_path / "split")
    train, test = ({row["file"][:-5] for row in rows_of(split, side)} for side in ("train", "test"))
    assert (len(train), len(test), train & test) == (9, 3, set())


def test_views_of_a_dropped_copy_leak_into_the_test_split_of_the_copy_that_stays(tmp_path):
    for i in range(4):
        write_scene(tmp_path / "in" / "cat" / f"{i}a.jpg", i, quality=95)
        write_scene(tmp_path / "in" / "cat" / f"{i}b.jpg", i, quality=75)
    views = synth.generate("flip", tmp_path / "in", out=tmp_path / "views")
    distinct = synth.dedup(tmp_path / "in", method="hash", out=tmp_path / "distinct")
    split = synth.split(distinct, test=0.25, out=tmp_path / "split")
    mixed = synth.mix(real=split, synthetic=views, drop_leaks=True, out=tmp_path / "mix")
    assert len(mixed.rejected) == 2


def test_a_phrase_that_every_speaker_says_does_not_join_the_speakers(tmp_path):
    lines = [
        f"{text},{who}" for who in "abcd" for text in ("thank you so much", f"{who} {who * 2} {who * 3}")
    ]
    source = write(tmp_path / "chat.csv", "\n".join(["text,speaker", *lines]))
    distinct = synth.dedup(tmp_path / "chat.csv", out=tmp_path / "distinct")
    assert source.exists() and sorted(distinct.table["group"].to_pylist()) == ["a", "a", "b", "c", "d"]


@pytest.fixture
def cutmixed(tmp_path):
    photos = write_photos(tmp_path / "photos", each=8, classes=("cat", "dog"))
    views = synth.generate("cutmix", photos, views=3, out=tmp_path / "views")
    return photos, views, synth.mix(real=photos, synthetic=views, out=tmp_path / "mix")


def assert_no_parent_is_held_out(split, views):
    parents = dict(zip(views.table["id"].to_pylist(), views.table["parents"].to_pylist(), strict=True))
    held = {row.get("source_id") or row["id"] for row in rows_of(split, "test")}
    trained = {row.get("source_id") or row["id"] for row in rows_of(split, "train")} & {*parents}
    assert len(held) == 4
    assert trained == {child for child, own in parents.items() if not held & {*own}}
    assert 0 < len(trained) < 36


@pytest.mark.parametrize("layout", ["folder", "parquet", "webdataset"])
def test_second_parents_survive_an_export(cutmixed, tmp_path, layout):
    _, views, mixed = cutmixed
    synth.export(mixed, format=layout, out=tmp_path / "export")
    split = synth.split(tmp_path / "export", test=0.25, out=tmp_path / "split")
    assert_no_parent_is_held_out(split, views)
    child = next(row for row in rows_of(split, "train") if row["origin"] == "augmented")
    assert [parent["origin"] for parent in synth.trace(split, child["id"])["parents"]] == ["real", "real"]


@pytest.mark.parametrize("whole", [True, False])
def test_an_export_without_hashes_keeps_its_parents_too(cutmixed, tmp_path, whole):
    photos, views, mixed = cutmixed
    synth.export(mixed if whole else views, out=tmp_path / "export")
    metadata = tmp_path / "export/train/metadata.jsonl"
    rows = [json.loads(line) for line in metadata.read_text().splitlines()]
    metadata.write_text(
        "\n".join(json.dumps({k: row[k] for k in row if k != "ancestor_hashes"}) for row in rows)
    )
    again = synth.mix(real=[tmp_path / "export", *[photos] * (not whole)], out=tmp_path / "again")
    assert_no_parent_is_held_out(synth.split(again, test=0.25, out=tmp_path / "split"), views)


def test_ancestors_that_an_export_left_out_are_still_known(cutmixed, tmp_path):
    photos, views, _ = cutmixed
    flipped = synth.generate("flip", views, out=tmp_path / "flipped")
    synth.export(flipped, out=tmp_path / "first")
    synth.export(tmp_path / "first", format="parquet", out=tmp_path / "second")
    real, partners = synth.open(photos), [parents[1] for parents in views.table["parents"].to_pylist()]
    held = real[partners[0]]
    write(tmp_path / "held" / held["label"] / "renamed.png", held.data)
    related = sum(held["id"] in parents for parents in views.table["parents"].to_pylist())
    options = {"synthetic": tmp_path / "second", "test": tmp_path / "held"}
    assert len(synth.mix(**options, drop_leaks=True, out=tmp_path / "safe").rejected) == related > 3
    with pytest.raises(synth.SynthError, match="leak"):
        synth.validate(tmp_path / "second", test=tmp_path / "held")


def test_a_resampled_export_is_still_the_same_recordings(tmp_path):
    recordings = write_recordings(tmp_path / "in")
    synth.export(recordings, sample_rate=8000, out=tmp_path / "export")
    shutil.copy(recordings / "yes/speaker0_nohash_0.wav", write(tmp_path / "held/yes/a.wav", b""))
    mixed = synth.mix(real=tmp_path / "export", test=tmp_path / "held", drop_leaks=True, out=tmp_path / "mix")
    assert mixed.rejected["source_file"].to_pylist() == ["yes/speaker0_nohash_0.wav"]


def test_an_export_names_no_other_rows_speaker(tmp_path):
    write(tmp_path / "in/metadata.csv", "file_name,label,speaker\na.png,x,ann\nb.png,y,bob")
    for seed, name in enumerate("ab"):
        write(tmp_path / "in" / f"{name}.png", picture(seed))
    synth.export(synth.generate("mixup", tmp_path / "in", out=tmp_path / "views"), out=tmp_path / "export")
    lines = (tmp_path / "export/train/metadata.jsonl").read_text().splitlines()
    assert [('"ann"' in line) + ('"bob"' in line) for line in lines] == [1, 1]
    assert [len(json.loads(line)["ancestor_hashes"].split()) for line in lines] == [4, 4]


SOUNDS = {"BackgroundNoise": ("noise", "noise"), "Reverb": ("rooms", "room")}


@pytest.mark.parametrize("effect", SOUNDS)
@pytest.mark.parametrize("named_in", ["stage", "effect"])
def test_held_out_clips_are_not_mixed_into_views(recordings, tmp_path, effect, named_in):
    option, drawn = SOUNDS[effect]
    split = synth.split(recordings, test=0.4, out=tmp_path / "split")
    options = {
        "effects": [{"name": effect, "p": 1} | ({"source": recordings} if named_in == "effect" else {})]
    }
    options |= {option: recordings} if named_in == "stage" else {}
    views = synth.generate("audio", split, views=4, out=tmp_path / "views", **options)
    again = synth.generate("audio", views, out=tmp_path / "again", **options)
    for made in (views, again):
        used = {row[effect][drawn] for row in made.table.to_pylist()}
        assert len(used) > 6 and used <= ids_of(split, "train")
    assert content(synth.generate("audio", split, views=4, out=views.path, **options)) == content(views)
    assert synth.verify(again).ok
    assert len(synth.mix(real=split, synthetic=[views, again], out=tmp_path / "mix").rejected) == 0
    [sound] = synth.trace(views, views[0]["id"])["mixed_in"] or [{"id": views[0]["parents"][0]}]
    assert sound["id"] == views[0][effect][drawn]


def test_holding_out_a_noise_drops_the_views_that_hold_it(recordings, tmp_path):
    effects = [{"name": "BackgroundNoise", "p": 1}]
    views = synth.generate(
        "audio", recordings, views=3, noise=recordings, effects=effects, out=tmp_path / "v"
    )
    split = synth.split(
        synth.mix(real=recordings, synthetic=views, out=tmp_path / "mix"), out=tmp_path / "split"
    )
    held = ids_of(split, "test")
    clean = [
        r["id"] for r in views.table.to_pylist() if not held & {*r["parents"], r["BackgroundNoise"]["noise"]}
    ]
    assert [row["id"] for row in rows_of(split, "train") if row["origin"] != "real"] == clean
    assert 20 < len(clean) < 48


def test_noises_that_audiomentations_draws_count_too(recordings, tmp_path):
    noises = tmp_path / "noises"
    for name, hertz in (("train/hum/a.wav", 3000), ("test/hum/b.wav", 6000)):
        write_audio(noises / name, tone(hertz))
    effects = [{"name": "AddBackgroundNoise", "sounds_path": noises, "p": 1}]
    views = synth.generate("audio", recordings, effects=effects, out=tmp_path / "views")
    spectra = np.abs(np.fft.rfft([sample.decode() for sample in views]))
    assert spectra[:, 1500].min() > 20 * spectra[:, 3000].max()
    with pytest.raises(synth.SynthError, match="mixed in"):
        synth.mix(synthetic=views, test=noises / "train", out=tmp_path / "mix")


def test_held_out_photos_are_no_backgrounds(tmp_path):
    for i in range(8):
        pixels = np.dstack([picture(i, 40, 40), np.pad(np.full((24, 24), 255, np.uint8), 8)])
        write(tmp_path / "in" / "thing" / f"{i}.png", pixels)
    split = synth.split(tmp_path / "in", test=0.5, out=tmp_path / "split")
    scenes = synth.generate(
        "scenes", split, backgrounds=tmp_path / "in", size=32, views=5, out=tmp_path / "s"
    )
    assert {row["background"]["source"] for row in scenes.table.to_pylist()} == ids_of(split, "train")


@pytest.mark.parametrize("given", ["name", "effect", "composed"])
def test_the_loader_mixes_in_no_held_out_clip(tmp_path, given):
    for i in range(8):
        write_audio(tmp_path / "in" / "beep" / f"{i}.wav", tone(500 * (i + 1)))
    split = synth.split(tmp_path / "in", test=0.5, out=tmp_path / "split")
    options = {"source": tmp_path / "in", "p": 1, "min_snr_db": 0, "max_snr_db": 0}
    effect = BackgroundNoise(**options)
    transform = {
        "name": {"name": "BackgroundNoise"} | options,
        "effect": effect,
        "composed": Compose([effect]),
    }
    loader = synth.loader(split, 4, transform=transform[given], workers=0)
    waves = np.concatenate([batch["audio"] for _ in range(8) for batch in loader])
    heard = np.abs(np.fft.rfft(waves))[:, 250::250][:, :8].max(0) > 200
    assert {f"beep/{i}.wav" for i in np.flatnonzero(heard)} == {r["file"] for r in rows_of(split, "train")}


def test_noise_that_is_all_held_out_is_refused(recordings, tmp_path):
    split = synth.split(recordings, out=tmp_path / "split")
    shutil.copy(recordings / rows_of(split, "test")[0]["file"], write(tmp_path / "noise/a.wav", b""))
    with pytest.raises(synth.SynthError, match=r"Every row of .*noise is held out"):
        synth.generate("audio", split, noise=tmp_path / "noise", out=tmp_path / "views")


def test_a_recipe_mixes_in_nothing_that_an_earlier_stage_holds_out(cli, recordings, tmp_path):
    stages = [
        {"stage": "split", "from": "recordings", "test": 0.4},
        {"stage": "silence", "count": 30},
        {"stage": "audio", "noise": "recordings", "effects": [{"name": "BackgroundNoise", "p": 1}]},
        {"stage": "mix", "real": "split", "synthetic": "audio"},
    ]
    status, _, said = cli("run", write(tmp_path / "my.yaml", {"stages": stages}), "--out", tmp_path / "out")
    assert status == 0 and "Real rows: 12 train (60.0%), 8 test (40.0%)." in said
    mixed = synth.open(tmp_path / "out")
    used = [row["noise"] for row in mixed.table["BackgroundNoise"].drop_null().to_pylist()]
    assert len(used) == 30 and not ids_of(mixed, "test") & {*used}


def test_a_group_typed_in_capitals_is_the_same_group(tmp_path):
    lines = [f"note {i},{'Pp'[i % 2]}{i // 2}" for i in range(20)]
    split = synth.split(write(tmp_path / "a.csv", "\n".join(["text,group", *lines])), out=tmp_path / "out")
    assert len({row["group"].lower() for row in rows_of(split, "test")}) == 2
    assert (len(rows_of(split, "test")), len(split)) == (4, 20)


@pytest.mark.parametrize("heading", ["patient_id", "Subject ID", "participant"])
def test_a_table_whose_every_patient_is_in_both_splits_is_refused(tmp_path, heading):
    rows = ["one,al,train", "two,bo,train", "three,al,test", "four,bo,test"]
    with pytest.raises(synth.SynthError, match="Every training row"):
        synth.open(write(tmp_path / "a.csv", "\n".join([f"text,{heading},split", *rows])))


def test_roboflows_copies_of_a_photo_stay_together(tmp_path):
    for i in range(15):
        write(tmp_path / "in/cat" / f"photo{i // 3}_jpg.rf.{i:032x}.jpg", picture(i))
    held = rows_of(synth.split(tmp_path / "in", out=tmp_path / "out"), "test")
    assert (len(held), len({row["file"].partition(".rf.")[0] for row in held})) == (3, 1)


def test_a_users_own_id_does_not_hide_an_exports_parents(tmp_path):
    source = write(tmp_path / "a.csv", "id,text\n7,one two three four\n8,five six seven eight")
    views = synth.generate("edits", source, out=tmp_path / "views")
    synth.export(synth.mix(real=source, synthetic=views, out=tmp_path / "mix"), out=tmp_path / "export")
    rows = synth.open(tmp_path / "export").table.to_pylist()
    assert [row["source_source_id"] for row in rows] == ["7", "8", "7", "8"]
    assert [row["parents"] for row in rows] == [[], [], [rows[0]["id"]], [rows[1]["id"]]]
