"""A chat model that runs in this process."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any

import torch
from jinja2 import TemplateError

from synth.errors import SynthError
from synth.models.pretrained import Pretrained

from .chat import CUT_OFF, Answer, Request
from .decoding import Decoding
from .packed import FAMILIES, PackedModel
from .padded import PaddedModel

DATE = datetime(2025, 1, 1)


class LocalModel:
    """Answers a batch of requests.

    Args:
        pretrained: A causal language model with a chat template.
        device: Where it runs.
        temperature: Of the sampling.
        schema: A JSON schema that every answer follows.
        half: Run in the device's fastest precision, unless it runs in int16.
        threads: Of the CPU. By default, as many as torch uses.
    """

    def __init__(
        self,
        pretrained: Pretrained,
        device: str,
        temperature: float,
        schema: str | None = None,
        half: bool = False,
        threads: int | None = None,
    ) -> None:
        self._name, self._temperature = pretrained.model.name, temperature
        self._tokenizer = tokenizer = pretrained.processor("AutoTokenizer")
        if not tokenizer.chat_template:
            raise SynthError(f"{self._name} has no chat template. Name an instruction-tuned model.")
        packed = device == "cpu" and pretrained.processor("AutoConfig").model_type in FAMILIES
        network, _ = pretrained.network(device, "AutoModelForCausalLM", not half, as_stored=packed)
        config, ends = network.config.get_text_config(), network.generation_config.eos_token_id
        stops = [tokenizer.eos_token_id, *(ends if isinstance(ends, list) else [ends])]
        self._stops = [token for token in dict.fromkeys(stops) if token is not None]
        self._context = getattr(config, "max_position_embeddings", None) or tokenizer.model_max_length
        self._control = [token.content for token in tokenizer.added_tokens_decoder.values() if token.special]
        self._grammar = self._compiled(schema, config.vocab_size) if schema else None
        self._model = (
            PackedModel(network, threads or torch.get_num_threads())
            if packed
            else PaddedModel(network, self._stops[0])
        )

    def _compiled(self, schema: str, vocabulary: int) -> Any:
        from llguidance import LLMatcher
        from llguidance.hf import from_tokenizer

        spacing: Any = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
        tokens = from_tokenizer(self._tokenizer, max(vocabulary, len(self._tokenizer)), self._stops)
        matcher = LLMatcher(tokens, LLMatcher.grammar_from_json_schema(schema, spacing), log_level=0)
        if matcher.is_error():
            cause = matcher.get_error().partition("\n")[0]
            raise SynthError(f"Constrained decoding does not support this JSON schema: {cause}")
        return matcher

    def __call__(self, requests: Sequence[Request]) -> list[Answer]:
        prompts = [*map(self._prompt, requests)]
        answers = [Answer(fault=self._fault(*pair)) for pair in zip(requests, prompts, strict=True)]
        usable = [row for row, answer in enumerate(answers) if not answer.fault]
        limits = [requests[row].max_tokens for row in usable]
        for group in self._model.groups([prompts[row] for row in usable], limits) if usable else ():
            rows = [usable[place] for place in group]
            decoding = Decoding(
                [requests[row] for row in rows], self._temperature, self._stops, self._grammar
            )
            self._model.decode([prompts[row] for row in rows], decoding)
            for row, tokens in zip(rows, decoding.tokens, strict=True):
                ended = tokens[-1] in self._stops
                text = self._tokenizer.decode(tokens[: len(tokens) - ended], skip_special_tokens=True)
                answers[row] = Answer(
                    text, len(prompts[row]), len(tokens), None if ended else CUT_OFF, tokens
                )
        return answers

    def _prompt(self, request: Request) -> list[int]:
        """A template that writes today's date is given a fixed one, so that rows replay on another day."""
        settings = {"enable_thinking": False, "strftime_now": DATE.strftime}
        try:
            text = self._tokenizer.apply_chat_template(
                request.messages, add_generation_prompt=True, tokenize=False, **settings
            )
        except TemplateError as error:
            raise SynthError(f"The chat template of {self._name} refuses the prompt: {error}") from None
        return [*self._tokenizer.encode(text, add_special_tokens=False)]

    def _fault(self, request: Request, prompt: list[int]) -> str | None:
        if any(token in turn["content"] for turn in request.messages for token in self._control):
            return "its prompt spells one of the model's control tokens"
        if len(prompt) + request.max_tokens > self._context:
            return f"its prompt and --max-tokens exceed the model's {self._context:,} tokens"
        return None
