"""Restates the functions that stop ``torch.export`` by reading values on the host, or that
would fix a dynamic size.
"""

import itertools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves, tree_map

from lazuli._fx.nodes import is_dynamic


def _equal(input: Tensor, other: Tensor) -> Any:
    return input.shape == other.shape and (input == other).all().item()


def _allclose(*args: Any, **kwargs: Any) -> Any:
    return torch.isclose(*args, **kwargs).all().item()


def _covers(input: Tensor, kernel: Any, options: tuple[Any, ...], named: dict[str, Any]) -> bool:
    """Whether one window takes the whole image, whose size is dynamic."""
    sizes = list(kernel) if isinstance(kernel, tuple | list) else [kernel] * 2
    is_whole = all(
        statically_known_true(a == b) for a, b in zip(sizes, input.shape[-2:], strict=False)
    )
    settings = dict(zip(("stride", "padding"), options, strict=False)) | named
    defaults = {"stride": settings.get("stride"), "padding": 0, "dilation": 1, "ceil_mode": False}
    is_plain = len(options) <= 2 and all(defaults.get(k, False) == v for k, v in settings.items())
    return len(sizes) == 2 and any(map(is_dynamic, sizes)) and is_whole and is_plain


def _avg_pool2d(input: Tensor, kernel_size: Any, *options: Any, **named: Any) -> Tensor:
    if _covers(input, kernel_size, options, named):
        return input.mean((-2, -1), keepdim=True)
    return torch.nn.functional.avg_pool2d(input, kernel_size, *options, **named)


def _max_pool2d(input: Tensor, kernel_size: Any, *options: Any, **named: Any) -> Any:
    if _covers(input, kernel_size, options, named):
        return input.amax((-2, -1), keepdim=True)
    return torch.nn.functional.max_pool2d(input, kernel_size, *options, **named)


def _combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    if r <= 0 or input.dim() != 1:
        return torch.combinations(input, r, with_replacement)
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return input[torch.tensor(list(choose(range(len(input)), r)), dtype=torch.int64).view(-1, r)]


def _cov(input: Tensor, correction: int = 1, fweights: Any = None, aweights: Any = None) -> Tensor:
    rows = input.reshape(1, -1) if input.dim() < 2 else input
    weights = torch.ones(rows.size(1), dtype=torch.result_type(rows, 1.0))
    for given in (fweights, aweights):
        if given is not None:
            torch._assert_async((given >= 0).all(), "cov: a weight is negative")
            weights = weights * given
    total = weights.sum()
    lost = correction if aweights is None else correction * (weights * aweights).sum() / total
    centered = rows - (rows * weights).sum(1, keepdim=True) / total
    return (centered @ (centered * weights).t() / (total - lost).clamp(min=0)).squeeze()


def _corrcoef(input: Tensor) -> Tensor:
    covariance = _cov(input)
    if not covariance.dim():
        return covariance / covariance
    deviation = covariance.diagonal().sqrt()
    return (covariance / deviation[:, None] / deviation).clamp(-1, 1)


def _max_pool1d(
    input: Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    def in_plane(option: Any, down: int) -> list[int]:
        return [down, *tree_leaves(option)]

    options = (kernel_size, 1), (stride or kernel_size, 1), (padding, 0), (dilation, 1)
    pool: Any = torch.nn.functional.max_pool2d
    found = pool(
        input.unsqueeze(-2), *itertools.starmap(in_plane, options), ceil_mode, return_indices
    )
    return tree_map(lambda x: x.squeeze(-2), found)


def _narrow(input: Tensor, dim: int, start: Any, length: Any) -> Tensor:
    if not isinstance(start, Tensor):
        return torch.narrow(input, dim, start, length)
    size = input.size(dim)
    start = torch.where(start < 0, start + size, start)
    torch._assert_async((start >= 0) & (start + length <= size), "narrow: out of range")
    return input.index_select(dim, start + torch.arange(length))


def _one_hot(input: Tensor, num_classes: Any = -1) -> Tensor:
    if isinstance(num_classes, int) and num_classes == -1:
        num_classes = input.max().item() + 1
        torch._check(num_classes > 0)
        torch._assert_async((input >= 0).all(), "one_hot: a class is negative")
        return (input.unsqueeze(-1) == torch.arange(num_classes)).long()
    return torch.nn.functional.one_hot(input, num_classes)


def _windows(input: Tensor, dimension: int, size: Any, step: Any) -> Tensor:
    # PyTorch takes a dynamic size to be 2 or more, and so has no guard for shorter windows.
    extent = input.size(dimension) if input.dim() else 1
    if is_dynamic(extent) and isinstance(size, int) and 0 < size <= 2:
        fits = torch.scalar_tensor(extent, dtype=torch.int64) >= size
        torch._assert_async(fits, "unfold: the window is longer than its dimension")
    return input.unfold(dimension, size, step)


def _resize_as_(input: Tensor, the_template: Tensor, **options: Any) -> Tensor:
    return input.resize_(the_template.shape, **options)


_RESTATED: dict[Any, Callable[..., Any]] = {
    getattr(owner, function.__name__[1:]): function
    for function in (
        _equal,
        _allclose,
        _combinations,
        _cov,
        _corrcoef,
        _avg_pool2d,
        _max_pool1d,
        _max_pool2d,
        _narrow,
        _one_hot,
        _resize_as_,
    )
    for owner in (torch, Tensor, torch.nn.functional)
    if hasattr(owner, function.__name__[1:])
} | {Tensor.unfold: _windows}


class Restate(TorchFunctionMode):
    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        return _RESTATED.get(func, func)(*args, **(kwargs or {}))
