import json
from collections import Counter
from concurrent.futures import CancelledError

import numpy as np
import pytest
import torch
from measure.made_up import READY, blobs, points, write_pictures, write_rows
from optuna.trial import FixedTrial
from samples import write_recordings

import synth
from synth import SynthError
from synth.generators.audio import Compose
from synth.generators.audio.stage import default_effects
from synth.generators.image import LearnedAugment
from synth.mixes.tuning.evidence import risks
from synth.mixes.tuning.policies import AudioPolicies
from synth.mixes.tuning.pool import Pool
from synth.mixes.tuning.scoring import Scorer

QUICK = {"workers": 1, "seeds": 1, "folds": 2}
CLASSES = "abcd"


def report_of(tuned):
    return tuned.record.reports["tune"]["data"]


def each(count, classes=CLASSES):
    return dict.fromkeys(classes, count)


def by_words(train, test):
    """A model that knows only the words which it has seen, with their classes."""
    known = {}
    for batch in train:
        for text, target in zip(batch["text"], batch["target"].numpy(), strict=True):
            for word in text.split():
                known[word] = known.get(word, 0) + target
    nothing = np.zeros(len(train.classes))
    return [
        sum(known.get(word, nothing) for word in text.split()) for batch in test for text in batch["text"]
    ]


def worded(name, counts, *origin, kept=True, **options):
    """Each row has one of 30 words of its class, and a vector that gives the class away."""
    rows = points(name, counts, *origin, apart=6, **options)
    for number, row in enumerate(rows):
        row["text"] = f"{CLASSES[number * 4 // len(rows)]}{number % 30} {name}{number}"
        row["label"] = row["label"] if kept else None
    return rows


@pytest.fixture(scope="module")
def words(tmp_path_factory):
    folder = tmp_path_factory.mktemp("words")
    return {
        name: write_rows(folder / name, rows)
        for name, rows in {
            "real": worded("real", each(12)),
            "partly": worded("real", each(12)) + worded("more", each(30), kept=False),
            "good": worded("good", each(30), "synthetic"),
            "bad": worded("bad", each(30, "dcba"), "synthetic"),
            "test": worded("test", each(30)),
        }.items()
    }


def test_the_good_dataset_is_chosen_and_the_test_rows_are_used_once(words, cli, tmp_path, monkeypatch):
    tested, test = [], Scorer.test
    monkeypatch.setattr(Scorer, "test", lambda *given: tested.append(given) or test(*given))
    sets = {"synthetic": [words["bad"], words["good"]], "test": words["test"]}
    tuned = synth.tune(words["real"], model=by_words, steps=10, trials=4, teacher=False, **sets, **QUICK)
    found = report_of(tuned)
    assert (found["verdict"], len(found["candidates"]), len(tested)) == ("beats the baseline", 5, 2)
    assert found["test"]["gain"]["low"] > 0.2
    assert Counter(text.split()[1].rstrip("0123456789") for text in tuned.table["text"].to_pylist()) == {
        "real": 48,
        "good": 120,
        "test": 120,
    }
    chosen = found["chosen"]
    assert chosen["gain"]["low"] < chosen["gain"]["value"] < chosen["gain"]["high"]
    origins = [o for batch in synth.loader(tuned, columns="origin", workers=0) for o in batch["origin"]]
    assert origins.count("synthetic") / len(origins) == chosen["sampler"]["fraction"]
    said = cli("info", tuned.path)[1]
    assert "(baseline)" in said and "had no say in the choice" in " ".join(said.split())


def test_pseudo_labels_reach_the_loader_and_an_export_and_the_probe_is_named_the_best(words, tmp_path):
    tuned = synth.tune(words["partly"], model=by_words, steps=8, trials=1, **READY, **QUICK)
    rows = [row for row in tuned.table.to_pylist() if row["pseudo_labelled_by"]]
    assert len(rows) == 120 and np.mean([row["label"] == row["text"][0] for row in rows]) > 0.95
    [batch] = synth.loader(tuned, 200, workers=0)
    assert torch.allclose(batch["target"].sum(1), torch.ones(168))
    assert (batch["target"].max(1).values < 1).sum() == 120
    assert report_of(tuned)["probe"]["accuracy"] > 0.95
    synth.export(tuned, out=tmp_path / "out", format="jsonl")
    assert "soft_weights" in next((tmp_path / "out").rglob("train*.jsonl")).read_text()
    with pytest.raises(SynthError, match="Split your data first"):
        synth.split(tuned)


def test_the_baseline_is_kept_where_nothing_can_help(tmp_path):
    real = blobs(tmp_path / "real", each(12), apart=0)
    made = blobs(tmp_path / "made", each(12), "synthetic", apart=0)
    tuned = synth.tune(real, synthetic=made, model="probe", steps=10, trials=8, **READY, **QUICK)
    assert report_of(tuned)["verdict"] == "keeps the baseline"
    assert tuned.table["id"] == real.table["id"] and tuned.rows.is_null("soft_labels").all()
    assert "Nothing clearly beats" in tuned.record.reports["tune"]["notes"][-1]


@pytest.mark.parametrize("count", [2, 3, 30])
def test_the_candidates_share_one_risk_and_the_first_has_at_least_half(count):
    _, favourite, *others = risks(count)
    assert favourite + sum(others) == pytest.approx(0.05) and favourite >= 0.025


def test_a_stopped_search_resumes_and_a_larger_one_goes_on(words, tmp_path, monkeypatch):
    options = (
        {"synthetic": words["good"], "model": "probe", "steps": 5, "out": tmp_path / "out"} | READY | QUICK
    )
    trained, logits = [], Scorer.logits

    def counted(self, arm, fold, steps, seed, advance):
        if len(trained) == 3 and stopping:
            raise CancelledError
        trained.append((arm.candidate.key, seed))
        return logits(self, arm, fold, steps, seed, advance)

    monkeypatch.setattr(Scorer, "logits", counted)
    stopping = True
    with pytest.raises(CancelledError):
        synth.tune(words["real"], trials=3, **options)
    stopping = False
    for trials in (3, 5):
        assert len(report_of(synth.tune(words["real"], trials=trials, **options))["candidates"]) == trials + 1
    assert len(trained) == len({*trained})


def test_folds_keep_groups_whole_and_leave_out_the_children_of_their_rows(tmp_path):
    real = write_rows(tmp_path / "real", points("real", each(12), groups=6))
    pool = Pool(synth.generate("edits", real), [], None, 1)
    rows = pool.rows.load().to_pylist()
    dealt = [pool.folds(3, 0, repeat) for repeat in range(2)]
    assert dealt[0][0].scored.tolist() != dealt[1][0].scored.tolist()
    for folds in dealt:
        assert sorted(np.concatenate([fold.scored for fold in folds])) == [*range(48)]
        for fold in folds:
            held = {rows[i]["group"] for i in fold.scored}
            assert len(held) == 2 and [row["group"] not in held for row in rows] == fold.usable.tolist()


def test_a_tuned_image_policy_is_loaded_at_any_size_and_exported(tmp_path):
    def needs_mixing(train, test):
        """It tells red from blue only after it has seen a mixed target."""
        is_mixed = any((batch["target"] % 1 > 0).any() for batch in train)
        images = torch.cat([batch["image"] for batch in test]).float().mean((2, 3))
        return (images[:, 0] > images[:, 2]).long() * is_mixed

    photos = synth.split(write_pictures(tmp_path / "photos", 20, side=24), test=0.1)
    tuned = synth.tune(photos, model=needs_mixing, steps=1, trials=2, teacher=False, image_size=16, **QUICK)
    assert [t["name"] for t in report_of(tuned)["chosen"]["transforms"]][-1] == "MixUp"
    for source, options, shape, mixed in (
        (tuned, {}, (16, 16), True),
        (tuned.where("label is not null"), {"size": "40x32", "transform": "normalize"}, (32, 40), True),
        (tuned, {"split": "test"}, (16, 16), False),
        (tuned, {"tuned": False}, (24, 24), False),
    ):
        [batch] = synth.loader(source, workers=0, **options)
        assert (batch["image"].shape[2:], bool((batch["target"] % 1 > 0).any())) == (shape, mixed)
    assert synth.export(tuned, out=tmp_path / "out", views=2)["rows"] == 40 + 2 * 36
    lines = (tmp_path / "out" / "train" / "metadata.jsonl").read_text().splitlines()
    assert any(len(json.loads(line)["soft_labels"]) == 2 for line in lines)
    with pytest.raises(SynthError, match="is not one"):
        synth.export(photos, out=tmp_path / "plain", views=2)


def test_a_learned_policy_gives_each_operation_its_chance():
    images = torch.full((400, 3, 4, 4), 100, dtype=torch.uint8)
    views = LearnedAugment({"Invert": (0.25, 0), "Brightness": (0, 30)})(images)
    assert {*views.unique().tolist()} == {100, 155} and 0.15 < (views == 155).float().mean() < 0.35
    with pytest.raises(SynthError, match="Did you mean 'Rotate'"):
        LearnedAugment({"Rotat": (1, 1)})


def test_audio_starts_from_the_default_chain_and_exports_its_views(tmp_path, monkeypatch):
    policies = AudioPolicies()
    baseline = policies.suggest(FixedTrial(policies.starts[0])).transforms
    assert [e.model_dump() for e in Compose(baseline).transforms] == [
        e.model_dump() for e in default_effects()
    ]
    strongest = dict.fromkeys(policies.starts[0], 2)
    assert len(Compose(policies.suggest(FixedTrial(strongest)).transforms).transforms) == len(baseline)
    cheap = [effect for effect in default_effects() if effect.key in ("Shift", "SpecAugment")]
    monkeypatch.setattr("synth.mixes.tuning.policies.default_effects", lambda: cheap)
    monkeypatch.setattr("synth.training.features.SPECTROGRAM_VIEWS", (16, 2))
    clips = write_recordings(tmp_path / "clips", speakers=4, takes=1)
    tuned = synth.tune(clips, steps=2, trials=1, teacher=False, **QUICK)
    [plain], [changed] = (synth.loader(tuned, workers=0, tuned=each) for each in (False, True))
    assert not torch.equal(plain["audio"], changed["audio"])
    assert synth.export(tuned, out=tmp_path / "out", views=1)["rows"] == 16


def test_text_is_exported_with_its_edits(tmp_path):
    rows = [
        {"text": f"please {verb} my card now, {name}", "label": verb}
        for verb in ("block", "renew")
        for name in "ABCD"
    ]
    tuned = synth.tune(write_rows(tmp_path / "rows", rows), steps=2, trials=1, teacher=False, **QUICK)
    assert synth.export(tuned, out=tmp_path / "out", format="csv", views=2)["rows"] == 24


def test_bad_requests(words, tmp_path):
    for source, options, said in [
        (words["real"], {"budget": "soon"}, "such as 90s"),
        (words["real"], {"budget": "0s"}, "above zero"),
        (words["real"], {"budget": 0.001, "steps": 7}, "The budget ran out"),
        (words["real"], {"test": words["real"]}, "leak between splits"),
        (words["good"], {}, "labelled real training rows"),
        (blobs(tmp_path / "one", each(3), groups=1), {}, "of one group"),
    ]:
        with pytest.raises(SynthError, match=said):
            synth.tune(source, model="probe", **READY, **QUICK, **options)
