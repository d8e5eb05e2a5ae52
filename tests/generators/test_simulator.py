"""The MuJoCo example. It is skipped unless MuJoCo is installed; with no display, set MUJOCO_GL=egl too."""

import runpy
from pathlib import Path

import numpy as np
import pytest

import synth
from synth.data import image
from synth.data.objects import Objects

EXAMPLE = Path(__file__).parents[2] / "examples" / "mujoco_plugin" / "synth_mujoco.py"


def test_masks_are_the_pixels_that_their_bodies_colour_and_scenes_replay(tmp_path):
    pytest.importorskip("mujoco")
    tabletop = runpy.run_path(str(EXAMPLE))["Tabletop"]
    made = synth.generate(tabletop, count=3, size=64, out=tmp_path / "out")
    assert synth.verify(made)["identical"] == 3
    for sample in made:
        red_on_blue = [[[0, 0, 1]] * 2] + [[[1, 0, 0]] * 2] * 6
        again = tabletop(size=64).scene(sample.row | {"colours": red_on_blue, "gloss": [0] * 7})
        red, objects = image.decode(again.media.data)[..., 0] > 0, Objects.from_row(sample.row)
        assert (objects.masks.sum(0) == red).all()
        for mask, box in zip(objects.masks, objects.boxes, strict=True):
            rows, columns = np.nonzero(mask)
            assert box.tolist() == [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
