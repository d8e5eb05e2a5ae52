"""Downloads from a small mock of the model hub on loopback."""

import hashlib
import json
import logging
import os
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from huggingface_hub import constants

from synth import SynthError, progress
from synth.models import hub
from synth.models.pretrained import Pretrained

COMMIT = "a" * 40
FILES = {"config.json": b"{}", "model.safetensors": bytes(12_000_000)}
REFUSALS = {"gated": (401, "GatedRepo"), "private": (401, "RepoNotFound"), "missing": (404, "RepoNotFound")}


class Hub(BaseHTTPRequestHandler):
    """Like the real one, it lists a gated model's files and refuses to send them."""

    def do_GET(self):
        parts = self.path.partition("?")[0].strip("/").split("/")
        listing = parts[0] == "api"
        name = parts[3 if listing else 1]
        if name == "unreachable":
            return  # hangs up
        status, code = (200, "") if listing and name == "gated" else REFUSALS.get(name, (200, ""))
        if not listing:
            body = FILES[parts[-1]]
        elif "tree" in parts:
            files = [
                {"type": "file", "path": f, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
                for f, data in FILES.items()
            ]
            body = json.dumps(files).encode()
        else:
            body = json.dumps(
                {"id": name, "sha": COMMIT, "siblings": [{"rfilename": f} for f in FILES]}
            ).encode()
        body = b"{}" if code else body
        self.send_response(status)
        headers = {
            "X-Error-Code": code,
            "X-Repo-Commit": COMMIT,
            "ETag": hashlib.sha1(body).hexdigest(),
            "Content-Length": len(body),
        }
        for header, value in headers.items():
            self.send_header(header, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(autouse=True)
def endpoint(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, address)
        monkeypatch.setattr(constants, "HUGGINGFACE_CO_URL_TEMPLATE", template)
        monkeypatch.setattr(constants, "ENDPOINT", address)
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
        monkeypatch.setattr(constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setattr(hub, "_last_outage", -float("inf"))
        yield address
        server.shutdown()


@pytest.fixture(params=["file", "snapshot"])
def download(request):
    if request.param == "file":
        return lambda name, file="model.safetensors": hub.fetch(name, file).path.parent
    return lambda name, file="*": hub.snapshot(name, None, [file])


def test_a_model_comes_with_its_sentencepiece_files_and_chat_template(monkeypatch):
    for name in ("source.spm", "chat_template.jinja", "modeling.py"):
        monkeypatch.setitem(FILES, name, name.encode())
    assert {file.name for file in Pretrained.find("owner/open").folder.iterdir()} == {*FILES} - {
        "modeling.py"
    }


def test_only_a_large_download_shows_its_progress(download, monkeypatch):
    seen = []
    monkeypatch.setattr(progress, "watchers", [lambda title, done, total: seen.append((done, total))])
    assert download("owner/open", "config.json").name == COMMIT and not seen
    assert (download("owner/open") / "model.safetensors").stat().st_size == 12_000_000
    assert seen[0] == (0, 12) and seen[-1] == (12, 12)


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("owner/gated", "is gated. Accept its terms at http://127.0.0.1:.*/owner/gated, then log in"),
        ("owner/private", "HTTP 401.*If it is private, log in"),
        ("owner/missing", "HTTP 404.*Check the name.$"),
        ("no such/name/at all", "neither a folder nor a name"),
    ],
)
def test_a_refusal_says_what_to_do(download, name, said):
    with pytest.raises(hub.NotOffered, match=said):
        download(name)


def test_a_lost_connection_is_not_taken_for_a_refusal(download, monkeypatch, capfd):
    monkeypatch.setattr(time, "sleep", lambda seconds: None)  # between the client's retries
    with pytest.raises(SynthError, match="Check the connection") as failure:
        download("owner/unreachable")
    assert not isinstance(failure.value, hub.NotOffered) and not capfd.readouterr().err


def test_a_cache_that_cannot_be_written_is_no_connection_fault(download, monkeypatch):
    def refuse(path, *_, **__):
        raise PermissionError(13, "Permission denied", str(path))

    monkeypatch.setattr(os, "mkdir", refuse)
    with pytest.raises(SynthError, match=r"Permission denied: .*hub.*set HF_HOME"):
        download("owner/open")


def test_the_clients_logging_is_left_as_it_was(download):
    download("owner/open", "config.json")
    assert not any(handler.filters for handler in logging.getLogger("huggingface_hub").handlers)
    assert logging.getLogger("huggingface_hub.utils._http").level == logging.NOTSET
