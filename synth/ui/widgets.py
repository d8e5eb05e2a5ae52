"""The pieces that every view is built from."""

from collections.abc import Callable, Sequence
from typing import Any

import gradio as gr

from synth.ui.markup import html, notice

Values = dict[Any, Any]
"""What a handler is given when its inputs are a set: each field's value."""
AT_ONCE: dict[str, Any] = {
    "queue": False,
    "show_progress": "hidden",
    "trigger_mode": "always_last",
    "api_visibility": "private",
}


def pane(name: str | None, script: str = "", **settings: Any) -> gr.HTML:
    """HTML from a template. The script runs once, when the pane first appears.

    A click on an element with `data-act` arrives with its other data attributes, with the page's `query`,
    and with its form's fields as the query `fields`.
    """
    script = f"studio.attach(element, trigger, watch); {script}"
    return gr.HTML(elem_id=name, elem_classes="pane", js_on_load=script, apply_default_css=False, **settings)


def heading(title: str, text: str = "", step: int | None = None) -> None:
    gr.HTML(html("heading", title=title, text=text, step=step), js_on_load=None, apply_default_css=False)


def picker(label: str, **settings: Any) -> gr.Dropdown:
    """A dataset of the workspace, or any path that is typed."""
    settings = {"choices": [], "value": None, **settings}
    return gr.Dropdown(label=label, allow_custom_value=True, **settings)


def microphone(label: str) -> gr.Audio:
    return gr.Audio(label=label, sources=["microphone"], type="filepath", editable=False, elem_classes="mic")


def name_box(placeholder: str) -> gr.Textbox:
    return gr.Textbox(label="Save as", placeholder=placeholder, show_label=False, max_lines=1)


def on(
    triggers: Sequence[Any], answer: Callable[..., Any] | None, inputs: Any, outputs: Any, **settings: Any
) -> Any:
    """Answer at once, outside Gradio's queue, so that no tab waits for another."""
    return gr.on(triggers, answer, inputs, outputs, **AT_ONCE | settings)


def slowly(
    triggers: Sequence[Any], answer: Callable[..., str], inputs: Any, shown: gr.HTML, wait: str
) -> None:
    """For what may download or load a model: say so until the answer comes."""
    on(triggers, lambda: notice(wait, "busy"), [], shown).then(answer, inputs, shown, **AT_ONCE)
