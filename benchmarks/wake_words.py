"""Recall of wake words that were trained with no real positives.

    python benchmarks/wake_words.py POSITIVES NEGATIVES OUT [--noise DIR] [--mine DIR...] [--talk DIR]

POSITIVES has a folder of real clips for each wake word. Each word gets `synth kws` and `synth spotter` with
their defaults. The threshold is the lowest that accepts at most 0.5% of the clips in NEGATIVES.
--mine adds a second round, with what `synth mine` finds in these recordings.
--talk adds `synth stream` on running speech, which nothing is trained on.
"""

import argparse
from pathlib import Path

import numpy as np

import synth
from synth.data import audio
from synth.measure.scores import percent
from synth.spotting.detector import KeywordDetector
from synth.spotting.tradeoff import rate, share_missed
from synth.training.spectrograms import RATE

ACCEPTED = 0.005


def best_scores(detector, folder):
    waves = (audio.decode(clip.data, RATE) for clip in synth.open(folder))
    return np.array([detector.best(wave)[detector.columns[0]] for wave in waves])


def recall(scores, threshold):
    missed = share_missed(scores, threshold)
    return percent({"value": 1 - missed["value"], "low": 1 - missed["high"], "high": 1 - missed["low"]})


def score(title, model, positives, negatives, talk):
    for file in ("model.onnx", "model-int8.onnx"):
        detector = KeywordDetector.open(model / file)
        said, others = best_scores(detector, positives), best_scores(detector, negatives)
        threshold = np.nextafter(np.sort(others)[::-1][int(ACCEPTED * len(others))], np.float32(2))
        print(
            f"{title}, {file}: recall {recall(said, threshold)} of {len(said)} at {threshold:.3f}, which "
            f"accepts {(others >= threshold).sum()} of {len(others):,}. At the suggested "
            f"{detector.threshold}: {recall(said, detector.threshold)}, "
            f"accepting {(others >= detector.threshold).sum()}.",
            flush=True,
        )
    if talk:
        report = synth.stream(model, positives=positives, negatives=talk)
        within = [point for point in report["curve"] if point["false_alarms_per_hour"]["value"] <= 2]
        print(
            f"{title}, {report['hours']:.2f} hours of talk: {rate(report['false_alarms_per_hour'])} "
            "false alarms an hour at the suggested threshold; "
            f"{percent(within[-1]['false_rejects'])} missed at 2 an hour.",
            flush=True,
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("positives", "negatives", "out", "--noise", "--kokoro-voices", "--talk"):
        parser.add_argument(name, type=Path)
    parser.add_argument("--mine", type=Path, nargs="+")
    given = parser.parse_args()
    voices = {"kokoro_voices": given.kokoro_voices}
    for positives in sorted(path for path in given.positives.iterdir() if path.is_dir()):
        word, out, mined = positives.name, given.out / positives.name, {}
        for number in (1, 2) if given.mine else (1,):
            data = synth.kws([word], out=out / "data", noise=given.noise, **voices, **mined)
            model = out / f"model-{data.fingerprint[:8]}"
            synth.spotter(data, out=model)
            score(f"{word}, round {number}", model, positives, given.negatives, given.talk)
            if given.mine and not mined:
                synth.mine(model, recordings=given.mine, out=out / "mined", **voices)
                mined = {"negative_clips": out / "mined"}


if __name__ == "__main__":
    main()
