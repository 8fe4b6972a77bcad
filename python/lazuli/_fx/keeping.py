"""The ops that stay whole in an export or for a backend, and their definitions."""

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from typing import Any

import torch
from torch._export.utils import _is_preservable_cia_op
from torch._guards import detect_fake_mode
from torch._ops import OpOverload, OpOverloadPacket
from torch.fx import Graph, GraphModule, Node, map_arg
from torch.fx.experimental.proxy_tensor import make_fx

from lazuli._fx.decompositions import Table, functional_overloads, is_implicit
from lazuli._fx.nodes import DEFINED, DEFINITION, node_arguments, op_name, value_of

aten = torch.ops.aten
# These become loops. PyTorch would unroll them, and lose their dropout.
RECURRENT = {aten.lstm.input, aten.gru.input, aten.rnn_tanh.input, aten.rnn_relu.input}
#: Those of the selected backend.
selected: set[OpOverload] = set()


def calls_in(root: GraphModule) -> Iterator[Node]:
    for module in root.modules():
        if isinstance(module, GraphModule):
            yield from (node for node in module.graph.nodes if node.op == "call_function")


def _overloads(given: Any) -> list[OpOverload]:
    op = getattr(given, "_opoverload", given)
    if isinstance(given, str):
        op = None
        with contextlib.suppress(AttributeError, RuntimeError):
            op = operator.attrgetter(given.replace("::", "."))(torch.ops)
    if not isinstance(op, OpOverload | OpOverloadPacket):
        raise ValueError(f"cannot keep {given!r}: it is no op; a name looks like 'aten::gelu'")
    whole = [
        each
        for each in functional_overloads(op)
        if not is_implicit(each) or _is_preservable_cia_op(each)
    ]
    if not whole:
        raise ValueError(f"cannot keep {given}: it writes to an argument, or may return one")
    return whole


def named(ops: Iterable[Any]) -> set[OpOverload]:
    """Each is an op of ``torch.ops``, a custom op or a name, with or without its overload."""
    return {each for op in ([ops] if isinstance(ops, str) else ops) for each in _overloads(op)}


def is_taken_apart(op: OpOverload, table: Collection[Any]) -> bool:
    """Whether it would not reach a backend by itself."""
    return op in table or is_implicit(op) or op.name() not in DEFINED


def parts_of(op: OpOverload) -> Callable[..., Any]:
    """An implicit op's own kernel, which works while the op is being kept too."""
    return functools.partial(op._op_dk, torch.DispatchKey.CompositeImplicitAutograd)


def argument_names(ops: Iterable[OpOverload]) -> dict[str, list[str]]:
    return {op.name(): [each.name for each in op._schema.arguments] for op in ops}


def _traced(node: Node, function: Callable[..., Any], table: Table) -> Graph:
    given = node_arguments(node)

    def call(*values: Any) -> Any:
        args, kwargs = map_arg((node.args, node.kwargs), dict(zip(given, values, strict=True)).get)
        return function(*args, **kwargs)

    examples = list(map(value_of, given))
    with torch.no_grad(), detect_fake_mode(examples) or contextlib.nullcontext():
        examples = [x.detach() if torch.is_tensor(x) else x for x in examples]
        graph: Graph = make_fx(torch.func.functionalize(call), table)(*examples).graph
    if graph.find_nodes(op="call_function", target=aten.copy_.default):
        raise ValueError(f"cannot keep {op_name(node)}: it writes to an argument")
    graph.eliminate_dead_code()
    for inner in graph.nodes:
        inner.meta |= {key: node.meta.get(key) for key in ("stack_trace", "nn_module_stack")}
    return graph


def attach_definitions(
    calls: Iterable[Node], ops: Iterable[OpOverload], table: Mapping[Any, Any]
) -> None:
    """To the calls of those ops that are written in Python, or not at all."""
    written = {op for op in ops if op in table or op.name() not in DEFINED}
    for node in calls:
        if (op := node.target) in written and isinstance(op, OpOverload):
            function = table.get(op) or (parts_of(op) if is_implicit(op) else None)
            others = {other: table[other] for other in table if other is not op}
            node.meta[DEFINITION] = function and _traced(node, function, others)
