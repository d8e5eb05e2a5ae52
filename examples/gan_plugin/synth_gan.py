"""A Synth generator that samples from a DCGAN's generator network."""

from collections.abc import Sequence
from typing import Annotated, Any

from synth.plugin import (
    Batch,
    Columns,
    Draws,
    Generator,
    LocalPath,
    Model,
    Prepared,
    Rendered,
    Role,
    file_sha256,
    image,
)


def network() -> Any:
    """Turns `[N, 100, 1, 1]` latents into 32 by 32 images."""
    from torch import nn

    layers: list[nn.Module] = [nn.ConvTranspose2d(100, 256, 4)]
    for inputs, outputs in ((256, 128), (128, 64), (64, 3)):
        layers += [nn.BatchNorm2d(inputs), nn.ReLU(), nn.ConvTranspose2d(inputs, outputs, 4, 2, 1)]
    return nn.Sequential(*layers, nn.Tanh())


class Gan(Generator):
    """Sample images from a GAN."""

    name, learned, libraries, tolerance = "gan", True, ("torch",), 1 / 255

    weights: Annotated[LocalPath, Role.PINNED]
    """The generator network's weights, as safetensors."""
    truncation: float = 1.0
    """Below 1, samples are more typical and less varied."""

    def prepare(self) -> Prepared:
        return Prepared(models=[Model(name=self.weights.name, revision=file_sha256(self.weights))])

    def plan(self, draws: Draws, bases: Any) -> Columns:
        return {"latent": self.truncation * draws.normal("latent", 100)}

    def load(self, device: str) -> Any:
        from safetensors.torch import load_file

        model = network()
        model.load_state_dict(load_file(self.weights))
        return model.to(device).eval().requires_grad_(False)

    def render(self, batch: Batch) -> Sequence[Rendered]:
        model = self.once("network", batch.device, self.load)
        images = model(model[0].weight.new_tensor(batch["latent"])[..., None, None])
        pixels = (images * 127.5 + 127.5).round().byte().permute(0, 2, 3, 1).cpu().numpy()
        return [Rendered(image.encode(each)) for each in pixels]
