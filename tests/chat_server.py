"""An OpenAI-compatible server on loopback, whose answers and failures a test sets."""

import json
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.reply(200, {"data": [{"id": name} for name in self.server.models]})

    def do_POST(self):
        server, body = self.server, json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with server.lock:
            server.requests.append(body | {"at": time.monotonic(), "key": self.headers["Authorization"]})
            fault = server.faults.pop(0) if server.faults else None
        with suppress(OSError):
            self.fail(fault) if fault else self.complete(server.answer(body))

    def complete(self, text):
        choice = {"message": {"content": text}, "finish_reason": "length" if "…" in text else "stop"}
        self.reply(200, {"choices": [choice], "usage": {"prompt_tokens": 70, "completion_tokens": 30}})

    def fail(self, fault):
        if fault == "hang":
            self.server.stopped.wait()
        elif fault == "trickle":
            self.send_response(200)
            self.end_headers()
            while not self.server.stopped.wait(0.05):
                self.wfile.write(b" ")
        elif fault != "hang up":
            self.reply(fault[0], {"error": f"No, {self.headers['Authorization']}"}, *fault[1:])

    def reply(self, status, body, headers=()):
        self.send_response(status)
        for header in dict(headers).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class ChatServer(ThreadingHTTPServer):
    """`answer` gives the text for a request. Each of `faults` takes the place of one answer."""

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url, self.models = f"http://127.0.0.1:{self.server_port}/v1", [f"toy-{time.time_ns()}"]
        self.requests, self.faults, self.lock, self.stopped = [], [], threading.Lock(), threading.Event()
        self.answer = lambda body: f"Text {body['seed']}"


@contextmanager
def chat_server():
    with ChatServer() as server:
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server
        finally:
            server.stopped.set()
            server.shutdown()
