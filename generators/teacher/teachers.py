"""The teachers that are not one pretrained classifier: a probe, the user's module, and an ensemble."""

import copy
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from synth.errors import SynthError, some
from synth.models.classifiers import LanguageModel, Predictor, classifier_for
from synth.models.pretrained import Pretrained
from synth.training.labeller import Labeller

from .loss import match_classes


class ProbeTeacher(Predictor):
    def __init__(self, labeller: Labeller) -> None:
        self._labeller, self.classes = labeller, labeller.labels

    def _logits(self, views: Any) -> Tensor:
        encoder = self._labeller.encoder
        if encoder.kind == "image":
            views = list(views.permute(0, 2, 3, 1).cpu().numpy())
        elif encoder.kind == "audio":
            views = self.resampled(views, encoder.processor.sampling_rate)
        return torch.from_numpy(self._labeller.logits(views)).float().to(encoder.device)


class ModuleTeacher(Predictor):
    """A copy of the user's module. It gets images as floats from 0 to 1, and prepares them itself."""

    def __init__(self, module: nn.Module, classes: list[str], device: str) -> None:
        self._module, self.device = copy.deepcopy(module).to(device).eval(), device
        self.classes = classes

    def _logits(self, views: Any) -> Tensor:
        if isinstance(views, Tensor):
            views = views.to(self.device) / (255 if views.dtype == torch.uint8 else 1)
        output = self._module(views)
        logits: Tensor = getattr(output, "logits", output)
        if logits.shape[1:] != (self.width,):
            raise SynthError(
                f"The module outputs shape {list(logits.shape[1:])}, but there are {self.width} classes. "
                "Name its outputs in `classes`."
            )
        return logits


class Ensemble(Predictor):
    """The mean of its members' probabilities, with their classes matched by name."""

    def __init__(self, members: Sequence[Predictor]) -> None:
        self.members, first = members, members[0]
        self.classes = first.classes
        if len({member.width for member in members}) > 1:
            raise SynthError(
                f"The teachers have different numbers of classes: {some(m.width for m in members)}."
            )
        self._orders = [
            slice(None) if member.classes == first.classes else match_classes(first.classes, member.classes)
            for member in members
        ]

    @property
    def width(self) -> int:
        return self.members[0].width

    def _logits(self, views: Any) -> Tensor:
        each = [
            m(views).log_softmax(-1)[..., order] for m, order in zip(self.members, self._orders, strict=True)
        ]
        return torch.stack(each).logsumexp(0)


def load_teacher(model: str, kind: str = "image", device: Any = "cpu") -> Predictor:
    """Load a teacher for online distillation, as a function from a batch of inputs to logits.

    Args:
        model: A hub name or a folder: a transformers or timm classifier, or a causal language model.
        kind: `image`, `audio` (at 16 kHz) or `text`.
        device: Where it runs.
    """
    return classifier_for(kind, Pretrained.find(model), str(device))


def language_models(teacher: Predictor) -> list[LanguageModel]:
    members = teacher.members if isinstance(teacher, Ensemble) else [teacher]
    return [member for member in members if isinstance(member, LanguageModel)]
