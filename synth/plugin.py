"""The one import that a plug-in needs."""

from synth.api import augmenter, generator
from synth.data import audio, image
from synth.data.columns import Array, Columns
from synth.data.dataset import Dataset, Sample
from synth.data.digest import file_sha256
from synth.data.media import Media
from synth.data.objects import Objects
from synth.data.record import Model
from synth.data.rows import Rows
from synth.engine.checks import Finding
from synth.engine.draws import Draws
from synth.engine.generator import Augmenter, Batch, Generator, Prepared, Rendered
from synth.engine.measure import Measure
from synth.engine.options import Input, LocalPath, Role
from synth.engine.selector import Selection, Selector
from synth.errors import SynthError
from synth.report.schema import Report, Table

__all__ = [
    "Array",
    "Augmenter",
    "Batch",
    "Columns",
    "Dataset",
    "Draws",
    "Finding",
    "Generator",
    "Input",
    "LocalPath",
    "Measure",
    "Media",
    "Model",
    "Objects",
    "Prepared",
    "Rendered",
    "Report",
    "Role",
    "Rows",
    "Sample",
    "Selection",
    "Selector",
    "SynthError",
    "Table",
    "audio",
    "augmenter",
    "file_sha256",
    "generator",
    "image",
]
