from itertools import islice

import numpy as np
import pytest
import torch
from measure.made_up import points, write_rows

import synth
from synth import SynthError


@pytest.fixture(scope="module")
def rows(tmp_path_factory):
    """Every row of the class `b` is harder than any of `a`."""
    graded = [row | {"difficulty": i} for i, row in enumerate(points("rows", {"a": 20, "b": 40}))]
    return write_rows(tmp_path_factory.mktemp("graded") / "rows", graded)


def load(rows, name, **options):
    sampler = {"name": name, "epochs": 3, "start": 0.2, "tiers": 5} | options
    return synth.loader(rows, 4, sampler=sampler, workers=0, device="cpu")


def seen(batches):
    return sorted(int(index) for batch in batches for index in batch["index"])


def trained(loader, batches=None):
    """The loss falls with the position."""
    done = []
    for batch in islice(loader, batches):
        loader.record(batch, (100.0 - batch["index"]).requires_grad_())
        done.append(batch)
    return done


def test_tiers_open_at_an_even_pace_in_every_class(rows):
    easy, hard = load(rows, "easy-first"), load(rows, "hard-first")
    assert easy.steps(4) == 3 + 9 + 15 + 15
    assert seen(easy) == [*range(4), *range(20, 28)] and seen(easy) == [*range(12), *range(20, 44)]
    assert seen(easy) == seen(easy) == [*range(60)]
    assert seen(hard) == [*range(16, 20), *range(52, 60)]
    positions = hard.dataset.sampler.epoch(hard.rows, 1, None)
    assert (np.diff(positions) > 0).all()


def test_self_paced_follows_the_recorded_losses_and_resumes(rows):
    loader = load(rows, "self-paced")
    assert loader.steps(3) == 15 + 3 + 9
    before, resumed = trained(loader, 7), load(rows, "self-paced")
    resumed.load_state_dict(loader.state_dict())
    assert seen(before + trained(resumed)) == [*range(60)]
    assert seen(trained(resumed)) == [*range(16, 20), *range(52, 60)]
    assert synth.cost(**resumed.rates())["pipeline"]["busy"] > 0


def test_what_a_curriculum_lacks_is_named(rows):
    with pytest.raises(SynthError, match="column of numbers named 'text'"):
        len(load(rows, "easy-first", by="text"))
    loader = load(rows, "self-paced")
    batch = [*loader][-1]
    with pytest.raises(SynthError, match="reduction='none'"):
        loader.record(batch, torch.tensor(1.0))
    with pytest.raises(SynthError, match="none were recorded"):
        next(iter(loader))
