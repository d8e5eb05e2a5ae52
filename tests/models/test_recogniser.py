"""The default recogniser's int8 graph, against transformers' float32 network."""

import subprocess
import sys

import numpy as np
import torch

import synth
from synth.data import audio
from synth.models.int8_wav2vec2 import int8_wav2vec2
from synth.models.pretrained import Pretrained
from synth.models.recogniser import DEFAULT_MODEL, RATE, Recogniser

SAID = "open the garden door"
WITHOUT_TORCH = f"""
import sys, numpy
from synth.models.pretrained import Pretrained
from synth.models.recogniser import Recogniser
Recogniser(Pretrained.find("{DEFAULT_MODEL}"), "cpu").hear(numpy.zeros(1))
assert not {{"torch", "transformers"}} & {{*sys.modules}}
"""


def test_int8_hears_what_float32_hears(tmp_path):
    voice = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"], "check": False}
    spoken = synth.generate("tts", words=[SAID], count=1, out=tmp_path, **voice)
    wave, pretrained = audio.decode(spoken.read(spoken.table)[0], RATE), Pretrained.find(DEFAULT_MODEL)
    heard = Recogniser(pretrained, "cpu").hear(wave)
    assert heard.doubt(SAID) < 0.5 and heard.doubt("close the kitchen door") > 1

    samples = (wave - wave.mean()) / wave.std()
    network, _ = pretrained.network("cpu", "AutoModelForCTC", exact=True)
    expected = network(torch.from_numpy(samples)[None]).logits[0].numpy()
    found = int8_wav2vec2(pretrained.folder)(samples)
    assert found.shape == expected.shape
    assert np.linalg.norm(found - expected) < 0.1 * np.linalg.norm(expected)


def test_it_imports_neither_torch_nor_transformers():
    subprocess.run([sys.executable, "-c", WITHOUT_TORCH], check=True)
