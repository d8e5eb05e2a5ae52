"""`generate llm` against servers on loopback: a real one, and one that fails and hangs."""

import os
import socket
import subprocess
import sys
import threading
import time
from email.utils import formatdate
from pathlib import Path

import httpx
import pytest
import tiny_models
from chat_server import chat_server

import synth
from synth.engine.options import Scope
from synth.generators.text.llm import endpoint
from synth.generators.text.llm.stage import Llm

KEY = "sk-not-a-real-key"


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("SYNTH_API_KEY", KEY)
    monkeypatch.setattr("synth.generators.text.llm.server.FIRST_WAIT", 0.001)
    with chat_server() as running:
        yield running


@pytest.fixture
def generate(server, tmp_path):
    usual = {"server": server.url, "prompt": "Write.", "count": 1, "out": tmp_path / "out"}
    return lambda **options: synth.generate("llm", **usual | options)


def test_a_real_server(tmp_path):
    model = tiny_models.chat(tmp_path / "model")
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        port = free.getsockname()[1]
    command = [sys.executable, "-m", "transformers.cli.transformers", "serve", model, "--device", "cpu"]
    command += ["--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, env=os.environ | {"HF_HUB_OFFLINE": "1"}) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if not probe.connect_ex(("127.0.0.1", port)):
                        break
                time.sleep(0.2)
            options = {"server": f"http://127.0.0.1:{port}/v1", "model": model, "max_tokens": 30}
            made = synth.generate("llm", prompt="Go.", count=3, temperature=1.5, **options)
        finally:
            process.kill()
    assert len({row["text"] for row in made}) == 3
    assert all(row["prompt_tokens"] == 8 and 1 < row["answer_tokens"] <= 30 for row in made)


def test_requests_run_side_by_side_up_to_the_limit(server, generate):
    meeting, room, crowded = threading.Barrier(3, timeout=60), threading.Semaphore(3), []

    def answer(body):
        crowded.append(not room.acquire(blocking=False))
        meeting.wait()
        room.release()
        return f"Text {body['seed']}"

    server.answer = answer
    assert len(generate(count=12, concurrency=3, retries=0)) == 12 and not any(crowded)


def test_failures_are_tried_again(server, generate):
    server.faults = [(500,), "hang", "trickle", "hang up", (200,)]
    assert len(generate(timeout=0.3, retries=20)) == 1 and len(server.requests) >= 6


@pytest.mark.parametrize("dated", [False, True])
def test_retry_after_is_honoured(server, generate, dated):
    until = time.time() + 1.5
    server.faults = [(429, {"Retry-After": formatdate(until, usegmt=True) if dated else "0.4"})]
    generate()
    first, second = (request["at"] for request in server.requests)
    assert second + time.time() - time.monotonic() > int(until) - 0.01 if dated else second - first >= 0.4


@pytest.mark.parametrize(
    ("faults", "said"),
    [
        ([(401,)], "HTTP 401.*the key.*Set SYNTH_API_KEY"),
        ([(307, {"Location": "/elsewhere"})], "HTTP 307"),
        ([(429, {"Retry-After": "3600"})], "asks to wait 3,600 seconds"),
        ([(503,)] * 2, "failed 2 times, last with HTTP 503"),
    ],
)
def test_a_stopped_run_resumes_and_pays_for_nothing_twice(server, generate, faults, said):
    server.faults = [None] * 3 + faults
    with pytest.raises(synth.SynthError, match=said) as stopped:
        generate(count=8, concurrency=1, retries=1)
    assert KEY not in str(stopped.value) and len(server.requests) == 3 + len(faults)
    assert len(generate(count=8)) == 8 and len(server.requests) == 8 + len(faults)


def test_a_refused_prompt_stops_the_run_only_if_all_are_refused(server, generate):
    server.faults = [(400,)] * 2
    with pytest.raises(synth.SynthError, match="rejected every request: HTTP 400"):
        generate(count=2)
    server.faults = [(400,)]
    made = generate(count=2)
    assert (len(made), len(made.all_rows)) == (2, 3)


def test_the_budget_holds_over_all_runs(server, generate):
    for _ in range(2):
        with pytest.raises(synth.SynthError, match=r"900 tokens are spent.*budget of 1,000"):
            generate(count=12, max_tokens=30, token_budget=1000)
        assert len(server.requests) == 9
    made = generate(count=12, max_tokens=30, token_budget=2000)
    assert len(server.requests) == 12 and "840 in prompts and 360 in answers" in made.notes[0]


def test_the_key_is_sent_and_never_stored_and_rows_are_not_replayed(server, generate, tmp_path):
    made = generate(request_fields={"top_p": "0.5", "temperature": "null"})
    [request] = server.requests
    assert (request["key"], request["top_p"], "temperature" in request) == (f"Bearer {KEY}", 0.5, False)
    files = [*tmp_path.rglob("*"), *Path(os.environ["SYNTH_CACHE"], "responses").rglob("*")]
    assert not any(KEY.encode() in file.read_bytes() for file in files if file.is_file())
    assert KEY not in str(made.all_rows.to_pylist()) and made[0]["replayable"] is False
    report = synth.verify(made)
    assert (report.ok, report["rendered"]) == (True, 0)
    with pytest.raises(synth.SynthError, match="cannot be replayed"):
        synth.replay(made, made[0]["id"], out=tmp_path / "again.txt")
    assert len(server.requests) == 1


def test_an_openai_key_is_not_for_other_hosts(monkeypatch):
    monkeypatch.delenv("SYNTH_API_KEY", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", KEY)
    addresses = ["https://api.openai.com/v1", "http://localhost:1/v1", "https://api.openai.com.example/v1"]
    assert [endpoint.key_for(httpx.URL(address)) for address in addresses] == [KEY, KEY, ""]


def test_an_address_holds_no_secret_and_the_studio_calls_none(server):
    for address in (server.url.replace("//", f"//me:{KEY}@"), f"{server.url}?key={KEY}"):
        with pytest.raises(synth.SynthError, match="may hold no key") as refused:
            Llm.build({"server": address})
        assert KEY not in str(refused.value)
    with pytest.raises(synth.SynthError, match="the studio calls no servers"):
        Llm.build({"server": server.url}, Scope(admit=lambda path: None))


def test_one_of_several_models_must_be_named(server, generate):
    server.models = ["small", "large"]
    with pytest.raises(synth.SynthError, match="lists small, large"):
        generate()
