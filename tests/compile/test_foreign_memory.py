"""Weights and arguments whose memory others may write, or share."""

import ctypes
import threading

import numpy
import pytest
import torch
import torch.nn.functional as F
from backend_choice import using
from counters import count
from export_models import assert_near
from torch import nn


@pytest.fixture(autouse=True)
def fresh_dynamo():
    torch.compiler.reset()


def compiled(function):
    return torch.compile(function, backend="lazuli")


def by_pointer(tensor):
    floats = (ctypes.c_float * tensor.numel()).from_address(tensor.data_ptr())
    return numpy.ctypeslib.as_array(floats)


def small_net():
    layers = nn.Conv2d(32, 32, 3), nn.BatchNorm2d(32), nn.Flatten(2), nn.Linear(36, 64)
    return nn.Sequential(*layers).eval(), torch.randn(2, 32, 8, 8)


@torch.no_grad()
def test_weights_are_prepared_once_and_never_stale():
    net, x = small_net()
    aliases = [by_pointer(t) for t in net.state_dict().values() if t.is_floating_point()]
    function = compiled(net)
    function(x)
    prepared = count("PreparedWeights")
    function(x)
    assert count("PreparedWeights") == prepared > 0
    for alias in aliases:
        alias[-1] += 3
        assert_near(function(x), net(x))
    net[0].weight.data = net[0].weight.data * 3
    assert_near(function(x), net(x))
    assert torch.equal(torch._lazy_clone(net[0].weight).add_(1), net[0].weight + 1)


@torch.no_grad()
@using("reference")
def test_a_backend_that_copies_weights_sees_a_write():
    net, x = small_net()
    alias, function = by_pointer(net[3].weight), compiled(net)
    function(x)
    alias[5] += 3
    assert_near(function(x), net(x))


@torch.no_grad()
def test_a_filter_that_was_written_during_calls_is_right_afterwards():
    layer, x = nn.Conv2d(128, 128, 3), torch.randn(1, 128, 16, 16)
    function, alias = compiled(layer), by_pointer(layer.weight)
    function(x)

    def negate_and_restore():
        for _ in range(40):
            numpy.negative(alias, out=alias)

    for _ in range(10):
        writer = threading.Thread(target=negate_and_restore)
        writer.start()
        while writer.is_alive():
            function(x)
        assert_near(function(x), layer(x))


@pytest.mark.parametrize(("side", "is_kept"), [(9, False), (25, True), (33, False)])
@torch.no_grad()
def test_a_large_filter_is_kept_packed_only_where_that_pays(side, is_kept):
    layer, x = nn.Conv2d(256, 256, 3, stride=2, bias=False), torch.randn(1, 256, side, side)
    assert_near(compiled(layer)(x), layer(x))
    assert count("PreparedWeights") == is_kept


def bump_and_read(a, b):
    a.add_(b.flip(0))
    x = b.view(1, 1, -1, 4)
    return F.scaled_dot_product_attention(x, x, x), b * 2


ALIASES = {
    "apart": lambda base: (base[:16].clone(), base[8:24].clone()),
    "two storages": lambda base: (torch.from_numpy(base.numpy()[n : n + 16]) for n in (0, 8)),
    "one storage": lambda base: (base[:16], base[8:24]),
    "shifted": lambda base: (base[4:20], base[:16]),
    "neighbours": lambda base: (base[:16], base[16:]),
}


@pytest.mark.filterwarnings("ignore:Lazuli cannot compile overlapping arguments")
@pytest.mark.parametrize("traced", ["apart", "two storages", "one storage"])
def test_arguments_may_overlap_otherwise_than_when_they_were_traced(traced, fallbacks):
    function = compiled(bump_and_read)
    for name in traced, *ALIASES:
        ours, base = torch.linspace(0, 1, 32), torch.linspace(0, 1, 32)
        found, expected = function(*ALIASES[name](ours)), bump_and_read(*ALIASES[name](base))
        torch.testing.assert_close((found, ours), (expected, base), msg=name)
    assert count("overlapping arguments")


def test_columns_of_one_matrix_need_no_fallback():
    x = torch.arange(8.0).view(4, 2)
    assert compiled(lambda a, b: a.add_(b) * b)(x[:, 0], x[:, 1]).tolist() == [1, 15, 45, 91]
    assert x[:, 0].tolist() == [1, 5, 9, 13]
