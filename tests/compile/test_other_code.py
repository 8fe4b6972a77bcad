"""Importing Lazuli must change nothing for code that runs on the CPU without it."""

import copy
import inspect

import lazuli  # noqa: F401
import pytest
import torch
from torch import nn


def test_dynamo_traces_autocast_and_clipping_as_one_graph():
    layer, x = nn.Linear(4, 4), torch.randn(3, 4)
    layer(x).sum().backward()

    def program(x):
        norm = nn.utils.clip_grad_norm_(layer.parameters(), 1e9)
        with torch.autocast("cpu"):
            return layer(x) + torch.is_autocast_enabled("cpu"), norm

    found = torch.compile(program, backend="eager", fullgraph=True)(x)
    torch.testing.assert_close(found, program(x))


@pytest.mark.filterwarnings("ignore:.*torch.jit.script")
def test_torchscript_takes_a_stock_layer():
    layer, x = nn.TransformerEncoderLayer(8, 2, 16).eval(), torch.randn(3, 2, 8)
    torch.testing.assert_close(torch.jit.script(layer)(x), layer(x))


def test_autocasts_functions_are_still_built_in_and_know_the_lazy_device():
    assert inspect.isbuiltin(torch.is_autocast_enabled)
    with torch.autocast("cpu", torch.float16):
        assert torch.is_autocast_enabled(device_type="lazy")
        assert torch.get_autocast_dtype("lazy") == torch.float16
    with pytest.raises(RuntimeError, match="device type"):
        torch.is_autocast_enabled("nonsense")


def test_a_subclass_sees_one_call_for_a_deep_copy():
    seen = []

    class Logged(torch.Tensor):
        @classmethod
        def __torch_function__(cls, function, types, args=(), kwargs=None):
            seen.append(function.__name__)
            return torch.zeros(())

    copy.deepcopy(torch.ones(2).as_subclass(Logged))
    assert seen == ["__deepcopy__"]


def test_dynamo_traces_a_buffers_assignment():
    class Average(nn.Module):
        def __init__(self):
            super().__init__()
            self.mean = nn.Buffer(torch.zeros(()))

        def forward(self, x):
            self.mean = self.mean + x.mean()
            return x - self.mean

    compiled = torch.compile(Average(), backend="eager", fullgraph=True)
    assert [compiled(torch.ones(1)).item() for _ in range(2)] == [0, -1]
