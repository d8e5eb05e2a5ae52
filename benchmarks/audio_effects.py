"""Clips a second through three augmentation chains, beside the fastest peers, on one thread.

    python benchmarks/audio_effects.py SPEECH NOISE

Every effect is applied to every one-second clip. All libraries get the same noises and rooms, already
at 16 kHz, and are timed at their best batch size, drawing included. Needs the extra `benchmarks`.
"""

import argparse
import tempfile
import time
import warnings
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import soundfile
import torch
import torchaudio
from threadpoolctl import threadpool_limits

import synth
from synth.data import audio
from synth.generators import audio as ours

RATE, ROOMS = 16_000, 40


def as_files(dataset, folder):
    folder.mkdir()
    for sample in dataset:
        soundfile.write(folder / f"{sample['id']}.wav", audio.decode(sample.data, RATE), RATE)
    return folder


def our_chain(noise, rooms, equalise, shift_pitch):
    return ours.Compose(
        [
            *([ours.PitchShift(p=1)] if shift_pitch else []),
            *([ours.Equalizer(p=1)] if equalise else []),
            ours.Reverb(rooms, p=1),
            ours.BackgroundNoise(noise, p=1),
            ours.Gain(p=1),
            ours.Shift(p=1, edges="wrap"),
        ]
    )


def audiomentations_chain(noise, rooms, equalise, shift_pitch):
    import audiomentations

    chain = audiomentations.Compose(
        [
            *([audiomentations.PitchShift(p=1)] if shift_pitch else []),
            *([audiomentations.SevenBandParametricEQ(p=1)] if equalise else []),
            audiomentations.ApplyImpulseResponse(rooms, p=1),
            audiomentations.AddBackgroundNoise(noise, 5, 30, p=1),
            audiomentations.Gain(p=1),
            audiomentations.Shift(-0.1, 0.1, p=1),
        ]
    )
    return lambda waves, sample_rate: [chain(wave, sample_rate) for wave in waves.numpy()]


def torch_audiomentations_chain(noise, rooms):
    """Its file reader calls two functions that torchaudio has dropped; these read from memory instead."""
    files = {
        str(path): torch.from_numpy(soundfile.read(path, dtype="float32")[0])[None]
        for path in [*noise.iterdir(), *rooms.iterdir()]
    }
    torchaudio.info = lambda path: SimpleNamespace(num_frames=files[str(path)].shape[1], sample_rate=RATE)
    torchaudio.load = lambda path, frame_offset, num_frames: (
        files[str(path)][:, frame_offset : frame_offset + num_frames],
        RATE,
    )
    import torch_audiomentations as peer

    common = {"p": 1, "output_type": "tensor"}
    chain = peer.Compose(
        [
            peer.ApplyImpulseResponse(rooms, **common),
            peer.AddBackgroundNoise(noise, 5, 30, **common),
            peer.Gain(**common),
            peer.Shift(-0.1, 0.1, **common),
        ],
        output_type="tensor",
    )
    return lambda waves, sample_rate: chain(waves[:, None], sample_rate=sample_rate)


def clips_a_second(chain, waves, sizes):
    """The best of several short timings, in CPU time."""
    best, clock = 0.0, time.process_time
    for size in sizes:
        batch = waves[torch.arange(size) % len(waves)]
        for _ in range(5):
            start, done = clock(), 0
            while clock() - start < 0.25:
                chain(batch, sample_rate=RATE)
                done += size
            best = max(best, done / (clock() - start))
    return best


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("speech")
    parser.add_argument("noise")
    args = parser.parse_args()
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    speech = synth.open(args.speech)
    clips = [audio.decode(sample.data, RATE)[:RATE] for sample in speech.samples(speech.table[:256])]
    waves = torch.from_numpy(np.stack([np.pad(clip, (0, RATE - len(clip))) for clip in clips]))
    sizes = (16, 64, 256)
    with tempfile.TemporaryDirectory() as scratch, threadpool_limits(1):
        noise = as_files(synth.open(args.noise), Path(scratch, "noise"))
        rooms = as_files(synth.generate("rooms", count=ROOMS, out=Path(scratch, "r")), Path(scratch, "rooms"))
        chains = {
            "reverb, noise, gain, shift": (False, False),
            "and EQ": (True, False),
            "and pitch": (True, True),
        }
        for name, effects in chains.items():
            speed = clips_a_second(our_chain(noise, rooms, *effects), waves, sizes)
            peers = {}
            if not any(effects):
                peers["torch-audiomentations"] = clips_a_second(
                    torch_audiomentations_chain(noise, rooms), waves, sizes
                )
            peers["audiomentations"] = clips_a_second(
                audiomentations_chain(noise, rooms, *effects), waves, [64]
            )
            others = "".join(
                f"; {peer} {theirs:,.0f} ({speed / theirs:.1f}x)" for peer, theirs in peers.items()
            )
            print(f"{name}: synth {speed:,.0f} clips/s{others}")


if __name__ == "__main__":
    main()
