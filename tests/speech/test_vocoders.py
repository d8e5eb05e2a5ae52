"""The vocoders agree with the published graphs, on the CPU and in a GPU's batches."""

from dataclasses import replace

import numpy as np
import onnx
import pytest
import tiny_models
import torch
from onnx import helper, numpy_helper
from stand_in import allocations
from torch.overrides import TorchFunctionMode

import synth
from synth.engine.draws import Draws
from synth.generators.speech import kokoro_voices, neural, piper
from synth.generators.speech.engine import FAST_VOCODER
from synth.generators.speech.host_noise import host_noise
from synth.generators.speech.kokoro_network import OnnxDecoder
from synth.generators.speech.screening import difference
from synth.generators.speech.vocoder.hifigan import HifiGan, is_hifigan, nodes_after
from synth.generators.speech.vocoder.istftnet import Frames, IstftNet
from synth.models.hub import fetch

ON_GPUS = pytest.mark.parametrize(
    "gpu", ["stand-in-cuda", pytest.param("cuda", marks=pytest.mark.cuda)], indirect=True
)
PIPER = {"engines": ["piper"], "voices": ["en_US-ljspeech-medium"], "check": False, "words": ["no", "window"]}


def error(found, expected):
    assert found.shape == expected.shape
    return np.std(found - expected) / np.std(expected)


def unvoiced(frames):
    """Voiced frames differ more, since ONNX Runtime's rounding errors set some of their phases."""
    random = np.random.default_rng(frames)
    text, style = (random.normal(0, 0.1, shape).astype("f") for shape in ((1, 512, frames), (1, 256)))
    return Frames(text, np.float32([np.zeros((frames, 2)), random.uniform(3, 6, (frames, 2))]), style)


@ON_GPUS
def test_kokoro_sounds_the_same_in_its_graph_in_int16_and_in_a_batch(gpu):
    model = onnx.load(fetch(kokoro_voices.REPOSITORY, kokoro_voices.MODEL).path)
    graph, on_cpu, on_gpu = OnnxDecoder(model, "cpu"), IstftNet(model, "cpu"), IstftNet(model, gpu)
    long, short = unvoiced(6), unvoiced(4)
    voiced = replace(short, contours=short.contours + np.float32([180, 0])[:, None, None])

    def alone_and_with_moments(decoder):
        [(wave, moments)] = decoder.decode([long])
        return wave, decoder.decode([replace(long, text=long.text * 1.02, moments=moments)])[0][0]

    for found, expected in zip(*map(alone_and_with_moments, (on_cpu, graph)), strict=True):
        assert error(found, expected) < 0.02
    batch = on_gpu.decode([voiced, long])
    for (wave, moments), frames in zip(batch, (voiced, long), strict=True):
        [(expected, expected_moments)] = on_cpu.decode([frames])
        assert max(error(wave, expected), error(moments, expected_moments)) < 0.02


@ON_GPUS
def test_piper_on_a_gpu_speaks_in_batches_that_the_cpu_replays(gpu, tmp_path, monkeypatch):
    sizes, decode = [], HifiGan.decode
    monkeypatch.setattr(HifiGan, "decode", lambda net, batch: sizes.append(len(batch)) or decode(net, batch))
    before, made = allocations(), synth.generate("tts", count=4, device=gpu, out=tmp_path / "out", **PIPER)
    assert (allocations() > before, sizes[0]) == (True, 4)
    assert synth.verify(made, sample=4, device="cpu")["problems"] == []


def test_rows_from_before_the_fast_vocoder_replay_exactly_and_sound_like_new_ones(tmp_path, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(piper, "FAST_VOCODER", {})
        old = synth.generate("tts", count=2, out=tmp_path / "old", **PIPER)
    assert synth.verify(old, sample=2)["identical"] == 2
    voice = piper.find(PIPER["voices"][0], "en").pin
    delivery = old[0]["delivery"]
    waves = [
        piper.Piper(pin).speak("no.", delivery, Draws([0]), "cpu").wave
        for pin in (voice, {key: voice[key] for key in voice.keys() - FAST_VOCODER})
    ]
    assert 0 < error(*waves) < 3e-3


def test_a_hifigan_adds_each_utterance_its_own_speaker():
    weight = numpy_helper.from_array(np.ones((2, 1, 1), np.float32), "weight")
    nodes = [
        helper.make_node("Conv", ["latents", "weight"], ["wide"], dilations=[1], pads=[0, 0]),
        helper.make_node("Add", ["wide", "speaker"], ["wave"]),
    ]
    graph = helper.make_graph(nodes, "", [], [helper.make_empty_tensor_value_info("wave")], [weight])
    inputs = [np.float32([[[1, 2, 3]]]), np.float32([[[10], [20]]])]
    [wave] = HifiGan(graph, nodes_after(graph, "latents"), "cpu").decode([inputs])
    np.testing.assert_allclose(wave, [11, 21, 12, 22, 13, 23], rtol=1e-4)
    assert not is_hifigan([*nodes, helper.make_node("Sin", ["wave"], ["other"])])


@ON_GPUS
def test_vits_says_the_same_on_a_gpu(gpu, tmp_path):
    voice = neural.Neural(neural.find(str(tiny_models.vits(tmp_path / "vits")), None, None).pin)
    waves = []
    for device, seed in (("cpu", 1), (gpu, 1), (gpu, 2)):
        waves.append(voice.speak("yes", {"speaker": 1, "tempo": 1}, Draws([seed]), device).wave)
    assert error(waves[1], waves[0]) < 0.01
    assert not np.array_equal(waves[1], waves[2])


@ON_GPUS
def test_noise_for_a_gpu_is_drawn_on_the_host(gpu):
    drawn_on = []

    class Watch(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            drawn_on.extend([args[0].device.type] if function is torch.randn_like else [])
            return function(*args, **kwargs or {})

    with Watch(), host_noise(5):
        noise = torch.randn_like(torch.zeros(20, device=gpu))
    assert (drawn_on, noise.device.type) == (["cpu"], gpu)
    assert noise.cpu().equal(torch.randn(20, generator=torch.Generator().manual_seed(5)))


def test_a_quiet_frame_more_is_no_difference_but_a_loud_one_is():
    wave = np.random.default_rng(0).normal(0, 0.1, 1600)
    assert difference(wave, np.r_[np.full(160, 1e-3), wave], 16_000) < 1e-4
    assert difference(wave, np.r_[wave[:160], wave], 16_000) > 2e-3
