"""What encoders of any precision do to an image or a clip before their network sees it."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from synth.data.columns import Array

MAX_ASPECT = 4
PIECE_SECONDS, STEP_SECONDS = 30, 0.2


def middle_of(pixels: Array) -> Array:
    """A very thin image is cropped to its middle first: resized by its short side, it would fill memory."""
    height, width = pixels.shape[:2]
    top, left = (max(long - MAX_ASPECT * short, 0) // 2 for long, short in ((height, width), (width, height)))
    return pixels[top : height - top, left : width - left]


def mean_frames(waves: Sequence[Array], rate: int, frames_of: Callable[[list[Array]], Any]) -> list[Any]:
    """Each wave's mean over its own frames. Pieces are padded to a multiple of 0.2 s, whatever the batch.

    Args:
        waves: Of any lengths.
        rate: Their sample rate.
        frames_of: Gives an array or a tensor `[pieces, frames, width]` for pieces of one length.
    """
    longest, step = (round(seconds * rate) for seconds in (PIECE_SECONDS, STEP_SECONDS))
    by_length = defaultdict(list)
    for item, wave in enumerate(waves):
        for start in range(0, len(wave), longest):
            piece = wave[start : start + longest]
            by_length[-(-len(piece) // step) * step].append((item, piece))
    sums: list[Any] = [0] * len(waves)
    for length, pieces in by_length.items():
        at_once = max(len(waves), longest // length)  # a long clip's pieces take turns
        for some in (pieces[start : start + at_once] for start in range(0, len(pieces), at_once)):
            frames = frames_of([np.pad(piece, (0, length - len(piece))) for _, piece in some])
            for (item, piece), own in zip(some, frames, strict=True):
                sums[item] += own[: -(-len(own) * len(piece) // length)].mean(0) * len(piece)
    return [total / len(wave) for total, wave in zip(sums, waves, strict=True)]
