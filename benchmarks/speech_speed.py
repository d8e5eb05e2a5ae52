"""Utterances a CPU second of each speech engine, beside the same voice decoded by ONNX Runtime.

    python benchmarks/speech_speed.py [--words N] [--sentences N] [--kokoro-voices FOLDER]

Both say the same texts with the same deliveries, on one thread, in turns. Loading, and the sentence that
Kokoro renders once for each speaker, are not timed. The log-mel distance is the mean absolute difference
in decibels, over the bands and frames within 60 dB of the loudest.
"""

import argparse
import time
from itertools import cycle, islice
from pathlib import Path

import numpy as np
import torch
import torchaudio

from synth.data import audio
from synth.engine.draws import Draws
from synth.generators.speech import kokoro, kokoro_voices, piper
from synth.generators.speech.engine import FAST_VOCODER, Utterances
from synth.models.pretrained import Pretrained
from synth.models.recogniser import DEFAULT_MODEL, RATE, Recogniser

WORDS = ("yes", "stop", "left", "six", "window", "alexa", "computer", "hey jarvis", "kitchen", "off", "fresh")
SENTENCES = (
    "she left the keys on the kitchen table this morning",
    "we should stop for fresh bread on the way home",
    "nobody knows why the last train was so late",
)
PIPER_VOICES = ("en_US-john-medium", "en_GB-cori-high")
MEL = torchaudio.transforms.MelSpectrogram(RATE, 400, hop_length=160, n_mels=40)


def mel_distance(first, second):
    first, second = (10 * MEL(torch.from_numpy(wave)).clamp(1e-12).log10() for wave in (first, second))
    return float((first - second)[second > second.max() - 60].abs().mean())


def compare(voices, texts, recogniser):
    draws, speaker = (
        Draws([0]).at(np.zeros(len(texts), int)).at(np.arange(len(texts))),
        Draws([1] * len(texts)),
    )
    drawn = voices[0].draw(Utterances(texts, draws, speaker, ["en-us"]))
    cpu, wall, distances, agreed = np.zeros(2), np.zeros(2), [], 0
    for voice in voices:
        voice.speak("ready.", {key: each[0] for key, each in drawn.items()} | {"tempo": 1}, draws[:1], "cpu")
    for row, text in enumerate(texts):
        delivery, waves = {key: each[row] for key, each in drawn.items()} | {"tempo": 1}, []
        for i, voice in enumerate(voices):
            started = time.process_time(), time.perf_counter()
            spoken = voice.speak(f"{text}.", delivery, draws[row : row + 1], "cpu")
            cpu[i] += time.process_time() - started[0]
            wall[i] += time.perf_counter() - started[1]
            waves.append(audio.resample(spoken.wave, spoken.rate, RATE))
        distances.append(mel_distance(*waves))
        agreed += len({recogniser.hear(wave).transcript for wave in waves}) == 1
    return (
        f"{len(texts) / cpu[0]:.1f} against {len(texts) / cpu[1]:.1f} a CPU second ({cpu[1] / cpu[0]:.1f}x); "
        f"CPU {cpu[0]:.1f} and {cpu[1]:.1f} s, wall {wall[0]:.1f} and {wall[1]:.1f} s; "
        f"log-mel distance {np.mean(distances):.2f} dB; {agreed} of {len(texts)} transcripts agree"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--words", type=int, default=22)
    parser.add_argument("--sentences", type=int, default=3)
    parser.add_argument("--kokoro-voices", type=Path)
    parser.add_argument("--voices", nargs="*", default=PIPER_VOICES)
    args = parser.parse_args()
    recogniser = Recogniser(Pretrained.find(DEFAULT_MODEL), "cpu")
    engines = [(kokoro.Kokoro, kokoro_voices.find(args.kokoro_voices, "en").pin)]
    engines += [(piper.Piper, piper.find(name, "en").pin) for name in args.voices]
    for engine, pin in engines:
        voices = engine(pin), engine({key: pin[key] for key in pin.keys() - FAST_VOCODER})
        for kind, texts, count in (("words", WORDS, args.words), ("sentences", SENTENCES, args.sentences)):
            result = compare(voices, [*islice(cycle(texts), count)], recogniser)
            print(f"{pin['name']}, {kind}: {result}", flush=True)


if __name__ == "__main__":
    main()
