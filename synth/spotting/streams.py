"""Training streams, spliced from the clips' spectrograms.

A clip holds one whole word near its middle. A stream has words anywhere: after a pause, between other words
and over them; and most of it is running speech.
"""

from dataclasses import dataclass

import numpy as np

from synth.data.columns import Array
from synth.spotting.frames import RunningSound, Words
from synth.spotting.network import STRIDE
from synth.spotting.perturbation import band_masks, equalisers, warps
from synth.training.spectrograms import EPSILON

FRAMES, PIECES = 6400, 160
"""Of a stream. More pieces are drawn than usually fit."""
RUNNING, KEYWORD, OTHER, PART, BACKWARDS, SYLLABLE = range(6)
RUNNING_FRAMES, SYLLABLE_FRAMES, SYLLABLES = (90, 130), (5, 18), 5
PAUSE_BEFORE, PAUSE_AFTER = (4, 30), (8, 26)
NO_PAUSE, PART_NO_PAUSE, GATED, OVER_TALK, OVER_NOISE = 0.2, 0.5, 0.12, 0.2, 0.6
TEMPO, UNEVEN_FRAMES = 0.2, 1.5
LATEST, UNSURE_AFTER = 17, 30
"""Frames after a keyword's end: by which it must have been found, and from which it must not be any more."""


@dataclass(frozen=True)
class TrainingSettings:
    shares: tuple[float, ...]
    """Of the first five kinds of piece. Without running speech, syllables of any clips stand in for it."""
    warp_bands: float
    shift_bands: float
    equaliser_db: float
    imitation: float
    """The weight of the teacher's targets in the loss."""


WITH_TALK = TrainingSettings(
    (0.6, 0.2, 0.12, 0.06, 0.02), warp_bands=3.2, shift_bands=2, equaliser_db=9, imitation=120
)
WORDS_ALONE = TrainingSettings(
    (0.35, 0.3, 0.22, 0.1, 0.03), warp_bands=1.5, shift_bands=1, equaliser_db=4, imitation=60
)
"""Strong perturbation helps to find a wake word in talk, but blurs short commands with other words."""


@dataclass(frozen=True)
class Stream:
    power: Array
    """`[FRAMES, BANDS]`"""
    unmasked: Array
    """Of the same shape: what SpecAugment leaves."""
    targets: Array
    """`[FRAMES, TARGETS]`: the teacher's."""
    is_taught: Array
    """For each frame, whether its target counts."""
    piece: Array
    """For each score: the number of its piece."""
    classes: Array
    """For each score: the class that it should show, or -1 if none."""
    is_negative: Array
    """For each score: whether no keyword may show. Else one of its piece's scores must show the class."""


@dataclass(frozen=True)
class _Pieces:
    kind: Array
    clip: Array
    start: Array
    end: Array
    is_head: Array
    """For a part: whether it is the word's beginning."""


@dataclass(frozen=True)
class StreamSampler:
    words: Words
    running: RunningSound | None
    unknown: int
    """The class of the negatives that are made here."""
    seed: int

    @property
    def settings(self) -> TrainingSettings:
        return WITH_TALK if self.running else WORDS_ALONE

    def stream(self, step: int) -> Stream:
        random, words, settings = np.random.default_rng([self.seed, step]), self.words, self.settings
        pieces = self._pieces(random)
        kind, count = pieces.kind, len(pieces.kind)
        tempo = np.exp(random.uniform(-TEMPO, TEMPO, count))
        length = np.maximum((pieces.end - pieces.start) / tempo, 1).astype(int)
        joined = np.select([np.isin(kind, (RUNNING, SYLLABLE)), kind == PART], [1, PART_NO_PAUSE], NO_PAUSE)
        before, after = (
            random.integers(*pause, count) * (random.random(count) >= joined)
            for pause in (PAUSE_BEFORE, PAUSE_AFTER)
        )
        sizes = before + length + after
        sizes[-1] += FRAMES
        firsts = np.cumsum(sizes) - sizes
        piece = np.repeat(np.arange(count), sizes)[:FRAMES]
        since = np.arange(FRAMES) - (firsts + before)[piece]
        own = (since >= 0) & (since < length[piece])

        sway = np.sin(since * random.uniform(0.1, 0.35, count)[piece] + random.uniform(0, 7, count)[piece])
        moved = since * tempo[piece] + UNEVEN_FRAMES * sway * np.sin(
            np.pi * (since / length[piece]).clip(0, 1)
        )
        source = np.rint(
            np.where(kind[piece] == BACKWARDS, pieces.end[piece] - moved, pieces.start[piece] + moved)
        ).astype(int)
        is_running, clip = own & (kind[piece] == RUNNING), pieces.clip[piece]
        is_uncut = np.where(kind[piece] == PART, (since < 0) == pieces.is_head[piece], kind[piece] <= OTHER)
        in_clip = (own | is_uncut) & (source >= 0) & (source < words.clips.length) & (kind[piece] != RUNNING)
        quiet = words.quiet[clip, random.integers(words.quiet.shape[1], size=FRAMES)]
        frames = words.clips.frames[clip * words.clips.length + np.where(in_clip, source, quiet)]
        if self.running:
            frames[is_running] = self.running.clips.frames.take(source[is_running], mode="wrap")

        def levelled(power: Array) -> Array:
            return np.asarray(
                power / (np.maximum.reduceat(power.max(1), firsts[firsts < FRAMES])[piece, None] + EPSILON)
            )

        power = levelled(frames["power"] * (own | (random.random(count) > GATED)[piece])[:, None])
        beneath, gains = self._beneath(kind, piece, np.arange(FRAMES) - firsts[piece], random)
        power = warps(power, piece, settings.warp_bands, settings.shift_bands, random)
        power = power + levelled(beneath) * gains[piece, None]
        power *= equalisers(count, settings.equaliser_db, random)[piece]
        is_taught = (is_running | in_clip) & (kind[piece] != BACKWARDS)
        labels = self._labels(pieces, firsts + before, length, piece[STRIDE - 1 :: STRIDE])
        return Stream(power, band_masks(count, random)[piece], frames["target"], is_taught, *labels)

    def _pieces(self, random: np.random.Generator) -> _Pieces:
        words = self.words
        shares = np.array(self.settings.shares) * [1, 1, bool(words.others), 1, 1]
        kind = np.r_[KEYWORD, random.choice(len(shares), PIECES, p=shares / shares.sum())]
        if not self.running:
            kind = np.where(kind == RUNNING, SYLLABLE, kind).repeat(np.where(kind == RUNNING, SYLLABLES, 1))
        count = len(kind)
        is_other = (kind == OTHER) | ((kind == SYLLABLE) & (random.random(count) < 0.6) & bool(words.others))
        pools = (words.others, words.keywords, words.located)
        others, keywords, located = (pool.draw(random, count) for pool in pools)
        clip = np.select([is_other, kind == KEYWORD], [others, keywords], located)
        start, end = words.start[clip], words.end[clip]
        is_head = random.random(count) < 0.6
        cut = (start + (end - start) * random.uniform(0.35, np.where(is_head, 0.65, 0.6))).astype(int)
        size = np.minimum(random.integers(*SYLLABLE_FRAMES, count), (end - start) // 2)
        syllable = (start + random.random(count) * (end - start - size)).astype(int)
        talk = self.running.draw(random, count) if self.running else start
        cases = [kind == RUNNING, kind == SYLLABLE, (kind == PART) & is_head, kind == PART]
        ends = [talk + random.integers(*RUNNING_FRAMES, count), syllable + size, cut, end]
        return _Pieces(
            kind,
            clip,
            np.select(cases, [talk, syllable, start, cut], start),
            np.select(cases, ends, end),
            is_head,
        )

    def _beneath(
        self, kind: Array, piece: Array, since: Array, random: np.random.Generator
    ) -> tuple[Array, Array]:
        """Talk under any piece, so that real sound does not give a negative away; and noise under talk."""
        count, clips = len(kind), self.words.clips
        is_talk = (random.random(count) < OVER_TALK) & bool(self.running or self.words.others)
        is_noise = (random.random(count) < OVER_NOISE) & (kind == RUNNING) & bool(self.words.noises)
        clip = np.where(is_talk, self.words.others.draw(random, count), self.words.noises.draw(random, count))
        power = clips.frames["power"][clip[piece] * clips.length + since % clips.length]
        if self.running:
            places = (self.running.draw(random, count)[piece] + since)[is_talk[piece]]
            power[is_talk[piece]] = self.running.clips.frames["power"][
                places % len(self.running.clips.frames)
            ]
        decibels = np.where(is_talk, random.uniform(-25, -8, count), random.uniform(-55, -15, count))
        return power, (10 ** (decibels / 10) * (is_talk | is_noise)).astype(np.float32)

    def _labels(self, pieces: _Pieces, starts: Array, lengths: Array, piece: Array) -> tuple[Array, ...]:
        """A keyword takes over the scores just after its end. Those around them are not judged."""
        classes = np.where(pieces.kind == OTHER, self.words.classes[pieces.clip], self.unknown)[piece]
        is_negative, piece = np.ones(len(piece), bool), piece.copy()
        zones = []
        for number in np.flatnonzero((pieces.kind == KEYWORD) & (starts < FRAMES)):
            clip, length, end = pieces.clip[number], lengths[number], starts[number] + lengths[number]
            early, unsure = (
                (3, 0.3 * length) if self.words.is_located[clip] else (0.45 * length, 0.7 * length)
            )
            around = slice(max(int(end - unsure), 0) // STRIDE, (end + UNSURE_AFTER) // STRIDE)
            classes[around], is_negative[around] = -1, False
            if end + LATEST < FRAMES:
                zones.append(
                    (slice(max(int(end - early), 0) // STRIDE, (end + LATEST) // STRIDE), number, clip)
                )
        for zone, number, clip in zones:
            classes[zone], piece[zone] = self.words.classes[clip], number
        return piece, classes, is_negative
