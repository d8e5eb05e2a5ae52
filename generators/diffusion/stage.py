"""The diffusion generator."""

from collections.abc import Sequence
from dataclasses import asdict
from functools import cached_property
from typing import TYPE_CHECKING, Annotated, Any

import numpy as np
import pyarrow as pa
from pydantic import Field

from synth.curate.duplicates.copy_rule import CopyRule
from synth.data.columns import Array, Columns
from synth.data.dataset import Dataset
from synth.data.objects import COLUMNS as ANNOTATIONS
from synth.data.positions import position_columns
from synth.data.rows import Rows
from synth.devices import for_device
from synth.engine.draws import Draws
from synth.engine.generator import Augmenter, Batch, Generator, Prepared, Rendered, Slots
from synth.engine.options import Input, Role
from synth.engine.processes import current
from synth.errors import SynthError
from synth.models.pins import pin, pinned
from synth.models.pretrained import Pretrained
from synth.training.labeller import Labeller, fit_probe

from .capabilities import Capabilities
from .checkpoints import Checkpoint, Lora, TextualInversion
from .checks import CopyCheck, probe_predictions
from .guidance import true_cfg_arguments
from .inpainting import Inpainting, annotated
from .options import DiffusionOptions
from .prompts import BACKGROUND, PLAIN, VARIED
from .schedulers import NOISE, check_scheduler, formulation_of, scheduler_class

if TYPE_CHECKING:
    from .samplers import Sampler

PIXELS_FROM_NOISE = {"scheduler": "dpm", "steps": 8, "scheduler_settings": {"use_lu_lambdas": True}}
PIXELS_FROM_IMAGES = {"scheduler": "ddim", "steps": 20}
"""A variation starts at a step, and eight would leave too few strengths to choose from."""
PIXEL_STRENGTHS, LATENT_STRENGTHS = (0.1, 0.25), (0.3, 0.6)
ADAPTERS = {"lora": Lora, "textual_inversion": TextualInversion}
BATCH_PIXELS = {"cpu": 16 * 32**2, "cuda": 16 * 512**2}
MAX_BATCH = 256
USUAL_STEPS, MOST_STEP_COUNTS = 50, 16
COPY_COLUMNS = ("duplicate_of", "similarity", "nearest_real", "nearest_similarity")
BLANK_SPREAD = 1.0
"""An image whose channels vary by less than this, of 255, shows nothing."""


class Diffusion(DiffusionOptions, Augmenter):
    """Sample images from a diffusers model: from noise, from prompts, or as variations of real images."""

    name = "diffusion"
    reads_other_columns = False
    media = "image"
    learned = True
    libraries = ("torch", "diffusers", "transformers")
    threaded = False
    tolerance = 3 / 255

    source: Annotated[Input | None, Role.PINNED] = Field(None, alias="from")  # type: ignore[assignment]
    """Real images to make variations of (SDEdit). Without them, samples start from noise."""

    @property
    def not_inherited(self) -> tuple[str, ...]:  # type: ignore[override]
        judged = ("candidate", "match_score", "probe_label", "label_confidence", *COPY_COLUMNS)
        if self.inpaint:  # the caption may describe the old background
            return (*judged, "text", "captions")
        return (*ANNOTATIONS, *judged, *(() if self.source is None else position_columns(self.source)))

    def parent_dataset(self) -> Dataset | None:  # type: ignore[override]
        return self.source

    @cached_property
    def training_rows(self) -> Rows:
        rows = self.all_training_rows(self.media)
        return annotated(rows) if self.inpaint else rows

    def labels(self) -> Sequence[str | None]:
        return [*(self.classes or self.prepared.values.get("abilities", {}).get("classes") or [None])]

    def slots(self) -> Slots:
        if self.source is None and (self.views or self.strength or self.inpaint):
            raise SynthError(
                "--views, --strength and --inpaint are for variations of real images. Give those with --from."
            )
        return Generator.slots(self) if self.source is None else super().slots()

    def prepare(self) -> Prepared:
        if self.scheduler:
            scheduler_class(self.scheduler)
        checkpoint = Checkpoint.find(self.model)
        capabilities = Capabilities.of(checkpoint, self.classes)
        self._check(capabilities, checkpoint.model.name)
        defaults = PIXELS_FROM_NOISE if self.source is None else PIXELS_FROM_IMAGES
        prepared = Prepared(
            {"abilities": asdict(capabilities), "defaults": defaults if capabilities.in_pixels else {}}
        )
        self._prepare_sampling(prepared, checkpoint, capabilities)
        if self.inpaint and (bare := len(self.all_training_rows(self.media)) - len(self.training_rows)):
            prepared.notes.append(f"{bare:,} images have no box or mask, and are skipped.")
        if self.source is not None and not self.inpaint and {*ANNOTATIONS} & {*self.source.rows.column_names}:
            prepared.notes.append("Variations have no boxes or masks, since objects may move. See --inpaint.")
        prepared.values["begun_on"] = device = current().device(self.device)
        if capabilities.in_pixels:
            prepared.values["allows_int16"] = True  # datasets without this replay in the precision they had
        pin(prepared, "model", checkpoint)
        for role, kind in ADAPTERS.items():
            for number, name in enumerate(getattr(self, role)):
                pin(prepared, f"{role}/{number}", kind.find(name))
        if self.best_of > 1:
            pin(prepared, "ranker", Pretrained.find(self.ranker))
        if self.probe and (real := self.source if self.real is None else self.real) is not None:
            fitted = fit_probe(prepared, real, "image", self.embedder, device)
            if self.real is not None and not fitted:
                raise SynthError("The probe needs real training images of two classes or more in --real.")
        if self.drop_copies and (self.source is not None or self.real is not None):
            prepared.values["copies"] = asdict(CopyRule(self.copy_threshold or CopyRule.threshold))
        return prepared

    def _prepare_sampling(
        self, prepared: Prepared, checkpoint: Checkpoint, capabilities: Capabilities
    ) -> None:
        """Settle what differs between families of models, and refuse what this one would get wrong."""
        config = checkpoint.scheduler_settings()
        if (formulation := formulation_of(config["_class_name"], config)) != NOISE:
            prepared.values["formulation"] = formulation
        config |= self.scheduler_settings
        if self.scheduler:
            check_scheduler(self.scheduler, config, formulation, self.source is not None)
        if arguments := true_cfg_arguments(checkpoint, self):
            prepared.values["true_cfg"] = arguments
        if self.source is None or self.inpaint or capabilities.in_pixels:
            return
        steps, strength = self.steps or USUAL_STEPS, max(self.strength or LATENT_STRENGTHS)
        starts_in_noise = formulation != NOISE or config.get("timestep_spacing", "leading") != "leading"
        if starts_in_noise and strength < 1 and max(1, round(steps * strength)) == steps:
            raise SynthError(
                f"With --steps {steps}, strength {strength:g} starts from pure noise, so the result would "
                "not match the source image's label. Give more --steps, or a lower --strength."
            )

    def settled(self, prepared: dict[str, Any]) -> object:
        """The probe is fitted anew as the data grows. Its opinions on earlier samples stand."""
        unsettled = ("probe", "begun_on", "allows_int16")
        return {name: value for name, value in prepared.items() if name not in unsettled}

    def _check(self, capabilities: Capabilities, name: str) -> None:
        is_conditional = capabilities.reads_text or capabilities.classes
        if not capabilities.reads_text and (self.negative_prompt or self.lora or self.textual_inversion):
            raise SynthError(
                f"{name} has no text encoder, so it takes no negative prompt, LoRA or textual inversion."
            )
        if not capabilities.reads_text and self.prompt and self.best_of == 1:
            raise SynthError(f"{name} has no text encoder, so --prompt can only be used to rank --best-of.")
        if not is_conditional and (self.classes or (self.per_class and self.source is None)):
            raise SynthError(f"{name} is unconditional. Use --count, and give --real to label the samples.")
        if capabilities.in_pixels and self.guidance is not None:
            raise SynthError(f"{name} does not support --guidance.")
        if capabilities.in_pixels and self.offload:
            raise SynthError(f"{name} is a single network, so --offload does not apply.")

    @cached_property
    def _capabilities(self) -> Capabilities:
        return Capabilities(**self.prepared.values["abilities"])

    def rows_in_part(self) -> int:
        device = self.prepared.values["begun_on"]
        return max(4, max(2, self._step_counts(device)) * self.rows_in_batch(device))

    def rows_in_batch(self, device: str) -> int:
        pixels = self.size[0] * self.size[1] if self.size else self._capabilities.pixels
        return int(np.clip(for_device(BATCH_PIXELS, device) // pixels, 1, MAX_BATCH))

    def rows_at_once(self, device: str) -> int:
        return super().rows_at_once(device) * self._step_counts(device)

    def _step_counts(self, device: str) -> int:
        """Variations are sampled in groups of one step count. A GPU gets the rows for a batch of each."""
        if self.source is None or device == "cpu":
            return 1
        steps = self.steps or self.prepared.values["defaults"].get("steps", USUAL_STEPS)
        return int(min(round(steps * np.ptp(self._strengths)) + 1, MOST_STEP_COUNTS))

    @property
    def _strengths(self) -> tuple[float, float]:
        usual = PIXEL_STRENGTHS if self._capabilities.in_pixels else LATENT_STRENGTHS
        return self.strength or ((1, 1) if self.inpaint else usual)

    def plan(self, draws: Draws, bases: pa.Table) -> Columns:
        capabilities = self._capabilities
        columns: Columns = {}
        if capabilities.reads_text or self.best_of > 1:
            varied = BACKGROUND if self.inpaint else VARIED
            columns["prompt"] = self.prompts(draws, bases, varied if capabilities.reads_text else PLAIN)
        if capabilities.classes:
            columns["class_number"] = capabilities.class_numbers(bases["label"].to_pylist())
        if self.source is not None:
            columns["strength"] = draws.uniform("strength", *self._strengths)
        elif "prompt" in columns:
            columns["text"] = columns["prompt"]
        return columns

    def _sampler(self, device: str) -> "Sampler":
        from .samplers import PipelineSampler, PixelSampler, SamplerSettings, load_pipeline, suits_int16

        values, defaults = self.prepared.values, self.prepared.values["defaults"]
        adapters = [
            pinned(values[f"{role}/{number}"], kind)
            for role, kind in ADAPTERS.items()
            for number in range(len(getattr(self, role)))
        ]
        checkpoint = pinned(values["model"], Checkpoint)
        images = self.batch_size or self.rows_in_batch(device)
        in_int16 = device == "cpu" and "allows_int16" in values and suits_int16(checkpoint, images)
        task = "Text2Image" if self.source is None else "Inpainting" if self.inpaint else "Image2Image"
        pipeline = load_pipeline(
            checkpoint, adapters, self.lora_scale, f"AutoPipelineFor{task}", device, in_int16
        )
        true_cfg = values.get("true_cfg", {})
        scheduler_settings = {} if self.scheduler else defaults.get("scheduler_settings", {})
        settings = SamplerSettings(
            self.scheduler or defaults.get("scheduler"),
            scheduler_settings | self.scheduler_settings,
            self.steps or defaults.get("steps"),
            self.guidance,
            true_cfg.get("negative_prompt", self.negative_prompt),
            self.size,
            images,
            in_int16,
            values.get("formulation", NOISE),
            true_cfg.get("true_cfg_scale"),
            None if device == "cpu" else self.offload,
        )
        kind = PixelSampler if self._capabilities.in_pixels else PipelineSampler
        return kind(pipeline, settings, device)

    def render(self, batch: Batch) -> Sequence[Rendered]:
        from synth.data import image

        rows = batch.rows.to_pylist()
        outcomes = self._best(rows, batch)
        valid = [i for i, (pixels, _) in enumerate(outcomes) if not isinstance(pixels, str)]
        if valid and "probe" in self.prepared.values:
            labeller = self.once("labeller", batch.device, lambda device: Labeller(self.prepared, device))
            found = probe_predictions(
                labeller, [outcomes[i][0] for i in valid], [rows[i]["label"] for i in valid]
            )
            for i, prediction in zip(valid, found, strict=True):
                outcomes[i][1].update(prediction)
        results = []
        for pixels, columns in outcomes:
            if isinstance(pixels, str):
                results.append(Rendered(rejected=pixels))
            else:
                doubted = columns.get("label_confidence", 1) < self.min_confidence
                reason = "the probe doubts its label" if doubted else None
                results.append(Rendered(image.encode(pixels, self.format), columns, reason))
        if batch.stored or "copies" not in self.prepared.values:
            return results
        rule = CopyRule(**self.prepared.values["copies"])
        check = self.once(
            "copies", batch.device, lambda _: CopyCheck(rule, self.source, self.real, self.workers)
        )
        return check(results, batch)

    def _load_ranker(self, device: str) -> Any:
        from synth.models.image_text import ImageText

        return ImageText(pinned(self.prepared.values["ranker"], Pretrained), device)

    def _best(self, rows: list[dict[str, Any]], batch: Batch) -> list[tuple[Any, dict[str, Any]]]:
        """Each row's best candidate, or why it has none. A replay makes only the one that won."""
        from .samplers import Request

        sampler = self.once("sampler", batch.device, self._sampler)
        inputs: list[tuple[Any, Any]] = [(None, None)] * len(rows)
        inpaintings = []
        if self.inpaint:
            parents = zip(batch.parent_media(), batch.parents().to_pylist(), strict=True)
            inpaintings = [Inpainting.of(data, parent, sampler.size) for data, parent in parents]
            inputs = [inpainting.inputs() for inpainting in inpaintings]
        elif self.source:
            inputs = [(_fitted(data, sampler.size), None) for data in batch.parent_media()]
        outcomes: list[tuple[Any, dict[str, Any]]] = [("", {})] * len(rows)
        replayed = all(row.get("candidate") is not None for row in rows)
        for turn in range(1 if replayed else self.best_of):
            candidates = batch["candidate"] if replayed else np.full(len(rows), turn)
            seeds = Draws(batch["seed"]).at(candidates).keys.tolist()
            requests = [
                Request(
                    seed,
                    row.get("prompt") if self._capabilities.reads_text else None,
                    row.get("class_number"),
                    parent,
                    row.get("strength"),
                    mask,
                )
                for row, seed, (parent, mask) in zip(rows, seeds, inputs, strict=True)
            ]
            images = [_checked(image) for image in sampler(requests, batch.rows_left * self.best_of)]
            for i, inpainting in enumerate(inpaintings):
                images[i] = images[i] if isinstance(images[i], str) else inpainting.composite(images[i])
            if self.best_of == 1:
                return [(image, {}) for image in images]
            valid = [i for i, image in enumerate(images) if not isinstance(image, str)]
            ranker = self.once("ranker", batch.device, self._load_ranker)
            scores = (
                ranker.scores([images[i] for i in valid], [rows[i]["prompt"] for i in valid]) if valid else ()
            )
            for i, score in zip(valid, scores, strict=True):
                if score > outcomes[i][1].get("match_score", -np.inf):
                    outcomes[i] = images[i], {"candidate": int(candidates[i]), "match_score": float(score)}
            outcomes = [
                best if best[1] else (image, {}) for best, image in zip(outcomes, images, strict=True)
            ]
        return outcomes


def _fitted(data: bytes, size: tuple[int, int]) -> Array:
    """The image's middle, at the model's size."""
    from PIL import Image, ImageOps

    from synth.data import image

    return np.array(ImageOps.fit(Image.fromarray(image.decode(data)).convert("RGB"), size))


def _checked(image: Array | None) -> Any:
    """uint8 pixels, or the reason to reject the image."""
    if image is None:
        return "withheld by the pipeline's safety checker"
    if not np.isfinite(image).all():
        return "not finite: the model overflowed"
    pixels = np.rint(image.clip(0, 1) * 255).astype(np.uint8)
    if pixels.std((0, 1)).max() < BLANK_SPREAD:
        return "blank"
    return pixels[..., 0] if pixels.shape[2] == 1 else pixels[..., :3]
