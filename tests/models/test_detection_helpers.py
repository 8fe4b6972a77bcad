"""The functions of torchvision that the lazy device does for all boxes at once."""

import pytest
import torch
from counters import count
from torchvision.models.detection import transform
from torchvision.ops import boxes as box_ops


def random_boxes(number):
    corners = torch.randint(30, (number, 2))
    return torch.cat([corners, corners + torch.randint(1, 11, (number, 2))], 1).float()


@pytest.mark.parametrize("threshold", [0.3, 0.5, 0.7])
@pytest.mark.parametrize(("number", "unit"), [(26_000, 1), (2_000, 0.01)])
def test_suppression_by_class_keeps_the_same_boxes_at_a_tie(threshold, number, unit):
    classes = torch.randint(-5, 90, (number,)) * unit
    inputs = random_boxes(number), torch.randperm(number).float(), classes
    inputs[0][3, 2], inputs[0][9, 0] = torch.nan, -torch.inf
    found = box_ops.batched_nms(*(x.to("lazy") for x in inputs), threshold)
    assert torch.equal(found.cpu(), box_ops.batched_nms(*inputs, threshold))
    assert count("CutAtDataDependentSize") == 1


@pytest.mark.parametrize("number", [0, 1, 7])
def test_pasting_masks(number):
    masks, boxes = torch.rand(number, 1, 6, 6), random_boxes(number).clamp(max=33)
    found = transform.paste_masks_in_image(masks.to("lazy"), boxes.to("lazy"), (33, 37))
    assert not count("CutAtHostRead")
    torch.testing.assert_close(found.cpu(), transform.paste_masks_in_image(masks, boxes, (33, 37)))


def test_they_can_still_be_scripted():
    masks, boxes = torch.rand(3, 1, 6, 6), random_boxes(3)
    for function, arguments in (
        (transform.paste_masks_in_image, (masks, boxes, (50, 50))),
        (box_ops.batched_nms, (boxes, torch.rand(3), torch.arange(3), 0.5)),
    ):
        assert torch.equal(torch.jit.script(function)(*arguments), function(*arguments))
