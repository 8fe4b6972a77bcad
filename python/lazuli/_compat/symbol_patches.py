"""Shows an export what the model's own code asks of dynamic sizes.

PyTorch answers as if no dynamic size could be 0 or 1, and keeps no record of such a question.
"""

import contextlib
import functools
from collections.abc import Callable, Collection, Iterator
from pathlib import Path
from typing import Any, Protocol

import sympy
from torch import SymBool, SymFloat, SymInt
from torch.fx.experimental.sym_node import SymNode

from lazuli._compat import patching
from lazuli._folders import FRAMEWORK, calling_file

_Original = Callable[..., Any]

_COMPARISONS = "eq", "ne", "lt", "le", "gt", "ge"
_PLAIN_TYPES: dict[type, type] = {SymInt: int, SymFloat: float, SymBool: bool}
_KNOW_SYMBOLS = (*FRAMEWORK, str(Path(sympy.__file__).parent))


class Listener(Protocol):
    """Each method stands in for the one of PyTorch's that it gets."""

    def on_check(self, original: _Original, node: SymNode, *args: Any, **kwargs: Any) -> Any: ...
    def on_truth(self, original: _Original, value: Any) -> bool: ...
    def on_comparison(self, original: _Original, left: SymInt, right: Any, name: str) -> Any: ...
    def on_extremum(self, original: _Original, left: SymInt, right: Any) -> Any: ...
    def on_text(self, original: _Original, size: SymInt) -> str: ...


def asking_file(listening_file: str, skipped: Collection[str] = ()) -> str:
    """Of the code whose question a listener in `listening_file` is answering."""
    return calling_file([listening_file, __file__, patching.__file__], skipped)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    handlers: list[tuple[type, str, _Original]] = [
        (SymNode, "expect_true", listener.on_check),
        (SymInt, "__bool__", listener.on_truth),
        (SymBool, "__bool__", listener.on_truth),
        (SymInt, "__sym_max__", listener.on_extremum),
        (SymInt, "__sym_min__", listener.on_extremum),
        (SymInt, "__repr__", listener.on_text),
    ]
    handlers += [
        (SymInt, f"__{name}__", functools.partial(listener.on_comparison, name=name))
        for name in _COMPARISONS
    ]
    with contextlib.ExitStack() as stack:
        for handler in handlers:
            stack.enter_context(patching.intercepted(*handler))
        yield


def _attribute(original: _Original, value: Any, name: str) -> Any:
    if name == "__class__" and not asking_file(__file__, ["__instancecheck__"]).startswith(
        _KNOW_SYMBOLS
    ):
        return _PLAIN_TYPES.get(type(value), type(value))
    return original(value, name)


@contextlib.contextmanager
def posing_as_numbers() -> Iterator[None]:
    """``isinstance(size, int)`` must tell the model what it does in eager."""
    with contextlib.ExitStack() as stack:
        for kind in _PLAIN_TYPES:
            stack.enter_context(patching.intercepted(kind, "__getattribute__", _attribute))
        yield
