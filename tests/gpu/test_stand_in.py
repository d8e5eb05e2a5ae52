"""The stand-in refuses what a real GPU refuses. With one at hand, the same tests show that."""

import numpy as np
import pytest
import torch

from synth.parallel import thread_map

REFUSED = {
    "numpy": lambda x: x.numpy(),
    "asarray": np.asarray,
    "times an array": lambda x: np.ones(3, np.float32) * x,
    "plus a host tensor": lambda x: x[1:] + torch.ones(2),
    "joined": lambda x: torch.cat([x, torch.ones(2)]),
    "a layer left behind": torch.nn.Linear(3, 1),
    "as an index": lambda x: torch.ones(3)[x.long()],
    "assigned by index": lambda x: x.__setitem__(torch.tensor([0, 1]), torch.ones(2)),
    "in a thread": lambda x: [*thread_map(lambda y: (y * 2).numpy(), [x])],
}


@pytest.mark.parametrize("name", REFUSED)
def test_a_device_refuses(gpu, name):
    with pytest.raises((RuntimeError, TypeError)):
        REFUSED[name](torch.ones(3, device=gpu))


def test_a_device_takes_scalars_indices_and_copies_from_the_host(gpu):
    x = torch.zeros(3).to(gpu) + torch.tensor(1.0)
    x[:2] = torch.tensor([4.0, 5.0])
    layer = torch.nn.Linear(2, 1).to(gpu)
    layer(x[torch.tensor([2, 0])]).backward()
    assert (layer.weight.grad.device.type, layer.weight.grad.cpu().numpy().tolist()) == (gpu, [[1, 4]])
