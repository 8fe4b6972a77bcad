"""The patches that hold while PyTorch traces for Lazuli."""

import contextlib
import functools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import DispatchKey, Tensor
from torch._decomp.decompositions import upsample_compute_output_size
from torch._ops import OpOverload
from torch._prims_common import suggest_memory_format
from torch._subclasses import fake_impls
from torch.export import exported_program
from torch.fx.experimental.symbolic_shapes import statically_known_true

from lazuli._compat.patching import intercepted, shared
from lazuli._fx.nodes import DEFINED, checked_ops, is_dynamic

aten = torch.ops.aten
_ABOVE_BACKENDS = DispatchKey.Autograd, DispatchKey.CompositeImplicitAutograd


def _by_size(op: OpOverload) -> Callable[..., Any]:
    def resize(x: Tensor, size: Any, *rest: Any) -> Any:
        *corners, factors = rest
        size = upsample_compute_output_size(x.size(), size, factors)
        return op(x, size, *corners, *(factors or [None] * len(size)))

    return resize


def _shape_of_gradient(op: OpOverload) -> Callable[..., Tensor]:
    def gradient(grad: Tensor, _: Any, input_size: Any, *__: Any, **___: Any) -> Tensor:
        layout = suggest_memory_format(grad) if "bilinear" in op.name() else torch.contiguous_format
        return torch.empty(input_size, dtype=grad.dtype, device="meta", memory_format=layout)

    return gradient


def _unfold(x: Tensor, dim: int, length: int, step: int) -> Any:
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
def _with_kernels(kernels: dict[OpOverload, Any]) -> Iterator[None]:
    """They take the place of PyTorch's Python kernels above the backends."""

    def put(op: OpOverload, table: dict[Any, Any]) -> None:
        op.py_kernels.clear()
        op.py_kernels.update(table)
        op._dispatch_cache.clear()

    with contextlib.ExitStack() as stack:
        for op, own in kernels.items():
            stack.callback(put, op, dict(op.py_kernels))
            put(op, {k: f for k, f in op.py_kernels.items() if k not in _ABOVE_BACKENDS} | own)
        yield


@contextlib.contextmanager
def unfolding_as_views() -> Iterator[None]:
    """A write through windows would zero the elements that they leave out."""
    kernels = {aten.unfold.default: {DispatchKey.Autograd: _unfold}}
    with shared(unfolding_as_views, lambda: _with_kernels(kernels)):
        yield


@contextlib.contextmanager
def resizing_whole() -> Iterator[None]:
    """PyTorch's parts for resizing round otherwise than its kernels do.

    It cannot trace most gradients of the whole ops for dynamic sizes.
    """
    kernels: dict[OpOverload, Any] = {}
    for name in DEFINED:
        short = name.removeprefix("aten::").partition(".")[0]
        # Lanczos came with 2.12.
        if "upsample" not in name or not (packet := getattr(aten, short, None)):
            continue
        if "backward" not in name:
            by_size = dict.fromkeys(_ABOVE_BACKENDS, _by_size(packet.default))
            kernels |= {packet.default: {}, packet.vec: by_size}
        elif DispatchKey.Meta not in packet.default.py_kernels:
            kernels[packet.default] = {DispatchKey.Meta: _shape_of_gradient(packet.default)}
    with shared(resizing_whole, lambda: _with_kernels(kernels)):
        yield


@contextlib.contextmanager
def keeping_whole(above_autograd: dict[OpOverload, Callable[..., Any]]) -> Iterator[None]:
    """AOTAutograd would take these implicit ops apart. Each has a kernel for its gradient."""
    with contextlib.ExitStack() as stack:
        for op, kernel in above_autograd.items():
            stack.enter_context(shared(op, functools.partial(_kept_whole, op, kernel)))
        yield


@contextlib.contextmanager
def _kept_whole(op: OpOverload, kernel: Callable[..., Any]) -> Iterator[None]:
    preserved = {op: lambda *_, **__: NotImplemented}
    with exported_program._override_composite_implicit_decomp(preserved):
        op.py_kernels[DispatchKey.AutogradCPU] = op.py_kernels[DispatchKey.AutogradCUDA] = kernel
        op._dispatch_cache.clear()
        yield


@contextlib.contextmanager
def _with_side_effects(ops: set[OpOverload]) -> Iterator[None]:
    added = ops - torch.fx.node._side_effectful_functions
    torch.fx.node._side_effectful_functions.update(added)
    try:
        yield
    finally:
        torch.fx.node._side_effectful_functions.difference_update(added)


@contextlib.contextmanager
def keeping_checks() -> Iterator[None]:
    """PyTorch would drop an op that can raise, if nothing uses its result."""
    with shared(keeping_checks, lambda: _with_side_effects(checked_ops())):
        yield


def _pooled_size(
    _: Any, size: Any, kernel: int, low: int, high: int, stride: int, dilation: int, ceil_mode: bool
) -> Any:
    room = size + low + high - dilation * (kernel - 1) - 1
    if not ceil_mode:
        return room // stride + 1
    last, last_inside = (room + stride - 1) // stride, (size + low - 1) // stride
    # A window may not start in the padding at the far end.
    may_pass = high + stride - 1 > dilation * (kernel - 1)
    return (torch.sym_min(last, last_inside) if may_pass else last) + 1


@contextlib.contextmanager
def pooling_without_guards() -> Iterator[None]:
    """PyTorch would guard on whether the last window of `ceil_mode` is dropped."""
    with intercepted(torch._meta_registrations, "pooling_output_shape_pad_lr", _pooled_size):
        yield


def _slice_index(original: Callable[..., Any], size: Any, index: Any) -> Any:
    if (
        not isinstance(index, int)
        or not is_dynamic(size)
        or statically_known_true(size >= abs(index))
    ):
        return original(size, index)
    if statically_known_true(size <= abs(index)) or index == sys.maxsize:
        return size if index > 0 else 0
    return torch.sym_min(index, size) if index > 0 else torch.sym_max(index + size, 0)


@contextlib.contextmanager
def slicing_without_guards() -> Iterator[None]:
    """PyTorch would guard on whether ``x[:512]`` cuts anything off."""
    with intercepted(fake_impls, "_compute_slice_index", _slice_index):
        yield


@contextlib.contextmanager
def keeping_all_frames() -> Iterator[None]:
    """PyTorch would note only the lines of functions that are called `forward`."""
    with intercepted(
        torch.fx.proxy.TracerBase, "_filter_traceback_frames", lambda *given: given[-1]
    ):
        yield


@contextlib.contextmanager
def decomposing_by(implicit: dict[Any, Any], explicit: dict[Any, Any]) -> Iterator[None]:
    """`run_decompositions` would list all implicit ops, and keep whole each that is not named."""
    split = "_split_decomp_table_to_cia_and_python_decomp"
    with intercepted(exported_program, split, lambda *_: (implicit, explicit)):
        yield
