"""What the studio refuses."""

import shutil
import subprocess
import sys

import httpx
import pytest
from samples import tone, write_audio, write_recordings
from starlette.responses import PlainTextResponse
from starlette.testclient import TestClient

import synth
from synth.engine import registry
from synth.engine.stage import Run
from synth.errors import SynthError
from synth.ui.address import Address
from synth.ui.guard import Guard
from synth.ui.housekeeping import Housekeeping
from synth.ui.jobs import Jobs
from synth.ui.recordings import Recordings
from synth.ui.workspace import Workspace


@pytest.fixture(scope="module")
def fenced(tmp_path_factory):
    """A workspace with several ways out to the folder `private` beside it."""
    root = tmp_path_factory.mktemp("fenced") / "root"
    private = write_recordings(root.parent / "private", speakers=1)
    write_recordings(root / "clips", speakers=1)
    write_recordings(root.parent / "allowed", speakers=1)
    (root / "link").symlink_to(private)
    (root / "nested" / "deep").mkdir(parents=True)
    (root / "nested" / "deep" / "a.wav").symlink_to(private / "yes" / "speaker0_nohash_0.wav")
    (root / "list.csv").write_text("path,label\n../private/yes/speaker0_nohash_0.wav,yes\n")
    write_recordings(root / "described", speakers=1)
    (root / "described" / "metadata.csv").write_text(f"file_name\n{private}/no/speaker0_nohash_0.wav\n")
    (root / "voice.onnx").touch()
    (root / "voice.onnx.json").symlink_to(private / "voice.json")
    return Workspace(root, [root.parent / "allowed"])


@pytest.mark.parametrize(
    "path", ["../private", "clips/../../private", "link", "nested", "list.csv", "described"]
)
def test_no_input_leads_outside(fenced, path):
    with pytest.raises(SynthError, match="leads outside the workspace"):
        fenced.open(path)


@pytest.mark.parametrize(
    ("stage", "options"),
    [
        ("ingest", {"from": "list.csv"}),
        ("audio", {"from": "clips", "noise": "nested"}),
        ("audio", {"from": "clips", "effects": [{"name": "Reverb", "source": "link"}]}),
        (
            "audio",
            {"from": "clips", "effects": [{"name": "AddBackgroundNoise", "sounds_path": "../private"}]},
        ),
        (
            "albumentations",
            {"from": "clips", "transform": "TextImage", "arguments": {"font_path": "../a.ttf"}},
        ),
        ("kws", {"words": ["yes"], "real": "described"}),
        ("tts", {"words": ["yes"], "voices": ["../private/a.onnx"]}),
        ("tts", {"words": ["yes"], "voices": ["voice.onnx"]}),
        ("tts", {"words": ["yes"], "kokoro_voices": "link"}),
        ("diffusion", {"model": "link"}),
        ("diffusion", {"model": "a/b", "lora": ["../private/a.safetensors"]}),
        ("teacher", {"from": "clips", "model": ["../private"]}),
        ("gap", {"real": "../private/a.npy", "other": "clips"}),
        ("gap", {"real": "clips", "other": "clips", "embedder": "link"}),
        ("review", {"from": "clips", "decisions": "../private/a.csv"}),
    ],
)
def test_no_option_leads_outside(fenced, stage, options):
    with pytest.raises(SynthError, match="leads outside the workspace"):
        fenced.build(registry.stage_class(stage), options)


def test_an_allowed_folder_is_read_and_nothing_outside_is_offered(fenced):
    assert len(fenced.open("../allowed")) == len(fenced.open("clips")) == 4
    assert {"clips", "list.csv"} <= {*fenced.readable()} and "link" not in fenced.readable()


@pytest.mark.parametrize("name", ["../up", "/root", "a/b", ".hidden", "", "link", "reports"])
def test_nothing_is_written_outside(fenced, name):
    with pytest.raises(SynthError, match=r"is not a valid name|leads outside"):
        fenced.place(name)


def test_clips_are_kept_inside_and_a_bad_one_is_named(fenced, tmp_path):
    good, bad = write_audio(tmp_path / "good.wav", tone(300)), tmp_path / "bad.wav"
    bad.write_text("text")
    recordings = Recordings(fenced)
    with pytest.raises(SynthError, match=r"bad\.wav: unreadable audio"):
        recordings.keep("yes", "me", [good, bad])
    recordings.keep("../hey you", "../ann", [good])
    kept = fenced.open(recordings.name).table.select(["label", "group"])
    assert kept.to_pylist() == [{"label": "hey you", "group": "ann"}]
    recordings.remove(["../clips/yes/speaker0_nohash_0.wav", *recordings.clips()])
    assert (recordings.clips(), len(fenced.open("clips"))) == ([], 4)


def test_clips_never_go_into_the_users_own_folder_of_recordings(tmp_path):
    own = write_recordings(tmp_path / "recordings", speakers=1)
    Recordings(Workspace(tmp_path)).keep("yes", "", [write_audio(tmp_path / "a.wav", tone(300))])
    assert len([*own.glob("*/*")]) == 4
    shutil.rmtree(own)
    assert len(Recordings(Workspace(tmp_path)).clips()) == 1


def test_no_recipe_or_update_reads_outside(fenced):
    synth.generate("audio", fenced.root.parent / "private", effects=["Gain"], out=fenced.root / "made")
    stages = {"update": {"from": "made"}, "run": {"recipe": "dedup", "from": "clips"}}
    stages["run"]["set"] = [f"dedup.against={fenced.root.parent / 'private'}"]
    for stage, options in stages.items():
        run = Run(fenced.root / ("made" if stage == "update" else "out"), admit=fenced.allowlist.admit)
        with pytest.raises(SynthError, match="leads outside the workspace"):
            fenced.stage(stage, options).run(run)


@pytest.mark.parametrize("name", ["../allowed/set", "clips", "."])
def test_only_the_workspaces_own_datasets_are_changed(fenced, name):
    synth.ingest(fenced.root / "clips", out=fenced.root.parent / "allowed" / "set")
    keeping = Housekeeping(fenced, Jobs(fenced), Address({"dataset": [name]}))
    for change, given in ((keeping.delete, "The dataset"), (keeping.rename, "new"), (keeping.job, "forget")):
        with pytest.raises(SynthError, match=r"nothing is written there|never changes"):
            change(given)


def test_a_deleted_dataset_takes_its_models_unless_another_dataset_shares_them(tmp_path):
    workspace, models = Workspace(tmp_path), tmp_path / "models" / "words"
    (models / "first").mkdir(parents=True)
    (tmp_path / "old").mkdir()
    (tmp_path / "a.csv").write_text("text\nyes\n")
    for name in ("words", "old/words"):
        synth.ingest(tmp_path / "a.csv", out=tmp_path / name)
    for name, is_shared in (("old/words", True), ("words", False)):
        keeping = Housekeeping(workspace, Jobs(workspace), Address({"dataset": [name]}))
        assert ("all its versions and keyword models?" in keeping.manage()) != is_shared
        keeping.delete("The dataset")
        assert (models.exists(), (tmp_path / name).exists()) == (is_shared, False)


def test_the_server_gives_out_no_files_and_answers_no_other_site(address, workspace):
    with httpx.Client(base_url=address, timeout=None, trust_env=False) as client:
        page = client.get("/")
        assert (page.status_code, address.startswith("http://127.0.0.1:")) == (200, True)
        assert "default-src 'self'" in page.headers["content-security-policy"]
        assert client.get("/config").json()["analytics_enabled"] is False
        for file in (workspace / "photos" / "dataset.json", workspace.parent / "studio.log"):
            assert client.get(f"/gradio_api/file={file}").status_code == 403
        for route in ("file", "proxy"):
            assert client.get(f"/gradio_api/{route}={address}/config").status_code == 404
        assert client.get("/studio/picture", params={"dataset": "../photos", "id": "abcd"}).status_code == 404
        for path in ("../up.txt", "/up.txt", "a/../../up.txt", ""):
            assert client.put("/studio/upload", params={"batch": "0" * 8, "path": path}).status_code == 400
        assert client.get("/studio/export", params={"name": "../photos"}).status_code == 404
        assert client.get("/", headers={"Host": "other.example"}).status_code == 403
        assert (
            client.post("/gradio_api/upload", headers={"Origin": "http://other.example"}).status_code == 403
        )


def test_a_password_guards_every_route():
    client = TestClient(Guard(PlainTextResponse("inside"), "sésame"))
    for path in ("/", "/config", "/studio/picture"):
        assert client.get(path).status_code == client.get(path, auth=("me", "wrong")).status_code == 401
        assert client.get(path, auth=("anyone", "sésame")).text == "inside"


def test_another_address_needs_a_password(cli, tmp_path, monkeypatch):
    monkeypatch.delenv("SYNTH_PASSWORD", raising=False)
    status, _, error = cli("ui", tmp_path / "new", "--host", "0.0.0.0")
    assert (status, "SYNTH_PASSWORD" in error, (tmp_path / "new").exists()) == (2, True, False)


def test_a_recipe_cannot_start_the_studio(recordings, tmp_path):
    (tmp_path / "recipe.yaml").write_text("stages: [{stage: ingest, from: recordings}, {stage: ui}]")
    with pytest.raises(SynthError, match="recipe cannot open the studio"):
        synth.run(tmp_path / "recipe.yaml", out=tmp_path / "out")


def test_help_loads_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "synth", "ui", "--help"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    loaded = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "--allow" in done.stdout and "pydantic" in loaded and not loaded & {"gradio", "torch"}
