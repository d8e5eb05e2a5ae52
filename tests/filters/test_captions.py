import json

import pytest
import torch
import transformers
from pictures import picture, write

import synth
from synth.models.entities import Tagger
from synth.models.pretrained import Pretrained


def test_every_caption_is_judged_and_rewritten(tmp_path):
    texts = [
        "A dog runs in Paris today",
        "Dog",
        "A dog eats some spam here",
        "Two dogs sit in Paris together",
    ]
    write(tmp_path / "in/a.png", picture())
    items = [{"image_id": 1, "caption": text} for text in texts]
    write(tmp_path / "in/captions.json", {"images": [{"id": 1, "file_name": "a.png"}], "annotations": items})
    terms = write(tmp_path / "terms.csv", "name,term\nParis,town\n")
    options = {"min_words": 3, "blocked_words": ["spam"], "terms": terms, "name_model": "none"}
    [row] = kept = synth.filter(tmp_path / "in", out=tmp_path / "kept", **options)
    assert (len(row["captions"]), row["captions"][0]) == (2, row["text"])
    assert all("town" in text for text in row["captions"])
    synth.export(kept, format="coco", out=tmp_path / "coco")
    written = json.loads((tmp_path / "coco/annotations/captions_train.json").read_text())
    assert [item["caption"] for item in written["annotations"]] == row["captions"]


def test_tagged_tokens_are_grouped_into_names(tmp_path):
    """A BERT without layers, whose embedding of each token is its tag."""
    tags = ["O", "B-PER", "I-PER", "B-LOC"]
    tokens = dict.fromkeys(["[PAD]", "[CLS]", "[SEP]", "[UNK]", "[MASK]", "in", ",", "##a"], 0)
    tokens |= {"Ann": 1, "Bo": 1, "Lee": 2, "Rome": 3}
    sizes = {"vocab_size": len(tokens), "hidden_size": 4, "num_hidden_layers": 0, "num_attention_heads": 1}
    config = transformers.BertConfig(id2label=dict(enumerate(tags)), **sizes)
    network = transformers.BertForTokenClassification(config)
    network.bert.embeddings.word_embeddings.weight.data = 9 * torch.eye(4)[[*tokens.values()]]
    network.classifier.weight.data = 9 * torch.eye(4)
    network.save_pretrained(tmp_path)
    vocabulary = {token: number for number, token in enumerate(tokens)}
    transformers.BertTokenizer(vocab=vocabulary, do_lower_case=False).save_pretrained(tmp_path)
    texts = ["Anna Lee Bo in Rome, in", "", "in " * 600 + "Bo"]
    found = Tagger(Pretrained.find(str(tmp_path)), "cpu").entities(texts, None, 1)
    names = [[(text[e.start : e.stop], e.kind) for e in own] for text, own in zip(texts, found, strict=True)]
    assert names == [[("Anna Lee", "PER"), ("Bo", "PER"), ("Rome", "LOC")], [], [("Bo", "PER")]]
    assert found[0][0].confidence == pytest.approx(1, abs=0.01)
