"""Which control an option gets, and how what it holds is read."""

import re
import uuid
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Literal, get_args, get_origin

import gradio as gr

from synth.data.dataset import Dataset
from synth.engine.fields import Option
from synth.engine.recipe_file import parse_inline
from synth.loading.named import transforms_of
from synth.option_names import as_field, respelled
from synth.report.schema import brief
from synth.ui.markup import html
from synth.ui.widgets import pane, picker

Control = Literal[
    "switch", "choice", "choices", "data", "many-data", "chain", "yaml", "lines", "words", "numbers", "text"
]
ANSWERS = {"default": "", "yes": "true", "no": "false"}
CHAINS = {"effects": "audio", "more_effects": "audio", "transforms": "image"}
SENTENCES = ("prompt", "scenes", "styles", "unwanted", "wanted")
"""Lists whose items may hold commas."""
DATA_PATHS = ("from", "noise", "rooms", "real", "test", "negative_clips", "background", "recordings")
MOST_STEPS = 1000


@dataclass(frozen=True)
class Choices:
    datasets: Sequence[str] = ()
    classes: Sequence[str] = ()


def control_of(option: Option) -> Control:
    shape, kinds = option.shape, option.kinds
    if option.key in CHAINS and shape == "yaml":
        return "chain"
    if shape == "dataset" or Dataset in kinds or (option.key in DATA_PATHS and Path in kinds):
        return "many-data" if shape == "list" else "data"
    if shape != "list":
        return shape
    return "numbers" if {int, float} & {*kinds} else "lines" if option.key in SENTENCES else "words"


def read(option: Option, typed: Any) -> Any:
    """The value as the command line would pass it on, or None to leave the default."""
    if isinstance(typed, str):
        typed = typed.strip()
    if typed in (None, "", []) or typed == option.default:
        return None
    match control_of(option):
        case "switch":
            return typed in (True, "true")
        case "yaml":
            return parse_inline(typed, option.key)
        case "chain":
            parsed = (parse_inline(item, option.key) for item in typed)
            return [member for each in parsed for member in (each if isinstance(each, list) else [each])]
        case "numbers":
            return re.findall(r"[^\s,\[\]()]+", typed)
        case "lines":
            return [line.strip() for line in typed.splitlines() if line.strip()]
        case "words":
            return [word.strip() for item in typed for word in item.split(",") if word.strip()]
    return typed


def field_for(option: Option, held: Mapping[str, Any], choices: Choices) -> Any:
    """An empty box means the default, which it shows in grey."""
    label = option.key.replace("_", " ") + " *" * option.field.is_required()
    settings: dict[str, Any] = {
        "label": label,
        "info": escape(respelled(option.help, as_field), quote=False),
        "interactive": True,
    }
    default, typed = option.default, held.get(option.key)
    items = [] if default is None else default if isinstance(default, list | tuple) else [default]
    match control := control_of(option):
        case "switch" if default is None:
            return gr.Radio([*ANSWERS.items()], value=typed or "", **settings)
        case "switch":
            return gr.Checkbox(held.get(option.key, default), **settings)
        case "choice":
            return gr.Dropdown(option.choices, value=typed or default, **settings)
        case "choices":
            return gr.CheckboxGroup(option.choices, value=typed or default, **settings)
        case "data":
            return picker(choices=choices.datasets, value=typed, **settings)
        case "many-data" | "chain" | "words":
            offered = {"many-data": choices.datasets, "words": [*choices.classes] * (option.key == "classes")}
            names = [*transforms_of(CHAINS[option.key])] if control == "chain" else offered[control]
            return picker(choices=names, value=typed or [], multiselect=True, **settings)
        case "yaml":
            return gr.Textbox(typed, lines=2, placeholder=brief(default) if default else "", **settings)
        case "lines":
            settings["info"] += " One per line."
            return gr.Textbox(typed, lines=2, placeholder="\n".join(items), **settings)
    return _text_or_slider(option, typed, items, settings)


def _text_or_slider(option: Option, typed: Any, default: Sequence[Any], settings: dict[str, Any]) -> Any:
    low, high = _bounds(option)
    is_whole = float not in option.kinds
    if (
        option.shape == "text"
        and default
        and low is not None
        and high is not None
        and high - low <= MOST_STEPS
    ):
        step = 1 if is_whole else 0.01
        return gr.Slider(low, high, default[0] if typed is None else typed, step=step, buttons=[], **settings)
    settings |= {"max_lines": 1, "placeholder": " ".join(map(brief, default))}
    if not _is_range(option) or not (default or (low is not None and high is not None)):
        return gr.Textbox(typed, **settings)
    ends = default or (low, high)
    reach = (ends[1] - ends[0]) or 0.5
    limits = (
        low if low is not None else ends[0] - reach if ends[0] <= 0 else 0,
        high if high is not None and high <= MOST_STEPS else ends[1] + reach,
    )
    box = gr.Textbox(typed, elem_id=f"range-{uuid.uuid4().hex}", elem_classes="range", **settings)
    shown = [*(read(option, typed) or ends)] * 2
    pane(None, value=html("range", box=box, limits=limits, ends=shown[:2], step=1 if is_whole else 0.01))
    return box


def _is_range(option: Option) -> bool:
    pairs = (get_args(kind) for kind in option.nested if get_origin(kind) is tuple)
    return option.key not in ("size", "translate") and any(len(p) == 2 and p[0] == p[1] for p in pairs)


def _bounds(option: Option) -> tuple[Any, Any]:
    marks = [*option.field.metadata, *option.nested]
    marks += [inner for mark in marks for inner in getattr(mark, "metadata", ())]
    low, high = (
        next((getattr(mark, name) for mark in marks for name in names if hasattr(mark, name)), None)
        for names in (("ge", "gt"), ("le", "lt"))
    )
    return low, high
