"""One small run of each job. `make lowest` runs these with the oldest dependencies that Synth allows."""

import pkgutil
import re
import subprocess
import sys
import urllib.request
from importlib import import_module

import fsspec
import pytest
import tiny_models
from measure.made_up import READY, blobs, write_pictures, write_rows
from pictures import write_scenes

import synth


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("smoke")
    return synth.split(write_pictures(folder / "files", 12), out=folder / "photos", test=0.3)


def test_every_module_imports():
    for module in pkgutil.walk_packages(synth.__path__, "synth."):
        if module.name != "synth.__main__":
            import_module(module.name)
    for package in map(import_module, ("synth.generators", "synth.mixes")):
        for module in pkgutil.walk_packages(package.__path__, f"{package.__name__}."):
            import_module(module.name)


def test_augment_mix_validate_load_and_export(photos, tmp_path):
    more = synth.generate("randaugment", photos, out=tmp_path / "more", views=1)
    mixed = synth.mix(real=photos, synthetic=more, fraction=0.5, out=tmp_path / "mixed")
    assert synth.validate(mixed, steps=2, seeds=1, out=tmp_path / "report").tables
    assert len(next(iter(synth.loader(mixed, 4, size=16, workers=0)))["image"]) == 4
    for layout in ("folder", "parquet", "webdataset"):
        assert synth.export(mixed, out=tmp_path / layout, format=layout).ok
    assert synth.export(write_scenes(tmp_path / "scenes"), out=tmp_path / "coco", format="coco").ok


def test_diffusion_and_teachers(photos, tmp_path):
    model = tiny_models.stable_diffusion(tmp_path / "sd")
    assert (
        len(synth.generate("diffusion", model=model, prompt="a", count=1, steps=2, out=tmp_path / "a")) == 1
    )
    teacher = tiny_models.resnet(tmp_path / "resnet", ["blue", "red"])
    assert len(synth.generate("teacher", photos, model=teacher, views=1, out=tmp_path / "b"))


def test_curation_and_measures(photos, tmp_path):
    real, made = (blobs(tmp_path / kind, {"a": 30, "b": 30}, kind) for kind in ("real", "synthetic"))
    assert synth.gap(real, made, out=tmp_path / "gap", **READY).charts
    assert len(synth.select(real, keep=0.5, out=tmp_path / "select", **READY)) == 30
    assert len(synth.label_errors(real, out=tmp_path / "errors", **READY))
    assert len(synth.dedup(photos, method="hash", out=tmp_path / "hash"))
    assert len(synth.dedup(photos, embedder="timm/resnet18.a1_in1k", out=tmp_path / "timm"))


def test_text(tmp_path):
    lines = ["A dog runs on the beach.", "A dog runs on the beach!", "Interest rates rose again."]
    texts = write_rows(tmp_path / "texts", [{"text": line} for line in lines])
    assert len(synth.generate("edits", texts, views=1, out=tmp_path / "edits"))
    assert len(synth.dedup(texts, out=tmp_path / "dedup")) == 2
    assert len(synth.filter(texts, min_words=5, out=tmp_path / "filter")) == 2


def test_speech_and_keyword_spotting(tmp_path):
    voice = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"]}
    words = synth.kws(["yes"], per_word=16, views=4, check=False, out=tmp_path / "words", **voice)
    assert synth.spotter(words, steps=4, out=tmp_path / "model").tables


def test_the_clients_of_object_stores_import():
    """Importing reaches no host. tests/storage uses S3 for real."""
    assert all(map(fsspec.get_filesystem_class, ("s3", "gs")))


def test_the_app_serves_its_page(tmp_path):
    command = [sys.executable, "-m", "synth", "ui", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as app:
        try:
            address = next(found[0] for line in app.stderr if (found := re.search(r"http://127\S+", line)))
            with urllib.request.urlopen(address, timeout=120) as page:
                assert b"Synth" in page.read()
        finally:
            app.kill()


def test_what_libraries_say_as_they_are_torn_down_is_not_shown():
    program = """
import ctypes, sys
from synth.engine.startup import tune_process
tune_process()
class Noisy:
    def __del__(self, write=ctypes.CDLL(None).write): write(2, b"leaked", 6)
kept = Noisy()
sys.exit("the cause")
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "the cause\n")
