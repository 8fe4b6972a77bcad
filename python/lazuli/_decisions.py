"""What a model's own code decides by comparing dynamic sizes.

PyTorch traces as if no dynamic size could be 0 or 1, so ``if len(batch) == 1`` leaves it no guard.
A module does take those sizes, so it needs one.
"""

import contextlib
import operator
import sys
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

import sympy
import torch
from torch import SymBool, SymInt
from torch.export import ExportedProgram

from lazuli._folders import FRAMEWORK

_LAYERS = str(Path(torch.nn.__file__).parent)
_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_MOST_RETRACED = 3


def _is_from_model() -> bool:
    """For the caller of the caller."""
    file = sys._getframe(2).f_code.co_filename
    return file.startswith(_LAYERS) or not file.startswith(FRAMEWORK)


def _plain(value: Any) -> Any:
    """With symbols that SymPy does not take to be positive."""
    size = value.node.expr if isinstance(value, SymInt | SymBool) else sympy.Integer(value)
    return size.xreplace({s: sympy.Symbol(s.name, integer=True) for s in size.free_symbols})


class _Recorder:
    """`ones` names the sizes that it takes to be 1 in its answers."""

    def __init__(self, ones: Collection[str] = ()) -> None:
        self.guards: list[Any] = []
        self.environment: Any = None
        self._ones = ones

    def holds(self, guard: Any, values: dict[str, int]) -> bool:
        hints = {str(s): hint for s, hint in self.environment.backed_var_to_val.items()} | values
        return bool(guard.xreplace({s: sympy.Integer(hints[s.name]) for s in guard.free_symbols}))

    def _decide(self, size: Any, relation: Any, ask: Callable[[], bool]) -> bool:
        self.environment = size.node.shape_env
        if not {s.name for s in relation.free_symbols} <= set(
            map(str, self.environment.backed_var_to_val)
        ):
            return ask()
        answer = self.holds(relation, dict.fromkeys(self._ones, 1))
        self.guards.append(relation if answer else sympy.Not(relation))
        return ask() if answer == self.holds(relation, {}) else answer

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        def truth_of(original: Callable[[Any], bool]) -> Callable[[Any], bool]:
            def truth(value: Any) -> bool:
                if not _is_from_model() or not hasattr(value.node, "shape_env"):
                    return original(value)
                relation = (
                    _plain(value) if isinstance(value, SymBool) else sympy.Ne(_plain(value), 0)
                )
                return self._decide(value, relation, lambda: original(value))

            return truth

        def comparison(name: str, original: Callable[..., Any]) -> Callable[..., Any]:
            def compare(left: SymInt, right: Any) -> Any:
                result = original(left, right)
                # SymPy has answered at once, as it does for `size > 0`.
                is_settled = isinstance(result, bool) or (
                    isinstance(result, SymBool) and not result.node.expr.args
                )
                if is_settled and isinstance(right, int | SymInt) and _is_from_model():
                    relation = {"eq": sympy.Eq, "ne": sympy.Ne}.get(name) or getattr(operator, name)
                    return self._decide(
                        left, relation(_plain(left), _plain(right)), lambda: bool(result)
                    )
                return result

            return compare

        with contextlib.ExitStack() as stack:
            for kind in SymInt, SymBool:
                stack.enter_context(mock.patch.object(kind, "__bool__", truth_of(kind.__bool__)))
            for name in _COMPARISONS:
                wrapper = comparison(name, getattr(SymInt, f"__{name}__"))
                stack.enter_context(mock.patch.object(SymInt, f"__{name}__", wrapper))
            yield

    def sizes_that_may_not_be_one(self) -> dict[str, list[str]]:
        """Each with the names of the symbols that have turned out to equal it."""
        groups: dict[str, list[str]] = {}
        for symbol in self.environment.backed_var_to_val if self.environment else ():
            if (size := self.environment.replace(symbol)).is_Symbol:
                groups.setdefault(size.name, []).append(symbol.name)

        def all_hold(names: list[str], value: int) -> bool:
            try:
                return all(self.holds(guard, dict.fromkeys(names, value)) for guard in self.guards)
            except ZeroDivisionError:
                return False

        return {
            size: names
            for size, names in groups.items()
            if all_hold(names, 2) and not all_hold(names, 1)
        }


def _are_alike(first: ExportedProgram, second: ExportedProgram) -> bool:
    codes = [[getattr(m, "code", "") for m in p.graph_module.modules()] for p in (first, second)]
    return codes[0] == codes[1] and all(
        torch.equal(constant, second.constants[name])  # type: ignore[arg-type]
        for name, constant in first.constants.items()
        if isinstance(constant, torch.Tensor)
    )


def trace(export: Callable[[], ExportedProgram]) -> tuple[ExportedProgram, list[Any]]:
    """The program, and a guard for each decision.

    Often the other answer leads to the same graph, as for attention's ``length > 1 and mask is
    None``. So a size that a guard keeps from being 1 is tried again with the answers for 1.
    """
    recorder = _Recorder()
    with recorder.listening():
        program = export()
    guards, cases = list(recorder.guards), []
    for size, names in list(recorder.sizes_that_may_not_be_one().items())[:_MOST_RETRACED]:
        other = _Recorder(ones=names)
        try:
            with other.listening():
                if not _are_alike(program, export()):
                    continue
        except Exception:  # the model fails for that size, so the guard stays
            continue
        is_one = sympy.Eq(sympy.Symbol(size, integer=True), 1)
        guards = [guard | is_one for guard in guards]
        cases += [guard | ~is_one for guard in other.guards]
    return program, guards + cases
