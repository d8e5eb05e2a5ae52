"""The part of Keyword that takes real clips, lists them and corrects them."""

from pathlib import Path
from typing import Any

import gradio as gr

from synth.errors import SynthError
from synth.ui.address import Address
from synth.ui.cards import cards
from synth.ui.facets import facets_of
from synth.ui.markup import explained, failure, html
from synth.ui.recordings import REMOVED, Recordings
from synth.ui.view import View
from synth.ui.widgets import microphone, on, pane

PAGE = 12


def typed_words(typed: str | None) -> list[str]:
    return [word.strip() for word in (typed or "").split(",") if word.strip()]


def build(view: View, words: gr.Textbox) -> dict[str, Any]:
    """Returns the fields to remember."""
    workspace = view.workspace
    with gr.Accordion("Record or upload", open=False):
        with gr.Row():
            word = gr.Dropdown([], label="Word said", allow_custom_value=True, min_width=120)
            speaker = gr.Textbox(
                label="Speaker", placeholder="me, or from file names", max_lines=1, min_width=120
            )
        recorder, uploads = (
            microphone("Record a clip"),
            gr.UploadButton("Upload clips", file_count="multiple"),
        )
    kept = pane("recordings")

    @explained
    def listed(page: int = 0, message: str = "") -> str:
        recordings = Recordings(workspace)
        names, shown = recordings.clips(), {"message": message, "removed": len(recordings.clips(REMOVED))}
        if not names:
            return html("recordings", **shown)
        clips, pages = workspace.open(recordings.name), -(-len(names) // PAGE)
        page, places = (
            min(page, pages - 1),
            {name: i for i, name in enumerate(clips.rows["file"].to_pylist())},
        )
        own = [places[name] for name in names[page * PAGE : (page + 1) * PAGE] if name in places]
        return html(
            "recordings",
            **shown,
            composition=facets_of(clips).composition,
            cards=cards(clips, clips.rows.take(own)),
            total=len(names),
            speakers=len(clips.rows.unique("group")),
            page=page,
            pages=pages,
        )

    def add(said: str, who: str, files: Any) -> tuple[str, None]:
        try:
            files = files if isinstance(files, list) else [files] * bool(files)
            repeats = Recordings(workspace).keep(said, who, [*map(Path, files)])
        except (SynthError, OSError) as error:
            return failure(error) + listed(), None
        return listed(0, f"{repeats:,} of these were here already, and were skipped." * bool(repeats)), None

    def act(event: gr.EventData) -> dict[Any, str]:
        recordings, fields = Recordings(workspace), Address.parse(event.fields)
        match event.act:
            case "correct":
                recordings.correct(fields.all("file"), fields["word"], fields["speaker"].strip())
            case "remove":
                recordings.remove(fields.all("file"))
            case "restore":
                recordings.restore()
            case "empty":
                recordings.empty_bin()
        return {kept: listed(int(event.page))}

    def follow(typed: str, said: str | None) -> Any:
        choices = typed_words(typed)
        return gr.update(choices=choices, value=said if said in choices else next(iter(choices), None))

    on([words.change], follow, [words, word], word)
    on([view.shown_anew], listed, [], kept)
    view.act(kept.click, act, outputs=[kept])
    for trigger, field in ((recorder.stop_recording, recorder), (uploads.upload, uploads)):
        on([trigger], add, [word, speaker, field], [kept, field])
    return {"said": word, "speaker": speaker}
