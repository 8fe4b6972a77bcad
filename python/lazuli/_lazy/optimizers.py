"""Ends the lazy step after an optimizer's, and undoes the optimizer's part if that step fails.

The device takes back what was written to lazy tensors. What an optimizer keeps on the host is
restored here.
"""

import inspect
import sys
import threading
from collections.abc import Callable, Iterator
from typing import Any, Protocol
from weakref import WeakKeyDictionary

import torch
import torch._lazy
from torch import Tensor, optim
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from lazuli._lazy import interrupts

_Arguments = tuple[tuple[Any, ...], dict[str, Any]]

# These read no tensor's value, as long as their counts and settings are on the host.
_TRACED_WHOLE = (
    optim.Adadelta,
    optim.Adagrad,
    optim.Adam,
    optim.Adamax,
    optim.AdamW,
    optim.NAdam,
    optim.RAdam,
    optim.RMSprop,
    optim.SGD,
)


class Substitute(Protocol):
    """Makes an optimizer's updates in its place, while a captured function is recorded."""

    def begin_step(self, optimizer: Optimizer, has_closure: bool) -> None: ...
    def end_step(self) -> None: ...


class _ThreadState(threading.local):
    substitute: Substitute | None = None


this_thread = _ThreadState()


def is_lazy_tensor(value: object) -> bool:
    return isinstance(value, Tensor) and value.device.type == "lazy"


def _parameters(optimizer: Optimizer) -> Iterator[Tensor]:
    return (parameter for group in optimizer.param_groups for parameter in group["params"])


class _HostState:
    """An optimizer's dictionaries and the numbers in them, as they are before a step."""

    def __init__(self, optimizer: Optimizer) -> None:
        states = [state for state in optimizer.state.values() if isinstance(state, dict)]
        dictionaries: list[dict[Any, Any]] = [optimizer.state, *optimizer.param_groups, *states]
        self._dictionaries = [(each, dict(each)) for each in dictionaries]
        scalars = [
            value
            for _, entries in self._dictionaries
            for value in entries.values()
            if isinstance(value, Tensor) and value.dim() == 0
        ]
        self._numbers = [(scalar, scalar.item()) for scalar in scalars if scalar.is_cpu]
        self.has_scalars_on_device = len(self._numbers) < len(scalars)

    def restore(self) -> None:
        for dictionary, entries in self._dictionaries:
            dictionary.clear()
            dictionary.update(entries)
        for scalar, number in self._numbers:
            scalar.detach().fill_(number)


_before_step: WeakKeyDictionary[Optimizer, _HostState] = WeakKeyDictionary()


def _is_traced_whole(optimizer: Optimizer) -> bool:
    """Whether no failure can come to light in the middle of its step."""
    return (
        type(optimizer) in _TRACED_WHOLE
        and not _before_step[optimizer].has_scalars_on_device
        and not any(group.get("capturable") for group in optimizer.param_groups)
        and all(is_lazy_tensor(p) and not p.is_complex() for p in _parameters(optimizer))
    )


def _forget_failed_step(optimizer: Optimizer) -> None:
    if before := _before_step.pop(optimizer, None):
        before.restore()
    for parameter in _parameters(optimizer):
        values = filter(is_lazy_tensor, optimizer.state.get(parameter, {}).values())
        if any(map(torch.ops.lazuli._is_lost, values)):
            del optimizer.state[parameter]
        if is_lazy_tensor(parameter.grad) and torch.ops.lazuli._follows_failure(parameter.grad):
            parameter.grad = None


def unfuse(optimizer: Optimizer) -> None:
    """PyTorch refuses ``fused=True`` on this device, where the foreach form is fused anyway."""
    for group in optimizer.param_groups:
        if not group.get("fused") or not any(map(is_lazy_tensor, group["params"])):
            continue
        group.update(fused=False, foreach=True)
        vars(optimizer)["_step_supports_amp_scaling"] = False
        for parameter in group["params"]:
            if "step" in (state := optimizer.state.get(parameter, {})):
                state["step"] = state["step"].cpu()


def _begin_updates(optimizer: Optimizer) -> None:
    _before_step[optimizer] = _HostState(optimizer)
    count = sum(len(group["params"]) for group in optimizer.param_groups)
    try:
        torch.ops.lazuli._begin_step(count, runs_checks=not _is_traced_whole(optimizer))
    except Exception:
        _forget_failed_step(optimizer)
        raise


def _before_updates(optimizer: Optimizer, closure: Callable[..., Any]) -> Callable[..., Any]:
    """A closure runs inside the step, but is no part of the updates."""

    def evaluate(*args: Any, **kwargs: Any) -> Any:
        torch.ops.lazuli._leave_step()
        loss = closure(*args, **kwargs)
        _begin_updates(optimizer)
        return loss

    return evaluate


def _is_on_device(optimizer: Optimizer) -> bool:
    return not torch.compiler.is_dynamo_compiling() and any(
        map(is_lazy_tensor, _parameters(optimizer))
    )


def _begin_step(
    optimizer: Optimizer, args: tuple[Any, ...], kwargs: dict[str, Any]
) -> _Arguments | None:
    if not _is_on_device(optimizer):
        if not torch.compiler.is_dynamo_compiling() and this_thread.substitute:
            this_thread.substitute.begin_step(optimizer, has_closure=False)
        return None
    unfuse(optimizer)
    _begin_updates(optimizer)
    interrupts.hold(sys._getframe(1).f_code)
    if this_thread.substitute:
        has_closure = any(map(callable, (*args[1:], *kwargs.values())))
        this_thread.substitute.begin_step(optimizer, has_closure)
    if callable(kwargs.get("closure")):
        kwargs = {**kwargs, "closure": _before_updates(optimizer, kwargs["closure"])}
    elif len(args) == 2 and callable(args[1]) and _takes_closure(optimizer):
        args = args[0], _before_updates(optimizer, args[1])
    return args, kwargs


def _takes_closure(optimizer: Optimizer) -> bool:
    return list(inspect.signature(type(optimizer).step).parameters)[1:2] == ["closure"]


def _end_step(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
    if not _is_on_device(optimizer):
        return
    if this_thread.substitute:
        this_thread.substitute.end_step()
    try:
        torch._lazy.mark_step()
    except Exception:
        _forget_failed_step(optimizer)
        raise
    finally:
        _before_step.pop(optimizer, None)
        interrupts.release()


def install() -> None:
    register_optimizer_step_pre_hook(_begin_step)
    register_optimizer_step_post_hook(_end_step)
