import pytest
from lineages import write_album

from synth.engine.generator import Generator


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SYNTH_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def photos(tmp_path):
    return write_album(tmp_path / "photos")


@pytest.fixture
def rendered(monkeypatch):
    """The id of every row that a generator renders."""
    found, render = [], Generator.render_checked
    monkeypatch.setattr(Generator, "render_checked", lambda s, b: found.extend(b["id"]) or render(s, b))
    return found
