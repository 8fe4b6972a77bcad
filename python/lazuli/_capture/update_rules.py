"""The updates of PyTorch's SGD and Adam, with all their numbers in a tensor.

PyTorch's own code works those numbers out in Python, where a replay would not see them change.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, optim

Entries = dict[str, Any]


@dataclass(frozen=True)
class Rule:
    #: All about a group of parameters that decides which ops there are.
    options: Callable[[Entries], tuple[bool, ...]]
    #: The entries of a parameter's state, which the optimizer's first step makes.
    state: Callable[[Entries], list[str]]
    #: For a group and a parameter's state, before the step is counted.
    numbers: Callable[[Entries, Entries], list[float]]
    #: Takes a parameter, its gradient, its state, the numbers and the options.
    update: Callable[..., None]


def _sgd_options(group: Entries) -> tuple[bool, ...]:
    return tuple(bool(group[name]) for name in ("weight_decay", "momentum", "nesterov"))


def _sgd_numbers(group: Entries, _state: Entries) -> list[float]:
    return [-group["lr"], group["weight_decay"], group["momentum"], 1 - group["dampening"]]


def _sgd_update(
    parameter: Tensor, grad: Tensor, state: Entries, numbers: Tensor, options: tuple[bool, ...]
) -> None:
    decays, has_momentum, is_nesterov = options
    rate, decay, momentum, gain = numbers.unbind()
    if decays:
        grad = grad.addcmul(parameter, decay)
    if has_momentum:
        velocity = state["momentum_buffer"].mul_(momentum).addcmul_(grad, gain)
        grad = grad.addcmul(velocity, momentum) if is_nesterov else velocity
    parameter.addcmul_(grad, rate)


def _adam_options(group: Entries) -> tuple[bool, ...]:
    return tuple(
        bool(group[name]) for name in ("weight_decay", "decoupled_weight_decay", "amsgrad")
    )


def _adam_numbers(group: Entries, state: Entries) -> list[float]:
    rate, decay, step = float(group["lr"]), group["weight_decay"], state["step"].item() + 1
    first, second = map(float, group["betas"])
    return [
        1 - rate * decay if group["decoupled_weight_decay"] else decay,
        1 - first,
        second,
        1 - second,
        math.sqrt(1 - second**step),
        group["eps"],
        -rate / (1 - first**step),
    ]


def _adam_update(
    parameter: Tensor, grad: Tensor, state: Entries, numbers: Tensor, options: tuple[bool, ...]
) -> None:
    decays, is_decoupled, is_amsgrad = options
    decay, first_gain, second, second_gain, correction, eps, rate = numbers.unbind()
    # Half precision is rounded only where PyTorch's own ops round it.
    wide = torch.promote_types(parameter.dtype, torch.float32)
    if decays and is_decoupled:
        parameter.mul_(decay)
    elif decays:
        grad = grad.addcmul(parameter, decay)
    mean = state["exp_avg"].addcmul_(grad.to(wide) - state["exp_avg"], first_gain)
    square = state["exp_avg_sq"].mul_(second).addcmul_(grad.to(wide) * second_gain, grad)
    if is_amsgrad:
        square = state["max_exp_avg_sq"].copy_(state["max_exp_avg_sq"].maximum(square))
    parameter.addcdiv_(mean.to(wide) * rate, square.sqrt() / correction + eps)


_ADAM = Rule(
    _adam_options,
    lambda group: ["step", "exp_avg", "exp_avg_sq"] + ["max_exp_avg_sq"] * group["amsgrad"],
    _adam_numbers,
    _adam_update,
)
_SGD = Rule(
    _sgd_options,
    lambda group: ["momentum_buffer"] if group["momentum"] else [],
    _sgd_numbers,
    _sgd_update,
)
RULES: dict[type, Rule] = {optim.SGD: _SGD, optim.Adam: _ADAM, optim.AdamW: _ADAM}
