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
    """The labels to make. For a class-conditional model: some of its classes, or a name for each in order."""
    negative_prompt: str | None = None
    """What the images should not show."""
    guidance: float | None = Field(None, ge=0)
    """The guidance scale. By default, the pipeline's own."""
    true_cfg_scale: Annotated[float | None, Field(ge=1), Role.ADDED] = None
    """For a model with distilled guidance, such as FLUX.1-dev: the scale of classifier-free guidance on top
    of it. By default 4 with a negative prompt, and otherwise 1, which is none."""
    scheduler: str | None = None
    """ddim, ddpm, deis, dpm, euler, euler-a, unipc, or any diffusers class that suits the model. By default
    the pipeline's own, except for pixel-space models."""
    scheduler_settings: dict[str, Loose] = {}
    """Arguments of the scheduler, as `{use_karras_sigmas: true}`."""
    steps: int | None = Field(None, ge=1, le=1000)
    """Denoising steps for a whole image. A variation runs only the last of them."""
    strength: Annotated[tuple[Strength, Strength] | None, PAIR] = None
    """How far a real image is noised: a number, or a range to draw from. By default 0.1 to 0.25 for a
    pixel-space model, and 0.3 to 0.6 for others. For --inpaint it is 1."""
    inpaint: Annotated[bool, Role.ADDED] = False
    """Repaint only the background. The annotated objects keep their pixels, boxes, masks and keypoints."""
    size: Annotated[tuple[Side, Side] | None, PAIR, WIDTH_FIRST] = None
    """WIDTHxHEIGHT, one number for both, or two numbers with the width first. By default, the model's own."""
    lora: Adapters = []
    """LoRA weights: .safetensors files, or hub repositories."""
    lora_scale: float = 1
    """How strongly they apply."""
    textual_inversion: Adapters = []
    """Learned tokens: .safetensors files, or hub repositories."""
    best_of: int = Field(1, ge=1, le=512)
    """Sample this many candidates, and keep the one that best matches its prompt or class."""
    ranker: Annotated[ModelName, Role.PINNED] = "google/siglip-base-patch16-224"
    """The image-text model that picks it."""
    real: Annotated[Input | None, Role.COMPARED] = None
    """Real images to fit the probe on, in place of those of --from. Samples must copy neither."""
    probe: bool = True
    """Where there are real images, label unlabelled samples by a probe, and reject those that it doubts."""
    embedder: Annotated[ModelName | None, Role.PINNED] = None
    """The model whose embeddings the probe reads. By default, DINOv2-small."""
    min_confidence: float = Field(0.6, ge=0, le=1)
    """The least odds that the probe must give a sample's label against the best other label."""
    drop_copies: Annotated[bool, Role.ADDED] = True
    """Where there are real images, reject samples that copy one, and variations that change nothing."""
    copy_threshold: Annotated[Similarity | None, Role.ADDED] = None
    """The least likeness of such a copy, as in `synth regurgitation`. By default 0.9."""
    offload: Annotated[Literal["model", "sequential"] | None, Role.INCIDENTAL] = None
    """For a pipeline larger than the GPU: keep it in main memory, and move one model to the GPU at a time, or
    (sequential, much slower) one layer."""
    format: Literal["png", "jpg", "webp"] = "png"
    """How the images are stored."""
