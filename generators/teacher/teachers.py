"""Teachers: each takes a batch of views as the loader gives them, prepares it, and gives logits."""

import copy
import json
import threading
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from synth.data import audio
from synth.data.digest import digest
from synth.errors import SynthError, some, unknown
from synth.models.folding import without_batch_norms
from synth.models.precision import fast_dtype
from synth.models.pretrained import Pretrained
from synth.training.labeller import Labeller

MAX_TOKENS = 512


class Teacher(ABC):
    classes: list[str]
    """Empty for a language model, whose classes are its tokenizer's tokens."""
    width: int
    rate: int = 16_000
    """The sample rate of the audio that it is given."""

    @torch.no_grad()
    def __call__(self, views: Any) -> Tensor:
        """Takes uint8 `[N, 3, H, W]`, float `[N, T]`, a list of texts, or token ids `[N, tokens]`."""
        return self._logits(views).float()

    @abstractmethod
    def _logits(self, views: Any) -> Tensor: ...


class PretrainedClassifier(Teacher):
    auto_class: str

    def __init__(self, pretrained: Pretrained, device: str, exact: bool = False) -> None:
        self.device = device
        self.network, missing = pretrained.network(device, self.auto_class, exact)
        if lacking := sorted(key for key in missing if "mask" not in key):
            raise SynthError(
                f"{pretrained.model.name} is not a trained classifier: it lacks {some(lacking, 3)}."
            )
        names = self.network.config.id2label
        self.classes = [names[number] for number in range(len(names))]
        self.width = len(names)
        if self.width < 2 or self.network.config.problem_type in ("regression", "multi_label_classification"):
            raise SynthError(f"{pretrained.model.name} does not choose one class among several.")

    def _run(self, inputs: Any) -> Tensor:
        dtype = self.network.dtype
        placed = {k: v.to(self.device, dtype if v.is_floating_point() else None) for k, v in inputs.items()}
        logits: Tensor = self.network(**placed).logits
        return logits


class ImageClassifier(PretrainedClassifier):
    """It sees the whole view, resized: a crop of its own would show it less than the student sees."""

    auto_class = "AutoModelForImageClassification"

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device, exact=True)
        self.size, mean, std = _image_settings(pretrained.processor("AutoImageProcessor"))
        self._mean, self._std = (torch.tensor(v, device=device).reshape(-1, 1, 1) for v in (mean, std))
        example = torch.randn(1, 3, *self.size, generator=torch.Generator().manual_seed(0)).to(device)
        network = without_batch_norms(self.network, lambda network: network(pixel_values=example).logits)
        self.network = network.to(fast_dtype(device)).to(memory_format=torch.channels_last)

    def _logits(self, views: Tensor) -> Tensor:
        pixels = views.to(self.device, memory_format=torch.channels_last).float()
        if pixels.shape[2:] != self.size:
            pixels = interpolate(pixels, self.size, mode="bilinear", antialias=pixels.shape[2] > self.size[0])
        return self._run({"pixel_values": pixels.sub_(self._mean).div_(self._std)})


def _image_settings(processor: Any) -> tuple[tuple[int, int], Any, Any]:
    """The network's height and width, and the mean and spread to take from levels of 0 to 255."""
    if timm := getattr(processor, "data_config", None):
        height, width = timm["input_size"][1:]
        return (height, width), [255 * v for v in timm["mean"]], [255 * v for v in timm["std"]]
    size = dict(processor.crop_size if getattr(processor, "do_center_crop", None) else processor.size)
    height, width = (size.get(side) or size["shortest_edge"] for side in ("height", "width"))
    scale = processor.rescale_factor if processor.do_rescale else 1
    mean, std = (processor.image_mean, processor.image_std) if processor.do_normalize else (0, 1)
    mean = np.add(mean, 1 if getattr(processor, "rescale_offset", False) else 0)
    return (height, width), (mean / scale).tolist(), np.divide(std, scale).tolist()


def _at_rate(waves: Tensor, rate: int, wanted: int) -> list[Any]:
    return [audio.resample(wave, rate, wanted) for wave in waves.cpu().numpy()]


class AudioClassifier(PretrainedClassifier):
    auto_class = "AutoModelForAudioClassification"

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self._extractor = pretrained.processor("AutoFeatureExtractor")

    def _logits(self, views: Tensor) -> Tensor:
        own = self._extractor.sampling_rate
        return self._run(
            self._extractor(_at_rate(views, self.rate, own), sampling_rate=own, return_tensors="pt")
        )


class TextClassifier(PretrainedClassifier):
    auto_class = "AutoModelForSequenceClassification"

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        super().__init__(pretrained, device)
        self._tokenizer, self._tokenising = pretrained.processor("AutoTokenizer"), threading.Lock()

    def _logits(self, views: list[str]) -> Tensor:
        longest = min(self._tokenizer.model_max_length, MAX_TOKENS)
        with self._tokenising:
            inputs = self._tokenizer(
                views, padding=True, truncation=True, max_length=longest, return_tensors="pt"
            )
        return self._run(inputs)


class LanguageModel(Teacher):
    """On a CPU it stays in float32: GPT-2's logits lie near -100, where bfloat16 moves in steps of a half."""

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        network = pretrained.network(device, "AutoModelForCausalLM", exact=True)[0]
        self.device, self.tokenizer, self.classes = device, pretrained.processor("AutoTokenizer"), []
        self._network = network
        self.width = min(len(self.tokenizer), network.get_output_embeddings().out_features)
        self.longest: int | None = getattr(network.config, "max_position_embeddings", None)

    def _logits(self, views: Tensor) -> Tensor:
        """Padding at the end needs no mask, since no token looks ahead."""
        with torch.autocast("cuda", torch.float16, enabled=self.device.startswith("cuda")):
            logits: Tensor = self._network(input_ids=views.to(self.device), use_cache=False).logits
        return logits[..., : self.width]


def tokenizer_identity(tokenizer: Any) -> str:
    """Equal for tokenizers that cut text alike and number the pieces alike."""
    rules = json.loads(tokenizer.backend_tokenizer.to_str())
    return digest([rules[part] for part in ("normalizer", "pre_tokenizer", "model")])


class ProbeTeacher(Teacher):
    def __init__(self, labeller: Labeller) -> None:
        self._labeller, self.classes, self.width = labeller, labeller.labels, len(labeller.labels)

    def _logits(self, views: Any) -> Tensor:
        encoder = self._labeller.encoder
        if encoder.kind == "image":
            views = list(views.permute(0, 2, 3, 1).cpu().numpy())
        elif encoder.kind == "audio":
            views = _at_rate(views, self.rate, encoder.processor.sampling_rate)
        return torch.from_numpy(self._labeller.logits(views)).to(encoder.device)


class ModuleTeacher(Teacher):
    """A copy of the user's module. It gets images as floats from 0 to 1, and prepares them itself."""

    def __init__(self, module: nn.Module, classes: list[str], device: str) -> None:
        self._module, self.device = copy.deepcopy(module).to(device).eval(), device
        self.classes, self.width = classes, len(classes)

    def _logits(self, views: Any) -> Tensor:
        if isinstance(views, Tensor):
            views = views.to(self.device) / (255 if views.dtype == torch.uint8 else 1)
        output = self._module(views)
        logits: Tensor = getattr(output, "logits", output)
        if logits.shape[1:] != (self.width,):
            raise SynthError(
                f"The module gives {list(logits.shape[1:])} for {self.width} classes. Name them in `classes`."
            )
        return logits


class Ensemble(Teacher):
    """The mean of its members' probabilities, with their classes matched by name."""

    def __init__(self, members: Sequence[Teacher]) -> None:
        from .loss import match_classes

        self.members, first = members, members[0]
        self.classes, self.width = first.classes, first.width
        if len({member.width for member in members}) > 1:
            raise SynthError(
                f"The teachers have different numbers of classes: {some(m.width for m in members)}."
            )
        self._orders = [
            slice(None) if member.classes == first.classes else match_classes(first.classes, member.classes)
            for member in members
        ]

    def _logits(self, views: Any) -> Tensor:
        each = [
            m(views).log_softmax(-1)[..., order] for m, order in zip(self.members, self._orders, strict=True)
        ]
        return torch.stack(each).logsumexp(0)


def pretrained_teacher(pretrained: Pretrained, kind: str, device: str) -> Teacher:
    architectures = json.loads((pretrained.folder / "config.json").read_bytes()).get("architectures") or [""]
    if kind == "text" and architectures[0].endswith(("ForCausalLM", "LMHeadModel")):
        return LanguageModel(pretrained, device)
    classifiers: dict[str, Any] = {"image": ImageClassifier, "audio": AudioClassifier, "text": TextClassifier}
    if kind not in classifiers:
        raise unknown("kind of media", kind, classifiers)
    teacher: Teacher = classifiers[kind](pretrained, device)
    return teacher


def load_teacher(model: str, kind: str = "image", device: Any = "cpu") -> Teacher:
    """A hub model or folder as a function from a loader's batch to logits, for a teacher in the loop."""
    return pretrained_teacher(Pretrained.find(model), kind, str(device))


def language_models(teacher: Teacher) -> list[LanguageModel]:
    members = teacher.members if isinstance(teacher, Ensemble) else [teacher]
    return [member for member in members if isinstance(member, LanguageModel)]
