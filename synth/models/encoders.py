"""Networks that turn decoded images, clips or texts into one vector each."""

import threading
from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import gelu, normalize

from synth.data import audio
from synth.data.columns import Array
from synth.data.media import codec
from synth.errors import SynthError, some
from synth.models.pretrained import Pretrained

MAX_ASPECT, MAX_TOKENS = 4, 512
PIECE_SECONDS, STEP_SECONDS = 30, 0.2


class Encoder(ABC):
    """It may be called from several threads at once."""

    kind: ClassVar[str]
    processor_class: ClassVar[str]
    main_inputs: ClassVar[tuple[str, ...]]

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        self.device, name = device, pretrained.model.name
        self.network, missing = pretrained.network(device)
        self.dtype = self.network.dtype
        self.paired = getattr(self.network, f"get_{self.kind}_features", None)
        """A model of two kinds of input, such as CLIP, projects both into one space."""
        if not self.paired and self.network.main_input_name not in self.main_inputs:
            raise SynthError(f"{name} is not a model for {self.kind}.")
        self.pooled = not any("pooler" in key for key in missing)
        if lacking := sorted(key for key in missing if "pooler" not in key and "mask" not in key):
            raise SynthError(f"{name} lacks weights that its network needs: {some(lacking, 3)}.")
        if device == "cpu" and self.dtype == torch.bfloat16 and self.kind != "text":
            self.network.set_attn_implementation("eager")  # up to a tenth faster than the fused kernel there
        if self.network.config.is_encoder_decoder:
            self.network = self.network.get_encoder()
        self.processor = pretrained.processor(self.processor_class)

    def __call__(self, items: Sequence[Any]) -> Array:
        """float32 `[items, width]`"""
        with torch.inference_mode():
            return np.asarray(self._encode(items).float().cpu().numpy())

    @abstractmethod
    def decode(self, stored: Any) -> Any:
        """Stored media as an item to encode."""

    @abstractmethod
    def _encode(self, items: Sequence[Any]) -> Tensor: ...

    def _placed(self, inputs: Any) -> dict[str, Tensor]:
        return {
            k: v.to(self.device, self.dtype if v.is_floating_point() else None) for k, v in inputs.items()
        }


class ImageEncoder(Encoder):
    """Items are uint8 `[H, W, 3]` or `[H, W]`. Resizing is the model's own, with antialiasing."""

    kind, processor_class, main_inputs = "image", "AutoImageProcessor", ("pixel_values",)

    def __init__(self, pretrained: Pretrained, device: str, side: int | None = None) -> None:
        super().__init__(pretrained, device)
        self.sizes: dict[str, dict[str, int]] = {}
        self.is_timm = self.network.config.model_type == "timm_wrapper"
        if side and self.is_timm:
            raise SynthError(f"{pretrained.model.name} sees images at its own size. Leave out --image-size.")
        if side:
            sizes = {name: dict(getattr(self.processor, name, None) or {}) for name in ("size", "crop_size")}
            own = min(value for size in sizes.values() for value in size.values() if value)
            self.sizes = {
                name: {key: round(value * side / own) for key, value in size.items() if value}
                for name, size in sizes.items()
                if size
            }
            try:
                self([np.zeros((side, side), np.uint8)])
            except (ValueError, RuntimeError) as error:
                raise SynthError(f"{pretrained.model.name} does not take images of {side} pixels.") from error

    def decode(self, stored: bytes) -> Array:
        return codec("image").decode(stored)

    def _encode(self, items: Sequence[Array]) -> Tensor:
        images = [_channels_first(pixels) for pixels in items]
        if self.is_timm:
            inputs = self.processor([Image.fromarray(image.permute(1, 2, 0).numpy()) for image in images])
        else:
            settings = {"return_tensors": "pt", "input_data_format": "channels_first"}
            inputs = self.processor(images, **settings, **self.sizes)
        output = (self.paired or self.network)(**self._placed(inputs))
        pooled = output.get("pooler_output") if self.pooled else None
        vectors: Tensor = output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
        return vectors


def _channels_first(pixels: Array) -> Tensor:
    """A sliver is cut to its middle first: scaled up by its short side, it would fill the memory."""
    height, width = pixels.shape[:2]
    top, left = (max(long - MAX_ASPECT * short, 0) // 2 for long, short in ((height, width), (width, height)))
    middle = torch.from_numpy(np.atleast_3d(pixels[top : height - top, left : width - left]))
    return middle.expand(-1, -1, 3).contiguous().permute(2, 0, 1)


class AudioEncoder(Encoder):
    """Items are float waves at `processor.sampling_rate`. A vector is the mean over the clip's own frames."""

    kind, processor_class, main_inputs = "audio", "AutoFeatureExtractor", ("input_features", "input_values")

    def decode(self, stored: bytes) -> Array:
        return audio.decode(stored, self.processor.sampling_rate)

    def _encode(self, items: Sequence[Array]) -> Tensor:
        """Pieces are padded to a fifth of a second, not to their batch, so a batch makes no difference."""
        longest, step = (round(s * self.processor.sampling_rate) for s in (PIECE_SECONDS, STEP_SECONDS))
        by_length = defaultdict(list)
        for item, wave in enumerate(items):
            for start in range(0, len(wave), longest):
                piece = wave[start : start + longest]
                by_length[-(-len(piece) // step) * step].append((item, piece))
        parts: list[list[Tensor]] = [[] for _ in items]
        for length, pieces in by_length.items():
            frames = self._frames([np.pad(piece, (0, length - len(piece))) for _, piece in pieces]).float()
            for (item, piece), own in zip(pieces, frames, strict=True):
                parts[item].append(own[: -(-len(own) * len(piece) // length)].mean(0) * len(piece))
        return torch.stack([torch.stack(p).sum(0) / len(wave) for p, wave in zip(parts, items, strict=True)])

    def _frames(self, waves: list[Array]) -> Tensor:
        network, whisper = self.network, self.network.config.model_type == "whisper"
        unpadded = {"padding": "longest"} if whisper else {}
        inputs = self.processor(
            waves, sampling_rate=self.processor.sampling_rate, return_tensors="pt", **unpadded
        )
        placed = self._placed(inputs)
        if self.paired:
            frames = self.paired(**placed).pooler_output[:, None]
        elif not whisper:
            frames = network(**placed).last_hidden_state
        else:  # Whisper's own `forward` insists on 30 seconds
            frames = gelu(network.conv2(gelu(network.conv1(placed["input_features"])))).transpose(1, 2)
            frames = frames.contiguous() + network.embed_positions.weight[: frames.shape[1]]
            for layer in network.layers:
                frames = layer(frames, None)
            frames = network.layer_norm(frames)
        return torch.as_tensor(frames)


class TextEncoder(Encoder):
    """Items are strings. A vector is the mean over tokens, scaled to a mean square of one."""

    kind, processor_class, main_inputs = "text", "AutoTokenizer", ("input_ids",)

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self.processor.pad_token = self.processor.pad_token or self.processor.eos_token
        self._tokenising = threading.Lock()

    def decode(self, stored: str) -> str:
        return stored

    def _encode(self, items: Sequence[str]) -> Tensor:
        with self._tokenising:
            tokens = self.processor(
                list(items),
                padding="max_length" if self.paired else True,
                pad_to_multiple_of=None if self.paired else 4,
                truncation=True,
                max_length=min(self.processor.model_max_length, MAX_TOKENS),
            )
        inputs = self._placed({name: torch.from_numpy(np.array(ids)) for name, ids in tokens.items()})
        if self.paired:
            vectors = self.paired(**inputs).pooler_output.float()
        else:
            vectors = (
                self.network(**inputs).last_hidden_state.float() * inputs["attention_mask"][..., None]
            ).sum(1)
        scaled: Tensor = normalize(vectors, dim=1) * vectors.shape[1] ** 0.5
        return scaled


def encoder_for(kind: str, pretrained: Pretrained, device: str, side: int | None = None) -> Encoder:
    if kind == "image":
        return ImageEncoder(pretrained, device, side)
    return (AudioEncoder if kind == "audio" else TextEncoder)(pretrained, device)
