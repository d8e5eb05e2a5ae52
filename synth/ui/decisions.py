"""The file of review decisions. They belong to sample ids, so one serves every dataset and version."""

import json
import os
import threading
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

from synth.curate.review import DECISIONS, Decision, read_decisions, with_current_ids
from synth.data.dataset import Dataset
from synth.errors import SynthError
from synth.ui.jobs import Task
from synth.ui.workspace import REVIEWS, Workspace, stem_of

_deciding = threading.Lock()


def decisions_file(workspace: Workspace) -> Path:
    return workspace.place(DECISIONS, REVIEWS)


def decided(workspace: Workspace, dataset: Dataset) -> dict[str, Decision]:
    """Those on the dataset's rows, the oldest first."""
    folder = decisions_file(workspace).parent
    if not any(folder.glob("*.jsonl")):
        return {}
    decisions = with_current_ids(read_decisions(folder), dataset)
    is_own = dataset.stored_rows.find([*decisions]) >= 0
    return {key: decisions[key] for key, own in zip(decisions, is_own, strict=True) if own}


def said(decision: Decision | None) -> str:
    """In words, and empty for none."""
    if decision is None:
        return ""
    return f"relabelled as {decision.label}" if decision.label else f"{decision.decision}ed"


def decide(
    workspace: Workspace,
    dataset: Dataset,
    decisions: Sequence[Decision],
    seen: Mapping[str, str] | None = None,
) -> dict[str, Decision]:
    """Append them, on the disk before the page moves on, and return what stood before.

    Args:
        seen: What the page took to be decided on each, as `said`. If that has changed, nothing is written.
    """
    rows, file = dataset.stored_rows, decisions_file(workspace)
    found = rows.find([each.id for each in decisions])
    if (found < 0).any():
        raise SynthError("That sample is not in this dataset. Reload the page.")
    hashes = rows.take(found, ["sha256"])["sha256"].to_pylist()
    lines = (json.dumps(asdict(each) | {"sha256": own}) for each, own in zip(decisions, hashes, strict=True))
    with _deciding:
        before = decided(workspace, dataset)
        for key, expected in (seen or {}).items():
            if (now := said(before.get(key))) != expected:
                raise SynthError(
                    f"A sample was {now or 'undone'} in another tab meanwhile, so nothing was changed."
                )
        file.parent.mkdir(exist_ok=True)
        with file.open("ab") as written:
            written.write("".join(f"{line}\n" for line in lines).encode())
            written.flush()
            os.fsync(written.fileno())
    return before


def applying(workspace: Workspace, reference: str, name: str | None) -> tuple[str, Task]:
    """The job that makes the reviewed dataset."""
    if not decided(workspace, workspace.open(reference)):
        raise SynthError("Nothing has been decided about this dataset yet.")
    out = workspace.out(name, f"{stem_of(reference)}-reviewed", "review")
    return f"Review into {out}", Task("review", {"from": reference, "decisions": REVIEWS}, out)
