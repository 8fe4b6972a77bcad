"""Ends the lazy step after an optimizer's, and undoes the optimizer's part if that step fails."""

import sys
from collections.abc import Iterator
from typing import Any

import torch
import torch._lazy
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)

from lazuli import _interrupts


def _lazy_parameters(optimizer: Optimizer) -> Iterator[Tensor]:
    everything = (parameter for group in optimizer.param_groups for parameter in group["params"])
    return (parameter for parameter in everything if parameter.device.type == "lazy")


def _is_lost(value: object) -> bool:
    is_lazy = isinstance(value, Tensor) and value.device.type == "lazy"
    return is_lazy and bool(torch.ops.lazuli._is_lost(value))


def _forget_failed_step(optimizer: Optimizer) -> None:
    """The device has restored what it could. This mends the state that it could not."""
    for parameter in _lazy_parameters(optimizer):
        state = optimizer.state.get(parameter, {})
        if any(map(_is_lost, state.values())):
            state.clear()
        if not _is_lost(parameter.grad):
            continue
        parameter.grad = None
        if isinstance(count := state.get("step"), Tensor) and count.is_cpu:
            count -= 1


def _unfuse(optimizer: Optimizer) -> None:
    """PyTorch refuses ``fused=True`` on this device, where the foreach form is fused anyway."""
    for group in optimizer.param_groups:
        if not group.get("fused") or not any(p.device.type == "lazy" for p in group["params"]):
            continue
        group.update(fused=False, foreach=True)
        for parameter in group["params"]:
            if "step" in (state := optimizer.state.get(parameter, {})):
                state["step"] = state["step"].cpu()


def _begin_step(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
    if next(_lazy_parameters(optimizer), None) is not None:
        _unfuse(optimizer)
        _interrupts.hold(sys._getframe(1).f_code)


def _end_step(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
    if next(_lazy_parameters(optimizer), None) is None:
        return
    try:
        torch._lazy.mark_step()
    except Exception:
        _forget_failed_step(optimizer)
        raise
    finally:
        _interrupts.release()


def install() -> None:
    register_optimizer_step_pre_hook(_begin_step)
    register_optimizer_step_post_hook(_end_step)
