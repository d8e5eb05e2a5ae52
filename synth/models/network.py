"""Loading a pretrained network with its processor, preparing its inputs, and running it."""

import threading
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from synth.data.columns import Array
from synth.models.pretrained import Pretrained

MAX_TOKENS = 512
PROCESSORS = {"image": "AutoImageProcessor", "audio": "AutoFeatureExtractor", "text": "AutoTokenizer"}


class Network:
    """The base of encoders, classifiers and language models. Several threads may use one at once.

    Args:
        pretrained: The model's files.
        device: Where it runs.
    """

    kind: ClassVar[str]
    """The kind of media that it takes."""
    auto_class: ClassVar[str] = "AutoModel"
    """The class of transformers that loads it."""
    exact: ClassVar[bool] = False
    """Whether it is loaded in float32, and not in the device's fastest precision."""

    def __init__(self, pretrained: Pretrained, device: str) -> None:
        self.name, self.device = pretrained.model.name, device
        self.network, missing = pretrained.network(device, self.auto_class, self.exact)
        self.missing = sorted(key for key in missing if "mask" not in key)
        """The weights that its file lacks. Those for masked pretraining are never used, so do not count."""
        self.dtype: torch.dtype = self.network.dtype
        self.check()
        self.processor = pretrained.processor(PROCESSORS[self.kind])
        self._tokenizing = threading.Lock()

    def check(self) -> None:
        """Raise a `SynthError` if the network does not suit this class."""

    def run(self, inputs: Mapping[str, Tensor], forward: Any = None, **options: Any) -> Any:
        """The output of the network, or of `forward`, for inputs moved to its device and precision."""
        placed = {
            name: values.to(self.device, self.dtype if values.is_floating_point() else None)
            for name, values in inputs.items()
        }
        return (forward or self.network)(**placed, **options)

    def audio_inputs(self, waves: Sequence[Array], **options: Any) -> Any:
        """For waves at `processor.sampling_rate`. The options are the feature extractor's."""
        rate = self.processor.sampling_rate
        return self.processor(waves, sampling_rate=rate, return_tensors="pt", **options)

    def text_inputs(self, texts: Sequence[str], **padding: Any) -> dict[str, Tensor]:
        """Each text's first 512 tokens, padded as the tokenizer's options say."""
        tokenizer = self.processor
        with self._tokenizing:
            if tokenizer.pad_token is None:
                tokenizer.pad_token = tokenizer.eos_token
            longest = min(tokenizer.model_max_length, MAX_TOKENS)
            tokens = tokenizer(list(texts), truncation=True, max_length=longest, **padding)
        return {name: torch.from_numpy(np.array(ids)) for name, ids in tokens.items()}
