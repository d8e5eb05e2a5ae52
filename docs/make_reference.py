"""Write reference.md and the type stub synth/__init__.pyi from the stages' own declarations."""

import inspect
import runpy
from pathlib import Path

from synth.cli.flags import describe
from synth.engine import registry
from synth.engine.fields import Option
from synth.engine.stage import Stage
from synth.loading.named import transforms_of

PAGE = Path(__file__).with_name("reference.md")
STUB = PAGE.parents[1] / "synth" / "__init__.pyi"
stub = runpy.run_path(str(PAGE.with_name("make_stub.py")))["stub"]
INTRODUCTION = """\
# Reference

`python docs/make_reference.py` writes this page. In recipes and in Python, `--per-word` is `per_word`.
Every command takes `--out`, `--json` and `--debug`, and these (`--where` if it reads a dataset):
"""


def options(fields):
    lines = ["| option | meaning |", "| --- | --- |"]
    for name, field in fields.items():
        option = Option(name, field)
        written = name.upper() if option.is_positional else option.flag
        lines.append(f"| `{written}` | {describe(option).replace('|', '/')} |")
    return "\n".join(lines)


def reference():
    sections = [INTRODUCTION.rstrip(), options(Stage.model_fields)]
    for title, prefix, group in (
        ("Commands", "", registry.COMMANDS),
        ("Generators", "generate ", registry.GENERATORS),
    ):
        sections.append(f"## {title}")
        for name in registry.registered(group):
            stage = registry.stage_class(name)
            own = {key: field for key, field in stage.model_fields.items() if key not in Stage.model_fields}
            sections += [f"### synth {prefix}{name}", inspect.getdoc(stage), options(own)]
    effects = ["| effect | options and defaults |", "| --- | --- |"]
    for name, effect in transforms_of("audio").items():
        if name == "Compose":
            continue
        fields = effect.model_fields.items()
        written = (f"`{key}`" if field.is_required() else f"`{key}={field.default}`" for key, field in fields)
        effects.append(f"| `{name}` | {', '.join(written)} |")
    return "\n\n".join([*sections, "## Audio effects", "\n".join(effects)]) + "\n"


if __name__ == "__main__":
    PAGE.write_text(reference(), encoding="utf-8")
    STUB.write_text(stub(), encoding="utf-8")
