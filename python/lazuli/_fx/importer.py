"""Writes FX nodes as a function in the torch dialect."""

import functools
import itertools
import math
import operator
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves

from lazuli._fx.nodes import (
    DEFINED,
    DEFINITION,
    DTYPES,
    is_dynamic,
    is_false_assumption,
    is_truth_as_int,
    kind_of,
    line_of,
    module_path_of,
    node_arguments,
    op_name,
    place_of_size,
    subgraphs_of,
    value_of,
)
from lazuli._fx.torch_text import BOOL, INT, Body, Value, names_of, quoted, types_of

_CODES: dict[object, int] = {
    **{dtype: code for dtype, (_, code) in DTYPES.items()},
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}


class Symbol(NamedTuple):
    """A dynamic size, with its range and the value that it was traced with."""

    name: str
    low: int
    high: int
    hint: int


def _tensor_type(shape: Iterable[int | torch.SymInt], dtype: torch.dtype) -> str:
    sizes = ",".join("?" if is_dynamic(size) else str(int(size)) for size in shape)
    return f"!torch.vtensor<[{sizes}],{DTYPES[dtype][0]}>"


def _type_of(value: object, first_dim: int = 0) -> str:
    if isinstance(value, Tensor):
        return _tensor_type(value.shape[first_dim:], value.dtype)
    return f"!torch.{kind_of(value) or 'none'}"


def _type_of_pairs(value: Tensor) -> str:
    return _tensor_type((*value.shape, 2), value.dtype.to_real())


def _mutable(value: Value) -> str:
    return value.type.replace("vtensor", "tensor")


class Function(Body):
    """Takes arguments, then nodes in order, and then results."""

    def __init__(self, shows_modules: bool = False, has_pairs: bool = False) -> None:
        """With `shows_modules`, a location names the op's module in place of its node.

        With `has_pairs`, it takes and gives complex tensors as `torch.view_as_real` shows them.
        """
        super().__init__()
        self._shows_modules, self._has_pairs = shows_modules, has_pairs
        self._pairs: dict[Node, Value] = {}
        self._values: dict[Node, Any] = {}
        self._arguments: list[str] = []
        self._mutables: dict[Value, str] = {}
        self._symbols: dict[str, str] = {}
        self._guards: list[str] = []

    def add_argument(self, node: Node, attributes: str = "", mutable: bool = False) -> None:
        example = value_of(node)
        kind = _type_of_pairs(example) if self._is_paired(node) else _type_of(example)
        value = Value(f"%arg{len(self._arguments)}", kind)
        attributes = self._marked(node, attributes)
        declared = _mutable(value) if mutable else value.type
        self._arguments.append(f"{value.name}: {declared} {{{attributes}}} loc(unknown)")
        if mutable:
            (contents,) = self._emit(
                f"torch.copy.to_vtensor {value.name} : {value.type}", [value.type]
            )
            self._mutables[contents], value = value.name, contents
        if self._is_paired(node):
            self._pairs[node] = value
            (value,) = self._call("aten::view_as_complex", [value], [_type_of(example)])
        self._values[node] = value

    def add_alias(self, node: Node, original: Any) -> None:
        """`original` is another node, or a constant."""
        self._values[node] = self._operand(original)

    def bind_shape(self, node: Node, sizes: Sequence[int | Symbol]) -> None:
        used = list(dict.fromkeys(size.name for size in sizes if isinstance(size, Symbol)))
        if not used:
            return
        for size in sizes:
            if isinstance(size, Symbol) and size.name not in self._symbols:
                facts = f"min_val = {size.low}, max_val = {size.high}, hint = {size.hint}"
                text = f'torch.symbolic_int "{size.name}" {{{facts}}} : !torch.int'
                self._symbols[size.name] = self._emit(text, ["!torch.int"])[0].name
        value = self._pairs.get(node) or self._values[node]
        symbols = ", ".join(self._symbols[name] for name in used)
        sizes = [*sizes, 2] if node in self._pairs else sizes
        extents = (size.name if isinstance(size, Symbol) else str(size) for size in sizes)
        shape = f"affine_map<()[{', '.join(used)}] -> ({', '.join(extents)})>"
        self._emit(
            f"torch.bind_symbolic_shape {value.name}, [{symbols}], {shape} : {value.type}", []
        )

    def add_guard(self, text: str) -> None:
        self._guards.append(quoted(text))

    def add_node(self, node: Node) -> None:
        file, line = line_of(node)
        name = module_path_of(node) if self._shows_modules else node.name
        self._location = quoted(name) + (f"({quoted(file)}:{line}:0)" if file else "")
        self._values[node] = None if is_false_assumption(node) else self._build(node)

    def overwrite(self, argument: Node, source: Any) -> None:
        old, new = self._values[argument], self._operand(source)
        if new.type != old.type or "?" in new.type:
            (new,) = self._call("aten::copy", [old, new, self._operand(False)], [old.type])
        if pairs := self._pairs.get(argument):
            old, (new,) = pairs, self._call("aten::view_as_real", [new], [pairs.type])
        types = f"{new.type}, {_mutable(old)}"
        operands = f"{new.name} overwrites {self._mutables[old]}"
        self._emit(f"torch.overwrite.tensor.contents {operands} : {types}", [])

    def finish(self, results: Sequence[Any], attributes: Sequence[str] = ()) -> str:
        values = list(map(self._result, results))
        marks = map(self._marked, results, attributes or [""] * len(values))
        declared = [f"{value.type} {{{own}}}" for value, own in zip(values, marks, strict=True)]
        guards = f"attributes {{lazuli.guards = [{', '.join(self._guards)}]}}"
        return "\n".join(
            [
                f"func.func @main({', '.join(self._arguments)}) -> ({', '.join(declared)})",
                f"{guards if self._guards else ''} {{",
                *(
                    f"{value.name} = torch.constant.{text} loc(unknown)"
                    for text, value in self._constants.items()
                ),
                *self._lines,
                f"return {names_of(values)} : {types_of(values)}" if values else "return",
                "}",
            ]
        )

    def _is_paired(self, given: Any) -> bool:
        value = value_of(given)
        return self._has_pairs and isinstance(value, Tensor) and value.is_complex()

    def _marked(self, given: Any, attributes: str) -> str:
        mark = "lazuli.complex = true" * self._is_paired(given)
        return ", ".join(filter(None, (attributes, mark)))

    def _result(self, given: Any) -> Value:
        value = self._operand(given)
        if not self._is_paired(given):
            return value
        return self._call("aten::view_as_real", [value], [_type_of_pairs(value_of(given))])[0]

    def _operand(self, given: Any) -> Value:
        if isinstance(given, Node):
            value = self._values.get(given) if value_of(given) is not None else None
            return value if isinstance(value, Value) else self._operand(value)
        if isinstance(given, Value):
            return given
        if isinstance(given, list | tuple):
            return self._list([self._operand(element) for element in given])
        if isinstance(given, complex):
            return self._operand([given.real, given.imag])
        if isinstance(given, bool):
            return self._constant("bool", str(given).lower())
        if isinstance(given, float):
            bits = "0x" + struct.pack(">d", given).hex()
            return self._constant("float", f"{given:.17e}" if math.isfinite(given) else bits)
        if isinstance(given, str | torch.device):
            return self._constant("str" if isinstance(given, str) else "device", quoted(str(given)))
        return (
            self._constant("none")
            if given is None
            else self._constant("int", str(_CODES.get(given, given)))
        )

    def _build(self, node: Node) -> Any:
        target, value = node.target, value_of(node)
        arguments: Any = node.args[:1] if is_truth_as_int(node) or target is round else node.args
        if target is operator.getitem:
            return self._values[arguments[0]][arguments[1]]
        if target is torch.ops.aten.copy_.default:
            self.overwrite(*arguments[:2])
            return self._values[arguments[0]]
        if target is torch.sym_sum:
            total, *terms = map(self._operand, arguments[0])
            for term in terms:
                (total,) = self._call("aten::add.int", [total, term], ["!torch.int"])
            return total
        if target is torch.ops.higher_order.cond:
            return self._branch(node)
        if target is torch.ops.higher_order.while_loop:
            return self._while(node)
        if target is torch.ops.higher_order.scan:
            return self._scan(node)
        if isinstance(target, OpOverload):
            return self._aten(node, target)
        return self._call(op_name(node), list(map(self._operand, arguments)), [_type_of(value)])[0]

    def _aten(self, node: Node, op: OpOverload) -> Any:
        name, schema, value = op.name(), op._schema, value_of(node)
        operands = []
        for position, parameter in enumerate(schema.arguments):
            is_positional = position < len(node.args)
            given = (
                node.args[position]
                if is_positional
                else node.kwargs.get(parameter.name, parameter.default_value)
            )
            if "List" in str(parameter.type) and kind_of(value_of(given)):
                given = [given]
            # PyTorch passes a number for a tensor where other readers want the overload for one.
            for_number = name.replace(".Tensor", ".Scalar")
            if (
                position == 1
                and isinstance(parameter.type, torch.TensorType)
                and (kind_of(value_of(given)) or isinstance(given, complex))
            ):
                name = for_number if for_number in DEFINED else name
            operands.append(self._operand(given))
        if definition := node.meta.get(DEFINITION):
            return self._with_definition(node, operands, definition)
        if len(schema.returns) == 1 and isinstance(value, list | tuple):
            whole = self._call(name, operands, ["!torch.list<vtensor>"])
            return self._call("prim::ListUnpack", whole, list(map(_type_of, value)))
        if len(schema.returns) == 1:
            return self._call(name, operands, [_type_of(value)])[0]
        return self._call(name, operands, list(map(_type_of, value or ())))

    def _inline(self, graph: Graph, arguments: Iterable[Any]) -> list[Value]:
        location = self._location
        for inner, outer in zip(graph.find_nodes(op="placeholder"), arguments, strict=True):
            self.add_alias(inner, outer)
        for inner in graph.nodes:
            if inner.op == "call_function":
                self.add_node(inner)
        self._location = location
        return list(map(self._operand, tree_leaves(graph.output_node().args[0])))

    def _with_definition(self, node: Node, operands: list[Value], definition: Graph) -> Any:
        given = node_arguments(node)
        is_tensor = [isinstance(value_of(each), Tensor) for each in given]

        def define(tensors: list[Value]) -> list[Value]:
            own = iter(tensors)
            pairs = zip(given, is_tensor, strict=True)
            return self._inline(definition, [next(own) if takes else each for each, takes in pairs])

        value = value_of(node)
        results = self._defined_call(
            op_name(node),
            operands,
            list(map(_type_of, tree_leaves(value))),
            [_type_of(value_of(each)) for each in itertools.compress(given, is_tensor)],
            define,
        )
        return results if isinstance(value, list | tuple) else results[0]

    def _truth(self, given: Any) -> Value:
        flag = self._operand(given)
        return flag if flag.type == BOOL else self._call("aten::Bool.Tensor", [flag], [BOOL])[0]

    def _branch(self, node: Node) -> list[Value]:
        operands: Any = node.args[3]
        branches = [functools.partial(self._inline, each, operands) for each in subgraphs_of(node)]
        return self._if(self._truth(node.args[0]), map(_type_of, value_of(node)), branches)

    def _while(self, node: Node) -> list[Value]:
        (condition, body), arguments = subgraphs_of(node), tuple[Any, ...](node.args)
        state, others = list(map(self._operand, arguments[2])), arguments[3]

        def goes_on(now: list[Value]) -> Value:
            return self._truth(self._inline(condition, [*now, *others])[0])

        def turn(_: Value, now: list[Value]) -> tuple[Value, list[Value]]:
            after = self._inline(body, [*now, *others])
            return goes_on(after), after

        return self._loop(self._operand(2**63 - 1), goes_on(state), state, turn)

    def _scan(self, node: Node) -> list[Value]:
        """The loop's state is the carry, and then the stacked results."""
        (body,), (_, carry, sequences, others) = subgraphs_of(node), tuple[Any, ...](node.args)
        zero, true = self._operand(0), self._operand(True)

        def size_of(size: int | torch.SymInt) -> Value:
            if not (place := place_of_size(size, node)):
                return self._operand(int(size))
            return self._call("aten::size.int", list(map(self._operand, place)), [INT])[0]

        def zeros(like: Tensor) -> Value:
            options = map(self._operand, (like.dtype, None, None, None))
            shape = self._list(list(map(size_of, like.shape)))
            return self._call("aten::zeros", [shape, *options], [_type_of(like)])[0]

        def turn(counter: Value, now: list[Value]) -> tuple[Value, list[Value]]:
            rows = [
                self._call(
                    "aten::select.int",
                    [self._operand(x), zero, counter],
                    [_type_of(value_of(x), 1)],
                )[0]
                for x in sequences
            ]
            after = self._inline(body, [*now[: len(carry)], *rows, *others])
            for i in range(len(carry), len(now)):
                operands = [now[i], after[i], zero, counter]
                (after[i],) = self._call("aten::select_scatter", operands, [now[i].type])
            return true, after

        state = [*map(self._operand, carry), *map(zeros, value_of(node)[len(carry) :])]
        return self._loop(size_of(value_of(sequences[0]).shape[0]), true, state, turn)
