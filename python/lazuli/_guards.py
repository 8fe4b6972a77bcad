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
from torch.fx import Graph, Node
from torch.utils._sympy.functions import FloorDiv
from torch.utils._sympy.printers import PythonPrinter

from lazuli import _guard_code
from lazuli._importer import Function, Symbol
from lazuli._nodes import objections, value_of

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


class _Place(NamedTuple):
    """A dynamic size of an argument, or an argument that is an int."""

    node: Node
    dim: int | None
    label: str
    value: torch.SymInt


def _places(inputs: Mapping[str, Node]) -> Iterator[_Place]:
    for name, node in inputs.items():
        value = value_of(node)
        if isinstance(value, torch.SymInt):
            yield _Place(node, None, name, value)
        for dim, size in enumerate(value.shape if isinstance(value, Tensor) else ()):
            if isinstance(size, torch.SymInt):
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


def _is_about_layout(guard: Any) -> bool:
    """PyTorch asks whether a size is 1 to choose strides. Where the answer decides a result, as in
    `squeeze`, the op's own definition asks again."""
    return isinstance(guard, sympy.Ne) and guard.rhs == 1


def recorded_by_pytorch(program: ExportedProgram) -> list[Any]:
    """The guards of a program that was traced in this process."""
    nodes = {node.name: node for node in program.graph.find_nodes(op="placeholder")}
    place = next(_places(nodes), None)
    return [guard.expr for guard in place.value.node.shape_env.guards] if place else []


def without_layout(guards: Iterable[Any]) -> list[Any]:
    return [guard for guard in guards if not _is_about_layout(guard)]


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
        named = self._environment.source_name_to_debug_name
        for symbol in [*self._first, *self._hidden]:
            limits = self._environment.var_to_range.get(symbol)
            limits = declared.get(symbol, limits)
            if limits is None:
                continue
            self._bounds[symbol] = limits
            # 2 is also the least of any size that PyTorch treats as general.
            sources = self._environment.var_to_sources.get(symbol, ())
            is_number = symbol in self._first and self._first[symbol].dim is None
            is_meant = limits.lower != 2 or is_number or any(s.name in named for s in sources)
            if limits.lower.is_Integer and is_meant:
                self._conditions.append(sympy.Ge(symbol, limits.lower, evaluate=False))
            if limits.upper.is_Integer:
                self._conditions.append(sympy.Le(symbol, limits.upper))

    def add(self, guards: Iterable[Any]) -> None:
        """They are relations in SymPy, or Python source from a file."""
        values = {name: value_of(node) for name, node in self._inputs.items()}
        for guard in guards if self._places else ():
            relation = _guard_code.read(guard, values) if isinstance(guard, str) else guard
            self._conditions.append(relation)

    def bind_shape(self, function: Function, node: Node) -> None:
        """Says which dynamic sizes of an argument are the same."""
        sizes: list[int | Symbol] = []
        for dim, size in enumerate(value_of(node).shape):
            if isinstance(size, int):
                sizes.append(size)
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
