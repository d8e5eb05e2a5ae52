"""A chat model behind an OpenAI-compatible server."""

import json
import random
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import httpx
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from synth import progress
from synth.data.digest import digest
from synth.errors import RESUME, SynthError, some
from synth.parallel import thread_map

from .chat import CUT_OFF, Answer, Request
from .endpoint import Endpoint
from .ledger import Ledger
from .options import LlmOptions

FIRST_WAIT, LONGEST_BACKOFF, LONGEST_WAIT = 1.0, 30, 300
"""Seconds. A server that asks for a longer wait stops the run."""
TEMPLATE_TOKENS, TURN_TOKENS = 96, 8
"""What a chat template is taken to add, at most."""
BAD_PROMPT, BUSY = (400, 413, 422), (408, 409, 429)
REFUSED = "the server withheld its answer"


class _Message(BaseModel):
    content: str | None = None
    refusal: str | None = None


class _Choice(BaseModel):
    message: _Message
    finish_reason: str | None = None


class _Usage(BaseModel):
    prompt_tokens: NonNegativeInt
    completion_tokens: NonNegativeInt


class _Completion(BaseModel):
    choices: list[_Choice] = Field(min_length=1)
    usage: _Usage | None = None


def only_model(endpoint: Endpoint) -> str:
    try:
        reply = endpoint.exchange("/models")
    except httpx.RequestError as error:
        raise SynthError(f"{endpoint.server} does not answer: {endpoint.quoted(str(error))}.") from None
    if reply.status != 200:
        raise endpoint.refusal(reply)
    try:
        names = [endpoint.quoted(str(model["id"])) for model in json.loads(reply.body)["data"]]
    except (ValueError, LookupError, TypeError):
        names = []
    if len(names) != 1:
        raise SynthError(f"Name a model with --model. {endpoint.server} lists {some(names, 10)}.")
    return names[0]


class ServedModel:
    """Answers a batch of requests. Several threads may use one at once.

    Args:
        options: With a server.
        model: Its name there.
        job: Names the work that `--token-budget` covers.
    """

    def __init__(self, options: LlmOptions, model: str, job: str) -> None:
        assert options.server
        self._options, self._model = options, model
        self._endpoint = Endpoint(options.server, options.timeout)
        self._ledger = Ledger(digest(options.server, model), job)
        self._changed = threading.Condition()
        self._in_flight, self._paused_until = 0, 0.0
        self._has_answered = False
        self._failure: SynthError | None = None

    def __call__(self, requests: Sequence[Request]) -> list[Answer]:
        """After a failure nothing more is sent, but the answers on their way are kept."""
        answers = [*thread_map(self._answer, requests, self._options.concurrency, on_stop=lambda: None)]
        if not self._has_answered:  # so the fault is not that of one prompt
            raise SynthError(f"{self._endpoint.server} rejected every request: {answers[0].fault}")
        return answers

    def _body(self, request: Request) -> dict[str, Any]:
        options, limit = self._options, "max_completion_tokens" if self._endpoint.is_openai else "max_tokens"
        body = {"model": self._model, "messages": request.messages, "temperature": options.temperature}
        body |= {limit: request.max_tokens, "seed": request.seed % 2**31}
        if options.json_schema:
            schema = {"name": "row", "schema": json.loads(options.json_schema)}
            body["response_format"] = {"type": "json_schema", "json_schema": schema}
        return {name: value for name, value in (body | options.request_fields).items() if value is not None}

    def _answer(self, request: Request) -> Answer:
        body = self._body(request)
        key = digest(body, request.seed)
        try:
            if stored := self._ledger.response(key):
                self._has_answered = True
                return Answer(**json.loads(stored))
            return self._send(request, body, key)
        except SynthError as error:
            with self._changed:
                self._failure = self._failure or error
                self._changed.notify_all()
            raise self._failure from None

    def _send(self, request: Request, body: dict[str, Any], key: str) -> Answer:
        """An answer that may have been lost on its way counts in full."""
        most, tries = _most_prompt_tokens(request, body), self._options.retries + 1
        reserved = most + request.max_tokens
        for attempt in range(tries):
            wait = min(LONGEST_BACKOFF, FIRST_WAIT * 2**attempt) * random.uniform(0.5, 1)
            with self._turn(reserved):
                try:
                    reply = self._endpoint.exchange("/chat/completions", body)
                    if reply.status == 200:
                        answer = _answer_in(_Completion.model_validate_json(reply.body), most, request)
                        unused = reserved - answer.prompt_tokens - answer.answer_tokens
                        self._ledger.settle(unused, (key, json.dumps(asdict(answer))))
                        self._has_answered = True
                        return answer
                except (httpx.ConnectError, httpx.ConnectTimeout) as error:
                    self._ledger.settle(reserved)
                    cause = f"no connection ({self._endpoint.quoted(str(error))})"
                except httpx.TimeoutException:
                    cause = f"no answer within {self._options.timeout:g} seconds (--timeout)"
                except httpx.RequestError as error:
                    cause = f"a broken answer ({self._endpoint.quoted(str(error))})"
                except ValidationError:
                    cause = f"something that is not a chat completion: {self._endpoint.quoted(reply.body)}"
                else:
                    self._ledger.settle(reserved)
                    cause = f"HTTP {reply.status}: {self._endpoint.quoted(reply.body)}"
                    if reply.status in BAD_PROMPT:
                        return Answer(fault=cause)
                    if reply.status < 500 and reply.status not in BUSY:
                        raise self._endpoint.refusal(reply)
                    if reply.retry_after is not None:
                        self._pause(reply.retry_after)
                        wait = 0
            if attempt < tries - 1:
                with self._changed:
                    self._changed.wait_for(lambda: self._failure, wait)
        raise SynthError(f"{self._endpoint.server} failed {tries} times, last with {cause}. {RESUME}")

    def _pause(self, seconds: float) -> None:
        """A rate limit holds for every request."""
        asked = f"{self._endpoint.server} asks to wait {seconds:,.0f} seconds."
        if seconds > LONGEST_WAIT:
            raise SynthError(f"{asked} {RESUME}")
        with self._changed:
            if seconds >= 5 and self._paused_until < time.monotonic():
                progress.say(asked)
            self._paused_until = max(self._paused_until, time.monotonic() + seconds)

    @contextmanager
    def _turn(self, tokens: int) -> Iterator[None]:
        """Wait until a request may be sent, and reserve the most tokens that it can cost."""
        budget = self._options.token_budget
        with self._changed:
            while not self._failure:
                if (pause := self._paused_until - time.monotonic()) > 0:
                    self._changed.wait(pause)
                elif self._in_flight < self._options.concurrency and self._ledger.reserve(tokens, budget):
                    break
                elif self._in_flight:
                    self._changed.wait()
                else:
                    raise SynthError(
                        f"{self._ledger.spent:,} tokens are spent, and the next request could exceed the "
                        f"budget of {budget:,}. Run the command again with a larger --token-budget to go on."
                    )
            else:
                raise self._failure
            self._in_flight += 1
        try:
            yield
        finally:
            with self._changed:
                self._in_flight -= 1
                self._changed.notify_all()


def _most_prompt_tokens(request: Request, body: dict[str, Any]) -> int:
    """No token is shorter than a byte."""
    turns = sum(len(turn["content"].encode()) + TURN_TOKENS for turn in request.messages)
    return TEMPLATE_TOKENS + turns + len(json.dumps(body.get("response_format", "")))


def _answer_in(completion: _Completion, most: int, request: Request) -> Answer:
    """Where the server counts no tokens, the most that they can be is recorded."""
    [choice, *_] = completion.choices
    usage = completion.usage or _Usage(prompt_tokens=most, completion_tokens=request.max_tokens)
    fault = {"length": CUT_OFF, "content_filter": REFUSED}.get(choice.finish_reason or "")
    fault = REFUSED if choice.message.refusal else fault
    return Answer(choice.message.content or "", usage.prompt_tokens, usage.completion_tokens, fault)
