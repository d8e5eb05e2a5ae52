"""A UNet on pixels in int16, for the CPU. It is closer to float32 than bfloat16 is, and needs only AVX2."""

from torch import Tensor, nn

from synth.models.int16_layers import Int16Linear, use_int16

from .winograd import WinogradConv2d, suits_winograd


class PointwiseConv2d(nn.Module):
    """A 1x1 convolution, as a linear layer on each pixel."""

    def __init__(self, plain: nn.Conv2d) -> None:
        super().__init__()
        self._linear = Int16Linear(plain.weight.flatten(1), plain.bias)

    def forward(self, x: Tensor) -> Tensor:
        return self._linear.forward(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2)


def convert_to_int16(network: nn.Module) -> None:
    """Replace the layers of a float32 network that take nearly all its time."""
    use_int16(network.requires_grad_(False))
    for name, layer in list(network.named_modules()):
        if type(layer) is not nn.Conv2d:
            continue
        if suits_winograd(layer):
            network.set_submodule(name, WinogradConv2d(layer))
        elif (layer.kernel_size, layer.stride, layer.padding, layer.groups) == ((1, 1), (1, 1), (0, 0), 1):
            network.set_submodule(name, PointwiseConv2d(layer))
