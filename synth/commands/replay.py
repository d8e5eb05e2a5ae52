"""`synth replay`: one sample made again, and written to a file."""

from typing import Annotated

from pydantic import Field

from synth.data.lineage import find
from synth.data.storage import Location, write_new
from synth.engine.options import Input, Role
from synth.engine.replay import generator_of, render_again
from synth.engine.stage import Run, Stage
from synth.errors import SynthError
from synth.report.schema import Report


class Replay(Stage):
    """Regenerate one sample from its recorded parameters, and write it to the file given by --out."""

    name = "replay"
    makes_dataset = False

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The dataset that has the sample."""
    id: Annotated[str, Role.POSITIONAL]
    """The sample's id, or a unique prefix of it."""

    def run(self, run: Run) -> Report:
        return run.processes.on_main(lambda: self._replay(run.folder, run))

    def _replay(self, out: Location, run: Run) -> Report:
        maker, rows = find(self.source, self.id)
        stored = maker.samples(rows)[0]
        data, match = stored.data or (stored["text"] or "").encode(), "original"
        extension = stored["extension"] or "txt"
        if maker.record.kind == "generator":
            [replayed] = render_again(generator_of(maker), maker, rows, run.processes.device(self.device))
            again, match = replayed.again, replayed.match
            data = again.media.data if again.media else (again.text or "").encode()
        if not data or not stored["media"]:
            raise SynthError(
                f"Sample {stored['id']} has no media: {stored['rejected'] or 'it is only a row'}."
            )
        if out.suffix.lower() != f".{extension}":
            raise SynthError(f"This sample is a .{extension} file. Give --out that extension.")
        write_new(out, data)
        outcome = {
            "original": "the original file, which no generator made",
            "identical": "identical to the stored sample",
            "close": "the stored sample, to within rounding",
            "different": "NOT the stored sample; compare the library versions in dataset.json",
        }[match]
        result = {"id": stored["id"], "path": str(out), "match": match}
        return Report(title=f"Wrote {out}: {outcome}", data=result, ok=match != "different")
