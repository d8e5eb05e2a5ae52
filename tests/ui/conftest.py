"""One workspace, one studio process and one browser for all the tests of the page."""

import json
import re
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from pictures import write_photos, write_scenes
from playwright.sync_api import expect, sync_playwright
from samples import write_recordings

import synth

APP = Path(__file__).parents[2] / "app.py"
PATIENCE_MS = 60_000
JOB_PATIENCE_MS = 240_000
MARKUP = "<img src=x onerror=window.hacked=1>${window.hacked=1}{{7*7}}"
COUNTING = """{
    const send = window.fetch;
    Object.assign(window, {asking: 0, answered: 0});
    window.fetch = async (address, options) => {
        const step = address === "studio/jobs" ? 0 : 1;
        window.asking += step;
        try { return await send(address, options); }
        finally { window.asking -= step; if (step) window.answered = performance.now(); }
    };
}"""
SETTLED = """async () => {
    window.answered = performance.now();
    while (asking || performance.now() < answered + 200) await new Promise(done => setTimeout(done, 20));
}"""


def write_notes(path, count, shift):
    """Texts of two classes with ready vectors and a score. The first two are one text with two labels."""
    random = np.random.default_rng(count)
    rows = [
        {
            "text": f"{path.stem} {max(i, 1)} {MARKUP}",
            "label": MARKUP if i % 2 else "plain",
            "doubt": i,
            "vector": (random.normal(shift, 1, 4) + 3 * (i % 2)).tolist(),
        }
        for i in range(count)
    ]
    path.write_text("\n".join(map(json.dumps, rows)))
    return path


@pytest.fixture(scope="package")
def workspace(tmp_path_factory):
    root = tmp_path_factory.mktemp("studio") / "work space"
    files = root / "files"
    write_photos(files / "photos", each=20)
    (files / "photos" / "cat" / "broken.png").write_bytes(b"not a picture")
    synth.ingest(write_scenes(files / "scenes"), out=root / "scenes")
    synth.ingest(write_recordings(files / "clips"), out=root / "clips")
    synth.ingest(write_notes(files / "notes.jsonl", 60, 0), out=root / "notes")
    synth.ingest(write_notes(files / "others.jsonl", 80, 5), out=root / "others")
    photos = synth.ingest(files / "photos", out=root / "photos")
    synth.generate("cutmix", photos, out=root / "mixed", count=12)
    return root


@contextmanager
def serving(root, log):
    with log.open("w") as file:
        command = [sys.executable, APP, root, "--port", "0"]
        process = subprocess.Popen(command, stdout=file, stderr=file)
    try:
        while not (found := re.search(r"http://\S+", log.read_text())):
            assert process.poll() is None, log.read_text()
            time.sleep(0.1)
        yield found[0]
    finally:
        process.send_signal(signal.SIGINT)
        process.wait()
    assert "Traceback" not in log.read_text()


@pytest.fixture(scope="module")
def new_studio(tmp_path_factory):
    """The folder and the address of a second studio, whose workspace starts empty."""
    root = tmp_path_factory.mktemp("first-use") / "new"
    with serving(root, root.parent / "studio.log") as found:
        yield root, found


@pytest.fixture(scope="package")
def address(workspace):
    with serving(workspace, workspace.parent / "studio.log") as found:
        yield found


@pytest.fixture(scope="package")
def context():
    """The tests share its cache of Gradio's scripts. The studio keeps nothing else in a browser."""
    if not (chromium := shutil.which("chromium-headless-shell") or shutil.which("chromium")):
        pytest.skip("The studio's browser tests need `chromium` on the PATH.")
    expect.set_options(timeout=PATIENCE_MS)
    microphone = ["--use-fake-device-for-media-stream", "--use-fake-ui-for-media-stream"]
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium, args=microphone)
        shared = browser.new_context(viewport={"width": 1440, "height": 1000}, reduced_motion="reduce")
        shared.set_default_timeout(PATIENCE_MS)
        shared.add_init_script(COUNTING)
        yield shared


class Tab:
    """A browser tab, driven by what a user sees."""

    def __init__(self, page):
        self.page, self.find = page, page.locator

    def view(self, name):
        self.find("#brand").get_by_role("link", name=name).click()
        expect(self.find(f"#{name.lower()}")).to_be_visible()
        return self.settle()

    def settle(self):
        """Until the studio has answered all that the page asked, but for its polling."""
        self.page.evaluate(SETTLED)
        return self

    def follow(self, name):
        self.page.get_by_role("link", name=name).locator("visible=true").first.click()
        return self.settle()

    def reload(self):
        self.page.reload()
        expect(self.find("#brand [aria-current]")).to_be_visible()
        return self.settle()

    def enter(self, label, text):
        self.field(label).fill(text)
        self.field(label).press("Enter")
        return self.settle()

    def field(self, label):
        return self.find("#views").get_by_label(re.compile(rf"^\s*{label}\b")).locator("visible=true").first

    def choose(self, label, value):
        """The choices arrive from the server, perhaps after the list was opened."""
        if self.field(label).evaluate("field => field.tagName") == "SELECT":
            self.field(label).select_option(label=value)
            return self.settle()
        dropdown = self.field(label).locator("xpath=ancestor::div[contains(@class, 'block')][1]")
        option = dropdown.get_by_role("option", name=value, exact=True)
        for _ in range(PATIENCE_MS // 200):
            self.field(label).click()
            self.page.wait_for_timeout(200)
            if option.is_visible():
                break
            self.field(label).blur()
        option.click()
        self.field(label).blur()
        return self.settle()

    def press(self, name):
        self.page.get_by_role("button", name=name).locator("visible=true").first.click()

    def upload(self, button, files):
        with self.page.expect_file_chooser() as chooser:
            self.press(button)
        chooser.value.set_files(files)

    def browse(self, name):
        self.find(f"#shelf [data-name='{name}']").click()
        expect(self.find("#about h2")).to_have_text(name)
        return self

    def finish(self, title):
        job = self.find(".job:not(.running)", has_text=title)
        expect(job).to_be_visible(timeout=JOB_PATIENCE_MS)
        assert "Done." in job.inner_text()
        job.get_by_role("button", name="Close").click()
        expect(job).to_be_hidden()
        return self.settle()


@pytest.fixture
def studio(context):
    """`open(address)` gives a tab. No page may fail, run a user's text, or ask another host for anything."""
    seen = []

    def open_tab(address):
        page = context.new_page()
        own = (address.partition("?")[0], "data:", "blob:")
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", seen.append)
        page.on("request", lambda request: request.url.startswith(own) or seen.append(request.url))
        page.goto(address)
        expect(page.locator("#brand [aria-current]")).to_be_visible()
        return Tab(page).settle()

    yield SimpleNamespace(open=open_tab, markup=MARKUP)
    hacked = [page.evaluate("window.hacked") for page in context.pages]
    for page in context.pages:
        page.close()
    assert not any(hacked) and seen == []


@pytest.fixture
def tab(studio, address):
    return studio.open(address)
