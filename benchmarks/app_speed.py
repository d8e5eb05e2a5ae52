"""How long the studio takes to open, turn a page, filter and preview, as seen in headless Chromium.

python benchmarks/app_speed.py WORKSPACE --many SMALL_IMAGES --photos PHOTOS --clips CLIPS

The first run fills the workspace: a million flipped images (--rows), the photos and the clips.
"""

import argparse
import re
import shutil
import signal
import statistics
import subprocess
import sys
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

import synth

REPEATS, WARM_UP_MS = 7, 8000
SOURCES = "pane => [...document.querySelectorAll(`${pane} img`)].map(image => image.src).join()"
SHOWN = f"""([pane, before]) => {{
    const images = [...document.querySelectorAll(`${{pane}} img`)];
    const inView = images.filter(image => image.getBoundingClientRect().top < innerHeight);
    return inView.length && ({SOURCES})(pane) != before && inView.every(image => image.complete);
}}"""


def fill(workspace, sources):
    for name in ("photos", "clips"):
        if not (workspace / name).exists():
            synth.ingest(getattr(sources, name), out=workspace / name)
    if not (workspace / "many").exists():
        synth.generate("flip", sources.many, out=workspace / "many", count=sources.rows)


def timed(page, pane, act):
    """From the action until the pane has other pictures, and every one in view has loaded."""
    before = page.evaluate(SOURCES, pane)
    start = time.perf_counter()
    act()
    page.wait_for_function(SHOWN, arg=[pane, before])
    return time.perf_counter() - start


def option(page, label, name):
    page.get_by_label(label, exact=True).locator("visible=true").click()
    return page.get_by_role("option", name=name, exact=True)


def report(what, seconds):
    print(
        f"{what:<44}{statistics.median(seconds):6.2f} s   (slowest of {len(seconds)}: {max(seconds):.2f} s)"
    )


def browse(page, labels):
    turn = page.get_by_label("Next page").first
    report("next page", [timed(page, "#grid", turn.click) for _ in range(REPEATS)])
    report("last page", [timed(page, "#grid", page.get_by_label("Last page").first.click)])
    facet, seconds = page.locator("#filters").get_by_label("Label", exact=True), []
    for label in labels[1 : REPEATS + 1]:  # the first fills the first page already
        seconds.append(timed(page, "#grid", lambda label=label: facet.select_option(label)))
        timed(page, "#grid", page.get_by_title("Remove this filter").click)
    report("change of filter", seconds)
    report("a sample's details", [timed(page, "#sample", page.locator("#grid .tile").first.click)])
    page.keyboard.press("Escape")


def review(page):
    report(
        "opening Review", [timed(page, "#desk", page.get_by_role("link", name="Review", exact=True).click)]
    )
    keys = ["a", "u"] * (REPEATS // 2 + 1)
    report("a decision", [timed(page, "#desk", lambda key=key: page.keyboard.press(key)) for key in keys])


def previews(page):
    report(
        "opening Generate, with the first preview",
        [timed(page, "#preview", page.get_by_role("link", name="Generate").click)],
    )
    seed = page.locator("#generate").get_by_label(re.compile(r"^\s*seed"))
    for name in ("photos", "many", "clips"):
        option(page, "Your data", name).click()
        page.wait_for_timeout(2500)
        if not seed.is_visible():
            page.get_by_role("button", name="Seed and hardware").click()
        seeds = [f"{len(name)}{number}" for number in range(REPEATS)]
        report(f"preview of {name}", [timed(page, "#preview", lambda s=s: seed.fill(s)) for s in seeds])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspace", type=Path)
    for name in ("--many", "--photos", "--clips"):
        parser.add_argument(name)
    parser.add_argument("--rows", type=int, default=1_000_000)
    arguments = parser.parse_args()
    fill(arguments.workspace, arguments)
    labels = synth.open(arguments.workspace / "many").rows.unique("label")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page, start = browser.new_page(viewport={"width": 1440, "height": 900}), time.perf_counter()
        command = [sys.executable, "-m", "synth", "ui", arguments.workspace, "--port", "0"]
        with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as studio:
            try:
                page.goto(re.search(r"http://\S+", studio.stderr.readline())[0] + "/?dataset=many")
                page.wait_for_function(SHOWN, arg=["#grid", ""])
                report(f"launch to a page of {arguments.rows:,} rows", [time.perf_counter() - start])
                assert page.inner_text("#about h2") == "many"
                page.wait_for_timeout(WARM_UP_MS)
                browse(page, labels)
                previews(page)
                page.goto(f"{page.url.partition('?')[0]}?dataset=many")
                page.wait_for_function(SHOWN, arg=["#grid", ""])
                review(page)
            finally:
                studio.send_signal(signal.SIGINT)


if __name__ == "__main__":
    main()
