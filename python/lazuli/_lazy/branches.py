"""``torch.cond`` on the lazy device. It reads the condition, and traces the chosen branch."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.overrides import TorchFunctionMode, _get_current_function_mode_stack
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map_only, tree_unflatten


class _Rehearsal(TorchFunctionMode):
    """Runs ops on shapes alone, to find the tensors with gradients that a branch reads."""

    def __init__(self) -> None:
        super().__init__()
        self.reads: dict[int, Tensor] = {}

    def shape_of(self, x: Tensor) -> Tensor:
        if x.requires_grad:
            self.reads[id(x)] = x
        return x.detach().to("meta")

    def __torch_function__(self, func: Any, _types: Any, args: Any = (), kwargs: Any = None) -> Any:
        args, kwargs = tree_map_only(Tensor, self.shape_of, (args, kwargs or {}))
        return func(*args, **kwargs)


class _WithZeroGradients(torch.autograd.Function):
    """Passes on its first `count` tensors."""

    @staticmethod
    def forward(ctx: Any, count: int, *tensors: Tensor) -> tuple[Tensor, ...]:
        ctx.others = [(x.shape, x.dtype, x.device) for x in tensors[count:]]
        return tuple(x.clone() for x in tensors[:count])

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor | None, ...]:
        zeros = (
            torch.zeros(shape, dtype=dtype, device=place) for shape, dtype, place in ctx.others
        )
        return None, *grads, *zeros


def is_rehearsing() -> bool:
    return any(isinstance(mode, _Rehearsal) for mode in _get_current_function_mode_stack())


def cond(
    flag: Tensor, then: Callable[..., Any], otherwise: Callable[..., Any], operands: Sequence[Any]
) -> Any:
    if is_rehearsing():
        otherwise(*operands)
        return then(*operands)
    taken, other = (then, otherwise) if flag else (otherwise, then)
    results = taken(*operands)
    if not torch.is_grad_enabled():
        return results
    # As in eager, what only the other branch reads gets zeros, and so an optimizer's step.
    rehearsal = _Rehearsal()
    for x in tree_leaves(operands):
        rehearsal.shape_of(x)
    with rehearsal:
        other(*operands)
    leaves, structure = tree_flatten(results)
    places = [i for i, x in enumerate(leaves) if torch.is_tensor(x) and x.is_floating_point()]
    if places and rehearsal.reads:
        attach: Any = _WithZeroGradients.apply
        joined = attach(len(places), *(leaves[i] for i in places), *rehearsal.reads.values())
        for i, x in zip(places, joined, strict=True):
            leaves[i] = x
    return tree_unflatten(leaves, structure)
