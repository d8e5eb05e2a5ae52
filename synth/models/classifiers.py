"""Networks that take a batch as the loader gives it, preprocess it, and give logits."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import nullcontext
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import interpolate

from synth.data import audio
from synth.data.columns import Array
from synth.data.digest import digest
from synth.devices import device_type
from synth.errors import SynthError, some, unknown
from synth.models.folding import without_batch_norms
from synth.models.network import Network
from synth.models.precision import fast_dtype
from synth.models.pretrained import Pretrained


class Predictor(ABC):
    """Anything that gives logits: a classifier, a language model, a probe or an ensemble."""

    classes: list[str]
    """The names of its outputs. Empty for a language model, whose classes are tokens."""
    sample_rate: int = 16_000
    """The rate, in hertz, of the audio that it is given."""

    @property
    def width(self) -> int:
        """The number of its outputs."""
        return len(self.classes)

    @torch.no_grad()
    def __call__(self, batch: Any) -> Tensor:
        """float32 logits.

        Args:
            batch: uint8 images `[N, 3, H, W]`, float waves `[N, T]`, texts, or token ids `[N, tokens]`.
        """
        logits: Tensor = self._logits(batch)
        return logits.float()

    @abstractmethod
    def _logits(self, batch: Any) -> Any: ...

    def resampled(self, waves: Tensor, rate: int) -> list[Array]:
        return [audio.resample(wave, self.sample_rate, rate) for wave in waves.cpu().numpy()]


class PretrainedClassifier(Network, Predictor):
    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self.classes = [name for _, name in sorted(self.network.config.id2label.items())]

    def check(self) -> None:
        config = self.network.config
        if self.missing:
            raise SynthError(f"{self.name} is not a trained classifier: it lacks {some(self.missing, 3)}.")
        if len(config.id2label) < 2 or config.problem_type in ("regression", "multi_label_classification"):
            raise SynthError(f"{self.name} is not a single-label classifier.")


class ImageClassifier(PretrainedClassifier):
    """It resizes the whole image, without its processor's crop, so a teacher sees all that a student does."""

    kind, auto_class, exact = "image", "AutoModelForImageClassification", True

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self.size, mean, std = image_settings(self.processor)
        self._mean, self._std = (torch.tensor(v, device=device).reshape(-1, 1, 1) for v in (mean, std))
        example = torch.randn(1, 3, *self.size, generator=torch.Generator().manual_seed(0))
        # Folded on the CPU, since a GPU's TF32 convolutions round more than the check of the result allows.
        network = without_batch_norms(
            self.network.cpu(), lambda network: network(pixel_values=example).logits
        )
        self.network = network.to(device, fast_dtype(device)).to(memory_format=torch.channels_last)
        self.dtype = fast_dtype(device)

    def _logits(self, batch: Tensor) -> Any:
        pixels = batch.to(self.device, memory_format=torch.channels_last).float()
        if pixels.shape[2:] != self.size:
            pixels = interpolate(pixels, self.size, mode="bilinear", antialias=pixels.shape[2] > self.size[0])
        return self.run({"pixel_values": pixels.sub_(self._mean).div_(self._std)}).logits


def image_settings(processor: Any) -> tuple[tuple[int, int], Any, Any]:
    """The network's height and width, and its mean and standard deviation on a scale of 0 to 255."""
    if timm := getattr(processor, "data_config", None):
        height, width = timm["input_size"][1:]
        return (height, width), [255 * v for v in timm["mean"]], [255 * v for v in timm["std"]]
    size = dict(processor.crop_size if getattr(processor, "do_center_crop", None) else processor.size)
    height, width = (size.get(side) or size["shortest_edge"] for side in ("height", "width"))
    scale = processor.rescale_factor if processor.do_rescale else 1
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    mean = np.add(mean, 1 if getattr(processor, "rescale_offset", False) else 0)
    return (height, width), (mean / scale).tolist(), np.divide(std, scale).tolist()


class AudioClassifier(PretrainedClassifier):
    kind, auto_class = "audio", "AutoModelForAudioClassification"

    def _logits(self, batch: Tensor) -> Any:
        return self.run(self.audio_inputs(self.resampled(batch, self.processor.sampling_rate))).logits


class TextClassifier(PretrainedClassifier):
    kind, auto_class = "text", "AutoModelForSequenceClassification"

    def _logits(self, batch: list[str]) -> Any:
        return self.run(self.text_inputs(batch, padding=True)).logits


class LanguageModel(Network, Predictor):
    """A causal language model. Its output layer is in float32: GPT-2's logits lie near -100.

    On a GPU with bfloat16, the other layers use that. None uses float16, which overflows in models that were
    trained in bfloat16.
    """

    kind, auto_class, exact = "text", "AutoModelForCausalLM", True
    classes = []

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self._mixed = device != "cpu" and fast_dtype(device) == torch.bfloat16
        if self._mixed:
            head = self.network.get_output_embeddings()
            head.forward = partial(_in_float32, head.forward)

    @cached_property
    def width(self) -> int:
        return int(min(len(self.processor), self.network.get_output_embeddings().out_features))

    def max_tokens(self, wanted: int) -> int:
        """The tokens wanted, or its context length if that is less."""
        return min(wanted, getattr(self.network.config, "max_position_embeddings", None) or wanted)

    def next_token_logits(self, ids: Tensor) -> Any:
        """Padding on the right needs no mask, since no token attends to later ones."""
        return self.run({"input_ids": ids}, use_cache=False).logits

    def _logits(self, batch: Tensor) -> Any:
        with torch.autocast(device_type(self.device), torch.bfloat16) if self._mixed else nullcontext():
            return self.next_token_logits(batch)[..., : self.width]


def _in_float32(layer: Callable[[Tensor], Tensor], inputs: Tensor) -> Tensor:
    with torch.autocast(inputs.device.type, enabled=False):
        return layer(inputs.float())


def tokenizer_identity(tokenizer: Any) -> str:
    """A hash that is equal for tokenizers that give the same ids."""
    rules = json.loads(tokenizer.backend_tokenizer.to_str())
    return digest([rules[part] for part in ("normalizer", "pre_tokenizer", "model")])


def classifier_for(kind: str, pretrained: Pretrained, device: str) -> Predictor:
    """Load a classifier of `image`, `audio` or `text`, or a causal language model."""
    architectures = pretrained.config().get("architectures") or [""]
    if kind == "text" and architectures[0].endswith(("ForCausalLM", "LMHeadModel")):
        return LanguageModel(pretrained, device)
    classes: dict[str, Any] = {"image": ImageClassifier, "audio": AudioClassifier, "text": TextClassifier}
    if kind not in classes:
        raise unknown("kind of media", kind, classes)
    classifier: Predictor = classes[kind](pretrained, device)
    return classifier
