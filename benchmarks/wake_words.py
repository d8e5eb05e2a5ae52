"""Recall of wake words that were trained with no real positives.

    python benchmarks/wake_words.py POSITIVES NEGATIVES OUT [--words WORD...] [--noise DIR] [--talk DIR]
        [--background DIR...] [--guard MODEL] [--mine DIR...] [--models synth peers]
        [--per-word N] [--sentences N] [--steps N]

POSITIVES has a folder of real clips for each wake word. Each word gets `synth kws` and `synth spotter` with
their defaults. Recall is given at the suggested threshold, and at the lowest that accepts at most 0.5% of the
clips of other words in NEGATIVES.
--talk counts false alarms in running speech, which nothing is trained on, and adds the recall at 0.5 an hour.
--background adds a model that also learns from these recordings.
--mine adds a further round, with what `synth mine` finds in these recordings.
--models peers scores openWakeWord's and microWakeWord's published models of the words that have one.
"""

import argparse
from pathlib import Path

import numpy as np
from wake_word_peers import published

import synth
from synth.measure.scores import percent
from synth.spotting import KeywordDetector
from synth.spotting.recordings import blocks
from synth.spotting.tradeoff import alarms_in, per_hour, rate, share_missed
from synth.spotting.trained_on import heard_before

ACCEPTED, PER_HOUR, LOWEST = 0.005, 0.5, 0.001


def scores_in(detector, dataset):
    """For each recording, the keyword's scores in pieces."""
    for row in dataset.table.to_pylist():
        yield (piece[:, detector.columns] for piece in detector.scores(blocks(dataset, row)))


def best_scores(detector, dataset):
    return np.array([max(piece.max() for piece in pieces) for pieces in scores_in(detector, dataset)])


def recall(scores, threshold):
    missed = share_missed(scores, threshold)
    return percent({"value": 1 - missed["value"], "low": 1 - missed["high"], "high": 1 - missed["low"]})


def score(title, detector, positives, negatives, talk):
    said, others = best_scores(detector, positives), best_scores(detector, negatives)
    threshold = np.nextafter(np.sort(others)[::-1][int(ACCEPTED * len(others))], np.float32(2))
    print(
        f"{title}: recall {recall(said, threshold)} of {len(said)} at {threshold:.3f}, which accepts "
        f"{(others >= threshold).sum()} of {len(others):,}. At the suggested {detector.threshold}: "
        f"{recall(said, detector.threshold)}, accepting {(others >= detector.threshold).sum()}.",
        flush=True,
    )
    if talk:
        thresholds = np.unique([*said[said > LOWEST], detector.threshold, np.inf])  # where recall changes
        alarms = sum(alarms_in(pieces, thresholds, detector.rest) for pieces in scores_in(detector, talk))
        hours = sum(talk.table["duration"].to_pylist()) / 3600
        suggested = int(alarms[np.searchsorted(thresholds, detector.threshold)])
        threshold = thresholds[np.argmax(alarms <= PER_HOUR * hours)]
        print(
            f"{title}, {hours:.2f} hours of talk: {rate(per_hour(suggested, hours))} false alarms an hour at "
            f"the suggested threshold; recall {recall(said, threshold)} at {PER_HOUR} an hour.",
            flush=True,
        )


def rounds(word, out, given):
    """Each round's name and model. A round keeps what the one before it added."""
    voices = {"kokoro_voices": given.kokoro_voices}
    added = {"per_word": given.per_word, "sentences": given.sentences}

    def trained():
        data = synth.kws([word], out=out / "data", noise=given.noise, **voices, **added)
        model = out / f"model-{data.fingerprint[:8]}"
        synth.spotter(data, out=model, steps=given.steps)
        if given.talk and heard_before(model / "model.onnx", synth.open(given.talk).table).any():
            raise SystemExit("The model was trained on some of --talk.")
        return model

    yield "defaults", (model := trained())
    if given.background:
        added |= {"background": given.background, "guard": given.guard}
        yield "with background", (model := trained())
    if given.mine:
        synth.mine(model, recordings=given.mine, out=out / "mined", **voices)
        added["negative_clips"] = out / "mined"
        yield "with mined clips", trained()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    for name in ("positives", "negatives", "out", "--noise", "--kokoro-voices", "--talk"):
        parser.add_argument(name, type=Path)
    for name in ("--background", "--mine"):
        parser.add_argument(name, type=Path, nargs="+")
    parser.add_argument("--guard")
    for name in ("--per-word", "--sentences", "--steps"):
        parser.add_argument(name, type=int)
    parser.add_argument("--words", nargs="+")
    parser.add_argument("--models", nargs="+", choices=["synth", "peers"], default=["synth"])
    given = parser.parse_args()
    for word in given.words or sorted(path.name for path in given.positives.iterdir() if path.is_dir()):
        others = synth.open(given.negatives).where(f"label is distinct from '{word}'")
        sounds = synth.open(given.positives / word), others, given.talk and synth.open(given.talk)
        for name, peer in published(word).items() if "peers" in given.models else ():
            score(f"{word}, {name}", peer, *sounds)
        for name, model in rounds(word, given.out / word, given) if "synth" in given.models else ():
            for file in ("model.onnx", "model-int8.onnx"):
                score(f"{word}, {name}, {file}", KeywordDetector.open(model / file), *sounds)


if __name__ == "__main__":
    main()
