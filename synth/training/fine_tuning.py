"""A timm or transformers model with a new head, to be trained whole."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from synth.data import audio
from synth.errors import SynthError
from synth.models.classifiers import image_settings
from synth.models.network import MAX_TOKENS, PROCESSORS
from synth.models.pretrained import Pretrained
from synth.training.networks import Classifier
from synth.training.spectrograms import RATE

AUTO_CLASSES = {
    "image": "AutoModelForImageClassification",
    "audio": "AutoModelForAudioClassification",
    "text": "AutoModelForSequenceClassification",
}
HEAD_RATE, CONVNET_RATE, TRANSFORMER_RATE = 3e-3, 5e-4, 5e-5


class PretrainedBody(nn.Module):
    """Takes uint8 images, waves at `RATE` or texts, and gives logits."""

    def __init__(self, kind: str, model: Any, processor: Any, side: int | None) -> None:
        super().__init__()
        self.kind, self.model, self.processor, self.side = kind, model, processor, side

    def forward(self, batch: Any) -> Tensor:
        prepare: dict[str, Any] = {"image": self._images, "audio": self._waves, "text": self._texts}
        inputs = prepare[self.kind](batch)
        placed = {name: values.to(self.model.device) for name, values in inputs.items()}
        logits: Tensor = self.model(**placed).logits
        return logits

    def _images(self, images: Tensor) -> Any:
        size, *moments = image_settings(self.processor)
        mean, std = (torch.tensor(values, device=images.device).reshape(-1, 1, 1) for values in moments)
        pixels, size = images.float(), (self.side, self.side) if self.side else size
        if pixels.shape[2:] != size:
            pixels = interpolate(pixels, size, mode="bilinear")
        return {"pixel_values": ((pixels - mean) / std).contiguous(memory_format=torch.channels_last)}

    def _waves(self, waves: Tensor) -> Any:
        rate = self.processor.sampling_rate
        resampled = [audio.resample(wave, RATE, rate) for wave in waves.cpu().numpy()]
        return self.processor(resampled, sampling_rate=rate, return_tensors="pt")

    def _texts(self, texts: list[str]) -> Any:
        longest = min(self.processor.model_max_length, MAX_TOKENS)
        return self.processor(texts, padding=True, truncation=True, max_length=longest, return_tensors="pt")


class FineTuned(Classifier):
    """Weights that the checkpoint lacks, such as the head's, learn faster than the others.

    Args:
        kind: The kind of media.
        pretrained: The model's files.
        side: The size at which it sees images. By default, its own.
        learning_rate: Of the pretrained weights. By default, one that suits a convnet or a transformer.
        classes: The number of outputs.
    """

    rows_at_once = 64

    def __init__(
        self, kind: str, pretrained: Pretrained, side: int | None, learning_rate: float | None, classes: int
    ) -> None:
        import transformers

        with pretrained.loading():
            model, loaded = getattr(transformers, AUTO_CLASSES[kind]).from_pretrained(
                pretrained.folder,
                num_labels=classes,
                ignore_mismatched_sizes=True,
                dtype=torch.float32,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
        processor = pretrained.processor(PROCESSORS[kind])
        if kind == "text" and processor.pad_token is None:
            processor.pad_token = processor.eos_token
        if kind == "text":
            model.config.pad_token_id = processor.pad_token_id
        super().__init__(PretrainedBody(kind, model, processor, side), 1, 1, half_precision=True)
        self.head = nn.Identity()
        fresh = {*loaded["missing_keys"], *(name for name, *_ in loaded["mismatched_keys"])}
        self._fresh = {id(weights) for name, weights in model.named_parameters() if name in fresh}
        is_convnet = any(isinstance(layer, nn.BatchNorm2d) for layer in model.modules())
        self.learning_rate = learning_rate or (CONVNET_RATE if is_convnet else TRANSFORMER_RATE)
        if side:
            self._check_side(pretrained.model.name, side)
        self.train()

    def _check_side(self, name: str, side: int) -> None:
        try:
            with torch.no_grad():
                self(torch.zeros(1, 3, side, side, dtype=torch.uint8))
        except (ValueError, RuntimeError, AssertionError) as error:
            raise SynthError(f"{name} does not take images of {side} pixels.") from error

    def parameter_groups(self) -> list[dict[str, Any]]:
        peaks = {False: self.learning_rate, True: max(HEAD_RATE, self.learning_rate)}
        return [
            {"params": [p for p in self.parameters() if (id(p) in self._fresh) == fresh], "peak": peak}
            for fresh, peak in peaks.items()
        ]


def own_side(pretrained: Pretrained) -> int:
    return max(image_settings(pretrained.processor(PROCESSORS["image"]))[0])
