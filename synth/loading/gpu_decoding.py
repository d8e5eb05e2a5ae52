"""Decoding JPEGs on a CUDA GPU, with nvJPEG. Workers only read the files."""

import sys
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import pyarrow as pa
import torch

from synth.data import image
from synth.errors import SynthError
from synth.loading.chain import Chain
from synth.loading.examples import Examples
from synth.loading.reading import Reader, decode_image
from synth.loading.work import BatchRequest, Work


def decode_jpegs(files: list[bytes], channels: int, device: Any) -> list[torch.Tensor]:
    """uint8 `[C, H, W]` each, in one call."""
    from torchcodec.decoders import decode_jpeg

    decoded: Any = decode_jpeg(files, mode="RGB" if channels == 3 else "GRAY", device=device)
    return list(decoded)


def _is_plain_jpeg(data: bytes) -> bool:
    """Upright, and grey or RGB."""
    with image.opened(data) as opened:
        return opened.format == "JPEG" and opened.mode in ("L", "RGB") and image.orientation(data) == 1


class GpuDecodingWork(Work):
    """Other images are decoded in the workers. Every transform runs on the GPU."""

    def __init__(self, reader: Reader, chains: list[Chain], columns: list[str], device: torch.device) -> None:
        if device.type != "cuda" or reader.kind != "image":
            raise SynthError(f"decode='gpu' is for images on CUDA, not for {reader.kind} on {device.type}.")
        if on_cpu := [type(t).__name__ for chain in chains for t in chain.transforms if t.needs_cpu]:
            raise SynthError(f"{on_cpu[0]} runs on the CPU, so it cannot follow decode='gpu'.")
        if not find_spec("torchcodec"):
            raise SynthError("decode='gpu' needs TorchCodec: pip install torchcodec")
        super().__init__(reader, chains, columns, all_in_workers=False)
        self.early, self.late, self.at_once = [chain[:0] for chain in chains], chains, sys.maxsize

    def read(self, task: BatchRequest, span: slice, rows: pa.Table) -> tuple[Examples, None]:
        reader = self.reader
        media = [
            bytes(data) if _is_plain_jpeg(data) else decode_image(data, reader.channels)
            for data in reader.dataset.read(rows)
        ]
        return replace(reader.labelled(rows), media=media, objects=reader.objects(rows)), None

    def on_device(self, views: list[Examples], task: BatchRequest, device: torch.device) -> list[Examples]:
        """The views are still all alike."""
        examples = views[0].to(device)
        files = [item for item in examples.media if isinstance(item, bytes)]
        decoded = iter(decode_jpegs(files, self.reader.channels, device) if files else ())
        images = [next(decoded) if isinstance(item, bytes) else item for item in examples.media]
        return [examples.with_media(images)] * len(views)
