"""Exports a step that computes gradients, which ``torch.export`` cannot follow by itself.

The step is rehearsed, which makes the optimizer's state, and then runs once more to be recorded as
ATen ops. The record, with each tensor that it touches as a buffer, is then exported.
"""

import contextlib
import operator
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.fx import GraphModule, Interpreter
from torch.optim import Optimizer
from torch.optim.optimizer import (
    register_optimizer_step_post_hook,
    register_optimizer_step_pre_hook,
)
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from lazuli._compat.differences import as_if_compiling
from lazuli._export.rehearsal import Journal, copies, rehearse
from lazuli._modules.origins import Origin, of_part, of_tensor
from lazuli._python_state import Snapshot

_GRADIENTS = Tensor.backward, torch.autograd.backward, torch.autograd.grad


class TakesGradients(Exception):
    pass


class NoticeGradients(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _GRADIENTS:
            raise TakesGradients
        return func(*args, **(kwargs or {}))


@contextlib.contextmanager
def _optimizers_as_tensor_code() -> Iterator[dict[Optimizer, set[Tensor]]]:
    """Gives each optimizer that steps, with the tensors of state that it had before."""
    found: dict[Optimizer, set[Tensor]] = {}
    settings = {"capturable": True, "foreach": False, "fused": False}
    with contextlib.ExitStack() as stack, contextlib.ExitStack() as stepping:

        def adapt(optimizer: Optimizer, args: Any, kwargs: Any) -> None:
            # Only here, since `torch.cond` would take it for Dynamo's tracing.
            stepping.enter_context(as_if_compiling())
            if optimizer in found:
                return
            states = tree_leaves(list(optimizer.state.values()))
            found[optimizer] = set(filter(torch.is_tensor, states))
            for group in optimizer.param_groups:
                if group.get("dampening") and not optimizer.state:
                    raise NotImplementedError(
                        "SGD with dampening has a first step of its own; take it before exporting"
                    )
                changed = settings.keys() & group.keys()
                stack.callback(group.update, {name: group[name] for name in changed})
                group.update({name: settings[name] for name in changed})

        stack.enter_context(register_optimizer_step_pre_hook(adapt))
        stack.enter_context(register_optimizer_step_post_hook(lambda *_: stepping.close()))
        yield found


class _Replay(nn.Module):
    def __init__(
        self, record: GraphModule, names: dict[Tensor, str], parts: dict[Tensor, Origin]
    ) -> None:
        super().__init__()
        self._record = [record]  # in a list, so that its tensors are not ours as well
        self.names: dict[str, str] = {}
        self.origins: dict[str, Origin] = {}
        for node in record.graph.find_nodes(op="get_attr"):
            if isinstance(tensor := operator.attrgetter(node.target)(record), Tensor):
                self.register_buffer(node.target, tensor.detach())
                name = self.names[node.target] = names.get(tensor, node.target)
                self.origins[name] = parts.get(tensor) or of_tensor(tensor, tensor not in names)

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
    step: Callable[..., Any],
    inputs: Sequence[Tensor],
    names: dict[Tensor, str],
    look: Callable[[], Snapshot],
) -> _Replay:
    """A module with no autograd that does what `step` does. `names` has those of the weights.

    The tensors keep their values. The caller restores the Python state that `look` shows.
    """
    from torch.fx.experimental.proxy_tensor import make_fx

    journal = Journal()
    parts: dict[Tensor, Origin] = {}
    leaves = (x for x in look().values.values() if isinstance(x, Tensor) and x.is_leaf)
    old_grads = {weight: weight.grad for weight in leaves}

    def start_at_zero() -> list[Tensor]:
        """What a step makes starts as it was before its first update in place, or else at 0."""
        made = []
        for optimizer, old_state in optimizers.items():
            for weight, state in optimizer.state.items():
                for key, tensor in state.items():
                    if torch.is_tensor(tensor):
                        journal.remember(tensor, zeros=tensor not in old_state)
                        owner = names.get(weight, f"weight{len(names)}")
                        names.setdefault(tensor, f"{owner}.{key}")
                        parts[tensor] = of_part(optimizer, weight, key)
                        made.append(tensor)
        # A step that does not clear its gradients adds to them.
        for weight, before in old_grads.items():
            if weight.grad is not None:
                journal.remember(weight.grad, zeros=before is None)
                parts[weight.grad] = of_part(Tensor, weight, "grad")
                made.append(weight.grad)
        return made

    with torch.random.fork_rng(devices=[]), _optimizers_as_tensor_code() as optimizers:
        try:
            rehearse(step, inputs, look, journal, start_at_zero)
            # With real tensors, backward would take the example's counts for constants.
            record = make_fx(
                lambda *tensors: step(*tensors),
                tracing_mode="fake" if journal.has_read_data else "real",
                _allow_non_fake_inputs=True,
                record_stack_traces=True,
            )(*copies(inputs))
        finally:
            journal.undo()
    return _Replay(record, names, parts)
