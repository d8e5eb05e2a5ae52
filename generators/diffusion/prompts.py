"""Prompt templates, and the words that fill their slots."""

import re
from typing import Annotated

import pyarrow as pa

from synth.engine.draws import Draws
from synth.engine.options import ONE_OR_MANY, Options
from synth.errors import SynthError, unknown

SLOT = re.compile(r"\{(\w+)\}")
VARIED, PLAIN = "a {style} of a {class}, {scene}", "a photo of a {class}"
BACKGROUND = "a {style} of an empty place, {scene}"
"""A prompt that named the class would have more of it painted, with no box."""
Texts = Annotated[list[str], ONE_OR_MANY]


class Prompts(Options):
    prompt: Texts = []
    """Prompt templates. One is drawn for each sample, and {class}, {text} (the source image's caption),
    {scene}, {style} and the slots of --fill are filled in. By default: a {style} of a {class}, {scene}."""
    scenes: Texts = [
        "outdoors in daylight",
        "indoors",
        "in its usual surroundings",
        "against a plain background",
        "in a cluttered place",
        "at dusk",
        "on an overcast day",
        "seen from above",
        "seen from the side",
        "seen from a distance",
    ]
    """The values to draw from for {scene}."""
    styles: Texts = ["photo", "close-up photo", "phone snapshot", "professional photograph", "grainy photo"]
    """The values to draw from for {style}."""
    fill: dict[str, Texts] = {}
    """The values to draw from for your own slots, such as `{colour: [red, blue]}`."""

    def prompts(self, draws: Draws, bases: pa.Table, default: str) -> list[str]:
        templates = self.prompt or [default]
        values = {"class": [label and label.replace("_", " ") for label in bases["label"].to_pylist()]}
        values["text"] = bases["text"].to_pylist() if "text" in bases.column_names else [None] * len(bases)
        for slot, choices in ({"scene": self.scenes, "style": self.styles} | self.fill).items():
            values[slot] = [
                choices[i] if choices else "" for i in draws.integers(f"slot/{slot}", len(choices))
            ]
        for slot in SLOT.findall(" ".join(templates)):
            if slot not in values:
                raise unknown("prompt slot", slot, values)
            if None in values[slot]:
                raise SynthError(
                    f"Some samples have no {slot} to put in the prompt. Give --classes or --prompt."
                )

        def filled(row: int, template: str) -> str:
            return SLOT.sub(lambda slot: str(values[slot[1]][row]), template)

        return [filled(row, templates[i]) for row, i in enumerate(draws.integers("template", len(templates)))]
