"""Several modules as one, which share their weights and their state."""

import copy
from collections.abc import Iterator, Mapping

import torch
from torch import Tensor

from lazuli._modules.module import Module


def _are_equal(a: Tensor, b: Tensor) -> bool:
    """Bit for bit, so that NaN equals itself."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return torch.equal(a.reshape(-1).view(torch.uint8), b.reshape(-1).view(torch.uint8))


def _differ_by_a_prefix(a: str, b: str) -> bool:
    return a.endswith(f".{b}") or b.endswith(f".{a}")


def _updated_weights(module: Module) -> list[str]:
    signature = module._caller.signature
    ports = (signature.arguments[port.updates] for port in signature.results if port.updates >= 0)
    return [port.name for port in ports if port.is_weight]


def _refuse_stale_copies(
    function: str, module: Module, state: Mapping[str, Tensor], updaters: Mapping[str, str]
) -> None:
    """A function that holds a piece of state as a constant would never see it change."""
    for name, value in state.items():
        subject = f"the weight {name}, which {updaters[name]} updates"
        if name in module.weights:
            if not _are_equal(module.weights[name], value):
                raise ValueError(
                    f"{function} starts from another value of {subject}; export both from the "
                    "model in the same state, or rename one"
                )
            continue
        if any(_are_equal(constant, value) for constant in module._caller.constants):
            raise ValueError(
                f"{function} may have embedded {subject}; export it with weights='arguments'"
            )
        for other, weight in module.weights.items():
            if (
                other not in state
                and _differ_by_a_prefix(name, other)
                and _are_equal(weight, value)
            ):
                raise ValueError(
                    f"{function}'s {other} looks like {subject}, but state is shared by name; "
                    "hold the model in the same attribute in both"
                )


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
        updaters = {
            weight: name for name, module in modules.items() for weight in _updated_weights(module)
        }
        self._state = {
            weight: modules[name].weights[weight].clone() for weight, name in updaters.items()
        }
        self._modules, shared = {}, dict(self._state)
        for name, module in modules.items():
            _refuse_stale_copies(name, module, self._state, updaters)
            twin = self._modules[name] = copy.copy(module)
            twin._weights = {
                key: shared[key] if _are_equal(shared.setdefault(key, x), x) else x
                for key, x in module.weights.items()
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

    A weight that one of them updates is state. All that have its name share a copy of it.
    """
    return Bundle(modules)
