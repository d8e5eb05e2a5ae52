"""Synthetic data and augmentation that can be traced, reproduced and measured."""

import os
import pkgutil
import sys

# In a checkout, this lets the installed `synth.generators`, `synth.mixes` and `synth.configs` be found.
__path__ = pkgutil.extend_path(__path__, __name__)

# ONNX Runtime reports its use to Microsoft, unless this is set before it loads.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

from synth.api import *  # noqa: F403
from synth.errors import SynthError as SynthError

if "IPython" in sys.modules:
    from synth.signatures import show_options

    show_options()
