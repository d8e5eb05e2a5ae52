"""What a chat model is asked, and what it answers."""

from dataclasses import dataclass

import pyarrow as pa

Messages = list[dict[str, str]]
MESSAGES = pa.list_(pa.struct({"role": pa.string(), "content": pa.string()}))
CUT_OFF = "cut off: raise --max-tokens"


@dataclass(frozen=True)
class Request:
    messages: Messages
    seed: int
    max_tokens: int
    stored: list[int] | None = None
    """In a replay, the tokens of the stored answer."""


@dataclass(frozen=True)
class Answer:
    text: str = ""
    prompt_tokens: int = 0
    answer_tokens: int = 0
    fault: str | None = None
    token_ids: list[int] | None = None
    """Only a local model gives them."""


def message(role: str, content: str) -> dict[str, str]:
    return {"role": role, "content": content}
