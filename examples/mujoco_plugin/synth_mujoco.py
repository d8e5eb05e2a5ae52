"""A Synth generator with domain randomisation: bodies fall on a table in MuJoCo, which also labels them."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from pydantic import Field

from synth.plugin import Batch, Columns, Draws, Generator, Objects, Rendered, image

SHAPES = ("box", "sphere", "cylinder", "capsule")
PATTERNS = ("flat", "checker", "gradient")
LIGHTS, STEPS = 2, 400


def numbers(values: Any) -> str:
    return " ".join(map(str, np.ravel(values)))


def world(row: dict[str, Any], size: int) -> str:
    """A plan row as MJCF. Geom 0 is the table, and the bodies follow."""
    surfaces = enumerate(zip(row["patterns"], row["colours"], row["gloss"], strict=True))
    assets = (
        f'<texture name="{i}" type="{"cube" if i else "2d"}" builtin="{PATTERNS[pattern]}" width="64" '
        f'height="64" rgb1="{numbers(first)}" rgb2="{numbers(second)}"/>'
        f'<material name="{i}" texture="{i}" texuniform="{str(not i).lower()}" '
        f'texrepeat="{numbers(row["tiling"])}" specular="{gloss}"/>'
        for i, (pattern, (first, second), gloss) in surfaces
    )
    lights = (
        f'<light pos="{x} {y} 3" dir="{-x} {-y} -3" diffuse="{numbers(colour)}" cutoff="60"/>'
        for (x, y), colour in zip(row["light_places"], row["light_colours"], strict=True)
    )
    drawn = zip(row["shapes"][: row["bodies"]], row["sizes"], row["places"], row["turns"], strict=False)
    bodies = (
        f'<body pos="{x} {y} {0.2 + 0.1 * i}" quat="{numbers(turn)}"><freejoint/>'
        f'<geom type="{SHAPES[shape]}" size="{numbers(sizes)}" material="{i + 1}" condim="6" '
        'friction="1 0.02 0.02"/></body>'
        for i, (shape, sizes, (x, y), turn) in enumerate(drawn)
    )
    # Without multisampling, each pixel shows one body, so that the masks are exact.
    return f"""<mujoco>
      <visual>
        <global offwidth="{size}" offheight="{size}" fovy="{row["fovy"]}"/>
        <quality offsamples="0" shadowsize="2048"/>
        <headlight ambient="0.2 0.2 0.2" diffuse="0.15 0.15 0.15" specular="0 0 0"/>
      </visual>
      <asset>{"".join(assets)}</asset>
      <worldbody><geom type="plane" size="6 6 1" material="0"/>{"".join([*lights, *bodies])}</worldbody>
    </mujoco>"""


class Tabletop(Generator):
    """Render bodies on a table in MuJoCo, with random textures, lights and cameras, and exact masks."""

    name, libraries, threaded, tolerance = "tabletop", ("mujoco",), False, 2 / 255

    size: int = Field(256, ge=16, le=4096)
    """The images' side in pixels."""
    max_bodies: int = Field(6, ge=1, le=12)
    """The most bodies in a scene."""

    def plan(self, draws: Draws, bases: Any) -> Columns:
        most = self.max_bodies
        return {
            "bodies": 1 + draws.integers("bodies", most),
            "shapes": draws.integers("shapes", len(SHAPES), most),
            "sizes": draws.uniform("sizes", 0.05, 0.12, (most, 3)),
            "places": draws.uniform("places", -0.35, 0.35, (most, 2)),
            "turns": draws.normal("turns", (most, 4)),
            "patterns": draws.integers("patterns", len(PATTERNS), most + 1),
            "colours": draws.uniform("colours", shape=(most + 1, 2, 3)),
            "gloss": draws.uniform("gloss", 0, 0.6, most + 1),
            "tiling": draws.uniform("tiling", 1, 8, 2),
            "light_places": draws.uniform("light_places", -2, 2, (LIGHTS, 2)),
            "light_colours": draws.uniform("light_colours", 0.2, 0.6, (LIGHTS, 3)),
            "camera": draws.uniform("camera", (0, -80, 1.0), (360, -30, 1.6), 3),
            "fovy": draws.uniform("fovy", 35, 55),
        }

    def render(self, batch: Batch) -> Sequence[Rendered]:
        return [self.scene(row) for row in batch.rows.to_pylist()]

    def scene(self, row: dict[str, Any]) -> Rendered:
        import mujoco

        model = mujoco.MjModel.from_xml_string(world(row, self.size))
        data, camera = mujoco.MjData(model), mujoco.MjvCamera()
        mujoco.mj_step(model, data, STEPS)
        camera.azimuth, camera.elevation, camera.distance = row["camera"]
        with mujoco.Renderer(model, self.size, self.size) as renderer:
            renderer.update_scene(data, camera)
            pixels = renderer.render()
            renderer.enable_segmentation_rendering()
            geoms = renderer.render()[..., 0]
        seen = np.unique(geoms[geoms > 0])
        if not len(seen):
            return Rendered(rejected="no body is in view")
        labels = [SHAPES[row["shapes"][geom - 1]] for geom in seen]
        return Rendered(
            image.encode(pixels), Objects.from_masks(geoms == seen[:, None, None], labels).to_columns()
        )
