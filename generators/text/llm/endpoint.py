"""An OpenAI-compatible server's address, its key, and single exchanges with it."""

import os
import time
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from typing import Any

import httpx

from synth.errors import SynthError
from synth.progress import printable

KEY, OPENAI_KEY = "SYNTH_API_KEY", "OPENAI_API_KEY"
OPENAI, THIS_MACHINE = "api.openai.com", ("localhost", "127.0.0.1", "::1")
MOST_BYTES = 16 << 20


@dataclass(frozen=True)
class Reply:
    status: int
    body: str
    retry_after: float | None


def key_for(url: httpx.URL) -> str:
    """The key of an OpenAI account is not for whatever other server a command or a recipe names."""
    trusted = (url.scheme, url.host) == ("https", OPENAI) or url.host in THIS_MACHINE
    key = (os.environ.get(KEY) or (os.environ.get(OPENAI_KEY, "") if trusted else "")).strip()
    if not (key.isascii() and key.isprintable()):
        raise SynthError(f"The key in {KEY} or {OPENAI_KEY} has non-ASCII or control characters.")
    return key


class Endpoint:
    """Follows no redirect.

    Args:
        server: Its address, up to `/chat/completions`.
        timeout: Seconds for an exchange.
    """

    def __init__(self, server: str, timeout: float) -> None:
        self.server, self._timeout, url = server, timeout, httpx.URL(server)
        self._key, self.is_openai = key_for(url), url.host == OPENAI
        self._client = httpx.Client(
            headers={"Authorization": f"Bearer {self._key}"} if self._key else {},
            timeout=timeout,
            limits=httpx.Limits(max_connections=None),
            trust_env=url.host not in THIS_MACHINE,  # a proxy has its own localhost
        )

    def exchange(self, path: str, body: Any = None) -> Reply:
        """POST the body, or GET. Raises `httpx.RequestError`, also if the answer only trickles in."""
        deadline, data = time.monotonic() + self._timeout, bytearray()
        with self._client.stream(
            "GET" if body is None else "POST", self.server + path, json=body
        ) as response:
            for piece in response.iter_bytes():
                data += piece
                if time.monotonic() > deadline or len(data) > MOST_BYTES:
                    raise httpx.ReadTimeout("timed out")
        text = data.decode(errors="replace")
        return Reply(response.status_code, text, _seconds(response.headers.get("Retry-After", "")))

    def quoted(self, said: str) -> str:
        """The start of what the server said, without the key."""
        said = said.replace(self._key, "[the key]") if self._key else said
        return printable(" ".join(said.split())[:300])

    def refusal(self, reply: Reply) -> SynthError:
        advice = {
            401: f" Set {KEY} to its key.",
            403: f" Check the key in {KEY}.",
            404: " Check --model, and the address, which usually ends in /v1.",
        }.get(reply.status, "")
        return SynthError(f"{self.server} answered HTTP {reply.status}: {self.quoted(reply.body)}{advice}")


def _seconds(retry_after: str) -> float | None:
    """The header holds either seconds or a date."""
    try:
        if retry_after.replace(".", "", 1).isdigit():
            return float(retry_after)
        return max(0, parsedate_to_datetime(retry_after).timestamp() - time.time())
    except ValueError:
        return None
