"""What a diffusion model can be told, read from its configuration alone."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

from synth.errors import SynthError, some, unknown

from .checkpoints import Checkpoint

NOISE_SCHEDULES = ("DDPMScheduler", "DDIMScheduler", "PNDMScheduler")


@dataclass(frozen=True)
class Capabilities:
    reads_text: bool
    in_pixels: bool
    """A lone UNet that denoises pixels, as DDPM's does."""
    classes: list[str]
    """The names of a class-conditional model's classes, in order. Commas separate a name's synonyms."""
    pixels: int
    """In an image of the model's own size."""

    @classmethod
    def of(cls, checkpoint: Checkpoint, given_names: list[str]) -> "Capabilities":
        index = checkpoint.index()
        parts = {part: kind[1] for part, kind in index.items() if isinstance(kind, list) and kind[1]}
        network = checkpoint.settings("unet" if "unet" in parts else "transformer")
        reads_text = any(part.startswith("text_encoder") for part in parts)
        count = (
            0 if reads_text else network.get("num_class_embeds") or network.get("num_embeds_ada_norm") or 0
        )
        own: dict[str, Any] = index.get("id2label") or {}
        classes = [own.get(str(number), str(number)) for number in range(count)]
        shared = {name for name, times in Counter(classes).items() if times > 1}
        classes = [f"{name} {number}" if name in shared else name for number, name in enumerate(classes)]
        if not own and len(given_names) == count and not set(given_names) <= set(classes):
            classes = given_names
        in_pixels = set(parts) == {"unet", "scheduler"} and parts["scheduler"] in NOISE_SCHEDULES
        side = network.get("sample_size") or 128
        side = (side if isinstance(side, int) else side[0]) * (1 if in_pixels else 8)
        return cls(reads_text, in_pixels, classes, side * side)

    def class_numbers(self, labels: list[str | None]) -> list[int]:
        numbers = {
            name.strip(): n for n, names in enumerate(self.classes) for name in (str(n), *names.split(","))
        }
        numbers |= {names: number for number, names in enumerate(self.classes)}
        for label in dict.fromkeys(labels):
            if label is None:
                raise SynthError("This model needs a class, and some of the images have no label.")
            if label not in numbers:
                hint = f"To name its {len(self.classes)} classes, list them all in order with --classes."
                raise SynthError(f"{unknown('class of the model', label, numbers)} {hint}")
            sharing = [str(n) for n, names in enumerate(self.classes) if label in names.split(", ")]
            if len(sharing) > 1 and label not in self.classes:
                raise SynthError(f"The model's classes {some(sharing)} are all '{label}'. Give a number.")
        return [numbers[label or ""] for label in labels]
