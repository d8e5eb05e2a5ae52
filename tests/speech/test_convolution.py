import numpy as np
import pytest
import torch
from torch import nn

from synth.models.convolution import Convolution
from synth.models.int16_layers import use_int16


def error(found, expected):
    return float(np.abs(np.asarray(found) - np.asarray(expected)).max() / np.abs(np.asarray(expected)).max())


@pytest.mark.parametrize("length", [1, 5, 1003])
@pytest.mark.parametrize(
    ("outputs", "inputs", "taps", "dilation"),
    [(32, 64, 11, 5), (22, 33, 7, 12), (1, 8, 3, 1), (40, 7, 1, 1), (300, 290, 3, 2), (32, 32, 15, 1)],
)
def test_a_convolution_agrees_with_torch(outputs, inputs, taps, dilation, length):
    random = np.random.default_rng(0)
    shapes = (outputs, inputs, taps), (outputs,), (length, inputs), (length, outputs)
    weight, bias, x, residual = (random.standard_normal(shape, np.float32) for shape in shapes)
    padding = dilation * (taps // 2)
    tensors = map(torch.from_numpy, (x.T, weight, bias))
    expected = nn.functional.conv1d(*tensors, padding=padding, dilation=dilation).T.numpy()
    convolution = Convolution(weight, bias, dilation, padding)
    assert error(convolution(x, length), expected) < 1e-3
    assert error(convolution(x, length, residual), expected + residual) < 1e-3


@pytest.mark.parametrize("level", [0, 1e-6, 1, 1e6])
def test_no_level_overflows_where_every_product_has_one_sign(level):
    weight = np.stack([np.ones(2048), np.eye(2048)[0]])[..., None]
    found = Convolution(weight, np.zeros(2), 1, 0)(np.float32(level * weight[..., 0]), 2)
    np.testing.assert_allclose(found, level * np.array([[2048, 1], [1, 1]]), rtol=2e-3)


def test_a_sequence_of_another_width_is_refused():
    with pytest.raises(ValueError, match="do not fit"):
        Convolution(np.ones((4, 64, 3)), np.zeros(4), 1, 1)(np.ones((5, 32), np.float32), 5)


def test_a_torch_network_keeps_its_outputs():
    torch.manual_seed(0)
    grouped = nn.utils.parametrizations.weight_norm(nn.Conv1d(8, 8, 3, padding=1, groups=2))
    network = nn.Sequential(nn.Conv1d(3, 8, 5, 2, bias=False), nn.Sequential(grouped, nn.Linear(18, 5)))
    x = torch.randn(2, 3, 40)
    expected = network.requires_grad_(False)(x)
    use_int16(network)
    assert 0 < error(network(x), expected) < 1e-3
