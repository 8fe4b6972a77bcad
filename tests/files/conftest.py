import lazuli
import numpy
import pytest
import torch
from torch import nn
from torch.export import Dim


class Tally(nn.Module):
    """Adds the embeddings that it is given to its state."""

    def __init__(self):
        super().__init__()
        self.table = nn.Embedding(10, 4)
        self.register_buffer("total", torch.zeros(4))

    def forward(self, ids, scale):
        self.total += (self.table(ids) * scale[:, None]).sum(0)
        return {"mean": self.total.mean()}


class Reader(nn.Module):
    def __init__(self, tally):
        super().__init__()
        self.register_buffer("total", tally.total)

    def forward(self):
        return self.total.clone()


@pytest.fixture(scope="session")
def tally():
    return Tally().requires_grad_(False)


@pytest.fixture(scope="session")
def tally_modules(tally):
    shapes = [{0: Dim("count", max=100)}] * 2
    return {
        "add": lazuli.export(tally, (torch.arange(3), torch.ones(3)), dynamic_shapes=shapes),
        "read": lazuli.export(Reader(tally), weights="arguments"),
    }


@pytest.fixture(scope="session")
def tally_file(tally_modules, tmp_path_factory):
    path = tmp_path_factory.mktemp("tally") / "tally.lazuli"
    lazuli.build(lazuli.bundle(tally_modules), path)
    return path


@pytest.fixture(scope="session")
def layer():
    return nn.Linear(6, 3).requires_grad_(False)


@pytest.fixture(scope="session")
def layer_file(layer, tmp_path_factory):
    path = tmp_path_factory.mktemp("layer") / "layer.lazuli"
    module = lazuli.export(layer, (torch.ones(2, 6),), dynamic_shapes=[{0: Dim("batch")}])
    lazuli.build(module, path)
    return path


@pytest.fixture
def x():
    return numpy.random.default_rng(0).standard_normal((5, 6), numpy.float32)
