"""The rules that a filter can be given, and the ready sets of them."""

from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from synth.data.media import KINDS
from synth.engine.options import COMMAS, LocalPath, Role, Share
from synth.engine.stage import Stage
from synth.errors import unknown
from synth.models.pins import ModelName

SPELLINGS = {"jpeg": "jpg", "jfif": "jpg", "tiff": "tif", "heif": "heic", "hif": "heic"}
SWITCHES = ("boilerplate", "hashtags", "profanity", "generalise")
"""Unless they are given, the preset decides."""
PRESETS: dict[str, dict[str, Any]] = {
    "basic": {
        "max_flatness": 0.99,
        "max_blur": 0.8,
        "max_silence": 0.98,
        "max_clipping": 0.02,
        "max_repetition": 0.7,
    },
    "captions": {
        "formats": ["jpg"],
        "min_side": 401,
        "max_aspect": 2,
        "min_words": 3,
        "boilerplate": True,
        "hashtags": True,
        "profanity": True,
        "max_repetition": 0.5,
        "min_agreement": 0.04,
        "generalise": True,
    },
}


def _extension(written: str) -> str:
    plain = written.lower().lstrip(".")
    if plain not in KINDS:
        raise unknown("format", written, KINDS)
    return SPELLINGS.get(plain, plain)


class RuleOptions(Stage):
    preset: Literal["basic", "captions"] | None = None
    """A predefined set of rules, which other options override. basic drops clearly broken images, audio and
    text, and is the default if you give no other rule. captions is the Conceptual Captions pipeline."""
    formats: Annotated[list[Annotated[str, AfterValidator(_extension)]], COMMAS] = []
    """File formats to keep, such as jpg,png."""
    min_side: NonNegativeInt | None = None
    """The minimum width and height of an image, in pixels."""
    max_side: PositiveInt | None = None
    """The maximum width and height of an image, in pixels."""
    max_aspect: float | None = Field(None, ge=1)
    """The maximum ratio of an image's long side to its short side."""
    max_flatness: Share | None = None
    """The maximum share of an image's pixels that have nearly the same brightness."""
    max_blur: Share | None = None
    """The maximum blur score, from 0 to 1. Sharp photos score 0.2 to 0.5, and clearly blurred ones over
    0.8."""
    min_duration: NonNegativeFloat | None = None
    """The shortest clip, in seconds."""
    max_duration: PositiveFloat | None = None
    """The longest clip, in seconds."""
    max_silence: Share | None = None
    """The maximum share of a clip that is below -60 dBFS."""
    max_clipping: Share | None = None
    """The maximum share of a clip's samples that are clipped."""
    min_words: NonNegativeInt | None = None
    """The minimum number of words in a text or caption."""
    max_words: PositiveInt | None = None
    """The maximum number of words in a text or caption."""
    boilerplate: bool | None = None
    """Drop texts with web boilerplate: 'stock photo', 'click to enlarge', addresses, file names, HTML."""
    hashtags: bool | None = None
    """Drop texts with hashtags."""
    profanity: bool | None = None
    """Drop texts with common English obscenities."""
    blocked_words: Annotated[list[str], COMMAS] = []
    """Drop texts with any of these words or phrases."""
    blocklist: Annotated[LocalPath | None, Role.INCIDENTAL] = None
    """A text file of blocked words or phrases, one per line."""
    max_repetition: Share | None = None
    """The maximum share of a text's words that are repeats."""
    max_perplexity: PositiveFloat | None = None
    """The maximum perplexity of a text under --language-model."""
    language_model: ModelName = "distilbert/distilgpt2"
    """A causal language model: a hub name, NAME@REVISION or a folder."""
    min_agreement: float | None = Field(None, ge=-1, le=1)
    """The minimum cosine similarity between an image and its caption. -1 turns the check off."""
    image_text_model: ModelName = "google/siglip-base-patch16-224"
    """A model such as SigLIP or CLIP, for --min-agreement and --unwanted."""
    generalise: bool | None = None
    """Replace names of people, places and organisations by general terms, and remove dates and numbers.
    The column original_text keeps what was there."""
    terms: Annotated[LocalPath | None, Role.INCIDENTAL] = None
    """Your own general terms: a table with the columns name and term. It implies --generalise."""
    name_model: ModelName = "dslim/bert-base-NER"
    """The named-entity recognition model for --generalise, or `none` to use only --terms."""
    name_confidence: Share = 0.8
    """The minimum confidence of --name-model. A lower value finds more names, but also mistakes more breeds
    and colours for names."""
