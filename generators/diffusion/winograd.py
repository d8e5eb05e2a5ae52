"""3x3 convolutions on a CPU by Winograd's F(4x4, 3x3), which takes a quarter of the multiplications.

Each tile of 6x6 inputs is transformed, multiplied by the transformed weights in 36 matrix products, and
transformed back to 4x4 outputs. The products are in int16, and it all runs on the calling thread.
"""

from typing import Any

import numba
import numpy as np
import torch
from numba import float32, uint64
from torch import Tensor, nn

from synth.data.columns import Array
from synth.models.int16_products import TILES, address, aligned, compiled, multiply, packed
from synth.models.simd import quantise
from synth.parallel import Once

WEIGHT_TRANSFORM: list[list[float]] = [
    [1 / 4, 0, 0],
    [-1 / 6, -1 / 6, -1 / 6],
    [-1 / 6, 1 / 6, -1 / 6],
    [1 / 24, 1 / 12, 1 / 6],
    [1 / 24, -1 / 12, 1 / 6],
    [0, 0, 1],
]
LANES = 128
"""A layer's numbers of channels must be multiples of this."""
LEAST_TILES = 4
"""With fewer, reading the larger weights costs what is saved."""
PRODUCTS = 36


class WinogradConv2d(nn.Module):
    """Takes and gives channels-last float32. Where that would be no faster, the plain layer runs."""

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        self.plain, self._once = plain, Once()

    def _packed(self, device: str) -> tuple[Array, Array, Array]:
        weight, bias = (values.detach().numpy() for values in self.plain.parameters())
        spread = np.kron(WEIGHT_TRANSFORM, WEIGHT_TRANSFORM)
        return *packed(weight.reshape(*weight.shape[:2], -1), spread), bias

    def forward(self, x: Tensor) -> Tensor:
        count, channels, height, width = x.shape
        suits = not height % 4 and not width % 4 and count * height * width >= 16 * LEAST_TILES
        if not suits or channels != self.plain.in_channels:
            return self.plain.forward(x)
        weights, scales, bias = self._once("weights", "cpu", self._packed)
        out = torch.empty(count, height, width, len(bias), dtype=torch.float32, device="cpu")
        buffers = [aligned(size) for size in (PRODUCTS * channels, TILES * PRODUCTS * channels // 2)]
        sums = aligned(TILES * PRODUCTS * len(bias)).reshape(TILES, PRODUCTS, -1)
        pixels = x.permute(0, 2, 3, 1).contiguous().numpy()
        tile, inputs = buffers[0].reshape(PRODUCTS, -1), buffers[1].reshape(TILES, PRODUCTS, -1)
        _convolve(pixels, weights, scales, bias, out.numpy(), tile, inputs, sums)
        return out.permute(0, 3, 1, 2)


def suits_winograd(layer: nn.Conv2d) -> bool:
    shape = (layer.kernel_size, layer.stride, layer.padding, layer.dilation, layer.groups, layer.padding_mode)
    fits = not layer.in_channels % LANES and not layer.out_channels % LANES and layer.bias is not None
    return fits and shape == ((3, 3), (1, 1), (1, 1), (1, 1), 1, "zeros")


@compiled
def _convolve(
    pixels: Array,
    weights: Array,
    scales: Array,
    bias: Array,
    out: Array,
    tile: Array,
    inputs: Array,
    sums: Array,
) -> None:
    """The last three are buffers."""
    count, height, width, channels = pixels.shape
    total, norms = count * height * width // 16, np.zeros((PRODUCTS, TILES), np.float32)
    for first in range(0, total, TILES):
        tiles = min(TILES, total - first)
        for i in range(tiles):
            _transform_input(pixels, first + i, tile)
            for product in range(PRODUCTS):
                source = address(tile) + 4 * channels * product
                target = address(inputs) + 2 * channels * (i * PRODUCTS + product)
                quantise((channels, source, target, address(norms) + 4 * (product * TILES + i)))
        multiply(inputs, norms, tiles, weights, scales, sums)
        for i in range(tiles):
            _transform_output(sums[i], bias, first + i, out)


@compiled
def _corner(tile: int, height: int, width: int) -> tuple[int, int, int]:
    """A tile's image, and its first output's row and column."""
    rows, column = divmod(tile, width // 4)
    image, row = divmod(rows, height // 4)
    return image, 4 * row, 4 * column


@numba.njit(inline="always")
def _forward(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple[Any, ...]:
    two, four, five = float32(2), float32(4), float32(5)
    even, odd, near, far = e - four * c, d - four * b, e - c, two * (d - b)
    return four * a - five * c + e, even + odd, even - odd, near + far, near - far, four * b - five * d + f


@numba.njit(inline="always")
def _backward(a: Any, b: Any, c: Any, d: Any, e: Any, f: Any) -> tuple[Any, ...]:
    near, far, odd, far_odd = b + c, d + e, b - c, d - e
    return a + near + far, odd + float32(2) * far_odd, near + float32(4) * far, odd + float32(8) * far_odd + f


@compiled
def _transform_input(pixels: Array, number: int, out: Array) -> None:
    """Channels go `LANES` at a time through a buffer of a fixed shape, whose loops LLVM vectorises."""
    _, height, width, channels = pixels.shape
    image, top, left = _corner(number, height, width)
    t = np.empty((6, 6, LANES), np.float32)
    for block in range(channels // LANES):
        start = uint64(block * LANES)
        for i in range(6):
            for j in range(6):
                y, x = top + i - 1, left + j - 1
                if 0 <= y < height and 0 <= x < width:
                    for c in range(uint64(LANES)):
                        t[i, j, c] = pixels[image, y, x, start + c]
                else:
                    for c in range(uint64(LANES)):
                        t[i, j, c] = 0
        for k in range(6):
            for c in range(uint64(LANES)):
                t[0, k, c], t[1, k, c], t[2, k, c], t[3, k, c], t[4, k, c], t[5, k, c] = _forward(
                    t[0, k, c], t[1, k, c], t[2, k, c], t[3, k, c], t[4, k, c], t[5, k, c]
                )
        for k in range(6):
            for c in range(uint64(LANES)):
                t[k, 0, c], t[k, 1, c], t[k, 2, c], t[k, 3, c], t[k, 4, c], t[k, 5, c] = _forward(
                    t[k, 0, c], t[k, 1, c], t[k, 2, c], t[k, 3, c], t[k, 4, c], t[k, 5, c]
                )
        for i in range(6):
            for j in range(6):
                for c in range(uint64(LANES)):
                    out[6 * i + j, start + c] = t[i, j, c]


@compiled
def _transform_output(products: Array, bias: Array, number: int, out: Array) -> None:
    _, height, width, channels = out.shape
    image, top, left = _corner(number, height, width)
    t = np.empty((6, 6, LANES), np.float32)
    for block in range(channels // LANES):
        start = uint64(block * LANES)
        for i in range(6):
            for j in range(6):
                for c in range(uint64(LANES)):
                    t[i, j, c] = products[6 * i + j, start + c]
        for k in range(6):
            for c in range(uint64(LANES)):
                t[0, k, c], t[1, k, c], t[2, k, c], t[3, k, c] = _backward(
                    t[0, k, c], t[1, k, c], t[2, k, c], t[3, k, c], t[4, k, c], t[5, k, c]
                )
        for k in range(4):
            for c in range(uint64(LANES)):
                t[k, 0, c], t[k, 1, c], t[k, 2, c], t[k, 3, c] = _backward(
                    t[k, 0, c], t[k, 1, c], t[k, 2, c], t[k, 3, c], t[k, 4, c], t[k, 5, c]
                )
        for i in range(4):
            for j in range(4):
                for c in range(uint64(LANES)):
                    out[image, top + i, left + j, start + c] = t[i, j, c] + bias[start + c]
