"""The options of the language model generator."""

from typing import Annotated, Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import (
    Field,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    ValidationInfo,
    field_validator,
    model_validator,
)

from synth.engine.options import COMMAS, ONE_OR_MANY, Loose, Options, Role, scope_of
from synth.errors import SynthError
from synth.models.pins import locate

from .json_schema import JsonSchema

DEFAULT_MODEL = "HuggingFaceTB/SmolLM2-1.7B-Instruct"
Texts = Annotated[list[str], ONE_OR_MANY]
OWN_FIELDS = ("model", "messages", "stream", "n", "max_tokens", "max_completion_tokens")


class LlmOptions(Options):
    task: Literal["new", "rewrite", "answer"] = "new"
    """What to generate. new writes more texts of each class. rewrite paraphrases each text. answer uses each
    row as a prompt, and stores it with the model's answer as a chat in the column `messages`."""
    server: str | None = None
    """The address of an OpenAI-compatible server, such as http://localhost:8080/v1. Its key is read from
    SYNTH_API_KEY."""
    model: Annotated[str | None, Role.PINNED] = None
    """A transformers chat model (a hub name, NAME@REVISION or a folder), or a model's name on the server.
    By default HuggingFaceTB/SmolLM2-1.7B-Instruct, or the server's only model."""
    prompt: Texts = []
    """Prompt templates, one of which is drawn for each row. A slot can be any column of the source row, such
    as {text} or {label}, or {examples}, {persona}, {tone}, {length} or a slot of --fill."""
    system: str | None = None
    """A template for the system message."""
    fill: dict[str, Annotated[Texts, Field(min_length=1)]] = {}
    """The values to draw from for your own slots, such as `{topic: [fees, cards]}`."""
    classes: Annotated[list[str], COMMAS] = []
    """The labels to write texts for, where there is no --from."""
    examples: int | None = Field(None, ge=0, le=64)
    """The number of few-shot examples in each prompt, drawn from the real training rows of the same class.
    They go in the slot {examples}, or else into earlier turns of the chat. By default 3 for --task new or if
    a prompt has that slot, and otherwise none."""
    json_schema: JsonSchema | None = None
    """A JSON schema for the answers, as a file or as JSON text."""
    temperature: float = Field(0.9, ge=0)
    """The sampling temperature. Higher values give more varied and less faithful text."""
    max_tokens: PositiveInt | None = None
    """The maximum length of an answer, in tokens. By default 1024 on a server and 512 locally. With a local
    model and the default prompt, it is about twice the length of the examples or of the text to rewrite."""
    keep_repeats: bool = False
    """Keep duplicate outputs. By default they are rejected and generated again."""
    half: bool = False
    """Run a local model in 16 bits on a GPU. That halves its memory, but its rows cannot be replayed."""
    token_budget: Annotated[PositiveInt | None, Role.INCIDENTAL] = None
    """The maximum number of prompt and answer tokens to use on a server, summed over all runs of the
    command."""
    concurrency: Annotated[int, Role.INCIDENTAL] = Field(8, ge=1, le=1024)
    """The number of concurrent requests to the server, for each process."""
    timeout: Annotated[PositiveFloat, Role.INCIDENTAL] = 120
    """Seconds to wait for a server's answer."""
    retries: Annotated[NonNegativeInt, Role.INCIDENTAL] = 5
    """How many times to retry a request after a rate limit, a server error or a timeout."""
    request_fields: dict[str, Loose] = {}
    """Extra fields for each request to a server, such as `{top_p: 0.9}`. null removes a field."""

    @field_validator("server")
    @classmethod
    def _is_an_address(cls, server: str | None, info: ValidationInfo) -> str | None:
        if server is None:
            return None
        if scope_of(info).admit:
            raise SynthError("the studio calls no servers. Use the command line or Python.")
        parts = urlsplit(server := server.strip())
        if "@" in parts.netloc or parts.query or parts.fragment:
            raise SynthError(
                "the address is saved with the dataset, so it may hold no key or query. Set SYNTH_API_KEY."
            )
        if parts.scheme not in ("http", "https") or not parts.hostname or parts.port == 0:
            raise SynthError("expected an address, such as http://localhost:8080/v1.")
        return server.rstrip("/").removesuffix("/chat/completions")

    @field_validator("model", mode="before")
    @classmethod
    def _located(cls, model: Any, info: ValidationInfo) -> Any:
        return model if info.data.get("server") else locate(model, info)

    @model_validator(mode="after")
    def _suit_the_model(self) -> Self:
        if not self.server and (self.token_budget or self.request_fields):
            raise SynthError("--token-budget and --request-fields are for a --server.")
        if self.server and self.half:
            raise SynthError("--half is for a local model, and not for a --server.")
        for name in {*self.request_fields} & {*OWN_FIELDS}:
            raise SynthError(f"--request-fields cannot set {name}, which Synth sets itself.")
        return self
