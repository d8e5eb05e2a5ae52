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
    """Descriptions of images to keep, which the unwanted ones compete with."""
    like: Input | None = None
    """Examples of what to drop: a dataset, folder or list."""
    unlike: Input | None = None
    """Examples of what to keep. With none here or in the answers, random rows stand in."""
    answers: Annotated[list[LocalPath], ONE_OR_MANY, Role.INCIDENTAL] = []
    """Labels for rows of the input, oldest first: tables with id or file, and unwanted (yes or no); the
    app's files of decisions, where reject means unwanted; or datasets that `synth review` made."""
    recall: float = Field(0.95, gt=0, lt=1)
    """The share of unwanted rows to catch. The threshold is set for it on held-out folds of the examples."""
    threshold: float | None = Field(None, gt=0, lt=1)
    """Drop from this concept_score up, whatever the recall. With no examples, the default is 0.9."""
    ask: NonNegativeInt = 50
    """Rows to put up for labelling, of each kind: flagged ones, and neighbours of missed examples."""

    @property
    def has_concept(self) -> bool:
        return bool(self.unwanted or self.answers) or self.like is not None

    @cached_property
    def rounds(self) -> list[Answers]:
        return [read_answers(path) for path in self.answers]
