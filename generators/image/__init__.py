"""Image transforms with torchvision's arguments, drawn for each image."""

from .albumentations import Albumentations
from .colours import ColorJitter, Normalize, RandomGrayscale
from .compose import ImageChain as Compose
from .crops import CenterCrop, Fit, Letterbox, RandomCrop, RandomResizedCrop, Resize
from .erasing import Cutout, RandomErasing
from .mixing import CutMix, MixUp
from .mosaic import Mosaic
from .motion import RandomAffine, RandomHorizontalFlip, RandomVerticalFlip
from .policies import AutoAugment, LearnedAugment, RandAugment, TrivialAugmentWide

# The names of the stages
Affine, Crop, Erase, Flip = RandomAffine, RandomResizedCrop, RandomErasing, RandomHorizontalFlip
TrivialAugment = TrivialAugmentWide

__all__ = [
    "Affine",
    "Albumentations",
    "AutoAugment",
    "CenterCrop",
    "ColorJitter",
    "Compose",
    "Crop",
    "CutMix",
    "Cutout",
    "Erase",
    "Fit",
    "Flip",
    "LearnedAugment",
    "Letterbox",
    "MixUp",
    "Mosaic",
    "Normalize",
    "RandAugment",
    "RandomAffine",
    "RandomCrop",
    "RandomErasing",
    "RandomGrayscale",
    "RandomHorizontalFlip",
    "RandomResizedCrop",
    "RandomVerticalFlip",
    "Resize",
    "TrivialAugment",
    "TrivialAugmentWide",
]
