"""Runs an FX graph as stretches that Lazuli compiles, with PyTorch's calls between them.

PyTorch gets the ops that Lazuli lacks, which count as fallbacks, and the views that a stretch would
otherwise return. So results alias as they do in eager, and no view is copied.
"""

import functools
import operator
import time
import warnings
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import GraphModule, Node, map_arg
from torch.fx.node import _side_effectful_functions
from torch.utils._pytree import tree_leaves

from lazuli import _C
from lazuli._compat.differences import likely_size
from lazuli._fx import nodes as fx_nodes
from lazuli._fx.importer import Function
from lazuli._fx.nodes import kind_of, line_of, objections, op_name, subgraphs_of, value_of

aten = torch.ops.aten
Values = dict[Node, Any]
Step = Callable[[Values], None]


@dataclass(frozen=True)
class Options:
    weights: Collection[Node] = ()
    channels_last: Collection[Node] = ()
    # Why Lazuli could not compile a node, by its name.
    refused: dict[str, str] = field(default_factory=dict)


def _source(node: Node) -> Node:
    """The call that makes a node's value, perhaps as one of several."""
    first: Any = node.args[0] if node.target is operator.getitem else None
    return _source(first) if first else node


def is_view(node: Node) -> bool:
    op = _source(node).target
    return isinstance(op, OpOverload) and (op.is_view or op is aten._unsafe_view.default)


def _reads_no_element(node: Node) -> bool:
    if node.target is aten.as_strided.default:
        # A result has no gaps and no offset, whatever its fake tensor has.
        base = _source(node.all_input_nodes[0])
        return base.op == "placeholder" or (not is_view(base) and "scatter" not in str(base.target))
    is_item = node.target in (aten._local_scalar_dense.default, aten.item.default)
    return is_view(node) or (kind_of(value_of(node)) is not None and not is_item)


def _on_pytorch(node: Node) -> Step:
    # A saved tensor may have other strides than it was traced with.
    reshapes = node.target in (aten.view.default, aten._unsafe_view.default)
    function: Any = aten.reshape.default if reshapes else node.target

    def run(values: Values) -> None:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = function(*args, **kwargs)

    return run


_warned: set[str] = set()


def note_fallback(name: str, reason: str, line: tuple[str, int], begin: int) -> None:
    """For what PyTorch has run since the time `begin`."""
    complaint = f"Lazuli cannot compile {name} ({reason})"
    if _C.is_switched_on("LAZULI_STRICT"):
        raise NotImplementedError(f"{complaint}, and LAZULI_STRICT forbids falling back to PyTorch")
    _C.count_fallback(name, *line, time.monotonic_ns() - begin)
    if name not in _warned:
        _warned.add(name)
        warnings.warn(
            f"{complaint}, so PyTorch runs it. lazuli.report() counts each time.", stacklevel=1
        )


def whole_fallback(module: GraphModule, name: str, reason: str, cause: Node) -> Callable[..., Any]:
    """PyTorch runs all of one of Dynamo's graphs."""

    def run(*arguments: Any) -> Any:
        begin = time.monotonic_ns()
        results = module(*arguments)
        note_fallback(name, reason, line_of(cause), begin)
        return results

    return run


def _fallback(node: Node, reason: str) -> Step:
    call, name = _on_pytorch(node), op_name(node).partition(".")[0]

    def run(values: Values) -> None:
        begin = time.monotonic_ns()
        call(values)  # first, since eager is the authority on what is an error
        note_fallback(name, reason, line_of(node), begin)

    return run


def _is_only_for_effect(node: Node) -> bool:
    return not node.users and (value_of(node) is None or node.target in _side_effectful_functions)


def _order_attribute(node: Node, options: Options) -> str:
    value = value_of(node)
    if not isinstance(value, Tensor):
        return ""
    strides = [likely_size(stride) for stride in value.stride()]
    sizes = [likely_size(size) for size in value.shape]
    order = sorted(range(value.dim()), key=lambda dim: (-strides[dim], sizes[dim] == 1))
    order = [0, 2, 3, 1] if node in options.channels_last else order
    return f"torch.order = array<i64: {str(order)[1:-1]}>" if order != sorted(order) else ""


class _Stretch:
    """Nodes that run as one graph. If that refuses some of them, it is cut again."""

    def __init__(self, nodes: Sequence[Node], options: Options) -> None:
        self._nodes, self._options = nodes, options
        self._parts_by_backend: dict[int, list[Step]] = {}
        inside = set(nodes)
        writes = [node for node in nodes if node.target is aten.copy_.default]
        self._updated = [node.all_input_nodes[0] for node in writes]
        self._writes = dict(zip(writes, self._updated, strict=True))

        self._results: list[Node] = []
        views, needed, used = [], set[Node](), set[Node]()
        for node in reversed(nodes):
            is_needed = node in needed or not inside.issuperset(node.users)
            if is_needed and _reads_no_element(node):
                views.append(node)
                needed.update(node.all_input_nodes)
            elif is_needed and node not in self._writes and value_of(node) is not None:
                self._results.insert(0, node)
                used.add(node)
            if node in used or node in self._writes or _is_only_for_effect(node):
                used.update([node, *node.all_input_nodes])
        self._views = [_on_pytorch(node) for node in reversed(views)]
        self._nones = dict.fromkeys(node for node in nodes if value_of(node) is None)

        inputs = (source for node in nodes if node in used for source in node.all_input_nodes)
        self._inputs = [
            node
            for node in dict.fromkeys(inputs)
            if node not in inside and value_of(node) is not None
        ]
        function = Function()
        for node in self._inputs:
            function.add_argument(node, mutable=node in self._updated)
        for node in filter(used.__contains__, nodes):
            function.add_node(node)
        self._updated = [node for node in self._inputs if node in self._updated]
        self._spent = {
            node
            for node in self._inputs
            if isinstance(value_of(node), Tensor)
            and inside.issuperset(node.users)
            and not (node in needed or node in self._updated or node in options.weights)
        }
        self._numbers = [node for node in self._results if kind_of(value_of(node))]
        tensors = (node for node in self._results if isinstance(value_of(node), Tensor))
        self._devices = {node: value_of(node).device for node in tensors}
        self._graph = _C.Graph(
            function.finish(
                self._results, [_order_attribute(node, options) for node in self._results]
            ),
            is_stablehlo=False,
            is_module=False,
            are_weights=[node in options.weights for node in self._inputs],
            are_spent=[node in self._spent for node in self._inputs],
            device=next((str(x) for x in self._devices.values() if x.type != "cpu"), "cpu"),
        )

    def __call__(self, values: Values) -> None:
        backend = _C.backend_id()
        if backend not in self._parts_by_backend:
            # The graph frees what forward saved as it goes, so nothing else may hold that.
            given = [values.pop(n) if n in self._spent else values[n] for n in self._inputs]
            try:
                return self._finish(values, self._graph(given))
            except _C.Refusal as refusal:
                values.update(zip(self._inputs, given, strict=True))
                self._parts_by_backend[backend] = self._without(refusal)
        for part in self._parts_by_backend[backend]:
            part(values)

    def _without(self, refusal: _C.Refusal) -> list[Step]:
        names = {name.decode() for name in refusal.culprits}
        blamed = [node for node in self._nodes if node.name in names]
        blamed = blamed or list(filter(subgraphs_of, self._nodes))
        if not blamed:
            raise refusal
        refused = dict.fromkeys((node.name for node in blamed), str(refusal).splitlines()[0])
        return partition(
            self._nodes, Options(self._options.weights, self._options.channels_last, refused)
        )

    @functools.cached_property
    def _uses(self) -> list[tuple[str, str, int]]:
        calls = (node for node in self._nodes if isinstance(node.target, OpOverload))
        return [(op_name(node).partition(".")[0], *line_of(node)) for node in calls]

    def _finish(self, values: Values, results: list[Any]) -> None:
        for use in self._uses if _C.logs_ops() else ():
            _C.log_op(*use)
        values.update(self._nones)
        values.update(zip(self._results, results, strict=False))
        if len(fx_nodes.device_types) > 1:  # a graph leaves all its results on one
            values.update((node, values[node].to(place)) for node, place in self._devices.items())
        for node in self._numbers:
            values[node] = values[node].item()
        for node, new in zip(self._updated, results[len(self._results) :], strict=True):
            if new is not None:
                values[node].detach().copy_(new)
        for node, target in self._writes.items():
            values[node] = values[target]
        for view in self._views:
            view(values)


def partition(nodes: Sequence[Node], options: Options) -> list[Step]:
    """Steps that give a value to each of the calls `nodes` that something else uses."""
    # A call's several results stay with it.
    places = {node: place for place, node in enumerate(nodes)}
    steps: list[Step] = []
    stretch: list[Node] = []
    compiled: set[Node] = set()

    def cut() -> None:
        if stretch:
            steps.append(_Stretch(stretch.copy(), options))
        stretch.clear()

    for node in sorted(nodes, key=lambda node: places.get(_source(node), places[node])):
        reason = options.refused.get(node.name) or next((why for _, why in objections(node)), None)
        if not reason and (node.target is not operator.getitem or _source(node) in compiled):
            # What comes before a size that depends on the data would otherwise run twice.
            if (
                node.meta.get("unbacked_bindings")
                and kind_of(value_of(node)) != "float"
                and _source(node) is node
            ):
                cut()
            stretch.append(node)
            compiled.add(node)
            continue
        cut()
        computes = any(
            isinstance(value_of(x), Tensor) for x in tree_leaves((node.args, node.kwargs, node))
        )
        is_free = (
            not reason or is_view(node) or not (computes or isinstance(node.target, OpOverload))
        )
        steps.append(_on_pytorch(node) if is_free else _fallback(node, str(reason)))
    cut()
    return steps
