"""The conditions on its inputs' sizes under which a traced program is the model."""

import contextlib
import functools
import math
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

import sympy
import torch
from torch import Tensor
from torch.export import ExportedProgram
from torch.export.dynamic_shapes import (
    AdditionalInputs,
    _combine_args,
    _process_dynamic_shapes,
)
from torch.fx import Graph, Node
from torch.utils._pytree import tree_leaves
from torch.utils._sympy.functions import FloorDiv
from torch.utils._sympy.printers import PythonPrinter
from torch.utils._sympy.value_ranges import ValueRanges

from lazuli._export import guard_code
from lazuli._fx.importer import Function, Symbol
from lazuli._fx.nodes import is_dynamic, objections, value_of

# Python's function for each of SymPy's and PyTorch's, by the name of its class.
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    **dict.fromkeys(("Pow", "PowByNatural", "FloatPow"), operator.pow),
    **dict.fromkeys(("FloorDiv", "CleanDiv"), operator.floordiv),
    **dict.fromkeys(("Mod", "PythonMod"), operator.mod),
    **dict.fromkeys(("IntTrueDiv", "FloatTrueDiv"), operator.truediv),
    "Max": torch.sym_max,
    "Min": torch.sym_min,
    "Abs": operator.abs,
    "ToFloat": torch.sym_float,
    "TruncToInt": math.trunc,
    "FloorToInt": math.floor,
    "CeilToInt": math.ceil,
    "RoundToInt": round,
    "OpaqueUnaryFn_sqrt": torch.sym_sqrt,
    "Equality": operator.eq,
    "Unequality": operator.ne,
    "StrictLessThan": operator.lt,
    "LessThan": operator.le,
    "StrictGreaterThan": operator.gt,
    "GreaterThan": operator.ge,
    "And": operator.and_,
    "Or": operator.or_,
}


_SQUEEZES = torch.ops.aten.squeeze, torch.ops.aten.squeeze_


class _Place(NamedTuple):
    """A dynamic size of an argument, or an argument that is an int."""

    node: Node
    dim: int | None
    label: str
    value: Any


def _places(inputs: Mapping[str, Node]) -> Iterator[_Place]:
    for name, node in inputs.items():
        value = value_of(node)
        if isinstance(value, torch.SymInt):
            yield _Place(node, None, name, value)
        for dim, size in enumerate(value.shape if isinstance(value, Tensor) else ()):
            if is_dynamic(size):
                yield _Place(node, dim, f"{name}.shape[{dim}]", size)


def _size_text(size: Any, names: Mapping[Any, str]) -> str:
    """In the syntax of `support/size.h`. Raises KeyError for what that lacks."""
    if size.is_Integer:
        return str(size)
    if size.is_Symbol:
        return names[size]
    function, parts = _FUNCTIONS[type(size).__name__], [_size_text(x, names) for x in size.args]
    if function is operator.pow and size.args[1].is_Integer and 0 < size.args[1] < 8:
        return "*".join(parts[:1] * int(size.args[1]))
    form = {
        operator.add: "({}+{})",
        operator.mul: "{}*{}",
        operator.floordiv: "({}/{})",
        operator.mod: "({0}+-1*{1}*({0}/{1}))",
        torch.sym_max: "max({},{})",
        torch.sym_min: "-1*max(-1*{},-1*{})",
    }[function]
    return functools.reduce(form.format, parts)


def _guard_text(clause: Any, names: Mapping[Any, str]) -> str:
    if isinstance(clause, sympy.Or):
        return " or ".join(_guard_text(each, names) for each in clause.args)
    if not clause.is_Relational:
        raise KeyError(clause)
    left, right = (_size_text(side, names) for side in clause.args)
    relation = {"<=": "+-1 <", ">": "+-1 >="}.get(clause.rel_op, f" {clause.rel_op}")
    return f"{left}{relation} {right}"


def environment_of(program: ExportedProgram) -> Any:
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    place = next(_places(nodes), None)
    return place.value.node.shape_env if place else None


def _recorded(program: ExportedProgram) -> list[Any]:
    return [guard.expr for guard in getattr(environment_of(program), "guards", ())]


def of_program(program: ExportedProgram) -> list[Any]:
    """One from a file has them only as source. Its sizes become again what tracing made them."""
    environment = environment_of(program)
    if not environment or environment.var_to_sources:
        return _recorded(program)
    for size, limits in list(environment.var_to_range.items()):
        if not size.is_Symbol:
            del environment.var_to_range[size]
        elif size in environment.backed_var_to_val and limits.lower < 2 <= limits.upper:
            environment.var_to_range[size] = ValueRanges(2, limits.upper)
    return list(program._guards_code)


def essential(program: ExportedProgram) -> list[Any]:
    """The guards of a trace, without PyTorch's own ``!=``, which only passes over a shortcut.

    A model's and a check's are recorded apart. That leaves `squeeze`, whose result it decides.
    """
    guards = [guard for guard in _recorded(program) if not isinstance(guard, sympy.Ne)]
    for node in program.graph.nodes:
        if getattr(node.target, "overloadpacket", None) in _SQUEEZES:
            shape = value_of(node.args[0]).shape
            dims = tree_leaves(node.args[1:]) if node.args[1:] and shape else range(len(shape))
            for size in filter(is_dynamic, (shape[dim] for dim in dims)):
                relation = sympy.Eq if size.node.hint == 1 else sympy.Ne
                guards.append(relation(size.node.expr, 1))
    return guards


def declared_dims(
    program: ExportedProgram, model: Any, call: Any, dynamic_shapes: Any
) -> tuple[dict[Any, str], list[Any]]:
    """The names of the sizes whose `Dim` has one, and their minima as conditions.

    `call` has the example's arguments and keywords.
    """
    names = set(program.graph_signature.user_inputs)
    nodes = [node for node in program.graph.find_nodes(op="placeholder") if node.name in names]
    shapes: list[Any] = [value.shape for value in map(value_of, nodes) if isinstance(value, Tensor)]
    by_example = dict(zip(map(id, filter(torch.is_tensor, tree_leaves(call))), shapes, strict=True))
    if isinstance(dynamic_shapes, AdditionalInputs):
        dynamic_shapes = dynamic_shapes.dynamic_shapes(model, *call)
    labels, minima = {}, []
    for each in _process_dynamic_shapes(_combine_args(model, *call), dynamic_shapes):
        size, limits = by_example[each.t_id][each.dim], getattr(each, "constraint_range", None)
        if limits and is_dynamic(size):
            minima.append(sympy.Ge(size.node.expr, limits.vr.lower, evaluate=False))
            labels[size.node.expr] = getattr(each, "name", "")
    return labels, minima


class Guards:
    """Gives each dynamic size of the inputs a symbol, and states all conditions in those."""

    def __init__(self, program: ExportedProgram, inputs: Mapping[str, Node]) -> None:
        self._inputs, self._places = inputs, list(_places(inputs))
        self._first: dict[Any, _Place] = {}
        self._symbols: dict[tuple[Node, int | None], Any] = {}
        self._hidden: dict[Any, Any] = {}
        self._conditions: list[Any] = []
        self._bounds: dict[Any, Any] = {}
        if self._places:
            self._environment = self._places[0].value.node.shape_env
            self._name_places()
            self._add_ranges(program.range_constraints)

    def _name_places(self) -> None:
        """A size such as ``4 * d`` gets a symbol of its own, from which `d` is then worked out."""
        derived = []
        for place in self._places:
            size = symbol = place.value.node.expr
            if not size.is_Symbol or (
                size in self._first and None in (place.dim, self._first[size].dim)
            ):
                symbol = sympy.Dummy(integer=True)
                derived.append((symbol, size))
            self._first.setdefault(symbol, place)
            self._symbols[place.node, place.dim] = symbol
        for symbol, size in derived:
            for root in size.free_symbols - self._first.keys() - self._hidden.keys():
                step, start = size.coeff(root), size.subs(root, 0)
                if not step.is_Integer or not start.is_Integer or step * root + start != size:
                    label = self._first[symbol].label
                    raise NotImplementedError(f"Lazuli cannot work out {root} from {label}, {size}")
                self._hidden[root] = FloorDiv(symbol - start, step)
            self._conditions.append(sympy.Eq(symbol, size))

    def _add_ranges(self, declared: Mapping[Any, Any]) -> None:
        known = {symbol: self._environment.var_to_range.get(symbol) for symbol in self._first}
        self._bounds = {size: limits for size, limits in {**known, **declared}.items() if limits}
        for size, limits in self._bounds.items():
            # PyTorch's least for any size that it treats as general is 2, whatever was declared.
            is_number = size in self._first and self._first[size].dim is None
            general = size.xreplace(dict.fromkeys(size.free_symbols, sympy.Integer(2)))
            if limits.lower.is_Integer and (limits.lower != general or is_number):
                self._conditions.append(sympy.Ge(size, limits.lower, evaluate=False))
            if limits.upper.is_Integer:
                self._conditions.append(sympy.Le(size, limits.upper))

    def add(self, guards: Iterable[Any]) -> None:
        """They are relations in SymPy, or Python source from a file."""
        values = {name: value_of(node) for name, node in self._inputs.items()}
        for guard in guards if self._places else ():
            relation = guard_code.read(guard, values) if isinstance(guard, str) else guard
            self._conditions.append(relation)

    def bind_shape(self, function: Function, node: Node) -> None:
        """Says which dynamic sizes of an argument are the same."""
        sizes: list[int | Symbol] = []
        for dim, size in enumerate(value_of(node).shape):
            if not is_dynamic(size):
                sizes.append(int(size))
                continue
            symbol = self._symbols[node, dim]
            limits = self._bounds.get(symbol)
            low, high = (limits.lower, limits.upper) if limits else (0, math.inf)
            bounds = int(max(low, 0)), int(min(high, 2**63 - 1))
            sizes.append(Symbol(self._names[symbol], *bounds, size.node.hint))
        function.bind_shape(node, sizes)

    @functools.cached_property
    def _names(self) -> dict[Any, str]:
        sizes = [symbol for symbol, place in self._first.items() if place.dim is not None]
        return {symbol: f"s{number}" for number, symbol in enumerate(sizes)}

    def _clauses(self) -> Iterator[Any]:
        """In the symbols of the arguments. One with other symbols is about strides or data."""
        by_name = {str(symbol): symbol for symbol in self._environment.var_to_range}
        for condition in self._conditions:
            for clause in sympy.And.make_args(sympy.to_cnf(condition)):
                meanings = {
                    symbol: self._meaning(by_name.get(str(symbol), symbol))
                    for symbol in clause.free_symbols
                }
                clause = clause.xreplace(meanings)
                if clause is not sympy.true and clause.free_symbols <= self._plain.keys():
                    yield clause

    @functools.cached_property
    def _plain(self) -> dict[Any, Any]:
        """PyTorch's symbols are positive, so SymPy would drop a condition such as ``s > 0``."""
        return {sympy.Symbol(place.label, integer=True): s for s, place in self._first.items()}

    def _meaning(self, symbol: Any) -> Any:
        size = self._environment.replace(symbol).xreplace(self._hidden)
        return size.xreplace({own: plain for plain, own in self._plain.items()})

    def write(self, function: Function) -> None:
        """As guards, which a call tests first. What those cannot say becomes an assertion."""
        if not self._places:
            return
        names = {plain: self._names[s] for plain, s in self._plain.items() if s in self._names}
        for clause in dict.fromkeys(self._clauses()):
            with contextlib.suppress(KeyError):
                function.add_guard(_guard_text(clause, names))
                continue
            self._assert(function, clause)

    def _assert(self, function: Function, clause: Any) -> None:
        graph, rule = Graph(), PythonPrinter().doprint(clause)
        refusal = NotImplementedError(f"Lazuli cannot keep the model's condition {rule}")

        def call(target: Any, operands: tuple[Any, ...], kind: type | None) -> Node:
            node = graph.call_function(target, operands)
            node.meta["val"] = kind and kind()
            if objections(node):
                raise refusal
            function.add_node(node)
            return node

        def build(part: Any) -> Any:
            if part.is_Symbol:
                node, dim, *_ = self._first[self._plain[part]]
                return node if dim is None else call(torch.ops.aten.sym_size.int, (node, dim), int)
            if part.is_Number:
                return int(part) if part.is_Integer else float(part)
            if part.is_Boolean and not part.args:
                return bool(part)
            if not (target := _FUNCTIONS.get(type(part).__name__)):
                raise refusal
            kind = (
                bool if part.is_Relational or part.is_Boolean else int if part.is_integer else float
            )
            first, *rest = map(build, part.args)
            if not rest:
                return call(target, (first,), kind)
            return functools.reduce(lambda a, b: call(target, (a, b), kind), rest, first)

        call(
            torch.ops.aten._assert_scalar.default, (build(clause), f"the module needs {rule}"), None
        )
        for node in reversed(graph.nodes):
            graph.erase_node(node)
