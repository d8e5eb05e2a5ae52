"""Live samples from a microphone, through PortAudio."""

from collections.abc import Generator
from typing import Any

import soxr

from synth import progress
from synth.data.columns import Array
from synth.errors import SynthError, some
from synth.training.spectrograms import RATE

BLOCK_SECONDS = 0.04
INSTEAD = "Or give an audio file: `synth listen MODEL FILE`."


def microphone_blocks(name: str | None) -> Generator[Array, None, None]:
    """Mono samples at the model's rate, without end. The device runs at its own rate.

    Args:
        name: A device's number or a part of its name. None is the system's default.
    """
    try:
        import sounddevice
    except OSError as error:
        raise SynthError(
            f"A microphone needs the PortAudio library: on Debian or Ubuntu, install libportaudio2. {INSTEAD}"
        ) from error
    device = _device(sounddevice, name)
    rate = round(device["default_samplerate"])
    resampler = soxr.ResampleStream(rate, RATE, 1)
    try:
        with sounddevice.InputStream(rate, device=device["index"], channels=1, dtype="float32") as stream:
            progress.say(f"Listening to {progress.printable(device['name'])}. Ctrl-C stops.")
            while True:
                block, overflowed = stream.read(round(BLOCK_SECONDS * rate))
                if overflowed:
                    progress.remark("Some sound was lost, because this machine did not keep up.")
                yield resampler.resample_chunk(block[:, 0])
    except sounddevice.PortAudioError as error:
        raise SynthError(f"Could not record from {device['name']}: {error.args[0]}.") from error


def _device(sounddevice: Any, name: str | None) -> Any:
    inputs = [device for device in sounddevice.query_devices() if device["max_input_channels"]]
    if not inputs:
        raise SynthError(f"This machine has no microphone. Connect one. {INSTEAD}")
    try:
        return sounddevice.query_devices(int(name) if name and name.isdecimal() else name, "input")
    except (ValueError, sounddevice.PortAudioError) as error:
        cause = f"'{name}' does not name one microphone" if name else "No microphone is the default"
        listed = some((f"{device['index']} ({device['name']})" for device in inputs), 20)
        raise SynthError(f"{cause}. Give --microphone one of: {listed}.") from error
