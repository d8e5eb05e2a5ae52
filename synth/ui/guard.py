"""What every request passes through first, Gradio's included."""

import base64
import binascii
import ipaddress
import re
import secrets
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

HEADERS = {
    "Content-Security-Policy": (
        "default-src 'self' data: blob:; script-src 'self' 'unsafe-inline' 'unsafe-eval' blob:; "
        "style-src 'self' 'unsafe-inline'; object-src 'none'; frame-ancestors 'none'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}
LASTING = {"Cache-Control": "private, max-age=31536000, immutable"}
"""Gradio's scripts and styles, which have a hash in their names."""
SERVED = re.compile(
    r"/(|config|theme\.css|manifest\.json|favicon\.ico|(studio|assets|static|svelte)/.+"
    r"|gradio_api/(info|upload|upload_progress|cancel|reset|app_id|file=(/|[A-Za-z]:\\)[^/].*"
    r"|(queue|run|heartbeat)/.+))"
)
"""Gradio has further routes, which fetch addresses, edit code or keep a history. They are not served."""


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


class Guard:
    def __init__(self, app: ASGIApp, password: str | None) -> None:
        self.app, self.password = app, password

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                is_asset = scope["path"].startswith("/assets/") and message["status"] == 200
                MutableHeaders(scope=message).update(HEADERS | (LASTING if is_asset else {}))
            await send(message)

        refusal = None if scope["type"] == "lifespan" else self._refusal(scope)
        await (refusal or self.app)(scope, receive, send_with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        """Any web page can send requests to loopback, so those that name another site are refused."""
        headers = Headers(scope=scope)
        host, origin = headers.get("host", ""), headers.get("origin")
        if not self.password and not is_loopback(urlsplit(f"//{host}").hostname or ""):
            return PlainTextResponse("Without a password, the studio answers only as localhost.", 403)
        if origin and urlsplit(origin).netloc != host:
            return PlainTextResponse("The studio answers only its own page.", 403)
        if self.password and not secrets.compare_digest(_password_in(headers), self.password.encode()):
            challenge = {"WWW-Authenticate": 'Basic realm="Synth", charset="UTF-8"'}
            return PlainTextResponse("The studio needs its password.", 401, challenge)
        return None if SERVED.fullmatch(scope["path"]) else PlainTextResponse("Not found.", 404)


def _password_in(headers: Headers) -> bytes:
    try:
        return base64.b64decode(headers.get("authorization", "").partition(" ")[2]).partition(b":")[2]
    except (binascii.Error, ValueError):
        return b""
