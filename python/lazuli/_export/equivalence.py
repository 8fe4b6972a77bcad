"""Tells whether two traced programs compute the same, for example once a size is 1."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.fx import GraphModule, Node, map_arg
from torch.fx.experimental.symbolic_shapes import free_unbacked_symbols

from lazuli._fx.nodes import kind_of, value_of

aten = torch.ops.aten
# Each gives its input if it keeps the shape.
_RESHAPING = aten.expand, aten.slice, aten.view, aten.reshape, aten.alias
_ASSERTIONS = aten._assert_tensor_metadata, aten._assert_scalar


class _Numbering:
    """Gives equal numbers to values that are computed alike, in any of the graphs that it sees."""

    def __init__(self, settle: Callable[[Any], Any]) -> None:
        self._settle = settle
        self._numbers: dict[str, str] = {}

    def _size(self, size: Any) -> Any:
        return self._settle(size.node.expr) if hasattr(size, "node") else size

    def _shape(self, node: Any) -> list[Any]:
        return list(map(self._size, value_of(node).shape))

    def effects(self, module: GraphModule) -> list[str]:
        """The results, after the writes and the other ops that do more than give a value."""
        known: dict[Node, Any] = {}
        effects: list[str] = []
        for position, node in enumerate(module.graph.nodes):
            value, packet = value_of(node), getattr(node.target, "overloadpacket", None)
            if packet in _ASSERTIONS:
                continue
            if kind_of(value) and node.op == "call_function":
                known[node] = self._size(value)
                if not free_unbacked_symbols(value):
                    continue
            if packet in _RESHAPING and self._shape(node) == self._shape(node.args[0]):
                known[node] = known[node.all_input_nodes[0]]
                continue
            what: Any = position if node.op == "placeholder" else node.target
            if node.op == "get_attr":
                what = getattr(module, what).code
            operands = map_arg((node.args, node.kwargs), known.__getitem__)
            text = f"{what}{operands} after {len(effects)}"
            known[node] = self._numbers.setdefault(text, f"%{len(self._numbers)}")
            if node.op != "placeholder" and node.is_impure():
                effects.append(known[node])
        return effects


def are_alike(
    first: ExportedProgram, second: ExportedProgram, settle: Callable[[Any], Any]
) -> bool:
    """`settle` gives a size in the form to compare. If this is false, they may still be equal."""
    numbering = _Numbering(settle)
    return numbering.effects(first.graph_module) == numbering.effects(second.graph_module) and all(
        torch.equal(constant, second.constants[name])
        for name, constant in first.constants.items()
        if isinstance(constant, Tensor)
    )
