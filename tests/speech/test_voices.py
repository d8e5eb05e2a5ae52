"""These run the real models, which come from the hub."""

import json
import os
import shutil
import socket
import subprocess
import sys

import numpy as np
import onnx
import pytest
from samples import content

import synth
from synth.engine.generator import Batch
from synth.engine.replay import generator_of
from synth.generators.speech import kokoro_voices, piper
from synth.models.hub import fetch

VOICE = "en_US-ljspeech-medium"
PIPER = {"engines": ["piper"], "voices": [VOICE], "check": False}


def test_piper_is_reproducible_per_sample(tmp_path):
    few = synth.generate("tts", words=["yes", "no"], count=4, workers=1, out=tmp_path / "few", **PIPER)
    more = synth.generate("tts", words=["yes", "no"], count=34, workers=2, out=tmp_path / "more", **PIPER)
    assert content(more)[:4] == content(few)
    assert len(set(more.table["sha256"].to_pylist())) == 34
    assert synth.replay(more, more[33]["id"], out=tmp_path / "again.wav")["match"] == "identical"
    traced = synth.trace(more, more[0]["id"])
    assert (traced["text"], traced["drawn"]["voice"], traced["origin"], traced["depth"]) == (
        "yes",
        VOICE,
        "synthetic",
        1,
    )
    assert all(0.2 < sample["duration"] < 1.2 for sample in more)


@pytest.fixture
def chorus(tmp_path):
    """The real voice as a local file with three speakers, of whom the first is mute."""
    file = piper.find(VOICE, "en").pin["file"]
    model = onnx.load(fetch(piper.REPOSITORY, file).path)
    # The export of a single speaker gave the name `sid` to its phoneme embeddings.
    next(value for value in model.graph.initializer if value.name == "sid").name = "embeddings"
    next(node for node in model.graph.node if "sid" in node.input).input[0] = "embeddings"
    model.graph.input.append(onnx.helper.make_tensor_value_info("sid", onnx.TensorProto.INT64, [1]))
    model.graph.node.append(onnx.helper.make_node("Cast", ["sid"], ["gain"], to=onnx.TensorProto.FLOAT))
    model.graph.node.append(onnx.helper.make_node("Mul", ["output", "gain"], ["spoken"]))
    model.graph.output[0].name = "spoken"
    onnx.save(model, tmp_path / "chorus.onnx")
    config = json.loads(fetch(piper.REPOSITORY, f"{file}.json").path.read_bytes()) | {"num_speakers": 3}
    (tmp_path / "chorus.onnx.json").write_text(json.dumps(config))
    return tmp_path / "chorus.onnx"


def test_a_local_voice_with_several_speakers(chorus, tmp_path):
    made = synth.generate(
        "tts", words=["yes"], count=12, engines="piper", voices=chorus, check=False, out=tmp_path / "out"
    )
    assert (len(made), set(made.table["group"].to_pylist())) == (12, {"chorus#1", "chorus#2"})
    mute = [row["rejected"] for row in made.rejected.to_pylist() if row["group"] == "chorus#0"]
    assert set(mute) == {"empty: the voice made no sound"}
    chorus.write_bytes(b"another model")
    with pytest.raises(synth.SynthError, match="has changed"):
        synth.verify(made)


def test_kokoro_says_every_label_in_one_voice_and_replays_without_its_files(tmp_path):
    (tmp_path / "voices").mkdir()
    styles = np.random.default_rng(0).normal(0, 0.05, (4, 1, 256)).astype("<f4")
    for name, style in zip(("af_a", "am_b", "bf_c", "bm_d"), styles, strict=True):
        np.repeat(style, 510, 0).tofile(tmp_path / "voices" / f"{name}.bin")
    options = {"engines": ["kokoro"], "kokoro_voices": tmp_path / "voices", "check": False}
    made = synth.generate("tts", words=["go", "yes"], count=2, out=tmp_path / "out", **options)
    go, yes = made
    assert go["delivery"]["style"] == yes["delivery"]["style"]
    assert (go["phonemes"][0], yes["phonemes"][0]) == ("ɡ", "j")
    assert max(go["duration"], yes["duration"]) < 0.9, "the carrier sentence is left out"
    shutil.rmtree(tmp_path / "voices")
    assert synth.verify(made, sample=1)["identical"] == 1


def test_spellings_are_spoken_and_checked_by_ear(tmp_path, monkeypatch):
    options = PIPER | {"check": True, "spellings": ["zx81=hello", "ZX81=/wɪndoʊ/"]}
    made = synth.generate("tts", words=["zx81"], count=6, out=tmp_path / "out", **options)
    assert {(s["label"], s["text"], s["delivery"]["spelling"]) for s in made} == {
        ("zx81", "zx81", "hello"),
        ("zx81", "zx81", "[[wɪndoʊ]]"),
    }
    assert all(sample["heard_score"] > -5 for sample in made)

    encode = piper.Piper.encode
    monkeypatch.setattr(
        piper.Piper,
        "encode",
        lambda voice, asked, device: encode(voice, asked._replace(text="kitchen."), device),
    )
    [garbled] = generator_of(made).render(Batch(made.table.slice(0, 1), None, "cpu"))
    assert garbled.rejected == "misheard: it does not sound like its text"


@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="espeak-ng is not installed")
def test_espeak_replays_in_any_language(tmp_path):
    options = {"engines": ["espeak"], "language": "de", "unknown": True, "check": False}
    made = synth.generate("tts", words=["hallo", "--help"], count=45, out=tmp_path / "out", **options)
    assert all(voice.startswith("espeak:de+") for voice in made.table["voice"].to_pylist())
    assert synth.verify(made, sample=45)["identical"] == 45


def test_a_default_voice_that_cannot_be_had_is_left_out_for_good(tmp_path, monkeypatch, cli):
    def unreachable(*arguments):
        raise synth.SynthError("No route.")

    command = (
        "generate",
        "tts",
        "--words",
        "yes",
        "--voices",
        VOICE,
        "--no-check",
        "--out",
        tmp_path / "out",
    )
    monkeypatch.setattr(kokoro_voices, "find", unreachable)
    status, _, err = cli(*command, "--count", 2)
    assert (status, "Going on without Kokoro. No route.\n" in err) == (0, True)
    monkeypatch.setattr(kokoro_voices, "find", lambda *arguments: pytest.fail("the voices are pinned"))
    assert cli(*command, "--count", 6)[0] == 0
    voices = synth.open(tmp_path / "out").table["voice"].to_pylist()
    assert (len(voices), {voice.partition(":")[0] for voice in voices} - {"espeak"}) == (6, {VOICE})


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"voices": [VOICE, "missing.onnx"]}, "missing.onnx does not exist"),
        ({"voices": ["en_US-jhon-medium"]}, "Did you mean 'en_US-john-medium'"),
        ({"voices": [VOICE], "language": "de"}, "speaks 'en', not 'de'"),
        ({"voices": [VOICE], "kokoro_voices": "nowhere"}, "no Kokoro voice files"),
        ({"engines": ["espeak"], "spellings": "/jɛs/"}, "espeak cannot speak a string of phonemes"),
        ({"negatives": "yeah"}, "Add it with `unknown`"),
        ({"language": "qq"}, "Unknown language"),
    ],
)
def test_a_named_voice_that_fails_is_an_error(tmp_path, options, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.generate("tts", words=["yes"], count=1, out=tmp_path / "out", **options)


def test_an_unreachable_hub_gets_one_line_and_the_run_resumes(tmp_path, cli):
    arguments = [
        "kws",
        "yes",
        "--per-word",
        "2",
        "--no-check",
        "--engines",
        "piper",
        "--voices",
        VOICE,
        "--out",
        str(tmp_path / "out"),
    ]
    no_waits = "import runpy, time; time.sleep = lambda _: 0; runpy.run_module('synth', run_name='__main__')"
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        away = {
            "HF_ENDPOINT": f"http://127.0.0.1:{closed.getsockname()[1]}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
        }
        run = subprocess.run(
            [sys.executable, "-c", no_waits, *arguments],
            env=os.environ | away,
            capture_output=True,
            text=True,
        )
    assert run.returncode == 2
    [line] = run.stderr.splitlines()
    assert line.startswith("synth: Could not get rhasspy/piper-voices")
    assert cli(*arguments)[0] == 0
