"""The kernels for other hardware: a GPU's, also interpreted and compiled without one, and a plainer CPU's."""

import importlib.util
import os
import subprocess
import sys
from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

import numpy as np
import pytest
import torch
from pictures import batch
from stand_in import stand_in

from synth.engine.draws import Draws
from synth.generators.image import (
    AutoAugment,
    ColorJitter,
    RandAugment,
    RandomAffine,
    RandomHorizontalFlip,
    RandomResizedCrop,
    cpu,
    pasting,
)
from synth.generators.image import gpu as gpu_kernels
from synth.generators.image.policies import OPERATIONS
from synth.generators.image.resample import Resampler
from synth.loading.examples import Examples

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
COMPILE = """
from types import SimpleNamespace
import numpy as np, torch, triton
from triton.backends.compiler import GPUTarget
from synth.generators.image import cuda, steps
answers = {"device": 0, "stream": 0, "target": GPUTarget("cuda", 90, 32)}
h100 = SimpleNamespace(**{f"get_current_{name}": lambda *_, a=a: a for name, a in answers.items()})
triton.runtime.driver.set_active(h100)
run = triton.JITFunction.run
triton.JITFunction.run = lambda *args, **kw: print(len(run(*args, **kw | {"warmup": True}).asm["cubin"]))
images = torch.zeros(2, 3, 16, 16, dtype=torch.uint8)
cuda.run(images, steps.step(np.full((2, 1), steps.EQUALIZE)))
cuda.paste(images, images, np.zeros(2, int), np.zeros((2, 4), int))
"""
"""Our own launches, stopped short of the GPU. Triton makes any argument that is 1 a constant."""


@pytest.fixture(
    params=[
        pytest.param("cuda-interpreted", marks=needs_triton),
        pytest.param("cuda-cuda", marks=[needs_triton, pytest.mark.cuda]),
        "torch_kernels-stand_in",
        pytest.param("torch_kernels-cuda", marks=pytest.mark.cuda),
    ]
)
def kernels(request):
    """A module of kernels, and the device for it."""
    module, where = request.param.split("-")
    if where == "interpreted" and os.environ.get("TRITON_INTERPRET") != "1":
        pytest.skip("Triton compiles for this machine's GPU")
    with stand_in("mps") if where == "stand_in" else nullcontext():
        device = {"interpreted": "cpu", "stand_in": "mps"}.get(where, where)
        yield importlib.import_module(f"synth.generators.image.{module}"), device


def program_of(transform, images):
    plan = transform.plan(Draws(np.arange(len(images))), Examples(images).sizes)
    return transform.lower(plan, *images.shape[2:])


@pytest.mark.parametrize("channels", [1, 3])
def test_every_gpu_primitive_matches_the_cpu(kernels, channels):
    module, device = kernels
    images, count = batch(28, channels, 23, 29), len(OPERATIONS)
    every = {"ops": np.arange(count)[:, None], "levels": np.full((count, 1), 7)}
    others = [
        RandomAffine(40, 0.2, (0.7, 1.3), 10, "bilinear", (9, 99, 199)),
        RandomAffine(40, fill=77),
        ColorJitter(hue=0.5),
    ]
    programs = [AutoAugment(interpolation="bilinear").lower(every, 23, 29)]
    programs += [active_step(program_of(transform, images[:4])) for transform in others]
    program = np.concatenate([*programs, program_of(RandomHorizontalFlip(1), images[:1])])
    difference = (module.run(images.to(device), program).cpu().int() - cpu.run(images, program)).abs()
    assert difference.max() <= 1
    assert difference.float().mean((1, 2, 3)).max() < 0.05


def active_step(program):
    """Each image's one step that does something."""
    return program[np.arange(len(program)), program[..., 0].argmax(1)][:, None]


def test_a_gpu_runs_steps_in_a_row(kernels):
    module, device = kernels
    images = batch(3, height=48, width=48)
    program = program_of(RandAugment(3), images)
    assert (module.run(images.to(device), program).cpu() != cpu.run(images, program)).float().mean() < 0.01


@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_a_gpu_pastes_as_the_cpu_does(kernels, dtype):
    module, device = kernels
    images, which = batch(3).to(dtype), np.array([2, 0, 1])
    boxes = np.array([[0, 0, 0, 0], [5, 7, 30, 40], [0, 0, 52, 3]], np.uint16)
    for sources in (images, images[:, :, :1, :1].expand_as(images)):
        made = module.paste(images.to(device), sources.to(device), which, boxes)
        assert torch.equal(made.cpu(), pasting.paste(images, sources, which, boxes))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_a_gpu_resizes_as_the_cpu_does(interpolation, gpu):
    images, sampler, sizes = batch(12), Resampler(interpolation), np.full((12, 2), (20, 24))
    ragged = [image[:, : 20 + i, : 50 - 2 * i] for i, image in enumerate(images)]
    for given in map(Examples, (images, ragged)):
        boxes = RandomResizedCrop(24).plan(Draws(np.arange(12)), given.sizes)["box"].astype(np.int64)
        boxes[0] = [-3, -2, 30, 44]
        made = sampler.cut(given.to(gpu).media, boxes, sizes)
        assert made.device.type == gpu
        assert (made.cpu().int() - sampler.cut(given.media, boxes, sizes)).abs().max() <= 1


def test_pasting_has_the_same_gradient_on_a_gpu(gpu, monkeypatch):
    monkeypatch.setattr("synth.generators.image.gpu.triton_problem", lambda device: None)
    gradients = []
    for device in ("cpu", gpu):
        images = batch(3).float().to(device).requires_grad_()
        boxes = np.array([[0, 0, 0, 0], [5, 7, 30, 40], [0, 0, 52, 3]], np.uint16)
        pasting.paste(images, images, np.array([2, 0, 1]), boxes).square().sum().backward()
        gradients.append(images.grad.cpu())
    assert torch.equal(*gradients)


@needs_triton
def test_without_a_c_compiler_transforms_run_in_plain_torch(monkeypatch):
    def fail(*arguments):
        raise RuntimeError("Failed to find C compiler.")

    monkeypatch.setattr("synth.generators.image.cuda.paste", fail)
    monkeypatch.setattr("synth.generators.image.cuda.run", fail)
    images, ask = batch(4), cache(gpu_kernels.triton_problem.__wrapped__)
    program = program_of(RandomHorizontalFlip(1), images)
    with stand_in("cuda"), patch.object(gpu_kernels, "triton_problem", ask):
        assert torch.equal(gpu_kernels.run(images.to("cuda"), program).cpu(), images.flip(3))
        assert "C compiler" in ask(torch.device("cuda", 0))


@needs_triton
def test_the_cuda_kernels_compile_for_an_h100(tmp_path):
    environment = os.environ | {"TRITON_INTERPRET": "0", "TRITON_CACHE_DIR": str(tmp_path)}
    sizes = subprocess.check_output([sys.executable, "-c", COMPILE], env=environment).split()
    assert [int(size) > 1000 for size in sizes] == [True] * 3


def test_tables_are_looked_up_without_avx512(tmp_path):
    code = (
        "import numpy as np; from synth.generators.image.compiled import look_up\n"
        "table, values = np.random.default_rng(0).integers(256, size=(2, 256), dtype=np.uint8)\n"
        "look_up(table, values, out := np.empty_like(values)); print((out == table[values]).all())"
    )
    environment = os.environ | {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert subprocess.check_output([sys.executable, "-c", code], env=environment, text=True).strip() == "True"
