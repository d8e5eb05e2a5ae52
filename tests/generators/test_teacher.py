import gc
import runpy
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import tiny_models
import torch
import transformers
from PIL import Image
from torch import nn

import synth
from synth.data.dataset import Dataset
from synth.engine.draws import Draws
from synth.generators.image import Normalize
from synth.generators.teacher import Distillation, Targets, load_teacher
from synth.generators.teacher.storage import RecordLayout
from synth.generators.teacher.views import image_chain
from synth.models.folding import without_batch_norms

HERE = {"workers": 0, "device": "cpu"}
GPT = "distilbert/distilgpt2"


@pytest.fixture
def photos(tmp_path):
    rng = np.random.default_rng(0)
    for label in ("cat", "dog"):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for i in range(5):
            picture = Image.fromarray(rng.integers(0, 256, (4, 4, 3), np.uint8)).resize((24 + i, 30))
            picture.convert("L" if i == 4 else "RGB").save(tmp_path / "photos" / label / f"{i}.png")
    return tmp_path / "photos"


def module(classes, inputs=3 * 16 * 16):
    """Linear in every pixel, so that any other view gives other logits."""
    torch.manual_seed(0)
    network = nn.Sequential(nn.Flatten(), nn.Linear(inputs, classes))
    nn.init.normal_(network[1].weight, std=0.2)
    return network.requires_grad_(False)


def cache(source, out, teacher, classes=None, **options):
    names = classes or [str(number) for number in range(teacher[1].out_features)]
    options = {"size": 16, "views": 3, "device": "cpu"} | options
    return synth.generate("teacher", source, model=teacher, classes=names, out=out, **options)


def by_id(loaders, key):
    return {i: value for loader in loaders for b in loader for i, value in zip(b["id"], b[key], strict=True)}


@pytest.mark.parametrize("extra", [[], ["mixup"], ["cutmix"], ["mosaic"]])
def test_the_student_sees_the_very_view_that_the_teacher_saw(photos, tmp_path, extra):
    teacher = module(2)
    made = cache(photos, tmp_path / "out", teacher, transforms=["crop", "flip", "randaugment", *extra])
    assert len(made) == 10
    shutil.rmtree(photos)
    loader, seen = synth.loader(made, 4, **HERE), set()
    for _ in range(3):
        for batch in loader:
            assert torch.allclose(
                batch["teacher"].log_probs.float(), teacher(batch["image"] / 255).log_softmax(1), atol=5e-3
            )
            seen |= set(zip(batch["id"], batch["view"].tolist(), strict=True))
    assert len(seen) == 30
    whole = by_id([synth.loader(made, 10, shuffle=False, **HERE)], "image")
    shards = by_id(
        [synth.loader(made, 2, shard=(rank, 2), workers=rank, device="cpu") for rank in (0, 1)], "image"
    )
    assert shards.keys() == whole.keys()
    assert all((shards[i] == whole[i]).all() for i in whole)


def test_a_view_takes_under_64_bytes_and_the_size_is_told_first(photos, tmp_path, capsys):
    made = cache(photos, tmp_path / "out", module(1000))
    assert [(made.path / "media" / f"{pack}.pack").stat().st_size for pack in made.record.packs] == [30 * 55]
    err = capsys.readouterr().err
    assert err.index("30 views of 55 bytes") < err.index("10/10", err.index("teacher"))
    assert [
        RecordLayout("top-k", n, 4, []).record["indices"].base.itemsize for n in (256, 257, 65_536, 65_537)
    ] == [1, 2, 2, 4]


@pytest.mark.parametrize(("built_for", "temperature"), [(1, 1), (2, 4)])
def test_a_dense_cache_gives_the_online_loss_and_gradient(photos, tmp_path, built_for, temperature):
    teacher = module(50)
    made = cache(photos, tmp_path / "out", teacher, storage="dense", temperature=built_for)
    loader = synth.loader(made, 10, **HERE)
    [batch], loss = loader, Distillation(loader, temperature)
    logits = torch.randn(10, 50, requires_grad=True)
    cached, online = loss(logits, batch), loss(logits, batch, teacher(batch["image"] / 255))
    scaled = [(x / temperature).log_softmax(1) for x in (logits, teacher(batch["image"] / 255))]
    textbook = temperature**2 * nn.functional.kl_div(*scaled, reduction="batchmean", log_target=True)
    assert online.item() == pytest.approx(textbook.item(), rel=1e-5)
    assert cached.item() == pytest.approx(online.item(), rel=1e-3)
    ours, theirs = (torch.autograd.grad(value, logits)[0] for value in (cached, online))
    assert (ours - theirs).norm() < 1e-3 * theirs.norm()


def stored(form, logits, kept, temperature=1):
    layout = RecordLayout(form, logits.shape[1], kept, [], temperature)
    records = layout.records({}, len(logits))
    layout.fill(records, logits, Draws(np.arange(len(logits))))
    tail = torch.tensor(records["log_tail"].copy()) if form == "top-k" else None
    return Targets(
        layout.classes,
        torch.tensor(records["log_probs"].copy()),
        torch.tensor(records["indices"].astype(int)),
        tail,
        temperature,
    )


@pytest.mark.parametrize("temperature", [1, 2])
def test_sampled_logits_are_unbiased(temperature):
    torch.manual_seed(0)
    teacher, student = torch.randn(1, 40) * 1.5, torch.randn(1, 40, requires_grad=True)
    targets, many = stored("sampled", teacher.expand(40_000, -1), 3, temperature), student.expand(40_000, -1)
    assert torch.allclose(targets.probabilities().mean(0), (teacher / temperature).softmax(1)[0], atol=0.002)
    estimate, truth = (
        targets.divergence(many).mean(),
        Targets.of_logits(teacher).divergence(student, temperature).mean(),
    )
    assert estimate.item() == pytest.approx(truth.item(), rel=0.01)
    assert torch.allclose(*(torch.autograd.grad(loss, student)[0] for loss in (estimate, truth)), atol=0.002)


def test_a_top_k_cache_is_exact_at_its_temperature_and_refuses_another(photos, tmp_path):
    teacher = module(50)
    made = cache(photos, tmp_path / "out", teacher, top_k=3, temperature=2)
    loader = synth.loader(made, 10, **HERE)
    [batch], student = loader, torch.randn(10, 50, requires_grad=True)
    logits, top = teacher(batch["image"] / 255), batch["teacher"].indices

    def grouped(logits):
        kept = (logits / 2).softmax(1).gather(1, top)
        return torch.cat([kept, 1 - kept.sum(1, keepdim=True)], 1)

    textbook = 4 * nn.functional.kl_div(grouped(student).log(), grouped(logits), reduction="batchmean")
    cached = Distillation(loader)(student, batch)
    assert cached.item() == pytest.approx(textbook.item(), rel=2e-3)
    ours, theirs = (torch.autograd.grad(loss, student)[0] for loss in (cached, textbook))
    assert (ours - theirs).norm() < 2e-3 * theirs.norm()
    assert Distillation(loader, 2)(logits, batch).abs() < 1e-4
    assert synth.verify(made)["differences"]["teacher"] < 1e-4
    with pytest.raises(synth.SynthError, match=r"own temperature, 2\. For 1, build one with --temperature 1"):
        Distillation(loader, 1)(student, batch)
    with pytest.raises(synth.SynthError, match="only at its own temperature"):
        stored("sampled", logits, 3).probabilities(2)


def test_top_k_keeps_the_tail_so_the_teacher_itself_has_no_loss():
    torch.manual_seed(0)
    teacher = torch.randn(8, 100)
    targets = stored("top-k", teacher, 5)
    assert torch.allclose(targets.probabilities().amax(1), teacher.softmax(1).amax(1), rtol=5e-3)
    assert torch.allclose(targets.probabilities().sum(1), torch.ones(8))
    assert targets.divergence(teacher, 1).abs().max() < 1e-4
    assert targets.divergence(teacher.scatter(1, targets.indices, 10), 1).min() > 1


def test_hard_labels_are_matched_by_name(photos, tmp_path):
    made = cache(photos, tmp_path / "a", module(3), ["fox", "hound, Dog", "cat"])
    loader = synth.loader(made, 10, **HERE)
    [batch], logits = loader, torch.randn(10, 3)
    expected = nn.functional.cross_entropy(logits, 2 - batch["label"])
    assert Distillation(loader, hard_weight=1)(logits, batch).item() == pytest.approx(expected.item())
    other = synth.loader(cache(photos, tmp_path / "b", module(2), ["fox", "cat"]), 10, **HERE)
    assert Distillation(other)(logits[:, :2], next(iter(other))) > 0
    with pytest.raises(synth.SynthError, match=r"of the teacher: dog\. The teacher's classes are: fox, cat"):
        Distillation(other, hard_weight=0.5)


def test_a_letterboxed_view_is_not_cropped_first():
    [letterbox] = image_chain(["letterbox"], 16).transforms
    assert (letterbox.key, letterbox.size) == ("letterbox", (16, 16))


def test_the_student_may_resize_and_normalise_but_not_draw(photos, tmp_path):
    made = cache(photos, tmp_path / "out", module(2))
    [batch] = synth.loader(made, 10, size=8, transform=Normalize(0.5, 0.5), **HERE)
    assert (batch["image"].shape, batch["image"].dtype) == ((10, 3, 8, 8), torch.float32)
    with pytest.raises(synth.SynthError, match="another view than the teacher saw"):
        synth.loader(made, 10, transform="flip", **HERE)


def test_verify_runs_the_teacher_on_the_stored_draws(photos, tmp_path, monkeypatch):
    teacher = module(300)
    made = cache(photos, tmp_path / "out", teacher)
    monkeypatch.setattr("synth.generators.teacher.views.Views.draw", lambda *given: pytest.fail("drew again"))
    assert synth.verify(made)["differences"]["teacher"] < 1e-4
    monkeypatch.setattr("synth.generators.image.motion.RandomHorizontalFlip.vertical", True)
    report = synth.verify(made)
    assert (report.ok, report["differences"]["teacher"] > 0.02) == (False, True)
    del teacher
    gc.collect()
    assert "passed in from Python, and is not loaded now" in synth.verify(made).notes[-1]


def test_changed_source_data_makes_a_version_and_damage_is_noticed(photos, tmp_path):
    made = shutil.copytree(cache(photos, tmp_path / "out", module(2)).path, tmp_path / "copy")
    shutil.copy(photos / "dog" / "0.png", photos / "cat" / "0.png")
    assert cache(photos, made, module(2)).record.changes.startswith("1 row added, 1 removed")
    pack = made / "media" / f"{synth.open(made).lineage[0][0]['pack']}.pack"
    pack.write_bytes(pack.read_bytes()[::-1])
    with pytest.raises(synth.SynthError, match="is damaged"):
        list(synth.loader(made, 10, **HERE))


@pytest.mark.parametrize("kind", ["timm", "transformers"])
def test_a_pretrained_teacher_gets_its_own_preprocessing(photos, tmp_path, kind):
    model = (
        "timm/resnet18.a1_in1k" if kind == "timm" else tiny_models.resnet(tmp_path / "model", ["a", "b", "c"])
    )
    made = synth.generate("teacher", photos, model=model, views=1, storage="dense", out=tmp_path / "out")
    loader = synth.loader(made, 10, **HERE)
    [batch], side = loader, 224 if kind == "timm" else 32
    mean, std = ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]) if kind == "timm" else (0.2, 0.3)
    pixels = Normalize(mean, std)(nn.functional.interpolate(batch["image"] / 255, side, mode="bilinear"))
    with torch.no_grad():
        plain = transformers.AutoModelForImageClassification.from_pretrained(model)(pixels).logits
    assert batch["teacher"].divergence(plain, 1).max() < 0.02
    assert batch["teacher"].divergence(load_teacher(model)(batch["image"]), 1).max() < 0.005
    assert loader.teacher_classes[1] in ("goldfish, Carassius auratus", "b")


def test_folding_is_skipped_where_it_would_change_the_output():
    class Shared(nn.Sequential):
        def forward(self, x):
            return self[1](made := self[0](x)) + made

    x = torch.randn(1, 3, 4, 4)
    for kind, folds in ((nn.Sequential, True), (Shared, False)):
        network = kind(nn.Conv2d(3, 4, 1), nn.BatchNorm2d(4)).eval()
        network[1].running_var.fill_(9)
        folded = without_batch_norms(network, lambda network: network(x))
        assert (isinstance(folded[1], nn.Identity), torch.allclose(folded(x), network(x), atol=1e-5)) == (
            folds,
            True,
        )


def test_an_ensemble_averages_probabilities_by_class_name(photos, tmp_path):
    first, second = (tiny_models.resnet(tmp_path / names, list(names)) for names in ("abc", "cab"))
    [batch] = synth.loader(
        synth.generate("teacher", photos, model=[first, second], views=1, out=tmp_path / "out"), 10, **HERE
    )
    each = load_teacher(first)(batch["image"]).softmax(1)
    assert torch.allclose(batch["teacher"].probabilities(), (each + each[:, [1, 2, 0]]) / 2, atol=0.02)


def test_a_probe_teaches_the_example_student(photos, tmp_path, monkeypatch, capsys):
    data = synth.split(photos, test=0.2, out=tmp_path / "data")
    made = synth.generate(
        "teacher", data, model="probe", embedder=tiny_models.clip(tmp_path / "clip"), out=tmp_path / "out"
    )
    assert (len(made), synth.verify(made, sample=2).ok) == (8, True)
    monkeypatch.setattr(sys, "argv", ["distil.py", str(made.path), str(data.path), "--epochs", "3"])
    runpy.run_path(str(Path(__file__).parents[2] / "examples" / "distil.py"), run_name="__main__")
    assert "test accuracy" in capsys.readouterr().out


def test_the_audio_chain_replays_for_a_teacher_at_another_rate(recordings, tmp_path):
    model = tiny_models.audio_classifier(tmp_path / "model", sample_rate=8000)
    made = synth.generate("teacher", recordings, model=[model], views=2, out=tmp_path / "a")
    [batch] = synth.loader(made, 20, **HERE)
    assert batch["audio"].shape == (20, 8000)
    assert batch["teacher"].divergence(load_teacher(model, "audio")(batch["audio"]), 1).max() < 0.005
    linear = module(2, 8000)
    [batch] = synth.loader(cache(recordings, tmp_path / "b", linear), 20, **HERE)
    assert torch.allclose(
        batch["teacher"].log_probs.float(), linear(batch["audio"]).log_softmax(1), atol=5e-3
    )


@pytest.fixture
def texts(tmp_path):
    (tmp_path / "texts.csv").write_text(
        "text\nA wonderful film\nDull\nThe worst thing that I have seen all year\n"
    )
    return tmp_path / "texts.csv"


def test_a_text_classifier(texts, tmp_path):
    model = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
    loader = synth.loader(
        synth.generate("teacher", texts, model=model, out=tmp_path / "out"), 3, shuffle=False, **HERE
    )
    [batch] = loader
    assert [loader.teacher_classes[i] for i in batch["teacher"].log_probs.argmax(1)] == [
        "POSITIVE",
        "NEGATIVE",
        "NEGATIVE",
    ]


def test_a_language_model_is_cached_by_token_for_its_own_tokenizer(texts, tmp_path):
    made = synth.generate("teacher", texts, model=GPT, temperature=2, out=tmp_path / "out")
    tokenizer = transformers.AutoTokenizer.from_pretrained(GPT, pad_token="<|endoftext|>")
    loader = synth.loader(made, 3, tokenizer=tokenizer, **HERE)
    [batch] = loader
    expected = tokenizer(batch["text"], padding=True, return_tensors="pt")
    assert (batch["input_ids"] == expected.input_ids * expected.attention_mask).all()
    with torch.no_grad():
        labels = expected.input_ids.masked_fill(expected.attention_mask == 0, -100)
        output = transformers.AutoModelForCausalLM.from_pretrained(GPT)(**expected, labels=labels)
    padded_vocabulary = nn.functional.pad(output.logits, (0, 47), value=-1e4)
    assert Distillation(loader)(padded_vocabulary, batch).abs() < 1e-3
    assert Distillation(loader, hard_weight=1)(output.logits, batch).item() == pytest.approx(
        output.loss.item(), rel=1e-4
    )
    for wrong, message in (
        (None, "Give the student's"),
        (transformers.AutoTokenizer.from_pretrained("google/flan-t5-small"), "is not that"),
    ):
        with pytest.raises(synth.SynthError, match=message):
            synth.loader(made, 3, tokenizer=wrong, **HERE)


def test_a_cache_too_large_for_memory_is_built_and_read_alike(photos, tmp_path, monkeypatch):
    teacher, options = module(2), {"transforms": ["crop", "cutmix"]}
    held = by_id([synth.loader(cache(photos, tmp_path / "held", teacher, **options), 4, **HERE)], "image")
    monkeypatch.setattr("synth.data.spill.MOST_BYTES_HELD", 0)
    monkeypatch.setattr(Dataset, "table", property(lambda _: pytest.fail("A whole table was loaded.")))
    made = cache(photos, tmp_path / "spilled", teacher, **options)
    spilled = by_id([synth.loader(made, 4, workers=1, device="cpu")], "image")
    assert held.keys() == spilled.keys()
    assert all(torch.equal(held[i], spilled[i]) for i in held)
