"""Each view, in headless Chromium."""

import re
import shlex
import shutil

from playwright.sync_api import expect
from samples import content, tone, write_audio

import synth
from synth.spotting.detector import KeywordDetector

LOADED = "images => images.length && images.every(image => image.naturalWidth)"


def test_browse_pages_filters_and_explains_rejections_in_each_tab_alone(tab, studio, address):
    other = studio.open(address)
    other.browse("notes")
    tab.browse("photos")
    tab.press("Next page")
    expect(tab.find("#grid .pager").first).to_contain_text("49–60 of 60")
    tab.choose("Label", "cat")
    expect(tab.find("#grid .label")).to_have_text(["cat"] * 20)
    tab.choose("Show", "rejected")
    expect(tab.find("#grid .reason")).to_contain_text("unreadable image")

    other.choose("Score", "doubt")
    other.field("Max").fill("2")
    expect(other.find("#grid figcaption .note")).to_have_text(["2", "1", "0"])
    expect(other.find("#grid .label")).to_have_text(["plain", studio.markup, "plain"])
    expect(tab.find("#grid .tile")).to_have_count(1)

    other.field("Where").fill("doubt < 1")
    other.field("Where").press("Enter")
    expect(other.find("#grid figcaption .note")).to_have_text(["0"])
    other.field("Where").fill("exists (select 1 in (select 1))")
    other.field("Where").press("Enter")
    expect(other.find("#grid")).to_contain_text("takes one condition")


def test_samples_are_drawn_played_traced_and_replayed(tab):
    tab.browse("scenes")
    expect(tab.find("#grid svg rect")).to_have_count(8)
    tab.browse("clips")
    with tab.page.expect_response("**/studio/sound*") as sound:
        tab.press("Play")
    assert sound.value.headers["content-type"] == "audio/wav"

    tab.browse("mixed")
    tab.find("#grid .tile").first.click()
    expect(tab.find("#sample .family h4")).to_have_text(["Parent", "Parent", "This sample"])
    expect(tab.find("#sample .tree b")).to_have_text(["cutmix", "ingest", "ingest"])
    expect(tab.find("#sample .odds")).to_be_visible()
    tab.press("Replay this sample")
    expect(tab.find("#replayed h4")).to_have_text("Replayed: identical")
    tab.page.wait_for_function(f"({LOADED})([...document.querySelectorAll('#sample img')])")


def test_generate_previews_runs_without_its_tab_and_shows_the_same_command(
    tab, studio, address, workspace, cli, monkeypatch
):
    tab.view("Generate")
    expect(tab.find("#preview .change").first).to_be_visible()
    tab.choose("Your data", "photos")
    tab.field("num ops").fill("many")
    expect(tab.find("#preview [role=alert]")).to_contain_text("num ops: Input should be a valid integer")
    tab.field("num ops").fill("1")
    expect(tab.find("#preview .change")).to_have_count(6)
    expect(tab.find("#equivalent pre").first).to_contain_text("--num-ops 1")
    command, recipe = tab.find("#equivalent pre").all_text_contents()
    tab.press("Run in full")
    expect(tab.find(".job")).to_contain_text("photos-randaugment")
    tab.page.close()
    studio.open(address).finish("photos-randaugment")

    made = content(synth.open(workspace / "photos-randaugment"))
    _, folder, _, *arguments, _ = shlex.split(command)
    monkeypatch.chdir(folder)
    assert cli(*arguments, "../by-command")[0] == 0
    (workspace.parent / "recipe.yaml").write_text(recipe)
    by_recipe = synth.run(workspace.parent / "recipe.yaml", out="../by-recipe")
    assert len(made) == 60 and made == content(synth.open("../by-command")) == content(by_recipe)


def test_a_run_is_cancelled_and_a_path_outside_is_refused(tab, workspace):
    tab.view("Generate")
    expect(tab.find("#preview .change").first).to_be_visible()
    tab.choose("Your data", "clips")
    tab.field("noise").fill(str(workspace.parent))
    tab.field("noise").press("Enter")
    expect(tab.find("#preview [role=alert]")).to_contain_text("leads outside the workspace")

    tab.choose("Generator", "noise")
    expect(tab.find("#generate .side")).to_contain_text("mains hum")
    tab.field("count").fill("1000000")
    expect(tab.find("#equivalent")).to_contain_text("--count 1000000")
    tab.press("Run in full")
    expect(tab.find(".job.running")).to_contain_text("of 1,000,000")
    tab.press("Cancel")
    expect(tab.find(".job.cancelled")).to_contain_text("resume")
    tab.press("Close")
    tab.view("Browse")
    expect(tab.find("#shelf [data-name=noise]")).to_contain_text("unfinished")


def test_keyword_goes_from_words_to_a_model_that_hears_the_microphone(tab, workspace, tmp_path):
    def record(microphone):
        microphone.get_by_role("button", name="Record", exact=True).click()
        expect(microphone.locator(".duration").first).to_contain_text(re.compile("[1-9]"))
        microphone.get_by_role("button", name="Stop").first.click()

    tab.view("Keyword").field("Words").fill("yes, no")
    tab.press("Language, voices and noise")
    tab.page.get_by_role("checkbox", name="piper", exact=True).check()
    tab.field("voices").fill("en_US-ljspeech-medium")
    tab.page.get_by_role("checkbox", name="check", exact=True).uncheck()
    tab.press("Listen to a few voices")
    expect(tab.find("#voices .play")).to_have_count(6)

    tab.press("Record or upload")
    expect(tab.field("Word said")).to_have_value("yes")
    record(tab.find(".mic").first)
    expect(tab.find("#recordings b")).to_have_text(["1"])
    tab.choose("Word said", "no")
    tab.find("#keyword input[type=file]").last.set_input_files(write_audio(tmp_path / "a.wav", tone(300)))
    expect(tab.find("#recordings .classes .label")).to_have_text(["no", "yes"])

    tab.field("Clips for each word").fill("16")
    tab.press("Build")
    tab.finish("Build yes-no")
    expect(tab.find("#keyword-result .verdict")).to_contain_text("Accuracy on 2 real test rows")
    assert len(synth.open(workspace / "yes-no")) == 4 * 16 + 2
    record(tab.find(".mic").last)
    expect(tab.find("#heard .label")).to_have_count(2)
    assert {*tab.find("#heard .label").all_inner_texts()} == {"yes", "no"}
    with tab.page.expect_download() as download:
        tab.page.get_by_role("link", name="Download model-int8.onnx").click()
    assert download.value.suggested_filename == "yes-no-model-int8.onnx"
    assert KeywordDetector.open(download.value.path()).keywords == ["no", "yes"]
    expect(tab.find("#keyword-model .verdict")).to_contain_text("In real test clips")
    tab.view("Curate").choose("Step", "stream")
    tab.field("Your model").click()
    expect(tab.page.get_by_role("option")).to_contain_text(["models/yes-no/"])


def test_gap_shows_the_verdict_the_map_and_neighbours(tab, studio):
    tab.view("Gap").choose("Real data", "notes")
    tab.choose("Data to judge", "others")
    tab.press("More options")
    tab.field("embedder").fill("column:vector")
    tab.press("Measure the gap")
    tab.finish("Gap from notes")
    expect(tab.find("#gap-result .verdict")).to_contain_text("a large gap")
    expect(tab.find("#gap-result table").first).to_contain_text("floor: real against real")
    expect(tab.find("#least_realistic .pair")).to_have_count(12)
    legend = tab.find("[data-real] .legendtext")
    expect(legend).to_have_text(["other", "real"])
    tab.press("By label")
    expect(legend.filter(has_text=studio.markup)).to_have_count(1)
    tab.find("[data-real] .point").last.click(force=True)
    expect(tab.find("#sample")).to_contain_text("Nearest real neighbour")


def test_mix_follows_the_slider_sweeps_saves_and_exports(tab, workspace):
    tab.view("Mix").choose("Real rows", "notes")
    tab.choose("Generated rows", "others")
    expect(tab.find("#mix-composition .chip")).to_have_text(["60 real", "60 synthetic"])
    tab.page.get_by_role("slider").fill("25")
    expect(tab.find("#mix-composition .chip")).to_have_text(["60 real", "20 synthetic"])
    tab.press("Save and export")
    tab.finish("Save mix")
    assert len(synth.open(workspace / "mix")) == 80
    assert (workspace / "exports" / "mix-folder" / "README.md").is_file()

    tab.press("Options of the search")
    tab.field("embedder").fill("column:vector")
    tab.field("steps").fill("20")
    tab.press("Find the best share")
    tab.finish("Sweep of others")
    expect(tab.find("#sweep .legendtext")).to_have_text(["real rows alone", "validation"])


def test_review_saves_each_decision_and_makes_a_dataset(tab, studio, address, workspace):
    tab.view("Review").choose("Dataset to review", "notes")
    expect(tab.find("#desk")).to_contain_text("0 of 2 decided")
    tab.page.keyboard.press("r")
    expect(tab.find("#desk")).to_contain_text("1 of 2 decided")
    tab.choose("Queue", "doubt, highest first")
    expect(tab.find("#desk .focus")).to_contain_text("notes 59")
    tab.field("Another label").fill("=new")
    tab.field("Another label").press("Enter")
    expect(tab.find("#desk .focus")).to_contain_text("notes 58")
    tab.press("Accept")
    expect(tab.find("#desk")).to_contain_text("1 accepted")
    tab.page.keyboard.press("u")
    expect(tab.find("#desk")).to_contain_text("0 accepted")

    other = studio.open(address).view("Review")
    other.choose("Dataset to review", "notes")
    expect(other.find("#desk .titled .chip")).to_have_text(["0 accepted", "1 rejected", "1 relabelled"])
    other.press("Apply decisions")
    other.finish("Review into notes-reviewed")
    reviewed = synth.open(workspace / "notes-reviewed")
    assert (len(reviewed), reviewed[-1]["label"], reviewed[-1]["review"]) == (59, "=new", "relabelled")


def test_an_empty_workspace_builds_a_demo_in_one_click(studio, serve, tmp_path):
    with serve(tmp_path / "new") as address:
        tab = studio.open(address)
        tab.press("Build a small demo")
        tab.finish("Demo")
        expect(tab.find("#shelf b")).to_have_text(["demo-augmented", "demo-speech"])
        expect(tab.find("#grid .play")).to_have_count(48)
        tab.page.close()


def test_curate_runs_a_selector_and_shows_each_copy_beside_its_match(tab, workspace):
    shutil.copytree(workspace / "files" / "photos" / "dog", workspace / "twice" / "dog")
    shutil.copy(min((workspace / "twice" / "dog").iterdir()), workspace / "twice" / "dog" / "again.png")
    tab.view("Curate")
    tab.choose("Your data", "twice")
    tab.choose("Step", "filter")
    tab.choose("preset", "captions")
    tab.press("More options")
    tab.find("fieldset", has_text="generalise").last.get_by_label("no", exact=True).check()
    expect(tab.find("#curate-result pre").first).to_contain_text("--preset captions --no-generalise")
    tab.choose("Step", "audit")
    expect(tab.find("#curate-result")).to_contain_text("Fill in: after")
    tab.choose("Step", "dedup")
    tab.choose("method", "exact")
    expect(tab.find("#curate-result pre").first).to_contain_text("synth dedup twice --method exact")
    tab.press("Run")
    tab.finish("twice-dedup")
    expect(tab.find("#curate-result .verdict")).to_contain_text("rows kept, 1 dropped")
    expect(tab.find("#curate-result .pair .tile")).to_have_count(2)
    tab.press("take it to the next step")
    expect(tab.field("Your data")).to_have_value("twice-dedup")
