"""What a GPU does differently from a CPU, and what Synth does about each."""

import time
from collections import Counter

import numpy as np
import pytest
import tiny_models
import torch
from onnxruntime.capi.onnxruntime_pybind11_state import Fail
from stand_in import on_cuda

import synth
from synth.generators.diffusion import gpu_batches, samplers
from synth.generators.diffusion import stage as diffusion
from synth.generators.teacher import load_teacher
from synth.generators.text.edits import Edits
from synth.parallel import thread_map
from synth.search import neighbours
from synth.search.clusters import kmeans

VECTORS = np.random.default_rng(0).normal(size=(300, 8)).astype(np.float32)


def test_a_device_that_is_not_there_is_named(inputs, tmp_path):
    with pytest.raises(synth.SynthError, match="no device cuda:99"):
        synth.generate("flip", inputs["photos"], device="cuda:99", out=tmp_path / "out")


def test_kmeans_gives_the_same_centres_every_time(gpu):
    first, again, on_cpu = (kmeans(VECTORS, 5, device=device)[0] for device in (gpu, gpu, "cpu"))
    assert (first == again).all()
    assert np.allclose(first, on_cpu, atol=1e-4)


def test_threads_take_turns_to_search_keys_that_were_uploaded_once(gpu, monkeypatch):
    index, blocks, searching, seen = neighbours.NeighbourIndex(VECTORS, gpu), neighbours.blocks, [], set()

    def watched(queries, keys):
        searching.append(None)
        time.sleep(0.005)
        seen.add((len(searching), keys.data_ptr()))
        yield from blocks(queries, keys)
        searching.pop()

    monkeypatch.setattr(neighbours, "blocks", watched)
    found = thread_map(lambda queries: index.nearest(queries, 1)[1], np.split(VECTORS, 4), 4)
    assert np.concatenate([*found]).ravel().tolist() == [*range(300)]
    assert [threads for threads, _ in seen] == [1]


def test_a_language_model_that_overflows_float16_gives_the_cpus_logits(gpu, tmp_path):
    model, ids = tiny_models.llama(tmp_path, overflowing=True), torch.arange(16)[None]
    on_cpu = load_teacher(model, "text")
    assert not on_cpu(ids).allclose(torch.autocast("cpu", torch.float16)(on_cpu)(ids), atol=1)
    logits = load_teacher(model, "text", gpu)(ids).cpu()
    assert logits.allclose(on_cpu(ids), atol=0.02)
    assert (logits != logits.bfloat16()).any()


def test_batch_norms_are_folded_despite_tf32(gpu, inputs):
    network = load_teacher(inputs["resnet"], device=gpu).network
    assert not any(isinstance(layer, torch.nn.BatchNorm2d) for layer in network.modules())
    assert next(network.parameters()).device.type == gpu


@pytest.mark.parametrize(
    "error",
    [
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("cuFFT error: CUFFT_ALLOC_FAILED"),
        RuntimeError("MPS backend out of memory (MPS allocated: 17 GB)"),
        Fail("[ONNXRuntimeError] : 1 : FAIL : Failed to allocate memory for requested buffer of size 9"),
    ],
)
def test_a_library_that_runs_out_of_memory_gets_a_smaller_batch(error, inputs, tmp_path, monkeypatch):
    render = Edits.render

    def cramped(self, batch):
        if len(batch) > 2:
            raise error
        return render(self, batch)

    monkeypatch.setattr(Edits, "render", cramped)
    assert len(synth.generate("edits", inputs["texts"], out=tmp_path / "out")) == 4


@pytest.fixture
def sampled(monkeypatch):
    """The size of each batch that a model of pixels is given. A GPU takes four images at once."""
    sizes, sample = [], samplers.PixelSampler._sample

    def watched(self, requests, *rest):
        sizes.append(len(requests))
        return sample(self, requests, *rest)

    monkeypatch.setattr(samplers.PixelSampler, "_sample", watched)
    monkeypatch.setitem(diffusion.BATCH_PIXELS, "cuda", 4 * 16**2)
    return sizes


@on_cuda
def test_variations_fill_batches_whatever_their_step_counts(gpu, inputs, sampled, tmp_path):
    options = {"model": inputs["pixel_model"], "count": 16, "probe": False, "drop_copies": False}
    synth.generate("diffusion", inputs["photos"], device=gpu, out=tmp_path / "out", **options)
    assert (sum(sampled), max(sampled)) == (16, 4)
    assert len(sampled) <= 6


def test_a_compiled_network_sees_one_shape(monkeypatch):
    shapes, network = Counter(), torch.nn.Identity()

    def backend(graph, examples):
        def run(*given):
            shapes[len(graph(*given)[0])] += 1
            return graph(*given)

        return run

    monkeypatch.setattr(
        network,
        "compile",
        lambda **options: setattr(
            network, "forward", torch.compile(lambda x: x * 2, backend=backend, **options)
        ),
    )
    monkeypatch.setattr(gpu_batches.gpu, "triton_problem", lambda device: None)
    batches = gpu_batches.GpuBatches(network, 4, "cpu")
    for count in (8, 7, 2, 5):
        made = batches(
            lambda rows: [*zip(rows, network(torch.ones(len(rows), 1)), strict=True)],
            np.arange(count),
            10**12,
        )
        assert [row for batch in made for row, _ in batch] == [*range(count)]
    assert shapes == {4: 4}


@pytest.mark.cuda
def test_a_compiled_network_gives_the_cpus_images(inputs, sampled, tmp_path, monkeypatch):
    monkeypatch.setattr(gpu_batches, "WORTH_COMPILING_S", 0)
    options = {"model": inputs["pixel_model"], "count": 15, "steps": 2, "device": "cuda"}
    made = synth.generate("diffusion", out=tmp_path / "out", **options)
    assert sampled == [4] * 4
    assert synth.verify(made, device="cpu")["problems"] == []
