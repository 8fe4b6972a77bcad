"""Inputs that an object holds, such as a key-value cache. A trace takes just its tensors."""

from typing import Any

from torch import Tensor
from torch.utils._pytree import tree_flatten, tree_unflatten

from lazuli import _holders
from lazuli._fx.nodes import storage_of


def _count_storages(tensors: dict[str, Tensor]) -> int:
    return len(set(map(storage_of, tensors.values())))


class HeldInputs:
    def __init__(self, call: Any) -> None:
        self._leaves, self._structure = tree_flatten(call)
        self._given: list[tuple[Any, Any, dict[str, Tensor]]] = []

    def close(self, opened: Any) -> Any:
        """The arguments as the model takes them."""
        if not any(map(_holders.is_holder, self._leaves)):
            return opened
        leaves, self._given = self._structure.flatten_up_to(opened), []
        for number, example in enumerate(self._leaves):
            if _holders.is_holder(example):
                tensors = leaves[number]
                leaves[number] = _holders.holding(example, tensors)
                self._given.append((example, leaves[number], tensors))
        return tree_unflatten(leaves, self._structure)

    def __contains__(self, value: object) -> bool:
        return any(value is holder for _, holder, _ in self._given)

    def replacements(self) -> list[tuple[Tensor, Tensor]]:
        """Each tensor for which the call has left another in its place, and that one."""
        pairs = []
        for example, holder, tensors in self._given:
            now = _holders.tensors_of(holder)
            before, after = map(_holders.settings_of, (example, holder))
            changed = _holders.first_difference(before, after)
            if changed := changed or min(now.keys() ^ tensors.keys(), default=None):
                raise NotImplementedError(
                    f"Lazuli cannot export a call that changes {changed} of a "
                    f"{type(holder).__name__}. It may change only the tensors that an argument "
                    "already holds, so fill a cache first."
                )
            if _count_storages(now) < _count_storages(tensors):
                raise NotImplementedError(
                    "Lazuli cannot export a call that leaves one tensor in two places of a "
                    f"{type(holder).__name__}. Clone it for one of them."
                )
            pairs += [(old, now[name]) for name, old in tensors.items() if now[name] is not old]
        return pairs
