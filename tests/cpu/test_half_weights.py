"""Weights of 16 bits, which the matmuls widen as they read them."""

import lazuli
import pytest
import torch

pytestmark = pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16], ids=str)


@pytest.fixture(autouse=True, params=[1, 3], ids="{}-threads".format)
def threads(request, plan_for_threads):
    plan_for_threads(request.param)


@pytest.mark.parametrize("by_rows", [True, False])
@pytest.mark.parametrize("rows", [1, 2, 3, 4, 7, 16, 70])
@pytest.mark.parametrize(("depth", "columns"), [(5, 3), (531, 203), (2100, 40)])
def test_products_round_once(dtype, rows, depth, columns, by_rows):
    x, bias = torch.randn(rows, depth).to(dtype), torch.randn(columns).to(dtype)
    weight = (torch.randn(columns, depth).T if by_rows else torch.randn(depth, columns)).to(dtype)
    expected = torch.addmm(bias.double(), x.double(), weight.double())
    moved = weight.to("lazy")
    for _ in range(2):
        found = torch.addmm(bias.to("lazy"), x.to("lazy"), moved).cpu()
        torch.testing.assert_close(
            found, expected.to(dtype), rtol=torch.finfo(dtype).eps, atol=1e-3
        )
    assert torch.equal(moved.cpu(), weight)


@pytest.mark.parametrize("rows", [1, 20])
def test_every_number_is_widened_exactly(dtype, rows):
    weight = torch.arange(2**16, dtype=torch.int32).to(torch.int16).view(dtype)
    if dtype == torch.bfloat16:  # the processor's own instructions take denormal numbers for zero
        weight = weight.where(weight.abs() >= torch.finfo(dtype).tiny, 0)
    x, weight = torch.ones(rows, 1, dtype=dtype), weight[None]
    found = (x.to("lazy") @ weight.to("lazy")).cpu()
    torch.testing.assert_close(found, weight.expand(rows, -1), rtol=0, atol=0, equal_nan=True)


def test_no_wide_copy_is_made(dtype):
    weight = torch.randn(256, 512).to("lazy", dtype)
    lazuli.mark_step()
    for _ in range(2):
        with lazuli.profile() as profile:
            torch.nn.functional.linear(torch.randn(1, 512, dtype=dtype).to("lazy"), weight).cpu()
    assert sum(kernel.bytes for kernel in profile.kernels) < 1.1 * weight.nbytes
