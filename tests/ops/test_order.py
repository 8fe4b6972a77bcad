"""Sorting, searching, scans, and ops whose result has a size that depends on the data."""

import math

import pytest
import torch
from counters import count
from samples import FLOATS, INTEGERS, leaf, sample, with_gradients, with_special_values


@pytest.mark.parametrize("dtype", [torch.bool, *INTEGERS, *FLOATS], ids=str)
def test_a_stable_sort_keeps_ties_in_order(check, dtype):
    def program(x):
        return [
            tuple(x.sort(stable=True, dim=dim, descending=down))
            for dim in (0, 1)
            for down in (False, True)
        ]

    check(program, sample(9, 40).mul(2).round().to(dtype))


@with_special_values
def test_nan_sorts_last_and_the_zeros_tie(check, special):
    check(
        lambda x: (
            tuple(x.sort(stable=True)),
            x.argsort(descending=True, stable=True),
            x.topk(4).values,
        ),
        torch.tensor(special * 2),
    )


@pytest.mark.parametrize(("k", "dim", "largest"), [(3, 0, True), (50, 1, False), (0, 1, True)])
def test_topk(check, k, dim, largest):
    check(lambda x: tuple(x.topk(k, dim, largest)), sample(6, 3000))
    check(with_gradients(lambda x: x.topk(k, dim, largest).values), leaf(6, 70))


@pytest.mark.parametrize("dtype", [torch.bool, torch.int8, torch.float32, torch.bfloat16], ids=str)
def test_scans(check, dtype):
    check(
        lambda x: (x.cumsum(0), x.cumsum(1), x[:, :4].cumprod(1), x[0, 0].cumsum(0)),
        sample(5, 300, dtype=dtype),
    )


def test_gradients_of_sorts_and_scans(check):
    check(with_gradients(lambda x: x.sort(0).values + x.cumsum(1) + x.cumprod(0)), leaf(4, 7))


def test_searching(check):
    def program(rows, values):
        rows = rows.sort().values
        return (
            torch.searchsorted(rows, values),
            torch.searchsorted(rows, values, right=True),
            torch.bucketize(values, rows[0]),
            torch.isin(values, rows[0]),
        )

    values = sample(3, 20).round()
    values[0, 0] = math.nan
    check(program, sample(3, 8).round(), values)


@pytest.mark.parametrize("shape", [(), (7,), (3, 0), (4, 5, 6)], ids=str)
@pytest.mark.parametrize("bound", [-9, 0, 9])
def test_nonzero_and_masked_select(check, shape, bound):
    check(
        lambda x: ((x > bound).nonzero(), x.masked_select(x > bound), x[x > bound]), sample(*shape)
    )


MASKED = {
    "rows": lambda x, mask: x[mask[:, 0]],
    "inner": lambda x, mask: x[:, mask[0], 1:],
    "two_dimensions": lambda x, mask: x[mask],
    "beside_an_index": lambda x, mask: x[mask[:, 0], :, torch.tensor([2])],
    "select": lambda x, mask: x.masked_select(mask[..., None]),
    "put": lambda x, mask: x.index_put((mask,), x[0, 0]),
    "put_one": lambda x, mask: x.index_put((mask,), x[0, 0, 0], accumulate=True),
    "scatter": lambda x, mask: x.masked_scatter(mask[..., None], x.exp()),
}


@pytest.mark.parametrize("name", MASKED)
def test_masks(check, name):
    check(with_gradients(MASKED[name]), leaf(4, 5, 6), sample(4, 5, dtype=torch.bool))


def test_one_value_under_a_mask_cuts_no_graph():
    x = torch.arange(6.0).to("lazy")
    x[x > 3] = -1
    assert count("CutAtDataDependentSize") == 0
    assert x[x < 0].tolist() == [-1, -1]
    assert count("CutAtDataDependentSize") == 1


@pytest.mark.parametrize("shape", [(0,), (1,), (5, 8)], ids=str)
def test_unique(check, shape):
    check(
        lambda x: x.unique(return_inverse=True, return_counts=True),
        sample(*shape, dtype=torch.int64),
    )


def test_repeat_interleave(check):
    check(
        lambda x, n: (x.repeat_interleave(n, 0), x.repeat_interleave(2, 1)),
        sample(4, 3),
        torch.tensor([2, 0, 3, 1]),
    )


def test_a_quantile_of_one_element(check, front_end):
    def program(x):
        return x.quantile(0.5, dim=2, keepdim=True)

    x = sample(3, 2, 1, 2)
    if front_end == "compile" and not torch._dynamo.explain(program)(x).graph_count:
        pytest.skip("this release of PyTorch cannot trace a quantile, for any backend")
    check(program, x)


@pytest.mark.parametrize("dim", [None, 0, 1])
@pytest.mark.parametrize("function", [torch.unique, torch.unique_consecutive])
def test_distinct_slices(check, function, dim):
    x = torch.randint(2, (12, 3)).repeat_interleave(2, 1)
    options = {"return_inverse": True, "return_counts": True, "dim": dim}
    check(lambda x: [y.flatten() for y in function(x, **options)], x)


def test_bincount(check):
    def program(x, weights):
        return torch.bincount(x), torch.bincount(x, weights, 12)

    check(program, torch.randint(9, (40,)), torch.randn(40))


def test_a_histogram_of_integers_on_the_lazy_device():
    x = torch.randint(8, (50,), dtype=torch.int32)
    assert torch.equal(torch.histc(x.to("lazy"), 8, 0, 7).cpu(), x.bincount(minlength=8).int())
