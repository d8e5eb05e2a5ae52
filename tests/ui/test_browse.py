"""Browsing, getting data in and out, and looking after datasets, in headless Chromium."""

import shutil
import zipfile

import pyarrow as pa
from pictures import write, write_photos
from playwright.sync_api import expect

import synth

LOADED = "images => images.length && images.every(image => image.naturalWidth)"


def test_each_tab_has_its_own_filters_and_page_in_its_address(tab, studio, address):
    other = studio.open(address).browse("notes")
    tab.browse("photos").follow("Next page")
    expect(tab.reload().find("#grid .pager").first).to_contain_text("49–60 of 60")
    expect(tab.choose("Label", "cat").find("#grid .label")).to_have_text(["cat"] * 20)
    expect(studio.open(tab.page.url).find("#grid .label")).to_have_text(["cat"] * 20)
    expect(tab.choose("Show", "rejected").find("#grid .reason")).to_contain_text("unreadable image")
    tab.page.go_back()
    expect(tab.field("Show")).to_have_value("")
    expect(tab.view("Gap").view("Browse").find("#grid .tile")).to_have_count(20)

    other.choose("Score", "doubt").enter("Max", "2")
    expect(other.find("#grid figcaption .note")).to_have_text(["2", "1", "0"])
    expect(other.find("#grid .label")).to_have_text(["plain", studio.markup, "plain"])
    expect(other.enter("Where", "doubt < 1").find("#grid figcaption .note")).to_have_text(["0"])
    other.enter("Where", "exists (select 1 in (select 1))")
    expect(other.find("#panel")).to_contain_text("takes one condition")
    expect(other.enter("Where", "").choose("Label", studio.markup).find("#grid .tile")).to_have_count(1)


def test_samples_are_drawn_played_traced_and_replayed(tab, workspace):
    expect(tab.browse("scenes").find("#grid svg rect")).to_have_count(8)
    having = synth.open(workspace / "scenes").where("list_contains(box_labels, 'red')")
    expect(tab.choose("Box class", "red").find("#grid .tile")).to_have_count(len(having))
    tab.browse("clips")
    with tab.page.expect_response("**/studio/sound*") as sound:
        tab.press("Play")
    assert sound.value.headers["content-type"] == "audio/wav"

    tab.browse("mixed").find("#grid .tile").first.click()
    expect(tab.find("#sample .family h4")).to_have_text(["Parent", "Parent", "This sample"])
    expect(tab.find("#sample .tree b")).to_have_text(["cutmix", "ingest", "ingest"])
    expect(tab.find("#sample .odds")).to_be_visible()
    tab.press("Replay this sample")
    expect(tab.find("#replayed h4")).to_have_text("Replayed: identical")
    tab.page.wait_for_function(f"({LOADED})([...document.querySelectorAll('#sample img')])")


def test_the_lineage_opens_its_stages_and_plays_its_noises(studio, address, workspace):
    noise = synth.generate("noise", count=2)
    effects = [{"name": "BackgroundNoise", "p": 1}]
    synth.generate("audio", workspace / "clips", noise=noise, effects=effects, out=workspace / "noisy")
    tab = studio.open(address)
    tab.browse("noisy").find("#grid .tile").first.click()
    with tab.page.expect_response("**/studio/sound*") as sound:
        tab.press("Play noise")
    assert sound.value.ok
    tab.find("#sample").get_by_label("Close").click()
    expect(tab.browse("mixed").follow("Lineage").find(".node")).to_contain_text(
        ["12 kept", "60 kept · 1 dropped"]
    )
    expect(tab.follow("ingest: photos").find("#grid .pager").first).to_contain_text("of 60")
    tab.page.wait_for_function(f"({LOADED})([...document.querySelectorAll('#grid img')].slice(0, 3))")


def test_similar_samples_are_found_and_many_are_relabelled_at_once(studio, address, workspace):
    texts = ["my card is lost", "what a sunny day", "I have lost my card", "the bus is late"]
    synth.ingest(pa.table({"text": texts, "label": [*"abab"]}), out=workspace / "texts")
    tab = studio.open(address)
    tab.browse("texts").find("#grid .tile").first.click()
    tab.follow("Find similar samples").finish("Find samples like")
    expect(tab.find("#grid .frame").nth(1)).to_have_text("I have lost my card")

    for number in (0, 1):
        tab.find(".tick").nth(number).check()
    expect(tab.enter("New label", "card").find(".decision")).to_have_text(["relabelled as card"] * 2)
    tab.field("Select this page").check()
    tab.press("Reject")
    expect(tab.find(".decision")).to_have_text(["rejected"] * 4)
    tab.press("Undo")
    expect(tab.find(".decision")).to_have_text(["relabelled as card"] * 2)
    tab.press("Make a dataset with them applied")
    tab.finish("texts-reviewed")
    assert synth.open(workspace / "texts-reviewed").table["label"].to_pylist() == ["card", "b", "card", "b"]


def test_a_folder_is_uploaded_twice_compared_exported_renamed_and_deleted(tab, workspace, tmp_path):
    name = "My Photos (2024)"
    folder = write_photos(tmp_path / name, each=2)
    for _ in range(2):
        tab.find("#add [webkitdirectory]").set_input_files(folder)
        tab.finish(f"Add {name}")
        min(folder.glob("cat/*")).unlink()
    tab.browse(name).follow("Versions").follow("What changed")
    expect(tab.find("#difference")).to_contain_text("1 row removed")

    tab.follow("Export").choose("Layout", "csv").press("Write the export")
    with tab.page.expect_download() as download:
        tab.finish("Export").follow("Download as zip")
    with zipfile.ZipFile(download.value.path()) as archive:
        assert archive.testzip() is None and len(archive.read(f"{name}-csv/train.csv").splitlines()) == 6

    tab.follow("Manage").press("Free old versions")
    expect(tab.finish("Free old").follow("Versions").find("#versions a")).to_have_text([f"{name}@2"])
    expect(tab.follow("Manage").enter("New name", "photos").find("#browse-problem")).to_contain_text(
        "already"
    )
    expect(tab.enter("New name", "pets").find("#about h2")).to_have_text("pets")
    expect(tab.find("#browse-problem")).to_be_hidden()

    for files in (
        write_photos(tmp_path / "other" / name, each=1),
        write(tmp_path / "bad" / name / "a.docx", b"x").parent,
    ):
        tab.find("#add [webkitdirectory]").set_input_files(files)
        expect(tab.find(".job.done" if "other" in files.parts else ".job.failed")).to_be_visible()
    tab.press("Close")
    assert [len(synth.update(workspace / each)) for each in ("pets", name)] == [5, 3]
    tab.press("Delete")
    expect(tab.find("#shelf [data-name=pets]")).to_have_count(0)
    assert [path.name for path in (workspace / ".uploads").iterdir()] == [f"{name}-2"]
    assert len(synth.open(workspace / "photos")) == 60


def test_a_failed_add_leaves_its_name_free_and_a_zip_and_a_table_are_read(tab, workspace, tmp_path):
    (table := tmp_path / "moods.csv").write_text("review,mood\nfine,up\npoor,down\n")
    tab.find("#add [multiple]").set_input_files(table)
    expect(tab.find(".job.failed")).to_contain_text("as “text column”")
    assert not (workspace / "moods").exists() and not (workspace / ".uploads" / "moods").exists()
    tab.find("#add summary").click()
    tab.enter("Text column", "review")
    expect(tab.find(".job.failed")).to_have_count(0)
    tab.finish("Add moods").reload()
    archive = shutil.make_archive(tmp_path / "few", "zip", write_photos(tmp_path / "few", each=1))
    tab.find("#add [multiple]").set_input_files(archive)
    tab.finish("Add few")
    assert [len(synth.open(workspace / name)) for name in ("moods", "few")] == [2, 3]


def test_a_dataset_is_updated_and_rows_are_forgotten(studio, address, workspace):
    files = write_photos(workspace / "files" / "growing", each=2)
    growing = synth.ingest(files, out=workspace / "growing")
    min(files.glob("dog/*")).unlink()
    tab = studio.open(address)
    tab.browse("growing").follow("Versions").press("Update from its sources")
    expect(tab.finish("Update growing").find("#versions tr")).to_have_count(3)
    tab.follow("Manage").enter("Rows to erase", "label = 'cat'")
    tab.page.evaluate("history.replaceState(null, '', location.search.replace('cat', 'owl'))")
    tab.press("Erase 2 rows")
    tab.finish("Erase from growing")
    assert [len(synth.open(f"{growing.path}@{number}")) for number in (1, 2)] == [4, 3]
    assert {*synth.open(growing.path).table["label"].to_pylist()} == {"dog", "owl"}
