"""Draw the manual's pictures by running Synth on drawn flowers and synthesised speech.

python docs/make_pictures.py [NAME...]

Pictures of reports need Chromium. app.png is a screenshot of the app's demo.
"""

import io
import os
import shutil
import sys
import tempfile
from functools import cache
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from drawings import FLOWERS, flower, head, meadow
from PIL import Image, ImageEnhance, ImageFilter
from playwright.sync_api import sync_playwright

import synth
from synth.generators.image import CutMix, RandAugment, RandomResizedCrop
from synth.spotting import KeywordDetector

HERE = Path(__file__).absolute().parent
VOICE = {"engines": "piper", "voices": "en_US-ljspeech-medium", "check": False}
RATE = 16_000
PICTURES = {}


def picture(function):
    PICTURES[function.__name__.replace("_", "-")] = function
    return function


def as_image(figure):
    figure.savefig(file := io.BytesIO(), dpi=100)
    plt.close(figure)
    return Image.open(file)


def grid(*rows):
    """Each cell is a title and a sample, a picture or a wave."""
    size = (1.6 * len(rows[0]), 1.9 * len(rows))
    figure, axes = plt.subplots(len(rows), len(rows[0]), figsize=size, layout="constrained", squeeze=False)
    for axis, (title, shown) in zip(axes.flat, (cell for row in rows for cell in row), strict=True):
        values, row = (shown.decode(), shown.row) if hasattr(shown, "row") else (np.asarray(shown), {})
        if values.ndim == 1:
            floor = np.random.default_rng(0).normal(0, 1e-6, len(values))
            axis.specgram(values + floor, 400, RATE, noverlap=320, cmap="magma", vmin=-128, vmax=-45)
            axis.set_box_aspect(1)
        else:
            axis.imshow(values)
        for left, top, right, bottom in row.get("boxes") or ():
            axis.add_patch(
                plt.Rectangle((left, top), right - left, bottom - top, fill=False, color="magenta")
            )
        axis.set_title(title, fontsize=9)
        axis.axis("off")
    return as_image(figure)


def screenshot(html, height):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page(viewport={"width": 1000, "height": height})
        page.set_content(html.replace(f"{Path.cwd()}/", ""))
        return Image.open(io.BytesIO(page.screenshot()))


def report_page(folder, height=620):
    return screenshot(Path(folder, "report.html").read_text("utf-8"), height)


def dataset(pictures, labels):
    return synth.open(([*pictures], [*labels]))


@cache
def photos(each=12):
    kinds = [*FLOWERS] * each
    return dataset((flower(kind, seed) for seed, kind in enumerate(kinds)), kinds)


@cache
def hard_split():
    """Small, noisy and grey, so that a few of them are not enough to learn from."""
    random = np.random.default_rng(0)
    grey = np.stack([Image.fromarray(s.decode()).convert("L").resize((32, 32)) for s in photos(70)])
    noisy = (grey + random.normal(0, 45, grey.shape)).clip(0, 255).astype("uint8")
    return synth.split(dataset(noisy, photos(70).table["label"].to_pylist()), test=0.85)


@cache
def word():
    speech = synth.generate("tts", words=["sunflower"], count=1, **VOICE)
    return synth.generate(
        "audio", speech.where("label = 'sunflower'"), duration=1.2, sample_rate=RATE, effects=[]
    )


@cache
def cut_outs():
    random = np.random.default_rng(0)
    for kind in FLOWERS:
        Path("heads", kind).mkdir(parents=True)
        head(kind, random).save(Path("heads", kind, "0.png"))
    return synth.generate(
        "scenes", "heads", backgrounds=[meadow(random, 320) for _ in range(6)], size=320, count=6
    )


@picture
def before_after():
    views = synth.generate(
        "image",
        photos()[2:3],
        views=5,
        seed=3,
        transforms=[RandomResizedCrop(160, (0.5, 1)), "flip", RandAugment(2, 14, interpolation="bilinear")],
    )
    clips = synth.generate("audio", word(), views=5)
    return grid(
        [("your image", photos()[2]), *(("augmented", view) for view in views)],
        [("synthesised word", word()[0]), *(("augmented", clip) for clip in clips)],
    )


@picture
def images():
    options = {"crop": {"size": 160}, "mosaic": {"size": 160}, "affine": {"interpolation": "bilinear"}}
    names = [
        "crop",
        "flip",
        "affine",
        "colorjitter",
        "randaugment",
        "trivialaugment",
        "cutout",
        "erase",
        "mixup",
        "cutmix",
        "mosaic",
    ]
    made = [(name, synth.generate(name, photos()[:4], seed=2, **options.get(name, {}))[1]) for name in names]
    return grid([("original", photos()[1]), *made[:5]], made[5:])


@picture
def scenes():
    return grid([(f"{len(scene['boxes'])} objects", scene) for scene in cut_outs()])


@picture
def annotations():
    options = {"flip": {}, "affine": {"degrees": 40}, "crop": {"size": 320}, "mosaic": {"size": 320}}
    made = [(name, synth.generate(name, cut_outs(), **given)[0]) for name, given in options.items()]
    return grid([("original", cut_outs()[0]), *made])


@picture
def functions():
    @synth.augmenter("image")
    def darker(image, random, least=0.5):
        return (image * random.uniform(least, 0.9)).astype("uint8")

    views = synth.generate(darker, photos()[:1], views=5, least=0.3)
    return grid([("parent", photos()[0]), *(("child", view) for view in views)])


def shares(classes, weights):
    return "\n".join(
        f"{classes[i]} {weights[i]:.2f}" for i in np.argsort(-weights)[:2] if weights[i] >= 0.005
    )


def batch_grid(batch, classes, targets):
    pairs = zip(batch["image"], targets.numpy(), strict=True)
    return grid([(shares(classes, target), image.permute(1, 2, 0)) for image, target in pairs])


@picture
def loader():
    batches = synth.loader(
        photos(), 6, transform=[RandomResizedCrop(160, (0.5, 1)), "flip", CutMix()], workers=0
    )
    batch = next(iter(batches))
    return batch_grid(batch, batches.classes, batch["target"])


@picture
def teachers():
    model = "timm/resnet18.a1_in1k"
    batches = synth.loader(synth.generate("teacher", photos()[:1], model=model, views=6), 1, workers=0)
    names, epochs = (
        [name.split(",")[0] for name in batches.teacher_classes],
        [next(iter(batches)) for _ in range(6)],
    )
    return grid(
        [
            (shares(names, b["teacher"].probabilities()[0].numpy()), b["image"][0].permute(1, 2, 0))
            for b in epochs
        ]
    )


@picture
def embeddings():
    found = synth.similar(photos(), photos()[1]["id"])["nearest"][:5]
    return grid([("query", photos()[1]), *((f"cosine {n['cosine']:.2f}", photos()[n["id"]]) for n in found)])


@picture
def duplicates():
    originals = [Image.fromarray(sample.decode()) for sample in photos(2)]
    copies = [
        originals[0].resize((80, 80)),
        originals[1].crop((6, 8, 152, 154)),
        ImageEnhance.Brightness(originals[2]).enhance(1.05).resize((140, 140)),
        originals[3].crop((0, 10, 150, 160)).resize((100, 100)),
    ]
    source = synth.open([*originals, *copies])
    dropped = synth.dedup(source).rejected.to_pylist()
    return grid(
        [("kept", source[row["duplicate_of"]]) for row in dropped],
        [(f"dropped: {row['similarity']:.2f}", source[row["id"]]) for row in dropped],
    )


@picture
def filters():
    sharp = [Image.fromarray(sample.decode()) for sample in photos()[:5]]
    blurred = [each.filter(ImageFilter.GaussianBlur(7)) for each in sharp[3:]]
    source = synth.open([*sharp[:3], *blurred, Image.new("RGB", (160, 160), "lightgrey")])
    rows = synth.filter(source).all_rows.to_pylist()
    return grid([((row["rejected"] or "kept").split(":")[0], source[row["id"]]) for row in rows])


@picture
def labelling():
    labels = photos().table["label"].to_pylist()
    labels[:5] = labels[1:6]
    checked = synth.label_errors(dataset((sample.decode() for sample in photos()), labels))
    suspects = [*checked.where("label_suspect")]
    return grid([(f"labelled {s['label']}\nsuggests {s['suggested_label']}", s) for s in suspects])


@picture
def reweighting():
    random, who = np.random.default_rng(0), ["woman", "man", "child", "dog"]
    subjects, places = random.choice(4, 6000), random.choice(["park", "beach", "street", "kitchen"], 6000)
    blocked = random.random(6000) < np.array([0.4, 0.2, 0.05, 0])[subjects]
    texts = [
        f"a {who[s]} in the {p} {'#sale' * b}"
        for s, p, b in zip(subjects, places, blocked.tolist(), strict=True)
    ]
    weighted = synth.reweight(synth.filter(source := synth.open(texts), hashtags=True))
    found = synth.audit(source, weighted, keywords=who)["keywords"]
    figure, axis = plt.subplots(figsize=(8, 2.6), layout="constrained")
    for place, name in enumerate(("before", "after", "weighted")):
        axis.bar(
            np.arange(4) + 0.27 * (place - 1), [100 * each[name] for each in found.values()], 0.25, label=name
        )
    axis.set(xticks=range(4), xticklabels=[*found], ylabel="% of captions")
    figure.legend(loc="outside right", frameon=False)
    return as_image(figure)


def vector_rows(vectors, classes):
    return {
        "text": [*map(str, range(len(classes)))],
        "label": classes.astype(str),
        "vector": vectors.tolist(),
    }


@picture
def selection():
    random, classes = np.random.default_rng(0), np.arange(600) % 2
    points = random.normal(size=(600, 2)) + np.array([[-1.6, 0], [1.6, 0]])[classes]
    columns = vector_rows(np.c_[points, np.full(600, 9)], classes)
    figure, axes = plt.subplots(1, 3, figsize=(9.6, 2.6), layout="constrained")
    for axis, method in zip(axes, ("herding", "k-center", "el2n"), strict=True):
        kept = synth.select(columns, keep=0.08, method=method, embedder="column:vector").table["text"]
        chosen, colours = np.array(kept.to_pylist(), int), np.array(["C0", "C1"])[classes]
        axis.scatter(*points.T, 8, colours, alpha=0.2, linewidths=0)
        axis.scatter(*points[chosen].T, 26, colours[chosen], edgecolors="black")
        axis.set(title=method, xticks=[], yticks=[])
    return as_image(figure)


@picture
def mixing():
    real = synth.open({"text": [f"real row number {row}" for row in range(100)]})
    mix = synth.mix(real=real, synthetic=synth.generate("edits", real, views=10))
    figure, axis = plt.subplots(figsize=(8, 2.6), layout="constrained")
    for sampler in (
        {"name": "constant"},
        {"name": "annealed", "epochs": 10},
        {"name": "synthetic-first", "epochs": 4},
    ):
        batches = synth.loader(mix, 2000, sampler=sampler, columns=["origin"], workers=0)
        epochs = [next(iter(batches))["origin"] for _ in range(12)]
        axis.plot([100 * np.mean(np.array(each) != "real") for each in epochs], "o-", label=sampler["name"])
    axis.set(xlabel="epoch", ylabel="% generated")
    figure.legend(loc="outside right", frameon=False)
    return as_image(figure)


@picture
def audio():
    effects = {
        "Reverb": {},
        "BackgroundNoise": {"max_snr_db": 10},
        "Speed": {"min_rate": 1.4, "max_rate": 1.4},
        "SpecAugment": {},
        "Telephone": {},
    }
    made = [
        (name, synth.generate("audio", word(), effects=[{"name": name, "p": 1} | given])[0])
        for name, given in effects.items()
    ]
    return grid([("original", word()[0]), *made])


@picture
def keywords():
    made = synth.kws(["yes", "no"], per_word=6, views=2, **VOICE)
    classes = [made.where(f"label = '{label}'") for label in ("yes", "no", "_unknown_", "_silence_")]
    return grid([(clip["label"], clip) for clips in classes for clip in clips[::3]][:7])


@picture
def spotting():
    synth.spotter(
        synth.kws(["sunflower"], per_word=600, sentences=60, **VOICE), teacher="none", steps=400, out="model"
    )
    texts = ["good morning", "shower", "sunflower", "some flour please"]
    speech = [
        synth.generate(
            "audio",
            synth.generate("tts", words=[text], count=1, seed=9, **VOICE),
            duration=1.6,
            sample_rate=RATE,
            effects=[],
        )[0].decode()
        for text in texts
    ]
    wave = np.concatenate(speech)
    wave += np.random.default_rng(0).normal(0, 0.002, len(wave)).astype("float32")
    detector = KeywordDetector.open("model")
    scores = np.concatenate([*detector.scores([wave])])[:, detector.columns[0]]
    figure, (top, bottom) = plt.subplots(2, sharex=True, figsize=(9.6, 3), layout="constrained")
    top.specgram(wave, 400, RATE, noverlap=320, cmap="magma", vmin=-128, vmax=-45)
    for place, text in enumerate(texts):
        top.text(1.6 * (place + 0.5), 8300, f'"{text}"', ha="center")
    bottom.plot((detector.start(np.arange(len(scores))) + detector.span) / RATE, scores, label="score")
    bottom.axhline(detector.threshold, color="grey", linestyle="--", label="threshold")
    top.set(yticks=[])
    bottom.set(xlabel="seconds", xlim=(0, len(wave) / RATE))
    bottom.legend(frameon=False, loc="center left")
    return as_image(figure)


@picture
def diffusion():
    model = "google/ddpm-cifar10-32"
    samples = synth.generate("diffusion", model=model, count=6)
    varied = synth.generate("diffusion", samples, model=model, views=1, probe=False, drop_copies=False)
    return grid([("from noise", s) for s in samples], [("its variation", s) for s in varied])


@picture
def gap():
    real = photos(25).save("real")
    synth.gap(real, synth.generate("randaugment", real, out="augmented"), image_size=112, out="gap")
    return report_page("gap")


@picture
def validation():
    views = synth.generate("affine", hard_split(), views=20, scale=[0.7, 1.4], interpolation="bilinear")
    synth.validate(views, steps=400, out="validation")
    return report_page("validation", 500)


@picture
def tuning():
    synth.tune(hard_split(), steps=200, trials=7, teacher=False, out="tuning")
    return report_page("tuning", 540)


@picture
def cost():
    random, classes = np.random.default_rng(0), np.arange(3000) % 10
    rows = vector_rows(random.normal(size=(3000, 64)) + 3 * np.eye(64)[classes], classes)
    synth.cost(synth.split(rows), embedder="column:vector", keep=0.3, out="cost")
    return report_page("cost", 860)


@picture
def notebooks():
    return screenshot(synth.generate("randaugment", photos(3), out="views")._repr_html_(), 480)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as work:
        os.chdir(work)
        for name in sys.argv[1:] or PICTURES:
            PICTURES[name]().convert("RGB").quantize(256).save(
                HERE / "pictures" / f"{name}.png", optimize=True
            )
