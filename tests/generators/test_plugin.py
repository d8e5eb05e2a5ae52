"""The example plug-in, installed by pip and used from new processes."""

import json
import os
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import torch
from safetensors.torch import save_file
from samples import content

import synth

EXAMPLE = Path(__file__).parents[2] / "examples" / "gan_plugin"


def test_an_installed_plugin_gets_commands_recipes_provenance_replay_and_resume(tmp_path):
    source = shutil.copytree(EXAMPLE, tmp_path / "source")
    install = [sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--no-build-isolation"]
    subprocess.run([*install, "--target", tmp_path / "site", source], check=True)
    torch.manual_seed(0)
    save_file(
        runpy.run_path(str(source / "synth_gan.py"))["network"]().state_dict(), tmp_path / "g.safetensors"
    )

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
        command = [sys.executable, "-m", "synth", *arguments]
        return subprocess.run(
            command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True
        ).stdout

    assert "Sample images from a GAN." in run("generate", "--help")
    (tmp_path / "recipe.yaml").write_text("stages: [{stage: gan, weights: g.safetensors, count: 300}]")
    run("run", "recipe.yaml", "--out", "by-recipe")
    command = ("generate", "gan", "--weights", "g.safetensors", "--count", "300", "--out", "out")
    run(*command)
    first, second = (
        tmp_path / "out" / "rows" / f"{part}.parquet" for part in synth.open(tmp_path / "out").record.parts
    )
    written = first.stat().st_mtime_ns
    second.unlink()
    run(*command)
    made = synth.open(tmp_path / "out")
    assert (content(made), first.stat().st_mtime_ns) == (content(synth.open(tmp_path / "by-recipe")), written)

    traced = synth.trace(made, made[299]["id"])
    assert (traced["depth"], len(traced["drawn"]["latent"]), traced["models"][0]["name"]) == (
        1,
        100,
        "g.safetensors",
    )
    assert json.loads(run("replay", "out", traced["id"], "--out", "again.png", "--json"))["match"] in (
        "identical",
        "close",
    )
