"""Piper's voices on the hub: what is known of each, and which a language gets by default."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from synth.errors import SynthError, unknown
from synth.models.hub import NotOffered, fetch

from .engine import Pin
from .phonemes import EXTRAS, extra_reader, how_to_install
from .voice_licences import CARD, UNKNOWN_LICENCE, licence_in, restriction

REPOSITORY = "rhasspy/piper-voices"
ENGLISH = ("en_US-ljspeech-medium", "en_US-john-medium", "en_GB-cori-high")
"""All three were trained on public-domain recordings."""
HUB_NAME = re.compile(r"(([a-z]{2,3})_[A-Z]{2})-(\w+)-(x_low|low|medium|high)")
DEFAULTS_PER_LANGUAGE = 3
FLAWS = {
    r"-mls[-_]": "garbles short phrases",
    r"^sr_RS-serbski_institut-": "was trained on Lower Sorbian, not Serbian",
}


def _catalogue() -> dict[str, Any]:
    voices: dict[str, Any] = json.loads(fetch(REPOSITORY, "voices.json").path.read_bytes())
    return voices


def hub_pin(name: str) -> Pin:
    """This downloads the voice's configuration, and not yet its model."""
    if not (parts := HUB_NAME.fullmatch(name)):
        raise SynthError(f"{unknown('Piper voice', name, _catalogue())} A local voice is a .onnx file.")
    file = f"{parts[2]}/{parts[1]}/{parts[3]}/{parts[4]}/{name}.onnx"
    try:
        return {"name": name, "file": file, "revision": fetch(REPOSITORY, f"{file}.json").revision}
    except NotOffered as error:
        if name not in _catalogue():
            raise unknown("Piper voice", name, _catalogue()) from error
        raise


def configuration(pin: Pin) -> dict[str, Any]:
    path = f"{pin['path']}.json" if "path" in pin else _hub_file(pin, f"{pin['name']}.onnx.json")
    try:
        config: dict[str, Any] = json.loads(Path(path).read_text(encoding="utf-8-sig"))
        config["num_speakers"], config["audio"] = int(config["num_speakers"]), dict(config["audio"])
        spoken = config.get("language", {}).get("family") or config["espeak"]["voice"].partition("-")[0]
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise SynthError(f"{path} is not the configuration of a Piper voice.") from error
    return {"phoneme_type": "espeak"} | config | {"spoken": spoken}


def licence_of(pin: Pin) -> str:
    """From the card beside the voice, on the hub or on disk."""
    if "file" in pin and pin["name"] in ENGLISH:
        return "public domain"
    try:
        card = Path(pin["path"]).with_name(CARD) if "path" in pin else _hub_file(pin, CARD)
        return licence_in(card.read_text("utf-8", "replace"))
    except (FileNotFoundError, NotOffered):
        return UNKNOWN_LICENCE


def _hub_file(pin: Pin, name: str) -> Path:
    return fetch(REPOSITORY, f"{pin['file'].rpartition('/')[0]}/{name}", pin["revision"]).path


def flaw(name: str) -> str | None:
    return next((fault for pattern, fault in FLAWS.items() if re.search(pattern, name)), None)


def obstacle(config: dict[str, Any]) -> str | None:
    """Why the voice cannot turn text into its phonemes here."""
    from piper import PhonemeType

    kind = config["phoneme_type"]
    if kind == "pinyin":
        return "needs a pinyin model that Synth does not download"
    for language in EXTRAS:
        if kind == EXTRAS[language] and not extra_reader(language):
            return f"needs more libraries: {how_to_install(language)}"
    if kind not in [known.value for known in PhonemeType]:
        return f"has phonemes of the type '{kind}', which this version of piper-tts cannot make"
    return None


def default_names(language: str) -> list[str]:
    """The voices of medium quality and with most speakers, of those that nothing speaks against."""
    if language == "en":
        return list(ENGLISH)
    voices = [voice for voice in _catalogue().values() if voice["language"]["family"] == language]
    voices.sort(key=lambda voice: (voice["quality"] != "medium", -voice["num_speakers"], voice["key"]))
    chosen, reasons = dict[str, str](), list[str]()
    for name in (voice["key"] for voice in voices):
        speaker = name.rpartition("-")[0]
        if speaker in chosen or len(chosen) == DEFAULTS_PER_LANGUAGE:
            continue
        if reason := next(filter(None, _objections(name)), None):
            reasons.append(f"{name} {reason}.")
        else:
            chosen[speaker] = name
    if not chosen:
        raise SynthError(
            " ".join(
                [
                    f"Piper has no {'default ' * bool(voices)}voice for the language '{language}'.",
                    *reasons,
                    "Name a voice with --voices or --tts-models, or use --engines espeak.",
                ]
            )
        )
    return [*chosen.values()]


def _objections(name: str) -> Iterator[str | None]:
    """Those that need no download come first."""
    yield flaw(name)
    try:
        pin = hub_pin(name)
    except NotOffered:
        yield "is not offered by the model hub"
        return
    yield restriction(licence_of(pin))
    config = configuration(pin)
    yield (
        "takes letters instead of phonemes, so it cannot say numbers"
        if config["phoneme_type"] == "text"
        else obstacle(config)
    )
