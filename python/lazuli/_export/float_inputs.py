"""Python floats that stay inputs. ``torch.export`` would fix them, so it is given tensors."""

from typing import Any

import torch
from torch import nn
from torch.export import Dim
from torch.export.dynamic_shapes import _combine_args, _tree_map_with_path
from torch.utils._pytree import tree_flatten, tree_unflatten


class _Numbered(float):
    number: int


def find(model: nn.Module, call: Any, dynamic_shapes: Any) -> tuple[set[int], Any]:
    """Which leaves of the call are dynamic floats, and the shapes without them."""
    leaves, structure = tree_flatten(call)
    found: set[int] = set()
    if not isinstance(dynamic_shapes, tuple | list | dict) or float not in map(type, leaves):
        return found, dynamic_shapes
    for number, leaf in enumerate(leaves):
        if isinstance(leaf, float):
            leaves[number] = _Numbered(leaf)
            leaves[number].number = number

    def without(_: Any, leaf: Any, shape: Any) -> Any:
        if isinstance(leaf, _Numbered) and shape in (Dim.DYNAMIC, Dim.AUTO):
            found.add(leaf.number)
            return None
        return shape

    named = _combine_args(model, *tree_unflatten(leaves, structure))
    tree = named if isinstance(dynamic_shapes, dict) else type(dynamic_shapes)(named.values())
    return found, _tree_map_with_path(without, tree, dynamic_shapes, tree_name="inputs")


def as_tensors(call: Any, floats: set[int]) -> Any:
    return _mapped(call, floats, lambda x: torch.tensor(x, dtype=torch.float64))


def as_floats(call: Any, floats: set[int]) -> Any:
    return _mapped(call, floats, lambda x: x.item())


def _mapped(call: Any, floats: set[int], function: Any) -> Any:
    leaves, structure = tree_flatten(call)
    changed = [function(x) if number in floats else x for number, x in enumerate(leaves)]
    return tree_unflatten(changed, structure) if floats else call
