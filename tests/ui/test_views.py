"""The views that make and measure, in headless Chromium."""

import shlex
import shutil

import tiny_models
from playwright.sync_api import expect
from samples import content

import synth

RIGHT_EDGE = """Math.max(...[...document.querySelectorAll('.panel, .notice, .side, #brand a, #brand button')]
    .map(each => each.getBoundingClientRect().right))"""


def test_generate_previews_runs_without_its_tab_and_shows_the_same_command(
    tab, studio, address, workspace, cli, monkeypatch
):
    tab.browse("photos").view("Generate")
    tab.field("views").fill("many")
    expect(tab.find("#preview [role=alert]")).to_contain_text("views: Input should be a valid integer")
    tab.press("Run in full")
    expect(tab.find("#generate-problem")).to_contain_text("views")
    tab.field("views").fill("1")
    expect(tab.find("#generate-problem")).to_be_hidden()
    expect(tab.reload().field("views")).to_have_value("1")
    expect(tab.find("#preview .change")).to_have_count(6)
    expect(tab.find("#equivalent pre").first).to_contain_text("--views 1")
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


def test_a_second_run_makes_the_next_version_from_sliders_and_pickers(tab, workspace):
    tab.browse("clips").view("Generate").choose("effects", "Gain")
    for views in ("1", "2"):
        tab.enter("views", views).press("Run in full")
        tab.finish("clips-audio")
    expect(tab.find("#generate-result .verdict")).to_contain_text("Saved as clips-audio, version 2")
    assert [effect["name"] for effect in synth.open(workspace / "clips-audio").record.options["effects"]] == [
        "Gain"
    ]
    tab.enter("Save as", "of clips").view("Browse").browse("scenes").view("Generate")
    expect(tab.field("Save as")).to_have_value("")
    tab.choose("Generator", "scenes").choose("classes", "red")
    tab.page.get_by_label("Highest scale").fill("0.3")
    expect(tab.find("#equivalent pre").first).to_contain_text("--classes red --scale 0.15 0.3")


def test_a_generator_that_needs_no_data_runs_without(tab, workspace):
    tiny_models.pixel_model(workspace / "files" / "ddpm")
    tab.browse("photos").view("Generate").field("Your data").fill("")
    tab.field("Your data").blur()
    expect(tab.settle().view("Browse").view("Generate").field("Your data")).not_to_have_value("photos")
    tab.choose("Your data", "photos").choose("Your data", "None: from prompts or noise").choose(
        "Generator", "diffusion"
    )
    tab.enter("model", "files/ddpm").enter("steps", "2").enter("count", "2").reload()
    tab.press("Preview")
    expect(tab.find("#preview .tile")).to_have_count(2)


def test_a_run_is_cancelled_and_resumed_and_a_path_outside_is_refused(tab, workspace):
    tab.browse("clips").view("Generate").enter("noise", str(workspace.parent))
    expect(tab.find("#preview [role=alert]")).to_contain_text("leads outside the workspace")

    tab.choose("Generator", "noise")
    expect(tab.find("#generate .side")).to_contain_text("mains hum")
    tab.field("count").fill("1000000")
    expect(tab.find("#equivalent")).to_contain_text("--count 1000000")
    tab.press("Run in full")
    expect(tab.find(".job.running")).to_contain_text("of 1,000,000")
    tab.press("Cancel")
    tab.press("Resume")
    expect(tab.find(".job.running")).to_contain_text("of 1,000,000")
    tab.press("Cancel")
    tab.press("Close")
    tab.view("Browse").find("#shelf [data-name=noise]", has_text="unfinished").click()
    tab.press("Delete")
    expect(tab.find("#shelf [data-name=noise]")).to_have_count(0)


def test_gap_shows_the_verdict_the_map_and_neighbours(tab, studio):
    expect(tab.browse("notes").view("Gap").field("Real data")).to_have_value("notes")
    tab.choose("Data to compare", "others")
    tab.press("More options")
    tab.field("embedder").fill("column:vector")
    tab.press("Measure the gap")
    tab.finish("Gap from notes")
    expect(tab.reload().find("#gap-result .verdict")).to_contain_text("a large gap")
    expect(tab.find("#gap-result table").first).to_contain_text("floor: real against real")
    expect(tab.find("#least_realistic .pair")).to_have_count(12)
    legend = tab.find("[data-real] .legendtext")
    expect(legend).to_have_text(["other", "real"])
    tab.press("By label")
    expect(legend.filter(has_text=studio.markup)).to_have_count(1)
    tab.find("[data-real] .point").last.click(force=True)
    expect(tab.find("#sample")).to_contain_text("Nearest real neighbour")


def test_mix_follows_the_slider_saves_and_sweeps(tab, workspace):
    tab.browse("notes").view("Mix").choose("Generated rows", "others")
    expect(tab.find("#mix-composition .chip")).to_have_text(["60 real", "60 synthetic"])
    tab.page.get_by_role("slider", name="Generated rows").fill("25")
    expect(tab.find("#mix-composition .chip")).to_have_text(["60 real", "20 synthetic"])
    tab.press("Save")
    tab.finish("Save notes-mix")
    assert len(synth.open(workspace / "notes-mix")) == 80

    tab.press("Options of the search")
    tab.field("embedder").fill("column:vector")
    tab.field("steps").fill("20")
    tab.press("Find the best share")
    tab.finish("Sweep of others")
    expect(tab.find("#sweep .legendtext")).to_have_text(["real rows alone", "validation"])


def test_curate_runs_a_selector_and_shows_each_copy_beside_its_match(tab, workspace):
    shutil.copytree(workspace / "files" / "photos" / "dog", workspace / "twice" / "dog")
    shutil.copy(min((workspace / "twice" / "dog").iterdir()), workspace / "twice" / "dog" / "again.png")
    tab.view("Curate").choose("Your data", "twice")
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
    expect(tab.follow("See all").find("#grid .pair .tile")).to_have_count(2)
    tab.page.go_back()
    tab.find("#curate-result").get_by_role("link", name="Review").click()
    expect(tab.field("Dataset to review")).to_have_value("twice-dedup")
    [reason] = synth.open(workspace / "twice-dedup").rejected["rejected"].to_pylist()
    tab.settle().choose("Queue", f"Rejected: {reason} (1)")
    expect(tab.find("#desk .family .tile")).to_have_count(2)
    tab.page.go_back()
    expect(tab.follow("take it to the next step").field("Your data")).to_have_value("twice-dedup")


def test_tune_ends_with_its_report(studio, address):
    tab = studio.open(f"{address}/?view=tune&dataset=notes")
    tab.enter("model", "probe").press("More options")
    tab.enter("embedder", "column:vector").enter("trials", "2").enter("steps", "10").press("Run")
    expect(tab.finish("notes-tune").find("#tune-result")).to_contain_text("baseline")


def test_a_ready_recipe_runs_with_a_changed_option(studio, address, workspace):
    files = shutil.copytree(workspace / "files" / "clips", workspace / "files" / "repeated")
    shutil.copy(first := min(files.glob("*/*.wav")), first.with_stem(f"{first.stem}0"))
    clips = synth.ingest(files, out=workspace / "repeated")
    tab = studio.open(f"{address}/?view=recipes&dataset=repeated")
    tab.follow("dedup").enter("split: test", "0.5")
    expect(tab.find("#recipe pre")).to_contain_text("--set split.test=0.5")
    verdict = tab.finish("repeated-dedup").reload().find("#recipe .verdict")
    expect(verdict).to_contain_text(f"{len(clips) - 1} rows kept, 1 dropped")
    assert synth.open(workspace / "repeated-dedup").record.options["test"] == 0.5


def test_a_chat_model_writes_rows(studio, address, workspace):
    tiny_models.chat(workspace / "files" / "chat")
    tab = studio.open(f"{address}/?view=generate&dataset=notes")
    tab.choose("Generator", "llm").choose("task", "answer")
    tab.enter("model", "files/chat").enter("count", "1").field("prompt").fill("Say yes, and nothing else.")
    tab.settle().press("Run in full")
    expect(tab.finish("notes-llm").find("#generate-result .verdict")).to_contain_text("1 rows kept")
    assert synth.open(workspace / "notes-llm")[0]["messages"][0]["content"] == "Say yes, and nothing else."


def test_a_narrow_page_reaches_every_view_and_slow_answers_show_life(tab):
    tab.page.set_viewport_size({"width": 390, "height": 800})
    for name in tab.find("#brand nav a").all_inner_texts():
        assert tab.view(name).page.evaluate(RIGHT_EDGE) <= 390
    tab.page.route("**/run/predict*", lambda route: None)
    tab.find("#brand nav a").first.click()
    expect(tab.find("html")).to_have_class("busy")
