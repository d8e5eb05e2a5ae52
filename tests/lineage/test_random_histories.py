"""Random sequences of changes. After each, the dataset is what a fresh build with its held-out rows gives."""

import os
import random
import shutil

import pytest
from lineages import all_bytes, decide, ids, rows_of
from pictures import picture, write

import synth
from synth.data.leakage import leaking

STEPS = 7
COMPARED = (
    "id",
    "sha256",
    "label",
    "soft_labels",
    "soft_weights",
    "split",
    "group",
    "parents",
    "origin",
    "weight",
)


class Killed(BaseException):
    pass


class History:
    """A list of photos by several people, and its lineage: review, split, flips, CutMix and a mix."""

    def __init__(self, home, seed):
        self.home, self.random, self.numbers = home, random.Random(seed), iter(range(1000))
        self.rows, self.decisions, self.forgotten, self.held_out, self.away = {}, {}, {}, set(), {}
        for _ in range(6):
            self.add()
        first = min(ids(synth.open(self.listed(home / "list.csv"))))
        self.decisions[first] = ("accept",)
        self.out = self.build(home / "list.csv", home / "made", split=True).path

    def listed(self, file, splits=None):
        rows = {name: row for name, row in self.rows.items() if splits is None or name not in self.forgotten}
        lines = [
            f"{name},{','.join(row)}" + (f",{splits.get(name, 'train')}" if splits else "")
            for name, row in rows.items()
        ]
        return write(file, "\n".join(["file,label,speaker" + ",split" * bool(splits), *lines]))

    def decided(self):
        return decide(self.home / "decisions.jsonl", *((key, *each) for key, each in self.decisions.items()))

    def build(self, table, folder, split):
        real = synth.ingest(table, out=folder / "real")
        if split or ids(real) & {*self.decisions}:
            real = synth.review(real, decisions=self.decided(), out=folder / "reviewed")
        real = synth.split(real, test=0.25, out=folder / "split") if split else real
        flips = synth.generate("flip", real, out=folder / "flips")
        mixes = synth.generate("cutmix", flips, out=folder / "mixes")
        return synth.mix(real=real, synthetic=[flips, mixes], out=folder / "mix")

    def add(self):
        people = sorted({person for _, person in self.rows.values()})
        person = (
            self.random.choice(people)
            if len(people) > 5 and self.random.random() < 0.5
            else f"p{next(self.numbers)}"
        )
        for label in ("cat", "dog"):
            name = f"{(number := next(self.numbers))}.png"
            write(self.home / name, picture(number, 12, 12))
            self.rows[name] = [label, person]

    def remove(self):
        name = self.random.choice(sorted(self.rows))
        self.away[name] = self.rows.pop(name)

    def bring_back(self):
        self.rows, self.away = self.away | self.rows, {}

    def relabel(self):
        row = self.rows[self.random.choice(sorted(self.rows))]
        row[0] = "cat" if row[0] == "dog" else "dog"

    def review(self):
        sample = self.random.choice(sorted(ids(synth.open(self.out), origin="real")))
        self.decisions[sample] = self.random.choice([("reject",), ("relabel", "cat"), ("relabel", "dog")])

    def forget(self):
        name = synth.open(self.out)[self.random.choice(sorted(ids(synth.open(self.out), origin="real")))][
            "file"
        ]
        self.forgotten[name] = (self.home / name).read_bytes()
        self.survive(lambda: synth.forget(self.out, where=f"file = '{name}'", yes=True))

    def collect(self):
        synth.gc(self.out)

    def survive(self, command):
        """Half of the commands are first killed, at a random write."""
        writes = iter(range(self.random.randrange(25) if self.random.random() < 0.5 else 10**6))

        def fsync(_):
            if next(writes, None) is None:
                raise Killed

        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(os, "fsync", fsync)
            try:
                return command()
            except Killed:
                assert synth.verify(self.out, sample=0).ok
        return command()

    def check(self):
        self.listed(self.home / "list.csv")
        self.decided()
        dataset = self.survive(lambda: synth.update(self.out))
        real = {row["file"]: row["split"] for row in rows_of(dataset) if row["origin"] == "real"}
        test_people = {self.rows[name][1] for name, split in real.items() if split == "test"}
        splits = {name: "test" if row[1] in test_people else "train" for name, row in self.rows.items()}
        shutil.rmtree(self.home / "fresh", ignore_errors=True)
        fresh = self.build(self.listed(self.home / "fresh.csv", splits), self.home / "fresh", split=False)
        assert dataset.table.select(COMPARED).to_pylist() == fresh.table.select(COMPARED).to_pylist()
        assert [sample.data for sample in dataset] == [sample.data for sample in fresh]
        assert all(real.get(name, "test") == "test" for name in self.held_out) and test_people
        assert not leaking(dataset.rows, [dataset]).any()
        assert not test_people & {row["group"] for row in rows_of(dataset) if row["split"] == "train"}
        assert not any(data in all_bytes(self.out) for data in self.forgotten.values())
        self.held_out |= {name for name, split in real.items() if split == "test"}


@pytest.mark.parametrize("seed", range(int(os.environ.get("SYNTH_HISTORIES", 4))))
def test_after_any_changes_the_dataset_is_a_fresh_builds(tmp_path, seed):
    history = History(tmp_path, seed)
    history.check()
    changes = ["add", "add", "remove", "bring_back", "relabel", "review", "forget", "collect"]
    for _ in range(STEPS):
        for change in history.random.sample(changes, 2):
            getattr(history, change)()
        history.check()
