"""Recurrent layers are loops, whatever their lengths."""

import copy

import pytest
import torch
from counters import count
from torch import nn
from torch.nn.utils.rnn import pack_padded_sequence, pad_packed_sequence
from torch.utils._pytree import tree_leaves

LAYERS = {
    "lstm": lambda: nn.LSTM(4, 6, 2, batch_first=True),
    "projected": lambda: nn.LSTM(4, 6, 2, bidirectional=True, proj_size=3),
    "gru": lambda: nn.GRU(4, 6, 2, bidirectional=True),
    "tanh": lambda: nn.RNN(4, 6, bias=False),
    "relu": lambda: nn.RNN(4, 6, 2, nonlinearity="relu"),
}
each_layer = pytest.mark.parametrize("kind", LAYERS)


def plain(layer, x):
    return layer(x)


def packed(lengths):
    def run(layer, x):
        given = pack_padded_sequence(x, lengths, layer.batch_first, enforce_sorted=False)
        y, state = layer(given)
        return pad_packed_sequence(y, layer.batch_first, -1.0, total_length=30)[0], state

    return run


def outcome(layer, x, run, orders=1):
    x = x.to(next(layer.parameters()).device, copy=True).requires_grad_()
    found, leaves = tree_leaves(run(layer, x)), [x, *layer.parameters()]
    for order in range(orders):
        loss = sum(y.sin().sum() for y in found[-len(leaves) :])
        found += torch.autograd.grad(loss, leaves, create_graph=order + 1 < orders)
    return [y.detach().cpu() for y in found]


def assert_as_on_the_cpu(layer, twin, x, run, orders=1):
    with torch.backends.mkldnn.flags(enabled=False, allow_tf32=None):
        expected = outcome(layer, x, run, orders)
    torch.testing.assert_close(outcome(twin, x, run, orders), expected, rtol=1e-4, atol=1e-4)


@each_layer
def test_each_length_costs_no_compile(kind):
    layer = LAYERS[kind]()
    twin = copy.deepcopy(layer).to("lazy")
    for length in range(5, 15):
        x = torch.randn((3, length, 4) if layer.batch_first else (length, 3, 4))
        assert_as_on_the_cpu(layer, twin, x, plain)
    assert count("UncachedCompile") <= 4


@each_layer
def test_packed_sequences_of_any_lengths(kind):
    layer = LAYERS[kind]()
    twin = copy.deepcopy(layer).to("lazy")
    compiles = []
    for _ in range(30):
        compiles.append(count("UncachedCompile"))
        x = torch.randn((5, 20, 4) if layer.batch_first else (20, 5, 4))
        assert_as_on_the_cpu(layer, twin, x, packed(torch.randint(1, 20, (5,))))
    assert count("UncachedCompile") == compiles[20]


@each_layer
@pytest.mark.parametrize("run", [plain, packed([2, 3, 1])], ids=["plain", "packed"])
def test_second_derivatives(kind, run):
    layer = LAYERS[kind]()
    assert_as_on_the_cpu(layer, copy.deepcopy(layer).to("lazy"), torch.randn(3, 3, 4), run, 2)


def test_the_gradient_of_the_first_state():
    layer, x, state = nn.LSTM(4, 6), torch.randn(7, 2, 4), torch.randn(2, 1, 2, 6)
    found = []
    for device in "cpu", "lazy":
        first = state.to(device, copy=True).requires_grad_()
        y, (_, memory) = layer.to(device)(x.to(device), tuple(first))
        found.append(torch.autograd.grad(y.sum() + memory.square().sum(), first)[0].cpu())
    torch.testing.assert_close(*found)


def test_a_state_of_the_wrong_size_raises():
    with pytest.raises(RuntimeError, match="hidden size"):
        nn.GRU(4, 6).to("lazy")(torch.ones(3, 2, 4, device="lazy"), torch.ones(1, 2, 5).to("lazy"))
