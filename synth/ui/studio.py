"""The page: its views, and the address and the strip of jobs that they share."""

import threading
from pathlib import Path

import gradio as gr
from fastapi import FastAPI

from synth.ui import preview
from synth.ui.jobs import Jobs
from synth.ui.markup import html
from synth.ui.routes import make_routes
from synth.ui.transfers import transfer_routes
from synth.ui.view import View
from synth.ui.views import browse, gap, generate, keyword, mix, recipes, review, steps
from synth.ui.widgets import on, pane
from synth.ui.workspace import Workspace

STATIC = Path(__file__).parent / "static"
SHARED_STYLES = [
    Path(__file__).parents[1] / "report" / "templates" / name for name in ("report.css", "samples.css")
]
VIEWS = {
    "browse": browse.build,
    "generate": generate.build,
    "keyword": keyword.build,
    "curate": steps.curate,
    "gap": gap.build,
    "mix": mix.build,
    "tune": steps.tune,
    "review": review.build,
    "recipes": recipes.build,
}
WARM_UP_AFTER_S = 1


def make_app(workspace: Workspace, jobs: Jobs) -> FastAPI:
    app = FastAPI(openapi_url=None)
    app.include_router(make_routes(workspace, jobs))
    app.include_router(transfer_routes(workspace))
    gr.mount_gradio_app(
        app,
        _page(workspace, jobs),
        "/",
        theme=_theme(),
        css_paths=[*SHARED_STYLES, *sorted(STATIC.glob("*.css"))],
        head="".join(f"<script>{file.read_text('utf-8')}</script>" for file in sorted(STATIC.glob("*.js"))),
        favicon_path=str(STATIC / "icon.svg"),
        footer_links=[],
        max_file_size="200mb",
        run_history=False,
        enable_monitoring=False,
        ssr_mode=False,
        mcp_server=False,
        pwa=False,
    )
    return app


def _page(workspace: Workspace, jobs: Jobs) -> gr.Blocks:
    page = gr.Blocks(title="Synth", analytics_enabled=False, fill_width=True)
    with page:
        pane("brand", value=html("brand", root=workspace.root, views=VIEWS))
        _job_strip(jobs)
        views = [View(name, workspace, jobs) for name in VIEWS]
        with gr.Tabs(elem_id="views") as tabs:
            for view in views:
                with gr.Tab(view.name, id=view.name, elem_id=view.name):
                    VIEWS[view.name](view)
        select = "() => ({__type__: 'update', selected: studio.view()})"
        on([view.arrived for view in views], None, [], tabs, js=select)
        on([page.load], None, [], [], js=f"() => studio.start({[*VIEWS]})")
        on([page.load], lambda: _warm_up_soon(jobs), [], [])
    return page


def _warm_up_soon(jobs: Jobs) -> None:
    """What the first preview and the first job need is imported once the user has a page to look at."""

    def in_turn() -> None:
        preview.warm_up()
        jobs.warm_up()

    timer = threading.Timer(WARM_UP_AFTER_S, in_turn)
    timer.daemon = True
    timer.start()


def _job_strip(jobs: Jobs) -> None:
    strip = pane("jobs", script="studio.followJobs(props)")

    def act(event: gr.EventData) -> None:
        (jobs.resume if event.act == "resume" else jobs.dismiss)(event.job)

    on([strip.click], act, [], [], trigger_mode="multiple")


def _theme() -> gr.themes.Base:
    """The fonts come with Gradio, so nothing is fetched."""
    local = gr.themes.LocalFont
    return gr.themes.Base(
        primary_hue="indigo",
        neutral_hue="zinc",
        radius_size="md",
        font=[local("IBM Plex Sans", weights=(400, 700)), "system-ui", "sans-serif"],
        font_mono=[local("IBM Plex Mono", weights=(400,)), "ui-monospace", "monospace"],
    ).set(
        body_background_fill="#f7f7f9",
        body_background_fill_dark="#0e0e12",
        block_background_fill="transparent",
        block_background_fill_dark="transparent",
        block_border_width="0px",
        block_padding="0px",
        block_title_text_size="12.5px",
        block_title_text_weight="600",
        block_title_text_color="*neutral_700",
        block_title_text_color_dark="*neutral_300",
        block_info_text_color="*neutral_500",
        input_background_fill="white",
        input_background_fill_dark="#1d1d24",
        input_border_width="1px",
        input_border_color_focus="*primary_500",
        input_border_color_focus_dark="*primary_400",
        input_padding="8px 10px",
        input_radius="8px",
        button_large_radius="8px",
        button_large_text_size="14px",
        button_large_padding="8px 14px",
        button_border_width="1px",
        button_primary_background_fill="*primary_600",
        button_primary_background_fill_hover="*primary_500",
        button_secondary_background_fill="white",
        button_secondary_background_fill_dark="#23232b",
        button_secondary_background_fill_hover="*neutral_100",
        button_secondary_border_color_dark="*neutral_700",
        layout_gap="14px",
        form_gap_width="12px",
    )
