"""Files in and out through the browser: uploads of folders, and exports as zip files."""

import io
import re
import shutil
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse

from synth.data.cache_entries import files_below
from synth.data.leases import scratch_folder
from synth.data.versions import latest_record
from synth.engine.files import is_result
from synth.errors import SynthError
from synth.ui.markup import in_words
from synth.ui.workspace import EXPORTS, UPLOADS, Workspace, numbered, uploaded_source

CHUNK = 1 << 20


def transfer_routes(workspace: Workspace) -> APIRouter:
    router = APIRouter(prefix="/studio")

    @router.put("/upload")
    async def upload(batch: str, path: str, request: Request) -> Response:
        try:
            parts = PurePosixPath(path).parts
            if not parts or any(
                part in ("/", "..") or re.search(r"[\\\0]|^[A-Za-z]:$", part) for part in parts
            ):
                raise SynthError(f"'{path}' is not a name within a folder.")
            target = _incoming(batch).joinpath(*parts)
            target.parent.mkdir(parents=True, exist_ok=True)
            with target.open("xb") as file:
                async for chunk in request.stream():
                    file.write(chunk)
        except (SynthError, OSError) as error:
            return PlainTextResponse(in_words(error), 400)
        return Response()

    @router.get("/export")
    def export(name: str) -> Response:
        try:
            folder = workspace.place(name.removeprefix(f"{EXPORTS}/"), EXPORTS)
            if not is_result(folder):
                raise SynthError("There is no such export.")
            files = sorted(file for file in files_below(folder) if workspace.allowlist.check(file))
        except SynthError as error:
            return PlainTextResponse(str(error), 404)
        headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(folder.name)}.zip"}
        return StreamingResponse(_zipped(folder, files), media_type="application/zip", headers=headers)

    return router


def _incoming(batch: str) -> Path:
    """In this process's scratch folder, so that an upload that is given up leaves nothing."""
    if not re.fullmatch(r"[0-9a-f]{8,32}", batch):
        raise SynthError("That upload is not known. Add the files again.")
    return scratch_folder() / f"upload-{batch}"


def upload_of(workspace: Workspace, dataset: Path) -> Path | None:
    """The folder of uploaded files that the dataset was ingested from. A new name does not change it."""
    uploads, record = workspace.root / UPLOADS, latest_record(dataset)
    source = Path(str(record.options.get("from"))) if record and record.kind == "ingest" else uploads
    return uploads / source.relative_to(uploads).parts[0] if uploads in source.parents else None


def keep_upload(workspace: Workspace, batch: str, name: str) -> tuple[str, Callable[[bool], None]]:
    """It takes the place of the dataset's last one, so that an update of what was made from that finds it.

    Returns:
        What to ingest, and a function that is told whether that worked. If not, it puts the last one back.
    """
    uploads, arrived = workspace.root / UPLOADS, _incoming(batch)
    if not arrived.is_dir():
        raise SynthError("No files arrived. Add them again.")
    fresh = (uploads / each for each in numbered(name))
    last = upload_of(workspace, workspace.root / name)
    folder = workspace.place((last or next(path for path in fresh if not path.exists())).name, UPLOADS)
    earlier = uploads / f".{batch}"
    uploads.mkdir(exist_ok=True)
    if folder.exists():
        folder.rename(earlier)

    def settle(has_worked: bool) -> None:
        shutil.rmtree(earlier if has_worked else folder, ignore_errors=True)
        if earlier.exists() and not has_worked:
            earlier.rename(folder)

    try:
        shutil.move(arrived, folder)
    except OSError:
        settle(False)
        raise
    return workspace.name_of(uploaded_source(folder)), settle


class _Pipe(io.RawIOBase):
    def __init__(self) -> None:
        self.waiting = bytearray()

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self.waiting += data
        return len(data)

    def drain(self) -> bytes:
        data, self.waiting = bytes(self.waiting), bytearray()
        return data


def _zipped(folder: Path, files: list[Path]) -> Iterator[bytes]:
    """Stored, and not compressed: media is compressed already."""
    pipe = _Pipe()
    with zipfile.ZipFile(pipe, "w") as archive:
        for file in files:
            member = zipfile.ZipInfo.from_file(file, file.relative_to(folder.parent), strict_timestamps=False)
            with file.open("rb") as source, archive.open(member, "w") as target:
                while chunk := source.read(CHUNK):
                    target.write(chunk)
                    if len(pipe.waiting) >= CHUNK:
                        yield pipe.drain()
    yield pipe.drain()
