"""Chooses what the forward graph of ``torch.compile`` saves for the backward graph."""

import functools
import operator
from typing import Any

import torch
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch.fx import Graph, GraphModule, Node, map_arg

from lazuli._fx.nodes import value_of

aten = torch.ops.aten


def _call(graph: Graph, op: Any, *args: Any) -> Node:
    node = graph.call_function(op, args)
    node.meta["val"] = op(*map_arg(args, value_of))
    return node


def _recompute(relu: Node, norm: Node, later: list[Node]) -> None:
    """Batch norm's gradient needs its input and statistics, from which one pass gives the rest."""
    call = functools.partial(_call, relu.graph)
    x, weight, bias = norm.args[:3]
    shape = [-1] + [1] * (value_of(x).dim() - 2)
    with relu.graph.inserting_before(min(later)):
        mean, scale = (call(operator.getitem, norm, i) for i in (1, 2))
        scale = call(aten.view.default, call(aten.mul.Tensor, scale, weight), shape)
        centered = call(aten.sub.Tensor, x, call(aten.view.default, mean, shape))
        scaled = call(aten.mul.Tensor, centered, scale)
        shifted = call(aten.add.Tensor, scaled, call(aten.view.default, bias, shape))
        again = call(aten.relu.default, shifted)
    for user in later:
        user.replace_input_with(relu, again)


def _backward_users(node: Node) -> list[Node]:
    """Also has the users of an alias use the node itself."""
    for alias in [user for user in node.users if user.target is aten.detach.default]:
        _backward_users(alias)
        alias.replace_all_uses_with(node, lambda user: user.op != "output")
    return [
        user
        for user in node.users
        if user.meta.get("partitioner_tag") == "is_backward"
        and user.target is not aten.detach.default
    ]


def partition(joint: GraphModule, *args: Any, **kwargs: Any) -> Any:
    norms = aten._native_batch_norm_legit_functional.default
    for relu in joint.graph.find_nodes(op="call_function", target=aten.relu.default):
        item: Any = relu.args[0]
        if item.target is not operator.getitem or item.args[1] != 0:
            continue
        norm = item.args[0]
        is_plain = norm.target is norms and all(norm.args[:6])
        if is_plain and value_of(relu).dtype.itemsize >= 4 and (later := _backward_users(relu)):
            _recompute(relu, norm, later)
    return min_cut_rematerialization_partition(joint, *args, **kwargs)
