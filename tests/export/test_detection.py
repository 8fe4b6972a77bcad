import lazuli
import pytest
import torch
import torchvision
from built_files import export_to
from torchvision.models.detection import roi_heads


def boxes_in(count, extent):
    corners = torch.rand(count, 2) * extent - 4
    return torch.cat([corners, corners + 5 + torch.rand(count, 2) * extent / 3], 1)


@pytest.mark.parametrize("count", [40, 3000])
def test_batched_nms_of_a_number_of_boxes_that_depends_on_the_data(count):
    def program(boxes, scores, classes):
        good = scores > 0.3
        return torchvision.ops.batched_nms(boxes[good], scores[good], classes[good], 0.3)

    inputs = boxes_in(count, 50), torch.randperm(count) / count, torch.randint(90, (count,))
    module = lazuli.export(program, inputs, target="linalg")
    assert torch.equal(module(*inputs), program(*inputs))
    assert module(inputs[0], inputs[1] * 0, inputs[2]).shape == (0,)


def test_pasted_masks():
    def program(masks, boxes):
        return roi_heads.paste_masks_in_image(masks, boxes, (30, 40))

    inputs = torch.rand(20, 1, 7, 7), boxes_in(20, 30)
    module = lazuli.export(program, inputs, target="stablehlo")
    torch.testing.assert_close(module(*inputs), program(*inputs))


@pytest.mark.parametrize("target", ["linalg", "file"])
def test_the_masks_of_no_detection(target):
    def program(logits, boxes, scores):
        good = scores > 0.5
        (masks,) = roi_heads.maskrcnn_inference(logits[good], [scores[good].long()])
        return roi_heads.paste_masks_in_image(masks, boxes[good], (30, 40))

    logits, boxes, scores = torch.randn(9, 2, 7, 7), boxes_in(9, 30), torch.rand(9)
    module = export_to(target, program, (logits, boxes, scores))
    for given in scores, scores * 0:
        torch.testing.assert_close(module(logits, boxes, given), program(logits, boxes, given))


def test_a_split_into_many_long_parts():
    def program(x):
        return x.split([1000] * 99 + [7])[-1] + 1

    x = torch.randn(99007)
    assert torch.equal(lazuli.export(program, (x,), target="linalg")(x), program(x))
