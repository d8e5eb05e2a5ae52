"""The options of `synth.loader`."""

from typing import Annotated, Any, Literal

from pydantic import Field, NonNegativeInt, PositiveFloat, PositiveInt

from synth.devices import DEVICE_PATTERN
from synth.engine.options import ONE_OR_MANY, Options


class LoaderOptions(Options):
    batch_size: PositiveInt
    """Samples in each process's batch."""
    split: Literal["train", "validation", "test", "all"] = "train"
    """The split to load."""
    transform: Any = None
    """A transform, a callable, a name, a dict of a `name` and arguments, or a list of these."""
    tuned: bool = True
    """Use the transforms, sampler and size that `synth tune` chose, if it made the dataset."""
    views: PositiveInt | Annotated[list[Any], Field(min_length=1)] = 1
    """How many views of each sample; or a transform for each view, applied after `transform`."""
    size: Any = None
    """Resize images to this size first. They are centre-cropped, or letterboxed if they are annotated."""
    channels: Literal[1, 3] = 3
    """Image channels: 1 for greyscale, or 3 for RGB."""
    sample_rate: PositiveInt = 16_000
    """The rate, in hertz, that audio is resampled to."""
    seconds: PositiveFloat | None = None
    """The length that audio is cut or padded to. By default, that of the longest clip in the batch."""
    classes: list[str] | None = None
    """The class names, in the order of their indices. By default, the dataset's labels, sorted."""
    box_classes: list[str] | None = None
    """The class names of boxes, in the order of their indices."""
    columns: Annotated[list[str], ONE_OR_MANY] = []
    """Further columns to put in each batch."""
    shuffle: bool | None = None
    """By default, training rows are shuffled and others are not."""
    shuffle_buffer: PositiveInt = 100_000
    """The size of the shuffle buffer, in rows."""
    sampler: Any = None
    """What chooses each epoch's rows: an object, a name, or a dict of a `name` and options."""
    drop_last: bool = False
    """Leave out the rows that do not fill a batch in every process."""
    seed: int = 0
    """The seed for shuffling and for all random augmentation."""
    echo: PositiveInt | Literal["auto"] = 1
    """Data echoing: how many times each decoded batch is used, each time with new augmentations."""
    workers: NonNegativeInt | None = Field(None, alias="num_workers")
    """Worker processes. By default, one for each of this process's cores, up to 16."""
    device: Annotated[str, Field(pattern=DEVICE_PATTERN)] = "auto"
    """The device on which batches are transformed and returned."""
    decode: Literal["cpu", "gpu"] = "cpu"
    """Where JPEGs are decoded. gpu is for a CUDA machine whose cores cannot keep up, and needs TorchCodec."""
    shard: tuple[NonNegativeInt, PositiveInt] | None = None
    """This process's rank and the number of processes. By default, torch.distributed's."""

    @property
    def is_shuffled(self) -> bool:
        return self.split == "train" if self.shuffle is None else self.shuffle
