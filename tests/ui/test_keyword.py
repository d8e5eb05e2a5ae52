"""From typed words and real clips to a model that listens, in headless Chromium."""

import re

from playwright.sync_api import expect
from samples import tone, write_audio

import synth
from synth.spotting.detector import KeywordDetector


def record(microphone):
    microphone.get_by_role("button", name="Record", exact=True).click()
    expect(microphone.locator(".duration").first).to_contain_text(re.compile("[1-9]"))
    microphone.get_by_role("button", name="Stop").first.click()


def test_keyword_goes_from_words_to_a_model_that_is_tried_and_tested(tab, workspace, tmp_path):
    tab.view("Keyword").field("Words").fill("yes, no")
    tab.press("Language, voices and noise")
    tab.page.get_by_role("checkbox", name="piper", exact=True).check()
    tab.enter("voices", "en_US-ljspeech-medium").field("voices").blur()
    tab.page.get_by_role("checkbox", name="check", exact=True).uncheck()
    tab.press("Listen to a few voices")
    expect(tab.find("#voices .play")).to_have_count(6)

    tab.press("Record or upload")
    record(tab.find(".mic").first)
    expect(tab.find("#recordings b")).to_have_text(["1"])
    tab.choose("Word said", "no").upload("Upload clips", clip := write_audio(tmp_path / "a.wav", tone(300)))
    expect(tab.find("#recordings .classes .label")).to_have_text(["no", "yes"])

    tab.enter("Clips per word", "16").reload().press("Build")
    tab.finish("Build yes-no")
    expect(tab.find("#keyword-result .verdict")).to_contain_text("Accuracy on 2 real test rows")
    assert len(synth.open(workspace / "yes-no")) == 4 * 16 + 2
    expect(tab.find("#keyword-model .verdict")).to_contain_text("In real test clips")
    with tab.page.expect_download() as download:
        tab.follow("Download model-int8.onnx")
    assert download.value.suggested_filename == "yes-no-model-int8.onnx"
    assert KeywordDetector.open(download.value.path()).keywords == ["no", "yes"]

    tab.press("Listen live")
    expect(tab.find("#live output").first).to_contain_text(re.compile(r"Listening: (yes|no) \d+%"))
    tab.press("Stop listening")
    write_audio(workspace / "talk" / "radio.wav", tone(150))
    tab.enter("Clips of the words", "recordings").enter("Audio without the words", "talk")
    tab.page.get_by_role("button", name="Test", exact=True).click()
    expect(tab.finish("Test yes-no").find("#stream-result .verdict")).to_contain_text("false alarms an hour")

    for hear in (lambda: record(tab.find(".mic").last), lambda: tab.upload("Try a clip", clip)):
        hear()
        expect(tab.find("#heard .label")).to_have_count(2)
        tab.choose("Keyword data set", "clips").choose("Keyword data set", "yes-no")
        expect(tab.find("#heard .label")).to_have_count(0)
    tab.view("Browse").browse("clips").follow("Export").choose("Layout", "openwakeword").choose(
        "Keyword", "yes"
    )
    tab.press("Write the export")
    tab.finish("Export clips")
