"""Audio transforms for float `[N, T]` batches, drawn per clip, on the CPU or CUDA."""

from .audiomentations import Audiomentations
from .background import BackgroundNoise
from .effect import AudioChain as Compose
from .filters import BandPass, BandStop, Equalizer, HighPass, LowPass, Prevoicing
from .lead_in import LeadIn
from .levels import Clipping, Distortion, Dynamics, Gain, Level
from .masks import SpecAugment
from .reverb import Reverb
from .shift import Shift
from .telephone import Telephone
from .truncate import Truncate
from .voice import PitchShift, Speed, VoiceChange

__all__ = [
    "Audiomentations",
    "BackgroundNoise",
    "BandPass",
    "BandStop",
    "Clipping",
    "Compose",
    "Distortion",
    "Dynamics",
    "Equalizer",
    "Gain",
    "HighPass",
    "LeadIn",
    "Level",
    "LowPass",
    "PitchShift",
    "Prevoicing",
    "Reverb",
    "Shift",
    "SpecAugment",
    "Speed",
    "Telephone",
    "Truncate",
    "VoiceChange",
]
