"""The studio's parts that need no browser."""

import shlex
from pathlib import Path

import numpy as np
import pytest

import synth
from synth.cli.flags import parse
from synth.curate.review import Decision
from synth.data import image
from synth.data.rows import Rows
from synth.engine import registry
from synth.report import pictures
from synth.ui import decisions, queues
from synth.ui.address import Address
from synth.ui.controls import Choices, field_for, read
from synth.ui.forms import command, main_options, options_of
from synth.ui.graph import graph_of
from synth.ui.jobs import Task
from synth.ui.preview import preview
from synth.ui.rows import RowQuery
from synth.ui.shelf import summaries
from synth.ui.views import browse, review
from synth.ui.workspace import Workspace


def test_every_generator_has_a_form_that_starts_at_its_defaults():
    for name in registry.registered(registry.GENERATORS):
        options = options_of(registry.stage_class(name))
        assert {"seed", "count"} <= {option.key for option in options}
        assert [o.key for o in options if read(o, field_for(o, {}, Choices()).value) is not None] == []


def test_every_form_leads_with_a_few_options_that_its_stage_has():
    for name in [*registry.registered(registry.GENERATORS), *registry.registered(registry.COMMANDS)]:
        kind = registry.stage_class(name)
        assert {*main_options(kind)} <= {option.key for option in options_of(kind)}
        assert len(main_options(kind)) <= 9


@pytest.mark.parametrize(
    ("stage", "typed"),
    [
        ("tts", {"words": ["yes, it's $(me)"], "unknown": True, "engines": ["piper"], "tempo": "0.9 1"}),
        ("audio", {"from": "-my clips", "effects": ["{name: Gain, p: 1}", "Reverb"]}),
        ("diffusion", {"model": "a/b", "prompt": "a dog, at night\nthe sea"}),
        ("scenes", {"from": "a", "flip": False}),
    ],
)
def test_the_command_shown_holds_what_was_typed(stage, typed):
    kind = registry.stage_class(stage)
    options = {o.key: read(o, typed[o.key]) for o in options_of(kind) if o.key in typed}
    parsed = parse("synth", kind, shlex.split(command(Task(stage, options, "out"), Path()))[5:])
    expected = {key.replace("from", "source"): value for key, value in options.items()}
    assert parsed == expected | {"out": "out", "json": False}


def test_a_sentence_is_one_prompt():
    [prompt] = (option for option in options_of(registry.stage_class("diffusion")) if option.key == "prompt")
    assert read(prompt, "a dog's ball, at night\n\n the sea ") == ["a dog's ball, at night", "the sea"]


@pytest.mark.parametrize("amount", [{"views": 2}, {"count": 4}, {"per_class": 1}, {"count": 4, "views": 2}])
def test_a_preview_shows_samples_of_the_full_run_and_stores_nothing(workspace, tmp_path, amount):
    before = sorted(workspace.iterdir())
    changes = preview(Workspace(workspace), "cutmix", {"from": "photos"} | amount, 3)
    assert (len(changes), sorted(workspace.iterdir())) == (3, before)
    full = synth.generate("cutmix", workspace / "photos", out=tmp_path / "full", **amount)
    for change in changes:
        sample = full[change.child.row["id"]]
        assert [parent.row["id"] for parent in change.parents] == sample["parents"]
        assert list(change.targets[0].values()) == sample["soft_weights"]


def test_masks_tint_their_objects_alone(workspace):
    sample = synth.open(workspace / "scenes")[0]
    changed = (image.decode(pictures.picture(sample, 320)[1]) != sample.decode()).any(2)
    assert np.array_equal(changed, sample.decode().any(2))


def test_queues_come_from_columns_and_decisions_survive_a_restart(workspace):
    others = Workspace(workspace).open("others")
    assert [*queues.queues(others)] == ["conflicts:", "copies:", "all:", "highest:doubt", "lowest:doubt"]
    assert queues.queue(others, "conflicts:").tolist() == [0, 1]
    assert queues.queue(others, "highest:doubt")[:2].tolist() == [79, 78]
    decision = Decision(others[0]["id"], "relabel", 'a "b"\nc')
    decisions.decide(Workspace(workspace), others, [decision])
    restarted = Workspace(workspace)
    [found] = decisions.decided(restarted, restarted.open("others")).values()
    assert (found.id, found.label, found.sha256) == (decision.id, decision.label, others[0]["sha256"])


def test_browsing_and_reviewing_load_no_table_whole(workspace, monkeypatch):
    studio = Workspace(workspace)
    mixed, others = studio.open("mixed"), studio.open("others")
    monkeypatch.setattr(Rows, "load", None)
    assert "1 rejected" in browse._about(Address.parse("dataset=mixed"), mixed)
    assert summaries(studio)["mixed"].origins.total() == 12
    assert RowQuery({"label": ["plain"]}, "doubt", high=4).positions(others.rows).tolist() == [4, 2, 0]
    assert all("0 of" in review._desk(others, key, {}, []) for key in queues.queues(others))


def test_the_function_still_works_once_the_package_of_its_name_is_imported(workspace):
    with pytest.raises(synth.SynthError, match="Give the folder that holds it"):
        synth.ui(workspace / "photos")


def test_no_two_stages_of_a_graph_overlap_and_each_stands_below_its_inputs(workspace):
    flipped = synth.generate("flip", workspace / "photos", count=2)
    graph = graph_of(synth.mix(real=workspace / "photos", synthetic=[flipped, workspace / "mixed"]))
    nodes = graph.nodes.values()
    assert len({(node.x, node.y) for node in nodes}) == len(nodes) == 4 and len(graph.edges()) == 5
    assert all(graph.nodes[key].y < node.y for node in nodes for key in node.dataset.record.inputs)


@pytest.mark.parametrize(
    ("usual", "name"),
    [("My Photos (2024)", "My Photos (2024)"), ("a:b?", "a-b"), ("files", "files-2"), ("models", "models-2"),
     ("mixed", "mixed-2"), ("photos", "photos"), ("..", "data")],
)  # fmt: skip
def test_a_name_that_was_not_typed_always_does(workspace, usual, name):
    assert Workspace(workspace).out("", usual, "ingest") == name
