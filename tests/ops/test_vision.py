"""Resizing, and torchvision's ops for detection."""

import pytest
import torch
import torch.nn.functional as F
import torchvision
from samples import leaf, sample, with_gradients

SIZES = [
    {"size": (13, 5)},
    {"size": (7, 18)},
    {"size": (1, 1)},
    {"scale_factor": 2},
    {"scale_factor": (1.7, 0.6)},
]
MODES = [
    {"mode": "nearest"},
    {"mode": "nearest-exact"},
    {"mode": "bilinear"},
    {"mode": "bilinear", "align_corners": True},
]


@pytest.mark.parametrize("size", SIZES, ids=str)
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_resizing(check, size, mode):
    check(with_gradients(lambda x: F.interpolate(x, **size, **mode)), leaf(2, 3, 7, 9))


def test_resizing_in_other_ranks_dtypes_and_layouts(check):
    def program(x):
        return (
            F.interpolate(x[0], 11, mode="linear"),
            F.interpolate(x[None], (4, 9, 5), mode="trilinear"),
            F.interpolate(x.double(), (9, 9), mode="bilinear"),
            F.interpolate(x.abs().byte(), (9, 9)),
            F.interpolate(x.contiguous(memory_format=torch.channels_last), (9, 9)),
        )

    check(program, sample(2, 5, 6, 7) * 9)


def test_resizing_a_large_image_rounds_as_eager_does(check):
    check(
        lambda x: (
            [F.interpolate(x, (800, 1066), mode=m) for m in ("bilinear", "bicubic", "nearest")]
            + [F.interpolate(x, (333, 777))]
        ),
        sample(1, 1, 480, 640),
    )


def boxes(count, reach, dtype=torch.float32):
    corners = torch.rand(count, 2, dtype=dtype) * reach
    return torch.cat([corners, corners + torch.rand(count, 2, dtype=dtype) * 20], 1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize(("count", "reach"), [(0, 1), (1, 1), (500, 30), (500, 3000)])
@pytest.mark.parametrize("threshold", [0.0, 0.3, -1.0])
def test_nms(check, dtype, count, reach, threshold):
    tied_scores = torch.randint(20, (count,)).to(dtype)
    check(
        lambda *both: torchvision.ops.nms(*both, threshold) + 0 * both[1].sum().long(),
        boxes(count, reach, dtype),
        tied_scores,
    )


@pytest.mark.parametrize("aligned", [False, True])
@pytest.mark.parametrize("samples", [2, -1])
@pytest.mark.parametrize("count", [0, 40])
def test_roi_align(check, aligned, samples, count):
    rois = torch.cat([torch.randint(2, (count, 1)), boxes(count, 40) - 8], 1)
    program = with_gradients(
        lambda x, rois: torchvision.ops.roi_align(x, rois, (3, 4), 0.5, samples, aligned)
    )
    check(program, leaf(2, 70, 12, 15), rois)


def test_a_region_of_a_missing_image_is_an_error():
    rois = torch.tensor([[5.0, 0, 0, 2, 2]], device="lazy")
    with pytest.raises(IndexError, match="roi_align: there is no image 5"):
        torchvision.ops.roi_align(torch.ones(1, 1, 4, 4, device="lazy"), rois, 2).cpu()
