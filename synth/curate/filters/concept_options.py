"""How a concept is given to a filter."""

from functools import cached_property
from typing import Annotated

from pydantic import Field, NonNegativeInt

from synth.curate.filters.answers import Answers, read_answers
from synth.curate.filters.rule_options import RuleOptions
from synth.engine.options import ONE_OR_MANY, Input, LocalPath, Role
from synth.models.embedding import Embedding


class ConceptOptions(Embedding, RuleOptions):
    unwanted: Annotated[list[str], ONE_OR_MANY] = []
    """Descriptions of images to drop, such as 'a photo of a weapon'."""
    wanted: Annotated[list[str], ONE_OR_MANY] = []
    """Descriptions of images to keep. An image's score is how much better it matches --unwanted than
    these."""
    like: Input | None = None
    """Examples of what to drop: a dataset, folder or list."""
    unlike: Input | None = None
    """Examples of what to keep. If there are none here or in --answers, random rows are used."""
    answers: Annotated[list[LocalPath], ONE_OR_MANY, Role.INCIDENTAL] = []
    """Your labels for rows of the input, oldest first. Each is a table with the columns id (or file) and
    unwanted (yes or no), a decisions file from the app (reject means unwanted), or a dataset that `synth
    review` made."""
    recall: float = Field(0.95, gt=0, lt=1)
    """The share of unwanted rows to catch. The threshold is chosen by cross-validation on the examples."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Drop rows whose concept_score is at least this, ignoring --recall. Without examples, the default is
    0.9."""
    ask: NonNegativeInt = 50
    """How many rows to list for you to label, of each of two kinds: rows that were flagged, and rows similar
    to unwanted examples that were missed."""

    @property
    def has_concept(self) -> bool:
        return bool(self.unwanted or self.answers) or self.like is not None

    @cached_property
    def rounds(self) -> list[Answers]:
        return [read_answers(path) for path in self.answers]
