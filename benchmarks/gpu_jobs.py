"""The benchmarks that gpu.py runs, one a process: gpu_jobs.py JOB FOLDER RESULTS [--tiny]

Times are wall-clock, after a warm-up. Transforms include their draws, and are timed at each one's best batch
size. Synth's stages include reading, encoding and writing, but not loading the network.
"""

import json
import sys
import time
import traceback
from collections import deque
from contextlib import nullcontext
from functools import partial
from itertools import count
from pathlib import Path
from unittest.mock import patch

import gpu_inputs
import gpu_peers
import numpy as np
import torch
from gpu_inputs import CLASSES, RATE
from torchvision.transforms import v2

import synth
from synth.engine import registry
from synth.engine.stage import Run
from synth.engine.startup import tune_process
from synth.parallel import usable_cores

TINY = "--tiny" in sys.argv
PHOTOS, BATCH, STEPS, SECONDS = (8, 4, 2, 0) if TINY else (4096, 256, 20, 0.7)
WORKERS = 0 if TINY else min(usable_cores(), 16)
OPTIONAL = ("kornia", "nvidia", "torch_audiomentations", "torchcodec")
_numbers = count()


def seconds(work):
    torch.accelerator.synchronize()
    start = time.perf_counter()
    work()
    torch.accelerator.synchronize()
    return time.perf_counter() - start


def rate(work, items):
    """The first call warms up, and the second says how many to time together."""
    work()
    calls = max(1, int(SECONDS / seconds(work)))
    return calls * items / seconds(lambda: [work() is None for _ in range(calls)])


def best_rate(work, values, sizes):
    rates = {size: rate(partial(work, values[:size]), size) for size in ([BATCH] if TINY else sizes)}
    return max(rates.values()), "; ".join(
        f"{found:,.0f} in batches of {size:,}" for size, found in rates.items()
    )


def once(work, items):
    work()
    return items / seconds(work)


def stage_rate(folder, name, options, warm_up, timed, items):
    """One stage runs twice, so its network stays loaded."""
    stage = registry.build(name, {"device": "cuda"} | options | warm_up)
    stage.run(Run(folder / f"{name}-warm-up-{next(_numbers)}"))
    for option, value in timed.items():
        setattr(stage, option, value)
    return items / seconds(lambda: stage.run(Run(folder / f"{name}-{next(_numbers)}")))


def files_of(folder):
    return sorted(folder.glob("files/*/*.jpg"))


def inputs(folder):
    gpu_inputs.write_photos(folder, PHOTOS, 8 if TINY else 1)
    gpu_inputs.write_sounds(folder)
    return ()


def images(folder):
    from synth.generators.image import Compose, CutMix, RandAugment, gpu

    job, sizes = "RandAugment and CutMix, images of 224 pixels", [256, 2048, 16_384]
    photos = synth.loader(folder / "photos", BATCH, size=224, workers=0, device="cuda")
    pixels = next(iter(photos))["image"].repeat(1 if TINY else sizes[-1] // BATCH, 1, 1, 1)
    labels = torch.randint(CLASSES, (len(pixels),), device="cuda")
    chain = Compose([RandAugment(2, 9, interpolation="bilinear"), CutMix(num_classes=CLASSES)])
    augment, mix = v2.RandAugment(2, 9, interpolation="bilinear"), v2.CutMix(num_classes=CLASSES)

    def ours(batch):
        return chain(batch, labels[: len(batch)])

    def in_triton():
        found, note = best_rate(ours, pixels, sizes)
        problem = gpu.triton_problem(pixels.device)
        return found, f"{note}; without Triton: {problem}" if problem else note

    def in_plain_torch():
        with patch.object(gpu, "triton_problem", lambda device: "it is switched off"):
            return best_rate(ours, pixels, sizes[:2])

    def each_image(batch):
        return mix(torch.stack([*map(augment, batch)]), labels[: len(batch)])

    yield job, "synth", in_triton, 1_000_000
    yield job, "synth, in plain torch", in_plain_torch, None
    yield job, "torchvision, each image", lambda: best_rate(each_image, pixels, sizes[:1]), None
    one_draw = partial(best_rate, lambda batch: mix(augment(batch), labels[: len(batch)]), pixels, sizes[:2])
    yield job, "torchvision, one draw a batch", one_draw, None
    yield job, "kornia", lambda: best_rate(gpu_peers.kornia_randaugment(mix, labels), pixels, sizes[:2]), None
    yield (
        job,
        "DALI, without CutMix",
        lambda: rate(gpu_peers.dali_randaugment(pixels[:BATCH], not TINY), BATCH),
        None,
    )


def audio(folder):
    from audio_effects import our_chain, torch_audiomentations_chain

    sounds, sizes = (folder / "noise", folder / "rooms"), [256, 4096]
    waves = torch.randn(BATCH if TINY else sizes[-1], RATE, device="cuda") / 10

    def timed(make, *options):
        return lambda: best_rate(partial(make(*sounds, *options), sample_rate=RATE), waves, sizes)

    job = "reverb, noise, gain and shift, clips of 1 s"
    yield job, "synth", timed(our_chain, False, False), 500_000
    yield job, "torch-audiomentations", timed(torch_audiomentations_chain), None
    yield "the same after pitch and EQ", "synth", timed(our_chain, True, True), None


def loader(folder):
    job, files = "JPEGs through crop, flip and RandAugment", files_of(folder)
    transform = [{"name": "crop", "size": 224}, "flip", "randaugment"]

    def ours(decode):
        if decode == "gpu":
            import torchcodec  # noqa: F401
        options = {"transform": transform, "workers": WORKERS, "device": "cuda", "decode": decode}
        batches = synth.loader(folder / "photos", BATCH // 4, **options)
        return once(lambda: deque(batches, 0), PHOTOS)

    def theirs():
        batches = gpu_peers.photo_loader(files, BATCH // 4, WORKERS)
        return once(lambda: [batch.to("cuda", non_blocking=True) for batch in batches], PHOTOS)

    yield job, "synth", partial(ours, "cpu"), None
    yield job, "synth, decode='gpu'", partial(ours, "gpu"), None
    yield job, "torchvision in a DataLoader", theirs, None
    yield job, "DALI", lambda: rate(gpu_peers.dali_loader(files, BATCH, WORKERS or 1, not TINY), BATCH), None


def teacher(folder):
    from transformers import AutoModelForImageClassification

    job, views = "views scored by ResNet-50", 2 if TINY else 16
    model = gpu_inputs.resnet(folder / "resnet", TINY)

    def theirs():
        network = gpu_peers.load_in_float16(AutoModelForImageClassification, model)
        batches = gpu_peers.photo_loader(files_of(folder) * 2, BATCH // 2, WORKERS)

        def score():
            tops = (
                output.logits.log_softmax(1).topk(10) for output in gpu_peers.in_float16(network, batches)
            )
            torch.save([[part.cpu() for part in top] for top in tops], folder / "scores.pt")

        return once(score, 2 * PHOTOS)

    options = {"from": folder / "photos", "model": model, "size": 224}
    yield (
        job,
        "synth",
        partial(stage_rate, folder, "teacher", options, {"views": 1}, {"views": views}, views * PHOTOS),
        None,
    )
    yield job, "a float16 loop with a DataLoader", theirs, 2


def embedding(folder):
    from transformers import AutoModel

    from synth.models.embedder import Embedder

    job, model = "photos embedded by DINOv2-small", gpu_inputs.dinov2(folder / "dinov2", TINY)

    def ours():
        photos, embedder = synth.open(folder / "photos"), Embedder("image", model, "cuda")
        embedder.embed(photos, photos.table[: PHOTOS // 4])
        return PHOTOS * 3 / 4 / seconds(lambda: embedder.embed(photos, photos.table[PHOTOS // 4 :]))

    def theirs():
        network = gpu_peers.load_in_float16(AutoModel, model)
        fit = v2.Compose([v2.Resize(256, v2.InterpolationMode.BICUBIC), v2.CenterCrop(224), v2.PILToTensor()])
        batches = gpu_peers.photo_loader(files_of(folder), BATCH // 2, WORKERS, fit)
        return once(
            lambda: [out.pooler_output.cpu() for out in gpu_peers.in_float16(network, batches)], PHOTOS
        )

    yield job, "synth", ours, None
    yield job, "a float16 loop with a DataLoader", theirs, None


def search(folder):
    from synth.search.pair_search import PairSearch

    rows = 256 if TINY else 500_000
    vectors = np.random.default_rng(0).standard_normal((rows, 384), np.float32)
    vectors[::50] = vectors[1::50]
    job = f"rows searched for near pairs among {rows:,}"
    yield job, "synth", lambda: once(lambda: PairSearch(0.95, device="cuda")(vectors), rows), None
    yield job, "a float16 loop", lambda: once(lambda: gpu_peers.near_pairs(vectors, 0.95), rows), None


def generate(folder):
    job, views = "views stored by `generate randaugment`", 1 if TINY else 4
    for device in ("cuda", "cpu"):
        options = {"from": folder / "photos", "device": device}
        amounts = {"count": PHOTOS // 8}, {"count": views * PHOTOS}, views * PHOTOS
        yield job, f"synth on {device}", partial(stage_rate, folder, "randaugment", options, *amounts), None


def _our_diffusion(folder, options, warm_up, count):
    options = {"scheduler": "ddim", "steps": STEPS} | options
    return partial(stage_rate, folder, "diffusion", options, {"count": warm_up}, {"count": count}, count)


def _diffusers(kind, model, count, *arguments, **options):
    import diffusers

    def timed():
        pipeline = getattr(diffusers, kind).from_pretrained(model, dtype=torch.float16).to("cuda")
        pipeline.set_progress_bar_config(disable=True)
        return once(
            lambda: pipeline(*arguments, num_inference_steps=STEPS, output_type="np", **options), count
        )

    return timed


def diffusion(folder):
    job, model = f"images of 32 pixels, {STEPS} DDIM steps", gpu_inputs.cifar_model(folder / "cifar", TINY)
    yield job, "synth", _our_diffusion(folder, {"model": model}, BATCH, BATCH * (1 if TINY else 8)), None
    yield job, "diffusers in float16", _diffusers("DDIMPipeline", model, BATCH, BATCH), 2

    model, batch = gpu_inputs.stable_diffusion(folder / "sd", TINY), 2 if TINY else 16
    job, options = f"Stable Diffusion 1.5, {STEPS} DDIM steps", {"model": model, "prompt": "a cat"}
    yield job, "synth", _our_diffusion(folder, options, batch, 2 * batch), None
    yield (
        job,
        "diffusers in float16",
        _diffusers("StableDiffusionPipeline", model, batch, ["a cat"] * batch),
        2,
    )
    options |= {"from": folder / "photos", "probe": False, "drop_copies": False}
    yield (
        "its variations, strength 0.3 to 0.6",
        "synth",
        _our_diffusion(folder, options, 2, batch * (1 if TINY else 7)),
        None,
    )


def compiled(folder):
    """What a run of over three minutes settles to."""
    from synth.generators.diffusion import gpu_batches

    gpu_batches.WORTH_COMPILING_S = 0
    job, model = "images of 32 pixels, in a long run", gpu_inputs.cifar_model(folder / "cifar-again", TINY)
    yield (
        job,
        "synth, compiled",
        _our_diffusion(folder, {"model": model}, 3 * BATCH, BATCH * (1 if TINY else 8)),
        None,
    )
    yield job, "diffusers in float16", _diffusers("DDIMPipeline", model, BATCH, BATCH), 2


def measured(who, measure):
    """A peer that is absent or breaks is noted. Only Synth's own failure fails the run."""
    try:
        found = measure()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name.partition(".")[0] in OPTIONAL:
            return {"note": f"left out: {error.name} is not installed"}
        traceback.print_exc()
        cause = f"{type(error).__name__}: {error}".strip().splitlines()[0][:200]
        return {"note": f"{'FAILED' if who.startswith('synth') else 'did not run'}: {cause}"}
    return dict(zip(("rate", "note"), found, strict=True)) if isinstance(found, tuple) else {"rate": found}


def main():
    sys.path.append(str(Path(__file__).parents[1] / "tests"))
    from stand_in import stand_in

    name, folder, results = sys.argv[1:4]
    tune_process()
    torch.manual_seed(0)
    with stand_in("cuda") if TINY else nullcontext(), Path(results).open("w", buffering=1) as rows:
        for job, who, measure, target in globals()[name](Path(folder)):
            print(json.dumps({"job": job, "who": who, "target": target} | measured(who, measure)), file=rows)
            torch.cuda.empty_cache()


if __name__ == "__main__":
    main()
