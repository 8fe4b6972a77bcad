"""Has a graph call other functions while it is traced."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from torch.fx import GraphModule

Substitutes = Mapping[Any, Callable[..., Any]]


@contextlib.contextmanager
def substituted(module: GraphModule, substitutes: Substitutes) -> Iterator[None]:
    originals = {
        node: node.target
        for inner in module.modules()
        if isinstance(inner, GraphModule)
        for node in inner.graph.nodes
        if node.op == "call_function" and node.target in substitutes
    }

    def retarget(choose: Callable[[Any], Any]) -> None:
        for node, original in originals.items():
            node.target = choose(original)
        for graph in {node.graph for node in originals}:
            graph.owning_module.recompile()

    retarget(substitutes.__getitem__)
    try:
        yield
    finally:
        retarget(lambda original: original)
