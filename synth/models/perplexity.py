"""The perplexity of texts under a causal language model."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor
from torch.nn.functional import cross_entropy

from synth import progress
from synth.data.columns import Array
from synth.errors import SynthError
from synth.models.classifiers import LanguageModel
from synth.models.network import MAX_TOKENS
from synth.models.pretrained import Pretrained
from synth.models.token_batches import TEXTS_AT_ONCE, over_batches


def perplexities(
    pretrained: Pretrained, texts: Sequence[str], device: str, batch_size: int | None, workers: int | None
) -> Array:
    """Each text's perplexity per token, over its first 512 tokens."""
    model = LanguageModel(pretrained, device)
    tokenizer, longest = model.processor, model.max_tokens(MAX_TOKENS) - 1
    start = tokenizer.eos_token_id if tokenizer.bos_token_id is None else tokenizer.bos_token_id
    masked = any("MaskedLM" in name for name in model.network.config.architectures or ())
    if model.missing or masked or start is None:
        raise SynthError(f"{model.name} is not a causal language model, as GPT-2 is.")

    def mean_losses(ids: Tensor, mask: Tensor) -> list[float]:
        logits = model.next_token_logits(ids[:, :-1])
        losses = cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten(), reduction="none")
        advance(len(ids))
        means: list[float] = ((losses.view(len(ids), -1) * mask[:, 1:]).sum(1) / mask[:, 1:].sum(1)).tolist()
        return means

    found: list[float] = []
    with progress.bar("perplexity", len(texts)) as advance:
        for first in range(0, len(texts), TEXTS_AT_ONCE):
            piece = list(texts[first : first + TEXTS_AT_ONCE])
            tokens = tokenizer(piece, add_special_tokens=False, truncation=True, max_length=longest)
            prompted = [[start, *(ids or [start])] for ids in tokens["input_ids"]]
            found += over_batches(mean_losses, prompted, device, batch_size, workers)
    return np.exp(found)
