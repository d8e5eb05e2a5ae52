"""Finding and pinning diffusers pipelines and their adapters. Only safetensors weights are loaded."""

import json
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from synth.data.digest import digest, file_sha256
from synth.data.record import Model
from synth.errors import SynthError
from synth.models.hub import fetch, snapshot
from synth.models.pretrained import Pretrained, licence_of, silenced

INDEX = "model_index.json"
HASHED = (".json", ".txt", ".model", ".safetensors")
VARIANTS = ("fp16", "bf16")


def quietly() -> AbstractContextManager[None]:
    from diffusers.utils import logging

    return silenced(logging)


def _download(name: str, revision: str, parts: list[str]) -> Path:
    """Repositories hold each network in several forms. Half precision is for those with no plain one."""
    names = ["*.json", "*.txt", "*.model", "*.jinja", "*model.safetensors", "*model-0*[0-9].safetensors"]
    patterns = [f"{part}/{file}" for part in parts for file in names]
    patterns += ["README.md", "config.json", "scheduler_config.json", "diffusion_pytorch_model.safetensors"]
    folder = snapshot(name, revision, patterns)
    for variant in VARIANTS:
        if lacking := _without_plain_weights(folder):
            snapshot(name, revision, [f"{part.name}/*.{variant}*.safetensors" for part in lacking])
        if _variant(folder):
            break
    return folder


def _without_plain_weights(folder: Path) -> list[Path]:
    parts = sorted(config.parent for config in folder.glob("*/config.json"))
    return [part for part in parts if all("." in file.stem for file in part.glob("*.safetensors"))]


def _variant(folder: Path) -> str | None:
    """What diffusers must be told, to load the networks that have no plain weights."""
    names = [file.name for part in _without_plain_weights(folder) for file in part.glob("*.safetensors")]
    return next((variant for variant in VARIANTS if any(f".{variant}" in name for name in names)), None)


class Checkpoint(Pretrained):
    """A diffusers pipeline."""

    @classmethod
    def find(cls, name: str) -> "Checkpoint":
        folder = Path(name)
        if folder.is_absolute():
            if not (folder / INDEX).is_file():
                raise SynthError(f"{name} is not a diffusers pipeline: it has no {INDEX}.")
            files = sorted(file for file in folder.rglob("*") if file.suffix in HASHED)
            revision = digest([(file.relative_to(folder).as_posix(), file_sha256(file)) for file in files])
        else:
            name, _, wanted = name.partition("@")
            index = fetch(name, INDEX, wanted or None)
            revision, parts = index.revision, json.loads(index.path.read_bytes())
            folder = _download(name, revision, [*parts])
        return cls(folder, Model(name=name, revision=revision, licence=licence_of(folder)))

    def pipeline(self, dtype: Any) -> Any:
        import diffusers

        left_out = {part: None for part, kind in self.index().items() if kind == [None, None]}
        with self.loading(), quietly():
            pipeline = diffusers.DiffusionPipeline.from_pretrained(
                self.folder,
                dtype=dtype,
                variant=_variant(self.folder),
                use_safetensors=True,
                trust_remote_code=False,
                **left_out,
            )
        pipeline.set_progress_bar_config(disable=True)
        return pipeline

    def index(self) -> dict[str, Any]:
        return self._read(self.folder / INDEX)

    def settings(self, part: str, file: str = "config.json") -> dict[str, Any]:
        """A part's configuration. The oldest pipelines keep it at the top."""
        folder = self.folder / part if (self.folder / part).is_dir() else self.folder
        return self._read(folder / file)

    def scheduler_settings(self) -> dict[str, Any]:
        return self.settings("scheduler", "scheduler_config.json")

    def _read(self, path: Path) -> dict[str, Any]:
        try:
            return dict(json.loads(path.read_bytes()))
        except (OSError, ValueError, TypeError) as error:
            raise SynthError(
                f"{self.model.name} is not an image pipeline that Synth runs: {error}"
            ) from error


@dataclass(frozen=True)
class Adapter(Pretrained):
    """One safetensors file: a local one, `owner/repository/FILE`, or a repository's usual one."""

    usual_name: ClassVar[str]
    file: str = ""

    @classmethod
    def find(cls, name: str) -> "Adapter":
        if Path(name).is_absolute():
            path = Path(name, cls.usual_name) if Path(name).is_dir() else Path(name)
            if path.suffix != ".safetensors" or not path.is_file():
                raise SynthError(f"{path} is not a .safetensors file, and Synth loads no other kind.")
            revision, home = file_sha256(path), path.parent
        else:
            name, _, wanted = name.partition("@")
            *repository, file = name.split("/", 2) if name.count("/") > 1 else (name, cls.usual_name)
            if not file.endswith(".safetensors"):
                raise SynthError(f"{name} is not a .safetensors file, and Synth loads no other kind.")
            found = fetch("/".join(repository), file, wanted or None)
            path, revision = found.path, found.revision
            home = snapshot("/".join(repository), revision, ["README.md", file])
        return cls(path.parent, Model(name=name, revision=revision, licence=licence_of(home)), path.name)


class Lora(Adapter):
    usual_name = "pytorch_lora_weights.safetensors"


class TextualInversion(Adapter):
    usual_name = "learned_embeds.safetensors"
