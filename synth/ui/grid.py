"""A page of the rows that the address asks for, and decisions on many of them at once."""

import json
from dataclasses import asdict, dataclass
from weakref import WeakKeyDictionary

import numpy as np

from synth.curate.review import UNDO, Decision
from synth.data.condition import Condition
from synth.data.dataset import Dataset
from synth.data.rows import Rows
from synth.errors import SynthError
from synth.report.schema import brief
from synth.ui.address import Address
from synth.ui.cards import match_of, stored_card
from synth.ui.decisions import decide, decided, said
from synth.ui.facets import COLUMNS, facets_of
from synth.ui.markup import failure, html
from synth.ui.rows import RowQuery, rejected_rows
from synth.ui.workspace import Workspace

PAGE, MOST_CHOICES, MOST_DECIDED = 48, 2000, 20_000
FILTERS = ("show", "reason", "where", "score", "order", "min", "max", *COLUMNS)
COSINE = "cosine"
_last: WeakKeyDictionary[Dataset, tuple[object, Rows]] = WeakKeyDictionary()
"""Each dataset's latest filter and its rows, so that turning a page reads only that page."""


@dataclass(frozen=True)
class Grid:
    workspace: Workspace
    dataset: Dataset
    address: Address
    nearest: dict[str, float] | None = None
    """With `similar` in the address: the ids to show, each with its cosine."""

    def draw(self) -> str:
        facets, address = facets_of(self.dataset), self.address
        values = facets.values
        if address["show"] == "rejected":
            values = {"reason": facets.reasons, "label": values["label"]}
        choices = {
            key: [*found][:MOST_CHOICES] for key, found in values.items() if len(found) > 1 or key in address
        }
        filters = html("filters", address=address, choices=choices, scores=facets.scores)
        try:
            return filters + self._page()
        except SynthError as error:
            return filters + failure(error)

    def rows(self) -> Rows:
        key = [self.address.all(name) for name in FILTERS], self.nearest
        if (last := _last.get(self.dataset)) is None or last[0] != key:
            _last[self.dataset] = last = key, self._filtered()
        return last[1]

    def _filtered(self) -> Rows:
        address = self.address
        rows = rejected_rows(self.dataset) if address["show"] == "rejected" else self.dataset.rows
        if self.nearest is not None:
            found = self.dataset.rows.find([*self.nearest])
            rows = self.dataset.rows.subset(found).with_columns({COSINE: np.array([*self.nearest.values()])})
        wanted = {column: address.all(key) for key, column in COLUMNS.items()}
        wanted["rejected"] = address.all("reason") * (address["show"] == "rejected")
        low, high = _number(address["min"]), _number(address["max"])
        query = RowQuery(wanted, address["score"], low, high, address["order"] != "lowest")
        rows = rows.subset(query.positions(rows))
        return rows.subset(*Condition(address["where"]).masks([rows])) if address["where"].strip() else rows

    def _page(self) -> str:
        rows, dataset, decisions = self.rows(), self.dataset, decided(self.workspace, self.dataset)
        pages = max(-(-len(rows) // PAGE), 1)
        number = int(np.clip(_number(self.address["p"]) or 1, 1, pages))
        score = self.address["score"] or COSINE
        shown = [
            {
                "card": stored_card(dataset, row),
                "match": match_of(dataset, row),
                "note": "" if row.get(score) is None else brief(row[score]),
                "decision": said(decisions.get(row["id"])),
            }
            for row in rows.slice((number - 1) * PAGE, PAGE).to_pylist()
        ]
        return html(
            "grid",
            address=self.address,
            shown=shown,
            first=(number - 1) * PAGE,
            total=len(rows),
            page=number,
            pages=pages,
            labels=[*facets_of(dataset).values["label"]][:MOST_CHOICES],
            decisions=len(decisions),
        )

    def decide(self, act: str, fields: Address) -> str:
        """On the ticked rows, or all that match and are undecided. Returns a notice with an undo."""
        ids, standing = fields.all("id"), 0
        seen = {each: fields[each] for each in ids}
        if fields["every"]:
            if len(self.rows()) > MOST_DECIDED:
                raise SynthError(f"At most {MOST_DECIDED:,} rows can be decided at once. Narrow the filters.")
            known = decided(self.workspace, self.dataset)
            ids = [each for each in self.rows()["id"].to_pylist() if each not in known]
            seen, standing = dict.fromkeys(ids, ""), len(self.rows()) - len(ids)
        if not ids:
            raise SynthError(
                "All of these already have a decision." if standing else "Tick some samples first."
            )
        label = fields["new_label"].strip() if act == "relabel" else None
        decisions = [Decision(each, act, label) for each in ids]
        before = decide(self.workspace, self.dataset, decisions, seen)
        return html(
            "decided",
            count=len(ids),
            said=said(decisions[0]),
            standing=standing,
            replaced=len({*ids} & {*before}),
            earlier=json.dumps([asdict(before.get(each) or Decision(each, UNDO)) for each in ids]),
        )

    def take_back(self, earlier: str, expected: str) -> None:
        decisions = [Decision(**each) for each in json.loads(earlier)]
        decide(self.workspace, self.dataset, decisions, {each.id: expected for each in decisions})


def _number(typed: str) -> float | None:
    try:
        number = float(typed) if typed.strip() else None
    except ValueError:
        number = np.nan
    if number is not None and np.isnan(number):
        raise SynthError(f"'{typed}' is not a number.")
    return number
