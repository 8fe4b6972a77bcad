"""The functions of torchvision's detectors that loop over boxes, restated for all boxes at once."""

from typing import Any

import numpy
import torch
from torch import Tensor

#: Up to so many coordinates, torchvision on a CPU parts the classes by offsets that it rounds.
MOST_WITH_OFFSETS = 4000


def largest(x: Tensor) -> Tensor:
    return torch.cat([x.flatten(), x.new_full([1], -torch.inf)]).max()


def parted_exactly(boxes: Tensor, classes: Tensor) -> Tensor:
    """In float64, and moved so that boxes of different classes cannot meet."""
    if classes.is_floating_point():
        classes = torch.searchsorted(classes.sort().values, classes.contiguous())
    reach = largest(boxes.abs().nan_to_num(0, 0)).double()
    return boxes.double() + (classes * (2 * reach + 1))[:, None]


def threshold_in_float64(threshold: float, dtype: torch.dtype) -> float:
    """An overlap passes this just if it passes `threshold` once it is rounded to `dtype`."""
    if dtype == torch.float64:
        return threshold
    below = numpy.float32(threshold)
    if float(below) > threshold:
        below = numpy.nextafter(below, numpy.float32(-numpy.inf))
    return (float(below) + float(numpy.nextafter(below, numpy.float32(numpy.inf)))) / 2


def nms_by_class(boxes: Tensor, scores: Tensor, idxs: Tensor, iou_threshold: float) -> Any:
    threshold = threshold_in_float64(iou_threshold, boxes.dtype)
    return torch.ops.torchvision.nms(parted_exactly(boxes, idxs), scores.double(), threshold)


def _pasted_along(masks: Tensor, dim: int, first: Tensor, last: Tensor, extent: int) -> Tensor:
    """Stretches each mask from the pixel `first` to `last`, with zeros around it."""
    size, length = masks.size(dim), (last - first + 1)[:, None]
    pixels = torch.arange(extent, device=masks.device) - first[:, None]
    source = ((pixels + 0.5) * (size / length.clamp(min=1)) - 0.5).clamp(0, size - 1)
    shape = [*masks.shape[:dim], extent, *masks.shape[dim + 1 :]]

    def spread(x: Tensor) -> Tensor:
        return x.unsqueeze(3 - dim).expand(shape)

    low = source.long()
    before, after = (masks.gather(dim, spread(i)) for i in (low, (low + 1).clamp(max=size - 1)))
    between = before.lerp(after, spread((source - low).to(masks.dtype)))
    return between.where(spread((pixels >= 0) & (pixels < length)), 0)


def paste_masks_in_image(masks: Tensor, boxes: Tensor, img_shape: Any, padding: int = 1) -> Tensor:
    from torchvision.models.detection.roi_heads import expand_boxes, expand_masks

    masks, scale = expand_masks(masks, padding)
    left, top, right, bottom = expand_boxes(boxes, scale).long().unbind(1)
    rows = _pasted_along(masks[:, 0], 2, left, right, img_shape[1])
    return _pasted_along(rows, 1, top, bottom, img_shape[0])[:, None]
