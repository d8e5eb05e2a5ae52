"""The grouped help, shell completion, and how each face names an option."""

import os
import re
import subprocess
import sys
from importlib.metadata import EntryPoint

import pytest
from pictures import write

import synth
from synth.engine import registry
from synth.option_names import as_field, as_keyword, as_recipe_key, respelled


def test_the_help_groups_every_command_and_those_of_plugins(cli, monkeypatch):
    ours = [*registry.registered(registry.COMMANDS)]
    for name, target in (("shrink", "textwrap:shorten"), ("broken", "no_such_module:Stage")):
        point = EntryPoint(name, target, registry.COMMANDS)
        monkeypatch.setitem(registry.registered(registry.COMMANDS), name, point)
    grouped, plugins = cli("--help")[1].split("Plug-ins:")
    assert sorted(re.findall(r"^  (\S+)", grouped, re.MULTILINE)) == sorted([*ours, "generate", "completion"])
    assert re.search(r"Select and label:\n  select +Coreset", grouped)
    assert re.search(r"shrink +Collapse and truncate", plugins) and "cannot be loaded" in plugins


@pytest.mark.parametrize(
    ("line", "offered"),
    [("synth re", "regurgitation"), ("synth generate edits --views 2 --operations ", "swap")],
)
def test_a_shell_is_offered_commands_and_choices(tmp_path, line, offered):
    asked = {"_ARGCOMPLETE": "1", "COMP_LINE": line, "COMP_POINT": str(len(line))}
    asked["_ARGCOMPLETE_STDOUT_FILENAME"] = str(tmp_path / "answer")
    subprocess.run([sys.executable, "-m", "synth"], env=os.environ | asked, check=True)
    assert offered in (tmp_path / "answer").read_text().split()


def test_the_completion_script(cli):
    assert "complete " in cli("completion", "bash")[1]
    assert "Did you mean 'zsh'" in cli("completion", "zhs")[2]


def test_each_face_names_an_option_its_own_way(cli, tmp_path):
    options = ("--count", "2", "--per-class", "2", "--out", tmp_path / "out")
    assert "Give --count or --per-class" in cli("generate", "noise", *options)[2]
    with pytest.raises(synth.SynthError, match="Give `count` or `per_class`"):
        synth.generate("noise", count=2, per_class=2)
    with pytest.raises(synth.SynthError, match="The option `source` is required"):
        synth.generate("flip")
    assert cli("mix", "--real", tmp_path / "missing", *options[-2:])[2].startswith("synth: --real: ")
    recipe = write(tmp_path / "recipe.yaml", "stages: [{stage: flip}]")
    assert "The option `from` is required" in cli("run", recipe, "--out", tmp_path / "out")[2]
    assert "with --out" in cli("run", write(recipe, "stages: [{stage: noise, count: 1}]"))[2]


@pytest.mark.parametrize(
    ("spell", "expected"),
    [
        (as_keyword, 'top_k: Try `method="el2n"`, `within=False` or `source`'),
        (as_recipe_key, "top_k: Try `method: el2n`, `within: false` or `from`"),
        (as_field, "top k: Try “method” set to el2n, “within” set to no or “your data”"),
    ],
)
def test_commands_and_the_users_own_text_keep_their_flags(spell, expected):
    kept = ", as `synth mix --real DS` does for 'a --label' in my--file."
    assert (
        respelled(f"--top-k: Try --method el2n, --no-within or --from{kept}", spell, ["el2n"])
        == expected + kept
    )
