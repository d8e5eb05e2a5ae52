"""Accuracy on real speakers of a model trained on `synth kws` output.

    python benchmarks/kws_accuracy.py JUDGE TEST OUT --noise DIR [--real DIR] [--arms ARM...] [kws flags]

JUDGE is a script that takes two folders of <word>/<clip> files, trains one fixed model on the first, and
prints each word's accuracy, then the mean. The words are TEST's folders. The arms:

0, 5, 50     `synth kws` with so many recordings a word from --real
recordings   five recordings a word alone; `augmented` adds the audio chain less its noise; `noise` adds that
unknown-0    arm 0, with its class `_unknown_`, tested on the clips of --other-words; also `unknown-5`
peer         what users have without Synth: Piper's voices as they are, through audiomentations
"""

import argparse
import random
import shutil
import subprocess
import sys
import time
from functools import partial
from pathlib import Path

import audiomentations
import numpy as np
import soundfile
from piper import PiperVoice, SynthesisConfig

import synth
from synth.data import audio
from synth.generators.audio import BackgroundNoise
from synth.generators.audio.stage import default_effects
from synth.generators.speech import piper, piper_catalogue
from synth.models.hub import fetch

RATE = 16_000


def recordings(given, count):
    """So many clips of each word, drawn at random."""
    folder, chooser = given.out / f"recordings-{count}", random.Random(0)
    for word in given.words:
        (folder / word).mkdir(parents=True, exist_ok=True)
        for clip in chooser.sample(sorted((given.real / word).iterdir()), count):
            shutil.copy2(clip, folder / word)
    return folder


def exported(dataset, given):
    files = given.out / f"files-{dataset.fingerprint}"
    synth.export(dataset, out=files, sample_rate=RATE)
    return files / "train"


def ours(given, count):
    real = ["--real", recordings(given, count), "--hold-out", "0"] if count else []
    flags = ["--out", given.out / "synth", "--noise", given.noise, *real, *given.flags]
    subprocess.run(
        [sys.executable, "-m", "synth", "kws", *given.words, *flags], check=True, stdout=sys.stderr
    )
    return exported(synth.open(given.out / "synth"), given)


def augmented(given, noise):
    effects = [effect for effect in default_effects() if noise or not isinstance(effect, BackgroundNoise)]
    options = {"effects": effects, "noise": given.noise, "per_class": 1000, "duration": 1}
    out = given.out / f"augmented-{noise}"
    return exported(synth.generate("audio", recordings(given, 5), out=out, **options), given)


def with_other_words(given):
    folder = shutil.copytree(given.test, given.out / "test", dirs_exist_ok=True)
    shutil.copytree(given.other_words, folder / "_unknown_", dirs_exist_ok=True)
    return folder


def peer(words, out, noise, utterances=125, views=16):
    random.seed(0)
    np.random.seed(0)
    synth.export(
        synth.generate("rooms", count=160, out=out / "rooms"), out=out / "room-files", sample_rate=RATE
    )
    synth.export(noise, out=out / "noise-files", sample_rate=RATE)
    augment = audiomentations.Compose(
        [
            audiomentations.PitchShift(p=0.5),
            audiomentations.SevenBandParametricEQ(p=1),
            audiomentations.ApplyImpulseResponse(out / "room-files", p=0.6),
            audiomentations.AddBackgroundNoise(out / "noise-files", 5, 40, p=1),
            audiomentations.Normalize(p=1),
        ]
    )
    found = [piper.find(name, "en") for name in piper_catalogue.ENGLISH]
    voices = [PiperVoice.load(fetch(piper.REPOSITORY, voice.pin["file"]).path) for voice in found]
    for word in words:
        (out / "peer" / word).mkdir(parents=True, exist_ok=True)
        for i, voice in enumerate(random.choices(voices, [voice.share for voice in found], k=utterances)):
            [chunk] = voice.synthesize(f"{word}.", SynthesisConfig(length_scale=random.uniform(0.8, 1.25)))
            wave = audio.resample(chunk.audio_float_array, chunk.sample_rate, RATE)[:RATE]
            for view in range(views):
                before = random.randint(0, RATE - len(wave))
                clip = augment(np.pad(wave, (before, RATE - len(wave) - before)), RATE)
                soundfile.write(out / "peer" / word / f"{i}-{view}.wav", clip, RATE)
    return out / "peer"


ARMS = {
    **{str(count): partial(ours, count=count) for count in (0, 5, 50)},
    "recordings": partial(recordings, count=5),
    "augmented": partial(augmented, noise=False),
    "noise": partial(augmented, noise=True),
    **{f"unknown-{count}": partial(ours, count=count) for count in (0, 5)},
    "peer": lambda given: peer(given.words, given.out, given.noise),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("judge", "test", "out", "--real", "--other-words"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--noise", required=True)
    parser.add_argument("--arms", nargs="+", choices=ARMS, default=["0"])
    parser.add_argument("--words", nargs="+", help="their order, which affects the draws of _unknown_")
    given, flags = parser.parse_known_args()
    given.flags = flags
    given.words = given.words or sorted(folder.name for folder in given.test.iterdir() if folder.is_dir())
    for arm in given.arms:
        start = time.perf_counter()
        folder = ARMS[arm](given)
        seconds = time.perf_counter() - start
        test = with_other_words(given) if arm.startswith("unknown") else given.test
        judged = subprocess.run(
            [sys.executable, given.judge, folder, test], check=True, stdout=subprocess.PIPE
        )
        *_, sizes, by_word, accuracy = judged.stdout.decode().splitlines()
        print(f"{arm}: {accuracy}% ({by_word}); {sizes}; built in {seconds:.0f} s", flush=True)


if __name__ == "__main__":
    main()
