import shutil

import numpy as np
import pytest
import torch
import transformers
from measure.made_up import write_pictures, write_rows
from pictures import picture
from PIL import Image
from samples import tone, write_audio

import synth
from synth import SynthError
from synth.models import loaded, precision
from synth.models.embedder import DEFAULTS, Embedder
from synth.models.pretrained import Pretrained

TINY = {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "intermediate_size": 16}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))


def cosines(ours, theirs):
    return torch.cosine_similarity(torch.as_tensor(ours), torch.as_tensor(theirs))


def save(folder, *parts):
    for part in parts:
        part.save_pretrained(folder)
    return str(folder)


def tiny_vit(folder, seed=0):
    torch.manual_seed(seed)
    network = transformers.ViTForImageClassification(transformers.ViTConfig(image_size=32, **TINY))
    return save(folder, network, transformers.ViTImageProcessor(size={"height": 32, "width": 32}))


@torch.inference_mode()
def test_images_agree_with_plain_transformers(tmp_path):
    folder = write_pictures(tmp_path / "pictures", 1, side=300)
    Image.linear_gradient("L").resize((90, 200)).save(folder / "red" / "grey.png")
    dataset, name = synth.open(folder), DEFAULTS["image"]
    pictures = [Image.open(folder / sample["file"]).convert("RGB") for sample in dataset]
    inputs = transformers.AutoImageProcessor.from_pretrained(name)(pictures, return_tensors="pt")
    embedder = Embedder("image", name)
    expected = transformers.AutoModel.from_pretrained(name)(**inputs).pooler_output
    assert cosines(embedder.embed(dataset), expected).min() > 0.99
    assert cosines(Embedder("image").embed(dataset), expected).min() > 0.975  # int8, on made-up pictures
    assert embedder.model.licence == "apache-2.0"


@torch.inference_mode()
def test_whisper_agrees_with_transformers_on_thirty_seconds(monkeypatch):
    monkeypatch.setattr(precision, "fast_dtype", lambda device: torch.float32)
    encoder, wave = Embedder("audio", DEFAULTS["audio"]).encoder, tone(440, 30) * tone(3, 30)
    features = encoder.processor(wave, sampling_rate=16_000, return_tensors="pt").input_features
    assert encoder([wave]) == pytest.approx(
        encoder.network(features).last_hidden_state.mean(1).numpy(), abs=1e-3
    )


def test_a_clip_of_any_length_and_rate_is_embedded_alike_in_any_batch(tmp_path):
    for name, seconds, rate in (
        ("a", 0.001, 16_000),
        ("b", 0.7, 16_000),
        ("c", 0.7, 44_100),
        ("d", 30.3, 8000),
    ):
        write_audio(tmp_path / "clips" / f"{name}.wav", tone(440, seconds, rate), rate)
    embedder = Embedder("audio")
    vectors = embedder.embed(synth.open(tmp_path / "clips"), batch_size=4)
    assert vectors.shape == (4, 384)
    assert cosines(vectors[1:2], vectors[2:3]) > 0.99
    assert cosines(vectors[1:2], embedder.encoder([tone(440, 0.7)])) > 0.99


def items_of(kind):
    if kind == "image":
        return [picture(0, 100, 150), picture(1, 100, 20)[..., 0], picture(2, 40, 40)]
    if kind == "audio":
        hiss = np.random.default_rng(0).normal(0, 0.01, 16_000).astype(np.float32)
        return [tone(440, 1) + hiss, hiss[:7000], hiss]
    return ["Où est le café?", "A dog runs on the beach.", "A cat sits on the roof.", ""]


@pytest.mark.parametrize("kind", DEFAULTS)
def test_int8_agrees_with_floating_point_and_is_the_same_in_any_batch(kind):
    default, named, items = Embedder(kind, side=60), Embedder(kind, DEFAULTS[kind], side=60), items_of(kind)
    vectors, exact = default.encoder(items), named.encoder(items)
    assert cosines(vectors, exact).min() > 0.975
    assert vectors.std() == pytest.approx(exact.std(), rel=0.02)
    assert np.array_equal(vectors, np.concatenate([default.encoder([item]) for item in items]))
    assert default.cache.folder != named.cache.folder


def test_a_network_is_loaded_once_and_each_caller_may_change_its_own(tmp_path, monkeypatch):
    found = Pretrained.find(tiny_vit(tmp_path / "vit"))
    first, second = (found.network("cpu", exact=True)[0] for _ in range(2))
    assert first.layernorm.weight.data_ptr() == second.layernorm.weight.data_ptr()
    first.half().pooler = None
    third = found.network("cpu", exact=True)[0]
    assert third.dtype == torch.float32 and third.pooler is not None
    monkeypatch.setattr(loaded, "MAX_BYTES", sum(weight.nbytes for weight in third.parameters()))
    other = Pretrained.find(tiny_vit(tmp_path / "vit2", seed=1)).network("cpu", exact=True)[0]
    assert not torch.equal(other.embeddings.cls_token, third.embeddings.cls_token)
    again = found.network("cpu", exact=True)[0]
    assert again.layernorm.weight.data_ptr() != third.layernorm.weight.data_ptr()


def test_texts_of_like_meaning_lie_close(tmp_path):
    texts = [
        "A dog runs on the beach.",
        "Interest rates rose again. " * 200,
        "A puppy is running by the sea.",
    ]
    vectors = Embedder("text").embed(write_rows(tmp_path / "texts", [{"text": text} for text in texts]))
    similarity = cosines(vectors[:1], vectors)
    assert similarity[1] < 0.2 < 0.5 < similarity[2]


def test_the_cache_goes_by_content_and_by_revision(tmp_path):
    name, folder = tiny_vit(tmp_path / "vit"), write_pictures(tmp_path / "pictures", 2)
    first = Embedder("image", name).embed(synth.open(folder))
    (folder / "red").rename(folder / "a")
    again = Embedder("image", name)
    assert (again.embed(synth.open(folder)) == first[[2, 3, 0, 1]]).all()
    assert "encoder" not in vars(again)
    next(again.cache.folder.glob("*.arrow")).write_bytes(b"cut short")
    assert again.embed(synth.open(folder)) == pytest.approx(first[[2, 3, 0, 1]], abs=0.05)
    other = Embedder("image", tiny_vit(tmp_path / "vit", seed=1)).embed(synth.open(folder))
    assert np.abs(other - first[[2, 3, 0, 1]]).max() > 0.5


def test_other_architectures(tmp_path):
    config = transformers.Wav2Vec2Config(conv_dim=(8,) * 7, num_conv_pos_embedding_groups=2, **TINY)
    speech = save(
        tmp_path / "speech", transformers.Wav2Vec2ForCTC(config), transformers.Wav2Vec2FeatureExtractor()
    )
    assert Embedder("audio", speech).encoder([tone(440, 0.01), tone(440, 1)]).shape == (2, 16)
    config = transformers.CLIPConfig(text_config=TINY, vision_config=TINY, projection_dim=6)
    clip = save(tmp_path / "clip", transformers.CLIPModel(config), transformers.CLIPImageProcessor())
    assert Embedder("image", clip).encoder([np.zeros((1, 9000), np.uint8)]).shape == (1, 6)


def test_unsuitable_models_are_refused_in_one_line(tmp_path):
    name = tiny_vit(tmp_path / "vit")
    with pytest.raises(SynthError, match="not a model for audio"):
        Embedder("audio", name).encoder([tone(440)])
    with pytest.raises(SynthError, match="does not take images of 64 pixels"):
        Embedder("image", name, side=64).encoder([])
    (tmp_path / "vit" / "config.json").write_text(
        '{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}'
    )
    with pytest.raises(SynthError, match="Could not load"):
        Embedder("image", name).encoder([])
    shutil.move(tmp_path / "vit" / "model.safetensors", tmp_path / "vit" / "pytorch_model.bin")
    with pytest.raises(SynthError, match="no safetensors"):
        Embedder("image", name)


def test_a_timm_model_embeds(tmp_path):
    dataset = synth.open(write_pictures(tmp_path / "pictures", 1))
    vectors = Embedder("image", "timm/resnet18.a1_in1k").embed(dataset)
    assert vectors.shape == (len(dataset), 512)
    assert cosines(vectors[:1], vectors[1:]).max() < 0.99
