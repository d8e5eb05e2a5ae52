"""The text of python.md: the public functions and classes, from their signatures and docstrings.

make_reference.py writes it.
"""

import inspect
import re
from functools import cached_property

from synth import api
from synth.data.dataset import Sample
from synth.engine import registry
from synth.errors import SynthError
from synth.generators.teacher import Distillation, Targets, load_teacher
from synth.loading.chain import Chain
from synth.loading.loader import Loader
from synth.loading.named import transforms_of
from synth.notebook.dataset import Dataset
from synth.report.schema import Report
from synth.spotting import KeywordDetector

INTRODUCTION = """\
# Python API

`python docs/make_reference.py` writes this page from the docstrings. A function's `**options` are the flags
of its [command](reference.md), with `_` for `-`: `--per-word 800` is `per_word=800`. Other pages describe
[`synth.plugin`](plugins.md) and [`synth.trainer.Trainer`](loader.md#hugging-faces-trainer)."""
MEMBERS = {
    Dataset: "name fingerprint table rows rejected lineage where sample describe save to_pandas to_hf",
    Sample: "decode",
    Report: "",
    SynthError: "",
    Loader: "rows epoch echo steps record rates set_epoch state_dict load_state_dict",
    Distillation: "",
    Targets: "probabilities divergence",
    KeywordDetector: "open detections scores best start span",
}
SECTION = re.compile(r"^(Args|Attributes):\n((?:    .*\n?)+)", re.MULTILINE)


def prose(documented):
    """A docstring as Markdown, in which each argument is an item of a list."""

    def listed(section):
        items = re.split(r"^    (?=\S)", section[2], flags=re.MULTILINE)[1:]
        return "".join(re.sub(r"^(\S+?):", r"- `\1`:", " ".join(item.split())) + "\n" for item in items)

    return SECTION.sub(listed, inspect.getdoc(documented) or "").strip()


def call(name, function):
    """Without the types, which an editor shows."""
    signature = inspect.signature(function)
    parameters = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    return f"{name}{inspect.Signature([each for each in parameters if each.name != 'self'])}"


def function_section(name):
    function, command = getattr(api, name), name.replace("_", "-")
    result = inspect.signature(function).return_annotation
    text = prose(function).replace("docs/loader.md", "[The loader's page](loader.md#options)")
    if command in registry.registered(registry.COMMANDS):
        text = text.replace(f"`synth {command}`", f"[`synth {command}`](reference.md#synth-{command})")
    return f"### synth.{name}\n\n`{call(name, function)} -> {result}`\n\n{text}"


def class_section(kind):
    parts = [f"### {kind.__name__}", prose(kind)]
    for name in MEMBERS[kind].split():
        member = getattr(kind, name)
        written = name if isinstance(member, property | cached_property) else call(name, member)
        parts.append(f"**`{written}`** {prose(member)}".strip())
    return "\n\n".join(parts)


def option(name, field):
    return f"`{name}`" if field.is_required() or field.default_factory else f"`{name}={field.default!r}`"


def transform_table(media):
    lines = ["| transform | does | options and defaults |", "| --- | --- | --- |"]
    kinds = {kind for kind in transforms_of(media).values() if not issubclass(kind, Chain)}
    for kind in sorted(kinds, key=lambda kind: kind.__name__):
        written = [option(key, field) for key, field in kind.model_fields.items()]
        lines.append(f"| `{kind.__name__}` | {prose(kind).splitlines()[0]} | {', '.join(written)} |")
    return "\n".join(lines)


def python_reference():
    sections = [INTRODUCTION, "## Functions", *map(function_section, api.__all__)]
    sections += ["## Classes", *map(class_section, MEMBERS)]
    sections += ["### load_teacher", f"`{call('load_teacher', load_teacher)}`", prose(load_teacher)]
    for title, media in (
        ("Image transforms", "image"),
        ("Audio effects", "audio"),
        ("Text transforms", "text"),
    ):
        sections += [f"## {title}", transform_table(media)]
    return "\n\n".join(sections) + "\n"
