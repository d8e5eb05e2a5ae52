"""Files in and out through the browser: uploads of folders, and exports as zip files."""

import io
import re
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from urllib.parse import quote

from fastapi import APIRouter, Request
from fastapi.responses import PlainTextResponse, Response, StreamingResponse

from synth.data.cache_entries import files_below
from synth.data.leases import scratch_folder
from synth.engine.files import is_result
from synth.errors import SynthError
from synth.ui.markup import in_words
from synth.ui.workspace import EXPORTS, UPLOADS, Workspace, uploaded_source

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


def keep_upload(workspace: Workspace, batch: str, name: str) -> str:
    """It takes the place of an earlier one of this name. Returns what to ingest."""
    folder, arrived = workspace.place(name, UPLOADS), _incoming(batch)
    if not arrived.is_dir():
        raise SynthError("No files arrived. Add them again.")
    folder.parent.mkdir(exist_ok=True)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.move(arrived, folder)
    return workspace.name_of(uploaded_source(folder))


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
