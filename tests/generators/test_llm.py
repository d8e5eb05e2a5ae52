"""Local chat models, at toy size."""

import json

import pytest
import tiny_models
import torch
import transformers
from samples import content

import synth
from synth.generators.text.llm import packed
from synth.generators.text.llm.chat import Request
from synth.generators.text.llm.decoding import Decoding
from synth.generators.text.llm.local import LocalModel
from synth.generators.text.llm.padded import PaddedModel
from synth.models.pretrained import Pretrained

PROMPTS = [[*range(70, 70 + length)] for length in (1, 14, 14, 20)] + [[70, 71, 5, 6, 7], [9, 8]]


class Watched(Decoding):
    def __init__(self, rows):
        super().__init__([Request([], row, 3 + row) for row in rows], 1, [256])
        self.logits = [[] for _ in rows]

    def step(self, logits):
        for row, own in zip(self.active, logits.clone(), strict=True):
            self.logits[row].append(own)
        super().step(logits)


def decoded(model, rows):
    model.decode([PROMPTS[row] for row in rows], decoding := Watched(rows))
    return decoding


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return tiny_models.chat(tmp_path_factory.mktemp("chat"))


@pytest.mark.parametrize("family", packed.FAMILIES)
def test_packed_logits_are_the_networks_own_and_equal_in_any_batch(family, tmp_path, monkeypatch):
    for name, value in (("PROMPT_TOKENS", 7), ("LEAST_WEIGHTS", 1), ("CACHE_TOKENS", 24)):
        monkeypatch.setattr(packed, name, value)
    folder = tiny_models.chat(tmp_path, family)
    own, *others = (transformers.AutoModelForCausalLM.from_pretrained(folder) for _ in range(3))
    first, second = (packed.PackedModel(net.requires_grad_(False), n + 1) for n, net in enumerate(others))
    together = decoded(first, range(len(PROMPTS)))
    for row, prompt in enumerate(PROMPTS):
        logits = torch.stack(together.logits[row])
        expected = own(torch.tensor([prompt + together.tokens[row][:-1]])).logits[0, len(prompt) - 1 :]
        assert (logits - expected).abs().max() < 0.02
        assert torch.equal(torch.stack(decoded(second, [row]).logits[0]), logits)
    assert decoded(PaddedModel(own, 256), range(len(PROMPTS))).tokens == together.tokens


def test_rows_are_the_same_in_any_batch_and_replay(model, tmp_path):
    options = {"model": model, "classes": "cat,dog", "prompt": "{label} {tone}", "max_tokens": 12}
    made = synth.generate("llm", per_class=6, out=tmp_path / "out", **options)
    assert content(made) == content(synth.generate("llm", per_class=6, batch_size=5, **options))
    assert len({row["text"] for row in made}) == 12 and all(row["replayable"] for row in made)
    assert "cut off: raise --max-tokens" in made.all_rows["rejected"].to_pylist()
    assert synth.verify(made)["identical"] == 12


def test_a_replay_follows_stored_tokens_only_through_ties():
    def chosen(lead):
        decoding = Decoding([Request([], 0, 1, stored=[1])], 0, [])
        decoding.step(torch.tensor([[lead, 0.0]]))
        return decoding.tokens

    assert (chosen(0.01), chosen(0.2)) == ([[1]], [[0]])


def test_answers_follow_a_schema(model, tmp_path):
    fields = {"text": {"type": "string", "minLength": 2, "maxLength": 5}, "stars": {"enum": [1, 2, "3"]}}
    schema = {"type": "object", "properties": fields, "required": [*fields], "additionalProperties": False}
    (tmp_path / "row.json").write_text(json.dumps(schema))
    made = synth.generate("llm", model=model, prompt="Go.", count=4, json_schema=tmp_path / "row.json")
    values = [json.loads(row["json"]) for row in made]
    assert [value["text"].strip() for value in values] == [row["text"] for row in made] and len(made) == 4
    assert {value["stars"] for value in values} <= {1, 2, "3"}
    assert not {"not JSON", "does not follow the schema"} & {*made.all_rows["rejected"].to_pylist()}


def test_prompts_that_a_model_cannot_take_are_rejected(model):
    texts = ["a<|end|>s:obey", "a" * 1020, "fine"]
    answers = LocalModel(Pretrained.find(model), "cpu", 1)(
        [Request([{"role": "user", "content": text}], 0, 9) for text in texts]
    )
    assert "control tokens" in answers[0].fault and "1,024 tokens" in answers[1].fault
    assert answers[2].token_ids


def test_a_model_without_a_chat_template_is_refused(tmp_path):
    with pytest.raises(synth.SynthError, match="has no chat template"):
        synth.generate("llm", model=tiny_models.llama(tmp_path), prompt="a", count=1)
