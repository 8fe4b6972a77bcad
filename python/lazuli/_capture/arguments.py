"""Takes a call's arguments apart into tensors, which a replay is given, and all else."""

import enum
import operator
import types
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.utils._pytree import tree_leaves, tree_map

from lazuli._python_state import is_worth_entering

_MOST_VALUES = 20_000
_EXACT = frozenset({bool, int, str, bytes, type(None), torch.dtype, torch.device, torch.Size})
_BY_IDENTITY = (
    nn.Module,
    Optimizer,
    enum.Enum,
    type,
    types.FunctionType,
    types.BuiltinFunctionType,
    types.MethodType,
)


class UnsuitableError(Exception):
    """Says why a call cannot be replayed."""


def is_on_device(tensor: Tensor) -> bool:
    return (
        type(tensor) in (Tensor, nn.Parameter)
        and tensor.device.type == "lazy"
        and tensor.layout == torch.strided
    )


def _modes() -> Hashable:
    return (
        torch.is_grad_enabled(),
        torch.is_inference_mode_enabled(),
        torch.is_autocast_enabled("cpu") and torch.get_autocast_dtype("cpu"),
        torch.get_default_dtype(),
        torch.lazy.current_device(),  # type: ignore[attr-defined]
    )


class Arguments:
    """`kind` is equal for calls that differ only in their tensors' values.

    An object such as a key-value cache counts as a container of its attributes, so that a new one
    is no new kind. `objects` has the containers and what is compared by identity.
    """

    def __init__(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self.args, self.kwargs = args, kwargs
        self.tensors: list[Tensor] = []
        self.objects: list[Any] = []
        self.identities: list[Any] = []
        self._places: dict[int, int] = {}
        self._parts: list[Any] = [_modes(), *kwargs]
        self._add_all((*args, *kwargs.values()))
        self.kind = tuple(self._parts)

    def _add_all(self, values: Any) -> None:
        parts = self._parts
        if len(parts) + len(values) > _MOST_VALUES:
            raise UnsuitableError(f"its arguments hold more than {_MOST_VALUES} values")
        parts.append(len(values))
        for value in values:
            parts.append(kind := type(value))
            if kind in _EXACT:
                parts.append(value)
            elif isinstance(value, Tensor):
                if not is_on_device(value):
                    raise UnsuitableError("an argument is not a plain tensor on the lazy device")
                if value.requires_grad and torch.is_grad_enabled():
                    raise UnsuitableError("an argument requires a gradient")
                parts += value.dtype, value.shape
                self.tensors.append(value)
            elif isinstance(value, float | complex):
                parts.append(repr(value))
            else:
                self._add_object(value)

    def _add_object(self, value: Any) -> None:
        if id(value) in self._places and not isinstance(value, tuple):
            self._parts.append(("again", self._places[id(value)]))
            return
        self._places[id(value)] = len(self.objects)
        self.objects.append(value)
        if isinstance(value, _BY_IDENTITY):
            self._parts.append(value)
            self.identities.append(value)
        elif isinstance(value, list | tuple):
            self._add_all(value)
        elif isinstance(value, dict):
            self._add_all(value.keys())
            self._add_all(value.values())
        elif hasattr(value, "__dict__") and is_worth_entering(value):
            self._parts += vars(value)
            self._add_all(vars(value).values())
        else:
            raise UnsuitableError(f"an argument holds a {type(value).__name__}")

    def are_unchanged(self) -> bool:
        try:
            now = Arguments(self.args, self.kwargs)
        except UnsuitableError:
            return False
        return now.kind == self.kind and all(map(operator.is_, now.tensors, self.tensors))

    def parts_of_others(self) -> list[Tensor]:
        """Tensors that see part of a storage, as a batch does of a data set on the device."""
        return [x for x in tree_leaves((self.args, self.kwargs)) if _is_part(x)]

    def with_own_storages(self) -> "Arguments":
        """With copies of those, which lie the same way whichever part they are."""
        copied = tree_map(lambda x: x.clone() if _is_part(x) else x, (self.args, self.kwargs))
        return Arguments(*copied)


def _is_part(value: object) -> bool:
    return isinstance(value, Tensor) and value.nbytes != value.untyped_storage().nbytes()
