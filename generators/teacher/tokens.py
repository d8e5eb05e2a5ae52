"""Texts and chats as a language model's tokens, in chunks that fit its context."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array
from synth.data.rows import Rows
from synth.engine.generator import Prepared
from synth.errors import SynthError
from synth.models.classifiers import LanguageModel, tokenizer_identity

from .chats import MESSAGES, UnusableChat, chat_tokens, has_chats

TEXTS_AT_ONCE = 4096


@dataclass(frozen=True)
class Tokens:
    """A row's chunks, end to end. All but the last have the full length."""

    ids: Array
    in_loss: Array
    """Whether the prediction that is made at each token is trained on."""
    rejected: str | None = None


def tokenize(tokenizer: Any, rows: pa.Table, longest: int) -> Iterator[Tokens]:
    """A row that has messages is a chat, whatever its text."""
    chats = rows[MESSAGES].to_pylist() if has_chats(rows.schema) else [None] * len(rows)
    texts = [text for text, chat in zip(rows["text"].to_pylist(), chats, strict=True) if chat is None]
    encoded = iter(tokenizer(texts, verbose=False).input_ids if texts else ())
    for chat in chats:
        if chat is None:
            yield _text_chunks(np.array(next(encoded), np.int64), longest, tokenizer.bos_token_id)
            continue
        try:
            yield _chat_chunks(*chat_tokens(tokenizer, chat), longest, tokenizer.bos_token_id)
        except UnusableChat as error:
            yield Tokens(np.zeros(0, np.int64), np.zeros(0, bool), str(error))


def _text_chunks(ids: Array, longest: int, bos: int | None) -> Tokens:
    """If the text starts with a BOS token, so does every chunk: some models predict badly without it."""
    if len(ids) > longest and ids[0] == bos:
        ids = np.insert(ids, np.arange(longest, len(ids), longest - 1), ids[0])
    return Tokens(ids, np.ones(len(ids), bool))


def _chat_chunks(ids: Array, is_answer: Array, longest: int, bos: int | None) -> Tokens:
    """Chunks overlap, so that an answer keeps at least half a chunk of what came before it."""
    pending, chunks, masks = np.flatnonzero(is_answer[1:]), [], []
    while len(pending):
        start = max(min(pending[0] - longest // 2, len(ids) - longest), 0)
        chunk = ids[start : start + longest].copy()
        if ids[0] == bos:
            chunk[0] = ids[0]
        chunks.append(chunk)
        masks.append(np.isin(start + np.arange(len(chunk)), pending))
        pending = pending[pending >= start + longest]
    return Tokens(np.concatenate(chunks), np.concatenate(masks))


def prepare_tokens(prepared: Prepared, models: Sequence[LanguageModel], rows: Rows, max_tokens: int) -> int:
    """Record the tokenizer and a chunk's length, and return how many tokens will be cached."""
    identities, tokenizer = {tokenizer_identity(model.processor) for model in models}, models[0].processor
    if len(identities) > 1:
        raise SynthError("The language models of an ensemble must share a tokenizer.")
    if has_chats(rows.schema) and not rows.is_null(MESSAGES).all() and not tokenizer.chat_template:
        raise SynthError(f"These rows are chats, and {models[0].name} has no chat template.")
    longest, total, long = min(model.max_tokens(max_tokens) for model in models), 0, 0
    # Release 0.2.0 cut long texts. Its caches lack `chunked`, so an update does not keep their rows.
    prepared.values |= {"tokenizer": identities.pop(), "longest": longest, "chunked": True}
    for batch in rows.batches(["text", MESSAGES], min(rows.batch_rows, TEXTS_AT_ONCE)):
        lengths = np.array([len(tokens.ids) for tokens in tokenize(tokenizer, batch, longest)])
        total, long = total + int(lengths.sum()), long + int((lengths > longest).sum())
    if long:
        prepared.notes.append(f"{long:,} rows are split into chunks of {longest} tokens. See --max-tokens.")
    return total
