"""Which implementation of the layers a device gets."""

from .layers import Kernel, Layers


def layers_on(device: str, kernels: dict[str, Kernel]) -> Layers:
    if device == "cpu":
        from .cpu_layers import CpuLayers

        return CpuLayers(kernels)
    from .torch_layers import TorchLayers

    return TorchLayers(kernels, device)
