"""The stage that runs a filter's steps in order."""

import shlex
from functools import cached_property
from typing import Annotated, Self

from pydantic import Field, model_validator

from synth.curate.filters.answers import COLUMN
from synth.curate.filters.captions import CAPTIONS, filter_captions
from synth.curate.filters.concept import NEAR_MISSED, TO_CHECK, Concept
from synth.curate.filters.concept_options import ConceptOptions
from synth.curate.filters.funnel import Funnel
from synth.curate.filters.general_terms import read_terms
from synth.curate.filters.rewriting import generalise
from synth.curate.filters.rule_options import PRESETS, SWITCHES
from synth.curate.filters.rules import RULES, RuleChecker, is_on
from synth.curate.selection.sheet import SHEET, sheet_folder, write_sheet
from synth.data.dataset import Dataset
from synth.data.digest import digest
from synth.data.storage import Location
from synth.engine.options import Input, Role
from synth.engine.selector import Selection, Selector
from synth.engine.stage import Run
from synth.errors import SynthError, some
from synth.formats.tables import read_lines


class Filter(ConceptOptions, Selector):
    """Drop rows by rule, by a concept that is described or learned, or for a poor caption."""

    name = "filter"

    source: Annotated[Input, Role.POSITIONAL] = Field(alias="from")
    """The rows to filter."""
    all_splits: bool = False
    """Filter validation and test rows too. By default they are kept, so that the test does not get easier."""

    @model_validator(mode="after")
    def _makes_sense(self) -> Self:
        for path in filter(None, (self.blocklist, self.terms)):
            if not path.is_file():
                raise SynthError(f"There is no file {path}.")
        if (self.wanted and not self.unwanted) or (not self.has_concept and (self.unlike or self.threshold)):
            raise SynthError(
                "Say what to drop: --wanted needs --unwanted; --unlike and --threshold need a concept."
            )
        if self.unwanted and (self.embedder or self.embeddings):
            raise SynthError(
                "--unwanted is scored by --image-text-model, so leave out --embedder and --embeddings."
            )
        if self.terms:
            self.generalise = True
        has_rule = any(is_on(rule.option, getattr(self, rule.option)) for rule in RULES)
        if not (self.preset or has_rule or self.has_concept or self.blocklist or self.generalise):
            self.preset = "basic"
        for option, value in PRESETS.get(self.preset or "", {}).items():
            if option not in self.model_fields_set:
                setattr(self, option, value)
        for option in SWITCHES:
            setattr(self, option, bool(getattr(self, option)))
        return self

    @cached_property
    def _blocked(self) -> list[str]:
        return [*self.blocked_words, *(read_lines(self.blocklist) if self.blocklist else ())]

    @cached_property
    def _terms(self) -> dict[str, str]:
        return read_terms(self.terms) if self.terms else {}

    def job(self) -> str:
        judged = [CAPTIONS] * (CAPTIONS in self.source.rows.column_names)
        return digest(super().job(), self._blocked, self._terms, self.rounds, *judged)

    def select(self) -> Selection:
        rows = self.source.rows
        judged = rows.equals("split", "train") | self.all_splits
        if not judged.any():
            raise SynthError(
                f"{self.source.name} has no training rows. To filter the rest, add --all-splits."
            )
        funnel = Funnel(rows, judged)
        concept = Concept(self, self.source, funnel) if self.has_concept else None
        RuleChecker(self, self.source, funnel, self._blocked).apply_rules()
        if concept:
            concept.apply()
        if self.generalise:
            generalise(funnel, self, self._terms)
        if not funnel.steps:
            raise SynthError(f"No rule applies to the rows of {self.source.name}.")
        if not funnel.left.any():
            worst = max(funnel.steps, key=lambda step: step["removed"])
            raise SynthError(
                f"The filter would drop every row, {worst['removed']:,} of {judged.sum():,} at this step: "
                f"{worst['step']}. Loosen it."
            )
        filter_captions(funnel, self, self.source, self._blocked, self._terms)
        had, has = ({*rows.subset(which).unique("label")} for which in (judged, funnel.left))
        if lost := sorted(had - has - {None}):
            funnel.notes.append(f"The filter dropped every row with these labels: {some(lost)}.")
        if passed := int((~judged).sum()):
            funnel.notes.append(f"{passed:,} held-out rows were not filtered; see --all-splits.")
        return Selection(funnel.result(), funnel.lasting_notes, funnel.notes, funnel.models, funnel.report())

    def run(self, run: Run) -> Dataset:
        dataset = super().run(run)
        if self.has_concept and self.ask and run.processes.is_main:
            rows = dataset.stored_rows
            asked = rows.equals("rejected", TO_CHECK) | ~rows.is_null(NEAR_MISSED)
            write_sheet(dataset, rows.subset(asked).load(), COLUMN)
        return dataset

    def advice(self, out: Location) -> list[str]:
        before, after = shlex.quote(self.source.name), shlex.quote(str(out))
        sheet = out / sheet_folder(Dataset(out)).name / SHEET
        labelling = f"Fill in {sheet} or review in `synth ui`, then run again with --answers."
        return [*[labelling] * bool(self.has_concept and self.ask), f"synth audit {before} {after}"]
