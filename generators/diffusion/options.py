"""The diffusion generator's options."""

from typing import Annotated, Literal

from pydantic import Field

from synth.engine.options import ONE_OR_MANY, PAIR, WIDTH_FIRST, Input, Loose, Role
from synth.models.pins import ModelName

from .prompts import Prompts

Strength = Annotated[float, Field(gt=0, le=1)]
Side = Annotated[int, Field(ge=8, le=4096)]
Similarity = Annotated[float, Field(gt=0, le=1)]
Adapters = Annotated[list[ModelName], ONE_OR_MANY, Role.PINNED]


class DiffusionOptions(Prompts):
    model: Annotated[ModelName, Role.PINNED]
    """A diffusers pipeline: a hub name, NAME@REVISION or a folder."""
    classes: Annotated[list[str], ONE_OR_MANY] = []
    """The labels to generate. For a class-conditional model, give some of its class names, or give a name for
    every class, in order."""
    negative_prompt: str | None = None
    """What the images should not show."""
    guidance: float | None = Field(None, ge=0)
    """The guidance scale. By default, the pipeline's own."""
    true_cfg_scale: Annotated[float | None, Field(ge=1), Role.ADDED] = None
    """The classifier-free guidance scale for a guidance-distilled model such as FLUX.1-dev. By default 4 with
    a negative prompt, and otherwise 1, which turns it off."""
    scheduler: str | None = None
    """The scheduler: ddim, ddpm, deis, dpm, euler, euler-a, unipc, or the name of a diffusers class. By
    default the pipeline's own, but pixel-space models use dpm, or ddim for variations."""
    scheduler_settings: dict[str, Loose] = {}
    """Arguments of the scheduler, as `{use_karras_sigmas: true}`."""
    steps: int | None = Field(None, ge=1, le=1000)
    """The number of denoising steps from pure noise. A variation of a real image runs only a share of them,
    set by --strength."""
    strength: Annotated[tuple[Strength, Strength] | None, PAIR] = None
    """How much noise is added to a real image, from 0 to 1: one number, or a range to draw from. By default
    0.1 to 0.25 for a pixel-space model, 0.3 to 0.6 for others, and 1 with --inpaint."""
    inpaint: Annotated[bool, Role.ADDED] = False
    """Repaint only the background. The annotated objects keep their pixels, boxes, masks and keypoints."""
    size: Annotated[tuple[Side, Side] | None, PAIR, WIDTH_FIRST] = None
    """The image size: WIDTHxHEIGHT, one number for a square, or two numbers with the width first. By default,
    the model's own."""
    lora: Adapters = []
    """LoRA weights: .safetensors files, or hub repositories."""
    lora_scale: float = 1
    """The scale of the LoRA weights."""
    textual_inversion: Adapters = []
    """Textual inversion embeddings: .safetensors files, or hub repositories."""
    best_of: int = Field(1, ge=1, le=512)
    """Sample this many candidates, and keep the one that best matches its prompt or class."""
    ranker: Annotated[ModelName, Role.PINNED] = "google/siglip-base-patch16-224"
    """The image-text model that scores the candidates of --best-of."""
    real: Annotated[Input | None, Role.COMPARED] = None
    """Real images to fit the probe on, instead of those in --from. Samples are checked for copies of both
    sets."""
    probe: bool = True
    """Fit a linear probe on the real images, if there are any. It labels unlabelled samples, and rejects
    those below --min-confidence."""
    embedder: Annotated[ModelName | None, Role.PINNED] = None
    """The embedding model for the probe. By default, DINOv2-small."""
    min_confidence: float = Field(0.6, ge=0, le=1)
    """Reject a sample if the probe's confidence in its label is below this. Confidence is p(label) /
    (p(label) + p(likeliest other label))."""
    drop_copies: Annotated[bool, Role.ADDED] = True
    """Reject samples that are near-duplicates of a real image, and variations that leave their source image
    unchanged."""
    copy_threshold: Annotated[Similarity | None, Role.ADDED] = None
    """The similarity from which a sample counts as a copy, as in `synth regurgitation`. By default 0.9."""
    offload: Annotated[Literal["model", "sequential"] | None, Role.INCIDENTAL] = None
    """CPU offloading, for a pipeline that does not fit on the GPU. `model` moves one model to the GPU at a
    time. `sequential` moves one layer at a time, and is much slower."""
    format: Literal["png", "jpg", "webp"] = "png"
    """The file format of the images."""
