"""Running a diffusion model on a batch in which every sample has its own noise."""

import inspect
from abc import ABC, abstractmethod
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np
import torch
from diffusers.models.attention_processor import Attention, AttnProcessor
from diffusers.utils.torch_utils import randn_tensor

from synth.data.columns import Array
from synth.devices import is_out_of_memory
from synth.engine.executor import torch_map
from synth.errors import SynthError
from synth.models.loaded import loaded_once
from synth.models.precision import fast_dtype

from .checkpoints import Adapter, Checkpoint, Lora, quietly
from .gpu_batches import GpuBatches
from .schedulers import FLOW, NOISE, new_scheduler, scheduler_class
from .upsampling import fuse_upsamplers

IMAGES_A_CORE = 4


@dataclass(frozen=True)
class SamplerSettings:
    """What is the same for every sample. None leaves it to the pipeline."""

    scheduler: str | None
    scheduler_settings: dict[str, Any]
    steps: int | None
    guidance: float | None
    negative_prompt: str | None
    size: tuple[int, int] | None
    """Width and height."""
    gpu_batch: int
    """The most images that a GPU samples at once."""
    in_int16: bool = False
    """Whether a lone UNet is converted to int16. See `suits_int16`."""
    formulation: str = NOISE
    true_cfg_scale: float | None = None
    offload: str | None = None


@dataclass(frozen=True)
class Request:
    seed: int
    prompt: str | None
    class_number: int | None
    image: Array | None
    """uint8 `[H, W, 3]`, of the sampler's size."""
    strength: float | None
    mask: Array | None = None
    """bool `[H, W]`: where to paint, if not everywhere."""


class Sampler(ABC):
    steps: int
    size: tuple[int, int]

    def __init__(self, pipeline: Any, settings: SamplerSettings, device: str) -> None:
        self.pipeline, self.settings, self.device = pipeline, settings, device
        self.own_scheduler = pipeline.scheduler
        self.network = pipeline.components.get("unet") or pipeline.components.get("transformer")
        self._gpu_batches = GpuBatches(None if settings.offload else self.network, settings.gpu_batch, device)
        for part in (pipeline.components.get("unet"), pipeline.components.get("vae")):
            if part is not None and all(weight.ndim < 5 for weight in part.parameters()):
                part.to(memory_format=torch.channels_last)
        self._place()

    def _place(self) -> None:
        if self.settings.offload == "model":
            self.pipeline.enable_model_cpu_offload(device=self.device)
        elif self.settings.offload == "sequential":
            self.pipeline.enable_sequential_cpu_offload(device=self.device)
        else:
            try:
                self.pipeline.to(self.device)
            except RuntimeError as error:
                if is_out_of_memory(error):
                    raise SynthError("The model does not fit on the GPU. Try --offload model.") from error
                raise

    def __call__(self, requests: list[Request], to_come: int) -> list[Array | None]:
        """Float `[H, W, C]` from 0 to 1, or None for an image that the safety checker withheld."""
        # An image that starts from another runs only the last of the steps, and at least one.
        runs = np.array([max(1, self._steps_for(r.strength)) if r.strength else self.steps for r in requests])
        images: dict[int, Array | None] = {}

        def sample(rows: Array) -> list[Any]:
            alike = [requests[row] for row in rows]
            generators = [torch.Generator().manual_seed(request.seed) for request in alike]
            # Offloading makes the weights anew at each move, and they must not become inference tensors.
            with torch.no_grad() if self.settings.offload else torch.inference_mode():
                return self._sample(alike, int(runs[rows[0]]), self._scheduler(generators), generators)

        for run in np.unique(runs):
            rows = np.flatnonzero(runs == run)
            with quietly():
                if self.device == "cpu":
                    pieces = np.array_split(rows, self._pieces(len(rows)))
                    made = torch_map(sample, pieces, None) if pieces[1:] else [sample(rows)]
                else:
                    made = self._gpu_batches(sample, rows, round(to_come * runs.mean() / run))
                images |= zip(rows.tolist(), chain.from_iterable(made), strict=True)
        return [images[row] for row in range(len(requests))]

    def _pieces(self, count: int) -> int:
        """Into how many parts a batch is cut, to be sampled in parallel."""
        return 1

    def _steps_for(self, strength: float) -> int:
        return round(self.steps * strength)

    def _scheduler(self, generators: list[Any]) -> Any:
        settings, own = self.settings, self.own_scheduler
        kind = scheduler_class(settings.scheduler, settings.formulation) if settings.scheduler else type(own)
        return new_scheduler(own, kind, settings.scheduler_settings, generators)

    @abstractmethod
    def _sample(
        self, requests: list[Request], run: int, scheduler: Any, generators: list[Any]
    ) -> list[Any]: ...


def _as_tensor(requests: list[Request]) -> torch.Tensor:
    return torch.from_numpy(np.array([request.image for request in requests])).permute(0, 3, 1, 2) / 255


def _masks(requests: list[Request]) -> torch.Tensor:
    return torch.from_numpy(np.array([request.mask for request in requests]))[:, None]


class PixelSampler(Sampler):
    """A lone UNet on pixels. It computes in 16 bits; the image and the scheduler stay in float32."""

    def __init__(self, pipeline: Any, settings: SamplerSettings, device: str) -> None:
        super().__init__(pipeline, settings, device)
        side = self.network.config.sample_size
        self.size = settings.size or ((side, side) if isinstance(side, int) else (side[1], side[0]))
        self.steps = settings.steps or 1
        if settings.in_int16:
            from .int16_unet import convert_to_int16

            convert_to_int16(self.network)
        else:
            fuse_upsamplers(self.network)
        for layer in self.network.modules() if device == "cpu" else ():
            if isinstance(layer, Attention):  # with one wide head, plain products beat the fused kernel
                layer.set_processor(AttnProcessor())
        halvings = len(self.network.config.block_out_channels) - 1
        if any(side % 2**halvings for side in self.size):
            raise SynthError(f"This model's width and height must be multiples of {2**halvings}.")
        with quietly():
            scheduler = self._scheduler([])
        scheduler.set_timesteps(self.steps)
        self._noise_levels = (
            scheduler.timesteps[:: scheduler.order].numpy() / scheduler.config.num_train_timesteps
        )

    def _pieces(self, count: int) -> int:
        """Cores that each have a few images of their own never wait for one another."""
        cores = torch.get_num_threads()
        if self.settings.in_int16:
            return min(cores, count)
        return cores if count >= IMAGES_A_CORE * cores else 1

    def _steps_for(self, strength: float) -> int:
        """Strength is a share of the training schedule, so it means the same however steps are spaced."""
        return self.steps - int(np.abs(self._noise_levels - strength).argmin())

    def _sample(self, requests: list[Request], run: int, scheduler: Any, generators: list[Any]) -> list[Any]:
        network, channels = self.network, self.network.config.in_channels
        scheduler.set_timesteps(self.steps, device=self.device)
        skipped = (self.steps - run) * scheduler.order
        timesteps = scheduler.timesteps[skipped:]
        shape = (len(requests), channels, *self.size[::-1])
        noise = randn_tensor(shape, generators, torch.device("cpu"), torch.float32).to(self.device)
        if hasattr(scheduler, "set_begin_index"):
            scheduler.set_begin_index(skipped)
        if requests[0].image is None:
            x = noise * scheduler.init_noise_sigma
        else:
            clean = _as_tensor(requests).to(self.device) * 2 - 1
            clean = clean.mean(1, keepdim=True) if channels == 1 else clean
            x = scheduler.add_noise(clean, noise, timesteps[:1].repeat(len(requests)))
        numbers = [request.class_number for request in requests]
        classes = None if numbers[0] is None else torch.tensor(numbers, device=self.device)
        painted = None if requests[0].mask is None else _masks(requests).to(self.device)
        for timestep in timesteps:
            if painted is not None:  # what is kept is shown at this step's level of noise
                x = x.where(painted, scheduler.add_noise(clean, noise, timestep.repeat(len(requests))))
            given = scheduler.scale_model_input(x, timestep).to(
                network.dtype, memory_format=torch.channels_last
            )
            predicted = network(given, timestep, classes).sample[:, :channels].float()
            x = scheduler.step(predicted, timestep, x).prev_sample
        return list((x / 2 + 0.5).permute(0, 2, 3, 1).cpu().numpy())


class PipelineSampler(Sampler):
    """Any other pipeline, called with those of our arguments that it takes."""

    def __init__(self, pipeline: Any, settings: SamplerSettings, device: str) -> None:
        super().__init__(pipeline, settings, device)
        self.accepted = inspect.signature(pipeline.__call__).parameters
        own_steps = self.accepted["num_inference_steps"].default
        self.steps = settings.steps or (own_steps if isinstance(own_steps, int) else 50)
        side = getattr(pipeline, "default_sample_size", None) or self.network.config.get("sample_size", 64)
        side *= getattr(pipeline, "vae_scale_factor", 1)
        self.size = settings.size or (side, side)

    def _steps_for(self, strength: float) -> int:
        """A flow's first step starts from pure noise, so only a strength of 1 runs it."""
        is_partial_flow = self.settings.formulation == FLOW and strength < 1
        return min(super()._steps_for(strength), self.steps - is_partial_flow)

    def _sample(self, requests: list[Request], run: int, scheduler: Any, generators: list[Any]) -> list[Any]:
        settings, first, name = self.settings, requests[0], type(self.pipeline).__name__
        given: dict[str, Any] = {"num_inference_steps": self.steps, "guidance_scale": settings.guidance}
        given["true_cfg_scale"] = settings.true_cfg_scale
        if first.prompt is not None:
            given["prompt"] = [request.prompt for request in requests]
        if settings.negative_prompt:
            given["negative_prompt"] = [settings.negative_prompt] * len(requests)
        if first.class_number is not None:
            given["class_labels"] = [request.class_number for request in requests]
        if first.mask is not None:
            given["mask_image"] = _masks(requests).float()
        if first.image is not None:
            # Flow-matching pipelines round steps times strength up, and the others round it down.
            margin = -0.01 if settings.formulation == FLOW and run < self.steps else 0.01
            given |= {"image": _as_tensor(requests), "strength": min(1, (run + margin) / self.steps)}
        elif settings.size:
            given["width"], given["height"] = settings.size
        given = {key: value for key, value in given.items() if value is not None}
        if refused := [key for key in given if key not in self.accepted]:
            raise SynthError(f"{name} takes no {refused[0]}.")
        offered = {"batch_size": len(requests), "width": self.size[0], "height": self.size[1]}
        for key in offered if first.image is not None else ("batch_size",):
            given |= {key: offered[key]} if key in self.accepted else {}
        self.pipeline.scheduler = scheduler
        try:
            output = self.pipeline(**given, generator=generators, output_type="np")
        except ValueError as error:
            raise SynthError(f"{name}: {str(error).strip().splitlines()[0]}") from error
        flagged = (
            output.get("nsfw_content_detected") or output.get("nsfw_detected") or [False] * len(requests)
        )
        return [None if withheld else image for image, withheld in zip(output.images, flagged, strict=True)]


def suits_int16(checkpoint: Checkpoint, images_at_once: int) -> bool:
    """For a lone UNet on a CPU. The layers in int16 run on one thread, so each core needs an image."""
    from .winograd import LANES

    channels = checkpoint.settings("unet").get("block_out_channels") or [1]
    return not any(count % LANES for count in channels) and torch.get_num_threads() <= images_at_once


def load_pipeline(
    checkpoint: Checkpoint,
    adapters: list[Adapter],
    lora_scale: float,
    auto_class: str,
    device: str,
    exact: bool = False,
) -> Any:
    """The pipeline for an auto class's task, with its adapters, and its safety checker if it has one.

    It is in float32 if `exact`, and otherwise in the device's fastest precision.
    """
    options = (lora_scale, auto_class, torch.float32 if exact else fast_dtype(device))
    files = [
        (type(each), each.folder, getattr(each, "file", ""), each.model.revision)
        for each in (checkpoint, *adapters)
    ]
    return loaded_once(
        (*files, *options),
        lambda: _load(checkpoint, adapters, *options),
        lambda loaded: loaded.components.values(),
    )


def _load(
    checkpoint: Checkpoint, adapters: list[Adapter], lora_scale: float, auto_class: str, dtype: torch.dtype
) -> Any:
    import diffusers

    pipeline = checkpoint.pipeline(dtype)
    if "prompt" in inspect.signature(pipeline.__call__).parameters:
        with checkpoint.loading(), quietly():
            pipeline = getattr(diffusers, auto_class).from_pipe(pipeline)
        pipeline.set_progress_bar_config(disable=True)
    for adapter in adapters:
        with adapter.loading(), quietly():
            if isinstance(adapter, Lora):
                pipeline.load_lora_weights(adapter.folder, weight_name=adapter.file, use_safetensors=True)
                pipeline.fuse_lora(lora_scale=lora_scale)
                pipeline.unload_lora_weights()
            else:
                _load_embedding(pipeline, adapter)
    return pipeline


def _load_embedding(pipeline: Any, adapter: Adapter) -> None:
    """SDXL's files hold a vector for each of its two text encoders, and no token: the file's name is that."""
    from safetensors.torch import load_file

    vectors = load_file(adapter.folder / adapter.file)
    if set(vectors) == {"clip_l", "clip_g"}:
        token = adapter.file.removesuffix(".safetensors")
        pipeline.load_textual_inversion(vectors["clip_l"], token, pipeline.tokenizer, pipeline.text_encoder)
        pipeline.load_textual_inversion(
            vectors["clip_g"], token, pipeline.tokenizer_2, pipeline.text_encoder_2
        )
    elif set(vectors) == {"emb_params"}:
        pipeline.load_textual_inversion(vectors["emb_params"], adapter.file.removesuffix(".safetensors"))
    else:
        pipeline.load_textual_inversion(vectors)
