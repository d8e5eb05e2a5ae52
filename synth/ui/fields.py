"""A stage's options as Gradio fields."""

import json
from collections.abc import Callable, Iterable, Mapping, Sequence
from html import escape
from typing import Any

import gradio as gr

from synth.data.condition import WHERE
from synth.engine import registry
from synth.engine.fields import Option
from synth.engine.stage import Stage
from synth.report.schema import brief
from synth.ui.forms import given, options_of, read
from synth.ui.markup import failure
from synth.ui.widgets import View, heading, pane, picker

ANSWERS = {"default": "", "yes": "true", "no": "false"}
UNFOLDED = 8
HOLD = """(held, ...values) => JSON.stringify({
    ...JSON.parse(held), [%s]: Object.fromEntries(%s.map((key, i) => [key, values[i]])),
})"""


def field_for(option: Option, held: Mapping[str, Any], datasets: Sequence[str] = ()) -> Any:
    """An empty box means the default, which it shows in grey."""
    label = option.key.replace("_", " ") + " *" * option.field.is_required()
    settings: dict[str, Any] = {"label": label, "info": escape(option.help, quote=False), "interactive": True}
    default, typed = option.default, held.get(option.key)
    match option.shape:
        case "switch" if default is None:
            return gr.Radio([*ANSWERS.items()], value=typed or "", **settings)
        case "switch":
            return gr.Checkbox(held.get(option.key, default), **settings)
        case "choice":
            return gr.Dropdown(option.choices, value=typed or default, **settings)
        case "choices":
            return gr.CheckboxGroup(option.choices, value=typed or default, **settings)
        case "dataset":
            return picker(choices=datasets, value=typed, **settings)
        case "yaml":
            return gr.Textbox(typed, lines=3, placeholder=brief(default) if default else "", **settings)
    items = [] if default is None else default if isinstance(default, list | tuple) else [default]
    return gr.Textbox(typed, max_lines=1, placeholder=" ".join(map(brief, items)), **settings)


class MoreOptions:
    """Those of a stage's options that a view has no field of its own for, folded away."""

    def __init__(self, view: View, stage: str, without: Iterable[str], title: str = "More options") -> None:
        self._options = [o for o in options_of(registry.stage_class(stage)) if o.key not in without]
        with gr.Accordion(title, open=False, elem_classes="more"):
            self.fields = [field_for(option, {}) for option in self._options]
        if pickers := [f for f, o in zip(self.fields, self._options, strict=True) if o.shape == "dataset"]:
            view.offer(*pickers)

    def read(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        return given({o.key: read(o, values[f]) for o, f in zip(self._options, self.fields, strict=True)})


class StageForm:
    """The options of whichever stage a dropdown names, less the one that the view's own picker fills."""

    def __init__(self, view: View, name: gr.Dropdown, picked: Callable[[type[Stage]], str]) -> None:
        self._view, self._picked = view, picked
        self.typed = gr.Textbox("{}", visible="hidden")
        """What the form holds for each stage, as JSON that the browser keeps up to date."""

        @gr.render([name, self.typed], triggers=[name.change], show_progress="hidden", concurrency_limit=None)
        def draw(stage: str | None, held: str) -> None:
            """Each stage has a place of its own: the browser would reuse what stood there, value and all."""
            for _, choice in name.choices:
                with gr.Column(elem_classes=None if choice == stage else "vacant", min_width=0):
                    if choice == stage:
                        self._draw(str(stage), json.loads(held).get(stage, {}))

    def read(self, stage: str, dataset: str | None, held: str) -> dict[str, Any]:
        kind = registry.stage_class(stage)
        values = json.loads(held).get(stage, {}) | {self._picked(kind): dataset}
        return given({option.key: read(option, values.get(option.key)) for option in options_of(kind)})

    def _draw(self, stage: str, values: Mapping[str, Any]) -> None:
        try:
            kind = registry.stage_class(stage)
        except Exception as error:  # a plug-in can fail in any way
            pane("form-problem", value=failure(error))
            return
        heading("", (kind.__doc__ or "").strip().partition("\n\n")[0])
        options = [option for option in options_of(kind) if option.key != self._picked(kind)]
        options = [option for option in options if option.key != WHERE or kind.reads_datasets()]
        datasets = self._view.workspace.readable()
        own = [option for option in options if option.key == WHERE or option.key not in Stage.model_fields]
        shown = len(own) if len(own) < 2 * UNFOLDED else UNFOLDED

        def drawn(some: list[Option]) -> dict[str, Any]:
            return {o.key: field_for(o, values, datasets) for o in some}

        fields = drawn(own[:shown])
        folded = {"More options": own[shown:], "Seed and hardware": [o for o in options if o not in own]}
        for title in filter(folded.get, folded):
            with gr.Accordion(title, open=False):
                fields |= drawn(folded[title])
        hold, inputs = HOLD % (json.dumps(stage), json.dumps([*fields])), [self.typed, *fields.values()]
        gr.on([field.change for field in fields.values()], None, inputs, self.typed, js=hold)
