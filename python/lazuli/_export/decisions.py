"""What a model's own code decides by comparing dynamic sizes.

PyTorch traces as if no dynamic size could be 0 or 1, so ``if len(batch) == 1`` leaves it no guard.
A module does take those sizes, so it needs one.
"""

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any

import sympy
import torch
from torch import SymBool, SymInt
from torch.export import ExportedProgram
from torch.fx.experimental.sym_node import SymNode
from torch.fx.experimental.symbolic_shapes import statically_known_true

from lazuli._compat import symbol_patches
from lazuli._export.equivalence import are_alike
from lazuli._export.guards import environment_of
from lazuli._folders import FRAMEWORK, MODE_FRAMES

_LAYERS = str(Path(torch.nn.__file__).parent)
# The frames between a model's `max` or `min` and a size's.
_EXTREMUM_FRAMES = "sym_max", "sym_min", "_tensor_min_max", *MODE_FRAMES
_MOST_RETRACED = 3


def _is_from_model(skipped: Collection[str] = ()) -> bool:
    file = symbol_patches.asking_file(__file__, skipped)
    return file.startswith(_LAYERS) or not file.startswith(FRAMEWORK)


def _plain(value: Any) -> Any:
    """With symbols that SymPy does not take to be positive."""
    size = value.node.expr if isinstance(value, SymInt | SymBool) else sympy.Integer(value)
    return size.xreplace({s: sympy.Symbol(s.name, integer=True) for s in size.free_symbols})


class _Recorder:
    """`ones` names the sizes that it takes to be 1 in its answers.

    `spelled` fixes each size that the model turned into text: a symbol's name, or else digits.
    """

    def __init__(self, ones: Collection[str] = (), gives_digits: bool = False) -> None:
        self.spelled: list[Any] = []
        self.guards: list[Any] = []
        self.checks: list[Any] = []
        # With their environments, since PyTorch traces a branch or a loop in one of its own first.
        self.asserted: list[tuple[Any, Any]] = []
        self.environment: Any = None
        self._ones, self._gives_digits = ones, gives_digits

    def holds(self, guard: Any, values: dict[str, int]) -> bool:
        hints = {str(s): hint for s, hint in self.environment.backed_var_to_val.items()} | values
        return bool(guard.xreplace({s: sympy.Integer(hints[s.name]) for s in guard.free_symbols}))

    def _is_about_sizes(self, relation: Any) -> bool:
        """And not about data."""
        return set(map(str, relation.free_symbols)) <= set(
            map(str, self.environment.backed_var_to_val)
        )

    def _decide(self, size: Any, relation: Any, ask: Callable[[], bool]) -> bool:
        self.environment = size.node.shape_env
        if not self._is_about_sizes(relation):
            return ask()
        answer = self.holds(relation, dict.fromkeys(self._ones, 1))
        self.guards.append(relation if answer else sympy.Not(relation))
        return ask() if answer == self.holds(relation, {}) else answer

    def _pretended(self, truth: SymBool) -> SymBool | bool:
        self.environment, relation = truth.node.shape_env, _plain(truth)
        ones = dict.fromkeys(self._ones, 1)
        if not self._is_about_sizes(relation) or self.holds(relation, ones) == self.holds(
            relation, {}
        ):
            return truth
        return self._decide(truth, relation, truth.__bool__)

    def on_truth(self, original: Callable[[Any], bool], value: Any) -> bool:
        if not _is_from_model() or not hasattr(value.node, "shape_env"):
            return original(value)
        relation = _plain(value) if isinstance(value, SymBool) else sympy.Ne(_plain(value), 0)
        return self._decide(value, relation, lambda: original(value))

    def on_comparison(
        self, original: Callable[..., Any], left: SymInt, right: Any, name: str
    ) -> Any:
        result = original(left, right)
        # SymPy has answered at once, as it does for `size > 0`.
        is_settled = isinstance(result, bool) or (
            isinstance(result, SymBool) and not result.node.expr.args
        )
        if is_settled and isinstance(right, int | SymInt) and _is_from_model():
            relation = {"eq": sympy.Eq, "ne": sympy.Ne}.get(name) or getattr(operator, name)
            return self._decide(left, relation(_plain(left), _plain(right)), lambda: bool(result))
        # `a and b` would hand on the symbolic `a`, with its true answer.
        if self._ones and isinstance(result, SymBool) and _is_from_model():
            return self._pretended(result)
        return result

    def on_extremum(self, original: Callable[..., Any], left: SymInt, right: Any) -> Any:
        # PyTorch would make `size` of ``max(size, 1)``.
        if isinstance(right, int | SymInt) and _is_from_model(_EXTREMUM_FRAMES):
            pairs = (left, right), (right, left)
            settled = [(a, b) for a, b in pairs if statically_known_true(a >= b)]
            self.checks += [_plain(a) >= _plain(b) for a, b in settled]
        return original(left, right)

    def on_check(
        self, original: Callable[..., Any], node: SymNode, *args: Any, **kwargs: Any
    ) -> Any:
        self.asserted.append((node.shape_env, node.expr))
        return original(node, *args, **kwargs)

    def on_text(self, original: Callable[[Any], str], size: SymInt) -> str:
        if not _is_from_model() or not size.node.has_hint():
            return original(size)
        self.spelled.append(sympy.Eq(_plain(size), size.node.hint))
        return str(size.node.hint) if self._gives_digits else original(size)

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        with symbol_patches.listening(self), symbol_patches.posing_as_numbers():
            yield

    def with_one(self, name: str, size: Any) -> Any:
        """`size` is from any trace of the model, and becomes one of this trace."""
        own = {symbol.name: symbol for symbol in self.environment.backed_var_to_val}
        size = size.xreplace({s: own.get(s.name, s) for s in size.free_symbols})
        return self.environment.replace(size).xreplace({own[name]: sympy.Integer(1)})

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


class InDecompositions:
    """The decisions of the functions that take ops apart, after the model has been traced."""

    def __init__(self) -> None:
        self._recorder = _Recorder()

    def watched(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def call(*args: Any, **kwargs: Any) -> Any:
            with self._recorder.listening():
                return function(*args, **kwargs)

        return call

    def guards(self) -> list[Any]:
        return self._recorder.guards + self._recorder.checks


def _ignores_text(export: Callable[[], ExportedProgram], program: ExportedProgram) -> bool:
    """A size in a message stays open. One that picks a layer by name does not."""
    try:
        with _Recorder().listening():
            return are_alike(program, export(), str)
    except Exception:
        return False


def trace(export: Callable[[], ExportedProgram]) -> tuple[ExportedProgram, list[Any]]:
    """The program, and a guard for each decision and each `torch._check`.

    Often the other answer leads to the same graph, as for attention's ``length > 1 and mask is
    None``. So a size that a guard keeps from being 1 is tried again with the answers for 1.
    """
    recorder = _Recorder(gives_digits=True)
    with recorder.listening():
        program = export()
    own = environment_of(program)
    recorder.checks += [check for environment, check in recorder.asserted if environment is own]
    if recorder.spelled and not _ignores_text(export, program):
        recorder.checks += recorder.spelled
    guards, cases = list(recorder.guards), []
    for size, names in list(recorder.sizes_that_may_not_be_one().items())[:_MOST_RETRACED]:
        other = _Recorder(ones=names, gives_digits=True)
        try:
            with other.listening():
                twin = export()
        except Exception:  # the model fails for that size, so the guard stays
            continue
        if not are_alike(program, twin, functools.partial(recorder.with_one, size)):
            continue
        is_one = sympy.Eq(sympy.Symbol(size, integer=True), 1)
        guards = [guard | is_one for guard in guards]
        cases += [guard | ~is_one for guard in other.guards]
    return program, recorder.checks + guards + cases
