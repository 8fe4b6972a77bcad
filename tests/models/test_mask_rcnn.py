import copy

import pytest
import torch
import torchvision
from counters import count
from torch import nn
from torchvision.models.detection._utils import BalancedPositiveNegativeSampler
from torchvision.models.detection.roi_heads import paste_masks_in_image
from training import assert_as_good_as_eager


def mask_rcnn(**options):
    model = torchvision.models.detection.maskrcnn_resnet50_fpn(
        weights=None, weights_backbone=None, **options
    )
    # Untrained running statistics blow the activations up, so they are fitted to one image.
    for layer in model.modules():
        if isinstance(layer, nn.BatchNorm2d):
            layer.momentum = 1.0
    with torch.no_grad():
        model.backbone(torch.randn(1, 3, 256, 256))
    return model.eval()


def detect(model, image):
    """Also gives the masks as they are before they are pasted into the image."""
    small = []
    with model.roi_heads.register_forward_hook(lambda *call: small.append(call[2][0][0]["masks"])):
        (found,) = model([image])
    return {name: x.cpu() for name, x in found.items()} | {"small": small[0].cpu()}


def errors(found, truth):
    """In relative L2 norm. Detections whose scores tie within the tolerance may swap places."""
    found = {name: x.to(truth[name].dtype) for name, x in found.items()}
    torch.testing.assert_close(found["scores"], truth["scores"], rtol=1e-3, atol=0)
    order = (
        torch.cdist(truth["boxes"], found["boxes"], p=1)
        .add(truth["labels"][:, None] != found["labels"])
        .argmin(1)
    )
    assert torch.equal(found["labels"][order], truth["labels"])
    # Pasting rounds a box to whole pixels, so the least difference can move a mask by one.
    masks = paste_masks_in_image(truth["small"], found["boxes"][order], found["masks"].shape[2:])
    wanted = {"boxes": truth["boxes"], "scores": truth["scores"], "masks": masks}
    return {name: (found[name][order] - x).norm() / x.norm() for name, x in wanted.items()}


@pytest.mark.slow
@torch.no_grad()
def test_ten_images_give_eagers_detections_from_few_kernels():
    reference = mask_rcnn(
        min_size=480,
        max_size=640,
        rpn_post_nms_top_n_test=300,
        box_score_thresh=0.0,
        box_detections_per_img=20,
    )
    model, kernels = copy.deepcopy(reference).to("lazy"), []
    precise = copy.deepcopy(reference).double()
    for image in torch.rand(10, 3, 480, 640):
        truth = detect(precise, image.double())
        eager = errors(detect(reference, image), truth)
        for name, error in errors(detect(model, image.to("lazy")), truth).items():
            assert error <= max(1e-4, 10 * eager[name]), name
        kernels.append(count("KernelCompile"))
    assert kernels[-1] - kernels[2] <= 10


@torch.no_grad()
def test_images_with_no_detections():
    model = mask_rcnn(min_size=96, max_size=128, box_score_thresh=1.0, rpn_post_nms_top_n_test=20)
    images = [torch.rand(3, 70, 90), torch.rand(3, 100, 60)]
    expected = model(images)
    assert [len(found["boxes"]) for found in expected] == [0, 0]
    torch.testing.assert_close(
        model.to("lazy")([image.to("lazy") for image in images]), expected, check_device=False
    )


@pytest.fixture
def pinned_samplers(monkeypatch):
    original = BalancedPositiveNegativeSampler.__call__

    def in_order(self, labels):
        with monkeypatch.context() as patch:
            patch.setattr(torch, "randperm", torch.arange)
            return original(self, labels)

    monkeypatch.setattr(BalancedPositiveNegativeSampler, "__call__", in_order)


def test_a_training_step(pinned_samplers):
    image, boxes = torch.rand(3, 110, 140), torch.tensor([[10.0, 20, 70, 90], [60, 5, 130, 60]])
    target = {
        "boxes": boxes,
        "labels": torch.tensor([1, 2]),
        "masks": (torch.rand(2, 110, 140) < 0.5).byte(),
    }

    def run(model, move):
        losses = model.train()([move(image)], [{name: move(x) for name, x in target.items()}])
        sum(losses.values()).backward()
        return {name: [loss] for name, loss in losses.items()} | {
            "gradients": [weight.grad for weight in model.parameters()]
        }

    model = mask_rcnn(
        num_classes=3,
        min_size=128,
        max_size=160,
        rpn_post_nms_top_n_train=50,
        box_batch_size_per_image=32,
    )
    assert_as_good_as_eager(model, run)


def test_training_with_the_samplers_own_choices():
    model = mask_rcnn(num_classes=2, min_size=64, max_size=64, box_batch_size_per_image=8).to(
        "lazy"
    )
    target = {
        "boxes": torch.tensor([[8.0, 8, 40, 50]]),
        "labels": torch.tensor([1]),
        "masks": torch.ones(1, 64, 64).byte(),
    }
    losses = model.train()(
        [torch.rand(3, 64, 64).to("lazy")], [{name: x.to("lazy") for name, x in target.items()}]
    )
    assert 0 < sum(losses.values()) < torch.inf
