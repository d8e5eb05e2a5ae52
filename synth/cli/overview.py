"""`synth --help` and `synth generate --help`: the commands by job, and the generators by kind of media."""

from collections.abc import Callable, Iterable, Mapping

from synth import api
from synth.engine import registry

JOBS = {
    "Get started": "ui run recipe doctor completion",
    "Read and write": "ingest split export info",
    "Generate and mix": "generate mix sweep tune",
    "Clean": "dedup regurgitation filter realism balance reweight",
    "Select and label": "select query pseudo-label label-errors review",
    "Measure": "gap validate audit cost similar",
    "Keyword spotting": "kws spotter stream listen mine keywords not-keyword",
    "Provenance and versions": "trace replay verify update log diff forget gc",
}
MEDIA = {
    "Images": "image diffusion scenes",
    "Audio and speech": "audio speech",
    "Text": "text",
    "Distillation": "teacher",
}
"""Folders of `synth.generators`."""
COMPLETION = "completion"


def command_names() -> list[str]:
    return ["generate", COMPLETION, *registry.registered(registry.COMMANDS)]


def command_summary(name: str) -> str:
    """From the command's Python function, where it has one: loading its stage would take a second."""
    if name == COMPLETION:
        return "Print the script that completes commands in bash, zsh or fish."
    function = name.replace("-", "_")
    return _first_line(getattr(api, function).__doc__) if function in api.__all__ else stage_summary(name)


def stage_summary(name: str) -> str:
    try:
        return _first_line(registry.stage_class(name).__doc__)
    except Exception as error:  # a plug-in can fail in any way, and must not take the help with it
        return f"(cannot be loaded: {_first_line(str(error))})"


def overview() -> str:
    jobs = {job: names.split() for job, names in JOBS.items()}
    return "\n\n".join(
        [
            "usage: synth COMMAND [options]",
            "Make training data that can be traced, reproduced and measured.",
            *_sections(command_names(), jobs, command_summary),
            "Try:  synth kws yes no --out data/yes-no\n`synth COMMAND --help` lists a command's options.",
        ]
    )


def generators() -> str:
    points = registry.registered(registry.GENERATORS)
    folders = {name: p.module.removeprefix("synth.generators.").partition(".") for name, p in points.items()}
    media = {
        title: [name for name in points if folders[name][0] in own.split() and _is_ours(name)]
        for title, own in MEDIA.items()
    }
    usage = "usage: synth generate NAME [options]\n       synth generate FILE.py:FUNCTION [options]"
    return "\n\n".join([usage, *_sections(points, media, stage_summary)])


def _sections(
    names: Iterable[str], groups: Mapping[str, list[str]], about: Callable[[str], str]
) -> list[str]:
    """What no group lists comes last."""
    present, listed = [*names], {name for members in groups.values() for name in members}
    others = [name for name in present if name not in listed]
    groups = {
        **groups,
        "More": [*filter(_is_ours, others)],
        "Plug-ins": [n for n in others if not _is_ours(n)],
    }
    lines = {title: [f"  {n:<15} {about(n)}" for n in own if n in present] for title, own in groups.items()}
    return ["\n".join([f"{title}:", *own]) for title, own in lines.items() if own]


def _is_ours(name: str) -> bool:
    return registry.entry_point(name, registry.COMMANDS, registry.GENERATORS).module.startswith("synth.")


def _first_line(text: str | None) -> str:
    return (text or "").strip().partition("\n")[0]
