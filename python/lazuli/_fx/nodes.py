"""What the nodes of an FX graph of ATen ops are, and which of them Lazuli can take."""

import functools
import math
import operator
import re
from typing import Any

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.multiprocessing.reductions import StorageWeakRef
from torch.utils._pytree import tree_leaves

from lazuli import _C
from lazuli._folders import FRAMEWORK

DEFINED = frozenset(_C.signatures())
# In the `meta` of an op that stays whole and is not among those: its graph, or None if it has none.
DEFINITION = "lazuli_definition"

# Those whose tensors the selected backend takes.
device_types = {"cpu"}

# The torch dialect's name for each dtype, and PyTorch's number for it.
DTYPES = {
    torch.uint8: ("ui8", 0),
    torch.int8: ("si8", 1),
    torch.int16: ("si16", 2),
    torch.int32: ("si32", 3),
    torch.int64: ("si64", 4),
    torch.float16: ("f16", 5),
    torch.float32: ("f32", 6),
    torch.float64: ("f64", 7),
    torch.complex64: ("complex<f32>", 9),
    torch.complex128: ("complex<f64>", 10),
    torch.bool: ("i1", 11),
    torch.bfloat16: ("bf16", 15),
}

# Python's functions on numbers, as ops whose overload is that of their operands' kind.
_ARITHMETIC: dict[Any, str] = {
    **{getattr(operator, name): f"aten::{name}" for name in ("add", "sub", "mul", "neg", "pow")},
    **{getattr(operator, name): f"aten::{name}" for name in ("eq", "ne", "lt", "le", "gt", "ge")},
    operator.truediv: "aten::div",
    operator.floordiv: "aten::floordiv",
    operator.mod: "aten::remainder",
    operator.and_: "aten::__and__",
    operator.or_: "aten::__or__",
    operator.abs: "prim::abs",
    round: "aten::round",
    math.floor: "aten::floor",
    math.ceil: "aten::ceil",
    math.trunc: "aten::Int",
    torch.sym_int: "aten::Int",
    torch.sym_max: "prim::max",
    torch.sym_min: "prim::min",
    torch.sym_sqrt: "aten::sqrt",
}
_CONVERSIONS: dict[Any, str] = {
    torch.sym_float: "aten::Float.Scalar",
    torch.sym_not: "aten::__not__",
}


def value_of(argument: Any) -> Any:
    """A fake tensor or a symbolic number for a node. Anything else is itself."""
    return argument.meta.get("val") if isinstance(argument, Node) else argument


def storage_of(value: object) -> int | None:
    """A number that tensors have in common if they share a storage."""
    if isinstance(value, Tensor) and torch._C._has_storage(value):
        return StorageWeakRef(value.untyped_storage()).cdata  # type: ignore[no-any-return]
    return None


def kind_of(value: object) -> str | None:
    """For a number, its type in the torch dialect."""
    kinds = (bool, torch.SymBool), (int, torch.SymInt), (float, torch.SymFloat)
    return next((kind[0].__name__ for kind in kinds if isinstance(value, kind)), None)


def is_dynamic(size: int | torch.SymInt) -> bool:
    """A size that began as a symbol may have turned out to be a number."""
    return isinstance(size, torch.SymInt) and not size.node.expr.is_Integer


def is_truth_as_int(node: Node) -> bool:
    return node.target is torch.sym_ite and node.args[1:] == (1, 0)


def op_name(node: Node) -> str:
    target: Any = node.target
    if isinstance(target, OpOverload):
        return str(target.name())
    if is_truth_as_int(node):
        return "aten::Int.bool"
    if target in _ARITHMETIC and (target is not round or node.args[1:] in ((), (None,))):
        kinds = {kind_of(value_of(argument)) for argument in node.args}
        kind = "float" if "float" in kinds else "bool" if kinds == {"bool"} else "int"
        return f"{_ARITHMETIC[target]}.{kind}"
    return (
        _CONVERSIONS.get(target) or f"{getattr(target, 'namespace', 'python')}::{target.__name__}"
    )


def subgraphs_of(node: Node) -> list[Graph]:
    """A `cond`'s branches, a `while_loop`'s condition and body, or a `scan`'s body."""
    control = torch.ops.higher_order
    if node.target not in (control.cond, control.while_loop, control.scan):
        return []
    names: Any = (each for each in node.args if isinstance(each, Node) and each.op == "get_attr")
    found = (operator.attrgetter(name.target)(node.graph.owning_module) for name in names)
    return [each.graph for each in found if isinstance(each, GraphModule)]


def node_arguments(node: Node) -> list[Node]:
    """The nodes among an op's arguments, in the order of its schema and with repeats."""
    op: Any = node.target
    later = [node.kwargs.get(each.name) for each in op._schema.arguments[len(node.args) :]]
    return [each for each in tree_leaves((node.args, later)) if isinstance(each, Node)]


def place_of_size(size: int | torch.SymInt, node: Node) -> tuple[Node, int] | None:
    """A tensor that the node takes, and its dimension that has this dynamic size."""
    for source in node.all_input_nodes if is_dynamic(size) else ():
        for dim, own in enumerate(getattr(value_of(source), "shape", ())):
            if is_dynamic(own) and statically_known_true(own == size):
                return source, dim
    return None


def module_path_of(node: Node) -> str:
    """Of the innermost module that made the call, such as ``layer1.0.conv1``."""
    stack = node.meta.get("nn_module_stack") or {}
    return str(next((path for path, _ in reversed(stack.values())), ""))


def line_of(node: Node) -> tuple[str, int]:
    """The innermost line outside PyTorch that led to the node. The file is empty if unknown."""
    frames = re.findall(r'File "(.*)", line (\d+)', node.meta.get("stack_trace") or "")
    own = ((file, int(line)) for file, line in reversed(frames) if not file.startswith(FRAMEWORK))
    return next(own, ("", 0))


def is_false_assumption(node: Node) -> bool:
    """PyTorch asserts that `nms` keeps two boxes, and that `masked_select` does not broadcast."""
    if node.target is not torch.ops.aten._assert_scalar.default or not node.all_input_nodes:
        return False
    test: Any = node.args[0]
    if test.target not in (operator.ge, operator.le) or not isinstance(test.args[0], Node):
        return False
    counted = [str(source.target) for source in test.args[0].all_input_nodes[:1]]
    if test.target is operator.le:
        return counted == ["aten.masked_select.default"]
    return counted == ["torchvision.nms.default"] and test.args[1] == 2


# The ops that raise for some values of their operands.
_CHECKED = """
    embedding _embedding_bag index index_select gather take index_put scatter scatter_add
    scatter_reduce index_add index_copy index_fill nll_loss_forward nll_loss2d_forward
    binary_cross_entropy multi_margin_loss multilabel_margin_loss_forward _ctc_loss multinomial
    put index_reduce masked_scatter repeat_interleave max_unpool2d max_unpool3d histc poisson
    bernoulli normal bincount div floor_divide remainder fmod
"""


def checked_ops() -> set[OpOverload]:
    packets = (getattr(torch.ops.aten, name) for name in _CHECKED.split())
    overloads = (getattr(packet, name) for packet in packets for name in packet.overloads())
    return {op for op in overloads if op.name() in DEFINED}


def objection_to_value(value: object) -> str | None:
    if isinstance(value, Tensor):
        if value.layout != torch.strided or value.is_nested:
            return "only dense tensors are supported"
        if value.device.type not in device_types:
            advice = '; call lazuli.set_backend("cuda")' * value.is_cuda
            return f"the backend takes no tensors on {value.device.type}{advice}"
        value = value.dtype
    if isinstance(value, torch.dtype):
        return None if value in DTYPES else f"the dtype {value} is not supported"
    if isinstance(value, int) and not -(2**63) <= value < 2**63:
        return f"the number {value} is not supported"
    is_plain = isinstance(
        value, str | complex | torch.device | torch.layout | torch.memory_format | None
    )
    return None if is_plain or kind_of(value) else f"a {type(value).__name__} is not supported"


@functools.cache
def _schema_mismatch(target: Any) -> str:
    is_defined = isinstance(target, OpOverload) and target.name() in DEFINED
    return _C.schema_mismatch(str(target._schema)) if is_defined else ""


def _stacks_unknown_size(node: Node) -> bool:
    results = value_of(node) if node.target is torch.ops.higher_order.scan else ()
    return any(
        result is None or any(is_dynamic(s) and not place_of_size(s, node) for s in result.shape)
        for result in results
    )


def objections(node: Node) -> list[tuple[Node, str]]:
    """Why a call cannot be imported: for itself, or for the calls in its subgraphs."""
    if node.op != "call_function" or node.target is operator.getitem:
        return []
    if _stacks_unknown_size(node):
        return [(node, "a result is missing, or has a dynamic size that no argument has")]
    if graphs := subgraphs_of(node) or list(filter(None, [node.meta.get(DEFINITION)])):
        return [found for graph in graphs for inner in graph.nodes for found in objections(inner)]
    is_special = node.target in (torch.ops.aten.copy_.default, torch.sym_sum)
    if op_name(node) not in DEFINED and DEFINITION not in node.meta and not is_special:
        return [(node, "it has no definition")]
    if mismatch := _schema_mismatch(node.target):
        return [(node, mismatch)]
    values = tree_leaves([value_of(leaf) for leaf in tree_leaves((node, node.args, node.kwargs))])
    return [(node, reason) for reason in map(objection_to_value, values) if reason][:1]
