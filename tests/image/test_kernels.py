"""The kernels for other hardware: CUDA's, interpreted and compiled without a GPU, and a plainer CPU's."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import torch
from pictures import batch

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
from synth.generators.image.policies import OPERATIONS
from synth.generators.image.resample import Resampler
from synth.loading.examples import Examples

needs_triton = pytest.mark.skipif(not importlib.util.find_spec("triton"), reason="Triton is not installed")
DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
COMPILE = """
import triton
from triton.backends.compiler import GPUTarget
from synth.generators.image import cuda
kinds = {"program": "*fp32", "places": "*i32"} | dict.fromkeys(("images", "out", "tables", "sources"), "*u8")
for kernel in (cuda._make_table, cuda._take_step, cuda._paste):
    fixed = {"channels": 3, "tile": cuda.TILE, "sweep": cuda.SWEEP}
    signature = {name: "constexpr" if name in fixed else kinds.get(name, "i32") for name in kernel.arg_names}
    source = triton.compiler.ASTSource(kernel, signature, {n: v for n, v in fixed.items() if n in signature})
    print(len(triton.compile(source, target=GPUTarget("cuda", 90, 32)).asm["cubin"]))
"""


@pytest.fixture(scope="module")
def cuda():
    return importlib.import_module("synth.generators.image.cuda")


def program_of(transform, images):
    plan = transform.plan(Draws(np.arange(len(images))), Examples(images).sizes)
    return transform.lower(plan, *images.shape[2:])


@needs_triton
@pytest.mark.parametrize("channels", [1, 3])
def test_every_cuda_primitive_matches_the_cpu(cuda, channels):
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
    difference = (cuda.run(images.to(DEVICE), program).cpu().int() - cpu.run(images, program)).abs()
    assert difference.max() <= 1
    assert difference.float().mean((1, 2, 3)).max() < 0.05


def active_step(program):
    """Each image's one step that does something."""
    return program[np.arange(len(program)), program[..., 0].argmax(1)][:, None]


@needs_triton
def test_cuda_runs_steps_in_a_row(cuda):
    images = batch(3, height=48, width=48)
    program = program_of(RandAugment(3), images)
    assert (cuda.run(images.to(DEVICE), program).cpu() != cpu.run(images, program)).float().mean() < 0.01


@needs_triton
@pytest.mark.parametrize("dtype", [torch.uint8, torch.float32])
def test_cuda_pastes_as_the_cpu_does(cuda, dtype):
    images, which = batch(3).to(dtype), np.array([2, 0, 1])
    boxes = np.array([[0, 0, 0, 0], [5, 7, 30, 40], [0, 0, 52, 3]], np.uint16)
    for sources in (images, images[:, :, :1, :1].expand_as(images)):
        made = cuda.paste(images.to(DEVICE), sources.to(DEVICE), which, boxes)
        assert torch.equal(made.cpu(), pasting.paste(images, sources, which, boxes))


@pytest.mark.parametrize("interpolation", ["nearest", "bilinear", "bicubic"])
def test_cuda_resizes_as_the_cpu_does(interpolation):
    images, sampler = batch(12), Resampler(interpolation)
    boxes = RandomResizedCrop(24).plan(Draws(np.arange(12)), Examples(images).sizes)["box"].astype(np.int64)
    made = sampler.by_matrices(images.to(DEVICE), boxes, np.array([20, 24])).cpu()
    assert (made.int() - sampler.cut(images, boxes, np.full((12, 2), (20, 24)))).abs().max() <= 1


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
