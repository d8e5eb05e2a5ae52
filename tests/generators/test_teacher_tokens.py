"""Chats and long texts in a language model's cache."""

import pyarrow as pa
import pytest
import tiny_models
import torch
import transformers

import synth
from synth.generators.teacher import Distillation
from synth.generators.teacher.chats import chat_tokens

HERE = {"workers": 0, "device": "cpu", "shuffle": False}
TEMPLATE = (
    "[CLS]{% for m in messages %}{% if m.role == 'tool' %}{{ raise_exception('no tools') }}{% endif %}"
    "{{ ' wordu ' if m.role == 'user' else ' worda ' }}{{ m.content }} [SEP] a{% endfor %}"
)


def words(letters):
    return " ".join(f"word{letter}" for letter in letters)


def chat(*turns):
    return [{"role": ("user", "assistant")[i % 2], "content": words(turn)} for i, turn in enumerate(turns)]


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny_models.llama(tmp_path_factory.mktemp("llama"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, bos_token="[CLS]", chat_template=TEMPLATE)
    tokenizer.save_pretrained(folder)
    network = transformers.AutoModelForCausalLM.from_pretrained(folder).requires_grad_(False)
    network.lm_head.weight *= 50
    network.save_pretrained(folder)
    return folder, tokenizer, network


def cached(model, out, chats=None, texts=None, **options):
    table = {"text": texts or [f"row {i}" for i in range(len(chats))]} | (
        {"messages": chats} if chats else {}
    )
    made = synth.generate("teacher", pa.table(table), model=model[0], top_k=3, out=out, **options)
    return made, synth.loader(made, 100, tokenizer=model[1], **HERE)


def trained_on(tokenizer, batch):
    """For each sample, the tokens that the loss predicts."""
    pairs = zip(
        batch["input_ids"][:, 1:], batch["loss_mask"][:, :-1] * batch["attention_mask"][:, 1:], strict=True
    )
    return [" ".join(tokenizer.convert_ids_to_tokens(ids[mask == 1].tolist())) for ids, mask in pairs]


def test_a_chat_is_trained_on_its_answers_alone(model, tmp_path):
    _, tokenizer, network = model
    chats = [
        chat("bc", "bc", "d", "ef"),
        None,
        chat("g"),
        [{"role": "tool", "content": "a"}, *chat("g", "h")],
    ]
    made, loader = cached(model, tmp_path / "out", chats, ["a", "wordx wordy", "b", "c"], temperature=2)
    assert {*made.all_rows["rejected"].to_pylist()} == {
        None,
        "the chat has no answer",
        "the chat template refuses it: no tools",
    }
    [batch] = loader
    assert trained_on(tokenizer, batch) == ["wordb wordc [SEP] worde wordf [SEP]", "wordx wordy [SEP]"]
    assert batch["input_ids"][0].tolist() == tokenizer.apply_chat_template(chats[0])["input_ids"]
    logits = network(batch["input_ids"]).logits
    wrong_on_prompts = torch.where(batch["loss_mask"][..., None] == 1, logits, -logits)
    assert Distillation(loader)(wrong_on_prompts, batch).abs() < 1e-4 < Distillation(loader)(-logits, batch)
    counted = (batch["loss_mask"].roll(1, 1) * batch["attention_mask"]).index_fill(1, torch.tensor(0), 0)
    expected = network(batch["input_ids"], labels=batch["input_ids"].masked_fill(counted == 0, -100)).loss
    assert Distillation(loader, hard_weight=1)(logits, batch).item() == pytest.approx(expected.item())
    assert synth.verify(made).ok


def test_changed_messages_are_cached_again(model, tmp_path):
    cached(model, tmp_path / "out", [chat("b", "c")])
    [batch] = cached(model, tmp_path / "out", [chat("b", "d")])[1]
    assert trained_on(model[1], batch) == ["wordd [SEP]"]


def test_a_long_text_is_chunked_and_nothing_is_lost(model, tmp_path):
    _, tokenizer, network = model
    texts = [words("bcdefghijkl"), words("x")]
    made, loader = cached(model, tmp_path / "out", texts=texts, max_tokens=5)
    [batch] = loader
    assert trained_on(tokenizer, batch) == [
        words("bcde"),
        words("fghi"),
        words("jkl") + " [SEP]",
        "wordx [SEP]",
    ]
    assert (len(made), batch["text"]) == (2, [texts[0]] * 3 + texts[1:])
    assert Distillation(loader)(network(batch["input_ids"]).logits, batch).abs() < 1e-4
    assert synth.verify(made).ok


def test_a_long_chat_keeps_context_before_each_answer_token(model, tmp_path):
    _, tokenizer, network = model
    _, loader = cached(model, tmp_path / "out", [chat("z" * 30, "bcdefghijk", "z" * 30, "l")], max_tokens=8)
    [batch] = loader
    assert batch["attention_mask"].all() and not batch["loss_mask"][:, :4].any()
    assert batch["loss_mask"].any(1).all() and (batch["input_ids"][:, 0] == tokenizer.bos_token_id).all()
    read = tokenizer.convert_ids_to_tokens(batch["input_ids"][batch["loss_mask"] == 1].tolist())
    assert " ".join(read) == words("abcdefghijkal")
    assert Distillation(loader)(network(batch["input_ids"]).logits, batch).abs() < 1e-4


def test_answers_are_found_where_a_template_treats_the_last_turn_differently(model):
    """As Qwen3's does with its reasoning."""
    template = "{% for m in messages %}{{ 'wordt ' * loop.last }}{{ m.content }}[SEP]{% endfor %}"
    tokenizer = transformers.AutoTokenizer.from_pretrained(model[0], chat_template=template)
    ids, is_answer = chat_tokens(tokenizer, chat("b", "c", "d", "e"))
    assert tokenizer.convert_ids_to_tokens(ids[is_answer].tolist()) == ["wordc", "[SEP]", "worde", "[SEP]"]


def test_chats_need_a_template(tmp_path):
    with pytest.raises(synth.SynthError, match="has no chat template"):
        cached([tiny_models.llama(tmp_path / "plain")], tmp_path / "out", [chat("b", "c")])
