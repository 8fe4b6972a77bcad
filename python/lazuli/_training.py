"""Exports a step that computes gradients, which ``torch.export`` cannot follow by itself.

The step runs once, to make the optimizer's state, and once more to be recorded as ATen ops. Both
runs are undone. The record, with each tensor that it touches as a buffer, is then exported.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter
from torch.optim import Optimizer
from torch.optim.optimizer import register_optimizer_step_pre_hook
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

_GRADIENTS = Tensor.backward, torch.autograd.backward, torch.autograd.grad


class TakesGradients(Exception):
    pass


class NoticeGradients(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _GRADIENTS:
            raise TakesGradients
        return func(*args, **(kwargs or {}))


class _Undo(TorchDispatchMode):
    """Remembers what each storage held before it was first written."""

    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._before: dict[torch.UntypedStorage, Any] = {}

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        parameters = func._schema.arguments
        given = dict(zip((parameter.name for parameter in parameters), args, strict=False)) | (
            kwargs or {}
        )
        for parameter in parameters:
            # Batch norm's schemas do not say that they update its statistics.
            if parameter.is_write or parameter.name.startswith("running_"):
                for tensor in tree_leaves(given.get(parameter.name)):
                    if isinstance(tensor, Tensor):
                        self.remember(tensor)
        return func(*args, **(kwargs or {}))

    def remember(self, tensor: Tensor, zeros: bool = False) -> None:
        if (storage := tensor.untyped_storage()) not in self._before:
            self._before[storage] = storage.clone().fill_(0) if zeros else storage.clone()

    def undo(self) -> None:
        for storage, before in self._before.items():
            if storage.nbytes() == before.nbytes():
                storage.copy_(before)


@contextlib.contextmanager
def _optimizers_as_tensor_code() -> Iterator[dict[Optimizer, set[Tensor]]]:
    """Gives each optimizer that steps, with the tensors of state that it had before."""
    found: dict[Optimizer, set[Tensor]] = {}
    settings = {"capturable": True, "foreach": False, "fused": False}
    with contextlib.ExitStack() as stack:

        def adapt(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
            found.setdefault(
                optimizer,
                {x for x in tree_leaves(list(optimizer.state.values())) if torch.is_tensor(x)},
            )
            for group in optimizer.param_groups:
                if group.get("dampening") and not optimizer.state:
                    raise NotImplementedError(
                        "SGD with dampening has a first step of its own; take it before exporting"
                    )
                stack.enter_context(
                    mock.patch.dict(
                        group, {name: settings[name] for name in settings if name in group}
                    )
                )

        stack.enter_context(register_optimizer_step_pre_hook(adapt))
        stack.enter_context(mock.patch("torch.compiler._is_compiling_flag", True))
        yield found


class _Replay(nn.Module):
    def __init__(self, record: GraphModule, names: dict[Tensor, str]) -> None:
        super().__init__()
        self._record = [record]  # in a list, so that its tensors are not ours as well
        self.names: dict[str, str] = {}
        for node in record.graph.find_nodes(op="get_attr"):
            if isinstance(tensor := operator.attrgetter(node.target)(record), Tensor):
                self.register_buffer(node.target, tensor.detach())
                self.names[node.target] = names.get(tensor, node.target)

    def forward(self, *inputs: Tensor) -> Any:
        (record,) = self._record
        held = {
            node: self._buffers[node.target]
            for node in record.graph.find_nodes(op="get_attr")
            if node.target in self.names
        }
        with torch.fx.traceback.preserve_node_meta():
            return Interpreter(record).run(*inputs, initial_env=held)


def record_step(
    step: Callable[..., Any], inputs: Sequence[Tensor], names: dict[Tensor, str]
) -> _Replay:
    """A module with no autograd that does what `step` does. `names` has those of the weights."""
    from torch.fx.experimental.proxy_tensor import make_fx

    def copies() -> list[Tensor]:
        return [x.detach().clone().requires_grad_(x.requires_grad) for x in inputs]

    undo, grads = _Undo(), {weight: weight.grad for weight in names if weight.is_leaf}
    with torch.random.fork_rng(devices=[]), _optimizers_as_tensor_code() as optimizers:
        try:
            given = copies()
            with undo:
                step(*given)
            for optimizer, old_state in optimizers.items():
                for weight, state in optimizer.state.items():
                    for key, tensor in state.items():
                        if torch.is_tensor(tensor):
                            undo.remember(tensor, zeros=tensor not in old_state)
                            names[tensor] = f"{names.get(weight, f'weight{len(names)}')}.{key}"
                grads |= {
                    weight: grads.get(weight)
                    for group in optimizer.param_groups
                    for weight in group["params"]
                }
            # A step that does not clear its gradients adds to them.
            for weight, before in grads.items():
                if weight.grad is not None:
                    undo.remember(weight.grad, zeros=before is None)
            undo.undo()
            record = make_fx(lambda *tensors: step(*tensors), record_stack_traces=True)(*copies())
        finally:
            undo.undo()
            for weight, before in grads.items():
                weight.grad = before
    return _Replay(record, names)
