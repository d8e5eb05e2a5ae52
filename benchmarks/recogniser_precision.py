"""The default speech recogniser in int8 beside float32: python benchmarks/recogniser_precision.py WORDS

WORDS has a folder of real clips for each word. Each clip is checked against its own word and against another.
"""

import sys
import time
from pathlib import Path

import numpy as np
import torch

from synth.data import audio
from synth.models.pretrained import Pretrained
from synth.models.recogniser import DEFAULT_MODEL, RATE, Recogniser


def main():
    torch.set_num_threads(1)
    files, pretrained = sorted(Path(sys.argv[1]).glob("*/*"))[::2], Pretrained.find(DEFAULT_MODEL)
    waves, own = (
        [audio.decode(file.read_bytes(), RATE) for file in files],
        [file.parent.name for file in files],
    )
    others = np.roll(own, len(own) // 2)
    network, _ = pretrained.network("cpu", "AutoModelForCTC", exact=True)
    int8, float32 = Recogniser(pretrained, "cpu"), Recogniser(pretrained, "cpu")
    float32.logits = lambda samples: network(torch.from_numpy(samples)[None]).logits[0].numpy()
    for name, recogniser in (("int8", int8), ("float32", float32)):
        start = time.process_time()
        heard = [*map(recogniser.hear, waves)]
        seconds = (time.process_time() - start) / len(waves)
        right = sum(each.transcript == word for each, word in zip(heard, own, strict=True))
        rejected = [
            sum(each.doubt(word) > 1 for each, word in zip(heard, words, strict=True))
            for words in (own, others)
        ]
        print(
            f"{name}: {seconds:.3f} s a clip. Of {len(waves)}, {right} are transcribed exactly; "
            f"the own word is rejected in {rejected[0]}, and another in {rejected[1]}."
        )


if __name__ == "__main__":
    main()
