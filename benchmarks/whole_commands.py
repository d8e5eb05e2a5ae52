"""Whole commands at their defaults, each beside the script that a user would write in its place.

python benchmarks/whole_commands.py randaugment --data PHOTOS       --size 60 for a quick look

A job is one function. It makes its inputs from the real files under --data, and gives the commands to time,
the script first. Each command starts a process with an empty cache and output folder.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from statistics import median

SYNTH = [sys.executable, "-m", "synth"]
SCRIPTS = Path(__file__).parent / "scripts"
AVX2 = {
    "ATEN_CPU_CAPABILITY": "avx2",
    "ONEDNN_MAX_CPU_ISA": "AVX2",
    "MKL_ENABLE_INSTRUCTIONS": "AVX2",
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
}
"""ONNX Runtime has no such switch."""


def randaugment(data, folder, out, size=600):
    """20 views of each of SIZE JPEG photos of 640 by 480."""
    write_photos(data, folder, size, (640, 480))
    command = [*SYNTH, "generate", "randaugment", "--from", folder, "--views", "20", "--out", out]
    return {
        "albumentations and OpenCV": [sys.executable, SCRIPTS / "randaugment.py", folder, out],
        "synth": command,
        "synth --lazy": [*command, "--lazy"],
    }


def audio(data, folder, out, size=800):
    """8 views of each of SIZE clips in class folders, with 60 noises and 160 rooms as 16 kHz files."""
    import soundfile

    from synth.data.audio import decode
    from synth.generators.audio import BackgroundNoise, Reverb

    clips, noise, rooms = (folder / name for name in ("clips", "noise", "rooms"))
    for file in sorted(data.glob("*/*"), key=lambda file: file.name)[:size]:
        (clips / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, clips / file.parent.name)
    for place, effect in ((noise, BackgroundNoise()), (rooms, Reverb())):
        place.mkdir()
        for sound in effect.sounds:
            soundfile.write(place / f"{sound['id']}.wav", decode(sound.data, 16_000), 16_000)
    command = [*SYNTH, "generate", "audio", "--from", clips, "--views", "8", "--out", out]
    return {
        "audiomentations and soundfile": [sys.executable, SCRIPTS / "audio.py", clips, noise, rooms, out],
        "synth": [*command, "--noise", noise, "--rooms", rooms],
    }


def long_recording(data, folder, out, size=50):
    """8 views of one recording of SIZE minutes, joined from 16 kHz clips in class folders."""
    import soundfile

    folder.mkdir()
    with soundfile.SoundFile(folder / "recording.wav", "w", 16_000, 1) as recording:
        for file in cycle(sorted(data.glob("*/*"))):
            if recording.frames >= size * 60 * 16_000:
                break
            recording.write(soundfile.read(file)[0])
    return {"synth": [*SYNTH, "generate", "audio", "--from", folder, "--views", "8", "--out", out]}


def large_photos(data, folder, out, size=64):
    """A loader's epoch over SIZE JPEG photos of 24 megapixels, cropped to 224 pixels."""
    write_mosaics(data, folder, size, (6000, 4000))
    script = [sys.executable, SCRIPTS / "large_photos.py", folder]
    return {"torchvision": [*script, "torchvision"], "synth": [*script, "synth"]}


def image_function(data, folder, out, size=500):
    """A function that darkens, for 20 views of each of SIZE JPEG photos of 640 by 480."""
    write_photos(data, folder, size, (640, 480))
    return own_function("image", folder, out, 20)


def audio_function(data, folder, out, size=20):
    """A function that adds noise, for SIZE views of each clip in class folders."""
    return own_function("audio", data, out, size)


def text_function(data, folder, out, size=20):
    """A function that drops words, for SIZE views of each row of a CSV file with a column `text`."""
    return own_function("text", data, out, size)


def own_function(media, source, out, views):
    script = [sys.executable, SCRIPTS / "own_function.py", media]
    return {runner: [*script, runner, source, out, str(views)] for runner in ("loop", "synth")}


def embedding(data, folder, out, size=500):
    """Drop those of SIZE JPEG photos whose DINOv2 embeddings are close."""
    write_photos(data, folder, size, (640, 480))
    return {
        "transformers": [sys.executable, SCRIPTS / "embedding.py", folder, out],
        "synth": [*SYNTH, "dedup", folder, "--method", "embedding", "--out", out],
    }


def diffusion(data, folder, out, size=96):
    """SIZE images from a DDPM of CIFAR-10, by DPM-Solver++ at 8 steps. It reads no data."""
    model, count = "google/ddpm-cifar10-32", str(size)
    return {
        "diffusers": [sys.executable, SCRIPTS / "diffusion.py", model, count, out],
        "synth": [*SYNTH, "generate", "diffusion", "--model", model, "--count", count, "--out", out],
    }


COMMANDS = [randaugment, audio, diffusion, embedding, long_recording, large_photos]
JOBS = {job.__name__: job for job in [*COMMANDS, image_function, audio_function, text_function]}


def write_photos(data, folder, count, size):
    """The photos are used again, cut a little closer, until there are enough."""
    from PIL import Image, ImageOps

    files = sorted(path for path in data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    for number in range(count):
        again, which = divmod(number, len(files))
        photo = ImageOps.fit(Image.open(files[which]).convert("RGB"), size, bleed=again / (again + 50) / 2)
        (folder / f"class-{number % 5}").mkdir(parents=True, exist_ok=True)
        photo.save(folder / f"class-{number % 5}" / f"{number}.jpg", quality=90)


def write_mosaics(data, folder, count, size):
    """Photos side by side. An enlarged one would lack detail, and decode much sooner than a camera's."""
    from PIL import Image, ImageOps

    files = sorted(path for path in data.rglob("*") if path.suffix.lower() in (".jpg", ".jpeg"))
    tiles = [ImageOps.fit(Image.open(file).convert("RGB"), (300, 250)) for file in files]
    corners = [(left, top) for top in range(0, size[1], 250) for left in range(0, size[0], 300)]
    (folder / "class").mkdir(parents=True)
    for number in range(count):
        mosaic = Image.new("RGB", size)
        for place, corner in enumerate(corners, number):
            mosaic.paste(tiles[place % len(tiles)], corner)
        mosaic.save(folder / "class" / f"{number}.jpg", quality=90)


def disk_bytes(*folders):
    """As `du` counts them: whole blocks, and a file with several names once."""
    found = (path.stat() for folder in folders for path in folder.rglob("*"))
    return sum({status.st_ino: status.st_blocks * 512 for status in found}.values())


def measure(command, out, cache, environment):
    """Wall seconds, CPU seconds with those of child processes, the largest process's GB, and MB on disk."""
    for folder in (out, cache):
        shutil.rmtree(folder, ignore_errors=True)
    start, environment = time.perf_counter(), os.environ | environment | {"SYNTH_CACHE": str(cache)}
    with subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE) as run:
        errors = run.stderr.read()
        _, status, used = os.wait4(run.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit(errors.decode())
    return wall, used.ru_utime + used.ru_stime, used.ru_maxrss * 1024 / 1e9, disk_bytes(out, cache) / 1e6


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("job", choices=JOBS, help="\n".join(f"{n}: {j.__doc__}" for n, j in JOBS.items()))
    parser.add_argument("--data", type=Path, help="Real photos, recordings or texts.")
    parser.add_argument("--size", type=int, help="The job's SIZE.")
    parser.add_argument("--rounds", type=int, default=3, help="The median of so many runs is shown.")
    parser.add_argument("--avx2", action="store_true", help="Use no AVX-512, and so no bfloat16.")
    arguments = parser.parse_args()
    if not arguments.data and arguments.job != "diffusion":
        parser.error(f"{arguments.job} needs --data")
    with tempfile.TemporaryDirectory() as work:
        folder, out, cache = (Path(work, name) for name in ("input", "out", "cache"))
        size = {"size": arguments.size} if arguments.size else {}
        commands = JOBS[arguments.job](arguments.data, folder, out, **size)
        if folder.exists():
            print(f"The input takes {disk_bytes(folder) / 1e6:,.1f} MB.")
        rounds = [
            [measure(each, out, cache, AVX2 if arguments.avx2 else {}) for each in commands.values()]
            for _ in range(arguments.rounds)
        ]
    results = [[*map(median, zip(*runs, strict=True))] for runs in zip(*rounds, strict=True)]
    print(f"{'':32}{'wall s':>8}{'CPU s':>8}{'peak GB':>9}{'disk MB':>9}{'speed':>8}{'by CPU':>8}")
    peer = results[0]
    for name, (wall, cpu, peak, disk) in zip(commands, results, strict=True):
        ratios = f"{peer[0] / wall:7.2f}x{peer[1] / cpu:7.2f}x"
        print(f"{name:32}{wall:8.2f}{cpu:8.2f}{peak:9.2f}{disk:9.1f}{ratios}")


if __name__ == "__main__":
    main()
