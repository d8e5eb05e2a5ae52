"""What a sample looks and sounds like in the page."""

import cv2
import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from synth.data import audio, image
from synth.data.columns import Array
from synth.data.dataset import Sample
from synth.data.objects import Objects
from synth.report.elements import COLOURS, LONGEST_S

RATE, WINDOW, RANGE_DB = 16_000, 400, 70
MASK_OPACITY, LOSSLESS_SIDE = 0.45, 128


def picture(sample: Sample, side: int, seconds: int = LONGEST_S) -> tuple[str, bytes]:
    """The media type and bytes of an image with its masks, or of a clip's spectrogram."""
    if sample["media"] == "audio":
        pixels = _spectrogram(audio.decode(sample.data or b"", RATE)[: seconds * RATE], side)
    else:
        objects, longest = Objects.from_row(sample.row), max(sample["width"], sample["height"])
        has_masks = objects is not None and (objects.masks is not None or objects.class_mask is not None)
        pixels = _with_masks(image.decode(sample.data or b"", 1 if has_masks else longest / side), objects)
        if max(pixels.shape[:2]) <= LOSSLESS_SIDE:
            return "image/png", image.encode(pixels).data
        pixels = image.within(pixels, side)
    return "image/jpeg", image.encode(pixels, "jpg").data


def sound(sample: Sample, seconds: int = LONGEST_S) -> tuple[str, bytes]:
    """Every browser plays 16-bit WAV."""
    rate = min(max(sample["sample_rate"], 8000), 48_000)
    return "audio/wav", audio.encode(audio.decode(sample.data or b"", rate)[: seconds * rate], rate).data


def _spectrogram(wave: Array, width: int) -> Array:
    frames = sliding_window_view(np.pad(wave, WINDOW // 2), WINDOW)
    frames = frames[np.linspace(0, len(frames) - 1, width).astype(int)] * np.hanning(WINDOW)
    levels = 20 * np.log10(np.abs(np.fft.rfft(frames, 1024)) + 1e-5)
    bands = np.geomspace(512 + 45, 45 + 2, width * 5 // 8).round().astype(int) - 45  # the mel scale
    shades = (levels[:, bands].T - max(levels.max(), -20)) / RANGE_DB + 1
    coloured = cv2.applyColorMap((shades.clip(0, 1) * 255).astype(np.uint8), cv2.COLORMAP_MAGMA)
    return np.ascontiguousarray(coloured[..., ::-1])


def _with_masks(pixels: Array, objects: Objects | None) -> Array:
    if objects is None:
        return pixels
    masks = [] if objects.masks is None else list(objects.masks > 0)
    if objects.class_mask is not None:
        numbers = np.setdiff1d(objects.class_mask, [0, objects.ignore_index])
        masks += [objects.class_mask == number for number in numbers]
    tinted = np.array(np.broadcast_to(np.atleast_3d(pixels), (*pixels.shape[:2], 3)))
    for number, mask in enumerate(masks):
        colour = np.frombuffer(bytes.fromhex(COLOURS[number % len(COLOURS)][1:]), np.uint8)
        tinted[mask] = tinted[mask] * (1 - MASK_OPACITY) + colour * MASK_OPACITY
    return tinted
