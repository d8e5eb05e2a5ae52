"""Networks that turn decoded images, clips or texts into one vector each."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import Any, ClassVar

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from synth.data import audio
from synth.data.columns import Array
from synth.data.media import codec
from synth.errors import SynthError, some
from synth.models.encoder_inputs import mean_frames, middle_of
from synth.models.network import Network
from synth.models.pretrained import Pretrained
from synth.models.whisper import UnpaddedWhisper


class Encoder(Network, ABC):
    """A network that embeds one kind of media."""

    main_inputs: ClassVar[tuple[str, ...]]

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        if device == "cpu" and self.dtype == torch.bfloat16 and self.kind != "text":
            self.network.set_attn_implementation("eager")  # up to a tenth faster than the fused kernel there
        if self.network.config.is_encoder_decoder:
            self.network = self.network.get_encoder()

    @cached_property
    def projection(self) -> Any:
        """For a multimodal model such as CLIP, its method that embeds this kind into the shared space."""
        return getattr(self.network, f"get_{self.kind}_features", None)

    def check(self) -> None:
        if not self.projection and self.network.main_input_name not in self.main_inputs:
            raise SynthError(f"{self.name} is not a model for {self.kind}.")
        if lacking := [key for key in self.missing if "pooler" not in key]:
            raise SynthError(f"{self.name} lacks weights that its network needs: {some(lacking, 3)}.")

    def __call__(self, items: Sequence[Any]) -> Array:
        """The embeddings of decoded items: float32 `[items, width]`."""
        with torch.inference_mode():
            return np.asarray(self._encode(items).float().cpu().numpy())

    @abstractmethod
    def decode(self, stored: Any) -> Any:
        """Stored media as an item to encode."""

    @abstractmethod
    def _encode(self, items: Sequence[Any]) -> Tensor: ...


class ImageEncoder(Encoder):
    """Items are uint8 `[H, W, 3]` or `[H, W]`. Resizing is the model's own, with antialiasing."""

    kind, main_inputs = "image", ("pixel_values",)

    def __init__(self, pretrained: Pretrained, device: str, side: int | None = None) -> None:
        super().__init__(pretrained, device)
        self.sizes: dict[str, dict[str, int]] = {}
        self.is_timm = self.network.config.model_type == "timm_wrapper"
        if side and self.is_timm:
            raise SynthError(f"{self.name} sees images at its own size. Leave out --image-size.")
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
                raise SynthError(f"{self.name} does not take images of {side} pixels.") from error

    def decode(self, stored: bytes) -> Array:
        return codec("image").decode(stored)

    def _encode(self, items: Sequence[Array]) -> Tensor:
        images = [_channels_first(pixels) for pixels in items]
        if self.is_timm:
            inputs = self.processor([Image.fromarray(image.permute(1, 2, 0).numpy()) for image in images])
        else:
            settings = {"return_tensors": "pt", "input_data_format": "channels_first"}
            inputs = self.processor(images, **settings, **self.sizes)
        output = self.run(inputs, self.projection)
        pooled = None if self.missing else output.get("pooler_output")  # only the pooler may be missing
        vectors: Tensor = output.last_hidden_state[:, 0] if pooled is None else pooled.flatten(1)
        return vectors


def _channels_first(pixels: Array) -> Tensor:
    middle = torch.from_numpy(np.atleast_3d(middle_of(pixels)))
    return middle.expand(-1, -1, 3).contiguous().permute(2, 0, 1)


class AudioEncoder(Encoder):
    """Items are float waves at `processor.sampling_rate`. A vector is the mean over the clip's own frames."""

    kind, main_inputs = "audio", ("input_features", "input_values")

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self._whisper = UnpaddedWhisper(self.network) if self.network.config.model_type == "whisper" else None

    def decode(self, stored: bytes) -> Array:
        return audio.decode(stored, self.processor.sampling_rate)

    def _encode(self, items: Sequence[Array]) -> Tensor:
        return torch.stack(mean_frames(items, self.processor.sampling_rate, self._frames))

    def _frames(self, waves: list[Array]) -> Tensor:
        inputs = self.audio_inputs(waves, **({"padding": "longest"} if self._whisper else {}))
        output = self.run(inputs, self.projection or self._whisper)
        frames: Tensor = output.pooler_output[:, None] if self.projection else output.last_hidden_state
        return frames.float()


class TextEncoder(Encoder):
    """Items are strings. A vector is the mean over tokens, scaled to a mean square of one."""

    kind, main_inputs = "text", ("input_ids",)

    def decode(self, stored: str) -> str:
        return stored

    def _encode(self, items: Sequence[str]) -> Tensor:
        if self.projection:
            inputs = self.text_inputs(items, padding="max_length")
            vectors = self.run(inputs, self.projection).pooler_output.float()
        else:
            inputs = self.text_inputs(items, padding=True, pad_to_multiple_of=4)
            mask = inputs["attention_mask"].to(self.device)[..., None]
            vectors = (self.run(inputs).last_hidden_state.float() * mask).sum(1)
        scaled: Tensor = normalize(vectors, dim=1) * vectors.shape[1] ** 0.5
        return scaled


def encoder_for(kind: str, pretrained: Pretrained, device: str, side: int | None = None) -> Encoder:
    """Load an encoder.

    Args:
        kind: `image`, `audio` or `text`.
        pretrained: The model's files.
        device: Where it runs.
        side: For images, the size in pixels that the model sees. By default, its own.
    """
    if kind == "image":
        return ImageEncoder(pretrained, device, side)
    return (AudioEncoder if kind == "audio" else TextEncoder)(pretrained, device)
