"""Recipes: a built-in recipe, run on the user's data with some of its options changed."""

from pathlib import Path
from typing import Any

import gradio as gr
import yaml

from synth.engine import registry
from synth.engine.options import from_text
from synth.engine.recipe import step_name
from synth.engine.recipe_file import read_yaml, ready_recipes
from synth.errors import SynthError, unknown
from synth.ui.address import Address
from synth.ui.forms import command
from synth.ui.jobs import Task
from synth.ui.markup import explained, html
from synth.ui.outcome import outcome
from synth.ui.view import View
from synth.ui.widgets import on, pane
from synth.ui.workspace import Workspace, stem_of

WIRING = ("from", "real", "synthetic", "other", "before", "after")


def build(view: View) -> None:
    workspace = view.workspace
    view.place_problem()
    page = pane("recipe")

    @explained
    def show(event: gr.EventData) -> str:
        address, files = Address.parse(event.query), ready_recipes()
        values: dict[str, Any] = {
            "address": address,
            "recipes": {name: _about(f) for name, f in files.items()},
        }
        if file := files.get(address["recipe"]):
            wanted = _task(workspace, address)
            values |= {"stages": _stages(file), "reads": _reads(file), "datasets": workspace.readable()}
            values |= {"out": wanted.out, "command": command(wanted, workspace.root)}
            return html("recipes", **values, made=outcome(workspace, wanted.out))
        return html("recipes", **values)

    def start(event: gr.EventData) -> None:
        wanted = _task(workspace, Address.parse(event.fields))
        if _reads(ready_recipes()[wanted.options["recipe"]]) and "from" not in wanted.options:
            raise SynthError("Choose your data.")
        if (workspace.root / wanted.options["recipe"]).is_file():
            raise SynthError(f"The workspace has a file named {wanted.options['recipe']}. Rename it first.")
        view.start(f"Recipe into {wanted.out}", wanted)

    on([view.arrived], show, [], page)
    view.act(page.click, start)


def _task(workspace: Workspace, address: Address) -> Task:
    name = address["recipe"]
    if name not in (files := ready_recipes()):
        raise unknown("recipe", name, files)
    source = address["dataset"] if _reads(files[name]) else ""
    written = {key: value for options in _stages(files[name]).values() for key, value in options.items()}
    changes = [f"{key}={address[key]}" for key in written if address[key] not in ("", written[key][0])]
    options = {"recipe": name} | ({"from": source} if source else {}) | ({"set": changes} if changes else {})
    return Task("run", options, workspace.out(address["name"], f"{stem_of(source)}-{name}".lstrip("-"), name))


def _about(file: Path) -> str:
    """The first sentences of its opening comment."""
    return " ".join(file.read_text("utf-8").partition("#   synth")[0].replace("#", "").split())


def _reads(file: Path) -> bool:
    return "source" in registry.stage_class(read_yaml(file)["stages"][0]["stage"]).model_fields


def _stages(file: Path) -> dict[str, dict[str, tuple[str, str]]]:
    """Each stage's own options, by `STAGE.OPTION`: the value as one line of YAML, and the help."""
    found: dict[str, dict[str, tuple[str, str]]] = {}
    for stage in read_yaml(file)["stages"]:
        name, declared = step_name(stage), registry.stage_class(stage["stage"]).declared_options()
        found[name] = {
            f"{name}.{option.key}": (_inline(stage[option.key]), option.help)
            for option in declared
            if option.key in stage and option.key not in WIRING
        }
    return found


def _inline(value: Any) -> str:
    return yaml.safe_dump([from_text(value)], default_flow_style=True, sort_keys=False, width=9999)[1:-2]
