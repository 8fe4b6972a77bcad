"""Several modules as one, which share their weights and their state."""

import copy
from collections.abc import Iterator, Mapping

from torch import Tensor

from lazuli._modules import sharing
from lazuli._modules.module import Module


class Bundle(Mapping[str, Module]):
    """Modules by name. What one of them updates, the others see."""

    def __init__(self, modules: Mapping[str, Module]) -> None:
        if not isinstance(modules, Mapping):
            raise TypeError(f"expected modules by name, not a {type(modules).__name__}")
        if not modules:
            raise ValueError("a bundle needs a module")
        for name, module in modules.items():
            if not (isinstance(name, str) and name and name.isprintable()):
                raise ValueError(f"{name!r} cannot be a function's name")
            if not isinstance(module, Module):
                raise TypeError(
                    f"{name} should come from lazuli.export, and is a {type(module).__name__}"
                )
        self._state_names = sharing.find_state(modules)
        self._state: dict[str, Tensor] = {}
        self._modules: dict[str, Module] = {}
        constants: dict[str, Tensor] = {}

        def shared(weight: str, value: Tensor, state: str | None) -> Tensor:
            if state is None:
                known = constants.setdefault(weight, value)
                return known if sharing.are_equal(known, value) else value
            if state not in self._state:
                self._state[state] = value.clone()
            return self._state[state]

        for name, module in modules.items():
            twin = self._modules[name] = copy.copy(module)
            states = self._state_names[name]
            twin._weights = {
                key: shared(key, x, states.get(key)) for key, x in module.weights.items()
            }

    @property
    def state(self) -> Mapping[str, Tensor]:
        """The weights that its functions update, by name."""
        return self._state

    def __getitem__(self, name: str) -> Module:
        if name not in self._modules:
            raise KeyError(f"the bundle has no function {name}; it has {', '.join(self)}")
        return self._modules[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._modules)

    def __len__(self) -> int:
        return len(self._modules)


def bundle(modules: Mapping[str, Module]) -> Bundle:
    """Joins exports of one model, such as a prefill and a decoding step, as named functions.

    A weight that one of them updates is state. All that were exported from that tensor, or have
    its name, share a copy of it.
    """
    return Bundle(modules)
