import math

import pytest
import torch
from samples import FLOATS, INTEGERS, leaf, sample, with_gradients

NAMES = ["sum", "mean", "amax", "amin", "var", "std", "logsumexp", "all", "any"]


@pytest.mark.parametrize("dims", [(0,), (-1,), (1,), (0, 2), (0, 1, 2)], ids=str)
@pytest.mark.parametrize("keep", [False, True])
def test_along_dimensions(check, dims, keep):
    check(
        lambda x: {name: getattr(x, name)(dims, keepdim=keep) for name in NAMES}, sample(5, 7, 35)
    )


@pytest.mark.parametrize(
    ("shape", "dims"),
    [((300_001,), 0), ((5000, 70), 0), ((3, 140_000), 1), ((600, 130), 0), ((20, 5, 2000), (0, 2))],
    ids=str,
)
def test_long_reductions(check, shape, dims):
    def program(x):
        return x.sum(dims), x.amax(dims), x.var(dims), x - x.mean(dims, keepdim=True)

    check(program, torch.rand(shape))


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS], ids=str)
def test_dtypes(check, dtype):
    x = sample(4, 18).mul(4).round().abs().to(dtype)
    check(lambda x: (x.sum(), x.sum(0), x[:, :2].prod(1), x.max(), x.min(), x.all(1), x.any()), x)


def test_the_first_extreme_wins_and_nan_beats_it(check):
    x = torch.tensor([[2, math.nan, 9, math.nan], [5, -1, 5, -1]])
    check(
        lambda x: (x.argmax(1), x.argmin(1), x.argmax(), tuple(x.max(1)), tuple(x.min(0, True))), x
    )


def test_empty_and_scalar(check):
    check(
        lambda x, y: (x.sum(0), x.sum(1), x.mean(), x.all(), y.sum(0), y.argmax()),
        sample(0, 3),
        sample(),
    )


@pytest.mark.parametrize("order", [2, 1, 0, 3, math.inf, -math.inf])
def test_norms(check, order):
    check(
        lambda x: (torch.linalg.vector_norm(x, order), torch.linalg.vector_norm(x, order, 1)),
        sample(6, 20),
    )


def test_gradients(check):
    def program(x):
        return x.mean(1) + x.amax(1) + x.std(1) + x.max(1).values + x.logsumexp(1) + x.norm(dim=1)

    check(with_gradients(program), leaf(6, 20))
