"""eSpeak NG, through its own program."""

import io
import shutil
import subprocess
from typing import Any

import soundfile

from synth.data.columns import Columns
from synth.data.record import Model
from synth.engine.draws import Draws
from synth.errors import SynthError

from .engine import FoundVoices, Spoken, Utterances, Voice
from .phonemes import espeak_name, ipa

PROGRAM = "espeak-ng"
ENGLISH = ("en-us", "en-us", "en-us-nyc", "en", "en-gb-x-rp", "en-gb-scotland", "en-029")
VARIANTS = (
    *(f"m{number}" for number in range(1, 9)),
    *(f"f{number}" for number in range(1, 6)),
    *("klatt", "klatt2", "klatt3", "klatt4", "grandpa", "grandma", "aunty", "belinda", "linda", "steph"),
    *("david", "edward", "john", "max", "paul", "quincy", "travis", "victor"),
)
WORDS_A_MINUTE = 150


def _run(*arguments: str, text: str = "") -> bytes:
    if not shutil.which(PROGRAM):
        raise SynthError(f"{PROGRAM} is not installed. Install it with your system's package manager.")
    done = subprocess.run(
        [PROGRAM, *arguments], input=text.encode(), capture_output=True, start_new_session=True
    )
    if done.returncode:
        raise SynthError(f"{PROGRAM} failed: {done.stderr.decode(errors='replace').strip()}")
    return done.stdout


def _version() -> str:
    return _run("--version").decode().partition(":")[2].split()[0]


def find(language: str) -> FoundVoices:
    accents = ENGLISH if language == "en" else (espeak_name(language),)
    _run("-q", "-v", accents[0], "--stdin")
    model = Model(name=PROGRAM, revision=_version(), licence="GPL-3.0-or-later (the program)")
    return FoundVoices({"name": "espeak", "accents": list(accents)}, [model])


class Espeak(Voice):
    reads_phonemes = False

    def draw(self, utterances: Utterances) -> Columns:
        draws = utterances.speakers
        accents = [self.pin["accents"][i] for i in draws.integers("accent", len(self.pin["accents"]))]
        variants = [VARIANTS[i] for i in draws.integers("variant", len(VARIANTS))]
        return {
            "voice": [
                f"espeak:{accent}+{variant}" for accent, variant in zip(accents, variants, strict=True)
            ],
            "accent": accents,
            "variant": variants,
            "pitch": 25 + draws.integers("pitch", 50),
        }

    def speak(self, text: str, delivery: dict[str, Any], draws: Draws, device: str) -> Spoken:
        voice = f"{delivery['accent']}+{delivery['variant']}"
        speed = round(WORDS_A_MINUTE * delivery["tempo"])
        data = _run(
            "--stdout", "--stdin", "-v", voice, "-s", str(speed), "-p", str(delivery["pitch"]), text=text
        )
        wave, rate = soundfile.read(io.BytesIO(data), dtype="float32")
        return Spoken(wave, rate, ipa(text, delivery["accent"]))
