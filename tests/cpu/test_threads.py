"""OpenMP may give fewer threads than were asked for. It reads its settings only at the start."""

import os
import subprocess
import sys

import lazuli  # noqa: F401
import pytest
import torch

CONVOLUTIONS = [
    ((8, 32, 20, 20), (32, 32, 3, 3), {"stride": 2}),
    ((4, 64, 30, 30), (64, 64, 3, 3), {}),
    ((8, 32, 30, 30), (32, 1, 3, 3), {"groups": 32}),
    ((8, 24, 20, 20), (48, 12, 3, 3), {"groups": 2}),
    ((8, 32, 40, 40), (16, 32, 1, 1), {}),
]


def convolve(tensors, options, threads):
    torch.set_num_threads(threads)
    result = torch.conv2d(*(x.requires_grad_() for x in tensors), **options)
    loss = result.square().sum()
    return [x.cpu() for x in (loss, result, *torch.autograd.grad(loss, tensors))]


@pytest.mark.parametrize("setting", [{"OMP_THREAD_LIMIT": "2"}, {"OMP_DYNAMIC": "true"}], ids=str)
def test_a_smaller_team_computes_everything(setting):
    subprocess.run([sys.executable, __file__], env=os.environ | setting, check=True)


if __name__ == "__main__":
    for *shapes, options in CONVOLUTIONS:
        tensors = [torch.randn(shape) for shape in shapes]
        expected = convolve([x.double() for x in tensors], options, 1)
        found = convolve([x.to("lazy") for x in tensors], options, 4)
        for got, want in zip(found, expected, strict=True):
            assert (got - want).norm() < 1e-5 * want.norm(), shapes
