"""`synth ui`: the stage that serves the studio."""

from pathlib import Path
from typing import Annotated

from pydantic import Field

from synth.engine.options import ONE_OR_MANY, LocalPath, Role
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.report.schema import Report


class Ui(Stage):
    """Open the studio: browse, generate, measure, mix and review in a browser."""

    name = "ui"
    makes_dataset = False

    workspace: Annotated[LocalPath, Role.POSITIONAL] = Field(Path("data"), validate_default=True)
    """The folder that holds the datasets, and that new ones are written to."""
    port: int | None = Field(None, ge=0, le=65535)
    """The port to listen on. By default, the first free one from 7860. With 0, the system picks one."""
    allow: Annotated[list[LocalPath], ONE_OR_MANY] = []
    """Further folders that the studio may read."""
    host: str = "127.0.0.1"
    """The address to listen on. Any other than localhost needs a password, set in SYNTH_PASSWORD."""

    def run(self, run: Run) -> Report:
        if run.step:
            raise SynthError("A recipe cannot open the studio. Run `synth ui` yourself.")
        from synth.ui.server import serve

        serve(self.workspace, self.allow, self.host, self.port)
        return Report(title="The studio has stopped.", data={"workspace": str(self.workspace)})
