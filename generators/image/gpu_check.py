"""`synth doctor`'s checks of image transforms on a GPU."""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import torch
from torch.nn.functional import interpolate

from synth.data.image import encode
from synth.engine.checks import GPU_PATHS, Finding, compared
from synth.engine.draws import Draws
from synth.loading.chain import chain_for
from synth.loading.examples import Examples
from synth.loading.gpu_decoding import decode_jpegs
from synth.loading.reading import decode_image

from . import gpu

IMAGES, SIDE = 96, 48
"""Enough for every operation of a policy to be drawn."""
CHAINS: dict[str, list[Any]] = {
    "policies": ["trivialaugment"],
    "colour jitter": [{"name": "colorjitter", "brightness": 0.4, "saturation": 0.4, "hue": 0.4}],
    "warps": [{"name": "affine", "degrees": 30, "interpolation": "bilinear", "fill": 99}, "flip"],
    "crops": [{"name": "crop", "size": 32}],
    "erasing and mixing": [{"name": "erase", "value": "random"}, "cutmix", "mixup", "normalize"],
}


def findings(device: str) -> Iterator[Finding]:
    if device == "cpu":
        return
    problem = gpu.triton_problem(torch.device(device))
    yield Finding(
        GPU_PATHS, "image kernels", f"plain torch, which is slower ({problem})" if problem else "Triton"
    )
    coarse = np.random.default_rng(0).uniform(30, 220, (IMAGES, 3, 6, 6))
    images = interpolate(torch.from_numpy(coarse), SIDE, mode="bilinear").to(torch.uint8)
    for name, transforms in CHAINS.items():
        yield compared(f"images: {name}", partial(_transformed, transforms, images), device, 0.01)
    if device.startswith("cuda") and find_spec("torchcodec"):
        files = [encode(image.permute(1, 2, 0).numpy(), "jpg").data for image in images[:8]]
        yield compared("images: JPEG decoding", partial(_decoded, files), device, 0.03)


def _decoded(files: list[bytes], device: str) -> torch.Tensor:
    return torch.stack([*map(decode_image, files)] if device == "cpu" else decode_jpegs(files, 3, device))


def _transformed(transforms: list[Any], images: torch.Tensor, device: str) -> Any:
    return chain_for("image", transforms).apply(Examples(images).to(device), Draws(np.arange(IMAGES))).media
