"""Finds the inputs whose order in memory decides what a model computes.

After ``y = x.contiguous(); y += 1``, `x` has changed only if it was contiguous. A trace has one of
the two outcomes, so its module must take `x` in the example's order alone.
"""

from collections.abc import Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode

from lazuli._folders import FRAMEWORK, MODE_FRAMES, calling_file

_VIEWS_OR_COPIES = "contiguous", "reshape", "reshape_as", "flatten", "ravel"
_READ_STRIDES = "is_contiguous", "stride", "dim_order", "as_strided", "as_strided_copy"


class LayoutWatch(TorchFunctionMode):
    """`sensitive` has the inputs' positions in what `begin` was given."""

    def __init__(self) -> None:
        super().__init__()
        self.sensitive: set[int] = set()
        self._positions: dict[torch.UntypedStorage, int] = {}
        self._versions: list[tuple[int, Tensor, int]] = []

    def begin(self, inputs: Sequence[Any]) -> None:
        self._positions = {x.untyped_storage(): i for i, x in enumerate(inputs) if _is_dense(x)}
        self._versions = []

    def end(self) -> None:
        self.sensitive.update(i for i, x, version in self._versions if x._version != version)
        self.begin([])

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = getattr(func, "__name__", ""), kwargs or {}
        may_copy = name in _VIEWS_OR_COPIES or (name == "to" and "memory_format" in kwargs)
        is_watched = (may_copy or name in _READ_STRIDES) and args and _is_dense(args[0])
        position = self._positions.get(_storage_of(args[0])) if is_watched else None
        if position is None or calling_file([__file__], MODE_FRAMES).startswith(FRAMEWORK):
            return func(*args, **kwargs)
        if not may_copy:
            self.sensitive.add(position)
            return func(*args, **kwargs)
        with counting_writes():
            result = func(*args, **kwargs)
        self._positions[_storage_of(result)] = position
        self._versions += [(position, x, x._version) for x in (args[0], result)]
        return result


def counting_writes() -> AbstractContextManager[Any]:
    """A tensor that is made in inference mode would have no version."""
    return torch.inference_mode(False) if torch.is_inference_mode_enabled() else nullcontext()


def _storage_of(tensor: Tensor) -> torch.UntypedStorage:
    """Inside `vmap`, a tensor has none of its own."""
    return torch.func.debug_unwrap(tensor).untyped_storage()


def _is_dense(value: Any) -> bool:
    return isinstance(value, Tensor) and value.layout == torch.strided


def dim_order(example: Tensor, name: str) -> list[int]:
    order = list(example.dim_order())
    if not example.permute(order).is_contiguous():
        raise NotImplementedError(
            f"the model depends on how {name} lies in memory, so its example must have no gaps; "
            f"pass {name}.contiguous()"
        )
    return order
