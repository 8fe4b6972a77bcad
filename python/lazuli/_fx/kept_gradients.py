"""Gives a gradient to an op that stays whole, though PyTorch has one only for its parts."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd import forward_ad
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_leaves, tree_unflatten

from lazuli import _C


class _NoticeDraws(TorchDispatchMode):
    has_drawn = False

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.nondeterministic_seeded in func.tags:
            given = dict(zip((each.name for each in func._schema.arguments), args, strict=False))
            self.has_drawn |= (given | kwargs).get("dropout_p", "attention" not in func.name()) != 0
        return func(*args, **kwargs)


class _InPlaceOf(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, whole: Callable[[], Any], *parts: Tensor) -> tuple[Tensor, ...]:
        results = tuple(tree_leaves(whole()))
        pairs = zip(results, parts, strict=True)
        ctx.mark_non_differentiable(*(result for result, part in pairs if not part.requires_grad))
        return results

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        pairs = zip(gradients, ctx.needs_input_grad[1:], strict=True)
        return None, *(gradient if is_needed else None for gradient, is_needed in pairs)


def call(whole: Callable[..., Any], apart: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
    """The values of `whole`, with the gradients of `apart`. A graph drops what those don't need."""
    if forward_ad._current_level >= 0:
        _C.count("KeptOpTakenApart")
        return apart(*args, **kwargs)
    tensors = filter(torch.is_tensor, tree_leaves((args, kwargs)))
    if not (torch.is_grad_enabled() and any(x.requires_grad for x in tensors)):
        return whole(*args, **kwargs)
    with _NoticeDraws() as watch:  # type: ignore[no-untyped-call]
        output = apart(*args, **kwargs)
    if watch.has_drawn:
        _C.count("KeptOpTakenApart")
        return output
    parts, structure = tree_flatten(output)
    results = _InPlaceOf.apply(lambda: whole(*args, **kwargs), *parts)  # type: ignore[no-untyped-call]
    return tree_unflatten(results, structure)
