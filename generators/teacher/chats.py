"""A chat in a tokenizer's template, and which of its tokens are the assistant's answers."""

from typing import Any

import numpy as np
import pyarrow as pa

from synth.data.columns import Array

MESSAGES = "messages"
PLACEHOLDER = "\ue000"
Chat = list[dict[str, Any]]


class UnusableChat(Exception):
    """The reason to reject its row."""


def has_chats(schema: pa.Schema) -> bool:
    """Whether there is a column `messages` that lists roles and contents."""
    item = getattr(schema.field(MESSAGES).type, "value_type", None) if MESSAGES in schema.names else None
    return isinstance(item, pa.StructType) and {"role", "content"} <= {field.name for field in item}


def chat_tokens(tokenizer: Any, chat: Chat) -> tuple[Array, Array]:
    """The token ids, and whether each is part of an answer or ends one."""
    if not all(message and isinstance(message["content"], str) for message in chat):
        raise UnusableChat("a message has no text")
    chat = [{key: value for key, value in message.items() if value is not None} for message in chat]
    turns = [i for i, message in enumerate(chat) if message.get("role") == "assistant" and message["content"]]
    if not turns:
        raise UnusableChat("the chat has no answer")
    text = _rendered(tokenizer, chat)
    encoded = tokenizer(text, add_special_tokens=False, return_offsets_mapping=True, verbose=False)
    starts, ends = np.reshape(encoded.offset_mapping, (-1, 2)).T
    added = {*tokenizer.added_tokens_decoder}
    is_answer = np.zeros(len(starts), bool)
    for turn in turns:
        start, end = _span(text, _rendered(tokenizer, _with_placeholder(chat, turn)))
        if start == end:
            continue
        is_answer |= (ends > start) & (starts < end)
        following = np.flatnonzero(starts >= end)
        for place in following:  # up to the special token that ends the turn: a student must learn to stop
            if text[starts[place] : ends[place]].strip():
                is_answer[following[0] : place + 1] |= encoded.input_ids[place] in added
                break
    if not is_answer[1:].any():
        raise UnusableChat("the chat template leaves out its answers")
    return np.array(encoded.input_ids, np.int64), is_answer


def _rendered(tokenizer: Any, chat: Chat) -> str:
    from jinja2 import TemplateError

    try:
        return str(tokenizer.apply_chat_template(chat, tokenize=False))
    except TemplateError as error:
        raise UnusableChat(f"the chat template refuses it: {error}") from error


def _with_placeholder(chat: Chat, turn: int) -> Chat:
    return [*chat[:turn], chat[turn] | {"content": PLACEHOLDER}, *chat[turn + 1 :]]


def _span(text: str, other: str) -> tuple[int, int]:
    """Where `text` differs from `other`.

    Few templates mark their answers, and some render a turn differently once another follows it, so an answer
    is found by replacing it in the whole chat.
    """
    first, second = (np.frombuffer(each.encode("utf-32-le"), np.uint32) for each in (text, other))
    start = _shared(first, second)
    return start, len(text) - _shared(first[start:][::-1], second[start:][::-1])


def _shared(first: Array, second: Array) -> int:
    """The length of their common prefix."""
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
