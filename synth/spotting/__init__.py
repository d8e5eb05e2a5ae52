"""Keyword spotting: the detector, its training and export, streaming tests, and hard-negative mining."""

from synth.spotting.detector import Detection, KeywordDetector

__all__ = ["Detection", "KeywordDetector"]
