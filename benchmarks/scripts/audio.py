"""What a user would write for 8 views of each recording: python audio.py CLIPS NOISE ROOMS OUT

The effects are those of Synth's default chain, with its probabilities, less prevoicing and the change of
formants, which audiomentations lacks.
"""

import os
import sys
from multiprocessing import Pool
from pathlib import Path

os.environ["OMP_NUM_THREADS"] = "1"

import audiomentations as A
import soundfile

clips, noise, rooms, out = map(Path, sys.argv[1:])
augment = A.Compose(
    [
        A.PitchShift(p=0.8),
        A.TimeStretch(0.8, 1.2, p=1),
        A.GainTransition(-6, 6, p=0.8),
        A.Shift(-0.3, 0.3, "seconds", p=1),
        A.ApplyImpulseResponse(rooms, p=0.4),
        A.SevenBandParametricEQ(p=1),
        A.HighPassFilter(50, 400, p=0.3),
        A.LowPassFilter(3500, 7500, p=0.3),
        A.BandStopFilter(p=0.9),
        A.TanhDistortion(p=0.15),
        A.AddBackgroundNoise(noise, 3, 55, p=1),
        A.Gain(-12, 6, p=1),
    ]
)


def write_views(path):
    (wave, rate), folder = soundfile.read(path, dtype="float32"), out / path.parent.name
    folder.mkdir(parents=True, exist_ok=True)
    for view in range(8):
        soundfile.write(folder / f"{path.stem}-{view}.wav", augment(wave, rate), rate)


if __name__ == "__main__":
    with Pool(len(os.sched_getaffinity(0))) as pool:
        pool.map(write_views, sorted(clips.glob("*/*")), chunksize=4)
