"""What the page fetches for itself: jobs, media, sample details, replays, models, scores and Plotly."""

from importlib.resources import files
from typing import Annotated

from fastapi import APIRouter, Body
from fastapi.responses import FileResponse, HTMLResponse, JSONResponse, PlainTextResponse, Response

from synth.commands.trace import ancestry
from synth.data.dataset import Dataset
from synth.data.lineage import find
from synth.engine import registry
from synth.engine.generator import Generator
from synth.engine.processes import current
from synth.engine.replay import generator_of, render_again
from synth.engine.unpackaged import maker_class, without_hash
from synth.errors import SynthError
from synth.report import pictures
from synth.report.cards import LARGE, SMALL, Card, facts_of, row_of
from synth.ui import listening
from synth.ui.cards import card_of, sample_query
from synth.ui.jobs import Jobs
from synth.ui.markup import explained, html
from synth.ui.preview import as_sample, rendering, soft_targets
from synth.ui.workspace import Workspace

FOR_A_DAY = {"Cache-Control": "private, max-age=86400"}


def make_routes(workspace: Workspace, jobs: Jobs) -> APIRouter:
    router = APIRouter(prefix="/studio")

    @router.get("/jobs")
    async def job_strip() -> Response:
        ended = jobs.ended  # read first, so that the strip is never older than it
        return JSONResponse(
            {"ended": ended, "running": bool(jobs.busy()), "html": html("jobs", jobs=jobs.listed())}
        )

    def media(fingerprint: str, sample_id: str, side: int | None) -> Response:
        try:
            dataset = workspace.opened(fingerprint)
            sample = dataset.samples(row_of(dataset, sample_id))[0]
            kind, data = pictures.picture(sample, side) if side else pictures.sound(sample)
        except (SynthError, KeyError) as error:
            return PlainTextResponse(str(error), 404)
        return Response(data, media_type=kind, headers=FOR_A_DAY)

    @router.get("/picture")
    def picture(dataset: str, id: str, large: bool = False) -> Response:
        return media(dataset, id, LARGE if large else SMALL)

    @router.get("/sound")
    def sound(dataset: str, id: str) -> Response:
        return media(dataset, id, None)

    @router.get("/sample", response_class=HTMLResponse)
    @explained
    def sample(dataset: str, id: str, real: str = "", nearest: str = "") -> str:
        neighbour = card_of(workspace.opened(real), nearest, large=True) if nearest else None
        return _details(workspace, workspace.opened(dataset), id, neighbour)

    @router.post("/replay", response_class=HTMLResponse)
    @explained
    def replay(dataset: str, id: str) -> str:
        return _replayed(workspace, workspace.opened(dataset), id)

    @router.get("/model")
    def model(path: str) -> Response:
        try:
            return FileResponse(listening.model_at(workspace, path), media_type="application/octet-stream")
        except SynthError as error:
            return PlainTextResponse(str(error), 404)

    @router.post("/listen")
    def listen(path: str, rate: int, fresh: int, samples: Annotated[bytes, Body()]) -> Response:
        try:
            return JSONResponse(listening.latest_scores(workspace, path, samples, rate, fresh))
        except SynthError as error:
            return PlainTextResponse(str(error), 400)

    @router.get("/plotly.js")
    def plotly() -> Response:
        return FileResponse(str(files("plotly") / "package_data" / "plotly.min.js"), headers=FOR_A_DAY)

    return router


def _details(workspace: Workspace, dataset: Dataset, sample_id: str, neighbour: Card | None) -> str:
    card, tree = card_of(dataset, sample_id, large=True), ancestry(dataset, sample_id, simulated=True)
    maker = find(dataset, sample_id)[0]
    return html(
        "sample",
        card=card,
        parents=[card_of(dataset, parent, large=True) for parent in card.row["parents"]],
        neighbour=neighbour,
        tree=tree,
        facts=facts_of(dataset, card.row, tree),
        targets=soft_targets(
            dataset.samples(row_of(dataset, sample_id))[0], lambda: _generator(workspace, maker)
        ),
        reference=workspace.reference_of(dataset) if dataset.rows.find([sample_id])[0] >= 0 else None,
        replayable=maker.record.kind == "generator",
        query=lambda other: sample_query(dataset, other),
    )


def _generator(workspace: Workspace, maker: Dataset) -> Generator:
    """A dataset made elsewhere may name a model that lies outside the workspace."""
    workspace.check(maker_class(maker.record, registry.GENERATORS), without_hash(maker.record.options))
    return generator_of(maker)


def _replayed(workspace: Workspace, dataset: Dataset, sample_id: str) -> str:
    maker, rows = find(dataset, sample_id)
    with rendering:
        [replayed] = render_again(_generator(workspace, maker), maker, rows, current().device("auto"))
    card = Card.fresh(as_sample(replayed.stored.row, replayed.again), LARGE)
    return html("replay", card=card, match=replayed.match)
