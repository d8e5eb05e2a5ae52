"""The names that programs and plug-ins import."""

import inspect
import re
from pathlib import Path

from synth import api

ROOT = Path(__file__).parents[2]


def test_every_function_documents_its_arguments():
    for function in (getattr(api, name) for name in api.__all__):
        documented = re.findall(r"^    (\w+): ", inspect.getdoc(function), re.MULTILINE)
        assert documented == [*inspect.signature(function).parameters], function


def test_the_example_plugin_needs_one_import():
    source = (ROOT / "examples" / "gan_plugin" / "synth_gan.py").read_text("utf-8")
    assert re.findall(r"(?:from|import) (synth\S*)", source) == ["synth.plugin"]


def test_the_plugin_page_shows_the_example():
    shown = re.search(r"```python\n(.*?)```", (ROOT / "docs" / "plugins.md").read_text("utf-8"), re.DOTALL)[1]
    assert (ROOT / "examples" / "gan_plugin" / "synth_gan.py").read_text("utf-8").endswith(shown)
