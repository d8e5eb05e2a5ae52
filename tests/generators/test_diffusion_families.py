"""Each family's real pipeline, with a denoiser that is exact for data that is a single latent."""

import json
import shutil
from fnmatch import fnmatch
from pathlib import Path

import diffusers
import numpy as np
import pytest
import tiny_models
import torch
from diffusers.models.modeling_outputs import Transformer2DModelOutput
from pictures import picture, write

import synth
from synth.data.objects import Objects, to_runs
from synth.generators.diffusion import checkpoints
from synth.models.hub import HubFile

LATENT, SIDE = 0.5, 16
NETWORKS = {
    "stable_diffusion": "UNet2DConditionModel",
    "sdxl": "UNet2DConditionModel",
    "sd3": "SD3Transformer2DModel",
    "flux": "FluxTransformer2DModel",
    "qwen_image": "QwenImageTransformer2DModel",
}
UNCHECKED = {"size": SIDE, "probe": False, "drop_copies": False, "device": "cpu"}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    return {name: getattr(tiny_models, name)(folder / name) for name in (*NETWORKS, "pixel_model")}


@pytest.fixture(scope="module")
def marked(tmp_path_factory):
    """A wide photo with a masked object and a boxed one, and a photo with none."""
    folder, mask = tmp_path_factory.mktemp("marked"), np.tri(24, 40, dtype=np.uint8)
    mask[12:] = 0
    images = [{"id": n, "file_name": f"{n}.png", "width": 40, "height": 24} for n in (1, 2)]
    for n in (1, 2):
        write(folder / f"{n}.png", picture(n, 24, 40))
    objects = [
        {"bbox": [0, 0, 12, 12], "segmentation": {"size": [24, 40], "counts": to_runs(mask)}},
        {"bbox": [25, 10, 10, 8]},
    ]
    objects = [{"id": n, "image_id": 1, "category_id": 1} | each for n, each in enumerate(objects)]
    coco = {"images": images, "annotations": objects, "categories": [{"id": 1, "name": "thing"}]}
    (folder / "instances.json").write_text(json.dumps(coco))
    return synth.open(folder)


@pytest.fixture
def exact(models, monkeypatch):
    """Put the exact denoiser in a family's network. Gives the list of the times that it is called at."""
    monkeypatch.setattr("synth.generators.diffusion.samplers.fast_dtype", lambda device: torch.float32)

    def install(family):
        times = []

        def velocity(_, hidden_states, timestep, **__):
            times.append(float(timestep[0]) / (1000 if family == "sd3" else 1))
            return Transformer2DModelOutput((hidden_states - LATENT) / times[-1])

        def noise(_, sample, timestep, **__):
            times.append(float(timestep) / 1000)
            signal = own.alphas_cumprod[int(timestep)]
            return ((sample - signal.sqrt() * LATENT) / (1 - signal).sqrt(),)

        is_unet = NETWORKS[family].startswith("UNet")
        own = is_unet and diffusers.DDIMScheduler.from_pretrained(models[family], subfolder="scheduler")
        monkeypatch.setattr(getattr(diffusers, NETWORKS[family]), "forward", noise if is_unet else velocity)
        return times

    return install


def answer(model):
    """The image of that latent."""
    config = json.loads(Path(model, "vae", "config.json").read_text())
    vae = getattr(diffusers, config["_class_name"]).from_pretrained(model, subfolder="vae")
    shape = (1, 16, 1, 8, 8) if "z_dim" in config else (1, config["latent_channels"], 8, 8)
    with torch.no_grad():
        decoded = vae.decode(torch.full(shape, LATENT / config.get("scaling_factor", 1))).sample
    return 255 * (decoded.reshape(3, SIDE, SIDE).permute(1, 2, 0) / 2 + 0.5).clip(0, 1).numpy()


def sample(model, out, *source, **options):
    options = {"prompt": "a cat", "count": 1, "steps": 4, **UNCHECKED, **options}
    return synth.generate("diffusion", *source, model=model, out=out, **options)


@pytest.mark.parametrize("family", NETWORKS)
def test_every_family_reaches_the_answer_and_runs_the_steps_asked_for(
    models, marked, exact, tmp_path, family
):
    times, expected = exact(family), answer(models[family])
    fresh = sample(models[family], tmp_path / "fresh", scheduler="euler", guidance=1)
    schedule = [*times]
    times.clear()
    varied = sample(models[family], tmp_path / "varied", marked, scheduler="euler", guidance=1, strength=0.65)
    assert (len(schedule), times) == (4, pytest.approx(schedule[1:]))
    assert max(np.abs(made[0].decode() - expected).max() for made in (fresh, varied)) < 1


def test_a_flow_at_its_own_number_of_steps_keeps_something_of_the_parent(models, marked, exact, tmp_path):
    times = exact("flux")
    sample(models["flux"], tmp_path / "out", marked, steps=None, strength=0.985)
    assert len(times) == 27 and times[0] < 1


@pytest.mark.parametrize("family", ["flux", "qwen_image"])
def test_a_negative_prompt_is_heard(models, tmp_path, family):
    one, other = (
        sample(models[family], tmp_path / word, steps=2, negative_prompt=word)[0].decode()
        for word in ("blur", "a watermark")
    )
    assert (one != other).any()


def test_qwen_image_is_guided_by_the_usual_option(models, exact, tmp_path):
    times = exact("qwen_image")
    sample(models["qwen_image"], tmp_path / "out", guidance=3)
    assert len(times) == 2 * 4


@pytest.mark.parametrize("family", [*NETWORKS, "pixel_model"])
def test_inpainting_keeps_the_objects_and_their_annotations(models, marked, tmp_path, family):
    made = sample(models[family], tmp_path / "out", marked, inpaint=True, prompt=[], steps=2, count=None)
    [child], parent = made, marked[made[0]["parents"][0]]
    assert [child[name] for name in ("boxes", "masks", "box_labels")] == [
        parent[name] for name in ("boxes", "masks", "box_labels")
    ]
    kept = Objects.from_row(parent.row).masks[0] > 0
    kept[10:18, 25:35] = True
    changed = (child.decode() != parent.decode()).any(-1)
    assert (changed[kept].any(), changed[~kept].mean() > 0.95) == (False, True)
    assert "1 images have no box or mask" in made.record.notes[0]
    assert family != "sd3" or synth.verify(made).ok


@pytest.mark.parametrize("family", NETWORKS)
def test_the_model_paints_the_background_and_is_shown_the_objects(
    models, marked, exact, tmp_path, monkeypatch, family
):
    exact(family)
    vae, latents = getattr(diffusers, "AutoencoderKLQwenImage" if "qwen" in family else "AutoencoderKL"), []
    decode = vae.decode
    monkeypatch.setattr(
        vae,
        "decode",
        lambda own, z, **more: (
            latents.append(z * own.config.get("scaling_factor", 1)) or decode(own, z, **more)
        ),
    )
    sample(models[family], tmp_path / "out", marked, inpaint=True, scheduler="euler", steps=2, guidance=1)
    painted = ((latents[0] - LATENT).abs() < 1e-3).reshape(-1, 8, 8).all(0)
    assert painted[5:].all() and not painted[2:4, 5:7].all() and not painted[2, 0]


def test_offloading_changes_no_id_and_is_skipped_on_a_cpu(models, tmp_path):
    plain, offloaded = (
        sample(models["sd3"], tmp_path / str(offload), steps=1, offload=offload)[0]
        for offload in (None, "sequential")
    )
    assert (offloaded["id"], offloaded.data) == (plain["id"], plain.data)


@pytest.mark.parametrize(
    ("family", "options", "message"),
    [
        ("sd3", {"scheduler": "ddim"}, "does not suit this flow-matching model"),
        ("flux", {"scheduler": "dpm"}, "use one of: euler"),
        ("sdxl", {"scheduler": "FlowMatchEulerDiscreteScheduler"}, "does not suit"),
        ("sdxl", {"scheduler": "EDMEulerScheduler"}, "does not suit"),
        ("sdxl", {"negative_prompt": "blur", "guidance": 0}, "no effect unless `guidance`"),
        ("flux", {"negative_prompt": "blur", "true_cfg_scale": 1}, "no effect unless `true_cfg_scale`"),
        ("qwen_image", {"true_cfg_scale": 2}, "one guidance scale"),
        ("flux", {"strength": 0.9}, "pure noise"),
        ("sdxl", {"steps": 1, "scheduler_settings": {"timestep_spacing": "trailing"}}, "pure noise"),
    ],
)
def test_what_a_family_would_get_wrong_is_refused(models, marked, tmp_path, family, options, message):
    with pytest.raises(synth.SynthError, match=message):
        sample(models[family], tmp_path / "out", marked, **options)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder that stands for a repository, of which only the files asked for arrive."""
    remote, local = tmp_path / "remote", tmp_path / "commit"

    def snapshot(repository, revision, patterns):
        for file in remote.rglob("*.*"):
            if any(fnmatch(name := file.relative_to(remote).as_posix(), pattern) for pattern in patterns):
                (local / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(file, local / name)
        return local

    monkeypatch.setattr(checkpoints, "snapshot", snapshot)
    monkeypatch.setattr(
        checkpoints, "fetch", lambda _, file, __: HubFile(snapshot(_, __, [file]) / file, "commit")
    )
    return remote


def test_a_repository_of_half_precision_weights_and_a_named_licence(models, hub, tmp_path):
    shutil.copytree(models["qwen_image"], hub)
    for weights in hub.glob("t*/*.safetensors"):
        weights.rename(weights.with_suffix(".fp16.safetensors"))
    shutil.copy(
        hub / "vae/diffusion_pytorch_model.safetensors", hub / "vae/diffusion_pytorch_model.fp16.safetensors"
    )
    (hub / "README.md").write_text("---\nlicense: other\nlicense_name: toy-non-commercial\n---\n")
    made = sample("someone/toy", tmp_path / "out", steps=2, guidance=1)
    assert made.record.models[0].licence == "toy-non-commercial"
    assert (tmp_path / "commit/tokenizer/chat_template.jinja").exists()
    assert not [*tmp_path.glob("commit/vae/*fp16*")]


def test_an_adapters_licence_is_that_of_its_repository(hub):
    (hub / "v2").mkdir(parents=True)
    (hub / "v2/style.safetensors").touch()
    (hub / "README.md").write_text("---\nlicense: cc-by-nc-4.0\n---\n")
    assert checkpoints.Lora.find("someone/styles/v2/style.safetensors").model.licence == "cc-by-nc-4.0"
