"""Prompts, rejections, lineage and exports of `generate llm`, with answers that the tests set."""

import json

import datasets
import pytest
from chat_server import chat_server
from lineages import decide
from samples import content

import synth
from synth.generators.text.llm.stage import Llm

TEXTS = {
    "lost_card": [
        "I have lost my card, what should I do?",
        "My card is missing since yesterday",
        "I cannot find my bank card anywhere",
        "Someone stole my wallet with the card in it",
    ],
    "exchange_rate": [
        "What is your exchange rate for euros?",
        "How do you set the rate for foreign currency?",
        "Where can I see today's exchange rates?",
        "Is the rate for dollars better at weekends?",
    ],
}
UNCHECKED = {"min_confidence": 0, "min_class_similarity": 0, "min_similarity": 0}


@pytest.fixture
def server():
    with chat_server() as running:
        yield running


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    rows = [
        {"text": t, "label": label, "city": "{tone}", "prompt": t} for label in TEXTS for t in TEXTS[label]
    ]
    path = tmp_path_factory.mktemp("real") / "rows.jsonl"
    path.write_text("\n".join(map(json.dumps, rows)))
    return synth.ingest(path, text_column="text", label_column="label")


def test_prompts_are_filled_and_their_examples_are_parents(server, real):
    split = synth.split(real, test=0.25)
    prompt = '{label}|{city}|{{text}} {"a": 1}|{mood}|{examples}'
    options = {"prompt": prompt, "fill": {"mood": ["sad", "glad"]}, "examples": 2, **UNCHECKED}
    made, moods = synth.generate("llm", split, server=server.url, per_class=6, **options), set()
    for row in made:
        label, city, braces, mood, examples = row["request"][0]["content"].split("|")
        parents = [split[parent] for parent in row["parents"]]
        assert (label, city, braces) == (row["label"].replace("_", " "), "{tone}", '{text} {"a": 1}')
        assert {*examples.splitlines()} == {f"- {parent['text']}" for parent in parents}
        assert [(parent["split"], parent["label"]) for parent in parents] == [("train", row["label"])] * 2
        moods.add(mood)
    assert (len(made), moods, {*made.table.column_names} & {"city", "prompt"}) == (
        12,
        {"sad", "glad"},
        {"city"},
    )


def test_holding_out_or_relabelling_an_example_drops_what_it_inspired(server, real, tmp_path):
    made = synth.generate("llm", real, server=server.url, per_class=8, examples=2, **UNCHECKED)
    assert [turn["role"] for turn in made[0]["request"]] == ["user", "assistant"] * 2 + ["user"]
    split, wrong = synth.split(synth.mix(real=real, synthetic=made), test=0.25), real[0]["id"]
    reviewed = synth.review(real, decisions=decide(tmp_path / "d.jsonl", (wrong, "relabel", "exchange_rate")))
    held_out = {row["id"] for row in split if row["split"] == "test"}
    for changed, gone in ((split, held_out), (synth.mix(real=reviewed, synthetic=made), {wrong})):
        left = {row["id"] for row in changed if row["origin"] != "real"}
        assert left == {row["id"] for row in made if not gone & {*row["parents"]}}
        assert left and any(gone & {*row["parents"][1:]} for row in made)


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"prompt": "{lable}"}, "Unknown prompt slot 'lable'. Did you mean 'label'"),
        ({"prompt": "a", "system": "{nothing}"}, "Unknown prompt slot 'nothing'"),
        ({"fill": {"topic": ["a"]}}, "No prompt has a slot for topic"),
        ({"task": "rewrite", "prompt": "{label}"}, "needs the slot {text}"),
        ({"task": "answer", "examples": 2}, "above 0, or neither"),
        ({"json_schema": '{"type": "word"}'}, "not a JSON schema"),
        ({"json_schema": {"items": {"$ref": "other.json"}}}, "refers to another document"),
    ],
)
def test_mistakes_are_found_before_any_request(server, real, options, said):
    with pytest.raises(synth.SynthError, match=said):
        synth.generate("llm", real, server=server.url, **options)
    assert not server.requests


def test_bad_answers_are_rejected_and_drawn_again(server, real):
    answers = {
        "My card is…": "cut off: raise --max-tokens",
        "I have LOST my card; what should I do": "a copy of an example",
        "Here it is:\n\nI lost my card": "several lines, where the real texts have one",
        "What rate do I get for my pounds?": "the probe disputes its label",
        "My cat is missing": "unlike the real texts of its class",
        '<think>Hm.</think> "Help, I think I lost my bank card!"': None,
    }
    queue, options = [*answers], {"server": server.url, "per_class": 1, "examples": 4, "min_confidence": 0.6}
    server.answer = lambda body: queue.pop(0) if "lost card" in str(body) else "What is the exchange rate?"
    made = synth.generate("llm", real, **options)
    rows = [row for row in made.all_rows.to_pylist() if row["label"] == "lost_card"]
    assert [row["rejected"] for row in rows] == [*answers.values()]
    assert (rows[-1]["text"], rows[-1]["probe_label"]) == ("Help, I think I lost my bank card!", "lost_card")


def test_a_rewrite_keeps_its_meaning(server, real):
    queue = [
        "I have not lost my card, what should I do?",
        "The weather is fine",
        "I lost my card. What do I do?",
    ]
    server.answer = lambda body: queue.pop(0)
    made = synth.generate("llm", real.where("text like 'I have lost%'"), server=server.url, task="rewrite")
    reasons = ["a negation was lost or added", "its meaning is too far from its parent's", None]
    assert made.all_rows["rejected"].to_pylist() == reasons


def test_repeats_are_drawn_again_across_parts_and_more_keeps_the_earlier(server, real, tmp_path, monkeypatch):
    server.answer = lambda body: f"Text {body['seed'] % 40}" + "!" * (body["seed"] % 3)
    options = {"server": server.url, **UNCHECKED}
    whole = synth.generate("llm", real, per_class=9, out=tmp_path / "whole", **options)
    assert len({row["text"].strip("!") for row in whole}) == 18 < len(whole.all_rows)
    monkeypatch.setattr(Llm, "rows_in_part", lambda self: 6)
    few = content(synth.generate("llm", real, per_class=6, out=tmp_path / "out", **options))
    more = content(synth.generate("llm", real, per_class=9, out=tmp_path / "out", **options))
    assert more == content(whole) and all(row in more for row in few)


def test_a_servers_json_is_checked(server):
    queue = ["stars: 3", '{"stars": "3"}', '```json\n{"stars":3}\n```']
    server.answer = lambda body: queue.pop(0)
    schema = {"type": "object", "properties": {"stars": {"type": "integer"}}}
    made = synth.generate("llm", server=server.url, prompt="Rate.", count=1, json_schema=schema)
    assert made.all_rows["rejected"].to_pylist() == ["not JSON", "does not follow the schema", None]
    assert made[0]["text"] == '{"stars": 3}'
    assert server.requests[0]["response_format"]["json_schema"]["schema"] == schema


@pytest.mark.parametrize("layout", ["jsonl", "parquet", "folder"])
def test_chats_are_exported_as_trainers_read_them(server, real, tmp_path, layout):
    server.answer = lambda body: "Yes."
    made = synth.generate("llm", real, server=server.url, task="answer", system="Be brief.")
    synth.export(made, format=layout, out=tmp_path / "files")
    rows = datasets.load_dataset(str(tmp_path / "files"), cache_dir=tmp_path / "cache")["train"]
    turns = [("system", "Be brief."), ("user", real[0]["text"]), ("assistant", "Yes.")]
    assert rows[0]["messages"] == [{"role": role, "content": text} for role, text in turns]
    assert len(rows) == 8 and "prompt" not in rows.column_names


def test_a_table_of_chats_needs_no_text_column(tmp_path):
    chats = [
        [{"role": "user", "content": f"Is {n} odd?"}, {"role": "assistant", "content": "Yes."}]
        for n in (1, 3)
    ]
    (tmp_path / "chats.jsonl").write_text("\n".join(json.dumps({"messages": chat}) for chat in chats))
    for source in (tmp_path / "chats.jsonl", datasets.Dataset.from_dict({"messages": chats})):
        rows = synth.open(source).table
        assert (rows["messages"].to_pylist(), rows["text"][1].as_py()) == (chats, "Is 3 odd?\n\nYes.")
