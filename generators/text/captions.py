"""Captions for images."""

from collections.abc import Sequence
from functools import cached_property
from typing import Annotated, Any

import pyarrow as pa
from pydantic import Field

from synth.data.columns import Columns
from synth.data.rows import Rows
from synth.engine.draws import Draws
from synth.engine.generator import Batch, Prepared
from synth.engine.options import Role
from synth.models.pins import ModelName, pin, pinned
from synth.models.pretrained import Pretrained

from .rewriter import Rewriter
from .sampling import generate

INSTRUCTION = "Describe this image in one short sentence."


class Caption(Rewriter):
    """Caption images with an image-to-text model. Each new row has the same image and the new caption."""

    name = "caption"
    media = "image"
    learned = True
    libraries = ("torch", "transformers")
    threaded = False
    part_size, batch_sizes = 32, {"cpu": 4, "cuda": 32}

    model: Annotated[ModelName, Role.PINNED] = "HuggingFaceTB/SmolVLM-256M-Instruct"
    """An image-to-text model: a hub name, NAME@REVISION or a folder."""
    prompt: str | None = None
    """The instruction for a chat model. For other models, the words that each caption starts with."""
    temperature: float = Field(0.3, ge=0)
    """The sampling temperature. 0 is greedy decoding."""
    max_tokens: int = Field(48, ge=1, le=1024)
    """The maximum length of a caption, in tokens."""
    tiles: bool = False
    """Turn on image splitting (tiling) in models that support it. Captions get more detail, but take many
    times as long."""

    @cached_property
    def training_rows(self) -> Rows:
        return self.all_training_rows(self.media)

    def prepare(self) -> Prepared:
        prepared = Prepared()
        pin(prepared, "model", Pretrained.find(self.model))
        return prepared

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        return {}

    def _load(self, device: str) -> tuple[Any, Any, Any]:
        pretrained = pinned(self.prepared.values["model"], Pretrained)
        network = pretrained.network(device, "AutoModelForImageTextToText", exact=True)[0]
        processor = pretrained.processor("AutoProcessor")
        if not hasattr(processor, "image_processor"):  # an encoder and a decoder that were joined later
            return network, pretrained.processor("AutoImageProcessor"), pretrained.processor("AutoTokenizer")
        if hasattr(processor.image_processor, "do_image_splitting"):
            processor.image_processor.do_image_splitting = self.tiles
        processor.tokenizer.padding_side = "left"
        return network, processor, processor.tokenizer

    def rewrite(self, batch: Batch, texts: list[str]) -> Sequence[str]:
        from PIL import Image

        from synth.data import image

        network, processor, tokenizer = self.once("model", batch.device, self._load)
        images: list[Any] = [
            Image.fromarray(image.decode(data)).convert("RGB") for data in batch.parent_media()
        ]
        prompt, start = self.prompt, self.prompt or ""
        if getattr(processor, "chat_template", None):
            content = [{"type": "image"}, {"type": "text", "text": prompt or INSTRUCTION}]
            prompt = processor.apply_chat_template(
                [{"role": "user", "content": content}], add_generation_prompt=True
            )
            images, start = [[each] for each in images], ""
        text = {"text": [prompt] * len(images), "padding": True} if prompt else {}
        inputs = processor(images=images, **text, return_tensors="pt")
        tokens = generate(network, inputs, Draws(batch["seed"]), self.temperature, self.max_tokens)
        return [
            " ".join(f"{start} {new}".split())
            for new in tokenizer.batch_decode(tokens, skip_special_tokens=True)
        ]
