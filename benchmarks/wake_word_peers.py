"""openWakeWord's and microWakeWord's published models, with the members of `KeywordDetector` that
wake_words.py uses. They need the `benchmarks` extra.
"""

from itertools import chain

import numpy as np

RATE = 16_000
SILENCE = np.zeros(RATE, np.float32)
"""Before and after each recording. Two of them outlast either model's memory of the last one."""


class Peer:
    columns = [0]

    def scores(self, blocks):
        for block in chain([SILENCE], blocks, [SILENCE]):
            samples = (block * 32768).clip(-32768, 32767).astype("<i2")
            pieces = np.split(samples, range(RATE, len(samples), RATE))
            found = [score for piece in pieces if len(piece) for score in self.hear(piece.tobytes())]
            if found:
                yield np.array(found)[:, None]


class OpenWakeWord(Peer):
    threshold, rest = 0.5, 13  # a second, at 80 ms a score

    def __init__(self, name):
        import pyopen_wakeword as library

        self.model = library.OpenWakeWord.from_builtin(library.Model(name))
        self.features = library.OpenWakeWordFeatures.from_builtin()

    def hear(self, data):
        for features in self.features.process_streaming(data):
            yield from self.model.process_streaming(features)


class MicroWakeWord(Peer):
    rest = 100  # a second, at 10 ms a score

    def __init__(self, name):
        import pymicro_wakeword as library

        self.model = library.MicroWakeWord.from_builtin(library.Model(name))
        self.features = library.MicroWakeWordFeatures()
        self.threshold = self.model.probability_cutoff

    def hear(self, data):
        return map(self.model.process_streaming_prob, self.features.process_streaming(data))


def published(word):
    """By name, the peers that have a model of this word."""
    import pymicro_wakeword
    import pyopen_wakeword

    name = word.lower().replace(" ", "_")
    libraries = {OpenWakeWord: pyopen_wakeword, MicroWakeWord: pymicro_wakeword}
    return {
        peer.__name__: peer(name)
        for peer, library in libraries.items()
        if name in {model.value for model in library.Model}
    }
