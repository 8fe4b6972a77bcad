"""Writes through `expand`, which PyTorch's tracing gets wrong.

It adds the change to the base. That rounds, makes NaN of infinities, and counts a repeated element
many times.
"""

import operator
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.utils._pytree import tree_leaves

from lazuli._fx.nodes import storage_of

REASON = "it writes through an expand that repeats elements"

_EXPANDS = {"expand", "expand_as", "broadcast_to"}
_IN_PLACE_OPERATORS = "iadd isub imul itruediv ifloordiv imod ipow iand ior ixor ilshift irshift"
_ASSIGNMENTS = {operator.setitem, *operator.attrgetter(*_IN_PLACE_OPERATORS.split())(operator)}
_KEEP_ELEMENTS = {"requires_grad_", "detach_", "squeeze_", "unsqueeze_", "transpose_", "t_"}


def _name_of(node: Node) -> str:
    return str(getattr(node.target, "__name__", node.target)).partition(".")[0]


def _value_of(node: Node) -> Any:
    return node.meta.get("example_value", node.meta.get("val"))


def _storages_of(node: Node) -> set[int]:
    return set(filter(None, map(storage_of, tree_leaves(_value_of(node)))))


def _written_by(node: Node) -> list[Any]:
    name = _name_of(node)
    if name in _KEEP_ELEMENTS:
        return []
    if isinstance(node.target, OpOverload):
        parameters = node.target._schema.arguments
        given = dict(zip((each.name for each in parameters), node.args, strict=False))
        return [(given | node.kwargs).get(each.name) for each in parameters if each.is_write]
    is_in_place = (
        node.target in _ASSIGNMENTS
        or (name.endswith("_") and not name.endswith("__") and name not in ("and_", "or_"))
        or node.kwargs.get("inplace")
    )
    return [node.args[:1] if is_in_place else (), node.kwargs.get("out")]


def written_expands(module: GraphModule) -> list[Node]:
    behind: dict[Node, list[Node]] = {}
    written: dict[Node, None] = {}
    for node in module.graph.nodes:
        if not node.op.startswith("call") or not (inputs := node.all_input_nodes):
            continue
        expands = behind.get(inputs[0], [])
        if _name_of(node) in _EXPANDS:
            behind[node] = [*expands, node]
        elif expands and _storages_of(node) & _storages_of(inputs[0]):
            behind[node] = expands
        if any(each in behind for each in inputs):
            targets = (x for x in tree_leaves(_written_by(node)) if isinstance(x, Node))
            written |= dict.fromkeys(each for x in targets for each in behind.get(x, ()))
    return list(written)


def restate(module: GraphModule) -> Node | None:
    """Makes each such `expand` a plain view. Gives one that repeats elements, and so cannot be."""
    expands = written_expands(module)
    for node in expands:
        base = node.all_input_nodes[0]
        before, after = _value_of(base), _value_of(node)
        if not statically_known_true(before.numel() == after.numel()):
            return node
        with module.graph.inserting_before(node):
            for step in range(after.dim() - before.dim()):
                base = module.graph.call_function(torch.ops.aten.unsqueeze.default, (base, 0))
                base.meta = node.meta | {"val": before[(None,) * (step + 1)]}
        node.op, node.target = "call_function", torch.ops.aten.alias.default
        node.args, node.kwargs = (base,), {}
    if expands:
        module.recompile()
    return None
