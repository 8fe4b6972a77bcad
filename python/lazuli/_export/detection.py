"""Restates the functions of torchvision's detectors that loop over boxes, or count them."""

import contextlib
import sys
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor

from lazuli._compat.patching import intercepted, replaced, shared

# Up to so many coordinates, torchvision parts the classes by offsets that it rounds.
_MOST_WITH_OFFSETS = 4000


def _batched_nms(
    _: Callable[..., Any], boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float
) -> Any:
    def largest(x: Tensor) -> Tensor:
        return torch.cat([x.flatten(), x.new_full([1], -torch.inf)]).max()

    rounded = boxes + (idxs.to(boxes.dtype) * (largest(boxes) + 1))[:, None]
    exact = boxes.double() + (idxs * (2 * largest(boxes.abs()).double() + 1))[:, None]
    is_few = torch.scalar_tensor(boxes.numel(), dtype=torch.int64) <= _MOST_WITH_OFFSETS
    parted = torch.where(is_few, rounded, exact)
    return torch.ops.torchvision.nms(parted, scores.double(), iou_threshold)


def _pasted_along(masks: Tensor, dim: int, first: Tensor, last: Tensor, extent: int) -> Tensor:
    """Stretches each mask from the pixel `first` to `last`, with zeros around it."""
    size, length = masks.size(dim), (last - first + 1)[:, None]
    pixels = torch.arange(extent) - first[:, None]
    source = ((pixels + 0.5) * (size / length.clamp(min=1)) - 0.5).clamp(0, size - 1)
    shape = [*masks.shape[:dim], extent, *masks.shape[dim + 1 :]]

    def spread(x: Tensor) -> Tensor:
        return x.unsqueeze(3 - dim).expand(shape)

    low = source.long()
    before, after = (masks.gather(dim, spread(i)) for i in (low, (low + 1).clamp(max=size - 1)))
    between = before.lerp(after, spread((source - low).to(masks.dtype)))
    return between.where(spread((pixels >= 0) & (pixels < length)), 0)


def _paste_masks_in_image(
    _: Callable[..., Any], masks: Tensor, boxes: Tensor, img_shape: Any, padding: int = 1
) -> Tensor:
    from torchvision.models.detection.roi_heads import expand_boxes, expand_masks

    masks, scale = expand_masks(masks, padding)
    left, top, right, bottom = expand_boxes(boxes, scale).long().unbind(1)
    rows = _pasted_along(masks[:, 0], 2, left, right, img_shape[1])
    return _pasted_along(rows, 1, top, bottom, img_shape[0])[:, None]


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
