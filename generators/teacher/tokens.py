"""What a language model's cache settles before it is built."""

from collections.abc import Sequence

import numpy as np

from synth.data.rows import Rows
from synth.engine.generator import Prepared
from synth.errors import SynthError
from synth.models.classifiers import LanguageModel, tokenizer_identity

TEXTS_AT_ONCE = 4096


def prepare_tokens(prepared: Prepared, models: Sequence[LanguageModel], rows: Rows, max_tokens: int) -> int:
    """Record the tokenizer and the most tokens of a text, and return how many tokens will be cached."""
    identities = {tokenizer_identity(model.processor) for model in models}
    if len(identities) > 1:
        raise SynthError("The language models of an ensemble must share a tokenizer.")
    longest, total, cut = min(model.max_tokens(max_tokens) for model in models), 0, 0
    prepared.values |= {"tokenizer": identities.pop(), "longest": longest}
    for batch in rows.batches(["text"], min(rows.batch_rows, TEXTS_AT_ONCE)):
        tokens = models[0].processor(batch["text"].to_pylist(), verbose=False).input_ids
        lengths = np.array([len(ids) for ids in tokens])
        total, cut = total + int(lengths.clip(0, longest).sum()), cut + int((lengths > longest).sum())
    if cut:
        prepared.notes.append(f"{cut:,} texts are cut to {longest} tokens. See --max-tokens.")
    return total
