"""Finding a transformers model, pinning it, and loading it for fast inference."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from synth.data.digest import digest, file_sha256
from synth.data.record import Model
from synth.errors import SynthError
from synth.models.hub import snapshot
from synth.progress import is_debugging

FILES = ["*.json", "*.txt", "*.model", "*.jinja", "README.md", "model.safetensors", "model-*.safetensors"]
"""No code and no pickles."""
UNHASHED = ["*.spm"]
"""Downloaded too. Stored datasets know a local model by a hash that leaves these out."""


@dataclass(frozen=True)
class Pretrained:
    folder: Path
    model: Model

    @classmethod
    def find(cls, name: str) -> "Pretrained":
        """A local folder, or a hub name with an optional `@revision`. This does not import transformers."""
        folder = Path(name).expanduser()
        if folder.is_dir():
            files = sorted({file for pattern in FILES for file in folder.glob(pattern)})
            revision = digest([(file.name, file_sha256(file)) for file in files])
        elif name.startswith((".", "/", "~")):
            raise SynthError(f"There is no model folder {name}.")
        else:
            name, _, wanted = name.partition("@")
            folder = snapshot(name, wanted or None, FILES + UNHASHED, "*/*")
            revision = folder.name
        if not any(folder.glob("*.safetensors")):
            raise SynthError(f"{name} has no safetensors weights, and Synth loads no other kind.")
        return cls(folder, Model(name=name, revision=revision, licence=licence_of(folder)))

    def network(
        self, device: str, auto_class: str = "AutoModel", exact: bool = False, as_stored: bool = False
    ) -> tuple[Any, set[str]]:
        """The network, ready for inference, and the names of the weights that its checkpoint lacks.

        Args:
            device: Where to put it.
            auto_class: The name of the transformers class that loads it.
            exact: Use float32, and not the device's fastest precision.
            as_stored: Keep the precision of its file, whatever `exact` says.
        """
        import torch
        import transformers
        from torch.nn.utils import parametrize

        from synth.models.loaded import loaded_once
        from synth.models.precision import fast_dtype

        dtype = "auto" if as_stored else torch.float32 if exact else fast_dtype(device)

        def load() -> Any:
            network, loaded = getattr(transformers, auto_class).from_pretrained(
                self.folder,
                dtype=dtype,
                use_safetensors=True,
                trust_remote_code=False,
                output_loading_info=True,
            )
            for layer in [*network.modules()]:  # copies of a layer with a weight norm would share its class
                if parametrize.is_parametrized(layer, "weight"):
                    parametrize.remove_parametrizations(layer, "weight")
            return network, loaded

        with self.loading():
            network, loaded = loaded_once(
                (self.folder, self.model.revision, auto_class, dtype), load, lambda both: both
            )
        return network.to(device).eval().requires_grad_(False), set(loaded["missing_keys"])

    def config(self) -> Any:
        """The contents of its `config.json`."""
        with self._explained():
            return json.loads((self.folder / "config.json").read_bytes())

    def processor(self, auto_class: str) -> Any:
        import transformers

        with self.loading():
            return getattr(transformers, auto_class).from_pretrained(self.folder, trust_remote_code=False)

    @contextmanager
    def loading(self) -> Iterator[None]:
        """Keep transformers quiet, and turn any failure into one line."""
        from transformers.utils import logging

        with self._explained(), silenced(logging):
            yield

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            cause = str(error).replace(str(self.folder), self.model.name).strip().partition("\n")[0]
            raise SynthError(
                f"Could not load {self.model.name}: {cause.partition('. ')[0].rstrip('.')}."
            ) from error


@contextmanager
def silenced(logging: Any) -> Iterator[None]:
    """Hide a library's bars and, without `--debug`, its warnings. Takes its `utils.logging` module."""
    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    if not is_debugging():
        logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


def licence_of(folder: Path) -> str:
    """The licence in the model card's YAML header. One that the hub does not list is `other`, with a name."""
    try:
        header = yaml.safe_load((folder / "README.md").read_text("utf-8").split("---")[1])
        return str((header["license"] == "other" and header.get("license_name")) or header["license"])
    except (OSError, ValueError, LookupError, TypeError, yaml.YAMLError):
        return "unknown"
