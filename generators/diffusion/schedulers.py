"""Schedulers by name."""

import functools
import inspect
from collections.abc import Sequence
from typing import Any

from synth.errors import SynthError, unknown

NOISE, FLOW, EDM = "noise-prediction", "flow-matching", "EDM"
SHORT_NAMES = {
    NOISE: {
        "ddim": "DDIMScheduler",
        "ddpm": "DDPMScheduler",
        "deis": "DEISMultistepScheduler",
        "dpm": "DPMSolverMultistepScheduler",
        "euler": "EulerDiscreteScheduler",
        "euler-a": "EulerAncestralDiscreteScheduler",
        "unipc": "UniPCMultistepScheduler",
    },
    FLOW: {"euler": "FlowMatchEulerDiscreteScheduler"},
    EDM: {"euler": "EDMEulerScheduler", "dpm": "EDMDPMSolverMultistepScheduler"},
}
"""For each way of training a model. A scheduler of another runs without complaint, and gives garbage."""


def scheduler_class(name: str, formulation: str = NOISE) -> Any:
    import diffusers

    classes = [known for known in dir(diffusers) if known.endswith("Scheduler")]
    full = (SHORT_NAMES[NOISE] | SHORT_NAMES[formulation]).get(name.lower(), name)
    if full not in classes:
        raise unknown("scheduler", name, [*SHORT_NAMES[NOISE], *classes])
    return getattr(diffusers, full)


def formulation_of(class_name: str, config: dict[str, Any]) -> str:
    """How the models that a scheduler suits were trained."""
    if "Flow" in class_name or config.get("prediction_type") == "flow_prediction":
        return FLOW
    return EDM if class_name.startswith("EDM") else NOISE


def check_scheduler(name: str, config: dict[str, Any], formulation: str, from_images: bool) -> None:
    """Refuse a scheduler that, with this configuration, is for models that were trained another way."""
    kind = scheduler_class(name, formulation)
    accepted = inspect.signature(kind.__init__).parameters
    uses_flow = "use_flow_sigmas" in accepted and config.get("use_flow_sigmas")
    own = formulation_of(kind.__name__, config if uses_flow else {})
    if own != formulation or (own == FLOW and from_images and not hasattr(kind, "scale_noise")):
        raise SynthError(
            f"{kind.__name__} does not suit this {formulation} model. "
            f"Leave out --scheduler, or use one of: {', '.join(SHORT_NAMES[formulation])}."
        )


def new_scheduler(like: Any, kind: Any, settings: dict[str, Any], generators: Sequence[Any]) -> Any:
    """A fresh scheduler for one batch. It takes any noise from each sample's own generator."""
    accepted = inspect.signature(kind.__init__).parameters
    if wrong := [key for key in settings if key not in accepted]:
        raise unknown(f"setting of {kind.__name__}", wrong[0], set(accepted) - {"self"})
    try:
        scheduler = kind.from_config(like.config, **settings)
    except (ImportError, NotImplementedError, ValueError) as error:
        raise SynthError(
            f"{kind.__name__} does not suit this model: {str(error).strip().splitlines()[0]}"
        ) from error
    step = scheduler.step
    if "generator" in inspect.signature(step).parameters:

        @functools.wraps(step)  # pipelines read its signature; some never pass their generators on
        def seeded(model_output: Any, *arguments: Any, **options: Any) -> Any:
            copies = len(model_output) // len(generators)  # DiT steps both halves of a guided batch
            return step(model_output, *arguments, **options | {"generator": list(generators) * copies})

        scheduler.step = seeded
    return scheduler
