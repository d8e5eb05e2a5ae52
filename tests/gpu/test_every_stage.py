"""Every stage runs on a GPU. What a generator makes there, the CPU makes again within its tolerance.

tests/speech/test_vocoders.py does the same for speech.
"""

import shlex

import pytest
from stand_in import allocations

import synth
from synth.cli.flags import parse
from synth.engine import registry
from synth.report.schema import Report

VECTORS = "--embedder column:vector"
PIXELS = (
    "affine autoaugment colorjitter crop cutmix cutout erase flip mixup mosaic randaugment trivialaugment"
)
GENERATED = [
    *(f"{name} --from {{photos}}" for name in PIXELS.split()),
    "image --from {photos} --transforms [{{name:\\ crop,size:\\ 24}},flip,randaugment,cutmix]",
    "albumentations --from {photos} --transform Blur",
    "audio --from {clips} --effects [PitchShift,Equalizer,Gain,Shift]",
    "diffusion --model {pixel_model} --count 2 --steps 2",
    "diffusion --model {pixel_model} --from {photos} --count 2 --embedder {clip} --min-confidence 0",
    "diffusion --model {stable_diffusion} --prompt a --count 1 --steps 2 --offload model",
    "diffusion --model {stable_diffusion} --prompt a --count 1 --steps 2 --offload sequential",
    "diffusion --model {stable_diffusion} --prompt a --count 1 --steps 2 --best-of 2 --ranker {clip}",
    "teacher --from {photos} --model {resnet} --views 2 --transforms [crop,randaugment,cutmix]",
    "teacher --from {photos} --model probe --embedder {clip} --views 1",
    "teacher --from {clips} --model {sounds} --views 1 --effects [Gain]",
    "teacher --from {texts} --model {sentiment}",
    "teacher --from {texts} --model {llama} --storage sampled",
    "substitute --from {texts} --model {masked} --embedder {bert} --min-similarity 0.1",
    "llm --from {texts} --model {chat} --task answer --max-tokens 20",
    "caption --from {photos} --model {captioner} --max-tokens 3 --count 2",
]
OTHERS = [
    "verify {views}",
    "dedup {photos} --embedder {clip}",
    "dedup {clips} --method embedding --embedder {whisper}",
    "dedup {texts} --embedder {bert}",
    f"dedup {{real}} {VECTORS} --clusterings 1 --clusters 2",
    "regurgitation {imitations} --real {photos} --embedder {clip}",
    "filter {photos} --min-agreement -0.99 --image-text-model {clip}",
    "filter {texts} --max-perplexity 1000 --language-model {llama} --generalise --name-model {names}",
    f"realism {{made}} --real {{real}} --keep 0.5 {VECTORS}",
    f"gap {{real}} {{made}} {VECTORS}",
    "select {photos} --embedder {clip}",
    f"select {{real}} --method prototypes {VECTORS}",
    f"label-errors {{real}} {VECTORS}",
    f"query {{pool}} --count 4 --method diversity {VECTORS}",
    f"pseudo-label {{pool}} {VECTORS}",
    "reweight {some_photos} --by embedding --embedder {clip}",
    f"cost {{real}} --seeds 1 --steps 2 --fractions 0.5 {VECTORS}",
    "validate {mixed} --seeds 1 --steps 2 --coral",
    f"sweep --real {{real}} --synthetic {{made}} --seeds 1 --steps 2 --fractions 0.5 {VECTORS}",
    f"tune {{real}} --synthetic {{made}} --model probe --steps 2 --trials 1 --folds 2 {VECTORS}",
    "spotter {keywords} --steps 2",
    "not-keyword {clips} --words kettle --recogniser {ctc_recogniser}",
]
REJECTED = ["paraphrase --from {word} --model {t5} --prompt a{{text}} --embedder {bert}"]
"""What a network with random weights writes passes no check. `backtranslate` is `paraphrase` twice."""
ON_THE_HOST = [
    "noise --count 1",
    "silence --count 1",
    "edits --from {texts}",
    "scenes --from {cutouts} --size 64 --count 1",
]
FOR_APPLE = ("image ", "audio ", "teacher ", "gap ", "select ")
"""These also run on the stand-in for Apple's GPU, which has no float64."""


def on_gpus(lines):
    cases = [(line, "stand-in-cuda") for line in lines]
    cases += [(line, "stand-in-mps") for line in lines if line.startswith(FOR_APPLE)]
    cases += [pytest.param(line, "cuda", marks=pytest.mark.cuda) for line in lines]
    return pytest.mark.parametrize(("line", "gpu"), cases, indirect=["gpu"])


def run(line, inputs, device, out):
    name, *arguments = shlex.split(line.format_map(inputs))
    options = parse(name, registry.stage_class(name), arguments)
    del options["json"]
    before, result = allocations(), synth.stage(name, **options | {"out": out, "device": device})
    assert allocations() > before or line in ON_THE_HOST
    return result


@on_gpus(GENERATED + ON_THE_HOST)
def test_a_generator_on_a_gpu_makes_what_the_cpu_makes(line, inputs, gpu, tmp_path):
    made = run(line, inputs, gpu, tmp_path / "out")
    assert synth.verify(made, sample=2, device="cpu")["problems"] == []


@on_gpus(REJECTED)
def test_a_text_generator_runs_on_a_gpu(line, inputs, gpu, tmp_path):
    with pytest.raises(synth.SynthError, match="Every sample was rejected"):
        run(line, inputs, gpu, tmp_path / "out")


@on_gpus(OTHERS)
def test_a_stage_runs_on_a_gpu(line, inputs, gpu, tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    result = run(line, inputs, gpu, tmp_path / "out")
    assert result.ok if isinstance(result, Report) else len(result.stored_rows)
