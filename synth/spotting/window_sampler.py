"""Training windows as a stream would give them, spliced from the clips' spectrograms.

A clip holds one whole word near its middle. A stream has words anywhere, between other words, and cut in
half by the window's edge; and most of it is running speech.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from synth.data.columns import Array
from synth.spotting.background import BackgroundFrames
from synth.spotting.clips import TrainingClips
from synth.training.spectrograms import BANDS, log_mel

BATCH = 128
PART, BACKWARDS, BABBLE = 0.12, 0.04, 0.16
"""The shares of the windows that are made into negatives. The rest keep their clip's label."""
MORE_BABBLE, RECORDED = 0.2, 0.75
"""With background recordings: the further share of windows that are running speech, and the share of all
running speech that they supply. Keywords lie beside and over it too, so that real sound does not give a
negative away."""
IN_CONTEXT, OVER_SPEECH, GATED = 0.3, 0.15, 0.15
TEMPO, WARP_BANDS, EQUALISER_DB = 0.2, 1.5, 6.0
MASK_BANDS, MASK_FRAMES = 7, 4
SYLLABLE_FRAMES = (5, 18)


@dataclass(frozen=True)
class WindowSampler:
    clips: TrainingClips
    classes: Array
    weights: Array
    """How often each clip is drawn. They add up to one."""
    keyword: Array
    """Which clips hold a keyword."""
    speech: Array
    unknown: int
    """The class of the negatives that are made here."""
    seed: int
    recorded: BackgroundFrames | None = None

    @cached_property
    def _edges(self) -> dict[str, Array]:
        pools = {"any": True, "keyword": self.keyword, "speech": self.speech}
        return {name: np.cumsum(self.weights * among) for name, among in pools.items()}

    @cached_property
    def _times(self) -> Array:
        return np.arange(self.clips.power.shape[1])

    def _pick(self, pool: str, random: np.random.Generator, *shape: int) -> Array:
        edges = self._edges[pool]
        return np.searchsorted(edges[:-1], random.uniform(0, edges[-1], shape), side="right")

    def batch(self, step: int) -> tuple[Array, Array]:
        """The network's inputs and their classes."""
        random = np.random.default_rng([self.seed, step])
        shares = [PART, BACKWARDS, BABBLE + MORE_BABBLE * (self.recorded is not None)]
        kinds = np.searchsorted(np.cumsum(shares), np.arange(BATCH) / BATCH, side="right")
        part, backwards, babble, whole = (kinds == kind for kind in range(4))
        chosen = np.where(whole, self._pick("any", random, BATCH), self._pick("keyword", random, BATCH))
        power, own, background = self._placed(chosen, part, backwards, random)
        own &= ~babble[:, None]
        in_context = babble | (self.speech[chosen] & (random.random(BATCH) < np.where(part, 0.6, IN_CONTEXT)))
        power = np.where((own | (whole & ~in_context)[:, None])[..., None], power, background)
        power *= (own | (random.random((BATCH, 1)) > GATED))[..., None]
        beside = (in_context[:, None] & ~own & self._sides(own, part, random)) * _gain(random, -8, 3)
        beneath = (self.speech[chosen] & (random.random(BATCH) < OVER_SPEECH))[:, None] * _gain(
            random, -25, -10
        )
        power += (beside + beneath).astype(np.float32)[..., None] * self._running_speech(random)
        return _spec_augment(log_mel(_warped_and_equalised(power, random)), random), np.where(
            whole, self.classes[chosen], self.unknown
        )

    def _placed(
        self, chosen: Array, part: Array, backwards: Array, random: np.random.Generator
    ) -> tuple[Array, Array, Array]:
        """Each clip at a new tempo and place, the frames that its speech takes up, and its background."""
        clips, times, frames = self.clips, self._times, len(self._times)
        start, middle, end = (marks[chosen, None] for marks in (clips.start, clips.middle, clips.end))
        start, end = np.maximum(start - 2, 0), np.minimum(end + 2, frames)
        tempo = np.maximum(np.exp(random.uniform(-TEMPO, TEMPO, (BATCH, 1))), (end - start) / frames)
        head = random.random((BATCH, 1)) < 0.5
        start, end = (
            np.where(part[:, None] & ~head, middle, start),
            np.where(part[:, None] & head, middle, end),
        )
        place = np.where(part[:, None] & (random.random((BATCH, 1)) < 0.4), head, random.random((BATCH, 1)))
        since = (times - place * (frames - (end - start) / tempo)) * tempo
        source = np.floor(np.where(backwards[:, None], end - since, start + since) + 0.5).astype(int)
        quiet = clips.quiet[chosen[:, None], random.integers(clips.quiet.shape[1], size=source.shape)]
        power = clips.power[chosen[:, None], np.where((source >= 0) & (source < frames), source, quiet)]
        return power, (source >= start) & (source < end), clips.power[chosen[:, None], quiet]

    def _sides(self, own: Array, part: Array, random: np.random.Generator) -> Array:
        """Where other speech goes: before the word, after it, or both."""
        after, side = own.cumsum(1) > 0, random.integers(3, size=(BATCH, 1))
        surrounded = side >= np.where(part | ~own.any(1), 1, 2)[:, None]
        return np.asarray(surrounded | (after == side))

    def _running_speech(self, random: np.random.Generator) -> Array:
        speech = self._babble(random)
        if self.recorded is not None:
            real = random.random(BATCH) < RECORDED
            speech[real] = self.recorded.windows(random, int(real.sum()), len(self._times))
        return speech

    def _babble(self, random: np.random.Generator) -> Array:
        """Pieces of many clips in a row. None has more than half of a keyword."""
        clips, pieces = self.clips, len(self._times) // SYLLABLE_FRAMES[0] + 1
        chosen = self._pick("speech", random, BATCH, pieces)
        start, length = clips.start[chosen], clips.end[chosen] - clips.start[chosen]
        longest = np.where(self.keyword[chosen], length // 2, length)
        sizes = np.clip(random.integers(*SYLLABLE_FRAMES, chosen.shape), None, longest).clip(3)
        first = start + (random.random(chosen.shape) * (length - sizes + 1)).astype(int)
        ends = sizes.cumsum(1)
        piece = np.arange(BATCH)[:, None], (self._times[:, None] >= ends[:, None, :-1]).sum(2)
        source = self._times + (first - ends + sizes)[piece]
        return np.asarray(clips.power[chosen[piece], source.clip(0, len(self._times) - 1)])


def _gain(random: np.random.Generator, low_db: float, high_db: float) -> Array:
    return 10 ** (random.uniform(low_db, high_db, (BATCH, 1)) / 10)


def _smooth_curves(random: np.random.Generator, knots: int) -> Array:
    """`[BATCH, BANDS]`: smooth curves between -1 and 1."""
    shares = np.maximum(1 - np.abs(np.linspace(0, knots - 1, BANDS) - np.arange(knots)[:, None]), 0)
    return np.asarray(random.uniform(-1, 1, (BATCH, knots)) @ shares, np.float32)


def _warped_and_equalised(power: Array, random: np.random.Generator) -> Array:
    """Vocal tract length perturbation that moves each formant on its own, and a random equaliser."""
    bands = np.arange(BANDS, dtype=np.float32)
    source = (bands + WARP_BANDS * _smooth_curves(random, 5)).clip(0, BANDS - 1)
    mixture = np.maximum(1 - np.abs(source[:, None, :] - bands[:, None]), 0)
    return np.asarray(power @ (mixture * 10 ** (EQUALISER_DB / 10 * _smooth_curves(random, 8))[:, None, :]))


def _spec_augment(inputs: Array, random: np.random.Generator) -> Array:
    """SpecAugment: one time mask and one frequency mask."""

    def unmasked(size: int, widest: int) -> Array:
        since = np.arange(size) - random.integers(size, size=(BATCH, 1))
        return np.asarray((since < 0) | (since >= random.integers(widest + 1, size=(BATCH, 1))))

    inputs *= unmasked(inputs.shape[1], MASK_FRAMES)[:, :, None] & unmasked(BANDS, MASK_BANDS)[:, None, :]
    return inputs
