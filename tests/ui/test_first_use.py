"""A new workspace, in headless Chromium. Only the demo makes datasets in it."""

from playwright.sync_api import expect
from samples import tone, write_audio

import synth


def test_an_empty_workspace_builds_a_demo_in_one_click(studio, new_studio):
    _, address = new_studio
    tab = studio.open(address)
    tab.press("Build a small demo")
    tab.press("Cancel")
    expect(tab.find(".job")).to_contain_text("Cancelled")
    tab.press("Build a small demo")
    expect(tab.find(".job")).not_to_contain_text("Cancelled")
    tab.finish("Demo")
    expect(tab.find("#shelf b")).to_have_text(["demo-augmented", "demo-speech"])
    expect(tab.find("#grid .play")).to_have_count(48)


def test_clips_get_speakers_from_their_names_and_are_corrected_and_restored(studio, new_studio, tmp_path):
    root, address = new_studio
    names = [f"{speaker}_nohash_{take}.wav" for speaker in ("ann", "bob") for take in range(7)]
    clips = [write_audio(tmp_path / name, tone(200 + 10 * i)) for i, name in enumerate(names)]
    tab = studio.open(f"{address}/?view=keyword&words=yes&use=split")
    tab.press("Record or upload")
    expect(tab.field("Word said")).to_have_value("yes")
    tab.upload("Upload clips", clips[:7])
    expect(tab.find("#recordings")).to_contain_text("7 clips of 1 speaker")
    tab.press("Build")
    expect(tab.find("#keyword-problem")).to_contain_text("by one speaker")
    tab.upload("Upload clips", clips[6:])
    expect(tab.find("#recordings")).to_contain_text("1 of these were here already")
    expect(tab.find("#recordings")).to_contain_text("14 clips of 2 speakers")

    tab.press("Older clips")
    expect(tab.find("#recordings .tick")).to_have_count(2)
    tab.field("Select these").check()
    tab.field("New word").fill("no")
    tab.enter("New speaker", "cy")
    expect(tab.find("#recordings .classes b")).to_have_text(["2", "12"])
    tab.field("Select these").check()
    tab.press("Remove")
    expect(tab.find("#recordings")).to_contain_text("12 clips")
    assert len(synth.open(root / "recordings")) == 12
    assert "speaker=dee" in tab.enter("Speaker", "dee").page.url
    tab.reload().press("Undo")
    expect(tab.find("#recordings")).to_contain_text("14 clips of 3 speakers")
    assert len(synth.open(root / "recordings").where("label = 'no' and group = 'cy'")) == 2
