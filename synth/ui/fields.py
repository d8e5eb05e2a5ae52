"""A stage's options as a form."""

import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from typing import Any

import gradio as gr

from synth.data.condition import WHERE
from synth.engine import registry
from synth.engine.stage import Stage
from synth.errors import SynthError
from synth.ui.controls import Choices, control_of, field_for, read
from synth.ui.facets import facets_of
from synth.ui.forms import given, main_options, options_of
from synth.ui.markup import failure
from synth.ui.view import View
from synth.ui.widgets import heading, on, pane

HOLD = """(held, ...values) => {
    const [stage, first] = %s;
    const changed = Object.entries(first).flatMap(([key, usual], i) =>
        JSON.stringify(values[i] ?? "") === JSON.stringify(usual ?? "") ? [] : [[key, values[i]]]);
    const own = changed.length ? Object.fromEntries(changed) : undefined;
    return JSON.stringify({...JSON.parse(held || "{}"), [stage]: own});
}"""


class MoreOptions:
    """Those of a stage's options that a view has no field of its own for, folded away."""

    def __init__(self, view: View, stage: str, without: Iterable[str], title: str = "More options") -> None:
        self._options = [o for o in options_of(registry.stage_class(stage)) if o.key not in without]
        with gr.Accordion(title, open=False, elem_classes="more"):
            self.fields = {option.key: field_for(option, {}, Choices()) for option in self._options}
        if pickers := [self.fields[o.key] for o in self._options if control_of(o) in ("data", "many-data")]:
            view.offer(*pickers)

    def read(self, values: Mapping[Any, Any]) -> dict[str, Any]:
        return given({option.key: read(option, values[self.fields[option.key]]) for option in self._options})


class StageForm:
    """The options of whichever stage a dropdown names, less the one that the view's own picker fills."""

    def __init__(
        self, view: View, name: gr.Dropdown, source: gr.Dropdown, picked: Callable[[type[Stage]], str]
    ) -> None:
        self._view, self._picked = view, picked
        self.typed = gr.Textbox("{}", visible="hidden")
        """What differs from the defaults, for each stage, as JSON that the browser keeps up to date."""
        triggers = [name.change, source.change, view.shown_anew]

        # Forms are drawn one at a time: Gradio fails if one ends while another has a half-built field.
        @gr.render(
            [name, source, self.typed],
            triggers=triggers,
            show_progress="hidden",
            concurrency_id="forms",
            concurrency_limit=1,
        )
        def draw(stage: str | None, dataset: str | None, held: str) -> None:
            """Each stage has a place of its own: the browser would reuse what stood there, value and all."""
            for _, choice in name.choices:
                with gr.Column(elem_classes=None if choice == stage else "vacant", min_width=0):
                    if choice == stage:
                        self._draw(str(stage), dataset, _held(held, str(stage)))

    def read(self, stage: str, dataset: str | None, held: str) -> dict[str, Any]:
        kind = registry.stage_class(stage)
        values = {o.key: read(o, _held(held, stage).get(o.key)) for o in options_of(kind)}
        return given(values | ({self._picked(kind): dataset} if self._picked(kind) in values else {}))

    def _draw(self, stage: str, dataset: str | None, values: Mapping[str, Any]) -> None:
        try:
            kind = registry.stage_class(stage)
        except Exception as error:  # a plug-in can fail in any way
            pane("form-problem", value=failure(error))
            return
        heading("", (kind.__doc__ or "").strip().partition("\n\n")[0])
        options = {option.key: option for option in options_of(kind) if option.key != self._picked(kind)}
        if not kind.reads_datasets():
            del options[WHERE]
        choices = Choices(
            self._view.workspace.readable(), self._classes(dataset) if "classes" in options else ()
        )
        main = [key for key in main_options(kind) if key in options]
        common = [key for key in options if key in Stage.model_fields and key != WHERE]
        fields = {key: field_for(options[key], values, choices) for key in main}
        folded = {"More options": [k for k in options if k not in main + common], "Seed and hardware": common}
        for title in filter(folded.get, folded):
            with gr.Accordion(title, open=any(key in values for key in folded[title])):
                fields |= {key: field_for(options[key], values, choices) for key in folded[title]}
        usual = {key: _when_empty(field, options[key].default) for key, field in fields.items()}
        changes = [field.change for field in fields.values()]
        on(changes, None, [self.typed, *fields.values()], self.typed, js=HOLD % json.dumps([stage, usual]))

    def _classes(self, dataset: str | None) -> list[str]:
        with suppress(SynthError, OSError):
            values = facets_of(self._view.workspace.open(dataset)).values
            return [*(values["box"] or values["label"])]
        return []


def _held(held: str | None, stage: str) -> dict[str, Any]:
    try:
        return dict(json.loads(held or "{}").get(stage, {}))
    except (ValueError, TypeError, AttributeError):
        return {}


def _when_empty(field: Any, default: Any) -> Any:
    if getattr(field, "multiselect", False):
        return []
    is_typed = isinstance(field, gr.Textbox | gr.Radio) or getattr(field, "allow_custom_value", False)
    return "" if is_typed else default or [] if isinstance(field, gr.CheckboxGroup) else default
