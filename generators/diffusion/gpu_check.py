"""`synth doctor`'s check of sampling on a GPU, with a small network of random weights."""

from collections.abc import Iterator
from typing import Any

import torch

from synth.engine.checks import Finding, compared
from synth.models.precision import fast_dtype

from .checkpoints import quietly

IMAGES = 2


def findings(device: str) -> Iterator[Finding]:
    if device != "cpu":
        yield compared("diffusion", _sampled, device, 0.05)


def _sampled(device: str) -> Any:
    import diffusers

    from .samplers import PixelSampler, Request, SamplerSettings

    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    with torch.random.fork_rng([]):
        torch.default_generator.manual_seed(0)
        unet = diffusers.UNet2DModel(16, block_out_channels=(32, 32), layers_per_block=1, **blocks)
    pipeline = diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler())
    with quietly():
        pipeline.to(torch.float32 if device == "cpu" else fast_dtype(device))
    sampler = PixelSampler(pipeline, SamplerSettings("ddim", {}, 2, None, None, None, IMAGES), device)
    return sampler([Request(seed, None, None, None, None) for seed in range(IMAGES)], 0)
