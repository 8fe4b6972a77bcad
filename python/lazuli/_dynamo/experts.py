"""Replaces the grouped matmul of transformers, whose gradient reads the routing on the host."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

torch.library.define("lazuli::grouped_mm", "(Tensor a, Tensor b, Tensor offsets) -> Tensor")


def _fake(a: Tensor, b: Tensor, offsets: Tensor) -> Tensor:
    groups = offsets.shape if b.dim() == 2 else ()
    return a.new_empty(*groups, a.shape[0], b.shape[-1])


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    rows, weights, offsets = ctx.saved_tensors
    product = torch.ops.lazuli.grouped_mm
    return product(grad, weights.mT, offsets), product(rows.mT, grad, offsets), None


torch.library.register_fake("lazuli::grouped_mm", _fake)
torch.library.register_autograd("lazuli::grouped_mm", _backward, setup_context=_save)


def _grouped_mm(input: Tensor, weight: Tensor, offs: Tensor) -> Any:
    return torch.ops.lazuli.grouped_mm(input, weight, offs)


def substitutes() -> dict[Any, Callable[..., Any]]:
    """Only for tracing, since PyTorch cannot run the op."""
    theirs = getattr(torch.ops.transformers, "grouped_mm_fallback", None)
    return dict.fromkeys((theirs, theirs.default), _grouped_mm) if theirs else {}
