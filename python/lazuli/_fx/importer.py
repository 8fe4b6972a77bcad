"""Writes FX nodes as a function in the torch dialect."""

import math
import operator
import struct
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch._ops import OpOverload
from torch.fx import Node

from lazuli._fx.nodes import (
    DEFINED,
    DTYPES,
    branches_of,
    is_dynamic,
    is_false_assumption,
    is_truth_as_int,
    kind_of,
    line_of,
    op_name,
    value_of,
)

_CODES: dict[object, int] = {
    **{dtype: code for dtype, (_, code) in DTYPES.items()},
    torch.strided: 0,
    torch.contiguous_format: 0,
    torch.preserve_format: 1,
    torch.channels_last: 2,
    torch.channels_last_3d: 3,
}


class Value(NamedTuple):
    name: str
    type: str


class Symbol(NamedTuple):
    """A dynamic size, with its range and the value that it was traced with."""

    name: str
    low: int
    high: int
    hint: int


def quoted(text: str) -> str:
    plain = range(ord(" "), ord("~") + 1)
    encoded = text.encode(errors="replace")
    return (
        '"'
        + "".join(chr(b) if b in plain and b not in b'"\\' else f"\\{b:02X}" for b in encoded)
        + '"'
    )


def _type_of(value: object) -> str:
    if isinstance(value, Tensor):
        sizes = ",".join("?" if is_dynamic(size) else str(int(size)) for size in value.shape)
        return f"!torch.vtensor<[{sizes}],{DTYPES[value.dtype][0]}>"
    return f"!torch.{kind_of(value) or 'none'}"


def _names(values: Iterable[Value]) -> str:
    return ", ".join(value.name for value in values)


def _types(values: Iterable[Value]) -> str:
    return ", ".join(value.type for value in values)


def _mutable(value: Value) -> str:
    return value.type.replace("vtensor", "tensor")


class Function:
    """Takes arguments, then nodes in order, and then results."""

    def __init__(self) -> None:
        self._values: dict[Node, Any] = {}
        self._arguments: list[str] = []
        self._mutables: dict[Value, str] = {}
        self._constants: dict[str, Value] = {}
        self._symbols: dict[str, str] = {}
        self._guards: list[str] = []
        self._lines: list[str] = []
        self._count = 0
        self._location = "unknown"

    def add_argument(self, node: Node, attributes: str = "", mutable: bool = False) -> None:
        value = Value(f"%arg{len(self._arguments)}", _type_of(value_of(node)))
        declared = _mutable(value) if mutable else value.type
        self._arguments.append(f"{value.name}: {declared} {{{attributes}}}")
        if mutable:
            (contents,) = self._emit(
                f"torch.copy.to_vtensor {value.name} : {value.type}", [value.type]
            )
            self._mutables[contents], value = value.name, contents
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
        value, symbols = self._values[node], ", ".join(self._symbols[name] for name in used)
        extents = (size.name if isinstance(size, Symbol) else str(size) for size in sizes)
        shape = f"affine_map<()[{', '.join(used)}] -> ({', '.join(extents)})>"
        self._emit(
            f"torch.bind_symbolic_shape {value.name}, [{symbols}], {shape} : {value.type}", []
        )

    def add_guard(self, text: str) -> None:
        self._guards.append(quoted(text))

    def add_node(self, node: Node) -> None:
        file, line = line_of(node)
        self._location = quoted(node.name) + (f"({quoted(file)}:{line}:0)" if file else "")
        self._values[node] = None if is_false_assumption(node) else self._build(node)

    def overwrite(self, argument: Node, source: Any) -> None:
        old, new = self._values[argument], self._operand(source)
        if new.type != old.type or "?" in new.type:
            (new,) = self._call("aten::copy", [old, new, self._operand(False)], [old.type])
        types = f"{new.type}, {_mutable(old)}"
        operands = f"{new.name} overwrites {self._mutables[old]}"
        self._emit(f"torch.overwrite.tensor.contents {operands} : {types}", [])

    def finish(self, results: Sequence[Any], attributes: Sequence[str] = ()) -> str:
        values = [self._operand(result) for result in results]
        declared = [
            f"{value.type} {{{own}}}"
            for value, own in zip(values, attributes or [""] * len(values), strict=True)
        ]
        guards = f"attributes {{lazuli.guards = [{', '.join(self._guards)}]}}"
        return "\n".join(
            [
                f"func.func @main({', '.join(self._arguments)}) -> ({', '.join(declared)})",
                f"{guards if self._guards else ''} {{",
                *(
                    f"{value.name} = torch.constant.{text}"
                    for text, value in self._constants.items()
                ),
                *self._lines,
                f"return {_names(values)} : {_types(values)}" if values else "return",
                "}",
            ]
        )

    def _fresh(self, types: Iterable[str]) -> list[Value]:
        values = [Value(f"%{self._count + i}", kind) for i, kind in enumerate(types)]
        self._count += len(values)
        return values

    def _emit(self, text: str, types: Sequence[str]) -> list[Value]:
        results = self._fresh(types)
        self._lines.append(
            f"{_names(results)}{' = ' if results else ''}{text} loc({self._location})"
        )
        return results

    def _call(self, name: str, operands: Sequence[Value], types: Sequence[str]) -> list[Value]:
        spelling, results = "torch." + name.replace("::", "."), ", ".join(types)
        if not name.startswith(("aten::", "prim::")):
            signature = f"({_types(operands)}) -> ({results})"
            return self._emit(
                f"torch.operator {quoted(spelling)}({_names(operands)}) : {signature}", types
            )
        return self._emit(
            f"{spelling} {_names(operands)} : {_types(operands)}{' -> ' if types else ''}{results}",
            types,
        )

    def _constant(self, kind: str, text: str = "") -> Value:
        if (spelling := f"{kind} {text}") not in self._constants:
            (self._constants[spelling],) = self._fresh(
                [f"!torch.{kind.replace('device', 'Device')}"]
            )
        return self._constants[spelling]

    def _operand(self, given: Any) -> Value:
        if isinstance(given, Node):
            value = self._values.get(given) if value_of(given) is not None else None
            return value if isinstance(value, Value) else self._operand(value)
        if isinstance(given, Value):
            return given
        if isinstance(given, list | tuple):
            return self._list([self._operand(element) for element in given])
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

    def _list(self, elements: Sequence[Value]) -> Value:
        kinds = {element.type.removeprefix("!torch.").partition("<")[0] for element in elements}
        kind = "optional<vtensor>" if "none" in kinds else min(kinds, default="int")
        whole = f"!torch.list<{kind}>"
        text = f"torch.prim.ListConstruct {_names(elements)} : ({_types(elements)}) -> {whole}"
        return self._emit(text, [whole])[0]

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
        if branches_of(node):
            return self._branch(node)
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
                and kind_of(value_of(given))
            ):
                name = for_number if for_number in DEFINED else name
            operands.append(self._operand(given))
        if len(schema.returns) == 1 and isinstance(value, list | tuple):
            whole = self._call(name, operands, ["!torch.list<vtensor>"])
            return self._call("prim::ListUnpack", whole, list(map(_type_of, value)))
        if len(schema.returns) == 1:
            return self._call(name, operands, [_type_of(value)])[0]
        return self._call(name, operands, list(map(_type_of, value or ())))

    def _branch(self, node: Node) -> list[Value]:
        flag, location = self._operand(node.args[0]), self._location
        if flag.type != "!torch.bool":
            (flag,) = self._call("aten::Bool.Tensor", [flag], ["!torch.bool"])
        results = self._fresh(map(_type_of, value_of(node)))
        self._lines.append(f"{_names(results)} = torch.prim.If {flag.name} -> ({_types(results)})")
        operands: Any = node.args[3]
        for graph, end in zip(branches_of(node), ("} else", f"}} loc({location})"), strict=True):
            self._lines.append("{")
            for inner, outer in zip(graph.find_nodes(op="placeholder"), operands, strict=True):
                self.add_alias(inner, outer)
            for inner in graph.nodes:
                if inner.op == "call_function":
                    self.add_node(inner)
            returned: Any = graph.output_node().args[0]
            self._call("prim::If.yield", list(map(self._operand, returned)), [])
            self._lines.append(end)
        return results
