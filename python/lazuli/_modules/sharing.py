"""Finds the weights of several modules that are one piece of state."""

from collections.abc import Mapping
from dataclasses import dataclass

import torch
from torch import Tensor

from lazuli._modules.module import Module
from lazuli._modules.origins import Origin


def are_equal(a: Tensor, b: Tensor) -> bool:
    """Bit for bit, so that NaN equals itself."""
    if (a.dtype, a.shape) != (b.dtype, b.shape):
        return False
    return torch.equal(a.reshape(-1).view(torch.uint8), b.reshape(-1).view(torch.uint8))


def updated_weights(module: Module) -> list[str]:
    signature = module._caller.signature
    ports = (signature.arguments[port.updates] for port in signature.results if port.updates >= 0)
    return [port.name for port in ports if port.is_weight]


@dataclass
class _State:
    weight: str
    updater: str
    value: Tensor
    origin: Origin | None

    def is_meant_by(self, weight: str, origin: Origin | None) -> bool:
        if not (origin and self.origin):
            return weight == self.weight
        is_named = not (origin.is_anonymous or self.origin.is_anonymous)
        return origin.identity == self.origin.identity or (is_named and weight == self.weight)

    def __str__(self) -> str:
        return f"the weight {self.weight}, which {self.updater} updates"


def _refuse_stale_copy(
    function: str, module: Module, state: _State, shared: Mapping[str, str]
) -> None:
    """Of a function that does not take the state, and so would never see it change."""
    advice = "export it with weights='arguments'"
    if module._origins is not None and state.origin:
        if any(state.is_meant_by(*each) for each in module._origins.items()):
            raise ValueError(f"{function} has embedded {state}; {advice}")
        return
    # A module from a file does not know which tensors it was made from.
    if any(are_equal(constant, state.value) for constant in module._caller.constants):
        raise ValueError(f"{function} may have embedded {state}; {advice}")
    for name, weight in module.weights.items():
        is_related = name.endswith(f".{state.weight}") or state.weight.endswith(f".{name}")
        is_telling = is_related or not are_equal(weight.flatten()[1:], weight.flatten()[:-1])
        if name not in shared and are_equal(weight, state.value) and is_telling:
            raise ValueError(
                f"{function}'s {name} looks like {state}, but loaded modules share state by name; "
                "hold the model in the same attribute in both"
            )


def find_state(modules: Mapping[str, Module]) -> dict[str, dict[str, str]]:
    """For each function, its weights that are state, with the name of that state."""
    states: dict[str, _State] = {}

    def name_for(module: Module, weight: str) -> str | None:
        origin = (module._origins or {}).get(weight)
        return next(
            (name for name, each in states.items() if each.is_meant_by(weight, origin)), None
        )

    for function, module in modules.items():
        for weight in updated_weights(module):
            if name_for(module, weight) is None:
                name = weight
                while name in states:
                    name = f"{function}.{name}"
                origin = (module._origins or {}).get(weight)
                states[name] = _State(weight, function, module.weights[weight], origin)

    found = {}
    for function, module in modules.items():
        shared = found[function] = {
            weight: known for weight in module.weights if (known := name_for(module, weight))
        }
        for weight, name in shared.items():
            if not are_equal(module.weights[weight], states[name].value):
                raise ValueError(
                    f"{function} starts from another value of {states[name]}; export both from the "
                    "model in the same state and before you call either, or else rename one"
                )
        if len(taken := set(shared.values())) < len(shared):
            raise ValueError(f"two weights of {function} stand for one piece of state; rename one")
        for name, state in states.items():
            if name not in taken:
                _refuse_stale_copy(function, module, state, shared)
    return found
