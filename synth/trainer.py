"""Hugging Face's `Trainer`, for Synth's datasets and loaders."""

import math
from functools import partial
from typing import Any

import numpy as np
import torch
import transformers
from torch.nn.functional import cross_entropy
from torch.utils.data import DataLoader

from synth import api
from synth.data.dataset import Dataset
from synth.errors import SynthError, some
from synth.loading.loader import Loader
from synth.loading.stream import BatchStream

NO_LABEL = -100


class Trainer(transformers.Trainer):
    """`transformers.Trainer` for a classifier of images, audio or text. It takes the same arguments.

    `train_dataset` and `eval_dataset` may also be a Synth dataset or a `synth.loader`. The training loss then
    uses each row's soft target and weight. `processing_class` turns the media into the model's inputs.
    """

    def __init__(self, *arguments: Any, **keywords: Any) -> None:
        super().__init__(*arguments, **keywords)
        self.add_callback(_SetEpoch())

    def get_train_dataloader(self) -> Any:
        if not isinstance(self.train_dataset, Dataset | Loader):
            return super().get_train_dataloader()
        if self.compute_loss_func is not None:
            raise SynthError(
                "compute_loss_func would not get the soft targets or weights. Override compute_loss instead."
            )
        loader = self._loader(self.train_dataset, "train")
        steps = {loader.dataset.steps_in(epoch) for epoch in range(math.ceil(self.args.num_train_epochs))}
        if len(steps) > 1 or loader.dataset.losses or loader.dataset.settings.echo == "auto":
            raise SynthError(
                "The Trainer needs epochs of equal length, so it cannot use this sampler or echo='auto'."
            )
        return loader

    def get_resumed_dataloader(self, dataloader: Any, num_batches: int) -> Any:
        if not isinstance(dataloader, Loader):
            return super().get_resumed_dataloader(dataloader, num_batches)
        dataloader.load_state_dict(dataloader.state_dict() | {"step": num_batches})
        return dataloader

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        data = self.eval_dataset if eval_dataset is None else eval_dataset
        data = self.eval_dataset[data] if isinstance(data, str) else data
        if not isinstance(data, Dataset | Loader):
            return super().get_eval_dataloader(eval_dataset)
        return self._in_order(data, ("validation", "test"))

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        if not isinstance(test_dataset, Dataset | Loader):
            return super().get_test_dataloader(test_dataset)
        return self._in_order(test_dataset, ("test", "validation"))

    def num_examples(self, dataloader: Any) -> int:
        return (
            len(dataloader.dataset.rows)
            if isinstance(dataloader, Loader)
            else super().num_examples(dataloader)
        )

    def compute_loss(self, model: Any, inputs: Any, return_outputs: bool = False, **keywords: Any) -> Any:
        if not {"target", "weight", "index"} <= inputs.keys():
            return super().compute_loss(model, inputs, return_outputs, **keywords)
        features = _model_inputs(inputs, self.processing_class)
        outputs = model(**{name: value.to(self.args.device) for name, value in features.items()})
        target, smoothing = inputs["target"], self.args.label_smoothing_factor
        losses = cross_entropy(outputs["logits"].float(), target, reduction="none", label_smoothing=smoothing)
        loss = (losses * inputs["weight"] * target.sum(1)).mean()
        return (loss, outputs) if return_outputs else loss

    def _in_order(self, data: Dataset | Loader, splits: tuple[str, ...]) -> Any:
        """Accelerate deals these batches among processes, so that the Trainer gathers each row once."""
        split = "all"
        if isinstance(data, Dataset):
            split = next((name for name in splits if name in data.rows.unique("split")), split)
            trained = self.train_dataset
            trained = trained.dataset.work.reader.dataset if isinstance(trained, Loader) else trained
            if split == "all" and isinstance(trained, Dataset) and trained.fingerprint == data.fingerprint:
                raise SynthError(f"{data.name} has no held-out rows to evaluate on. See synth.split.")
        stream = self._loader(data, split).dataset
        positions: Any = range(len(stream.rows))
        collate = partial(_labelled_batch, stream, self.processing_class)
        workers = self.args.dataloader_num_workers if stream.device.type == "cpu" else 0
        return self.accelerator.prepare(
            DataLoader(positions, self.args.eval_batch_size, collate_fn=collate, num_workers=workers)
        )

    def _loader(self, data: Dataset | Loader, split: str) -> Loader:
        """Its classes are numbered as the model's are."""
        config, processor = self.model.config, self.processing_class
        named = [str(config.id2label[number]) for number in range(config.num_labels)]
        has_names = named != [f"LABEL_{number}" for number in range(len(named))]
        if isinstance(data, Dataset):
            classes = named if has_names else None
            if not has_names and split != "train" and isinstance(self.train_dataset, Dataset | Loader):
                classes = self._loader(self.train_dataset, "train").classes
            options: dict[str, Any] = {"split": split, "classes": classes, "device": "cpu"}
            options |= {"seed": self.args.seed if self.args.data_seed is None else self.args.data_seed}
            options |= {"drop_last": split == "train" and self.args.dataloader_drop_last}
            if hasattr(processor, "sampling_rate"):
                options["sample_rate"] = processor.sampling_rate
            if isinstance(processor, transformers.BaseImageProcessor):
                options["transform"] = partial(_pixel_values, processor)
            data = api.loader(data, self.args.train_batch_size, **options)
        elif (rate := getattr(processor, "sampling_rate", None)) not in (
            None,
            data.dataset.settings.sample_rate,
        ):
            raise SynthError(f"The model expects audio at {rate} Hz. Give the loader sample_rate={rate}.")
        if len(data.classes) != len(named) or config.problem_type not in (
            None,
            "single_label_classification",
        ):
            raise SynthError(
                f"The model must be a single-label classifier with num_labels={len(data.classes)}, for "
                f"{some(data.classes)}. It has {len(named)} outputs."
            )
        if has_names and data.classes != named:
            raise SynthError(
                f"The model's classes are {some(named)}, and the loader's {some(data.classes)}. Give the "
                "model id2label=dict(enumerate(loader.classes)), or the loader classes= in the model's order."
            )
        return data


class _SetEpoch(transformers.TrainerCallback):
    """In a resumed epoch, the Trainer itself sets the epoch only after it has skipped batches."""

    def on_epoch_begin(self, args: Any, state: Any, control: Any, **keywords: Any) -> None:
        if isinstance(loader := keywords["train_dataloader"], Loader):
            loader.set_epoch(int(state.epoch or 0))


def _pixel_values(processor: Any, image: torch.Tensor) -> Any:
    return processor(image, return_tensors="pt", input_data_format="channels_first")["pixel_values"][0]


def _labelled_batch(stream: BatchStream, processor: Any, positions: list[int]) -> dict[str, Any]:
    batch = stream.batch_of(np.array(positions))
    return _model_inputs(batch, processor) | {"labels": batch["label"].where(batch["label"] >= 0, NO_LABEL)}


def _model_inputs(batch: dict[str, Any], processor: Any) -> dict[str, Any]:
    """Images that a transform has made floats are taken as they are."""
    images = batch.get("image")
    if isinstance(images, torch.Tensor) and images.is_floating_point():
        return {"pixel_values": images}
    if processor is None:
        raise SynthError(
            "Give processing_class: the model's tokenizer, image processor or feature extractor."
        )
    if images is not None:
        return {"pixel_values": torch.stack([_pixel_values(processor, image) for image in images])}
    if "audio" not in batch:
        return dict(processor(batch["text"], padding=True, truncation=True, return_tensors="pt"))
    clips = [
        clip[:length].numpy() for clip, length in zip(batch["audio"].cpu(), batch["length"], strict=True)
    ]
    padding = "max_length" if hasattr(processor, "n_samples") else True  # Whisper takes one length only
    return dict(processor(clips, sampling_rate=processor.sampling_rate, padding=padding, return_tensors="pt"))
