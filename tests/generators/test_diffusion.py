import json
from collections import Counter
from pathlib import Path

import diffusers
import numpy as np
import peft
import pytest
import tiny_models
import torch
import yaml
from pictures import picture, write
from PIL import Image
from safetensors.torch import save_file

import synth
from synth.engine.draws import Draws
from synth.engine.executor import one_torch_thread
from synth.engine.recipe_file import locate
from synth.engine.replay import generator_of
from synth.generators.diffusion.capabilities import Capabilities
from synth.generators.diffusion.checkpoints import Checkpoint
from synth.generators.diffusion.samplers import PixelSampler


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    made = {
        name: getattr(tiny_models, name)(folder / name)
        for name in ("stable_diffusion", "sdxl", "dit", "clip")
    }
    return made | {"pixel": tiny_models.pixel_model(folder / "pixel")}


@pytest.fixture
def photos(tmp_path):
    """Red and blue noise, in several sizes."""
    rng = np.random.default_rng(0)
    for label, channel in (("red", 0), ("deep_blue", 2)):
        (tmp_path / "photos" / label).mkdir(parents=True)
        for i in range(4):
            pixels = rng.integers(0, 90, (16, 16 + 3 * i, 3), np.uint8)
            pixels[..., channel] += 160
            Image.fromarray(pixels).save(tmp_path / "photos" / label / f"{i}.png")
    return tmp_path / "photos"


def pixels(dataset):
    return np.stack([sample.decode() for sample in dataset]).astype(float)


@pytest.mark.parametrize(
    ("model", "options"),
    [
        ("pixel", {}),
        ("pixel", {"scheduler": "ddpm"}),
        ("stable_diffusion", {"classes": ["cat"], "negative_prompt": "blur", "guidance": 2}),
        ("sdxl", {"classes": ["cat"], "guidance": 0, "size": (32, 16)}),
        ("dit", {"classes": ["goldfish"], "guidance": 2}),
    ],
)
def test_a_sample_has_its_own_noise_and_replays_alone(models, tmp_path, model, options):
    made = synth.generate("diffusion", model=models[model], count=3, steps=3, out=tmp_path / "out", **options)
    images = pixels(made)
    assert images.shape == (3, *options.get("size", (16, 16))[::-1], 3)
    assert np.abs(images[0] - images[1]).mean() > 10
    assert synth.replay(made, made[2]["id"], out=tmp_path / "again.png").ok
    assert (made[0]["origin"], made[0]["depth"], len(made.record.models[0].revision)) == ("synthetic", 1, 20)


def test_pixel_sampling_matches_the_stock_pipeline(models, tmp_path, monkeypatch):
    monkeypatch.setattr("synth.generators.diffusion.samplers.fast_dtype", lambda device: torch.float32)
    options = {"count": 2, "steps": 5, "scheduler": "ddim", "device": "cpu"}
    made = synth.generate("diffusion", model=models["pixel"], out=tmp_path / "out", **options)
    seeds = Draws(made.table["seed"].to_numpy()).at(0).keys.tolist()
    stock = diffusers.DDIMPipeline.from_pretrained(models["pixel"])
    images = stock(
        2, [torch.Generator().manual_seed(seed) for seed in seeds], num_inference_steps=5, output_type="np"
    ).images
    assert np.abs(pixels(made) - 255 * images).max() < 0.6


def test_a_class_conditional_model_is_told_the_class(tmp_path):
    model = tiny_models.pixel_model(tmp_path / "model", num_class_embeds=2)
    made = synth.generate(
        "diffusion", model=model, classes=["cat", "dog"], per_class=2, steps=2, out=tmp_path / "named"
    )
    assert [(s["label"], s["class_number"]) for s in made] == [("cat", 0), ("dog", 1)] * 2
    assert synth.info(synth.generate("diffusion", model=model, count=2, steps=2, out=tmp_path / "all"))[
        "labels"
    ] == {"0": 1, "1": 1}
    with pytest.raises(synth.SynthError, match="Unknown class of the model 'cat'"):
        synth.generate("diffusion", model=model, classes=["cat"], count=1, out=tmp_path / "wrong")


def test_prompts_vary_and_users_text_stays_text(models, tmp_path):
    options = {"prompt": "{colour} {class}, {scene}", "fill": {"colour": ["red", "blue"]}, "steps": 1}
    made = synth.generate(
        "diffusion",
        model=models["stable_diffusion"],
        classes=["{0.x}"],
        count=8,
        out=tmp_path / "out",
        **options,
    )
    prompts = made.table["prompt"].to_pylist()
    assert len(set(prompts)) > 4
    assert {prompt.split(",")[0] for prompt in prompts} == {"red {0.x}", "blue {0.x}"}


@pytest.mark.parametrize("model", ["pixel", "stable_diffusion", "sdxl"])
def test_variations_keep_label_and_lineage_even_under_one_step(models, photos, tmp_path, model):
    options = {"steps": 4, "strength": (0.01, 0.6), "probe": False}
    made = synth.generate("diffusion", photos, model=models[model], out=tmp_path / "out", **options)
    source = synth.open(photos)
    assert [source[child["parents"][0]]["label"] for child in made] == made.table["label"].to_pylist()
    assert min(made.table["strength"].to_pylist()) * 4 < 1
    assert synth.verify(made, sample=3).ok


def test_a_weak_variation_stays_near_its_parent(models, photos, tmp_path):
    def change(strength):
        options = {"steps": 20, "strength": strength, "probe": False}
        child = synth.generate(
            "diffusion", photos, model=models["pixel"], out=tmp_path / str(strength), **options
        )[0]
        return np.abs(child.decode() - synth.open(photos)[child["parents"][0]].decode().astype(float)).mean()

    assert change(0.05) < 25 < change(0.9)


def test_the_probe_labels_and_doubts(models, photos, tmp_path):
    options = {"model": models["pixel"], "embedder": models["clip"], "steps": 10}
    labelled = synth.generate(
        "diffusion", real=photos, count=4, min_confidence=0, out=tmp_path / "a", **options
    )
    assert {(s["label"] in ("red", "deep_blue"), s["labelled_by"]) for s in labelled} == {(True, "probe")}
    (photos / "red" / "0.png").rename(photos / "deep_blue" / "mislabelled.png")
    varied = synth.generate(
        "diffusion", photos, strength=0.1, min_confidence=0.5, out=tmp_path / "b", **options
    )
    [wrong] = [s["id"] for s in synth.open(photos) if "mislabelled" in s["file"]]
    assert {(r["parents"][0], r["rejected"], r["probe_label"]) for r in varied.rejected.to_pylist()} == {
        (wrong, "the probe doubts its label", "red")
    }
    assert len(varied) == 7


def test_best_of_keeps_the_highest_score_and_replays_it(models, tmp_path, monkeypatch):
    from synth.models.image_text import ImageText

    seen, scores = [], ImageText.scores
    monkeypatch.setattr(ImageText, "scores", lambda *given: seen.append(scores(*given)) or seen[-1])
    options = {"classes": ["cat"], "steps": 2, "best_of": 3, "ranker": models["clip"]}
    made = synth.generate(
        "diffusion", model=models["stable_diffusion"], count=4, out=tmp_path / "out", **options
    )
    assert made.table["candidate"].to_pylist() == np.argmax(seen, 0).tolist()
    assert synth.verify(made).ok


def test_lora_and_textual_inversion_change_the_images_and_are_pinned(models, tmp_path):
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel.from_pretrained(models["stable_diffusion"], subfolder="unet")
    unet.add_adapter(peft.LoraConfig(r=2, target_modules=["to_v", "to_out.0"], init_lora_weights=False))
    diffusers.StableDiffusionPipeline.save_lora_weights(
        tmp_path / "lora", peft.get_peft_model_state_dict(unet)
    )
    save_file({"<toy>": torch.randn(tiny_models.TEXT_WIDTH)}, tmp_path / "toy.safetensors")

    def sample(name, **options):
        options |= {"prompt": "a <toy>", "count": 1, "steps": 2}
        return synth.generate("diffusion", model=models["stable_diffusion"], out=tmp_path / name, **options)

    plain, learned = pixels(sample("plain")), sample("token", textual_inversion=tmp_path / "toy.safetensors")
    assert np.abs(pixels(sample("adapted", lora=tmp_path / "lora")) - plain).mean() > 0.3
    assert (pixels(sample("off", lora=tmp_path / "lora", lora_scale=0)) == plain).all()
    assert np.abs(pixels(learned) - plain).mean() > 0.3
    save_file({"<toy>": torch.randn(tiny_models.TEXT_WIDTH)}, tmp_path / "toy.safetensors")
    with pytest.raises(synth.SynthError, match="has changed"):
        synth.verify(learned)


def test_the_safety_checker_stays_on_and_black_images_are_not_saved(tmp_path):
    model = tiny_models.stable_diffusion(tmp_path / "model", censoring=True)
    with pytest.raises(synth.SynthError, match="withheld by the pipeline's safety checker"):
        synth.generate("diffusion", model=model, prompt="a", count=1, steps=1, out=tmp_path / "out")
    assert not list((tmp_path / "out").glob("media/*"))


def test_blank_and_non_finite_images_are_drawn_again(models, tmp_path, monkeypatch):
    faults, sample = [np.nan, 0.5], PixelSampler._sample
    monkeypatch.setattr(
        PixelSampler,
        "_sample",
        lambda *given: [x * 0 + faults.pop() if faults else x for x in sample(*given)],
    )
    made = synth.generate("diffusion", model=models["pixel"], count=3, steps=1, out=tmp_path / "out")
    assert (len(made), Counter(r.split(":")[0] for r in made.rejected["rejected"].to_pylist())) == (
        3,
        {"blank": 1, "not finite": 1},
    )


@pytest.fixture
def scenes(tmp_path):
    for seed in range(5):
        write(tmp_path / "scenes" / "any" / f"{seed}.png", picture(seed, 48, 48))
    return tmp_path / "scenes"


def test_a_copy_of_a_real_image_is_drawn_again(models, scenes, tmp_path, monkeypatch):
    memorised, sample = [picture(3, 48, 48)[:, ::-1] / 255], PixelSampler._sample
    monkeypatch.setattr(
        PixelSampler, "_sample", lambda *given: [memorised.pop() if memorised else x for x in sample(*given)]
    )
    options = {"model": models["pixel"], "count": 2, "steps": 1, "probe": False}
    made = synth.generate("diffusion", real=scenes, out=tmp_path / "out", **options)
    [copy] = made.rejected.to_pylist()
    assert (len(made), copy["rejected"], copy["similarity"]) == (2, "copy of a real sample", pytest.approx(1))
    assert synth.open(scenes)[copy["duplicate_of"]]["file"] == "any/3.png"
    assert not {"drop_copies", "copy_threshold"} & {*made.record.options}  # or earlier ids would change
    checked = synth.regurgitation(made, method="hash", out=tmp_path / "checked")
    assert synth.info(checked)["reports"]["regurgitation"]["rejected_by_generator"] == 1


def test_a_variation_that_changes_nothing_is_a_copy(models, scenes, tmp_path):
    options = {"model": models["pixel"], "size": 48, "steps": 1000, "strength": 0.001, "count": 1}
    with pytest.raises(synth.SynthError, match="unchanged from its parent"):
        synth.generate("diffusion", scenes, out=tmp_path / "none", **options)
    kept = synth.generate("diffusion", scenes, drop_copies=False, out=tmp_path / "kept", **options)
    assert len(kept) == 1
    assert len(synth.regurgitation(kept, method="hash", out=tmp_path / "checked")) == 0


def test_the_ready_recipe(models, scenes, tmp_path):
    recipe = yaml.safe_load(locate(Path("diffusion")).read_text())
    stages = {stage["stage"]: stage for stage in recipe["stages"]}
    stages["diffusion"] |= {"model": str(models["pixel"]), "steps": 4}
    stages["regurgitation"]["embedder"] = str(models["clip"])
    made = synth.run(write(tmp_path / "toy.yaml", recipe), source=scenes, out=tmp_path / "out")
    assert synth.info(made)["origins"] == {"real": 5, "synthetic": 8}


def test_running_out_of_memory_halves_the_batch(models, tmp_path, monkeypatch):
    options = {"model": models["pixel"], "count": 7, "steps": 2, "batch_size": 8}
    roomy, sizes, sample = (
        synth.generate("diffusion", out=tmp_path / "roomy", **options),
        [],
        PixelSampler._sample,
    )

    def cramped(self, requests, *rest):
        sizes.append(len(requests))
        if len(requests) > 2:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return sample(self, requests, *rest)

    monkeypatch.setattr(PixelSampler, "_sample", cramped)
    assert (
        np.abs(pixels(synth.generate("diffusion", out=tmp_path / "out", **options)) - pixels(roomy)).mean()
        < 3
    )
    assert sizes == [7, 3, *[1] * 7]


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        ("pixel", {"scheduler": "ddin"}, "Did you mean 'ddim'"),
        ("pixel", {"prompt": "a cat"}, "has no text encoder"),
        ("pixel", {"classes": ["cat"]}, "is unconditional"),
        ("pixel", {"strength": 0.5}, "`source`"),
        ("pixel", {"size": 17}, "multiples of 2"),
        ("clip", {}, "not a diffusers pipeline"),
        ("stable_diffusion", {}, "Give `classes` or `prompt`"),
        ("stable_diffusion", {"prompt": "{styel}"}, "Did you mean 'style'"),
        ("stable_diffusion", {"prompt": "a", "lora": "someone/something/weights.bin"}, "not a .safetensors"),
    ],
)
def test_mistakes_are_named(models, tmp_path, model, options, message):
    with pytest.raises(synth.SynthError, match=message):
        synth.generate("diffusion", model=models[model], count=1, out=tmp_path / "out", **options)


def test_a_wide_unet_runs_in_int16_close_to_float32_and_alike_in_any_batch(tmp_path):
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownBlock2D"] * 2, "up_block_types": ["UpBlock2D"] * 2}
    unet = diffusers.UNet2DModel((12, 24), block_out_channels=(128, 128), layers_per_block=1, **blocks)
    stock = diffusers.DDIMPipeline(unet, diffusers.DDIMScheduler())
    stock.save_pretrained(tmp_path / "model")
    options = {"model": tmp_path / "model", "count": 3, "steps": 2, "scheduler": "ddim", "device": "cpu"}
    with one_torch_thread():
        made = synth.generate("diffusion", out=tmp_path / "out", **options)
        alone = synth.generate("diffusion", out=tmp_path / "alone", batch_size=1, **options)
        layers = generator_of(made)._sampler("cpu").network.modules()
    assert {"WinogradConv2d", "PointwiseConv2d", "Int16Linear"} <= {type(layer).__name__ for layer in layers}
    seeds = Draws(made.table["seed"].to_numpy()).at(0).keys.tolist()
    generators = [torch.Generator().manual_seed(seed) for seed in seeds]
    images = stock(3, generators, num_inference_steps=2, output_type="np").images
    assert np.abs(pixels(made) - 255 * images).mean() < 0.5
    assert np.abs(pixels(made) - pixels(alone)).mean() < 0.5


def test_classes_that_share_a_name_are_told_apart(tmp_path):
    model = Path(tiny_models.pixel_model(tmp_path / "model", num_class_embeds=4))
    index = json.loads((model / "model_index.json").read_text())
    names = {"0": "crane", "1": "crane", "2": "ring snake, grass snake", "3": "garter snake, grass snake"}
    (model / "model_index.json").write_text(json.dumps(index | {"id2label": names}))
    capabilities = Capabilities.of(Checkpoint.find(str(model)), [])
    assert capabilities.class_numbers(["crane 0", "crane 1", "ring snake"]) == [0, 1, 2]
    with pytest.raises(synth.SynthError, match="Give a number"):
        capabilities.class_numbers(["grass snake"])
