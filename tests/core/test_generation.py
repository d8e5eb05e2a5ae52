"""The invariants that every generator gets from the engine."""

import json
import shutil
import tracemalloc
from collections import Counter

import numpy as np
import pytest
from filelock import FileLock
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from samples import content, tone, write_audio

import synth
from synth.data import audio
from synth.engine.generator import Generator, Prepared, Rendered
from synth.engine.stage import Run
from synth.generators.audio.stage import Audio


class Dice(Generator):
    """Rejects every roll below `least`."""

    name = "dice"
    part_size = 4
    least: int = 1

    def labels(self):
        return ["red", "blue"]

    def plan(self, draws, bases):
        return {"roll": 1 + draws.integers("roll", 6)}

    def render(self, batch):
        low = Rendered(rejected="too low")
        return [
            Rendered(audio.encode(tone(100 * r), 16_000)) if r >= self.least else low for r in batch["roll"]
        ]


def roll(out, **options):
    return Dice(device="cpu", **options).run(Run(out))


def snapshot(folder):
    return {
        path: (path.read_bytes(), path.stat().st_mtime_ns) for path in folder.rglob("*") if path.is_file()
    }


@settings(max_examples=6, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(batch_size=st.integers(1, 50), workers=st.integers(1, 3))
def test_samples_do_not_depend_on_batch_size_or_workers(recordings, tmp_path, batch_size, workers):
    usual = synth.generate("audio", recordings, out=tmp_path / "usual", views=2)
    out = tmp_path / f"{batch_size}-{workers}"
    other = synth.generate("audio", recordings, out=out, views=2, batch_size=batch_size, workers=workers)
    assert content(other) == content(usual)
    assert other.fingerprint == usual.fingerprint
    assert len({row["sha256"] for row in content(usual)}) == 40


def test_ids_follow_the_seed_and_the_options_but_not_the_path(recordings, tmp_path):
    def ids(name, source=recordings, **options):
        made = synth.generate("audio", source, out=tmp_path / name, **{"effects": ["Gain"]} | options)
        return set(made.table["id"].to_pylist())

    usual = ids("usual")
    assert ids("moved", shutil.copytree(recordings, tmp_path / "elsewhere")) == usual
    assert not ids("seed", seed=1) & usual
    assert not ids("other", effects=[{"name": "Gain", "p": 1}]) & usual


@pytest.mark.parametrize("amount", ["views", "count", "per_class"])
def test_asking_for_more_keeps_the_earlier_samples(recordings, tmp_path, amount):
    options = {"effects": ["Gain"], "out": tmp_path / "out"}
    fewer = content(synth.generate("audio", recordings, **options, **{amount: 3}))
    more = synth.generate("audio", recordings, **options, **{amount: 23})
    assert len(more) == {"views": 460, "count": 23, "per_class": 46}[amount]
    assert all(row in content(more) for row in fewer)
    assert content(synth.generate("audio", recordings, **options, **{amount: 3})) == fewer
    assert content(synth.open(tmp_path / "out@2")) == content(more)
    assert synth.verify(tmp_path / "out").ok


def test_counts_mean_kept_rows_and_rejected_draws_stay_on_record(tmp_path):
    dataset = roll(tmp_path / "out", per_class=15, least=3)
    assert Counter(dataset.table["label"].to_pylist()) == {"red": 15, "blue": 15}
    assert min(dataset.table["roll"].to_pylist()) == 3
    assert set(dataset.rejected["roll"].to_pylist()) == {1, 2}
    assert synth.info(dataset)["rejected"][0]["count"] == len(dataset.rejected) == dataset.record.rejected


def test_draws_are_retried_a_bounded_number_of_times(tmp_path):
    short = roll(tmp_path / "short", count=40, least=6)
    assert short.record.notes == [
        f"{40 - len(short)} of the samples asked for are missing: each was rejected 8 times."
    ]
    with pytest.raises(
        synth.SynthError, match=r"Every sample of 'red' was rejected\. The last reason was: too low"
    ):
        roll(tmp_path / "none", count=4, least=7)


def test_an_interrupted_run_is_unreadable_then_resumes_with_what_it_prepared(tmp_path, monkeypatch):
    rendered, render = [], Dice.render

    def failing(self, batch):
        if len(rendered) >= 8 and self.workers:
            raise KeyboardInterrupt
        rendered.extend([self.prepared.values["day"]] * len(batch))
        return render(self, batch)

    whole = roll(tmp_path / "whole", count=20)
    monkeypatch.setattr(Dice, "render", failing)
    monkeypatch.setattr(Dice, "prepare", lambda self: Prepared({"day": 1}))
    with pytest.raises(KeyboardInterrupt):
        roll(tmp_path / "out", count=20, workers=1)
    with pytest.raises(synth.SynthError, match="unfinished"):
        synth.open(tmp_path / "out")
    assert not list((tmp_path / "out").rglob(".draft*"))

    monkeypatch.setattr(Dice, "prepare", lambda self: Prepared({"day": 2}))
    assert content(roll(tmp_path / "out", count=20)) == content(whole)
    assert rendered == [1] * 20


def test_an_output_that_holds_something_else_is_left_alone(recordings, tmp_path):
    synth.ingest(recordings, out=tmp_path / "other")
    (tmp_path / "theirs").mkdir()
    (tmp_path / "theirs" / "dataset.json").write_text("{}")
    for out in (recordings, tmp_path / "theirs", next(recordings.rglob("*.wav")), tmp_path / "other"):
        before = snapshot(tmp_path)
        with pytest.raises(synth.SynthError, match="holds"):
            roll(out, count=2, seed=1)
        assert {p: s for p, s in snapshot(tmp_path).items() if p.name != ".lock"}.items() <= before.items()


def test_an_output_that_another_run_is_writing_is_refused(tmp_path):
    with FileLock(tmp_path / "out" / ".lock"), pytest.raises(synth.SynthError, match="Another run"):
        roll(tmp_path / "out", count=2)


def test_a_second_run_does_not_augment_the_first_runs_output(recordings):
    before = snapshot(recordings)
    first = synth.generate("audio", recordings, out=recordings / "first", effects=["Gain"])
    synth.export(first, out=recordings / "files")
    assert content(
        synth.generate("audio", recordings, out=recordings / "second", effects=["Gain"])
    ) == content(first)
    assert before.items() <= snapshot(recordings).items()


def test_a_dataset_stands_alone(recordings, tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    noise = write_audio(tmp_path / "noise" / "hum.flac", tone(50, 2, 44_100), 44_100).parent
    rooms = write_audio(tmp_path / "rooms" / "hall.wav", 0.5 ** np.arange(1, 50)).parent
    first = synth.generate("audio", recordings, out=tmp_path / "first", noise=noise, rooms=rooms)
    expected = content(synth.generate("audio", first, out=tmp_path / "second", noise=noise, rooms=rooms))
    shutil.copytree(tmp_path / "second", tmp_path / "moved")
    for name in ("recordings", "noise", "rooms", "first", "second", "cache"):
        shutil.rmtree(tmp_path / name)

    moved = synth.open(tmp_path / "moved")
    assert content(moved) == expected
    assert synth.verify(moved, sample=100)["identical"] == 40
    recording = synth.trace(moved, moved[0]["id"])["parents"][0]["parents"][0]
    assert (recording["origin"], recording["file"]) == ("real", "no/speaker0_nohash_0.wav")


def test_only_training_rows_feed_generators_and_children_inherit(recordings, tmp_path):
    split = synth.split(recordings, test=0.4, out=tmp_path / "split")
    children = synth.generate("audio", split, out=tmp_path / "out", effects=["Gain"])
    assert len(children) == 12
    for child in children:
        parent = split[child["parents"][0]]
        assert (parent["split"], child["group"], child["label"]) == (
            "train",
            parent["group"],
            parent["label"],
        )
        assert (child["origin"], child["depth"], child["generator"]) == ("augmented", 0, "audio")


def test_memory_follows_the_batch_not_the_dataset(tmp_path):
    source = synth.open(write_audio(tmp_path / "in" / "a.wav", tone(440, 1)).parent)

    def peak(views):
        tracemalloc.start()
        Audio(source=source, effects=["Gain"], views=views, workers=1, device="cpu").run(
            Run(tmp_path / str(views))
        )
        used = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return used

    few, many = peak(256), peak(2048)
    assert many - few < 0.05 * 2048 * len(source[0].data)


def test_a_newer_format_is_refused(tmp_path):
    record = roll(tmp_path / "out", count=2).path / "dataset.json"
    record.write_text(json.dumps(json.loads(record.read_text()) | {"synth_format": 3}))
    with pytest.raises(synth.SynthError, match="needs a newer Synth"):
        synth.open(tmp_path / "out")
