"""Write reference.md, python.md and the type stub synth/__init__.pyi from the stages' own declarations."""

import inspect
import runpy
from pathlib import Path

from synth.cli.flags import describe
from synth.engine import registry
from synth.engine.fields import Option
from synth.engine.stage import Stage

HERE = Path(__file__).parent
STUB = HERE.parent / "synth" / "__init__.pyi"
stub = runpy.run_path(str(HERE / "make_stub.py"))["stub"]
python_reference = runpy.run_path(str(HERE / "make_api.py"))["python_reference"]
INTRODUCTION = """\
# Commands

`python docs/make_reference.py` writes this page. In recipes and in Python, `--per-word` is `per_word`.
Every command takes `--out`, `--json` and `--debug`, and the options below.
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
        ("Main commands", "", registry.COMMANDS),
        ("Generators", "generate ", registry.GENERATORS),
    ):
        sections.append(f"## {title}")
        for name in registry.registered(group):
            stage = registry.stage_class(name)
            own = {key: field for key, field in stage.model_fields.items() if key not in Stage.model_fields}
            sections += [f"### synth {prefix}{name}", inspect.getdoc(stage), *[options(own)] * bool(own)]
    return "\n\n".join(sections) + "\n"


PAGES = {HERE / "reference.md": reference, HERE / "python.md": python_reference}

if __name__ == "__main__":
    for path, text in (PAGES | {STUB: stub}).items():
        path.write_text(text(), encoding="utf-8")
