"""Restates the functions of torchvision's detectors that loop over boxes, or count them."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lazuli import _detection
from lazuli._compat.patching import intercepted, replaced, shared


def _batched_nms(
    _: Callable[..., Any], boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float
) -> Any:
    rounded = boxes + (idxs.to(boxes.dtype) * (_detection.largest(boxes) + 1))[:, None]
    is_few = torch.scalar_tensor(boxes.numel(), dtype=torch.int64) <= _detection.MOST_WITH_OFFSETS
    parted = torch.where(is_few, rounded, _detection.parted_exactly(boxes, idxs))
    threshold = _detection.threshold_in_float64(iou_threshold, boxes.dtype)
    return torch.ops.torchvision.nms(parted, scores.double(), threshold)


def _paste_masks_in_image(_: Callable[..., Any], *args: Any, **kwargs: Any) -> Tensor:
    return _detection.paste_masks_in_image(*args, **kwargs)


def _length(x: Any) -> Any:
    """Python's `len` would fix the number of boxes."""
    return x.shape[0] if isinstance(x, Tensor) and x.dim() else len(x)


_PLACES: dict[Callable[..., Any], tuple[str, ...]] = {
    _batched_nms: ("ops", "ops.boxes"),
    _paste_masks_in_image: ("models.detection.roi_heads", "models.detection.transform"),
}


@contextlib.contextmanager
def restated() -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for function, places in _PLACES.items():
            for module in filter(None, (sys.modules.get(f"torchvision.{each}") for each in places)):
                stack.enter_context(intercepted(module, function.__name__[1:], function))
        if poolers := sys.modules.get("torchvision.ops.poolers"):
            stack.enter_context(shared(_length, lambda: replaced(poolers, "len", _length)))
        yield
