"""Ops that are written in terms of others, in Python. All three front ends share them."""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._decomp import get_decompositions
from torch._ops import OpOverload, OpOverloadPacket
from torch.library import Library

from lazuli._fx.nodes import DEFINED

Table = dict[Any, Callable[..., Any]]

# From PyTorch's own table. The lazy device gets these from PyTorch's kernels for views.
_COPIES = """
    alias as_strided diagonal expand narrow permute split_with_sizes squeeze t transpose unbind
    unfold unsqueeze view
"""

_registered: Table = {}
#: Is called after each registration.
on_change: list[Callable[[], None]] = []
_libraries: dict[str, Library] = {}


def _from_pytorch(names: list[str]) -> Table:
    found = get_decompositions([getattr(torch.ops.aten, name) for name in names])
    functional = (op for op in found if isinstance(op, OpOverload) and not op._schema.is_mutable)
    return {op: found[op] for op in functional if op.name() not in DEFINED}


def _tensor_by_tensor(op: OpOverload) -> Callable[..., Any]:
    if op is torch.ops.aten._foreach_copy.default:
        return lambda tensors, sources, *_: list(map(torch.ops.aten.copy, tensors, sources))
    loop = torch.DispatchKey.CompositeExplicitAutograd
    return lambda *args, **kwargs: op._op_dk(loop, *args, **kwargs)


def _in_common_dtype(op: OpOverload) -> Callable[..., Any]:
    """PyTorch traces these gradients of losses as if they promoted, which eager's do not."""

    def promoted(grad: Tensor, x: Tensor, target: Tensor, *options: Any) -> Any:
        dtype = torch.result_type(x, target)
        if x.dtype == dtype:
            return NotImplemented
        return op(grad, x.to(dtype), target, *options).to(x.dtype)

    return promoted


def table(wrap: Callable[[Any], Any] = lambda function: function) -> Table:
    """For the front ends that trace FX graphs. `wrap` is applied to the user's functions."""
    everything = torch._C._dispatch_get_all_op_names()
    packets = {
        getattr(torch.ops.aten, name[6:].partition(".")[0])
        for name in everything
        if name.startswith("aten::_foreach_")
    }
    foreach = (op for packet in packets for op in functional_overloads(packet))
    copies = _from_pytorch([f"{name}_copy" for name in _COPIES.split()])
    own = {op: wrap(function) for op, function in _registered.items()}
    gradients = (
        torch.ops.aten.mse_loss_backward.default,
        torch.ops.aten.smooth_l1_loss_backward.default,
    )
    losses = {op: _in_common_dtype(op) for op in gradients}
    return {op: _tensor_by_tensor(op) for op in foreach} | copies | losses | own


def functional_overloads(op: OpOverload | OpOverloadPacket) -> list[OpOverload]:
    every = [op] if isinstance(op, OpOverload) else [getattr(op, name) for name in op.overloads()]
    return [
        op for op in every if not op._schema.is_mutable and torch._C._dispatch_has_kernel(op.name())
    ]


def is_implicit(op: OpOverload) -> bool:
    """PyTorch takes such an op apart. It has no gradient of its own, so its parts have theirs."""
    return bool(op.has_kernel_for_dispatch_key(torch.DispatchKey.CompositeImplicitAutograd))


def implement_lazily(library: Library, op: OpOverload, function: Callable[..., Any]) -> None:
    for key in ("Lazy", "AutogradLazy") if is_implicit(op) else ("Lazy",):
        with warnings.catch_warnings(action="ignore"):
            library.impl(op, function, key, allow_override=True)


def register_decomposition(op: Any, function: Callable[..., Any]) -> None:
    """Makes every front end use `function`, which takes the arguments of `op`, in its place.

    `op` is an overload such as ``torch.ops.aten.linalg_qr.default``, a packet such as
    ``torch.ops.aten.linalg_qr`` for all its overloads that do not write, or a custom op.
    """
    op = getattr(op, "_opoverload", op)
    if not isinstance(op, OpOverload | OpOverloadPacket) or not callable(function):
        raise TypeError(f"expected an op of torch.ops and a function, not {op!r} and {function!r}")
    if not (overloads := functional_overloads(op)):
        raise ValueError(f"{op} writes to an argument; give a decomposition of its functional form")
    for overload in overloads:
        _registered[overload] = function
        space = overload.namespace
        library = _libraries.get(space) or _libraries.setdefault(space, Library(space, "IMPL"))
        implement_lazily(library, overload, function)
    for listener in on_change:
        listener()
