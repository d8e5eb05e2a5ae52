"""Seconds and peak memory of every stage, through the command line, Python and the app, at two sizes.

    python benchmarks/every_stage.py WORK [--only STAGE...] [--through command python app]

The inputs are drawn from a seed, so no code was tuned to them. The large one is ten times the usual size,
which is itself ten times the small one. Every run starts with no cached embeddings or scores.

command: a new process, start-up included; its peak memory is the one given. python: a call in a process
that has run the stage before. app: from starting the job that a view starts until the studio sees it end,
in a studio that has been open for a while and has not run that stage yet.
"""

import argparse
import contextlib
import functools
import itertools
import json
import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import soundfile
from PIL import Image

import synth
from synth.cli.flags import parse
from synth.engine import registry
from synth.ui.jobs import Jobs, Task
from synth.ui.workspace import Workspace

SIZES = {"small": 1, "large": 100}
VECTORS, VOICE = "--embedder column:vector", "--engines piper --voices en_US-ljspeech-medium"
IMAGE_STAGES = [
    "affine",
    "autoaugment",
    "colorjitter",
    "crop",
    "cutmix",
    "mosaic",
    "cutout",
    "erase",
    "flip",
    "mixup",
    "randaugment",
    "trivialaugment",
]
STAGES = {
    "ingest": "{s}/files/photos",
    "info": "{s}/notes",
    "split": "{s}/notes --test 0.2",
    "balance": "{s}/notes",
    "mix": "--real {s}/notes --synthetic {s}/others --fraction 0.4",
    "review": "{s}/notes --decisions {s}/files/decisions.csv",
    "keywords": "{s}/clips --words low",
    "export": "{s}/photos",
    "trace": "{s}/views {view}",
    "replay": "{s}/views {view}",
    "verify": "{s}/views",
    "run": "filter --from {s}/notes",
    "dedup": "{s}/photos --method hash",
    "regurgitation": "{s}/others --real {s}/notes",
    "filter": "{s}/notes",
    "audit": "{s}/notes {s}/kept",
    "reweight": "{s}/kept",
    "select": f"{{s}}/notes --keep 0.3 {VECTORS}",
    "label-errors": f"{{s}}/notes {VECTORS}",
    "query": f"{{s}}/pool --count 50 {VECTORS}",
    "pseudo-label": f"{{s}}/pool {VECTORS}",
    "cost": f"{{s}}/split --seeds 1 {VECTORS}",
    "similar": "{s}/views {view} --image-size 28",
    "gap": f"{{s}}/notes {{s}}/others {VECTORS}",
    "realism": f"{{s}}/others --real {{s}}/notes --keep 0.5 {VECTORS}",
    "validate": f"{{s}}/split {VECTORS}",
    "sweep": f"--real {{s}}/split --synthetic {{s}}/others --seeds 1 {VECTORS}",
    "tune": f"{{s}}/split --synthetic {{s}}/others --model probe --trials 3 --seeds 1 {VECTORS}",
    **dict.fromkeys(IMAGE_STAGES, "--from {s}/photos"),
    "image": "--from {s}/photos --transforms [flip,colorjitter]",
    "albumentations": "--from {s}/photos --transform Blur",
    "scenes": "--from {s}/cutouts --size 96 --count {ten}",
    "teacher": "--from {s}/few --model timm/resnet18.a1_in1k --views 2",
    "audio": "--from {s}/clips",
    "noise": "--count {one}",
    "rooms": "--count {one}",
    "silence": "--count {ten}",
    "tts": f"--words kettle {VOICE} --count {{half}}",
    "kws": f"kettle {VOICE} --per-word {{three}}",
    "spotter": "{s}/wake --steps {three}",
    "stream": "model --positives {s}/files/clips/low --negatives {s}/files/radio",
    "listen": "model {s}/files/radio/day.wav",
    "background": "--from {s}/files/radio --words kettle",
    "sentences": f"{VOICE} --count {{tenth}}",
    "music": "--count {one}",
    "false-alarms": "--from {s}/files/radio --model model --min-score 1e-9 --count {one}",
    "not-keyword": "{s}/few-clips --words kettle",
    "decoys": f"--words kettle {VOICE} --count {{half}}",
    "mine": "model --recordings {s}/files/radio --min-score 1e-9 --count {fifth} --neighbours 0",
    "edits": "--from {s}/notes --count {hundred}",
    "substitute": "--from {s}/notes --count {one} --min-similarity 0 --min-confidence 0",
    "paraphrase": "--from {s}/sentences --count {tenth}",
    "backtranslate": "--from {s}/sentences --count {tenth} --min-similarity 0",
    "llm": "--from {s}/sentences --model HuggingFaceTB/SmolLM2-135M-Instruct --count {tenth}",
    "caption": "--from {s}/few --max-tokens 12 --count {fiftieth}",
    "diffusion": "--model google/ddpm-cifar10-32 --count {tenth}",
}
IN_PLACE = {
    "log": "out",
    "diff": "out@1 out",
    "update": "out",
    "gc": "out",
    "forget": "out --where \"label = 'class 1'\" --yes",
}
"""These get a copy of a dataset with two versions, whose source has grown by 1% since."""
STAGES |= IN_PLACE
SHARES = {"hundred": 100, "ten": 10, "three": 3, "one": 1, "half": 0.5, "fifth": 0.2, "tenth": 0.1}
SHARES |= {"fiftieth": 0.02}
WARM_UP_S = 15
peaks = {}
NOT_IN_APP = {"run", "replay", "trace", "info", "log", "diff"}
"""The page takes no recipes, and answers the others itself: see app_speed.py."""


def write_notes(path, count, labelled, random):
    words = np.array(["".join(random.choice([*"abdeiklmnorstu"], 5)) for _ in range(3000)])
    texts = [" ".join(words[row[: 3 + row[0] % 9] % 3000]) for row in random.zipf(1.2, (count, 12))]
    classes = random.integers(8, size=count)
    vectors = (np.eye(64)[classes] * 3 + random.normal(size=(count, 64))).astype(np.float32)
    labels = [f"class {c}" if i < labelled else None for i, c in enumerate(classes)]
    vector = pa.ListArray.from_arrays(np.arange(count + 1) * 64, vectors.ravel())
    pq.write_table(
        pa.table({"text": [f"{t} {path.stem}" for t in texts], "label": labels, "vector": vector}), path
    )
    return path


def write_sentences(path, random):
    """A language model's rewrites of made-up words would be rejected and drawn again."""
    parts = (
        ["An old farmer", "The tall nurse", "A tired student", "My neighbour"],
        ["carries", "paints", "looks for", "sells"],
        ["a wooden chair", "two green bottles", "the broken clock"],
        ["in the garden", "near the station", "after lunch"],
    )
    lines = [json.dumps({"text": f"{' '.join(words)}."}) for words in itertools.product(*parts)]
    path.write_text("\n".join(random.permutation(lines)))
    return path


def write_files(files, scale, random):
    for i in range(50 * scale):
        smooth = Image.fromarray(random.integers(256, size=(5, 6, 3), dtype=np.uint8)).resize((96, 80))
        cut_out = smooth.convert("RGBA").rotate(45)
        for kind, picture, most in (
            ("photos", smooth, np.inf),
            ("few", smooth, 2 * scale),
            ("cutouts", cut_out, 8),
        ):
            if i < most:
                (files / kind / f"class {i % 4}").mkdir(parents=True, exist_ok=True)
                picture.save(
                    files / kind / f"class {i % 4}" / f"{i}.{'png' if picture is cut_out else 'jpg'}"
                )
    time_s = np.arange(16_000) / 16_000
    for i in range(20 * scale):
        wave = (
            0.2
            * np.sin(2 * np.pi * random.uniform(200, 400) * (1 + i % 2) * time_s)
            * np.sin(np.pi * time_s) ** 8
        )
        for kind in ("clips", "few-clips")[: 1 + (i < max(2, scale // 2))]:
            (files / kind / ("low", "high")[i % 2]).mkdir(parents=True, exist_ok=True)
            soundfile.write(files / kind / ("low", "high")[i % 2] / f"{i}.wav", wave, 16_000)
    (files / "radio").mkdir()
    murmur = random.normal(0, 0.1, 160_000 * scale) * np.repeat(random.random(50 * scale) ** 4, 3200)
    soundfile.write(files / "radio" / "day.wav", murmur, 16_000)


def make_inputs(home, scale):
    """At the large size: 5,000 photos, 2,000 clips, 1,000 seconds of radio and 50,000 texts with vectors."""
    files, random, rows = home / "files", np.random.default_rng(scale), 500 * scale
    shutil.rmtree(home, ignore_errors=True)
    write_files(files, scale, random)
    for kind in ("photos", "few", "cutouts", "clips", "few-clips"):
        synth.ingest(files / kind, out=home / kind)
    for kind, labelled in (("notes", rows), ("pool", 200), ("plain-others", rows)):
        synth.ingest(write_notes(files / f"{kind}.parquet", rows, labelled, random), out=home / kind)
    synth.ingest(write_sentences(files / "sentences.jsonl", random), out=home / "sentences")
    synth.mix(synthetic=home / "plain-others", out=home / "others")
    synth.split(home / "notes", test=0.2, out=home / "split")
    synth.filter(home / "notes", min_words=6, out=home / "kept")
    synth.keywords(home / "clips", words=["low"], out=home / "wake")
    ids = synth.open(home / "notes").table["id"][::10].to_pylist()
    (files / "decisions.csv").write_text("id,decision\n" + "".join(f"{each},reject\n" for each in ids))
    make_history(home)
    (home / "view").write_text(synth.generate("flip", home / "photos", out=home / "views")[0]["id"])


def make_history(home):
    notes, growing = pq.read_table(home / "files" / "notes.parquet"), home / "files" / "growing.parquet"
    for share in (0.98, 0.99):
        pq.write_table(notes[: int(share * len(notes))], growing)
        synth.generate("edits", growing, out=home / "history")
    pq.write_table(notes, growing)


def arguments_of(stage, size):
    amounts = {name: max(2, round(share * SIZES[size])) for name, share in SHARES.items()}
    return shlex.split(STAGES[stage].format(s=size, view=Path(size, "view").read_text(), **amounts))


def options_of(stage, size):
    options = parse(stage, registry.stage_class(stage), arguments_of(stage, size))
    return {name: value for name, value in options.items() if name not in ("out", "json")}


def fresh(stage, size):
    """The value of --out, if the stage takes one."""
    shutil.rmtree("out", ignore_errors=True)
    for folder in Path(os.environ["SYNTH_CACHE"]).glob("*"):
        if folder.name not in ("generated", "ingested", "banks"):
            shutil.rmtree(folder)
    if stage in IN_PLACE:
        shutil.copytree(Path(size, "history"), "out")
        return None
    return "out/sample.jpg" if stage == "replay" else "out"


def peak_gb(process):
    status = dict(line.split(":") for line in Path(f"/proc/{process}/status").read_text().splitlines())
    return int(status.get("VmHWM", "0").split()[0]) / 1e6


def watched(process, is_running):
    start, peak = time.perf_counter(), 0
    while is_running():
        with contextlib.suppress(OSError):
            peak = max(peak, peak_gb(process.pid))
        time.sleep(0.02)
    return time.perf_counter() - start, peak


def by_command(stage):
    for size in SIZES:
        words = [*["generate"] * (stage in registry.registered(registry.GENERATORS)), stage]
        command = [sys.executable, "-m", "synth", *words, *arguments_of(stage, size)]
        command += ["--out", out] if (out := fresh(stage, size)) else []
        with Path("said").open("w") as said:
            process = subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=said)
            seconds, peak = watched(process, lambda process=process: process.poll() is None)
        if process.returncode:
            raise RuntimeError(Path("said").read_text()[-400:])
        peaks[stage] = max(peaks.get(stage, 0), peak)
        yield seconds


def by_python(stage):
    for number, size in enumerate(("small", *SIZES)):
        out, options, start = fresh(stage, size), options_of(stage, size), time.perf_counter()
        with Path("said").open("w") as said, contextlib.redirect_stderr(said):
            synth.stage(stage, out=out, **options)
        if number:
            yield time.perf_counter() - start


@functools.cache
def studio():
    jobs = Jobs(Workspace(Path.cwd()))
    jobs.warm_up()
    time.sleep(WARM_UP_S)
    return jobs


def by_app(stage):
    for size in () if stage in NOT_IN_APP else SIZES:
        out = fresh(stage, size) or "out"
        jobs, task = studio(), Task(stage, options_of(stage, size), out)
        start, job = time.perf_counter(), jobs.start(stage, task)
        watched(job.process, lambda job=job: job.state == "running")
        if job.state != "done":
            raise RuntimeError(job.message)
        yield time.perf_counter() - start


def main():
    faces = {"command": by_command, "python": by_python, "app": by_app}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("work", type=Path)
    parser.add_argument("--only", nargs="+", choices=STAGES, default=[*STAGES], metavar="STAGE")
    parser.add_argument("--through", nargs="+", choices=faces, default=[*faces])
    given = parser.parse_args()
    stages = {*registry.registered(registry.COMMANDS), *registry.registered(registry.GENERATORS)}
    if untimed := stages - {*STAGES, "ui", "recipe", "doctor"}:
        print(f"Not timed: {', '.join(sorted(untimed))}")
    given.work.mkdir(parents=True, exist_ok=True)
    os.chdir(given.work)
    os.environ["SYNTH_CACHE"] = str(Path(".cache").absolute())
    for size, scale in SIZES.items():
        if not Path(size, "view").exists():
            make_inputs(Path(size), scale)
    synth.spotter("small/wake", steps=20, out="model")
    print(f"| stage | {' | '.join(f'{face}: small, large' for face in given.through)} | peak GB |")
    for stage in given.only:
        try:
            runs = [[*faces[face](stage)] for face in given.through]
        except (RuntimeError, synth.SynthError) as error:
            print(f"| {stage} | failed: {json.dumps(str(error))} |", flush=True)
            continue
        cells = [", ".join(f"{seconds:.1f}" for seconds in run) for run in runs]
        print(f"| `{stage}` | {' | '.join(cells)} | {peaks.get(stage, 0):.1f} |", flush=True)


if __name__ == "__main__":
    main()
