"""Reads the guards that a ``.pt2`` file keeps as Python source, without running that."""

import ast
import functools
import math
import operator
from collections.abc import Callable, Mapping
from typing import Any

import sympy
import torch
from torch import Tensor

_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.Not: torch.sym_not,
    ast.And: operator.and_,
    ast.Or: operator.or_,
    ast.Eq: operator.eq,
    ast.NotEq: operator.ne,
    ast.Lt: operator.lt,
    ast.LtE: operator.le,
    ast.Gt: operator.gt,
    ast.GtE: operator.ge,
}
_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "max": lambda *numbers: functools.reduce(torch.sym_max, numbers),
    "min": lambda *numbers: functools.reduce(torch.sym_min, numbers),
    "abs": abs,
    "round": round,
    "float": torch.sym_float,
    "torch.sym_float": torch.sym_float,
    "torch._sym_sqrt": torch.sym_sqrt,
    "math.floor": math.floor,
    "math.ceil": math.ceil,
    "math.trunc": math.trunc,
}


class _Reader:
    def __init__(self, inputs: Mapping[str, Any]) -> None:
        self._inputs = inputs

    def read(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(int() | float() as number):
                return number
            case ast.BinOp(left, op, right) | ast.Compare(left, [op], [right]):
                return _OPERATORS[type(op)](self.read(left), self.read(right))
            case ast.UnaryOp(op, operand):
                return _OPERATORS[type(op)](self.read(operand))
            case ast.BoolOp(op, operands):
                return functools.reduce(_OPERATORS[type(op)], map(self.read, operands))
            case ast.Subscript(
                ast.Call(ast.Attribute(tensor, "size" | "stride" as what)), ast.Constant(int(dim))
            ):
                return getattr(Tensor, what)(self._input(tensor), dim)
            case ast.Call(ast.Attribute(tensor, "storage_offset")):
                return self._input(tensor).storage_offset()
            case ast.Call(function, operands):
                return _FUNCTIONS[ast.unparse(function)](*map(self.read, operands))
        return self._input(node)

    def _input(self, node: ast.expr) -> Any:
        """For a path such as ``L['batch']['mask']``."""
        parts: list[Any] = []
        while isinstance(node, ast.Subscript | ast.Attribute):
            parts.insert(
                0, ast.literal_eval(node.slice) if isinstance(node, ast.Subscript) else node.attr
            )
            node = node.value
        if parts[:1] == ["flat_args"]:
            return list(self._inputs.values())[parts[1]]
        whole, keyword = ("_".join(map(str, parts[skipped:])) for skipped in (0, 1))
        return self._inputs[whole if whole in self._inputs else keyword]


def read(code: str, inputs: Mapping[str, Any]) -> Any:
    """A relation in SymPy. `inputs` has the fake value of each leaf of the arguments, in order."""
    try:
        truth = _Reader(inputs).read(ast.parse(code, mode="eval").body)
    except (LookupError, SyntaxError, TypeError, ValueError):
        raise NotImplementedError(f"Lazuli cannot read the program's guard {code}") from None
    return (
        truth.node.expr
        if isinstance(truth, torch.SymBool)
        else sympy.true
        if truth
        else sympy.false
    )
