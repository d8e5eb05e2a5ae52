"""Reviewing, in headless Chromium."""

import pyarrow as pa
import pytest
from playwright.sync_api import expect

import synth


@pytest.fixture
def desk(studio, address, workspace, request):
    """Opens a tab on a queue of twelve rows that no other test decides on."""
    name = request.node.name[-30:].replace("[", "-").strip("]")
    rows = pa.table({"text": [f"{name} {i}" for i in range(12)], "label": [*"ab"] * 6, "doubt": range(12)})
    synth.ingest(rows, out=workspace / name)
    return lambda queue="all:": studio.open(f"{address}/?view=review&from={name}&queue={queue}")


def tally(tab, accepted, rejected, relabelled):
    counts = [f"{accepted} accepted", f"{rejected} rejected", f"{relabelled} relabelled"]
    expect(tab.find("#desk .titled .chip")).to_have_text(counts)


def test_decisions_are_saved_and_make_a_dataset_and_then_its_next_version(tab, studio, address, workspace):
    tab.browse("notes").view("Review")
    expect(tab.find("#desk")).to_contain_text("0 of 2 decided")
    tab.page.keyboard.press("r")
    expect(tab.find("#desk")).to_contain_text("1 of 2 decided")
    tab.press("Apply decisions")
    tab.finish("Review into notes-reviewed").choose("Queue", "doubt, highest first")
    expect(tab.find("#desk .focus")).to_contain_text("notes 59")
    expect(tab.enter("Another label", "=new").find("#desk .focus")).to_contain_text("notes 58")
    tab.press("Accept")
    tally(tab, 1, 1, 1)
    tab.page.keyboard.press("u")
    tally(tab, 0, 1, 1)

    studio.open(tab.page.url).press("Apply decisions")
    tab.finish("Review into notes-reviewed")
    reviewed = synth.open(workspace / "notes-reviewed@2")
    assert (len(reviewed), reviewed[-1]["label"], reviewed[-1]["review"]) == (59, "=new", "relabelled")


@pytest.mark.parametrize("delay", [0, 120])
def test_quick_keys_each_decide_the_next_sample(desk, delay):
    tab = desk()
    tab.page.keyboard.type("ra" * 5, delay=delay)
    tally(tab, 5, 5, 0)
    expect(tab.find("#decided figcaption .note")).to_have_text(["accepted", "rejected"] * 4)


def test_two_tabs_never_overwrite_or_undo_each_other(desk):
    first, second = desk(), desk()
    first.page.keyboard.press("2")
    tally(first, 0, 0, 1)
    second.page.keyboard.press("a")
    expect(second.find("#desk [role=alert]")).to_contain_text("relabelled as b in another tab")
    tally(second, 0, 0, 1)

    second.page.keyboard.press("u")
    second.choose("Queue", "doubt, highest first").page.keyboard.press("r")
    tally(second, 0, 1, 1)
    first.page.keyboard.type("auu")
    tally(first.settle(), 0, 1, 0)


def test_deciding_many_at_once_leaves_another_tabs_decision(desk):
    first, second = desk(), desk().view("Browse")
    first.page.keyboard.press("2")
    tally(first, 0, 0, 1)
    for said in ("relabelled as b in another tab", "That replaces 1 earlier"):
        second.field("Select this page").check()
        second.press("Accept")
        expect(second.find("#last-decided")).to_contain_text(said)
