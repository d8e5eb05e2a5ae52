"""The options and checks of the stages that train models: validate, sweep, cost and tune."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import PositiveFloat, PositiveInt

from synth import progress
from synth.data.columns import CORE, MEASURED, STORAGE, Array, equals, sizes_of, to_numpy
from synth.data.dataset import Dataset
from synth.data.labels import with_one_spelling
from synth.data.objects import SOFT_COLUMNS
from synth.data.rows import Rows, Tabular
from synth.engine.measure import Measure
from synth.errors import SynthError, some
from synth.measure.held_out import refuse_leaks
from synth.models.embedding import SMALL_SIDE, Embedding, are_small, kind_of
from synth.models.pretrained import Pretrained
from synth.training.user_function import BUILT_IN, ModelChoice, UserFunction

if TYPE_CHECKING:
    from synth.measure.experiment import Experiment
    from synth.training.decoding import Decoder
    from synth.training.features import Features

NEEDED = (*CORE.names, *STORAGE.names, *MEASURED, *SOFT_COLUMNS, "file")
CLIP_SECONDS, CNN_SIDE, USUAL_SIDE, FEWEST_FINE_TUNING_STEPS = (0.25, 10.0), 32, 224, 50


class Training(Embedding):
    """The model that judges data, and the features that it needs."""

    model: ModelChoice = "auto"
    """scratch: a small network trained from scratch. probe: a linear layer on embeddings. auto: scratch for
    audio and for images of up to 64 pixels, and probe otherwise or if you give an embedder. You can also give
    a timm or transformers model to fine-tune, or FILE.py:NAME, your own function that trains and predicts."""
    steps: PositiveInt | None = None
    """Training steps (batch size 64), the same for every model. By default 12 epochs of the largest training
    set, but at most 4,000 steps, and at least 1,000 for the small CNN, 50 for fine-tuning and 200
    otherwise."""
    seeds: PositiveInt = 3
    """The number of models, each with its own seed, to train on each set of rows."""
    learning_rate: PositiveFloat | None = None
    """The peak learning rate for fine-tuning. By default 5e-4 for a network with batch norm, else 5e-5."""

    def features(self, rows: Rows, parts: Sequence[tuple[Dataset, Rows]], device: str) -> "Features":
        """`rows` are those of the parts, end to end."""
        from synth.training.decoding import Decoder

        kind, training = kind_of([rows]), rows.equals("split", "train")
        decoder = Decoder(parts, kind, batch_size=self.batch_size, workers=self.workers)
        if kind == "audio":  # the length that three quarters of the clips fit in
            seconds = np.quantile(to_numpy(rows["duration"])[training], 0.75, method="higher")
            decoder = replace(decoder, seconds=float(np.clip(seconds, *CLIP_SECONDS)))
        if kind == "image":
            decoder = replace(decoder, side=usual_short_side(rows.subset(training)))
        suits_scratch = kind == "audio" or (kind == "image" and are_small(rows))
        if self.model == "probe" or (
            self.model == "auto" and (self.embedder or self.embeddings or not suits_scratch)
        ):
            return self._probe(decoder, training, device)
        return self._from_scratch(decoder) if self.model in BUILT_IN else self._own_model(decoder)

    def _probe(self, decoder: "Decoder", training: Array, device: str) -> "Features":
        from synth.models.embedder import Embedder
        from synth.training.features import embedding_features

        vectors, about = self.embed([(d, self.rows_to_embed(own)) for d, own in decoder.parts], device)
        if self.has_vectors:
            return embedding_features(np.concatenate(vectors), training, about)
        embedder = Embedder(decoder.kind, self.embedder, device, about.get("image_size"))
        decoder = replace(decoder, side=min(decoder.side, self.image_size or USUAL_SIDE))
        return embedding_features(np.concatenate(vectors), training, about, decoder, embedder)

    def _from_scratch(self, decoder: "Decoder") -> "Features":
        from synth.training.features import media_features, spectrogram_features
        from synth.training.networks import small_cnn
        from synth.training.ngrams import text_network

        if decoder.kind == "audio":
            return spectrogram_features(decoder)
        if decoder.kind == "text":
            return media_features(decoder, text_network, {"name": "a bag of n-grams"})
        small = replace(decoder, side=self.image_size or CNN_SIDE)
        return media_features(small, partial(small_cnn, 3), {"name": "a small CNN"}, decoder.side)

    def _own_model(self, decoder: "Decoder") -> "Features":
        """Small images are augmented at their own size, and only then enlarged for a pretrained model."""
        from synth.training.features import media_features
        from synth.training.fine_tuning import FineTuned, own_side

        if isinstance(self.model, UserFunction):
            self.model.check()
            side = self.image_size or (decoder.side if decoder.side <= SMALL_SIDE else USUAL_SIDE)
            about: dict[str, Any] = {
                "name": f"the function {self.model.name}",
                "source_hash": self.model.source_hash,
            }
            features = media_features(replace(decoder, side=side), self.model, about, decoder.side)
            return replace(features, one_at_a_time=True)
        pretrained, is_image = Pretrained.find(self.model), decoder.kind == "image"
        side = (self.image_size or own_side(pretrained)) if is_image else 0
        network = partial(
            FineTuned, decoder.kind, pretrained, self.image_size if is_image else None, self.learning_rate
        )
        about = {"name": f"{pretrained.model.name}, fine-tuned", "pretrained": pretrained.model.model_dump()}
        about |= {"learning_rate": self.learning_rate} | ({"image_size": side} if is_image else {})
        features = media_features(
            replace(decoder, side=min(side, decoder.side)), network, about, decoder.side
        )
        return replace(features, fewest_steps=FEWEST_FINE_TUNING_STEPS, one_at_a_time=True)


class Trial(Training, Measure):
    def experiment(self, sources: Sequence[tuple[Dataset, Rows]], device: str) -> "Experiment":
        """Check the rows, which come from several datasets, and compute their features."""
        if self.model not in ("auto", "probe") and (self.embedder or self.embeddings):
            raise SynthError(
                "That --model trains on the media itself and takes no embedder. Leave out --embedder and "
                "--embeddings."
            )
        parts = [(dataset, rows) for dataset, rows in sources if len(rows)]
        rows = self._checked([rows.select(NEEDED) for _, rows in parts])
        from synth.measure.experiment import Experiment

        return Experiment(
            rows, self.features(rows, parts, device), self.seed, self.seeds, device, self.workers
        )

    def _checked(self, tables: list[Rows]) -> Rows:
        """The tables end to end, if a classifier can be trained and fairly tested on them."""
        tables, remarks = with_one_spelling(tables)
        for line in remarks:
            progress.remark(line)
        rows = Rows.stack(tables)
        if unlabelled := rows.is_null("label").sum():
            raise SynthError(
                f"{unlabelled:,} rows have no label. Put each class's files in a folder of its own, or "
                "give the list a label column."
            )
        training = rows.equals("split", "train")
        trained, tested = ({*rows.subset(side).unique("label")} for side in (training, ~training))
        if len(trained) < 2:
            raise SynthError(
                f"A classifier needs training rows of two classes or more; these have {some(trained)}."
            )
        if not trained & tested:
            raise SynthError(
                f"The training rows ({some(sorted(trained))}) and the held-out rows ({some(sorted(tested))}) "
                "have no class in common."
            )
        refuse_leaks(rows, self.inputs(), "Test on other rows, or run `synth mix --drop-leaks` first.")
        return rows


class AugmentedTrial(Trial):
    augment: bool = True
    """Train every model with standard augmentation for its kind of data (images, audio or text)."""

    def experiment(self, sources: Sequence[tuple[Dataset, Rows]], device: str) -> "Experiment":
        experiment = super().experiment(sources, device)
        if self.augment:
            experiment.augment()
        return experiment


def usual_short_side(images: Rows) -> int:
    return int(np.median(images.compute(lambda batch: sizes_of(batch).min(1), "height", "width")))


def refuse_detection(dataset: Dataset) -> None:
    """A dataset whose images have boxes or masks, and no class of their own, cannot be judged."""
    rows = dataset.rows
    annotated = ~(rows.is_null("boxes") & rows.is_null("class_mask"))
    if annotated.any() and rows.is_null("label")[annotated].all():
        raise SynthError(
            f"{dataset.name} is a detection or segmentation set, and Synth trains only classifiers. Write it "
            "with `synth export --format coco` or `yolo`, and train your detector with and without the "
            "generated rows. `synth gap` compares them with real images without training."
        )


def training_rows(rows: Tabular) -> Tabular:
    """The training split, less the rows of zero weight, which are never drawn."""
    used = Rows.of(rows).compute(
        lambda batch: equals(batch["split"], "train") & (to_numpy(batch["weight"]) > 0), "split", "weight"
    )
    return rows.subset(used) if isinstance(rows, Rows) else rows.filter(used)
