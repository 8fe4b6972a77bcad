import gc
import weakref

import pytest
import torch


@pytest.fixture(autouse=True)
def only_explicit_collections():
    torch.compiler.reset()
    gc.disable()
    yield
    gc.enable()


def old_garbage():
    cycle = [torch.ones(1)]
    cycle.append(cycle)
    gc.collect(1)
    return weakref.ref(cycle[0])


@pytest.mark.parametrize("fullgraph", [False, True])
def test_a_large_graph_collects_once_after_a_compile(fullgraph):
    double = torch.compile(lambda x: x * 2, backend="lazuli", fullgraph=fullgraph)
    x, before = torch.ones(1 << 21), old_garbage()
    double(x)
    assert before() is None
    after = old_garbage()
    double(x)
    assert after() is not None


def test_a_small_graph_does_not_collect():
    before = old_garbage()
    torch.compile(lambda x: x * 2, backend="lazuli")(torch.ones(8))
    assert before() is not None
