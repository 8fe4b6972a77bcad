"""An optimizer's steps inside a captured function."""

import operator
from collections.abc import Hashable
from typing import Any

import torch
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from lazuli import _C
from lazuli._capture.arguments import is_on_device
from lazuli._capture.update_rules import RULES


def _parameters(optimizer: Optimizer) -> list[Tensor]:
    return [parameter for group in optimizer.param_groups for parameter in group["params"]]


def _has_hooks(optimizer: Optimizer) -> bool:
    # One of each kind is Lazuli's.
    shared = len(_global_optimizer_pre_hooks) + len(_global_optimizer_post_hooks)
    return shared > 2 or any(
        (optimizer._optimizer_step_pre_hooks, optimizer._optimizer_step_post_hooks)
    )


def _objection(optimizer: Optimizer, has_closure: bool) -> str:
    parameters = _parameters(optimizer)
    if type(optimizer) not in RULES:
        return f"it steps {type(optimizer).__name__}, and not SGD, Adam or AdamW"
    if has_closure or _has_hooks(optimizer):
        return "its optimizer has a closure or a hook"
    if any(group.get("capturable") or group["differentiable"] for group in optimizer.param_groups):
        return "its optimizer is capturable or differentiable"
    if len({p.device for p in parameters}) > 1 or not all(
        is_on_device(p) and p.is_floating_point() and (p.grad is None or is_on_device(p.grad))
        for p in parameters
    ):
        return "its optimizer's parameters are not all real, dense and on one lazy device"
    return ""


class Step:
    """One step of an optimizer, for the parameters that have a gradient now."""

    def __init__(self, optimizer: Optimizer, graph: int) -> None:
        self.graph = graph
        self._optimizer, self._rule = optimizer, RULES[type(optimizer)]
        self.members = [
            (p, group, optimizer.state.get(p, {}))
            for group in optimizer.param_groups
            for p in group["params"]
            if p.grad is not None
        ]
        self._options, self._objects = self._current_options(), self._current_objects()
        self._counts = [state["step"] for _, _, state in self.members if "step" in state]
        is_double = any(p.dtype == torch.float64 for p, _, _ in self.members)
        self._dtype = torch.float64 if is_double else torch.float32

    def has_state(self) -> bool:
        return all(
            isinstance(state.get(name), Tensor) and (name != "step" or state[name].is_cpu)
            for _, group, state in self.members
            for name in self._rule.state(group)
        )

    def is_current(self) -> bool:
        objects = self._current_objects()
        return (
            len(objects) == len(self._objects)
            and all(map(operator.is_, objects, self._objects))
            and self._current_options() == self._options
        )

    def numbers(self) -> Tensor:
        rows = [self._rule.numbers(group, state) for _, group, state in self.members]
        return torch.tensor(rows, dtype=self._dtype, device="cpu")

    @torch.no_grad()
    def trace(self, numbers: Tensor) -> None:
        for (parameter, group, state), row in zip(self.members, numbers, strict=True):
            grad = -parameter.grad if group["maximize"] else parameter.grad
            self._rule.update(parameter, grad, state, row, self._rule.options(group))

    def count(self) -> None:
        if self._counts:
            torch._foreach_add_(self._counts, 1)

    def _current_options(self) -> Hashable:
        groups = self._optimizer.param_groups
        options = ((*self._rule.options(group), group["maximize"]) for group in groups)
        return _has_hooks(self._optimizer), *options

    def _current_objects(self) -> list[Any]:
        optimizer = self._optimizer
        objects = [optimizer.state, *optimizer.param_groups, *_parameters(optimizer)]
        for state in optimizer.state.values():
            objects += state.values()
        return objects


class Steps:
    """Makes the updates itself, and hides the gradients so that the optimizer does nothing."""

    def __init__(self, recorder: _C.Recorder) -> None:
        self.taken: list[Step] = []
        self.objection = ""
        self._recorder = recorder
        self._hidden: list[tuple[Tensor, Tensor]] = []
        self._stepped: list[Optimizer] = []

    def begin_step(self, optimizer: Optimizer, has_closure: bool) -> None:
        if objection := _objection(optimizer, has_closure):
            self.objection = objection
            return
        step = Step(optimizer, self._recorder.graph_count())
        if optimizer in self._stepped:
            self.objection = "it steps one optimizer twice"
        elif not step.has_state():
            self.objection = "it makes its optimizer's state"
        elif step.members:
            numbers = step.numbers()
            self._recorder.let_next_upload_vary()
            step.trace(numbers.to(step.members[0][0].device))
            step.count()
            self.taken.append(step)
            self._hidden = [(parameter, parameter.grad) for parameter, _, _ in step.members]
            for parameter, _ in self._hidden:
                parameter.grad = None
        self._stepped.append(optimizer)

    def end_step(self) -> None:
        for parameter, grad in self._hidden:
            parameter.grad = grad
        self._hidden = []
