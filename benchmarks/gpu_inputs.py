"""What the GPU benchmarks run on: made-up photos and sounds, and real architectures with random weights."""

import cv2
import numpy as np
import soundfile
import torch

import synth
from synth.parallel import thread_map

RATE, CLASSES = 16_000, 1000
SHAPES = [(375, 500), (500, 375), (333, 500), (480, 640)]


def write_photos(folder, count, shrink):
    """Detail at three scales makes them about as large as ImageNet's JPEGs, and as slow to decode."""

    def write(number):
        random, (height, width) = np.random.default_rng(number), np.array(SHAPES[number % 4]) // shrink
        layers = (
            random.normal(0, spread, (side, side, 3)) for side, spread in ((4, 50), (32, 20), (256, 12))
        )
        pixels = sum(cv2.resize(layer.astype(np.float32), (width, height)) for layer in layers)
        path = folder / "files" / str(number % 8) / f"{number}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        cv2.imwrite(path, (pixels + 128).clip(0, 255).astype(np.uint8))

    [*thread_map(write, range(count))]
    synth.ingest(folder / "files", out=folder / "photos")


def write_sounds(folder):
    """Ten seconds of each noise, and rooms that ring for 0.2 to 0.8 seconds."""
    random = np.random.default_rng(0)
    for kind in ("noise", "rooms"):
        (folder / kind).mkdir()
    for number, length in enumerate(np.linspace(0.2 * RATE, 0.8 * RATE, 16, dtype=int)):
        soundfile.write(folder / "noise" / f"{number}.wav", random.normal(0, 0.1, 10 * RATE), RATE)
        room = random.normal(0, 0.2, length) * np.logspace(0, -3, length)
        soundfile.write(folder / "rooms" / f"{number}.wav", room, RATE)


def _saved(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def resnet(folder, tiny):
    """ResNet-50."""
    import transformers

    toy = {"embedding_size": 8, "hidden_sizes": [8, 16], "depths": [1, 1]} if tiny else {}
    network = transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=CLASSES, **toy))
    for name, weight in network.named_parameters():
        if name.endswith("layer.2.normalization.weight"):  # untrained blocks would overflow float16
            weight.data *= 0.1
    return _saved(folder, network, transformers.ConvNextImageProcessor(size=224))


def dinov2(folder, tiny):
    """DINOv2-small."""
    import transformers

    sizes = {"hidden_size": 24, "num_hidden_layers": 1} if tiny else {"hidden_size": 384}
    network = transformers.Dinov2Model(transformers.Dinov2Config(num_attention_heads=6, **sizes))
    return _saved(folder, network, transformers.BitImageProcessor(size={"shortest_edge": 256}))


def cifar_model(folder, tiny):
    """The UNet of DDPM for CIFAR-10."""
    import diffusers

    down = ["DownBlock2D", "AttnDownBlock2D", "DownBlock2D", "DownBlock2D"]
    unet = diffusers.UNet2DModel(
        8 if tiny else 32,
        block_out_channels=(32,) * 4 if tiny else (128, 256, 256, 256),
        down_block_types=down,
        up_block_types=[name.replace("Down", "Up") for name in reversed(down)],
        attention_head_dim=None,
        norm_num_groups=4 if tiny else 32,
    )
    return _saved(folder, diffusers.DDPMPipeline(unet, diffusers.DDPMScheduler()))


def stable_diffusion(folder, tiny):
    """Stable Diffusion 1.5, with a tokenizer of single letters."""
    import diffusers
    import tiny_models
    import transformers

    small = tiny_models.stable_diffusion(folder / "small")
    if tiny:
        return small
    pipeline = diffusers.StableDiffusionPipeline.from_pretrained(small)
    text = {"hidden_size": 768, "intermediate_size": 3072, "num_attention_heads": 12, "eos_token_id": 1}
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    with torch.device("cuda"):
        parts = {
            "text_encoder": transformers.CLIPTextModel(transformers.CLIPTextConfig(**text)),
            "unet": diffusers.UNet2DConditionModel(64, cross_attention_dim=768),
            "vae": diffusers.AutoencoderKL(
                block_out_channels=(128, 256, 512, 512), layers_per_block=2, **blocks
            ),
        }
    parts = pipeline.components | {name: part.half() for name, part in parts.items()}
    return _saved(folder / "whole", diffusers.StableDiffusionPipeline(**parts, requires_safety_checker=False))
