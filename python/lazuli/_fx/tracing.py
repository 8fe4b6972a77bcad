"""Mends the ops that PyTorch's tracing would turn into something other than eager does."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any
from unittest import mock

import torch
from torch import Tensor
from torch._C import DispatchKey
from torch._decomp.decompositions import upsample_compute_output_size
from torch._ops import OpOverload
from torch._subclasses import fake_impls
from torch.fx.experimental.symbolic_shapes import statically_known_true

from lazuli._fx.nodes import DEFINED, checked_ops, is_dynamic

aten = torch.ops.aten


def _by_size(op: OpOverload) -> Callable[..., Any]:
    def resize(x: Tensor, size: Any, *rest: Any) -> Any:
        *corners, factors = rest
        size = upsample_compute_output_size(x.size(), size, factors)
        return op(x, size, *corners, *(factors or [None] * len(size)))

    return resize


def _unfold(x: Tensor, dim: int, length: int, step: int) -> Any:
    """A write through windows would zero the elements that they leave out."""
    if x.dim() == 0 or not 0 < length <= min(step, x.size(dim)):
        return aten.unfold.default._op_dk(DispatchKey.Autograd, x, dim, length, step)
    dim, count = dim % x.dim(), (x.size(dim) - length) // step + 1
    strides = x.stride()
    shape = *x.shape[:dim], count, *x.shape[dim + 1 :], length
    if (pitch := length if count == 1 else step) * count <= x.size(dim):
        rows = x.narrow(dim, 0, count * pitch).unflatten(dim, (count, pitch))
        return rows.narrow(dim + 1, 0, length).movedim(dim + 1, -1)
    return x.as_strided(
        shape, (*strides[:dim], strides[dim] * step, *strides[dim + 1 :], strides[dim])
    )


@contextlib.contextmanager
def faithful() -> Iterator[None]:
    keys = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd
    kernels: dict[OpOverload, Any] = {aten.unfold.default: {DispatchKey.Autograd: _unfold}}
    # PyTorch's parts for resizing round otherwise than its kernels do.
    for name in DEFINED:
        if "upsample" in name and "backward" not in name:
            packet = getattr(aten, name.removeprefix("aten::").partition(".")[0])
            kernels |= {
                packet.default: {},
                packet.vec: dict.fromkeys(keys, _by_size(packet.default)),
            }
    with contextlib.ExitStack() as stack:
        for op, own in kernels.items():
            others = {key: kernel for key, kernel in op.py_kernels.items() if key not in keys}
            stack.callback(op._dispatch_cache.clear)
            stack.enter_context(mock.patch.dict(op.py_kernels, others | own, clear=True))
            op._dispatch_cache.clear()
        yield


@contextlib.contextmanager
def keeping_checks() -> Iterator[None]:
    """An op that can raise stays in the graph even if nothing uses its result."""
    added = checked_ops() - torch.fx.node._side_effectful_functions
    torch.fx.node._side_effectful_functions.update(added)
    try:
        yield
    finally:
        torch.fx.node._side_effectful_functions.difference_update(added)


def _pooled_size(
    size: Any, kernel: int, low: int, high: int, stride: int, dilation: int, ceil_mode: bool
) -> Any:
    room = size + low + high - dilation * (kernel - 1) - 1
    if not ceil_mode:
        return room // stride + 1
    last, last_inside = (room + stride - 1) // stride, (size + low - 1) // stride
    # A window may not start in the padding at the far end.
    may_pass = high + stride - 1 > dilation * (kernel - 1)
    return (torch.sym_min(last, last_inside) if may_pass else last) + 1


@contextlib.contextmanager
def without_needless_guards() -> Iterator[None]:
    """PyTorch would guard on whether the last window of `ceil_mode` is dropped, and on whether
    ``x[:512]`` cuts anything off."""
    resolve = fake_impls._compute_slice_index

    def slice_index(size: Any, index: Any) -> Any:
        if (
            not isinstance(index, int)
            or not is_dynamic(size)
            or statically_known_true(size >= abs(index))
        ):
            return resolve(size, index)
        if statically_known_true(size <= abs(index)) or index == sys.maxsize:
            return size if index > 0 else 0
        return torch.sym_min(index, size) if index > 0 else torch.sym_max(index + size, 0)

    with (
        mock.patch("torch._meta_registrations.pooling_output_shape_pad_lr", _pooled_size),
        mock.patch.object(fake_impls, "_compute_slice_index", slice_index),
    ):
        yield
