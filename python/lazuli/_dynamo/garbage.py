"""Frees the tensors that Dynamo's garbage holds.

Compiling a frame leaves cycles that reach the locals of all its callers. They are too old for the
collections that Python often does, so a step's activations would stay for many steps.
"""

import gc
from collections.abc import Iterable

from torch import Tensor
from torch._dynamo.utils import counters
from torch.fx import Node

from lazuli._compat.differences import likely_size
from lazuli._fx.nodes import value_of

# A full collection takes a few tenths of a second.
_LARGE_BYTES = 8 << 20
_compiles_collected = 0


def are_large(nodes: Iterable[Node]) -> bool:
    tensors = (value for value in map(value_of, nodes) if isinstance(value, Tensor))
    return sum(likely_size(x.numel()) * x.itemsize for x in tensors) >= _LARGE_BYTES


def collect() -> None:
    """Does nothing unless Dynamo has compiled since the last time, with or without a graph."""
    global _compiles_collected
    # The first count misses the frames of `fullgraph=True`.
    compiles = counters["frames"]["total"] + counters["stats"]["unique_graphs"]
    if compiles != _compiles_collected:
        _compiles_collected = compiles
        gc.collect()
