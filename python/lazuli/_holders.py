"""Plain objects that hold tensors, as a key-value cache does. PyTorch's export takes none."""

import copy
from collections.abc import Callable, Mapping
from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_is_leaf, tree_map

from lazuli._python_state import PLAIN, is_worth_entering

# The module's attribute for the settings that its holders had, in JSON.
SETTINGS = "lazuli.held_settings"


def _has_attributes(value: object) -> bool:
    return hasattr(value, "__dict__") and not callable(value) and is_worth_entering(value)


def _mapped(value: Any, function: Callable[[str, Any], Any], path: tuple[Any, ...] = ()) -> Any:
    """A copy, with what `function` makes of the name and value of each tensor and setting."""
    if isinstance(value, (Tensor, *PLAIN)):
        return function("_".join(map(str, path)), value)
    if type(value) is dict:
        return {key: _mapped(part, function, (*path, key)) for key, part in value.items()}
    if type(value) in (list, tuple):
        return type(value)(_mapped(part, function, (*path, i)) for i, part in enumerate(value))
    if not _has_attributes(value):
        return value
    twin = copy.copy(value)
    vars(twin).update(_mapped(vars(value), function, path))
    return twin


def _values_of(holder: object) -> dict[str, Any]:
    values: dict[str, Any] = {}
    _mapped(holder, values.setdefault)
    return values


def tensors_of(holder: object) -> dict[str, Tensor]:
    """By their paths, such as ``layers_0_keys``."""
    return {name: x for name, x in _values_of(holder).items() if isinstance(x, Tensor)}


def settings_of(holder: object) -> dict[str, str]:
    """Its numbers, strings and the like, as text."""
    return {name: repr(x) for name, x in _values_of(holder).items() if isinstance(x, PLAIN)}


def first_difference(before: Mapping[str, str], after: Mapping[str, str]) -> str | None:
    return next((name for name in {**before, **after} if before.get(name) != after.get(name)), None)


def is_holder(value: object) -> bool:
    is_object = not isinstance(value, Tensor | Mapping) and _has_attributes(value)
    return is_object and tree_is_leaf(value) and bool(tensors_of(value))


def opened(tree: Any) -> Any:
    """With the dictionary of its tensors in place of each holder."""
    return tree_map(lambda x: tensors_of(x) if is_holder(x) else x, tree)


def holding(holder: Any, tensors: Mapping[str, Tensor]) -> Any:
    """A copy that has these in place of its own."""
    return _mapped(holder, tensors.get)


def replace_tensors(holder: Any, replacements: Mapping[int, Tensor]) -> None:
    """In the holder itself, by the ids of the old ones."""
    if any(id(x) in replacements for x in tensors_of(holder).values()):
        vars(holder).update(vars(_mapped(holder, lambda _, x: replacements.get(id(x), x))))
