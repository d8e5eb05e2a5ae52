"""Classifier-free guidance, without which a negative prompt does nothing."""

import inspect
from typing import Any

from synth.errors import SynthError

from .checkpoints import Checkpoint
from .options import DiffusionOptions

USUAL_SCALE = 4.0
"""Qwen-Image's default. FLUX's is 1, which turns guidance off."""


def true_cfg_arguments(checkpoint: Checkpoint, options: DiffusionOptions) -> dict[str, Any]:
    """The arguments for a pipeline that takes its scale as `true_cfg_scale`, and none for any other.

    Such a pipeline guides only when it has a negative prompt. It gives `guidance_scale` to a network that was
    distilled to read one, and otherwise ignores it.
    """
    import diffusers

    name, negative = checkpoint.model.name, options.negative_prompt
    pipeline = getattr(diffusers, checkpoint.index()["_class_name"], diffusers.DiffusionPipeline)
    own = inspect.signature(pipeline.__call__).parameters.get("true_cfg_scale")
    is_distilled = own is not None and checkpoint.settings("transformer").get("guidance_embeds")
    if options.true_cfg_scale is not None and not is_distilled:
        raise SynthError(f"{name} has one guidance scale. Give it with --guidance.")
    flag, scale = (
        ("--true-cfg-scale", options.true_cfg_scale) if is_distilled else ("--guidance", options.guidance)
    )
    if negative and scale is not None and scale <= 1:
        raise SynthError(f"A negative prompt has no effect unless {flag} is above 1.")
    if own is None:
        return {}
    if scale is None:
        scale = USUAL_SCALE if negative else own.default
    return {"true_cfg_scale": scale, "negative_prompt": negative or (" " if scale > 1 else None)}
